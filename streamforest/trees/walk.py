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
from streamforest.trees.vectors import LINE_WORDS, allocate_lines

_PATHS = 256  # Started at a time: enough to hide cache misses, and few enough to stay in the cache themselves.
# A finished path wastes steps until the next check, and a check costs about two steps. So deep trees check less often.
_LEAST_STEPS_PER_CHECK = 4
_MOST_LINES_READ_PER_ROW = 4  # Reading a tree in order is so many times faster than fetching its lines one by one.
_MOST_SCANNED_FEATURES_PER_TREE = 32  # Where fewer of the values are read, to assume a NaN costs less than to look.
_PADDING = 16  # A cache line, which keeps the paths' three arrays out of the same sets of the cache.
_QUIET_NAN = 0x7FF8 << 48
_LEAF, _FEATURE, _LEFT_CHILD = 0, 4, 5  # Among the halves that start at a node.


class _Nodes(NamedTuple):
    """Views of one array, in which two siblings take four words: their thresholds, then each one's feature and child.

    A node's number is the place of its threshold, so a right child's is one more than the left's. A value goes right
    unless it is at most the threshold. A leaf's is a NaN, with the leaf's number in the low half, and a leaf is its own
    right child. Each tree's root is the right one of a pair, and those pairs come first.
    """

    thresholds: Floats
    halves: NDArray[np.uint32]
    missing_left: NDArray[np.bool_]  # By node.


class _Paths(NamedTuple):
    node: NDArray[np.uint32]
    row_start: NDArray[np.uint32]  # In the flat table.
    place: NDArray[np.uint32]  # In the flat result.


