"""Reading the tables that callers hold (arrays, frames, SciPy's CSR) a part at a time, without importing them."""

from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from streamforest.jit import inline

Table: TypeAlias = Any  # (n_rows, n_features): an array of real numbers, a pandas or polars frame, or a sparse matrix.


class FlatTable(NamedTuple):
    """A dense table in either order, or a CSR one, as one type, so that a kernel is compiled once for all three."""

    values: NDArray[np.floating[Any]]
    row_stride: int
    column_stride: int
    row_start: NDArray[np.int64]  # Empty unless sparse.
    column: NDArray[np.int64]


def is_sparse(X: Table) -> bool:
    return hasattr(X, "tocsr")


def take_rows(X: Table, rows: slice | NDArray[np.integer[Any]]) -> NDArray[np.float64]:
    """The given rows as C-ordered, writable float64: a view if they are that already."""
    if isinstance(X, np.ndarray):
        part = X[rows]
    elif is_sparse(X):
        part = X[rows].toarray()
    elif hasattr(X, "iloc"):
        part = X.iloc[rows].to_numpy(np.float64, na_value=np.nan)
    else:
        part = X[rows].to_numpy()
    dense = np.ascontiguousarray(part, np.float64)
    return dense if dense.flags.behaved else dense.copy()


def can_flatten_in_place(X: Table) -> bool:
    return isinstance(X, np.ndarray) and X.dtype in (np.float32, np.float64) and X.flags.forc and X.flags.aligned


def flatten(X: Table) -> FlatTable:
    """Copies `X` unless `can_flatten_in_place`. A sparse table stays sparse."""
    row_start = column = np.empty(0, np.int64)
    if is_sparse(X):
        X = X.tocsr().astype(np.float64)
        X.sum_duplicates()  # Also sorts each row, for the search in `read_column`.
        values, strides, row_start, column = X.data, (0, 0), X.indptr.astype(np.int64), X.indices.astype(np.int64)
    else:
        X = X if can_flatten_in_place(X) else take_rows(X, slice(None))
        values, strides = X.ravel("K"), (X.strides[0] // X.itemsize, X.strides[1] // X.itemsize)
    values = values.view()
    values.flags.writeable = False  # numba would compile again for each value of this flag.
    return FlatTable(values, *strides, row_start, column)


@inline
def read_column(table: FlatTable, feature: int, rows: NDArray[np.uint32], out: NDArray[np.float64]) -> None:
    if len(table.row_start) == 0:
        for index in range(len(rows)):
            out[index] = table.values[np.uint64(rows[index] * table.row_stride + feature * table.column_stride)]
        return
    for index in range(len(rows)):
        low, high = table.row_start[rows[index]], table.row_start[rows[index] + 1]
        out[index] = 0.0
        while low < high:
            middle = (low + high) // 2
            if table.column[middle] == feature:
                out[index] = table.values[middle]
            low, high = (middle + 1, high) if table.column[middle] < feature else (low, middle)
