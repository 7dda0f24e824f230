"""Rows as a plot needs them: each field's value, and the range that was expected of it."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamforest.job import Job
from streamforest.online.behaviour.reasons import find_ranges
from streamforest.online.features.columns import find_numeric_fields
from streamforest.online.rows import Bools, Indices
from streamforest.online.shaping.chance import remove_noise
from streamforest.online.step import Step
from streamforest.records.layout import Layout
from streamforest.runtime.oncall.incidents import Subject
from streamforest.trees.tables import Floats

VALUE, LOW, HIGH = range(3)


class Points(NamedTuple):
    owners: NDArray[np.int64]  # The hash of each one's subject, which holds for this process.
    times: Floats
    cells: Floats  # (n_points, 3, n_numeric_fields), with NaN for what is not known.

    @classmethod
    def join(cls, parts: Iterable["Points"]) -> "Points":
        """Of one or more."""
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def take(self, places: Indices | Bools | slice) -> "Points":
        return Points(self.owners[places], self.times[places], self.cells[places])

    def of(self, subjects: Collection[Subject]) -> "Points":
        return self.take(np.isin(self.owners, list(map(hash, subjects))))

    def sort(self) -> "Points":
        """By owner, and then by time."""
        return self.take(np.lexsort((self.times, self.owners)))

    def thin(self, seconds: float) -> "Points":
        """At most two points of each owner for so many seconds: the extremes, so that no spike is lost."""
        if not len(self.times):
            return self
        owners, times, cells = self.sort()
        is_first = np.append(True, (np.diff(owners) != 0) | (np.diff(times // seconds) != 0))
        firsts = np.flatnonzero(is_first)
        lasts = np.append(firsts[1:], len(times)) - 1
        least = np.fmin.reduceat(cells, firsts)
        most = np.fmax.reduceat(cells, firsts)
        is_falling = cells[firsts, VALUE] > cells[lasts, VALUE]
        early = np.stack([np.where(is_falling, most[:, VALUE], least[:, VALUE]), least[:, LOW], most[:, HIGH]], axis=1)
        late = early.copy()
        late[:, VALUE] = np.where(is_falling, least[:, VALUE], most[:, VALUE])
        second_points = Points(owners[lasts], times[lasts], late).take(lasts > firsts)
        return Points.join([Points(owners[firsts], times[firsts], early), second_points]).sort()


class PointReader:
    def __init__(self, job: Job) -> None:
        self.columns = find_numeric_fields(job)
        layout = Layout.of(job)
        self.names = [layout.names[column] for column in self.columns]
        self.fields = [layout.fields[column] for column in self.columns]

    def make_empty(self) -> Points:
        return Points(np.empty(0, np.int64), np.empty(0), np.empty((0, 3, len(self.columns))))

    def read(self, step: Step, rows: Indices | slice = slice(None)) -> Points:
        """What was expected is a range for a series or an event. For other rows, both ends are the typical value."""
        subjects = find_subjects(step)[rows].tolist()
        values = step.values[rows][:, self.columns]
        typical = np.full(values.shape, np.nan)
        if step.model:
            features = step.model.detector.typical[self.columns]
            with np.errstate(over="ignore", invalid="ignore"):
                typical = step.levels[rows][:, self.columns] + step.scales[rows][:, self.columns] * features
            typical[(step.is_unlearnt | ~step.is_ready)[rows]] = np.nan
        is_series = step.is_series[rows, None]
        ends = [np.where(is_series, step.findings[end][rows], typical) for end in ("low", "high")]
        cells = np.stack([values, *ends], axis=1)
        is_habit = ~np.isnan(step.behaviour_scores[rows, None] + values) & ~is_series
        oddities = step.oddities[rows][:, self.columns][is_habit]
        cells[:, LOW][is_habit], cells[:, HIGH][is_habit] = find_ranges(oddities, values[is_habit])
        cells[np.isinf(cells)] = np.nan
        return Points(np.fromiter(map(hash, subjects), np.int64, len(subjects)), step.times[rows].copy(), cells)

    def read_field(self, points: Points, index: int) -> Floats:
        """(n_points, 3). Counts are judged with noise added, which this takes out of their ranges."""
        cells = points.cells[:, :, index].copy()
        take = self.fields[index].take
        if take and not self.fields[index].over:
            for cell in cells[:, LOW:]:
                if not np.isnan(cell).any():
                    expected = {"low": cell[0], "high": cell[1], "typical": cell.mean()}
                    remove_noise(expected, take)
                    cell[:] = expected["low"], expected["high"]
        return cells


def find_subjects(step: Step) -> NDArray[np.object_] | NDArray[np.int32]:
    return step.rows.partitions if step.rows.entities is None else step.rows.entities
