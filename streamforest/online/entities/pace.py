"""How often and how regularly each entity reports, and so how long it may stay away before that is news."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamforest.jit import inline, kernel_in_place
from streamforest.job import Job
from streamforest.online.prefetch import prefetch
from streamforest.online.rows import Indices
from streamforest.online.stage import Stage, Table
from streamforest.online.step import Step, StepTable
from streamforest.trees.tables import Floats

LONGEST_GAP = 366 * 86_400.0  # Seconds. A longer one is from a time such as 1970.
_MEMORY = 32  # Intervals that the means cover.
_LEAST_INTERVALS = 20  # To call an entity regular.
_LEAST_SHUFFLED_INTERVALS = 64  # The same where its rows come out of order, which chance can mimic for longer.
_MOST_JITTER = 0.35  # As a share of the interval. Rows that come at random have 0.74.
_MOST_REPEATS = 0.25  # With more, its rows are events whose times are rounded.
_LONGEST_INTERVALS = 4  # A longer gap counts as this many, so that one outage does not change the pace.
_MISSED_INTERVALS = 5.5  # Silence is six missed reports,
_JITTER_MARGIN = 10  # plus this many times the jitter,
_LEAST_TIMEOUT = 60.0  # and a minute at the least.
_MOST_DISORDER = 900.0  # Seconds by which delays and wrong clocks may reorder rows. More is a wrong time.
_DISORDER_MARGIN = 2
_DISORDER_SECONDS = 2 * 3_600.0  # Disorder is forgotten over this long, or over the next number of rows if longer.
_DISORDER_ROWS = 128
_VOTING_ROWS = 32_768  # That tell whether the job's rows are mostly events. A batch or a bot has fewer.
_LEAST_VOTES = 32
# Among events, an entity that reports less often is regular by chance or by habit, and may stop when it likes. So may
# one that has not kept it up for long, as in a batch or a working day.
_LONGEST_HEARTBEAT = 900.0  # Seconds.
_LEAST_HEARTBEAT_SECONDS = 86_400.0
_N_VOTES, _UNEVEN_SHARE = range(2)
_ALL_ROWS, _YOUNG_ROWS = range(2)  # The second tells what a new entity is like, whoever makes most of the rows.

PACE = np.dtype(
    [
        ("newest", "f8"),  # Of its own times.
        ("seen_at", "f8"),  # By its partition's clock.
        ("interval", "f4"),
        ("jitter", "f4"),  # The mean deviation of its intervals.
        ("lateness", "f4"),  # The most by which a recent row was older than its newest.
        ("delay", "f4"),  # The most by which the clock has recently run on between two rows, beyond their own interval.
        ("repeats", "f4"),  # The share of its rows that have the same time as the one before.
        ("unbroken", "f4"),  # The seconds for which it has been regular, without a pause like a silence.
        ("n_intervals", "i2"),
        ("is_seen", "?"),
    ],
    align=True,
)


class Pace(Stage):
    name = "pace"

    def __init__(self, job: Job) -> None:
        super().__init__()
        self._may_have_events = job.has_entities and not job.every
        self._paces = self.by_entity["paces"] = Table(PACE)
        self.shared["votes"] = np.zeros((2, 2))

    def process(self, step: Step) -> None:
        _follow(self._paces.array, self.shared["votes"], self._may_have_events, step.table)

    def expect_moves(self, slots: Indices) -> None:
        self._paces.array["n_intervals"][slots] = 0


@kernel_in_place
def _follow(paces: NDArray[Any], votes: Floats, may_have_events: bool, step: StepTable) -> None:
    for row in range(len(step)):
        prefetch(paces, step.slots, row)
        pace = paces[step.slots[row]]
        step.intervals[row] = pace.interval if pace.n_intervals else 0.0
        if step.homes[row] == step.partitions[row]:
            if pace.is_seen:
                _learn(pace, step.times[row], step.nows[row])
            else:
                pace.newest = step.times[row]
            pace.seen_at = max(step.nows[row], step.times[row])
            pace.is_seen = True
        step.timeouts[row] = _find_timeout(pace)
        step.knows_pace[row] = pace.n_intervals >= _LEAST_INTERVALS and pace.repeats <= _MOST_REPEATS
        if may_have_events:
            _tell_events(votes, pace, step, row)
        step.is_steady[row] = step.knows_pace[row] and step.timeouts[row] < math.inf


@inline
def _tell_events(votes: Floats, pace: Any, step: StepTable, row: int) -> None:
    _vote(votes[_ALL_ROWS], pace)
    if pace.n_intervals < _LEAST_INTERVALS:
        _vote(votes[_YOUNG_ROWS], pace)
    is_heartbeat = pace.interval <= _LONGEST_HEARTBEAT and pace.unbroken >= _LEAST_HEARTBEAT_SECONDS
    is_among_events = _are_events(votes[_ALL_ROWS])
    if is_among_events and not is_heartbeat:
        step.timeouts[row] = math.inf
    if step.timeouts[row] == math.inf or not step.knows_pace[row]:
        is_like_others = is_among_events or _are_events(votes[_YOUNG_ROWS])
        step.is_event[row] = is_like_others or pace.n_intervals >= _count_needed_intervals(pace)


@inline
def _vote(votes: Floats, pace: Any) -> None:
    if pace.n_intervals > 1:
        votes[_N_VOTES] = min(votes[_N_VOTES] + 1, _VOTING_ROWS)
        votes[_UNEVEN_SHARE] += (_is_uneven(pace) - votes[_UNEVEN_SHARE]) / votes[_N_VOTES]


@inline
def _is_uneven(pace: Any) -> bool:
    return bool(pace.jitter > _MOST_JITTER * pace.interval + pace.lateness or pace.repeats > _MOST_REPEATS)


@inline
def _are_events(votes: Floats) -> bool:
    return bool(votes[_N_VOTES] >= _LEAST_VOTES and votes[_UNEVEN_SHARE] > 1 / 2)


@inline
def _count_needed_intervals(pace: Any) -> int:
    return _LEAST_SHUFFLED_INTERVALS if pace.lateness > 0 else _LEAST_INTERVALS


@inline
def _learn(pace: Any, time: float, now: float) -> None:
    advance = time - pace.newest
    pace.repeats += ((advance == 0) - pace.repeats) / _MEMORY
    if advance == 0:
        return
    if advance > LONGEST_GAP or -advance > max(_MOST_DISORDER, 2 * pace.interval):  # This time is wrong, or the last.
        pace.newest = time
        return
    pace.newest = max(pace.newest, time)
    is_break = _is_uneven(pace) or advance > max(_MISSED_INTERVALS * pace.interval, _LEAST_TIMEOUT)
    pace.unbroken = 0.0 if is_break else min(pace.unbroken + max(advance, 0.0), _LEAST_HEARTBEAT_SECONDS)

    keep = 1 - min(pace.interval / _DISORDER_SECONDS, 1 / _DISORDER_ROWS)
    pace.lateness = max(keep * pace.lateness, -advance)
    # Another producer's fast clock, or this one's batching, makes gaps that the entity's own times do not show.
    delay = min(now - pace.seen_at - max(advance, 0.0), _MOST_DISORDER)
    pace.delay = max(keep * pace.delay, delay)

    interval = max(advance, 0.0)  # A late row fills a gap that has been counted already.
    if pace.interval > 0:
        interval = min(interval, _LONGEST_INTERVALS * pace.interval + pace.lateness)
    pace.n_intervals = min(pace.n_intervals + 1, _LEAST_SHUFFLED_INTERVALS)
    share = 1 / min(pace.n_intervals, _MEMORY)
    if pace.n_intervals > 1:
        pace.jitter += share * (abs(interval - pace.interval) - pace.jitter)
    pace.interval += share * (interval - pace.interval)


@inline
def _find_timeout(pace: Any) -> float:
    most_jitter = _MOST_JITTER * pace.interval
    if pace.n_intervals >= _LEAST_SHUFFLED_INTERVALS:
        most_jitter += pace.lateness
    if pace.n_intervals < _LEAST_INTERVALS or pace.jitter > most_jitter:
        return math.inf
    timeout = max(_MISSED_INTERVALS * pace.interval + _JITTER_MARGIN * pace.jitter, _LEAST_TIMEOUT)
    return float(max(timeout, _DISORDER_MARGIN * pace.delay + pace.interval))
