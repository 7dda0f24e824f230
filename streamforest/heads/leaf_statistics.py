"""What each leaf held at fit. Predictions need none of it, but a tree in scikit-learn's form does."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import xlogy

from streamforest.errors import ModelError
from streamforest.trees.cart.growth import Samples
from streamforest.trees.cart.rules import ABSOLUTE, POISSON
from streamforest.trees.tables import Floats


@dataclass(frozen=True, eq=False)
class LeafStatistics:
    """Each array is (n_leaves,), of any numeric type: most hold small whole numbers, and are kept narrow."""

    n_rows: NDArray[Any]  # Distinct ones.
    weight: NDArray[Any]
    impurity: NDArray[Any]  # Zero for classes, whose shares give it.

    def __post_init__(self) -> None:
        for array in (self.n_rows, self.weight, self.impurity):
            if array.dtype.kind not in "iuf" or array.shape != (len(self.n_rows),):
                raise ModelError("each leaf needs a number of rows, a weight and an impurity")

    @classmethod
    def of(cls, n_rows: NDArray[Any], weight: Floats, impurity: Floats) -> Self:
        return cls(narrow(n_rows), narrow(weight), narrow(impurity))

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        return cls(
            np.concatenate([part.n_rows for part in parts]),
            np.concatenate([part.weight for part in parts]),
            np.concatenate([part.impurity for part in parts]),
        )

    def take(self, first_leaf: int, end_leaf: int) -> Self:
        leaves = slice(first_leaf, end_leaf)
        return type(self)(self.n_rows[leaves], self.weight[leaves], self.impurity[leaves])


def narrow(numbers: NDArray[Any]) -> NDArray[Any]:
    """The same numbers in the smallest unsigned type that holds them exactly, if any does."""
    if not (len(numbers) and numbers.min() >= 0 and numbers.max() < 2**32):
        return numbers
    whole = numbers.astype(np.min_scalar_type(int(numbers.max())))
    return whole if (whole == numbers).all() else numbers


def sum_errors(samples: Samples, n_rows: NDArray[np.int64], y: Floats, predicted: Floats, criterion: int) -> Floats:
    """(n_leaves,): the weighted errors of each leaf's rows. `predicted` is (n_leaves, n_outputs)."""
    if len(n_rows) == len(samples.rows):  # A leaf of one row predicts it exactly.
        return np.zeros(len(n_rows))
    actual = y.take(samples.rows, axis=0)
    predicted = predicted.repeat(n_rows, axis=0)
    with np.errstate(over="ignore"):
        if criterion == POISSON:
            errors = xlogy(actual, actual / np.where(predicted, predicted, 1))
        elif criterion == ABSOLUTE:
            errors = np.abs(actual - predicted)
        else:
            errors = (actual - predicted) ** 2
    sums: Floats = np.add.reduceat(errors.mean(axis=1) * samples.weights, n_rows.cumsum() - n_rows)
    return sums
