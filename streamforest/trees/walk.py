"""Finding leaves in trees of any size, by taking a row down eight trees at once.

One path is a chain of dependent loads and unpredictable branches. Eight paths without branches overlap instead.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamforest.jit import as_int, inline, kernel
from streamforest.trees.forest import Forest, Splits

_LANES = 8
_STEPS_PER_CHECK = 3
_QUIET_NAN = 0x7FF8 << 48
_Lanes = tuple[Any, ...]


class _Nodes(NamedTuple):
    """Views of one array of 16-byte nodes, with the roots first: a threshold, a feature, and a left child.

    The right child follows the left. A leaf is its own left child, and its threshold is a NaN, which no value exceeds,
    with the leaf's number in the low half. A node goes by twice its number, which indexes its threshold.
    """

    thresholds: NDArray[np.float64]
    words: NDArray[np.uint64]
    halves: NDArray[np.uint32]
    missing_right: NDArray[np.bool_]  # (n_nodes,)


class Walker:
    def __init__(self, forest: Forest) -> None:
        self._n_trees, n_nodes = forest.n_trees, 2 * forest.n_leaves - forest.n_trees
        self._words, self._missing_right = np.empty(2 * n_nodes, np.uint64), np.zeros(n_nodes, np.bool_)
        _link(forest.splits, self._words, self._missing_right)

    def find(self, X: NDArray[np.float64]) -> NDArray[np.uint32]:
        """The leaves of C-ordered rows, as (n_trees, n_rows)."""
        leaves = np.empty((self._n_trees, len(X)), np.uint32)
        _walk(self._words, self._missing_right, X, leaves)
        return leaves


@kernel
def _link(splits: Splits, words: NDArray[np.uint64], missing_right: NDArray[np.bool_]) -> None:
    """Each node is first written as the first leaf under it, and a split overwrites that when its turn comes."""
    n_trees, thresholds, halves = len(splits.tree_start) - 1, words.view(np.float64), words.view(np.uint32)
    node_of, end_of = np.empty((2, len(splits.feature) + 2), np.uint32)
    for tree in range(n_trees):
        root, tree_end = splits.tree_start[tree], splits.tree_start[tree + 1]
        words[2 * tree], words[2 * tree + 1], node_of[root], end_of[root] = _QUIET_NAN, tree << 32, tree, tree_end
        for split in range(root, tree_end):
            node, end, n_left = as_int(node_of[split]), end_of[split], splits.left_splits[split]
            first_leaf, left, right_split = as_int(halves[4 * node]), n_trees + 2 * split, split + 1 + n_left
            words[2 * left], words[2 * left + 1] = _QUIET_NAN | first_leaf, left << 32
            words[2 * left + 2], words[2 * left + 3] = _QUIET_NAN | first_leaf + n_left + 1, left + 1 << 32
            thresholds[2 * node], words[2 * node + 1] = splits.threshold[split], left << 32 | splits.feature[split]
            missing_right[node] = splits.missing_right[split]
            # A child that is a leaf is noted in a spare place, which spares a branch.
            left_split, right_place = split + 1 if n_left else -1, right_split if right_split < end else -1
            node_of[left_split], end_of[left_split] = left, right_split
            node_of[right_place], end_of[right_place] = left + 1, end


@kernel
def _walk(
    words: NDArray[np.uint64], missing_right: NDArray[np.bool_], X: NDArray[np.float64], leaves: NDArray[np.uint32]
) -> None:
    nodes = _Nodes(words.view(np.float64), words, words.view(np.uint32), missing_right)
    has_missing = np.zeros(len(X), np.bool_)
    for row in range(len(X)):
        n_missing = 0
        for feature in range(X.shape[1]):
            n_missing += X[row, feature] != X[row, feature]
        has_missing[row] = n_missing > 0
    for first_tree in range(0, len(leaves), _LANES):
        _walk_trees(nodes, X, has_missing, first_tree, leaves)


@inline
def _walk_trees(
    nodes: _Nodes, X: NDArray[np.float64], has_missing: NDArray[np.bool_], first_tree: int, leaves: NDArray[np.uint32]
) -> None:
    trees = _each_lane(_clamp, (0, 1, 2, 3, 4, 5, 6, 7), (first_tree, len(leaves) - 1))
    for row in range(len(X)):
        at, context = _each_lane(_place, trees, ()), (nodes, X[row])
        while not _all_ended(nodes, at):
            if has_missing[row]:
                at = _each_lane(_step_with_missing, at, context)
                continue
            for _ in range(_STEPS_PER_CHECK):
                at = _each_lane(_step, at, context)
        for lane in range(_LANES):
            leaves[trees[lane], row] = nodes.words[at[lane]]


@inline
def _each_lane(function: Any, lanes: _Lanes, context: tuple[Any, ...]) -> _Lanes:
    """Spelt out, so that every lane stays in a register."""
    return (
        function(lanes[0], *context),
        function(lanes[1], *context),
        function(lanes[2], *context),
        function(lanes[3], *context),
        function(lanes[4], *context),
        function(lanes[5], *context),
        function(lanes[6], *context),
        function(lanes[7], *context),
    )


@inline
def _clamp(lane: int, first_tree: int, last_tree: int) -> np.uint64:
    return np.uint64(min(first_tree + lane, last_tree))


@inline
def _place(tree: np.uint64) -> np.uint64:
    return tree + tree


@inline
def _step(node: np.uint64, nodes: _Nodes, values: NDArray[np.float64]) -> np.uint64:
    goes_right = values[nodes.halves[node + node + np.uint64(2)]] > nodes.thresholds[node]
    return _place(nodes.halves[node + node + np.uint64(3)] + np.uint64(goes_right))


@inline
def _step_with_missing(node: np.uint64, nodes: _Nodes, values: NDArray[np.float64]) -> np.uint64:
    value = values[nodes.halves[node + node + np.uint64(2)]]
    return _step(node, nodes, values) + _place(np.uint64((value != value) & nodes.missing_right[node >> np.uint64(1)]))


@inline
def _all_ended(nodes: _Nodes, at: _Lanes) -> bool:
    common: Any = np.uint64(_QUIET_NAN)
    for lane in range(_LANES):
        common &= nodes.words[at[lane]]
    return bool(common == np.uint64(_QUIET_NAN))
