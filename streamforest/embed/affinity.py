"""How alike the rows of a sample are, in a way that no column's unit or tail can sway."""

import numpy as np
from numpy.typing import NDArray

from streamforest.jit import inline_sum, kernel
from streamforest.trees.tables import Floats

Matrix = NDArray[np.float32]

_LARGEST = 1e300  # Infinities are clipped to it, so that differences stay finite.
_BULK = 0.01, 0.99  # The quantiles between which a column's values span 0 to 1.
_MOST_EXCESS = 0.5  # Of that span, by which a value may lie outside it. Outliers are then alike, but not alone.
_LEAST_DEPENDENCE = 0.05  # Added to each column's strongest correlation, so that an independent one still counts.
_NEAREST_SHARE = 0.003  # Of the rows. Less would favour near neighbours over broad groups.


def measure_affinities(X: Floats) -> Matrix:
    """(n_rows, n_rows), symmetric: 1 for a row and itself, and about 0 for the row that is least like it.

    It falls with the logarithm of a row's place among the other's nearest, so that near neighbours and broad groups
    both count. Of the two places the worse is taken, which keeps a central row from being like all.
    """
    order = np.argsort(_measure_distances(_scale(X)), axis=1)
    shares = np.arange(len(X)) / len(X)
    by_place = np.log((1 + _NEAREST_SHARE) / (shares + _NEAREST_SHARE)) / np.log(1 + 1 / _NEAREST_SHARE)
    affinities = np.empty(order.shape, np.float32)
    np.put_along_axis(affinities, order, by_place[None], axis=1)
    return np.minimum(affinities, affinities.T, order="C")


def _scale(X: Floats) -> Matrix:
    """A column that goes with no other is more likely to be noise, so it weighs less."""
    columns = np.array([_scale_column(column) for column in X.T])
    lengths = np.linalg.norm(columns, axis=1, keepdims=True)
    directions = columns / np.where(lengths > 0, lengths, 1)
    correlations = np.abs(directions @ directions.T)
    np.fill_diagonal(correlations, 0)
    weights = np.sqrt(correlations.max(axis=1) + _LEAST_DEPENDENCE)
    return np.ascontiguousarray(columns.T * weights, np.float32)


def _scale_column(column: Floats) -> Floats:
    """The sum of a value's rank, which spreads a skewed column, and its size, which keeps gaps. Missing is the mean."""
    scaled = np.zeros(len(column))
    is_present = ~np.isnan(column)
    values = column[is_present].clip(-_LARGEST, _LARGEST)
    ordered = np.sort(values)
    if not len(values) or ordered[0] == ordered[-1]:
        return scaled
    ranks = (ordered.searchsorted(values, "left") + ordered.searchsorted(values, "right")) / (2 * len(values))
    low, high = np.quantile(ordered, _BULK, method="nearest")
    span = high - low or ordered[-1] - ordered[0]
    with np.errstate(over="ignore"):
        sizes = ((values - low) / span).clip(-_MOST_EXCESS, 1 + _MOST_EXCESS)
    scaled[is_present] = ranks + sizes - np.mean(ranks + sizes)
    return scaled


@kernel
def _measure_distances(rows: Matrix) -> Matrix:
    distances = np.zeros((len(rows), len(rows)), np.float32)
    for row in range(len(rows)):
        for other in range(row):
            distances[row, other] = distances[other, row] = _measure_manhattan(rows, row, other)
    return distances


@inline_sum
def _measure_manhattan(rows: Matrix, row: int, other: int) -> np.float32:
    total = np.float32(0)
    for column in range(rows.shape[1]):
        total += abs(rows[row, column] - rows[other, column])
    return total
