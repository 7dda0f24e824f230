"""The default detector: isolation depth joined with distances, and calibrated. docs/detector.md gives the reasoning."""

import math
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from streamforest.detectors.calibration import Calibration, measure_tail
from streamforest.detectors.depth import DepthModel
from streamforest.detectors.distances import Distances
from streamforest.detectors.scales import TAIL_SHARE, Floats, Scales
from streamforest.errors import ModelError
from streamforest.jit import kernel
from streamforest.trees.tables import Table, as_canonical_csr, is_sparse, iterate_dense
from streamforest.trees.threads import map_on_threads

MOST_ROWS, MOST_FITTING_ROWS = 65_536, 4_096  # More are no help.
_MAHALANOBIS_WEIGHT = 0.1
_DEPTH_POWER = 2
_RESIDUAL_SLOPE = 4.0  # Surprise for each factor of e in a squared residual.
_NOISE = 1e-3  # Squares below this are float32's rounding.
_LEAST_TAIL_SCALE = 0.02
_CHUNK_ITEMS = 1 << 17


class Blend(NamedTuple):
    """What puts the terms on one scale, the surprise."""

    nearest_weight: float
    mahalanobis_weight: float
    slope: float
    offset: float
    residual_offset: float

    @classmethod
    def fit(cls, squares: NDArray[np.float32], depths: Floats) -> Self:
        nearest, mahalanobis, residual = np.sort(squares).astype(np.float64) + _NOISE
        count = len(depths)
        weights = 1 / nearest[count // 2], _MAHALANOBIS_WEIGHT / mahalanobis[count // 2]
        nothing = np.full(count, -np.inf)
        joint = np.sort(_blend(cls(*weights, 1.0, 0.0, -np.inf), squares, depths, nothing))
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
        if self.blend is not None and not np.isfinite(self.blend).all():
            raise ModelError("a detector's weights must be finite")

    @classmethod
    def fit(cls, X: Floats, seed: int, n_trees: int = 100, sample_size: int = 256, *, plain: bool = False) -> Self:
        """X is C-ordered, with its rows in random order. The first fit the model, and the rest calibrate it."""
        # The model needs few rows, while a threshold of one in a thousand needs many.
        n_fitting = min(len(X) * 3 // 4, max(2_048, len(X) // 4), MOST_FITTING_ROWS)
        fitting, reference = X[: max(n_fitting, 1)], X[n_fitting:]
        scales, depth = Scales.fit(fitting), DepthModel.fit(fitting, n_trees, sample_size, seed)
        tamed = scales.standardise(fitting)[0].clip(*scales.standard_range(margin=1)).astype(np.float32)
        distances, raw, blend = Distances.fit(tamed, seed), depth.score(reference), None
        if not plain:
            Z, events = scales.standardise(reference)
            blend = Blend.fit(squares := distances.measure(Z), raw)
            raw = _blend(blend, squares, raw, events)
        return cls(scales, distances, depth, blend, Calibration.fit(raw))

    def score(self, X: Table, n_threads: int = 1) -> Floats:
        """(n_rows,): -log10 of the share of normal rows that are expected to score at least as high."""
        raw, blend = self.depth.score(X, n_threads), self.blend
        if blend is not None:
            X, share = as_canonical_csr(X) if is_sparse(X) else X, max(1, -(-len(raw) // n_threads))

            def blend_share(start: int) -> None:
                for first, rows in iterate_dense(
                    X, start, min(start + share, len(raw)), _CHUNK_ITEMS // X.shape[1] + 1
                ):
                    Z, events = self.scales.standardise(rows)
                    part = raw[first : first + len(rows)]
                    part[:] = _blend(blend, self.distances.measure(Z), part, events)

            map_on_threads(blend_share, range(0, len(raw), share), n_threads)
        return self.calibration.score(raw)


@kernel
def _blend(blend: Blend, squares: NDArray[np.float32], depths: Floats, events: Floats) -> Floats:
    """Each row's greatest surprise: of the row as a whole, of its worst field, or of its rarest event."""
    surprises = np.empty(len(depths))
    for row in range(len(depths)):
        distance = blend.nearest_weight * (squares[0, row] + _NOISE)
        distance += blend.mahalanobis_weight * (squares[1, row] + _NOISE)
        surprise = blend.offset + blend.slope * math.log(distance * depths[row] ** _DEPTH_POWER)
        if squares[2, row] > 1:
            surprise = max(surprise, blend.residual_offset + _RESIDUAL_SLOPE * math.log(squares[2, row]))
        surprises[row] = max(surprise, events[row])
    return surprises
