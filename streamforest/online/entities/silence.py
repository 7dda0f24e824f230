"""Finding the entities that have stopped reporting.

An entity is silent only for time in which others were reporting, or the broker showed that there was nothing to read.
That is its partition's *uptime*. A pause of the whole stream and a producer's fast clock add next to nothing to it.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamforest.jit import inline, kernel_in_place
from streamforest.job import Job
from streamforest.online.entities.clock import count_idle
from streamforest.online.prefetch import prefetch
from streamforest.online.rows import Indices
from streamforest.online.shaping.settings import fills_empty_buckets
from streamforest.online.stage import Part, Share, Stage, Table, check_times
from streamforest.online.step import Step, StepTable
from streamforest.records.layout import Layout

FALLS_SILENT, RETURNS, EXPIRES, LEAVES, STOPS = range(5)  # The last two are found by a later stage.
ABSENCE = np.dtype(
    [
        ("row", "i8"),
        ("slot", "i8"),
        ("change", "i8"),
        ("time", "f8"),
        ("seen_at", "f8"),
        ("first_seen_at", "f8"),
        ("interval", "f8"),
        ("is_founder", "?"),  # Whether it was there when its partition was first read.
        ("is_event", "?"),
    ],
    align=True,
)
_NO_ABSENCES = np.empty(0, ABSENCE)

_MOST_CHANGES = 3  # That one look at an entity can find.
_SEARCH_COST = 4  # Entities looked at for each row, on average.
_FOUNDING_SECONDS = 60.0  # Entities that come this soon after a partition's first row set its time.
_TRUST_SECONDS = 600.0  # A later one may have a fast clock. For this long, it vouches only for what is this long ago.
_LEAST_VOUCHED_SECONDS = 30.0  # One row vouches for this much uptime,
_VOUCHED_INTERVALS = 2  # or for this many intervals of a regular entity,
_VOUCHED_SHARE = 1 / 3  # but only this share of a quicker one's timeout, which may be about to resume as well.
_EXPIRY_INTERVALS = 3  # An entity that reports seldom does not expire between two rows.
_LONGEST_BATCHING = 900.0  # Seconds. Rows that are held back for longer were in an outage.
_BATCHING_MARGIN = 2
_BATCHING_MEMORY = 2 * 3_600.0  # Seconds.

PRESENCE = np.dtype(
    [
        ("first_seen_at", "f8"),
        ("seen_at", "f8"),
        ("seen_uptime", "f8"),
        ("absent_since", "f8"),  # When it was seen, or fell silent. Its expiry counts from then.
        ("interval", "f4"),
        ("timeout", "f4"),
        ("partition", "i4"),
        ("is_seen", "?"),
        ("is_silent", "?"),
        ("is_expired", "?"),
        ("is_event", "?"),
    ],
    align=True,
)
UPTIME = np.dtype(
    [
        ("now", "f8"),
        ("started_at", "f8"),
        ("vouched", "f8"),  # The latest time that the uptime accounts for.
        ("uptime", "f8"),
        ("shortest_timeout", "f8"),  # Of its entities, plus the time since that one reported.
        ("idle", "f8"),  # Seconds for which the partition is known to have been empty since its last row.
        ("idle_since", "f8"),  # By the wall clock, or 0.
        ("watched", "f8"),  # The seconds of `idle` in which the broker kept saying so.
        ("batching", "f8"),  # The longest that it has recently stayed empty while its producers held rows back.
        ("is_started", "?"),
        ("has_been_live", "?"),  # Otherwise it is an old backlog, whose end is no silence.
    ],
    align=True,
)


class _Limits(NamedTuple):
    watches_silence: bool
    expiry_seconds: float
    present: float  # A later time is in the present.


class Silence(Stage):
    name = "silence"

    def __init__(self, job: Job) -> None:
        super().__init__()
        self._presences = self.by_entity["presences"] = Table(PRESENCE)
        self._uptimes = self.by_partition["uptimes"] = Table(UPTIME)
        self._rows_since_search = self.shared["rows_since_search"] = np.zeros(1, np.int64)
        layout = Layout.of(job)
        groups = layout.find_groups()
        # A disk or a network card may go. Only where there is nothing else do such rows show that their host lives.
        vital = groups[()] if () in groups else np.arange(len(layout.fields))
        self._vital_columns = vital if len(vital) < len(layout.fields) else None
        self.counts_zeros = bool(job.every) and fills_empty_buckets([layout.fields[column] for column in vital])
        self._watches_silence = job.has_entities and job.incidents.silence and not self.counts_zeros
        self._expiry_seconds = job.window.relearn_seconds
        self._max_delay = job.incidents.max_delay
        self._n_slots = 0  # Up to the highest that has been used.
        self._n_entities = 0

    def process(self, step: Step) -> None:
        if self._vital_columns is not None and step.rows.is_unknown is not None:
            step.is_optional = step.rows.is_unknown[:, self._vital_columns].all(axis=1)
        absences = _make_room(self._n_slots + len(step))
        tables = self._presences.array, self._uptimes.array, self._rows_since_search
        present = math.inf if step.wall is None else step.wall - self._max_delay
        limits = self._watches_silence, self._expiry_seconds, present
        count, self._n_slots, self._n_entities = _follow(
            tables, self._n_slots, self._n_entities, limits, step.table, absences
        )
        step.absences = absences[:count].copy() if count else _NO_ABSENCES

    def note_idle(self, partitions: list[int], wall: float) -> NDArray[Any]:
        """The broker has confirmed that these hold nothing more. Gives the absences that follow from that."""
        for partition in partitions:
            uptime = self._uptimes.array[partition]
            uptime["has_been_live"] |= wall - uptime["now"] <= self._max_delay
            if uptime["has_been_live"]:
                uptime["idle_since"] = uptime["idle_since"] or wall
                idle = max(wall - uptime["idle_since"], 0)
                uptime["watched"] += count_idle(idle - uptime["idle"])
                uptime["idle"] = idle
        absences = _make_room(self._n_slots)
        count = _search(
            self._presences.array[: self._n_slots], self._uptimes.array, self._expiry_seconds, 0, absences, 0
        )
        return absences[:count].copy()

    def restore(self, share: Share, part: Part) -> None:
        check_times(part["presences"], "seen_at", "seen_uptime", "absent_since")
        check_times(part["uptimes"], "now", "uptime", "idle", "idle_since", "watched", "batching")
        super().restore(share, part)
        slots = share.slots[share.slots >= 0]
        presences = self._presences.array
        presences["partition"][slots] = share.partition
        presences["is_seen"][slots] = True
        # The settings may have changed. A timeout that is not positive is damage.
        is_watched = self._watches_silence & (presences["timeout"][slots] > 0)
        presences["timeout"][slots[~is_watched]] = math.inf
        self._n_slots = max(self._n_slots, int(slots.max(initial=-1)) + 1)
        self._n_entities += len(slots)

    def forget(self, slots: Indices) -> None:
        self._n_entities -= int(np.count_nonzero(self._presences.array["is_seen"][slots]))
        super().forget(slots)

    def expect_moves(self, slots: Indices) -> None:
        self._presences.array["timeout"][slots] = math.inf
        self._presences.array["is_silent"][slots] = False


def _make_room(n_entities: int) -> NDArray[Any]:
    """For all the absences that so many can have in one step."""
    return np.empty(_MOST_CHANGES * n_entities, ABSENCE)


@kernel_in_place
def _follow(
    tables: tuple[NDArray[Any], ...],
    n_slots: int,
    n_entities: int,
    given_limits: tuple[bool, float, float],
    step: StepTable,
    absences: NDArray[Any],
) -> tuple[int, int, int]:
    """Fills the start of `absences`. Gives their number, and the new `n_slots` and `n_entities`."""
    presences, uptimes, rows_since_search = tables
    limits = _Limits(*given_limits)
    count = 0
    for row in range(len(step)):
        prefetch(presences, step.slots, row)
        slot = step.slots[row]
        n_slots = max(n_slots, slot + 1)
        presence = presences[slot]
        partition = step.partitions[row]
        uptime = uptimes[partition]
        step.was_away[row] = not presence.is_seen
        if not presence.is_seen:
            n_entities += 1
            presence.first_seen_at = step.nows[row]
        _count_uptime(uptime, presence, step, row, limits.present)

        if step.homes[row] == partition:
            if presence.is_seen and presence.partition == partition:
                count = _check(presence, uptime, limits.expiry_seconds, row, slot, absences, count)
            if presence.is_silent:
                count = _note(absences, count, row, slot, RETURNS, step.nows[row], presence, uptime)
            step.was_away[row] |= presence.is_silent or presence.is_expired
            _mark_seen(presence, uptime, step, row, limits)
        step.is_reset[row] = step.was_away[row]

        # Searches come after a number of rows, never at the end of a batch, so that batches change nothing.
        rows_since_search[0] += 1
        if _SEARCH_COST * rows_since_search[0] >= n_entities:
            rows_since_search[0] = 0
            count = _search(presences[:n_slots], uptimes, limits.expiry_seconds, row, absences, count)
    return count, n_slots, n_entities


@inline
def _find_timeout(step: StepTable, row: int) -> float:
    return math.inf if step.is_optional[row] else step.timeouts[row]


@inline
def _count_uptime(uptime: Any, witness: Any, step: StepTable, row: int, present: float) -> None:
    now = step.nows[row]
    if not uptime.is_started or now < uptime.now:  # The clock had run ahead, and has come back.
        uptime.started_at = min(uptime.started_at, now) if uptime.is_started else now
        uptime.vouched = now
        uptime.is_started = True
    _learn_batching(uptime, max(now - uptime.now, 0.0))
    uptime.now = now
    uptime.watched = 0
    uptime.idle = 0
    uptime.idle_since = 0
    uptime.has_been_live |= now >= present

    is_founder = witness.first_seen_at <= uptime.started_at + _FOUNDING_SECONDS
    is_trusted = is_founder or uptime.vouched - witness.first_seen_at >= _TRUST_SECONDS
    vouched = step.past_times[row] if is_trusted else step.past_times[row] - _TRUST_SECONDS
    if vouched > uptime.vouched:
        most = _LEAST_VOUCHED_SECONDS
        if _find_timeout(step, row) < math.inf:
            most = max(most, min(_VOUCHED_INTERVALS * step.intervals[row], _VOUCHED_SHARE * uptime.shortest_timeout))
        elapsed = vouched - uptime.vouched
        uptime.uptime += min(elapsed, most)
        uptime.shortest_timeout += elapsed
        uptime.vouched = vouched
    uptime.shortest_timeout = min(uptime.shortest_timeout, _find_timeout(step, row))


@inline
def _learn_batching(uptime: Any, advance: float) -> None:
    """Rows that carry on from where their partition fell empty were only held back."""
    if advance > 0:
        uptime.batching *= max(1 - advance / _BATCHING_MEMORY, 0.0)
    held_back = uptime.watched - advance
    if uptime.batching < held_back <= _LONGEST_BATCHING:
        uptime.batching = held_back


@inline
def _mark_seen(presence: Any, uptime: Any, step: StepTable, row: int, limits: _Limits) -> None:
    presence.partition = step.partitions[row]
    presence.seen_at = step.nows[row]
    # Time that nobody has vouched for yet has passed before this row, not after it.
    presence.seen_uptime = uptime.uptime + max(step.past_times[row] - uptime.vouched, 0.0)
    presence.timeout = _find_timeout(step, row) if limits.watches_silence else math.inf
    presence.absent_since = presence.seen_at
    presence.interval = step.intervals[row]
    presence.is_event = step.is_event[row]
    presence.is_seen = True
    presence.is_silent = False
    presence.is_expired = False


@kernel_in_place
def _search(
    presences: NDArray[Any], uptimes: NDArray[Any], expiry_seconds: float, row: int, absences: NDArray[Any], count: int
) -> int:
    for slot in range(len(presences)):
        presence = presences[slot]
        if presence.is_seen:
            count = _check(presence, uptimes[presence.partition], expiry_seconds, row, slot, absences, count)
    return count


@inline
def _check(
    presence: Any, uptime: Any, expiry_seconds: float, row: int, slot: int, absences: NDArray[Any], count: int
) -> int:
    now = uptime.now + uptime.idle
    watched = uptime.watched if uptime.watched > _BATCHING_MARGIN * uptime.batching else 0.0
    overdue = uptime.uptime + watched - presence.seen_uptime - presence.timeout
    if overdue > 0 and not presence.is_silent:
        since = max(now - overdue, presence.seen_at)
        count = _note(absences, count, row, slot, FALLS_SILENT, since, presence, uptime)
        presence.is_silent = True
        presence.is_expired = False
        presence.absent_since = since
    least_wait = 0.0 if presence.is_silent else _EXPIRY_INTERVALS * presence.interval
    expires_at = presence.absent_since + max(expiry_seconds, least_wait)
    if now >= expires_at and not presence.is_expired:
        count = _note(absences, count, row, slot, EXPIRES, expires_at, presence, uptime)
        presence.is_expired = True
        if presence.is_silent:  # It has been retired, it seems.
            presence.is_silent = False
            presence.timeout = math.inf
    return count


@inline
def _note(
    absences: NDArray[Any], count: int, row: int, slot: int, change: int, time: float, presence: Any, uptime: Any
) -> int:
    absence = absences[count]
    absence.row = row
    absence.slot = slot
    absence.change = change
    absence.time = time
    absence.seen_at = presence.seen_at
    absence.first_seen_at = presence.first_seen_at
    absence.interval = presence.interval
    absence.is_event = presence.is_event
    absence.is_founder = presence.first_seen_at <= uptime.started_at + _TRUST_SECONDS + presence.interval
    return count + 1
