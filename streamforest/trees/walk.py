"""Finding leaves in trees of any size, by following many (row, tree) paths at once.

One path is a chain of dependent loads and unpredictable branches. Here each pass takes every unfinished path a few
steps down without a branch, so the processor overlaps them, and short paths do not wait for long ones.
"""

import numpy as np
from numpy.typing import NDArray

from streamforest.jit import inline, kernel
from streamforest.trees.forest import Forest, find_leaf_ranges

_PATHS = 512
_STEPS_PER_PASS = 6
_LOW_HALF = 0xFFFF_FFFF
_QUIET_NAN = 0x7FF8 << 48

# (n_nodes, 2), with the roots first. A split is its threshold's bits, then `left child << 32 | feature << 1 |
# missing_right`; the right child follows the left. A leaf is its own left child, and its threshold is a NaN, which no
# value exceeds, with the leaf's number in the low half.
Nodes = NDArray[np.uint64]


def walk(forest: Forest, X: NDArray[np.float64]) -> NDArray[np.uint32]:
    """The leaves of C-ordered rows, as (n_trees, n_rows)."""
    leaves = np.empty((forest.n_trees, len(X)), np.uint32)
    _walk(forest.derive(_link_nodes), X, leaves)
    return leaves


def _link_nodes(forest: Forest) -> Nodes:
    splits = forest.splits
    first, middle, end = find_leaf_ranges(forest).T
    split = np.arange(len(first))
    # Before the splits overwrite their own nodes, every node is written as the first leaf under it.
    leaf = np.append(np.zeros(forest.n_trees, np.int64), np.column_stack([first, middle]))
    nodes = np.column_stack([_QUIET_NAN | leaf, np.arange(len(leaf)) << 32])
    left_child = forest.n_trees + 2 * split
    node = np.empty_like(split)
    for is_split, child_split, child_node in (
        (np.diff(splits.tree_start) > 0, splits.tree_start[:-1], np.arange(forest.n_trees)),
        (middle - first > 1, split + 1, left_child),
        (end - middle > 1, split + middle - first, left_child + 1),
    ):
        node[child_split[is_split]] = child_node[is_split]
    nodes[node, 0] = splits.threshold.view(np.int64)
    nodes[node, 1] = left_child << 32 | splits.feature.astype(np.int64) << 1 | splits.missing_right
    return nodes.view(np.uint64)


@kernel
def _walk(nodes: Nodes, X: NDArray[np.float64], leaves: NDArray[np.uint32]) -> None:
    n_trees, n_rows = leaves.shape
    words, values, found = nodes.reshape(-1), X.reshape(-1), leaves.reshape(-1)
    paths = np.empty(2 * _PATHS, np.uint64)
    at = np.empty(2 * _PATHS, np.uint64)
    for first_row in range(0, n_rows, _PATHS):
        n_paths = 0
        for tree in range(n_trees):
            for row in range(first_row, min(first_row + _PATHS, n_rows)):
                place = np.uint64(tree * n_rows + row)
                at[np.uint64(n_paths)] = 2 * tree
                paths[np.uint64(n_paths)] = place << np.uint64(32) | np.uint64(row * X.shape[1])
                n_paths += 1
            while n_paths > (_PATHS // 2 if tree < n_trees - 1 else 0):
                n_paths = _advance(words, values, found, paths, at, n_paths)


@inline
def _advance(words, values, found, paths, at, n_paths):
    for _ in range(_STEPS_PER_PASS):
        for index in range(n_paths):
            node = at[index]
            threshold, link = np.uint64(words[node]).view(np.float64), words[node + np.uint64(1)]
            value = values[(paths[index] & np.uint64(_LOW_HALF)) + ((link & np.uint64(_LOW_HALF)) >> np.uint64(1))]
            node = (link >> np.uint64(32)) + (np.uint64(value > threshold) | (np.uint64(value != value) & link))
            at[index] = node + node
    n_unfinished = 0
    for index in range(n_paths):
        path, node = paths[index], at[index]
        word = words[node]
        found[path >> np.uint64(32)] = word
        paths[np.uint64(n_unfinished)], at[np.uint64(n_unfinished)] = path, node
        n_unfinished += (word >> np.uint64(32)) != np.uint64(_QUIET_NAN >> 32)
    return n_unfinished
