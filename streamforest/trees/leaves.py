"""Finding the leaves that rows fall in, by the faster of two methods that agree exactly."""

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
_Visit = Callable[[Floats, Leaves, NDArray[Any]], None]

LEAST_SWEPT_ROWS = 48
_CHUNK_ROWS = 2 * BLOCK_ROWS
_CHUNK_ITEMS = 1 << 21


def find_leaves(forest: Forest, X: Table, n_threads: int = 1) -> Leaves:
    """Each row's leaf in each tree, as (n_rows, n_trees) of the smallest unsigned type that holds them."""
    found: Leaves = np.empty((X.shape[0], forest.n_trees), np.min_scalar_type(forest.most_leaves - 1))
    visit_chunks(forest, X, lambda _, leaves, out: np.copyto(out, leaves[:, : len(out)].T, "unsafe"), found, n_threads)
    return found


def sum_leaves(forest: Forest, X: Table, leaf_values: Floats, n_threads: int = 1) -> Floats:
    """The sum over trees of each row's leaf value, (n_rows,) from (n_leaves,).

    Trees are always added in order, so a row's sum does not depend on the rows beside it.
    """
    if leaf_values.shape != (forest.n_leaves,):
        raise ValueError(f"expected a value for each of {forest.n_leaves} leaves")
    totals = np.zeros(X.shape[0])
    visit_chunks(forest, X, lambda _, *chunk: add_numbers(forest.leaf_start, leaf_values, *chunk), totals, n_threads)
    return totals


def prepare(forest: Forest) -> None:
    """Build now the tables that the first calls would have to."""
    for n_rows in (1, BLOCK_ROWS):
        _choose_method(forest, n_rows)


def visit_chunks(forest: Forest, X: Table, visit: _Visit, out: NDArray[Any], n_threads: int) -> None:
    """Call `visit` with each chunk of rows, their (n_trees, n_rows or more) leaves, and their part of `out`."""
    if X.ndim != 2 or X.shape[1] != forest.n_features:
        raise ValueError(f"expected rows of {forest.n_features} features, got shape {X.shape}")
    n_rows = len(out)
    if n_rows == 1 and type(X) is np.ndarray:
        visit(row := as_rows(X), forest.derive(Walker).find(row), out)
        return
    X = as_canonical_csr(X) if is_sparse(X) else X
    # Large trees take long to bring into the cache, so each serves as many rows as will stay there beside it.
    step = _CHUNK_ROWS * (1 if forest.most_leaves <= MOST_LEAVES else max(1, min(16, 128 // forest.n_features)))
    step = max(1, min(step, _CHUNK_ITEMS // max(forest.n_trees, forest.n_features), -(-n_rows // n_threads)))
    share = step * max(1, -(-n_rows // (step * n_threads)))

    def visit_share(start: int) -> None:
        for first, rows in iterate_dense(X, start, min(start + share, n_rows), step):
            visit(rows, _choose_method(forest, len(rows)).find(rows), out[first : first + len(rows)])

    map_on_threads(visit_share, range(0, n_rows, share), n_threads)


def _choose_method(forest: Forest, n_rows: int) -> Sweeper | Walker:
    """A sweep costs as much for a few rows as for a block. It ranks every feature, where a walk reads a few."""
    if n_rows >= LEAST_SWEPT_ROWS and forest.most_leaves <= MOST_LEAVES and forest.n_features <= 3 * forest.n_trees:
        return forest.derive(Sweeper)
    return forest.derive(Walker)


@kernel
def add_numbers(leaf_start: NDArray[np.int64], values: Floats, leaves: Leaves, totals: Floats) -> None:
    """Four trees at a time, which spares most loads and stores of the totals."""
    n_grouped = len(leaves) // 4 * 4
    for tree in range(0, n_grouped, 4):
        a, b = values[leaf_start[tree] :], values[leaf_start[tree + 1] :]
        c, d = values[leaf_start[tree + 2] :], values[leaf_start[tree + 3] :]
        for row in range(len(totals)):
            total = totals[row] + a[leaves[tree, row]] + b[leaves[tree + 1, row]]
            totals[row] = total + c[leaves[tree + 2, row]] + d[leaves[tree + 3, row]]
    for tree in range(n_grouped, len(leaves)):
        for row in range(len(totals)):
            totals[row] += values[leaf_start[tree] + leaves[tree, row]]
