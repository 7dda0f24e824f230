"""How far a standardised row lies from normal ones: from its neighbours, from the centre, and in its worst field."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from streamforest.detectors.neighbours import N_NEIGHBOURS, NeighbourTables, draw_subsamples, measure_nearest
from streamforest.detectors.precision import (
    WIDTH_STEP,
    Floats32,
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
    DOTS_AT_ONCE,
    SIMD_WIDTH,
    Vector,
    dot_rows,
    fill,
    load,
    maximum,
    multiply,
    multiply_add,
    store,
)
from streamforest.errors import ModelError
from streamforest.jit import inline, kernel

# Too few rows are fitted to see a residual's limit, so it is extrapolated from those that one row in 50 and one in 400
# pass. In an exponential tail, about one row in 10,000 goes further by 1.5 times the step between those two.
_ROWS_PER_HIGH_RESIDUAL = 50
_EXTRAPOLATION = 1.5

# Rows of the result of `measure_distances`.
_N_SQUARES = 6
MEAN_NEAREST, NEAREST, CLIPPED_NORM, NORM, MAHALANOBIS, WORST_RESIDUAL = range(_N_SQUARES)
_MEAN, _FACTOR = range(2)  # Rows of the table by field.

DistanceTables = tuple[NDArray[np.uint32], Floats32, Floats32]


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
        is_grouped = 0 < width < n_fields and width % WIDTH_STEP == 0
        if not (width == n_fields or is_grouped) or (np.sort(self.order) != np.arange(n_fields)).any():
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
        by_field = np.array([self.mean, self.residual_limits**-2])
        # `dot_rows` reads several rows at once, and adds the last column.
        n_fields, width = self.precision.shape
        precision = np.zeros((n_fields + DOTS_AT_ONCE, width + 1), np.float32)
        precision[:n_fields, :width] = self.precision
        return self.order, by_field, precision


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
    """Six squares for each row, as (6, n_rows or more). A NaN counts as what the other fields predict.

    They are the four of `measure_nearest`; the Mahalanobis distance; and the largest ratio of a residual to its limit.
    """
    n_rows, n_fields = Z.shape
    n_blocks = (n_rows + SIMD_WIDTH - 1) // SIMD_WIDTH
    squares = np.empty((_N_SQUARES, n_blocks * SIMD_WIDTH), np.float32)
    block = np.zeros((n_fields, SIMD_WIDTH), np.float32)
    missing = np.empty(n_fields, np.intp)
    _measure_blocks(tables, neighbours, Z, block, missing, squares)
    return squares


@inline
def _measure_blocks(
    tables: DistanceTables,
    neighbours: NeighbourTables,
    Z: Floats32,
    block: Floats32,
    missing: NDArray[np.intp],
    squares: Floats32,
) -> None:
    """A block holds `SIMD_WIDTH` centred rows as its columns, so that each field is one vector."""
    order, by_field, precision = tables
    for index in range(squares.shape[1] // SIMD_WIDTH):
        first_row = index * SIMD_WIDTH
        for column in range(min(SIMD_WIDTH, len(Z) - first_row)):
            z = Z[first_row + column]
            has_missing = False
            for field in range(len(order)):
                value = z[order[field]] - by_field[_MEAN, field]
                block[field, column] = value
                has_missing |= value != value
            if has_missing:
                impute_row(block[:, column], precision[:, :-1], missing)
        mahalanobis, worst = _measure_residuals(precision, by_field[_FACTOR], block)
        store(squares[MAHALANOBIS], index, mahalanobis)
        store(squares[WORST_RESIDUAL], index, worst)
        mean_nearest, nearest, clipped_norm, norm = measure_nearest(neighbours, block)  # Last, since it clips.
        store(squares[MEAN_NEAREST], index, mean_nearest)
        store(squares[NEAREST], index, nearest)
        store(squares[CLIPPED_NORM], index, clipped_norm)
        store(squares[NORM], index, norm)


@inline
def _measure_residuals(precision: Floats32, factors: Floats32, block: Floats32) -> tuple[Vector, Vector]:
    zero = mahalanobis = worst = fill(0)
    width = precision.shape[1] - 1
    for first in range(0, len(block), DOTS_AT_ONCE):
        group = first - first % width
        residuals = dot_rows(precision[first:], block[group : group + width])
        for field in range(first, min(first + DOTS_AT_ONCE, len(block))):
            residual = residuals[field - first]
            mahalanobis = multiply_add(residual, load(block, field), mahalanobis)
            scaled = multiply(residual, fill(factors[field]))
            worst = maximum(worst, multiply(scaled, residual))
    return maximum(mahalanobis, zero), worst
