"""How far a standardised row lies from normal ones: from its neighbours, from the centre, and in its worst field."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from streamforest.detectors.lanes import N_LANES, Lanes, fill, greater, lesser, load, multiply_add, store
from streamforest.detectors.scales import ROWS_PER_OUTLIER
from streamforest.detectors.ties import (
    WIDTH_STEP,
    Singles,
    find_residuals,
    fit_precision,
    group_fields,
    impute_row,
    own_precisions,
)
from streamforest.errors import ModelError
from streamforest.jit import inline, kernel

N_BAGS, BAG_ROWS = 16, 16  # Small bags rarely hold one of a cluster of anomalies.
N_NEIGHBOURS = N_BAGS * BAG_ROWS
_IN_FLIGHT = WIDTH_STEP  # Dot products.
_MEAN, _FACTOR = range(2)

DistanceTables = tuple[NDArray[np.uint32], Singles, Singles, Singles]


@dataclass(frozen=True, eq=False)
class Distances:
    """Its arrays have the fields in `order`."""

    order: NDArray[np.uint32]  # (n_fields,)
    neighbours: Singles  # (N_BAGS * BAG_ROWS, n_fields), bag after bag, less the mean.
    mean: Singles  # (n_fields,)
    precision: Singles  # (n_fields, width)
    residual_limits: Singles  # (n_fields,): what about one normal row in 10,000 passes.

    def __post_init__(self) -> None:
        n_fields, width = np.shape(self.precision)
        shapes = (n_fields,), (N_NEIGHBOURS, n_fields), (n_fields,), (n_fields, width), (n_fields,)
        for (name, values), shape in zip(vars(self).items(), shapes, strict=True):
            if np.shape(values) != shape or not np.isfinite(values).all():
                raise ModelError(f"a detector's {name} must be finite, and fit its number of fields")
            object.__setattr__(self, name, np.array(values, np.uint32 if name == "order" else np.float32, order="C"))
        is_grouped = 0 < width < n_fields and width % WIDTH_STEP == 0
        if not (width == n_fields or is_grouped) or (np.sort(self.order) != np.arange(n_fields)).any():
            raise ModelError("a detector's groups must hold each field once")
        if min(self.residual_limits.min(), own_precisions(self.precision).min()) <= 0:
            raise ModelError("a detector's limits and precisions must be positive")

    @classmethod
    def fit(cls, Z: Singles, seed: int) -> Self:
        """Z is (n_rows, n_fields), and may hold NaN."""
        order, width = group_fields(Z)
        mean, precision, centred = fit_precision(Z.take(order, axis=1), width)
        residuals = np.abs(find_residuals(centred, precision))
        residuals.sort()
        far, near = residuals[:, -1 - len(Z) // ROWS_PER_OUTLIER], residuals[:, -1 - len(Z) // 50]
        limits = np.maximum(far + 1.5 * (far - near), np.sqrt(own_precisions(precision)))
        random = np.random.default_rng(seed)
        bags = np.array([random.choice(len(Z), min(len(Z), BAG_ROWS), replace=False) for _ in range(N_BAGS)])
        return cls(order, centred[bags[:, np.arange(BAG_ROWS) % len(Z)].ravel()], mean, precision, limits)

    @cached_property
    def neighbours_by_field(self) -> Singles:
        return self.neighbours.T.copy()

    @cached_property
    def tables(self) -> DistanceTables:
        """For `measure`. |z - y|² is |z|² + (|y|² - 2 y·z), so a neighbour costs one dot product."""
        neighbours = np.column_stack([-2 * self.neighbours, np.einsum("ij,ij->i", self.neighbours, self.neighbours)])
        precision = np.zeros((len(self.mean) + _IN_FLIGHT, self.precision.shape[1] + 1), np.float32)
        precision[: len(self.mean), :-1] = self.precision
        return self.order, np.array([self.mean, self.residual_limits**-2]), neighbours, precision


@kernel
def measure(tables: DistanceTables, Z: Singles) -> Singles:
    """Three squares for each row, as (3, n_rows or more). A NaN counts as what the other fields predict.

    They are of the distance to a bag's nearest row, averaged over the bags; of the Mahalanobis distance; and of the
    largest ratio of a residual to its limit.
    """
    squares = np.empty((3, -(-len(Z) // N_LANES) * N_LANES), np.float32)
    _measure_blocks(tables, Z, np.zeros((Z.shape[1], N_LANES), np.float32), np.empty(Z.shape[1], np.intp), squares)
    return squares


@inline
def _measure_blocks(
    tables: DistanceTables, Z: Singles, block: Singles, missing: NDArray[np.intp], squares: Singles
) -> None:
    order, by_field, neighbours, precision = tables
    for index in range(squares.shape[1] // N_LANES):
        for lane in range(min(N_LANES, len(Z) - index * N_LANES)):
            z, has_missing = Z[index * N_LANES + lane], False
            for field in range(len(order)):
                block[field, lane] = value = z[order[field]] - by_field[_MEAN, field]
                has_missing |= value != value
            if has_missing:
                impute_row(block[:, lane], precision[:, :-1], missing)
        mahalanobis, worst = _measure_residuals(precision, by_field[_FACTOR], block)
        store(squares[0], index, _measure_nearest(neighbours, block))
        store(squares[1], index, mahalanobis)
        store(squares[2], index, worst)


@inline
def _dot_rows(weights: Singles, block: Singles) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """With each of the first rows of `weights`, whose last column is added."""
    a, b, c, d = fill(weights[0, -1]), fill(weights[1, -1]), fill(weights[2, -1]), fill(weights[3, -1])
    for field in range(len(block)):
        z = load(block, field)
        a = multiply_add(fill(weights[0, field]), z, a)
        b = multiply_add(fill(weights[1, field]), z, b)
        c = multiply_add(fill(weights[2, field]), z, c)
        d = multiply_add(fill(weights[3, field]), z, d)
    return a, b, c, d


@inline
def _measure_nearest(neighbours: Singles, block: Singles) -> Lanes:
    total = fill(0)
    for field in range(len(block)):
        total = multiply_add(load(block, field), load(block, field), total)
    for bag in range(N_BAGS):
        nearest = fill(math.inf)
        for part in range(BAG_ROWS // _IN_FLIGHT):
            a, b, c, d = _dot_rows(neighbours[bag * BAG_ROWS + part * _IN_FLIGHT :], block)
            nearest = lesser(nearest, lesser(lesser(a, b), lesser(c, d)))
        total = multiply_add(nearest, fill(1 / N_BAGS), total)
    return greater(total, fill(0))


@inline
def _measure_residuals(precision: Singles, factors: Singles, block: Singles) -> tuple[Lanes, Lanes]:
    zero = mahalanobis = worst = fill(0)
    width = precision.shape[1] - 1
    for first in range(0, len(block), _IN_FLIGHT):
        group = first - first % width
        residuals = _dot_rows(precision[first:], block[group : group + width])
        for field in range(first, min(first + _IN_FLIGHT, len(block))):
            residual = residuals[field - first]
            mahalanobis = multiply_add(residual, load(block, field), mahalanobis)
            worst = greater(worst, multiply_add(multiply_add(residual, fill(factors[field]), zero), residual, zero))
    return greater(mahalanobis, zero), worst
