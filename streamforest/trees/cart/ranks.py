"""A table as each value's rank within its column, so that growing a tree depends on order and not on units."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamforest.jit import as_int, inline
from streamforest.trees.cart.simd import (
    count_vectors,
    gather,
    store_ints,
)
from streamforest.trees.cart.sorting import Ranks, rank_columns
from streamforest.trees.sampling import Rows
from streamforest.trees.tables import Floats, Table, as_canonical_csr, as_rows, is_sparse
from streamforest.trees.threads import map_on_threads

_ITEMS_PER_TASK = 1 << 15  # Less work than this is not worth handing to a thread.
_ENTRIES_PER_SEARCH = 8  # Looking a row up in a sparse column costs about as much as passing this many entries.
_MOST_SHORT_LEVELS = 1 << 16
_NO_SHORT_RANKS = np.empty(0, np.uint16)


class RankedTable(NamedTuple):
    """By column. Ranks count a column's distinct values from 1, and `levels[level_start[column] + rank]` is the value.

    A column's levels have a NaN on either side. A sparse table holds only its entries.
    """

    ranks: Ranks
    short_ranks: NDArray[np.uint16]  # In their place if a dense table's fit, so that more of them stay in the cache.
    column_start: NDArray[np.int64]  # (n_features + 1,)
    levels: Floats
    level_start: NDArray[np.int64]  # (n_features,)
    entry_rows: Rows
    zero_rank: Ranks  # (n_features,) if sparse, and otherwise empty.


def rank_table(X: Table, n_threads: int = 1) -> RankedTable:
    n_rows, n_features = X.shape
    if is_sparse(X):
        return _rank_sparse(as_canonical_csr(X).tocsc())
    ranks = np.empty((n_features, n_rows), np.uint32)
    step = math.ceil(_ITEMS_PER_TASK / n_rows)

    def rank_part(first: int) -> tuple[Floats, NDArray[np.int64]]:
        return rank_columns(as_rows(X[:, first : first + step].T), ranks[first : first + step])

    levels, n_levels = zip(*map_on_threads(rank_part, range(0, n_features, step), n_threads), strict=True)
    level_start = np.cumsum(np.concatenate([[0], *n_levels])[:-1])
    column_start = np.arange(n_features + 1) * n_rows
    none = np.empty(0, np.uint32)
    all_levels = np.concatenate([*levels, [np.nan]])
    if np.concatenate(n_levels).max() <= _MOST_SHORT_LEVELS:
        return RankedTable(none, ranks.ravel().astype(np.uint16), column_start, all_levels, level_start, none, none)
    return RankedTable(ranks.ravel(), _NO_SHORT_RANKS, column_start, all_levels, level_start, none, none)


def _rank_sparse(X: Table) -> RankedTable:
    """Every column is given one more entry, a zero, and all are ranked in one sort.

    A full column repeats one of its own instead, so that its ranks are those that it would have in a dense table.
    """
    n_rows, n_features = X.shape
    is_full = np.diff(X.indptr) == n_rows
    added = np.zeros(n_features)
    added[is_full] = X.data[X.indptr[:-1][is_full]]
    values = np.append(X.data, added)
    columns = np.append(np.arange(n_features).repeat(np.diff(X.indptr)), np.arange(n_features))
    overall = np.empty(len(values), np.uint32)
    levels, (n_levels,) = rank_columns(values[None], overall[None])
    missing_keys = np.arange(n_features + 1) * n_levels
    keys, places = np.unique(np.append(columns * n_levels + overall, missing_keys), return_inverse=True)
    level_start = places[len(values) : -1]
    ranks = (places[: len(values)] - level_start[columns]).astype(np.uint32)
    entries, zeros = np.split(ranks, [len(X.data)])
    column_start = X.indptr.astype(np.int64)
    entry_rows = X.indices.astype(np.uint32)
    return RankedTable(entries, _NO_SHORT_RANKS, column_start, levels[keys % n_levels], level_start, entry_rows, zeros)


@inline
def read_ranks(
    table: RankedTable, feature: int, rows: Rows, start: int, places: Rows, ranks: Ranks, members: Rows
) -> int:
    """Write the ranks of a node's `rows` and give their number. A dense table pads them, as `rows` must be.

    A sparse table gives only those that have an entry. It also writes the index of each in `members`, for which
    `places[row] - start` must be a row's index in `rows`.
    """
    first = table.column_start[feature]
    end = table.column_start[feature + 1]
    if len(table.short_ranks):
        return _gather_ranks(table.short_ranks[first:end], rows, ranks)
    column = table.ranks[first:end]
    if len(table.zero_rank) == 0:
        return _gather_ranks(column, rows, ranks)
    count = 0
    entry_rows = table.entry_rows[first:end]
    if len(column) <= _ENTRIES_PER_SEARCH * len(rows):
        for entry in range(len(column)):
            member = as_int(places[entry_rows[entry]]) - start
            ranks[np.uint64(count)] = column[entry]
            members[np.uint64(count)] = member
            count += (member >= 0) & (member < len(rows))
        return count
    for member in range(len(rows)):
        entry = 0
        span = len(column)
        while span > 1:
            entry += span // 2 * (entry_rows[np.uint64(entry + span // 2)] <= rows[member])
            span -= span // 2
        ranks[np.uint64(count)] = column[entry]
        members[np.uint64(count)] = member
        count += entry_rows[entry] == rows[member]
    return count


@inline
def _gather_ranks(column: NDArray[np.unsignedinteger[Any]], rows: Rows, ranks: Ranks) -> int:
    for index in range(count_vectors(len(rows))):
        store_ints(ranks, index, gather(column, rows, index))
    return len(rows)
