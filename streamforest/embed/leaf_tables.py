"""Reading leaves, in whatever a program holds them, as one array."""

from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

LeafTable = NDArray[np.integer[Any]]


def read_leaves(leaves: Any, name: str) -> LeafTable:
    """(n_rows, n_trees). One row may come as a flat list. An array of integers is not copied."""
    table = _as_array(leaves, name)
    if table.ndim == 1 and len(table):
        table = table[None]
    if table.ndim != 2 or not table.shape[1]:
        raise ValueError(f"`{name}` must hold one row of leaves, or a table of such rows, but has shape {table.shape}")
    if table.dtype.kind not in "iu":
        raise ValueError(
            f"`{name}` must hold leaves, which are integers, not {table.dtype}. Take them from a result's `embedding`,"
            " from a processor's `transform` or from an estimator's `apply`"
        )
    return table.astype(table.dtype.newbyteorder("="), copy=False)


def _as_array(leaves: Any, name: str) -> NDArray[Any]:
    if hasattr(leaves, "tocsr"):
        raise ValueError(f"`{name}` is sparse, as from an estimator's `transform`: use `apply`, which gives leaves")
    if hasattr(leaves, "to_arrow") and not hasattr(leaves, "columns"):  # A polars column.
        leaves = leaves.to_arrow()
    if hasattr(getattr(leaves, "type", None), "value_type"):
        return _flatten_arrow_lists(leaves, name)
    try:
        table = _read_rows(leaves) if isinstance(leaves, list) else np.asarray(leaves)
        return _read_rows(table.tolist()) if table.dtype == object else table  # A pandas column holds objects.
    except ValueError:
        raise _refuse_uneven(name) from None


def _read_rows(rows: Any) -> NDArray[Any]:
    """Leaves nearly always fit in a byte, and `bytes` reads a list of those several times faster than NumPy."""
    are_lists = isinstance(rows, list) and set(map(type, rows)) == {list}
    if are_lists and len(set(map(len, rows))) == 1 and np.array(rows[0]).dtype.kind == "i":
        with suppress(TypeError, ValueError):
            return np.frombuffer(bytearray().join(map(bytes, rows)), np.uint8).reshape(len(rows), -1)
    return np.array(rows)


def _flatten_arrow_lists(lists: Any, name: str) -> NDArray[Any]:
    import pyarrow.compute as pc  # Slow to import, and of no use to others.

    lengths = pc.unique(pc.list_value_length(lists))
    if len(lengths) != 1 or lists.null_count:
        raise _refuse_uneven(name)
    return np.asarray(pc.list_flatten(lists)).reshape(len(lists), -1)


def _refuse_uneven(name: str) -> ValueError:
    return ValueError(f"each row of `{name}` must have as many leaves: leave out results that have no embedding")
