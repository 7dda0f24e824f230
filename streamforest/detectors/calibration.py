"""Turning a detector's raw output into the published score, which means the same for every model."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from streamforest.errors import ModelError
from streamforest.jit import kernel
from streamforest.trees.tables import Floats

_KNOTS = 128
_TAIL_SHARE = 0.02
_ROWS_PER_GLITCH = 2_000  # The very highest rows give no knot, or one glitch would cap every score below its own.
# Past the highest knot, the tail is taken to be a Pareto one of this shape. It is heavier than most real
# ones, so a model that has seen little errs on the quiet side.
_TAIL_SHAPE = 0.25
_LEAST_TAIL_SCALE = 1e-3
_RAW, _SCORE, _SLOPE = range(3)


def measure_tail(ordered: Floats, share: float) -> tuple[int, float]:
    """How many of the highest values make the tail, and their mean excess, on which the very highest have no pull."""
    tail = ordered[-max(16, int(len(ordered) * share)) :]
    excess = tail - tail[0]
    return len(tail), float(np.minimum(excess, 2 * excess[len(tail) * 4 // 5]).mean())


@dataclass(frozen=True, eq=False)
class Calibration:
    """Maps a raw value to -log10 of the share of normal rows that reach it. Ties count as normal."""

    raw: Floats  # (n_knots,), increasing.
    scores: Floats  # (n_knots,)
    tail_start: float  # The score just past the last knot.
    tail_scale: float

    def __post_init__(self) -> None:
        numbers = np.hstack([self.raw, self.scores, self.tail_start, self.tail_scale])
        if not (
            self.raw.shape == self.scores.shape == (self.raw.size,)
            and self.raw.size > 0
            and numbers.dtype == np.float64
            and np.isfinite(numbers).all()
            and (np.diff(self.raw) > 0).all()
            and (np.diff([0, *self.scores, self.tail_start]) >= 0).all()
            and self.tail_scale >= _LEAST_TAIL_SCALE
        ):
            raise ModelError("a calibration needs finite, increasing knots and a positive tail scale")

    @classmethod
    def fit(cls, reference: Floats) -> Self:
        """`reference` holds the raw values of normal rows that did not fit the detector."""
        ordered, count = np.sort(reference), len(reference)
        highest = 1 + count // _ROWS_PER_GLITCH
        ranks = highest * (count / highest) ** (np.arange(_KNOTS) / (_KNOTS - 1))
        knots = np.unique(ordered[count - ranks.round().astype(np.intp)])
        reaching = count - np.searchsorted(ordered, knots)
        scale = max(measure_tail(ordered, _TAIL_SHARE)[1], _LEAST_TAIL_SCALE)
        tail_start = np.log10((count + 1) / (np.count_nonzero(ordered > knots[-1]) + 1))
        # The row being scored counts as one more that reaches its own value.
        return cls(knots, np.log10((count + 1) / (reaching + 1)), float(tail_start), scale)

    def score(self, raw: Floats) -> Floats:
        calibrate(self.table, scores := raw.astype(np.float64))
        return scores

    @cached_property
    def table(self) -> Floats:
        """For `calibrate`: a row of raw value, score and slope for each knot, and one of the tail's start and scale."""
        slopes = np.append(np.diff(self.scores) / np.diff(self.raw), 0)
        return np.vstack([np.column_stack([self.raw, self.scores, slopes]), [0, self.tail_start, self.tail_scale]])


@kernel
def calibrate(table: Floats, values: Floats) -> None:
    """Replace each raw value by its score."""
    n_knots = len(table) - 1
    for row in range(len(values)):
        raw, knot, span = max(values[row], table[0, _RAW]), 0, n_knots
        if raw > table[n_knots - 1, _RAW]:
            excess = (raw - table[n_knots - 1, _RAW]) / table[n_knots, _SLOPE]
            values[row] = table[n_knots, _SCORE] + math.log10(1 + _TAIL_SHAPE * excess) / _TAIL_SHAPE
            continue
        while span > 1:
            knot += span // 2 * (table[np.uint64(knot + span // 2), _RAW] <= raw)
            span -= span // 2
        values[row] = table[knot, _SCORE] + table[knot, _SLOPE] * (raw - table[knot, _RAW])
