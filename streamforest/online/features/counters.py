"""Turning each entity's running totals into rates per second."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamforest.jit import inline, kernel_in_place
from streamforest.job import Job
from streamforest.online.rows import Indices
from streamforest.online.shaping.mixing import MixedSeries
from streamforest.online.stage import Stage, Table
from streamforest.online.step import Step, StepTable
from streamforest.records.layout import Layout
from streamforest.trees.tables import Floats

_GAP = 10  # Usual intervals. A reset may hide in a longer gap, and a tenth of one is too short to measure a rate.

READING = np.dtype(  # The last.
    [
        ("value", "f8"),
        ("time", "f8"),  # 0 until there is one.
        ("interval", "f4"),
        ("has_twin", "?"),  # Whether another came at about the same time,
        ("has_fallen", "?"),  # and one of those was lower than the one before it.
        ("is_mixed", "?"),  # Whether the readings are of several counters, by those of the time before.
    ]
)


class Counters(Stage):
    name = "counters"
    is_local = True

    def __init__(self, job: Job, mixing: MixedSeries) -> None:
        super().__init__()
        self._fields = Layout.of(job).find("counter")
        self._mixing = mixing
        self._readings = self.by_entity["readings"] = Table(READING, (len(self._fields),))

    def process(self, step: Step) -> None:
        rows = step.rows
        step.values = rows.values
        step.is_unjudged = np.zeros(rows.values.shape, np.bool_) if rows.is_unknown is None else rows.is_unknown.copy()
        if len(self._fields):
            self._put_rates(step)
        step.judged = step.values
        if rows.judged is not None:
            step.judged = rows.judged.copy()
            step.judged[:, self._fields] = step.values[:, self._fields]

    def peek(self, step: Step) -> None:
        """For rows from outside the stream, which have no neighbours to give a rate."""
        step.values = step.judged = step.rows.values.copy()
        step.values[:, self._fields] = np.nan
        step.is_unjudged = np.zeros(step.values.shape, np.bool_)
        step.is_unjudged[:, self._fields] = True

    def _put_rates(self, step: Step) -> None:
        times = step.times.copy().reshape(-1, 1) if step.rows.value_times is None else step.rows.value_times
        step.values = step.values.copy()
        n_mixed = np.zeros(step.values.shape[1], np.int64)
        _find_rates(self._readings.array, self._fields, step.table, times, step.values, step.is_unjudged, n_mixed)
        self._mixing.note(n_mixed)


@kernel_in_place
def _find_rates(
    readings: NDArray[Any],
    fields: Indices,
    step: StepTable,
    times: Floats,  # (n_rows, n_fields), or (n_rows, 1) if all of a row's fields have one time.
    values: Floats,
    is_unjudged: NDArray[np.bool_],
    n_mixed: NDArray[np.int64],
) -> None:
    for row in range(len(step)):
        for index in range(len(fields)):
            field = fields[index]
            if math.isnan(values[row, field]):
                continue
            last = readings[step.slots[row], index]
            time = times[row, min(field, times.shape[1] - 1)]
            _check_for_mixing(last, values[row, field], time, step.intervals[row])
            rate = _find_rate(last, values[row, field], time, step.intervals[row])
            values[row, field] = math.nan if last.is_mixed else rate
            is_unjudged[row, field] = math.isnan(values[row, field])
            n_mixed[field] += last.is_mixed


@inline
def _check_for_mixing(last: Any, value: float, time: float, interval: float) -> None:
    """Several counters that are read in turn must fall once in each round. One that is read twice does not."""
    if 0 <= time - last.time <= interval / _GAP:
        last.has_twin = True
        last.has_fallen |= value < last.value
    else:
        last.is_mixed = last.has_twin and (last.has_fallen or value < last.value)
        last.has_twin = last.has_fallen = False


@inline
def _find_rate(last: Any, value: float, time: float, interval: float) -> float:
    is_first = last.time == 0
    gain = value - last.value
    seconds = time - last.time
    last.value = value
    last.time = time
    usual = max(interval, last.interval)  # The counter may come in only some of the entity's rows.
    is_usual_gap = usual == 0 or usual / _GAP < seconds < usual * _GAP or interval / _GAP < seconds < interval * _GAP
    if not is_first:
        last.interval = seconds
    if is_first or not (gain >= 0 and seconds > 0 and is_usual_gap):
        return math.nan
    return float(gain / seconds)
