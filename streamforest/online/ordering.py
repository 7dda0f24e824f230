"""Taking partitions in step by event time, so that a backlog is judged in the order in which it happened.

A broker hands over a backlog in long runs of one partition. Each partition's rows wait here until all others that have
more to come have got as far. What comes out is one merge, which does not depend on how the input was fetched.
"""

import math
from collections import Counter, defaultdict, deque
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamforest.jit import kernel_in_place
from streamforest.online.entities.clock import Clock
from streamforest.online.rows import Rows
from streamforest.records.batch import Batch, DeadLetter, find_runs
from streamforest.trees.tables import Floats

MOST_WAITING_BYTES = 128 << 20  # Past this, rows go on without waiting for the partitions that are furthest behind.
_ROW_BYTES = 150  # Beside its values: its key, its entity and its other columns.
_AMPLE_ROWS = 8_192  # A partition with this many waiting needs no more for now.
# A live job takes this many at a time, or else it would not get back to its group and its checkpoints for minutes.
_MOST_RELEASED_ROWS = 32_768


class Released(NamedTuple):
    rows: Rows | None
    dead_letters: list[DeadLetter]
    positions: dict[int, int]  # For each partition that has advanced, the offset before which all is released.


class _Run(NamedTuple):
    """The rows of one partition in a batch."""

    places: slice
    times: Floats
    clock: float
    first_settled: float  # The clock, once it has believed or refuted any jump that earlier rows ended with.


@dataclass
class _Waiting:
    """One partition's rows."""

    pieces: list[Rows]  # As they came. They are joined only if several go on waiting, since that copies them.
    times: Floats  # By the partition's clock, and never falling.
    clock: float  # The furthest that it has been. The last times are past it while it doubts a jump.

    def __len__(self) -> int:
        return len(self.times)

    @property
    def reached(self) -> float:
        """No later row can come before this."""
        return min(float(self.times[-1]), self.clock)

    def extend(self, rows: Rows, run: _Run) -> None:
        times = np.minimum(self.times, max(self.clock, run.first_settled))
        self.times = np.concatenate([times, np.maximum(run.times, times[-1])])
        self.pieces.append(rows)
        self.clock = max(self.clock, run.clock)

    def pop(self, count: int) -> list[Rows]:
        """The first so many rows."""
        self.times = self.times[count:]
        taken = []
        while self.pieces and len(self.pieces[0]) <= count:
            taken.append(self.pieces.pop(0))
            count -= len(taken[-1])
        if count:
            taken.append(self.pieces[0].take(slice(count)))
            self.pieces[0] = self.pieces[0].take(slice(count, None))
        if len(self.pieces) > 1:  # Each piece keeps all the bytes that were fetched with it.
            self.pieces = [Rows.join(self.pieces)]
        return taken

    def round_to_message(self, count: int) -> int:
        starts = np.flatnonzero(np.concatenate([piece.parts for piece in self.pieces])[count:] == 0)
        return count + int(starts[0]) if len(starts) else len(self)


