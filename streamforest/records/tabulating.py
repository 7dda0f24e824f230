"""Columns of results as a frame of the caller's own library, which is imported only then."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from streamforest.records.inputs import Library

TEXT = pa.string()
NUMBER = pa.float64()
BOOLEAN = pa.bool_()
TIME = pa.timestamp("us", "UTC")


class Cells(NamedTuple):
    """A column, with None for a missing value. Without a type, it takes that of its values."""

    values: Sequence[Any]
    type: pa.DataType | None = None


def make_frame(library: Library, columns: Mapping[str, Cells], index: Any = None) -> Any:
    """Only pandas has an index. It holds lists as Python's own, and polars as Arrow's."""
    return _make_pandas(columns, index) if library == "pandas" else _make_polars(columns)


def _make_pandas(columns: Mapping[str, Cells], index: Any) -> Any:
    import pandas as pd

    def convert(cells: Cells) -> Any:
        if cells.type is None:
            has_gaps_in_integers = set(map(type, cells.values)) == {int, type(None)}  # Floats would round long ids.
            return pd.array(cells.values) if has_gaps_in_integers else pd.Series(cells.values).array
        if pa.types.is_nested(cells.type):
            return np.fromiter(cells.values, object, len(cells.values))
        return pa.array(cells.values, cells.type).to_pandas().array

    # Arrow's own buffers are read-only, so they are copied.
    return pd.DataFrame({name: convert(cells) for name, cells in columns.items()}, index, copy=True)


def _make_polars(columns: Mapping[str, Cells]) -> Any:
    import polars as pl

    def convert(cells: Cells) -> Any:
        if cells.type is None:
            return pl.Series(cells.values, strict=False)
        return pl.Series(pa.array(cells.values, cells.type))

    return pl.DataFrame({name: convert(cells) for name, cells in columns.items()})