class Walker:
    def __init__(self, forest: Forest) -> None:
        self._n_trees = forest.n_trees
        self._steps_per_check = max(_LEAST_STEPS_PER_CHECK, 1 + forest.most_leaves.bit_length() // 2)
        self._words = allocate_lines(forest.n_leaves // 2 + 1).view(np.uint64)
        self._missing_left = np.zeros(len(self._words), np.bool_)
        _link(forest.splits, self._words, self._missing_left)

    def find(self, X: Floats) -> NDArray[np.uint32]:
        """The leaves of C-ordered rows, as (n_trees, n_rows). Neither array may have 2^32 items."""
        leaves = np.empty((self._n_trees, len(X)), np.uint32)
        _walk(self._words, self._missing_left, self._steps_per_check, X, leaves)
        return leaves


@kernel
def _link(splits: Splits, words: NDArray[np.uint64], missing_left: NDArray[np.bool_]) -> None:
    """Each node is first written as the first leaf under it, and a split overwrites that when its turn comes."""
    n_trees = len(splits.tree_start) - 1
    thresholds = words.view(np.float64)
    halves = words.view(np.uint32)
    node_of, end_of = np.empty((2, len(splits.feature) + 2), np.uint32)
    for tree in range(n_trees):
        root = splits.tree_start[tree]
        tree_end = splits.tree_start[tree + 1]
        _write_leaf(words, _find_root(tree), 0)
        node_of[root] = _find_root(tree)
        end_of[root] = tree_end
        for split in range(root, tree_end):
            node = as_int(node_of[split])
            end = end_of[split]
            n_left = splits.left_splits[split]
            first_leaf = as_int(halves[2 * node + _LEAF])
            left = 4 * (n_trees + split)
            right_split = split + 1 + n_left
            _write_leaf(words, left, first_leaf)
            _write_leaf(words, left + 1, first_leaf + n_left + 1)
            thresholds[node] = splits.threshold[split]
            words[node + 2] = left << 32 | splits.feature[split]
            missing_left[node] = not splits.missing_right[split]
            # A child that is a leaf is noted in a spare place, which spares a branch.
            left_split = split + 1 if n_left else -1
            right_place = right_split if right_split < end else -1
            node_of[left_split] = left
            end_of[left_split] = right_split
            node_of[right_place] = left + 1
            end_of[right_place] = end


@inline
def _find_root(tree: int) -> int:
    return 4 * tree + 1


@inline
def _write_leaf(words: NDArray[np.uint64], node: int, leaf: int) -> None:
    words[node] = _QUIET_NAN | leaf
    words[node + 2] = (node - 1) << 32


@kernel
def _walk(
    words: NDArray[np.uint64],
    missing_left: NDArray[np.bool_],
    steps_per_check: int,
    X: Floats,
    leaves: NDArray[np.uint32],
) -> None:
    nodes = _Nodes(words.view(np.float64), words.view(np.uint32), missing_left)
    values = X.reshape(-1)
    room = np.empty((3, 2 * _PATHS + _PADDING), np.uint32)
    paths = _Paths(room[0], room[1], room[2])
    found = leaves.reshape(-1)
    n_paths = 0
    n_trees, n_rows = leaves.shape
    n_missing = 0
    if X.shape[1] > _MOST_SCANNED_FEATURES_PER_TREE * n_trees:
        n_missing = 1
    else:
        for index in range(len(values)):
            n_missing += values[index] != values[index]
    for tree in range(n_trees):
        room[0, -1] = _read_into_cache(nodes, tree, n_trees, n_rows)  # Stored, or it would not be computed.
        for first_row in range(0, n_rows, _PATHS):
            for row in range(first_row, min(first_row + _PATHS, n_rows)):
                path = np.uint64(n_paths)
                n_paths += 1
                paths.node[path] = _find_root(tree)
                paths.row_start[path] = row * X.shape[1]
                paths.place[path] = tree * n_rows + row
            is_last = tree == n_trees - 1 and first_row + _PATHS >= n_rows
            n_carried = 0 if is_last else _PATHS // 2  # These go on beside the next rows' paths.
            while n_paths > n_carried:
                if n_missing:  # Apart, so that each is compiled for its own case.
                    _descend(nodes, values, paths, n_paths, steps_per_check, True)
                else:
                    _descend(nodes, values, paths, n_paths, steps_per_check, False)
                n_paths = _retire(nodes, paths, n_paths, found)


@inline
def _read_into_cache(nodes: _Nodes, tree: int, n_trees: int, n_rows: int) -> int:
    """If there are enough rows to repay it. A tree's nodes run from its root's children to those of the next root."""
    start = as_int(nodes.halves[2 * _find_root(tree) + _LEFT_CHILD])
    end = len(nodes.thresholds)
    if tree + 1 < n_trees:
        end = as_int(nodes.halves[2 * _find_root(tree + 1) + _LEFT_CHILD])
    total = 0
    if end - start < _MOST_LINES_READ_PER_ROW * LINE_WORDS * n_rows:
        for word in range(start, end, LINE_WORDS):
            total += nodes.halves[2 * word]
    return total


@inline
def _descend(nodes: _Nodes, values: Floats, paths: _Paths, n_paths: int, n_steps: int, any_missing: bool) -> None:
    for _ in range(n_steps):
        for path in range(n_paths):
            paths.node[path] = _step(nodes, values, paths.row_start[path], paths.node[path], any_missing)


@inline
def _step(nodes: _Nodes, values: Floats, row_start: np.uint32, node: np.uint32, any_missing: bool) -> np.uint32:
    value = values[np.uint32(row_start + nodes.halves[2 * as_int(node) + _FEATURE])]
    goes_right = not value <= nodes.thresholds[node]
    if any_missing:
        goes_right ^= (value != value) & nodes.missing_left[node]
    return np.uint32(nodes.halves[2 * as_int(node) + _LEFT_CHILD] + np.uint32(goes_right))


@inline
def _retire(nodes: _Nodes, paths: _Paths, n_paths: int, found: NDArray[np.uint32]) -> int:
    """Record the paths that have ended, and move the others to the front. Gives their number."""
    n_unfinished = 0
    for path in range(n_paths):
        node = as_int(paths.node[path])
        kept = np.uint64(n_unfinished)
        row_start = paths.row_start[path]
        place = paths.place[path]
        is_unfinished = nodes.halves[2 * node + _LEFT_CHILD] >= node
        found[place] = nodes.halves[2 * node + _LEAF]
        paths.node[kept] = node
        paths.row_start[kept] = row_start
        paths.place[kept] = place
        n_unfinished += is_unfinished
    return n_unfinished
