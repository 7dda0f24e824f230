"""How far a standardised row lies from normal ones: from its neighbours, from the centre, and in its worst field."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from streamforest.detectors.lanes import N_LANES, Lanes, fill, greater, lesser, load, multiply_add, store
from streamforest.detectors.scales import count_outliers
from streamforest.errors import ModelError
from streamforest.jit import inline, kernel

Singles = NDArray[np.float32]

N_BAGS, BAG_ROWS = 16, 16  # Small bags rarely hold one of a cluster of anomalies.
_RIDGE = 0.01
_GROUP = 4  # Dot products in flight.
_IMPUTING_SWEEPS = 4
_FITTING_ROUNDS = 4


@dataclass(frozen=True, eq=False)
class Distances:
    """A field's residual is how far it lies from what the other fields predict, times its own precision."""

    neighbours: Singles  # (N_BAGS * BAG_ROWS, n_fields), bag after bag.
    mean: Singles  # (n_fields,)
    precision: Singles  # (n_fields, n_fields): the inverse of the covariance, with a ridge.
    residual_limits: Singles  # (n_fields,): what about one normal row in 10,000 passes.

    def __post_init__(self) -> None:
        n_fields = np.size(self.mean)
        shapes = (N_BAGS * BAG_ROWS, n_fields), (n_fields,), (n_fields, n_fields), (n_fields,)
        for (name, values), shape in zip(vars(self).items(), shapes, strict=True):
            if np.shape(values) != shape or not np.isfinite(values).all():
                raise ModelError(f"a detector's {name} must be finite, and fit its number of fields")
            object.__setattr__(self, name, np.array(values, np.float32, order="C"))

    @classmethod
    def fit(cls, Z: Singles, seed: int) -> Self:
        """Z is (n_rows, n_fields), and may hold NaN."""
        filled = np.nan_to_num(Z)
        for _ in range(_FITTING_ROUNDS):
            mean = filled.mean(axis=0)
            centred = (filled - mean).astype(np.float64)
            precision = np.linalg.inv(centred.T @ centred / len(Z) + _RIDGE * np.eye(Z.shape[1])).astype(np.float32)
            _impute(filled := Z.copy(), mean, precision)
            if not np.isnan(Z).any():
                break
        residuals, cut = np.sort(np.abs(precision @ (filled - mean).T)), count_outliers(len(Z))
        far, near = residuals[:, -1 - cut], residuals[:, -1 - len(Z) // 50]
        limits = np.maximum(far + 1.5 * (far - near), np.sqrt(precision.diagonal()))
        random = np.random.default_rng(seed)
        bags = [np.resize(random.choice(len(Z), min(len(Z), BAG_ROWS), False), BAG_ROWS) for _ in range(N_BAGS)]
        return cls(filled[np.concatenate(bags)], mean, precision, limits)

    def measure(self, Z: Singles) -> Singles:
        """Three squares for each C-ordered row, as (3, n_rows). Each NaN in Z becomes what the other fields predict.

        They are of the distance to a bag's nearest row, averaged over the bags; of the Mahalanobis distance; and of
        the largest ratio of a residual to its limit.
        """
        out = np.empty((3, -(-len(Z) // N_LANES), N_LANES), np.float32)
        _measure(Z, self.mean, self.precision, *self._tables, out)
        return np.ascontiguousarray(out.reshape(3, -1)[:, : len(Z)])

    @cached_property
    def _tables(self) -> tuple[Singles, Singles, Singles]:
        """|z - y|² is |z|² + (|y|² - 2 y·z), so a neighbour costs one dot product."""
        neighbours = self.neighbours - self.mean
        padding = np.zeros((-len(self.mean) % _GROUP, len(self.mean)), np.float32)
        weights = np.vstack([-2 * neighbours, self.precision, padding])
        starts = np.append((neighbours**2).sum(axis=1), np.zeros(len(weights) - len(neighbours), np.float32))
        return weights, starts, self.residual_limits**-2


@inline
def impute_row(z: Singles, mean: Singles, precision: Singles, missing: NDArray[np.intp]) -> None:
    """Gauss-Seidel sweeps, of which the first is exact if one value is missing."""
    n_missing = 0
    for field in range(len(z)):
        if math.isnan(z[field]):
            z[field], missing[n_missing] = mean[field], field
            n_missing += 1
    for _ in range(_IMPUTING_SWEEPS if n_missing > 1 else n_missing):
        for field in missing[:n_missing]:
            residual = np.float32(0)
            for other in range(len(z)):
                residual += precision[field, other] * (z[other] - mean[other])
            z[field] -= residual / precision[field, field]


@kernel
def _impute(Z: Singles, mean: Singles, precision: Singles) -> None:
    missing = np.empty(len(mean), np.intp)
    for row in range(len(Z)):
        impute_row(Z[row], mean, precision, missing)


@inline
def _dot_group(weights: Singles, starts: Singles, first: int, block: Singles) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    a, b, c, d = fill(starts[first]), fill(starts[first + 1]), fill(starts[first + 2]), fill(starts[first + 3])
    for field in range(len(block)):
        z = load(block, field)
        a = multiply_add(fill(weights[first, field]), z, a)
        b = multiply_add(fill(weights[first + 1, field]), z, b)
        c = multiply_add(fill(weights[first + 2, field]), z, c)
        d = multiply_add(fill(weights[first + 3, field]), z, d)
    return a, b, c, d


@inline
def _measure_nearest(weights: Singles, starts: Singles, block: Singles) -> Lanes:
    total = fill(0)
    for field in range(len(block)):
        total = multiply_add(load(block, field), load(block, field), total)
    for bag in range(N_BAGS):
        nearest = fill(math.inf)
        for group in range(BAG_ROWS // _GROUP):
            a, b, c, d = _dot_group(weights, starts, bag * BAG_ROWS + group * _GROUP, block)
            nearest = lesser(nearest, lesser(lesser(a, b), lesser(c, d)))
        total = multiply_add(nearest, fill(1 / N_BAGS), total)
    return greater(total, fill(0))


@inline
def _measure_residuals(weights: Singles, starts: Singles, factors: Singles, block: Singles) -> tuple[Lanes, Lanes]:
    zero = mahalanobis = worst = fill(0)
    for first in range(0, len(block), _GROUP):
        residuals = _dot_group(weights, starts, N_BAGS * BAG_ROWS + first, block)
        for field in range(first, min(first + _GROUP, len(block))):
            residual = residuals[field - first]
            mahalanobis = multiply_add(residual, load(block, field), mahalanobis)
            worst = greater(worst, multiply_add(multiply_add(residual, fill(factors[field]), zero), residual, zero))
    return greater(mahalanobis, zero), worst


@kernel
def _measure(
    Z: Singles, mean: Singles, precision: Singles, weights: Singles, starts: Singles, factors: Singles, out: Singles
) -> None:
    block, missing = np.zeros((len(mean), N_LANES), np.float32), np.empty(len(mean), np.intp)
    for index in range(out.shape[1]):
        for lane in range(min(N_LANES, len(Z) - index * N_LANES)):
            z = Z[index * N_LANES + lane]
            impute_row(z, mean, precision, missing)
            for field in range(len(mean)):
                block[field, lane] = z[field] - mean[field]
        mahalanobis, worst = _measure_residuals(weights, starts, factors, block)
        store(out[0], index, _measure_nearest(weights, starts, block))
        store(out[1], index, mahalanobis)
        store(out[2], index, worst)
