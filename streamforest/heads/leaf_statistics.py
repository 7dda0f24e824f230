"""What each leaf held at fit. Predictions need none of it, but a tree in scikit-learn's form does."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from streamforest.errors import ModelError
from streamforest.jit import inline, kernel_in_place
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
    def measure(
        cls,
        samples: Samples,
        leaf_end: NDArray[np.int64],
        y: Floats,
        predicted: Floats,
        criterion: int,
        unit_weight: float,
    ) -> Self:
        """From samples sorted by leaf. `predicted` is (n_leaves, n_outputs), and has no columns for classes."""
        weight = np.empty(len(leaf_end))
        impurity = np.zeros(len(leaf_end))
        _measure_leaves(samples, leaf_end, y, predicted, criterion, weight, impurity)
        return cls.of(np.diff(leaf_end, prepend=0), weight * unit_weight, impurity)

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
    most = numbers.max(initial=0)
    if not (most < 2**32 and numbers.min(initial=0) >= 0):
        return numbers
    whole = numbers.astype(np.min_scalar_type(int(most)))
    return whole if (whole == numbers).all() else numbers


@kernel_in_place
def _measure_leaves(
    samples: Samples,
    leaf_end: NDArray[np.int64],
    y: Floats,
    predicted: Floats,
    criterion: int,
    weight: Floats,
    impurity: Floats,
) -> None:
    """Fills `weight`, and for numbers `impurity`."""
    first = 0
    for leaf in range(len(leaf_end)):
        rows = samples.rows[first : leaf_end[leaf]]
        weights = samples.weights[first : leaf_end[leaf]]
        total = 0.0
        for index in range(len(rows)):
            total += weights[index]
        weight[leaf] = total
        for output in range(predicted.shape[1] if len(rows) > 1 else 0):
            error = 0.0
            for index in range(len(rows)):
                error += weights[index] * _measure_error(y[rows[index], output], predicted[leaf, output], criterion)
            impurity[leaf] += error / (total * y.shape[1])
        first = leaf_end[leaf]


@inline
def _measure_error(actual: float, predicted: float, criterion: int) -> float:
    if criterion == POISSON:
        return actual * math.log(actual / predicted) if actual > 0 else 0.0
    return abs(actual - predicted) if criterion == ABSOLUTE else (actual - predicted) ** 2
