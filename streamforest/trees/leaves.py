"""Finding the leaves that rows fall in, by the faster of two methods that agree exactly."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamforest.jit import kernel
from streamforest.trees.forest import Forest
from streamforest.trees.masks import BLOCK_ROWS
from streamforest.trees.sweep import MOST_LEAVES, Sweeper
from streamforest.trees.tables import Floats, Table, as_canonical_csr, as_rows, is_sparse, iterate_dense
from streamforest.trees.threads import map_on_threads
from streamforest.trees.walk import Walker

Leaves = NDArray[np.unsignedinteger[Any]]
_Visit = Callable[[int, Floats, Leaves, NDArray[Any]], None]

LEAST_SWEPT_ROWS = 48  # A sweep costs as much for a few rows as for a block,
_MOST_SWEPT_FEATURES_PER_ROW = 8  # and that grows with the features.
_MOST_SWEPT_FEATURES_PER_TREE = 24  # A sweep reads every feature, where a walk reads a few.
_CHUNK_ROWS = 2 * BLOCK_ROWS  # Few enough that a chunk's rows and leaves stay in the cache.
_CHUNK_ITEMS = 1 << 21  # Bounds a chunk's memory, for very many trees or features.
# A walk reads each tree once a chunk, and the chunk's rows once a tree. So large trees take more rows at a time.
_WALKED_VALUES_PER_LEAF = 32
_LEAST_WALKED_VALUES = 1 << 15  # 256 KiB, which stay in the cache.
_LEAST_WALKED_ROWS = 256  # Fewer would not repay a call.
_MOST_WALKED_ROWS = 16_384


def find_leaves(forest: Forest, X: Table, n_threads: int = 1) -> Leaves:
    """Each row's leaf in each tree, as (n_rows, n_trees) of the smallest unsigned type that holds them."""
    found: Leaves = np.empty((X.shape[0], forest.n_trees), np.min_scalar_type(forest.most_leaves - 1))
    visit_chunks(forest, X, _copy_chunk, found, n_threads)
    return found


def _copy_chunk(first_row: int, rows: Floats, leaves: Leaves, out: Leaves) -> None:
    np.copyto(out, leaves[:, : len(out)].T, "unsafe")


def sum_leaves(forest: Forest, X: Table, leaf_values: Floats, n_threads: int = 1) -> Floats:
    """The sum over trees of each row's leaf value, (n_rows,) from (n_leaves,).

    Trees are always added in order, so a row's sum does not depend on the rows beside it.
    """
    if leaf_values.shape != (forest.n_leaves,):
        raise ValueError(f"expected a value for each of {forest.n_leaves} leaves")

    def add_chunk(first_row: int, rows: Floats, leaves: Leaves, out: Floats) -> None:
        add_leaf_values(forest.leaf_start, leaf_values, leaves, out)

    totals = np.zeros(X.shape[0])
    visit_chunks(forest, X, add_chunk, totals, n_threads)
    return totals


def prepare(forest: Forest) -> None:
    """Build now the tables that the first calls would have to."""
    for n_rows in (1, BLOCK_ROWS):
        _choose_method(forest, n_rows)


def visit_chunks(forest: Forest, X: Table, visit: _Visit, out: NDArray[Any], n_threads: int) -> None:
    """Call `visit` with each chunk's start, its rows, their (n_trees, n_rows or more) leaves and its part of `out`."""
    if X.ndim != 2 or X.shape[1] != forest.n_features:
        raise ValueError(f"expected rows of {forest.n_features} features, got shape {X.shape}")
    n_rows = len(out)
    if n_rows == 1 and type(X) is np.ndarray:
        row = as_rows(X)
        visit(0, row, forest.derive(Walker).find(row), out)
        return
    X = as_canonical_csr(X) if is_sparse(X) else X
    step = max(1, min(_count_chunk_rows(forest), math.ceil(n_rows / n_threads)))
    chunks_per_thread = max(1, math.ceil(n_rows / (step * n_threads)))
    share = step * chunks_per_thread

    def visit_share(start: int) -> None:
        for first, rows in iterate_dense(X, start, min(start + share, n_rows), step):
            leaves = _choose_method(forest, len(rows)).find(rows)
            visit(first, rows, leaves, out[first : first + len(rows)])

    map_on_threads(visit_share, range(0, n_rows, share), n_threads)


def _count_chunk_rows(forest: Forest) -> int:
    n_rows = _CHUNK_ROWS
    if forest.most_leaves > MOST_LEAVES:
        n_values = max(_LEAST_WALKED_VALUES, _WALKED_VALUES_PER_LEAF * forest.most_leaves)
        n_rows = min(max(n_values // forest.n_features, _LEAST_WALKED_ROWS), _MOST_WALKED_ROWS)
    return min(n_rows, _CHUNK_ITEMS // max(forest.n_trees, forest.n_features))


def _choose_method(forest: Forest, n_rows: int) -> Sweeper | Walker:
    is_narrow = forest.n_features <= _MOST_SWEPT_FEATURES_PER_TREE * forest.n_trees
    has_enough_rows = n_rows >= max(LEAST_SWEPT_ROWS, forest.n_features // _MOST_SWEPT_FEATURES_PER_ROW)
    if has_enough_rows and is_narrow and forest.most_leaves <= MOST_LEAVES:
        return forest.derive(Sweeper)
    return forest.derive(Walker)


@kernel
def add_leaf_values(leaf_start: NDArray[np.int64], values: Floats, leaves: Leaves, totals: Floats) -> None:
    """Four trees at a time, which spares most loads and stores of the totals."""
    n_grouped = len(leaves) // 4 * 4
    for tree in range(0, n_grouped, 4):
        a = values[leaf_start[tree] :]
        b = values[leaf_start[tree + 1] :]
        c = values[leaf_start[tree + 2] :]
        d = values[leaf_start[tree + 3] :]
        for row in range(len(totals)):
            total = totals[row] + a[leaves[tree, row]] + b[leaves[tree + 1, row]]
            totals[row] = total + c[leaves[tree + 2, row]] + d[leaves[tree + 3, row]]
    for tree in range(n_grouped, len(leaves)):
        for row in range(len(totals)):
            totals[row] += values[leaf_start[tree] + leaves[tree, row]]
