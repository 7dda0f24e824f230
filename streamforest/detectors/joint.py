"""The default detector: isolation depth joined with distances, and calibrated. docs/detector.md gives the reasoning."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from streamforest.detectors.calibration import Calibration, calibrate, measure_tail
from streamforest.detectors.depth import DepthModel
from streamforest.detectors.distances import Distances, DistanceTables, measure
from streamforest.detectors.scales import TAIL_SHARE, Scales, standardise
from streamforest.errors import ModelError
from streamforest.jit import kernel
from streamforest.trees.leaves import Leaves, add_numbers, sum_leaves, visit_chunks
from streamforest.trees.tables import Floats, Table

_MOST_ROWS, MOST_FITTING_ROWS = 65_536, 4_096  # More are no help.
_MOST_FIELDS = 8_192
_MAHALANOBIS_WEIGHT = 0.1
_DEPTH_POWER = 2
_RESIDUAL_SLOPE = 4.0  # Surprise for each factor of e in a squared residual.
_NOISE = 1e-3  # Squares below this are float32's rounding.
_LEAST_TAIL_SCALE = 0.02


def count_useful_rows(n_fields: int) -> int:
    """How many rows to draw from a table. They are made dense, so fewer are drawn from a very wide one."""
    if n_fields > _MOST_FIELDS:
        raise ValueError(f"X has {n_fields:,} columns, but the detector takes at most {_MOST_FIELDS:,}")
    return min(_MOST_ROWS, _MOST_FIELDS * MOST_FITTING_ROWS // n_fields)


class Blend(NamedTuple):
    """What puts the terms on one scale, the surprise."""

    nearest_weight: float
    mahalanobis_weight: float
    slope: float
    offset: float
    residual_offset: float

    @classmethod
    def fit(cls, squares: NDArray[np.float32], exponents: Floats) -> Self:
        count = len(exponents)
        nearest, mahalanobis, residual = np.sort(squares[:, :count]).astype(np.float64) + _NOISE
        weights = 1 / nearest[count // 2], _MAHALANOBIS_WEIGHT / mahalanobis[count // 2]
        _blend((*map(float, weights), 1.0, 0.0, -np.inf), squares, np.full(count, -np.inf), joint := exponents.copy())
        joint.sort()
        n_tail, scale = measure_tail(joint, TAIL_SHARE)
        slope = 1 / max(scale, _LEAST_TAIL_SCALE)
        offset = math.log(TAIL_SHARE * count / n_tail) - slope * joint[-n_tail]
        # Among ordinary rows the worst residual ranks worse than distance does. So it has a say only well past one
        # row in 2,000, and later still where few rows have shown where that is.
        rank = 1 + count // 2_000
        bar = np.clip(residual[-rank], 1, max(1, 25 * residual[-n_tail])) * (1.5 + 4_000 / count)
        residual_offset = math.log(TAIL_SHARE * count / rank) - 1 - _RESIDUAL_SLOPE * math.log(bar)
        return cls(*map(float, (*weights, slope, offset, residual_offset)))


@dataclass(frozen=True, eq=False)
class JointModel:
    """A fitted detector, without an estimator's parameters and input checks."""

    scales: Scales
    distances: Distances
    depth: DepthModel
    blend: Blend | None  # Without one, this is the plain isolation forest, and distances only give its reasons.
    calibration: Calibration

    def __post_init__(self) -> None:
        if not len(self.scales.scale) == len(self.distances.mean) == self.depth.forest.n_features:
            raise ModelError("a detector's parts have different numbers of fields")
        if self.blend is not None and not (np.abs(self.blend).max() < 1e30 and min(self.blend[:3]) > 0):
            raise ModelError("a detector's weights must be finite and positive")

    @classmethod
    def fit(cls, X: Floats, seed: int, n_trees: int = 100, sample_size: int = 256, *, plain: bool = False) -> Self:
        """X is C-ordered, with its rows in random order. The first fit the model, and the rest calibrate it."""
        # The model needs few rows, while a threshold of one in a thousand needs many.
        n_fitting = min(len(X) * 3 // 4, max(2_048, len(X) // 4), MOST_FITTING_ROWS)
        fitting, reference = X[: max(n_fitting, 1)], X[n_fitting:]
        scales, depth = Scales.fit(fitting), DepthModel.fit(fitting, n_trees, sample_size, seed)
        (low, high), (tamed, _) = scales.standard_range.astype(np.float32), standardise(scales.table, fitting)
        distances = Distances.fit(tamed.clip(2 * low - high, 2 * high - low, out=tamed), seed)
        if plain:
            return cls(scales, distances, depth, None, Calibration.fit(depth.score(reference)))
        raw, (Z, events) = (
            sum_leaves(depth.forest, reference, depth.leaf_exponents),
            standardise(scales.table, reference),
        )
        blend = Blend.fit(squares := measure(distances.tables, Z), raw)
        _blend(tuple(blend), squares, events, raw)
        return cls(scales, distances, depth, blend, Calibration.fit(raw))

    def score(self, X: Table, n_threads: int = 1) -> Floats:
        """(n_rows,): -log10 of the share of normal rows that are expected to score at least as high."""
        if self.blend is None:
            return self.calibration.score(self.depth.score(X, n_threads))
        scores = np.zeros(X.shape[0])
        visit_chunks(self.depth.forest, X, self._score_chunk, scores, n_threads)
        return scores

    def _score_chunk(self, rows: Floats, leaves: Leaves, scores: Floats) -> None:
        add_numbers(self.depth.forest.leaf_start, self.depth.leaf_exponents, leaves, scores)
        _finish_scores(*self._tables, rows, scores)

    @cached_property
    def _tables(self) -> tuple[Floats, DistanceTables, tuple[float, ...], Floats]:
        """Plain tuples, which numba recognises sooner than named ones."""
        return self.scales.table, self.distances.tables, tuple(map(float, self.blend or ())), self.calibration.table


@kernel
def _finish_scores(
    scales: Floats, distances: DistanceTables, blend: tuple[float, ...], calibration: Floats, X: Floats, values: Floats
) -> None:
    """Replace each row's depth exponent by its score."""
    Z, events = standardise(scales, X)
    _blend(blend, measure(distances, Z), events, values)
    calibrate(calibration, values)


@kernel
def _blend(blend: tuple[float, ...], squares: NDArray[np.float32], events: Floats, values: Floats) -> None:
    """Replace each row's depth exponent by the surprise of the row, its worst field or its rarest event."""
    nearest_weight, mahalanobis_weight, slope, offset, residual_offset = blend
    for row in range(len(values)):
        distance = nearest_weight * (squares[0, row] + _NOISE) + mahalanobis_weight * (squares[1, row] + _NOISE)
        surprise = offset + slope * (math.log(distance) + _DEPTH_POWER * math.log(2) * (values[row] - 1))
        if squares[2, row] > 1:
            surprise = max(surprise, residual_offset + _RESIDUAL_SLOPE * math.log(squares[2, row]))
        values[row] = max(surprise, events[row])
