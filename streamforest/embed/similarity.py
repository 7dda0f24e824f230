"""Comparing rows by the leaves that they have in common."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamforest.embed.leaf_tables import LeafTable, read_leaves
from streamforest.jit import kernel
from streamforest.trees.tables import Floats

Counts = NDArray[np.int32]
_LEAST_QUERIES_TO_NARROW = 8  # So many repay a copy of the stored rows as bytes.


def similarity(leaves: Any, others: Any = None) -> Floats:
    """The share of trees in which two rows reach the same leaf.

    Parameters
    ----------
    leaves, others : integers of shape (n_rows, n_trees), or (n_trees,) for one row
        Leaves of one embedding version, as lists, arrays, or a frame's column of lists. `others` is `leaves` unless
        given.

    Returns
    -------
    ndarray of shape (len(leaves), len(others))

    Examples
    --------
    >>> similarity([3, 0, 7, 1], [[3, 0, 7, 2], [4, 0, 1, 5]]).tolist()
    [[0.75, 0.25]]
    """
    queries = read_leaves(leaves, "leaves")
    stored = queries if others is None else _read_like(queries, others, "others")
    shares = np.empty((len(queries), len(stored)))
    for row, query in enumerate(queries):
        np.divide(_count_in_common(query, stored), len(query), out=shares[row])
    return shares


def nearest(leaves: Any, among: Any, n_neighbors: int = 5) -> tuple[Floats, NDArray[np.intp]]:
    """For each row of `leaves`, find the rows of `among` that are most like it.

    Parameters
    ----------
    leaves, among : integers of shape (n_rows, n_trees), or (n_trees,) for one row
        As for `similarity`. Arrays are searched in place, and uint8 is the fastest. Python lists are converted at
        each call, so for many queries convert them once.
    n_neighbors : int, default=5

    Returns
    -------
    similarities : ndarray of shape (len(leaves), n_neighbors)
        As from `similarity`, the greatest first.
    places : ndarray of shape (len(leaves), n_neighbors)
        Those rows' places in `among`. Of rows that tie, the earlier comes first.

    Examples
    --------
    >>> similarities, places = nearest([3, 0, 7, 1], among=[[4, 0, 1, 5], [3, 0, 7, 2]], n_neighbors=1)
    >>> similarities.tolist(), places.tolist()
    ([[0.75]], [[1]])
    """
    queries = read_leaves(leaves, "leaves")
    stored = _read_like(queries, among, "among")
    if not 1 <= n_neighbors <= len(stored):
        raise ValueError(f"n_neighbors must be from 1 to {len(stored)}, the number of rows to search")
    similarities = np.empty((len(queries), n_neighbors))
    places = np.empty((len(queries), n_neighbors), np.intp)
    for row, query in enumerate(queries):
        counts = _count_in_common(query, stored)
        places[row] = _find_greatest(counts, n_neighbors)
        similarities[row] = counts[places[row]] / len(query)
    return similarities, places


def _read_like(queries: LeafTable, leaves: Any, name: str) -> LeafTable:
    stored = read_leaves(leaves, name)
    if stored.shape[1] != queries.shape[1]:
        raise ValueError(
            f"`leaves` has {queries.shape[1]} leaves a row, and `{name}` has {stored.shape[1]}:"
            " they must be of one embedding, with a row for each record"
        )
    if len(queries) >= _LEAST_QUERIES_TO_NARROW and stored.itemsize > 1:
        narrow = stored.astype(np.uint8)
        stored = narrow if np.array_equal(narrow, stored) else stored
    return stored if stored.flags.forc else np.ascontiguousarray(stored)


def _count_in_common(query: LeafTable, stored: LeafTable) -> Counts:
    """The query takes the stored rows' type, and those are read in their own order, so that nothing large is copied."""
    cast = query.astype(stored.dtype)
    fits = cast == query
    if not fits.all():  # Such a leaf is in no stored row.
        return _count_in_common(cast[fits], np.ascontiguousarray(stored[:, fits]))
    counts = np.zeros(len(stored), np.int32)
    if stored.flags.c_contiguous:
        _count_by_row(cast, stored, counts)
    else:
        _count_by_tree(cast, stored.T, counts)
    return counts


def _find_greatest(counts: Counts, n_places: int) -> NDArray[np.intp]:
    least = np.partition(counts, -n_places)[-n_places]
    above = np.flatnonzero(counts > least)
    tied = np.flatnonzero(counts == least)[: n_places - len(above)]
    return np.concatenate([above[np.argsort(-counts[above], kind="stable")], tied])


@kernel
def _count_by_row(query: LeafTable, stored: LeafTable, counts: Counts) -> None:
    for row in range(len(stored)):
        count = np.int32(0)
        for tree in range(len(query)):
            count = np.int32(count + (query[tree] == stored[row, tree]))
        counts[row] = count


@kernel
def _count_by_tree(query: LeafTable, by_tree: LeafTable, counts: Counts) -> None:
    for tree in range(len(query)):
        leaf = query[tree]
        for row in range(len(counts)):
            counts[row] += by_tree[tree, row] == leaf
