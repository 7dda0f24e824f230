"""Finding the leaves that rows fall in."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamforest.jit import kernel
from streamforest.trees.forest import Forest, Splits


def find_leaves(forest: Forest, X: NDArray[Any], n_threads: int = 1) -> NDArray[np.unsignedinteger[Any]]:
    """Each row's leaf in each tree, as (n_rows, n_trees) of the smallest unsigned type that holds them."""
    if X.ndim != 2 or X.shape[1] != forest.n_features:
        raise ValueError(f"expected rows of {forest.n_features} features, got shape {X.shape}")
    leaves = _walk(forest.splits, np.ascontiguousarray(X, np.float64))
    return leaves.astype(np.min_scalar_type(np.diff(forest.splits.tree_start).max()))


def sum_leaves(
    forest: Forest, X: NDArray[Any], leaf_values: NDArray[np.float64], n_threads: int = 1
) -> NDArray[np.float64]:
    """The sum over trees of each row's leaf values: (n_rows,) for (n_leaves,), or (n_rows, k) for (n_leaves, k)."""
    total = np.zeros((len(X), *leaf_values.shape[1:]))
    for start, leaves in zip(forest.leaf_start, find_leaves(forest, X).T, strict=False):
        total += leaf_values[start + leaves]
    return total


@kernel
def _walk(splits: Splits, X: NDArray[np.float64]) -> NDArray[np.uint32]:
    leaves = np.zeros((len(X), len(splits.tree_start) - 1), np.uint32)
    for row in range(len(X)):
        for tree in range(leaves.shape[1]):
            split, end = splits.tree_start[tree], splits.tree_start[tree + 1]
            while split < end:
                value, step = X[row, splits.feature[split]], splits.left_splits[split] + 1
                if value > splits.threshold[split] or (np.isnan(value) and splits.missing_right[split]):
                    leaves[row, tree] += step
                    split += step
                else:
                    split, end = split + 1, split + step
    return leaves
