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

from streamforest.online.entities.clock import Clock
from streamforest.online.rows import Rows
from streamforest.records.batch import Batch, DeadLetter, find_runs
from streamforest.trees.tables import Floats

_MOST_BYTES = 128 << 20  # Past this, rows go on without waiting for the partitions that are furthest behind.
_ROW_BYTES = 150  # Beside its values: its key, its entity and its other columns.
_AMPLE_ROWS = 8_192  # A partition with this many waiting needs no more for now.
# A live job takes this many at a time, or else it would not get back to its group and its checkpoints for minutes.
_MOST_RELEASED_ROWS = 32_768


class Released(NamedTuple):
    rows: Rows | None
    dead_letters: list[DeadLetter]
    positions: dict[int, int]  # For each partition that has advanced, the offset before which all is released.


@dataclass
class _Waiting:
    rows: Rows
    times: Floats  # By the partition's clock, and never falling.
    clock: float  # The furthest that it has been. The last times are past it while it doubts a jump.

    @property
    def reached(self) -> float:
        """No later row can come before this."""
        return min(float(self.times[-1]), self.clock)

    def take(self, places: slice) -> "_Waiting":
        return _Waiting(self.rows.take(places), self.times[places], self.clock)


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
        enough = min(_AMPLE_ROWS, _MOST_BYTES // (4 * _ROW_BYTES * max(len(self._waiting), 1)))
        return {
            partition
            for partition, waiting in self._waiting.items()
            if len(waiting.rows) + len(self._dead_letters[partition]) >= enough
        }

    def take(self, batch: Batch, rows: Rows, dead_letters: list[DeadLetter], wall: float | None) -> Released:
        """Add what a batch held, and give all that need wait no longer."""
        if batch.is_pause:
            return Released(None, [], {})
        self.has_due = False
        is_alone = len({*batch.positions, *batch.behind}) <= 1
        if is_alone and not self._waiting:
            return Released(rows, dead_letters, dict(batch.positions))
        self._add(rows, wall)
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

    def _add(self, rows: Rows, wall: float | None) -> None:
        if not len(rows):
            return
        own_times, nows = self._clock.advance(rows.partitions, rows.times, wall)
        for start, end in pairwise(find_runs(rows.partitions)):
            run = slice(start, end)
            self._add_run(int(rows.partitions[start]), rows.take(run), own_times[run], nows[run])

    def _add_run(self, partition: int, rows: Rows, own_times: Floats, nows: Floats) -> None:
        """Without keys, a producer fills one partition at a time, so each one's times jump.

        The clock believes a jump only after some rows. By the clock alone, those would go far too early.
        """
        later_nows = _look_ahead(own_times, nows)
        times = np.maximum(np.minimum(own_times, later_nows), nows)
        if rows.parts.any():  # A message's rows go on together, or else its offset could not be committed.
            times = times[np.maximum.accumulate(np.where(rows.parts == 0, np.arange(len(rows)), 0))]
        clock = float(nows.max())
        if earlier := self._waiting.get(partition):
            rows = Rows.join([earlier.rows, rows])
            times = np.concatenate([np.minimum(earlier.times, max(earlier.clock, later_nows[0])), times])
            clock = max(clock, earlier.clock)
        self._waiting[partition] = _Waiting(rows, np.maximum.accumulate(times), clock)

    def _find_limit(self, behind: Collection[int]) -> tuple[float, int]:
        """The time and partition up to which no earlier row can still come. At one time, the lower goes first."""
        if self._count_bytes() > _MOST_BYTES:
            behind = [partition for partition in behind if partition in self._waiting]
        reached = [
            (self._waiting[partition].reached if partition in self._waiting else -math.inf, partition)
            for partition in behind
        ]
        return min(reached, default=(math.inf, 0))

    def _count_bytes(self) -> int:
        all_rows = [waiting.rows for waiting in self._waiting.values()]
        row_bytes = sum(rows.values.nbytes + rows.n_copied_bytes + _ROW_BYTES * len(rows) for rows in all_rows)
        return row_bytes + self._dead_bytes.total()

    def _count_due(self, limit: tuple[float, int]) -> dict[int, int]:
        """By partition, the lowest first."""
        time, last_partition = limit
        return {
            partition: int(np.searchsorted(waiting.times, time, "right" if partition <= last_partition else "left"))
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
            counts[partition] = _round_to_message(self._waiting[partition].rows, counts[partition] + n_tied)
            room -= n_tied
        return counts

    def _release(self, counts: Mapping[int, int]) -> Released:
        parts: list[_Waiting] = []
        positions = {}
        for partition, count in counts.items():
            waiting = self._waiting[partition]
            if count:
                parts.append(waiting.take(slice(count)))
            if count == len(waiting.rows):
                del self._waiting[partition]
            elif count:
                self._waiting[partition] = waiting.take(slice(count, None))
                positions[partition] = int(waiting.rows.offsets[count])
        for partition in self._read_to.keys() - self._waiting.keys():
            positions[partition] = self._read_to.pop(partition)
        return Released(_merge(parts), self._release_dead_letters(positions), positions)

    def _release_dead_letters(self, positions: Mapping[int, int]) -> list[DeadLetter]:
        released: list[DeadLetter] = []
        for partition, position in positions.items():
            letters = self._dead_letters[partition]
            # With no rows left all go, even if the log has been truncated to before them.
            while letters and (letters[0].offset < position or partition not in self._waiting):
                self._dead_bytes[partition] -= _ROW_BYTES + len(letters[0].value)
                released.append(letters.popleft())
        return released


def _look_ahead(own_times: Floats, nows: Floats) -> Floats:
    """For each row, the clock at the next row that is not ahead of it: after a jump has been believed, or refuted."""
    is_ahead = own_times > nows
    if not is_ahead.any():
        return nows
    places = np.where(is_ahead, len(nows), np.arange(len(nows)))
    return np.append(nows, math.inf)[np.minimum.accumulate(places[::-1])[::-1]]


def _round_to_message(rows: Rows, count: int) -> int:
    starts = np.flatnonzero(rows.parts[count:] == 0)
    return count + int(starts[0]) if len(starts) else len(rows)


def _merge(parts: list[_Waiting]) -> Rows | None:
    if len(parts) < 2:
        return parts[0].rows if parts else None
    order = np.argsort(np.concatenate([part.times for part in parts]), kind="stable")
    return Rows.join([part.rows for part in parts]).take(order)
