"""How fast a field with a `limit` is moving, so that a page can give the time left.

A smooth series, such as a filling disk, pages long before its slow mean shows a rise. Its last few values tell.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamforest.jit import inline, kernel_in_place
from streamforest.job import Job
from streamforest.online.incidents.limits import find_limits
from streamforest.online.rows import Indices
from streamforest.online.series.times import HOUR
from streamforest.online.series.views import LARGEST
from streamforest.online.stage import Part, Share, Stage, Table
from streamforest.online.step import Reason, Step, StepTable
from streamforest.records.layout import Layout
from streamforest.trees.tables import Floats

_N_VALUES = 32
_LEAST_RAMP_ROWS = 2
_MOST_UNEXPLAINED = 0.5  # Of the values' variance, that a ramp may leave,
_MOST_OF_STEP = 0.9  # and of what the best sudden step leaves.

TREND = np.dtype([("per_hour", "f8"), ("seconds", "f8")])  # Both are 0 if the field is not on a ramp.


class Trends(Stage):
    name = "trends"
    is_local = True

    def __init__(self, job: Job) -> None:
        super().__init__()
        self._columns = find_limits(job)["column"].copy()
        self._recent = self.by_entity["recent"] = Table(np.float32, (len(self._columns), _N_VALUES))
        self._counts = self.by_entity["counts"] = Table(np.uint8, (len(self._columns),))

    def process(self, step: Step) -> None:
        if len(self._columns):
            step.trends = np.zeros((len(step), len(self._columns)), TREND)
            _follow(self._recent.array, self._counts.array, self._columns, step.table, step.values, step.trends)

    def snapshot(self, share: Share) -> Part:
        return super().snapshot(share) | {"columns": self._columns}

    def restore(self, share: Share, part: Part) -> None:
        if np.array_equal(part["columns"], self._columns):  # Limits may be added and removed.
            super().restore(share, part)


class TimeLeft:
    def __init__(self, job: Job) -> None:
        names = Layout.of(job).names
        limits = find_limits(job).tolist()
        self._limits = {names[column]: (place, limit) for place, (column, limit, _) in enumerate(limits)}

    def __call__(self, reason: Reason, step: Step, row: int) -> Reason:
        """The reason, with the time until its field reaches its limit if this row is on the way there."""
        if reason["field"] not in self._limits or step.is_event[row]:  # Trends assume even steps of time.
            return reason
        place, limit = self._limits[reason["field"]]
        return _add_time_left(reason, limit, step.trends[row, place])


def _add_time_left(reason: Reason, limit: float, trend: Any) -> Reason:
    """A value that is too high because it is on a ramp is said to be rising."""
    reason = {name: value for name, value in reason.items() if name != "seconds_left"}
    per_hour = float(trend["per_hour"])
    if per_hour and reason.get("kind") == ("high" if per_hour > 0 else "low"):
        reason |= {"kind": "rising" if per_hour > 0 else "falling", "seconds": float(trend["seconds"])}
    if reason.get("kind") in ("rising", "falling"):
        reason["per_hour"] = per_hour or reason["per_hour"]
        hours_left = (limit - reason["value"]) / reason["per_hour"] if reason["per_hour"] else 0
        if 0 < hours_left < math.inf:
            reason |= {"limit": limit, "seconds_left": HOUR * hours_left}
    return reason


@kernel_in_place
def _follow(
    recent: NDArray[np.float32],
    counts: NDArray[np.uint8],
    columns: Indices,
    step: StepTable,
    step_values: Floats,
    trends: NDArray[Any],
) -> None:
    for row in range(len(step)):
        slot = step.slots[row]
        is_wanted = step.has_evidence[row] or step.changes[row] != 0
        for field in range(len(columns)):
            value = step_values[row, columns[field]]
            if not abs(value) < LARGEST:
                continue
            values = recent[slot, field]  # The newest first.
            for age in range(_N_VALUES - 1, 0, -1):
                values[age] = values[age - 1]
            values[0] = value
            counts[slot, field] = min(counts[slot, field] + 1, _N_VALUES)
            if is_wanted and counts[slot, field] == _N_VALUES and step.intervals[row] > 0:
                _find_trend(values, step.intervals[row], trends[row, field])


@inline
def _find_trend(values: NDArray[np.float32], interval: float, trend: Any) -> None:
    """Tries every length of a ramp that ends at the newest value, and of a step."""
    variance = _fit(values, 0, False)[1]
    ramp_error = step_error = math.inf
    best_slope = 0.0
    best_length = 0
    for length in range(1, _N_VALUES):
        step_error = min(step_error, _fit(values, length, False)[1])
        slope, error = _fit(values, length, True)
        if length >= _LEAST_RAMP_ROWS and error < ramp_error:
            ramp_error = error
            best_slope = slope
            best_length = length
    if ramp_error < min(_MOST_UNEXPLAINED * variance, _MOST_OF_STEP * step_error):
        trend.per_hour = best_slope * HOUR / interval
        trend.seconds = best_length * interval


@inline
def _fit(values: NDArray[np.float32], length: int, is_ramp: bool) -> tuple[float, float]:
    """By least squares, a level that the newest `length` values leave. Gives the slope and the squared error."""
    sum_x = sum_y = sum_xx = sum_xy = sum_yy = 0.0
    for age in range(_N_VALUES):
        x = float(max(length - age, 0) if is_ramp else age < length)
        y = np.float64(values[age]) - np.float64(values[0])
        sum_x += x
        sum_y += y
        sum_xx += x * x
        sum_xy += x * y
        sum_yy += y * y
    spread = sum_xx - sum_x * sum_x / _N_VALUES
    covariance = sum_xy - sum_x * sum_y / _N_VALUES
    slope = covariance / spread if spread > 0 else 0.0
    return slope, sum_yy - sum_y * sum_y / _N_VALUES - slope * covariance
