"""Noticing that a field holds several series, such as the counters of two network cards."""

import logging
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamforest.jit import inline, kernel_in_place
from streamforest.job import Job
from streamforest.online.rows import Indices
from streamforest.online.stage import Stage, Table
from streamforest.online.step import Step, StepTable
from streamforest.records.layout import Layout
from streamforest.trees.tables import Floats

_TELLING_TICKS = 32  # In a row. For a single series, each has about an even chance of looking like two.
_TRIAL_TICKS = 3  # The first may have been joined halfway, and the second has nothing to be compared with.
_PATIENCE_SECONDS = 2 * 86_400.0  # For the next row of the entity that is being watched.

_WATCHED = np.dtype([("slot", "i8"), ("time", "f8"), ("n_ticks", "i8")])  # With no ticks, there is none.
_TICK = np.dtype([("first", "f8"), ("earlier_first", "f8"), ("n_values", "i8"), ("streak", "i8")])

log = logging.getLogger(__name__)


class MixedSeries:
    """Counts the values in which series have met, and names each such field once."""

    def __init__(self, job: Job) -> None:
        self._names = Layout.of(job).names
        self._has_warned = np.zeros(len(self._names), np.bool_)
        self._count = 0

    def note(self, counts: NDArray[np.int64]) -> None:
        """By column."""
        if not np.count_nonzero(counts):
            return
        self._count += int(counts.sum())
        for column in np.flatnonzero((counts > 0) & ~self._has_warned).tolist():
            self._has_warned[column] = True
            log.warning(
                "the field %r holds several series of one entity: tell them apart with `by` or `where`, "
                "or combine them with `take`",
                self._names[column],
            )

    def take_count(self) -> int:
        count = self._count
        self._count = 0
        return count


class Overlaps(Stage):
    """Without buckets: finds two values of a metric at one time.

    In plain records, those may be just two events. They are two series if, time after time, they are further from each
    other than the first is from the first of the time before. That is a mistake in the job, which any entity may show,
    so only one is watched at a time, and the watch is not stored.
    """

    name = "overlaps"

    def __init__(self, job: Job, mixing: MixedSeries) -> None:
        super().__init__()
        self._mixing = mixing
        fields = Layout.of(job).fields
        is_metric = [bool(field.where or field.by) or job.input.format == "influx" for field in fields]
        is_gauge = [field.type == "number" and not (job.every or field.over) for field in fields]
        self._columns = np.flatnonzero(np.logical_and(is_metric, is_gauge))
        self._lasts = self.by_entity["lasts"] = Table([("time", "f8"), ("value", "f8")], (len(self._columns),))
        is_plain = np.logical_and(is_gauge, np.logical_not(is_metric)) & (job.has_entities and job.has_times)
        self._plain_columns = np.flatnonzero(is_plain)
        self._watched = np.zeros(1, _WATCHED)
        self._ticks = np.zeros(len(self._plain_columns), _TICK)

    def process(self, step: Step) -> None:
        if not (len(self._columns) or len(self._plain_columns)):
            return
        rows = step.rows
        counts = np.zeros(rows.values.shape[1], np.int64)
        if len(self._columns):
            _count_overlaps(self._lasts.array, self._columns, step.table, rows.times, rows.values, counts)
        if len(self._plain_columns):
            _watch_one(self._watched, self._ticks, self._plain_columns, step.table, rows.times, rows.values, counts)
        self._mixing.note(counts)


@kernel_in_place
def _count_overlaps(
    lasts: NDArray[Any], columns: Indices, step: StepTable, times: Floats, values: Floats, counts: NDArray[np.int64]
) -> None:
    for row in range(len(step)):
        for index in range(len(columns)):
            value = values[row, columns[index]]
            if not math.isnan(value):
                last = lasts[step.slots[row], index]
                counts[columns[index]] += last.time == times[row] and last.value != value
                last.time = times[row]
                last.value = value


@kernel_in_place
def _watch_one(
    watches: NDArray[Any],
    ticks: NDArray[Any],
    columns: Indices,
    step: StepTable,
    times: Floats,
    values: Floats,
    counts: NDArray[np.int64],
) -> None:
    watched = watches[0]
    slots = step.slots
    for row in range(len(slots)):
        if watched.n_ticks == 0 or abs(times[row] - watched.time) > _PATIENCE_SECONDS:
            watched.slot = slots[row]
            watched.n_ticks = 0
        if slots[row] != watched.slot:
            continue
        if watched.n_ticks == 0 or times[row] != watched.time:
            watched.time = times[row]
            watched.n_ticks += 1
            if not _turn_ticks(ticks, watched.n_ticks == 1) and watched.n_ticks > _TRIAL_TICKS:
                watched.n_ticks = 0  # The next row's entity takes its place.
                continue
        for index in range(len(columns)):
            counts[columns[index]] += _add_value(ticks[index], values[row, columns[index]])


@inline
def _turn_ticks(ticks: NDArray[Any], is_first: bool) -> bool:
    """Gives whether any field still looks like several series."""
    is_suspect = False
    for tick in ticks:
        if is_first or tick.n_values < 2:
            tick.streak = 0
        tick.earlier_first = tick.first
        tick.n_values = 0
        is_suspect |= tick.streak > 0
    return is_suspect


@inline
def _add_value(tick: Any, value: float) -> bool:
    """Gives whether it is of a second series."""
    if math.isnan(value):
        return False
    tick.n_values += 1
    if tick.n_values == 1:
        tick.first = value
    elif tick.n_values == 2:
        is_apart = abs(value - tick.first) > abs(tick.first - tick.earlier_first)
        tick.streak = tick.streak + 1 if is_apart else 0
    return bool(tick.n_values > 1 and tick.streak >= _TELLING_TICKS)
