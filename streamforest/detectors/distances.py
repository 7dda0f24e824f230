"""How far a standardised row lies from normal ones: from its neighbours, from the centre, and in its worst field."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from streamforest.detectors.neighbours import (
    N_COMPONENTS,
    N_NEIGHBOURS,
    N_SUBSAMPLES,
    NeighbourTables,
    clip_row,
    draw_subsamples,
    measure_nearest,
)
from streamforest.detectors.precision import (
    adopt_array,
    find_residuals,
    fit_precision,
    group_fields,
    impute,
    impute_row,
    own_precisions,
)
from streamforest.detectors.scales import ROWS_PER_OUTLIER
from streamforest.detectors.simd import (
    ROWS_AT_ONCE,
    SIMD_WIDTH,
    Floats32,
    fill,
    load,
    multiply_add,
    multiply_panel,
    pad_to_vectors,
    split_into_panels,
    store_products,
)
from streamforest.errors import ModelError
from streamforest.jit import inline, kernel
from streamforest.trees.vector_math import (
    greatest,
    least,
    maximum,
    multiply,
    total,
)

# Too few rows are fitted to see a residual's limit, so it is extrapolated from those that one row in 50 and one in 400
# pass. In an exponential tail, about one row in 10,000 goes further by 1.5 times the step between those two.
_ROWS_PER_HIGH_RESIDUAL = 50
_EXTRAPOLATION = 1.5

# Rows of the result of `measure_distances`.
_N_SQUARES = 6
MEAN_NEAREST, NEAREST, CLIPPED_NORM, NORM, MAHALANOBIS, WORST_RESIDUAL = range(_N_SQUARES)
_MEAN, _FACTOR = range(2)  # Rows of the table by field.

# The order, which is empty if the fields keep their own; the table by field; the precision, and that as panels.
DistanceTables = tuple[NDArray[np.uint32], Floats32, Floats32, Floats32]


@dataclass(frozen=True, eq=False)
class Distances:
    """What distances are measured against. Its arrays have the fields in `order`."""

    order: NDArray[np.uint32]  # (n_fields,)
    neighbours: Floats32  # (N_NEIGHBOURS, n_fields), less the mean: a sample of all rows, for reasons.
    mean: Floats32  # (n_fields,)
    precision: Floats32  # (n_fields, width)
    residual_limits: Floats32  # (n_fields,): what about one normal row in 10,000 passes.

    def __post_init__(self) -> None:
        n_fields, width = np.shape(self.precision)
        adopt_array(self, "order", (n_fields,), np.uint32)
        adopt_array(self, "neighbours", (N_NEIGHBOURS, n_fields))
        adopt_array(self, "mean", (n_fields,))
        adopt_array(self, "precision", (n_fields, width))
        adopt_array(self, "residual_limits", (n_fields,))
        if not 0 < width <= n_fields or (np.sort(self.order) != np.arange(n_fields)).any():
            raise ModelError("a detector's groups must hold each field once")
        if min(self.residual_limits.min(), own_precisions(self.precision).min()) <= 0:
            raise ModelError("a detector's limits and precisions must be positive")

    @classmethod
    def fit(cls, Z: Floats32, seed: int) -> Self:
        """Z is (n_rows, n_fields), and may hold NaN."""
        order, width = group_fields(Z)
        mean, precision, centred = fit_precision(Z.take(order, axis=1), width)
        neighbours = centred[draw_subsamples(len(Z), seed)]
        return cls(order, neighbours, mean, precision, _find_residual_limits(centred, precision))

    def centre(self, Z: Floats32) -> Floats32:
        """The rows with their fields in `order`, less the mean, and with each NaN imputed."""
        centred: Floats32 = Z.take(self.order, axis=1) - self.mean
        impute(centred, self.precision)
        return centred

    @cached_property
    def neighbours_by_field(self) -> Floats32:
        return self.neighbours.T.copy()

    @cached_property
    def tables(self) -> DistanceTables:
        """For `measure_distances`."""
        n_fields, width = self.precision.shape
        is_reordered = (self.order != np.arange(n_fields)).any()
        by_field = pad_to_vectors(np.array([self.mean, self.residual_limits**-2]))
        groups = np.split(self.precision, range(width, n_fields, width))
        panels = np.concatenate([split_into_panels(group.T) for group in groups])
        return self.order if is_reordered else self.order[:0], by_field, self.precision, panels


def _find_residual_limits(centred: Floats32, precision: Floats32) -> Floats32:
    residuals = np.abs(find_residuals(centred, precision))
    residuals.sort()
    high = residuals[:, -1 - len(centred) // _ROWS_PER_HIGH_RESIDUAL]
    higher = residuals[:, -1 - len(centred) // ROWS_PER_OUTLIER]
    one_deviation = np.sqrt(own_precisions(precision))
    limits: Floats32 = np.maximum(higher + _EXTRAPOLATION * (higher - high), one_deviation)
    return limits


@kernel
def measure_distances(tables: DistanceTables, neighbours: NeighbourTables, Z: Floats32) -> Floats32:
    """Six squares for each row, as (6, n_rows). A NaN counts as what the other fields predict.

    They are the distance to a subsample's nearest row, averaged over the subsamples; the distance to the nearest row
    of all; the row's length after clipping, and before; the Mahalanobis distance; and the largest ratio of a residual
    to its limit.
    """
    n_rows, n_fields = Z.shape
    squares = np.empty((_N_SQUARES, n_rows), np.float32)
    n_columns = max(N_COMPONENTS, n_fields + SIMD_WIDTH)  # The last vector may start at the last field.
    block, products = np.zeros((2, ROWS_AT_ONCE, n_columns), np.float32)
    nearest = np.empty((ROWS_AT_ONCE, N_SUBSAMPLES), np.float32)
    _measure_blocks(tables, neighbours, Z, block, products, nearest, np.empty(n_fields, np.intp), squares)
    return squares


@inline
def _measure_blocks(
    tables: DistanceTables,
    neighbours: NeighbourTables,
    Z: Floats32,
    block: Floats32,
    products: Floats32,
    nearest: Floats32,
    missing: NDArray[np.intp],
    squares: Floats32,
) -> None:
    """A block is `ROWS_AT_ONCE` centred rows, with zeros after their fields. It and the next three are only room."""
    for first_row in range(0, len(Z), ROWS_AT_ONCE):
        n_rows = min(ROWS_AT_ONCE, len(Z) - first_row)
        for place in range(n_rows):
            _centre_row(tables, Z[first_row + place], block[place], missing)
        _fill_residuals(tables, block, products)
        for place in range(n_rows):
            row = np.uint64(first_row + place)
            squares[MAHALANOBIS, row], squares[WORST_RESIDUAL, row] = _sum_up(tables, block[place], products[place])
            clipped_norm, norm, novelty = clip_row(neighbours, block[place])
            squares[CLIPPED_NORM, row] = clipped_norm
            squares[NORM, row] = norm
            squares[NEAREST, row] = clipped_norm + novelty  # The row's own part of every distance.
        measure_nearest(neighbours, block, products, nearest)
        for place in range(n_rows):
            row = np.uint64(first_row + place)
            own_part = squares[NEAREST, row]
            squares[MEAN_NEAREST, row] = max(own_part + total(load(nearest, place)) / N_SUBSAMPLES, 0)
            squares[NEAREST, row] = max(own_part + least(load(nearest, place)), 0)


@inline
def _centre_row(tables: DistanceTables, z: Floats32, centred: Floats32, missing: NDArray[np.intp]) -> None:
    order, by_field, precision, _ = tables
    mean = by_field[_MEAN]
    if len(order):
        for field in range(len(z)):
            centred[field] = z[order[field]]
        for field in range(len(z)):  # Apart, so that vectors can do it.
            centred[field] -= mean[field]
    else:
        for field in range(len(z)):
            centred[field] = z[field] - mean[field]
    n_missing = np.int32(0)
    for field in range(len(z)):
        n_missing = np.int32(n_missing + (centred[field] != centred[field]))
    if n_missing:
        impute_row(centred[: len(z)], precision, missing)


@inline
def _fill_residuals(tables: DistanceTables, block: Floats32, residuals: Floats32) -> None:
    """Each times its own precision. A group's last vector may run on into the next group, which then overwrites it."""
    _, _, precision, panels = tables
    n_fields, width = precision.shape
    panel = 0
    for group in range(0, n_fields, width):
        size = min(width, n_fields - group)
        for first in range(group, group + size, SIMD_WIDTH):
            store_products(multiply_panel(block, group, panels[panel, :size], fill(0)), residuals, first)
            panel += 1


@inline
def _sum_up(tables: DistanceTables, centred: Floats32, residuals: Floats32) -> tuple[float, float]:
    """The squares of the Mahalanobis distance and of the worst residual."""
    factors = tables[1][_FACTOR]
    mahalanobis = worst = fill(0)
    for index in range(len(factors) // SIMD_WIDTH):
        residual = load(residuals, index)
        mahalanobis = multiply_add(residual, load(centred, index), mahalanobis)
        worst = maximum(worst, multiply(multiply(residual, load(factors, index)), residual))
    return max(total(mahalanobis), 0), greatest(worst)
