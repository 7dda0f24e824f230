"""Noticing that a field holds several series, such as the counters of two network cards."""

import logging
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamforest.jit import kernel_in_place
from streamforest.job import Job
from streamforest.online.rows import Indices
from streamforest.online.stage import Stage, Table
from streamforest.online.step import Step
from streamforest.records.layout import Layout
from streamforest.trees.tables import Floats

log = logging.getLogger(__name__)


class MixedSeries:
    """Counts the values in which series have met, and names each such field once."""

    def __init__(self, job: Job) -> None:
        self._names = Layout.of(job).names
        self._has_warned = np.zeros(len(self._names), np.bool_)
        self._count = 0

    def note(self, counts: NDArray[np.int64]) -> None:
        """By column."""
        if not counts.any():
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
    """Without buckets: finds two values of a metric at one time. In plain records, those are just two events."""

    name = "overlaps"

    def __init__(self, job: Job, mixing: MixedSeries) -> None:
        super().__init__()
        self._mixing = mixing
        fields = Layout.of(job).fields
        is_metric = [bool(field.where or field.by) or job.input.format == "influx" for field in fields]
        is_gauge = [field.type == "number" and not (job.every or field.over) for field in fields]
        self._columns = np.flatnonzero(np.logical_and(is_metric, is_gauge))
        self._lasts = self.by_entity["lasts"] = Table([("time", "f8"), ("value", "f8")], (len(self._columns),))

    def process(self, step: Step) -> None:
        if len(self._columns):
            counts = np.zeros(step.rows.values.shape[1], np.int64)
            _count_overlaps(self._lasts.array, self._columns, step.slots, step.rows.times, step.rows.values, counts)
            self._mixing.note(counts)


@kernel_in_place
def _count_overlaps(
    lasts: NDArray[Any], columns: Indices, slots: Indices, times: Floats, values: Floats, counts: NDArray[np.int64]
) -> None:
    for row in range(len(slots)):
        for index in range(len(columns)):
            value = values[row, columns[index]]
            if not math.isnan(value):
                last = lasts[slots[row], index]
                counts[columns[index]] += last.time == times[row] and last.value != value
                last.time = times[row]
                last.value = value
