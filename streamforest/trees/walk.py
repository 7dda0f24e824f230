"""Finding leaves in trees of any size, by following many (row, tree) paths at once.

One path is a chain of dependent loads and unpredictable branches. Here each pass takes every unfinished path a step
down without a branch, so the processor overlaps their cache misses, and short paths do not wait for long ones.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamforest.jit import as_int, inline, kernel
from streamforest.trees.forest import Forest, Splits
from streamforest.trees.tables import Floats

_PATHS = 512
_STEPS_PER_CHECK = 4
_QUIET_NAN = 0x7FF8 << 48


class _Nodes(NamedTuple):
    """Views of one array of 16-byte nodes, with the roots first: a threshold, a feature, and a left child.

    The right child follows the left. A leaf is its own left child, and its threshold is a NaN, which no value exceeds,
    with the leaf's number in the low half.
    """

    thresholds: Floats
    halves: NDArray[np.uint32]
    missing_right: NDArray[np.bool_]  # (n_nodes,)


class _Paths(NamedTuple):
    node: NDArray[np.uint32]
    row_start: NDArray[np.uint32]  # In the flat table.
    place: NDArray[np.uint32]  # In the flat result.


class Walker:
    def __init__(self, forest: Forest) -> None:
        self._n_trees, n_nodes = forest.n_trees, 2 * forest.n_leaves - forest.n_trees
        self._words, self._missing_right = np.empty(2 * n_nodes, np.uint64), np.zeros(n_nodes, np.bool_)
        _link(forest.splits, self._words, self._missing_right)

    def find(self, X: Floats) -> NDArray[np.uint32]:
        """The leaves of C-ordered rows, as (n_trees, n_rows). Neither array may have 2^32 items."""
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
def _walk(words: NDArray[np.uint64], missing_right: NDArray[np.bool_], X: Floats, leaves: NDArray[np.uint32]) -> None:
    nodes, values = _Nodes(words.view(np.float64), words.view(np.uint32), missing_right), X.reshape(-1)
    room = np.empty((3, 2 * _PATHS + 16), np.uint32)
    paths, found, n_paths = _Paths(room[0], room[1], room[2]), leaves.reshape(-1), 0
    n_trees, n_rows = leaves.shape
    n_missing = int(X.shape[1] > 32 * n_trees)  # Where few values are read, to assume a NaN costs less than to look.
    for index in range(0 if n_missing else len(values)):
        n_missing += values[index] != values[index]
    for tree in range(n_trees):
        for first_row in range(0, n_rows, _PATHS):
            for row in range(first_row, min(first_row + _PATHS, n_rows)):
                path, n_paths = np.uint64(n_paths), n_paths + 1
                paths.node[path], paths.row_start[path], paths.place[path] = tree, row * X.shape[1], tree * n_rows + row
            is_last = tree == n_trees - 1 and first_row + _PATHS >= n_rows
            while n_paths > (0 if is_last else _PATHS // 2):
                for _ in range(_STEPS_PER_CHECK):
                    _step(nodes, values, paths, n_paths, n_missing > 0)
                n_paths = _retire(nodes, paths, n_paths, found)


@inline
def _step(nodes: _Nodes, values: Floats, paths: _Paths, n_paths: int, any_missing: bool) -> None:
    for path in range(n_paths):
        node = as_int(paths.node[path])
        value = values[np.uint32(paths.row_start[path] + nodes.halves[4 * node + 2])]
        goes_right = value > nodes.thresholds[2 * node]
        if any_missing:
            goes_right |= (value != value) & nodes.missing_right[node]
        paths.node[path] = nodes.halves[4 * node + 3] + goes_right


@inline
def _retire(nodes: _Nodes, paths: _Paths, n_paths: int, found: NDArray[np.uint32]) -> int:
    """Record the paths that have ended, and move the others to the front. Gives their number."""
    n_unfinished = 0
    for path in range(n_paths):
        node, kept = as_int(paths.node[path]), np.uint64(n_unfinished)
        found[paths.place[path]] = nodes.halves[4 * node]
        paths.node[kept], paths.row_start[kept], paths.place[kept] = node, paths.row_start[path], paths.place[path]
        n_unfinished += nodes.halves[4 * node + 3] != node
    return n_unfinished
