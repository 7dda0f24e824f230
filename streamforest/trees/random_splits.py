"""Growing trees without labels: each split takes a random feature, and a random threshold within its range."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamforest.jit import inline, kernel
from streamforest.trees.forest import Forest, Splits, join_splits
from streamforest.trees.sampling import (
    Draws,
    RandomState,
    Rows,
    draw_below,
    draw_fraction,
    draw_samples,
    draw_seeds,
    draw_threshold,
)
from streamforest.trees.tables import (
    FlatTable,
    Floats,
    Table,
    can_flatten_in_place,
    flatten,
    is_sparse,
    read_column,
    take_rows,
)
from streamforest.trees.threads import map_on_threads

_ROWS_PER_TASK = 1 << 16  # Bounds the memory that samples take, and leaves small forests on one thread.


class RandomTrees(NamedTuple):
    forest: Forest
    leaf_depth: NDArray[np.int32]  # (n_leaves,)
    leaf_size: NDArray[np.int32]  # (n_leaves,): the distinct rows of the tree's sample that fell there.


class _Limits(NamedTuple):
    n_features: int
    max_features: int
    max_depth: int
    min_samples_split: int
    min_samples_leaf: int


_Trees = tuple[Splits, NDArray[np.int32]]  # The array is (n_leaves, 2): depths and sizes.


def grow_random_forest(
    X: Table,
    *,
    n_trees: int,
    sample_size: int,
    max_depth: int | None,
    seed: int,
    max_features: int | None = None,
    min_samples_split: int = 2,
    min_samples_leaf: int = 1,
    bootstrap: bool = False,
    weights: Floats | None = None,
    first_tree: int = 0,
    n_threads: int = 1,
) -> RandomTrees:
    """Grow each tree on its own `max_features` columns and `sample_size` rows of X, or all rows if there are fewer.

    `weights` (n_rows,) are the rows' relative chances of being drawn. With `first_tree`, the result is the trees that
    follow that many others of the same seed. X may hold NaN and infinities.
    """
    n_rows, n_features = X.shape
    sample_size = min(sample_size, n_rows)
    max_features = n_features if max_features is None else max_features
    max_depth = sample_size if max_depth is None else min(max_depth, sample_size)
    if min(n_trees, sample_size, min_samples_leaf, max_depth + 1) < 1 or not 1 <= max_features <= n_features:
        raise ValueError(f"cannot grow {n_trees} trees of {max_features} features on a table of shape {X.shape}")
    min_samples_split = max(min_samples_split, 2 * min_samples_leaf)
    limits = _Limits(*map(int, (n_features, max_features, max_depth, min_samples_split, min_samples_leaf)))
    convert_samples_only = n_trees * sample_size < n_rows and not (can_flatten_in_place(X) or is_sparse(X))
    whole = None if convert_samples_only else flatten(X)

    draws = Draws(n_rows, sample_size, bootstrap, weights)

    def grow(states: NDArray[np.uint64]) -> _Trees:
        rows, sample_start = draw_samples(states, draws)
        if whole is None:
            sampled = flatten(take_rows(X, rows))
            return _grow_trees(sampled, np.arange(len(rows), dtype=np.uint32), sample_start, states, limits)
        return _grow_trees(whole, rows, sample_start, states, limits)

    seeds = draw_seeds(seed, first_tree, n_trees)
    trees_per_task = max(1, _ROWS_PER_TASK // sample_size)
    tasks = [seeds[first : first + trees_per_task] for first in range(0, n_trees, trees_per_task)]
    return _assemble(map_on_threads(grow, tasks, n_threads), n_features)


def _assemble(parts: Sequence[_Trees], n_features: int) -> RandomTrees:
    depth, size = np.concatenate([leaves for _, leaves in parts]).T.copy()
    return RandomTrees(Forest(join_splits([splits for splits, _ in parts]), n_features), depth, size)


def _grow_trees(
    table: FlatTable, rows: Rows, sample_start: NDArray[np.int64], states: NDArray[np.uint64], limits: _Limits
) -> _Trees:
    n_trees = len(states)
    largest_sample = int(np.diff(sample_start).max())
    room = n_trees * min(largest_sample, 2 ** min(limits.max_depth, 32))
    splits = Splits.allocate(n_trees, room)
    leaves = np.empty((room, 2), np.int32)
    workspace = _Workspace(
        features=np.empty(limits.n_features, np.int64),
        values=np.empty(largest_sample),
        right_rows=np.empty(largest_sample, np.uint32),
        pending=np.empty((limits.max_depth + 1, 5), np.int64),
    )
    _grow_each(table, rows, sample_start, states, limits, workspace, splits, leaves)
    return splits.trim(), leaves[: splits.tree_start[-1] + n_trees]


class _Workspace(NamedTuple):
    features: NDArray[np.int64]  # The tree's features; those known to be constant in the node come first.
    values: Floats  # The node's rows in the feature being tried.
    right_rows: Rows
    pending: NDArray[np.int64]  # A stack of right children: start, end, depth, n_constant, parent.


@kernel
def _grow_each(
    table: FlatTable,
    rows: Rows,
    sample_start: NDArray[np.int64],
    states: NDArray[np.uint64],
    limits: _Limits,
    workspace: _Workspace,
    splits: Splits,
    leaves: NDArray[np.int32],
) -> None:
    """Depth first and left first, which is the order that splits and leaves are stored in."""
    split = 0
    pending = workspace.pending
    for tree in range(len(states)):
        state = states[tree : tree + 1]
        _draw_features(state, workspace.features, limits.max_features)
        start = sample_start[tree]
        end = sample_start[tree + 1]
        depth = n_constant = 0
        leaf = split + tree
        n_pending = 0
        while True:
            n_left = 0
            if depth < limits.max_depth and end - start >= limits.min_samples_split:
                n_left, n_constant = _try_split(
                    table, rows[start:end], state, limits, workspace, n_constant, splits, split
                )
            if min(n_left, end - start - n_left) >= limits.min_samples_leaf:
                for field, value in enumerate((start + n_left, end, depth + 1, n_constant, split)):
                    pending[n_pending, field] = value
                n_pending += 1
                end = start + n_left
                depth += 1
                split += 1
                continue
            leaves[leaf, 0] = depth
            leaves[leaf, 1] = end - start
            if n_pending == 0:
                break
            leaf += 1
            n_pending -= 1
            start, end, depth, n_constant, parent = pending[n_pending]
            splits.left_splits[parent] = split - parent - 1
        splits.tree_start[tree + 1] = split


@inline
def _draw_features(state: RandomState, features: NDArray[np.int64], max_features: int) -> None:
    for index in range(len(features)):
        features[index] = index
    if max_features < len(features):
        for index in range(max_features):
            other = index + draw_below(state, len(features) - index)
            features[index], features[other] = features[other], features[index]


@inline
def _try_split(
    table: FlatTable,
    rows: Rows,
    state: RandomState,
    limits: _Limits,
    workspace: _Workspace,
    n_constant: int,
    splits: Splits,
    split: int,
) -> tuple[int, int]:
    """Write a split and order `rows` by it. Gives how many go left (0 if no feature varies), and the new n_constant."""
    features = workspace.features
    values = workspace.values
    while n_constant < limits.max_features:
        drawn = n_constant + draw_below(state, limits.max_features - n_constant)
        feature = features[drawn]
        read_column(table, feature, rows, values)
        low, high, has_missing = _find_range(values, len(rows))
        if low < high or (low == high and has_missing):
            threshold = draw_threshold(state, low, high)
            missing_right = has_missing and (low == high or draw_fraction(state) < 0.5)
            n_left = _partition(rows, values, threshold, missing_right, workspace.right_rows)
            splits.feature[split] = feature
            splits.threshold[split] = threshold
            # Where the sample had no NaN, one met later follows the majority.
            splits.missing_right[split] = missing_right if has_missing else 2 * n_left <= len(rows)
            return n_left, n_constant
        features[drawn] = features[n_constant]
        features[n_constant] = feature
        n_constant += 1
    return 0, n_constant


@inline
def _find_range(values: Floats, count: int) -> tuple[float, float, bool]:
    low = np.inf
    high = -np.inf
    has_missing = False
    for index in range(count):
        value = values[index]
        low = value if value < low else low
        high = value if value > high else high
        has_missing |= value != value
    return low, high, has_missing


@inline
def _partition(rows: Rows, values: Floats, threshold: float, missing_right: bool, right_rows: Rows) -> int:
    """Each row is written to both sides and kept on one, since a branch here would be mispredicted half the time."""
    n_left = 0
    for index in range(len(rows)):
        goes_left = values[index] <= threshold if missing_right else not values[index] > threshold
        rows[np.uint64(n_left)] = right_rows[np.uint64(index - n_left)] = rows[index]
        n_left += goes_left
    for index in range(len(rows) - n_left):
        rows[np.uint64(n_left + index)] = right_rows[index]
    return n_left
