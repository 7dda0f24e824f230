"""Finding the entities that have stopped, in a job whose empty buckets are rows too.

Such an entity is never silent, since its count goes on as 0. A run of empty buckets stands in for its silence, so
that a pod that has left can be told from a service whose traffic has failed.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamforest.jit import kernel_in_place
from streamforest.online.entities.silence import ABSENCE, FALLS_SILENT, RETURNS, STOPS
from streamforest.online.rows import Bools, Rows
from streamforest.online.step import Step, StepTable
from streamforest.trees.tables import Floats

_SILENT_BUCKETS = 6  # Empty ones in a row, as a silence is six missed reports.
_ASKING_BUCKETS = 32  # Between looks at whether it has left, since its kind may be learnt only after it has stopped.
_LEAST_BUSY_BUCKETS = 5  # With fewer, there is no telling that it usually has records.
_FOUNDING_SECONDS = 600.0  # An entity that comes this soon after the job's first row was there before it.

ACTIVITY = np.dtype(
    [
        ("first_at", "f8"),
        ("busy_at", "f8"),  # The time of its last bucket with records.
        ("n_buckets", "i8"),  # Up to that one.
        ("n_busy", "i8"),
        ("n_empty", "i8"),  # Since that one.
        ("has_left", "?"),
    ],
    align=True,
)


def find_empty(rows: Rows) -> Bools:
    is_empty: Bools = (rows.values == 0).any(axis=1) & ~(np.abs(rows.values) > 0).any(axis=1)
    return is_empty


def find_absences(activities: NDArray[Any], started_at: Floats, step: Step, is_empty: Bools) -> NDArray[Any]:
    """In the order of their rows: STOPS at a first empty bucket and now and then after, FALLS_SILENT, RETURNS."""
    absences = np.zeros(len(step), ABSENCE)
    count = _follow_runs(activities, started_at, step.table, is_empty, absences)
    return absences[:count]


def blank(rows: Rows, is_gone: Bools) -> Rows:
    """A copy in which these rows have no values, and that is no news."""
    is_blank = is_gone[:, None]
    judged = np.where(is_blank, np.nan, rows.values if rows.judged is None else rows.judged)
    return replace(rows, values=np.where(is_blank, np.nan, rows.values), judged=judged, is_unknown=np.isnan(judged))


@kernel_in_place
def _follow_runs(
    activities: NDArray[Any],
    started_at: Floats,
    step: StepTable,
    is_empty: Bools,
    absences: NDArray[Any],
) -> int:
    count = 0
    for row in range(len(step)):
        activity = activities[step.slots[row]]
        started_at[0] = min(started_at[0], step.nows[row])
        if activity.n_buckets + activity.n_empty == 0:
            activity.first_at = step.nows[row]
        # Where most buckets are empty, as in a count of errors, one more says nothing.
        is_usually_busy = activity.n_busy >= max(_LEAST_BUSY_BUCKETS, activity.n_buckets / 2)
        if is_empty[row]:
            activity.n_empty += 1
            change = FALLS_SILENT if activity.n_empty == _SILENT_BUCKETS else STOPS
            is_notable = change == FALLS_SILENT or activity.n_empty % _ASKING_BUCKETS == 1
        else:
            change = RETURNS
            is_notable = activity.n_empty >= _SILENT_BUCKETS
            activity.busy_at = step.nows[row]
            activity.n_buckets += activity.n_empty + 1
            activity.n_busy += 1
            activity.n_empty = 0
        if is_usually_busy and is_notable:
            absence = absences[count]
            absence.row = row
            absence.slot = step.slots[row]
            absence.change = change
            absence.time = step.nows[row]
            absence.seen_at = activity.busy_at
            absence.first_seen_at = activity.first_at
            absence.interval = step.intervals[row]
            absence.is_founder = activity.first_at <= started_at[0] + _FOUNDING_SECONDS + step.intervals[row]
            count += 1
    return count


@kernel_in_place
def spread_departures(
    activities: NDArray[Any],
    departures: NDArray[Any],
    step: StepTable,
    is_empty: Bools,
    is_gone: Bools,
) -> None:
    """`is_gone` marks the rows at which entities leave. Mark their later empty buckets too."""
    for row in range(len(step)):
        activity = activities[step.slots[row]]
        activity.has_left = is_empty[row] and (activity.has_left or is_gone[row])
        is_gone[row] = activity.has_left
        # It must not be forgotten before its last empty bucket, which would then seem to be a newcomer's.
        departures[step.slots[row]].left_at = step.nows[row] + step.intervals[row] if activity.has_left else 0.0