class Ordering:
    """Nothing here is stored: a row that waits has not been committed, so it is read again after a restart."""

    def __init__(self) -> None:
        self.has_due = False  # Whether some rows wait only for the next batch, which may be an empty one.
        self._clock = Clock()  # Its own, since it runs ahead of the stages'.
        self._waiting: dict[int, _Waiting] = {}
        self._dead_letters: dict[int, deque[DeadLetter]] = defaultdict(deque)  # Each waits for the rows before it.
        self._dead_bytes: Counter[int] = Counter()  # By partition.
        self._read_to: dict[int, int] = {}  # Positions that have not been released yet.

    @property
    def partitions(self) -> Collection[int]:
        """Those that have rows waiting."""
        return self._waiting.keys()

    @property
    def ample(self) -> set[int]:
        """The partitions that need not be read for now."""
        enough = min(_AMPLE_ROWS, MOST_WAITING_BYTES // (4 * _ROW_BYTES * max(len(self._waiting), 1)))
        return {
            partition
            for partition, waiting in self._waiting.items()
            if len(waiting) + len(self._dead_letters[partition]) >= enough
        }

    def take(self, batch: Batch, rows: Rows, dead_letters: list[DeadLetter], wall: float | None) -> Released:
        """Add what a batch held, and give all that need wait no longer."""
        if batch.is_pause:
            return Released(None, [], {})
        self.has_due = False
        is_alone = len({*batch.positions, *batch.behind}) <= 1
        if is_alone and not self._waiting:
            return Released(rows, dead_letters, dict(batch.positions))
        runs = self._split(rows, wall)
        if runs and not (self._waiting or batch.behind) and len(rows) <= _MOST_RELEASED_ROWS:  # As when it is live.
            order = np.lexsort((rows.partitions, np.concatenate([run.times for run in runs])))
            return Released(rows.take(order), dead_letters, dict(batch.positions))
        for run in runs:
            self._add(rows.take(run.places), run)
        for letter in dead_letters:
            self._dead_letters[letter.partition].append(letter)
            self._dead_bytes[letter.partition] += _ROW_BYTES + len(letter.value)
        self._read_to.update(batch.positions)
        counts = self._count_due(self._find_limit(batch.behind))
        if wall is not None and sum(counts.values()) > _MOST_RELEASED_ROWS:
            self.has_due = True
            counts = self._count_earliest(counts)
        return self._release(counts)

    def drop(self, partition: int) -> None:
        self._waiting.pop(partition, None)
        self._read_to.pop(partition, None)
        self._dead_letters.pop(partition, None)
        self._dead_bytes.pop(partition, None)

    def _split(self, rows: Rows, wall: float | None) -> list[_Run]:
        if not len(rows):
            return []
        times, nows = self._clock.advance(rows.partitions, rows.times, wall)
        runs = []
        for start, end in pairwise(find_runs(rows.partitions)):
            places = slice(start, end)
            runs.append(_Run(places, times[places], *_settle_times(times[places], nows[places], rows.parts[places])))
        return runs

    def _add(self, rows: Rows, run: _Run) -> None:
        partition = int(rows.partitions[0])
        if partition in self._waiting:
            self._waiting[partition].extend(rows, run)
        else:
            self._waiting[partition] = _Waiting([rows], run.times, run.clock)

    def _find_limit(self, behind: Collection[int]) -> tuple[float, int]:
        """The time and partition up to which no earlier row can still come. At one time, the lower goes first."""
        if self._count_bytes() > MOST_WAITING_BYTES:
            behind = [partition for partition in behind if partition in self._waiting]
        reached = [
            (self._waiting[partition].reached if partition in self._waiting else -math.inf, partition)
            for partition in behind
        ]
        return min(reached, default=(math.inf, 0))

    def _count_bytes(self) -> int:
        all_rows = [rows for waiting in self._waiting.values() for rows in waiting.pieces]
        row_bytes = sum(rows.values.nbytes + rows.n_copied_bytes + _ROW_BYTES * len(rows) for rows in all_rows)
        return row_bytes + self._dead_bytes.total()

    def _count_due(self, limit: tuple[float, int]) -> dict[int, int]:
        """By partition, the lowest first."""
        time, last_partition = limit
        return {
            partition: int(waiting.times.searchsorted(time, "right" if partition <= last_partition else "left"))
            for partition, waiting in sorted(self._waiting.items())
        }

    def _count_earliest(self, due: Mapping[int, int]) -> dict[int, int]:
        """Each partition's share of the first `_MOST_RELEASED_ROWS` rows of the merge."""
        times = {partition: self._waiting[partition].times[:count] for partition, count in due.items()}
        cut = np.partition(np.concatenate(list(times.values())), _MOST_RELEASED_ROWS)[_MOST_RELEASED_ROWS]
        counts = {partition: int(np.searchsorted(own, cut)) for partition, own in times.items()}
        room = _MOST_RELEASED_ROWS - sum(counts.values())
        for partition, own in times.items():
            n_tied = min(int(np.searchsorted(own, cut, "right")) - counts[partition], room)
            counts[partition] = self._waiting[partition].round_to_message(counts[partition] + n_tied)
            room -= n_tied
        return counts

    def _release(self, counts: Mapping[int, int]) -> Released:
        pieces: list[Rows] = []
        times = []
        positions = {}
        for partition, count in counts.items():
            waiting = self._waiting[partition]
            times.append(waiting.times[:count])
            pieces += waiting.pop(count)
            if not waiting.pieces:
                del self._waiting[partition]
            elif count:
                positions[partition] = int(waiting.pieces[0].offsets[0])
        for partition in self._read_to.keys() - self._waiting.keys():
            positions[partition] = self._read_to.pop(partition)
        rows = Rows.join(pieces, np.concatenate(times).argsort(kind="stable")) if pieces else None
        return Released(rows, self._release_dead_letters(positions), positions)

    def _release_dead_letters(self, positions: Mapping[int, int]) -> list[DeadLetter]:
        released: list[DeadLetter] = []
        for partition, position in positions.items():
            letters = self._dead_letters[partition]
            # With no rows left all go, even if the log has been truncated to before them.
            while letters and (letters[0].offset < position or partition not in self._waiting):
                self._dead_bytes[partition] -= _ROW_BYTES + len(letters[0].value)
                released.append(letters.popleft())
        return released


@kernel_in_place
def _settle_times(times: Floats, nows: Floats, parts: NDArray[np.int32]) -> tuple[float, float]:
    """Turns one partition's own times into those by which its rows are merged. Gives the rest of a `_Run`.

    Without keys, a producer fills one partition at a time, so each one's times jump. The clock believes a jump only
    after some rows, and by the clock alone those would go far too early. So each looks ahead to the clock at the next
    row that is not ahead of it: after the jump has been believed, or refuted.
    """
    settled = math.inf
    clock = -math.inf
    for row in range(len(times) - 1, -1, -1):
        if times[row] <= nows[row]:
            settled = nows[row]
        times[row] = max(min(times[row], settled), nows[row])
        clock = max(clock, nows[row])
    for row in range(1, len(times)):
        # A message's rows go on together, or else its offset could not be committed.
        if parts[row] or times[row] < times[row - 1]:
            times[row] = times[row - 1]
    return clock, settled
