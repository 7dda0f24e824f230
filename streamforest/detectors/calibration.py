"""Turning a detector's raw output into the published score, which means the same for every model."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from streamforest.errors import ModelError

_KNOTS = 128
_TAIL_SHARE = 0.02
_ROWS_PER_GLITCH = 2_000  # The very highest rows give no knot, or one glitch would cap every score below its own.
# Past the highest knot, the tail is taken to be a Pareto one of this shape. It is heavier than most real
# ones, so a model that has seen little errs on the quiet side.
_TAIL_SHAPE = 0.25
_LEAST_TAIL_SCALE = 1e-3


def measure_tail(ordered: NDArray[np.float64], share: float) -> tuple[int, float]:
    """How many of the highest values make the tail, and their mean excess, on which the very highest have no pull."""
    tail = ordered[-max(16, int(len(ordered) * share)) :]
    excess = tail - tail[0]
    return len(tail), float(np.minimum(excess, 2 * excess[len(tail) * 4 // 5]).mean())


@dataclass(frozen=True, eq=False)
class Calibration:
    """Maps a raw value to -log10 of the share of normal rows that reach it. Ties count as normal."""

    raw: NDArray[np.float64]  # (n_knots,), increasing.
    scores: NDArray[np.float64]  # (n_knots,)
    tail_start: float  # The score just past the last knot.
    tail_scale: float

    def __post_init__(self) -> None:
        numbers = np.hstack([self.raw, self.scores, self.tail_start, self.tail_scale])
        if not (
            self.raw.shape == self.scores.shape == (self.raw.size,)
            and self.raw.size > 0
            and np.isfinite(numbers).all()
            and (np.diff(self.raw) > 0).all()
            and (np.diff([0, *self.scores, self.tail_start]) >= 0).all()
            and self.tail_scale >= _LEAST_TAIL_SCALE
        ):
            raise ModelError("a calibration needs finite, increasing knots and a positive tail scale")

    @classmethod
    def fit(cls, reference: NDArray[np.float64]) -> Self:
        """`reference` holds the raw values of normal rows that did not fit the detector."""
        ordered, count = np.sort(reference), len(reference)
        highest = 1 + count // _ROWS_PER_GLITCH
        knots = np.unique(ordered[count - np.geomspace(highest, count, _KNOTS).round().astype(np.intp)])
        reaching = count - np.searchsorted(ordered, knots)
        scale = max(measure_tail(ordered, _TAIL_SHARE)[1], _LEAST_TAIL_SCALE)
        tail_start = np.log10((count + 1) / (np.count_nonzero(ordered > knots[-1]) + 1))
        # The row being scored counts as one more that reaches its own value.
        return cls(knots, np.log10((count + 1) / (reaching + 1)), float(tail_start), scale)

    def score(self, raw: NDArray[np.float64]) -> NDArray[np.float64]:
        scores: NDArray[np.float64] = np.interp(raw, self.raw, self.scores)
        beyond = np.flatnonzero(raw > self.raw[-1])
        excess = (raw[beyond] - self.raw[-1]) / self.tail_scale
        scores[beyond] = self.tail_start + np.log10(1 + _TAIL_SHAPE * excess) / _TAIL_SHAPE
        return scores
