"""Turning a detector's raw output into the published score, which means the same for every model."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from streamforest.errors import ModelError
from streamforest.jit import kernel
from streamforest.trees.tables import Floats
from streamforest.trees.vectors import LINE_WORDS, count_below

_KNOTS = 128
_TAIL_SHARE = 0.02
_ROWS_PER_GLITCH = 2_000  # The very highest rows give no knot, or one glitch would cap every score below its own.
# Past the highest knot, the tail is taken to be a Pareto one of this shape. It is heavier than most real
# ones, so a model that has seen little errs on the quiet side.
_TAIL_SHAPE = 0.25
_LEAST_TAIL_SCALE = 1e-3
_RAW, _SCORE, _SLOPE, _TAIL = range(4)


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
        """For `calibrate`: the knots' raw values, scores and slopes; and the tail's knot, start and scale."""
        table, count = np.full((4, (len(self.raw) // LINE_WORDS + 1) * LINE_WORDS), np.inf), len(self.raw)
        table[:_TAIL, :count] = self.raw, self.scores, np.append(np.diff(self.scores) / np.diff(self.raw), 0)
        table[_TAIL, :3] = self.raw[-1], self.tail_start, self.tail_scale
        return table


@kernel
def calibrate(table: Floats, values: Floats) -> None:
    """Replace each raw value by its score."""
    tail_raw, tail_start, tail_scale = table[_TAIL, 0], table[_TAIL, 1], table[_TAIL, 2]
    for row in range(len(values)):
        raw, n_below = max(values[row], table[_RAW, 0]), 0
        if raw > tail_raw:
            values[row] = tail_start + math.log10(1 + _TAIL_SHAPE * (raw - tail_raw) / tail_scale) / _TAIL_SHAPE
            continue
        for line in range(table.shape[1] // LINE_WORDS):  # Quicker than a binary search, whose branches are guesses.
            n_below += count_below(table[_RAW], line, raw)
        knot = max(n_below - 1, 0)
        values[row] = table[_SCORE, knot] + table[_SLOPE, knot] * (raw - table[_RAW, knot])
