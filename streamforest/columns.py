"""The columns of a caller's frame, for estimators: as numbers, as seconds, or as the hashes of categories."""

import math
from collections.abc import Collection, Iterable
from datetime import UTC
from typing import Any, Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamforest.errors import InputError
from streamforest.records.absence import take_unreadable
from streamforest.records.arrow import as_plain, read_epoch_seconds
from streamforest.records.inputs import find_library
from streamforest.records.numbers import is_text
from streamforest.records.values import MAX_TEXT_LENGTH, as_numbers, hash_categories, read_names
from streamforest.trees.tables import Floats, Table

Kind = Literal["number", "category", "date", "duration"]

_TICKS_PER_SECOND = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}
_MOST_SPELT_CODES = 20  # So few distinct numbers may well be versions or grades.
_STRAY_SHARE = 0.05
_SINGLE_VALUES = str, int, float, np.number, np.bool_
_NUMBER_TESTS = pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean, pa.types.is_null
_ARROW_FAILURES = pa.ArrowException, ArithmeticError, TypeError, ValueError


class Column(NamedTuple):
    name: str
    values: pa.Array
    is_declared: bool = False  # As a category, whatever its values look like.

    @property
    def kind(self) -> Kind:
        stored = self.values.type
        if any(test(stored) for test in _NUMBER_TESTS):
            return "number"
        if pa.types.is_dictionary(stored) or is_text(self.values) or pa.types.is_string_view(stored):
            return "category"
        if pa.types.is_timestamp(stored) or pa.types.is_date(stored):
            return "date"
        if pa.types.is_duration(stored) or pa.types.is_time(stored):
            return "duration"
        raise _refuse_type(self.name, stored)

    def read_numbers(self) -> Floats:
        """A date is in seconds since 1970, in UTC unless it has a zone. A time of day is in seconds since midnight."""
        match self.kind:
            case "category":
                return self._parse_numbers()
            case "date":
                return _as_floats(read_epoch_seconds(self.values, UTC))
            case "duration":
                ticks = self.values.cast(pa.time64("ns")) if pa.types.is_time(self.values.type) else self.values
                return _as_floats(ticks.cast(pa.int64())) / _TICKS_PER_SECOND[ticks.type.unit]
        return _as_floats(self.values)

    def read_hashes(self, texts: dict[float, str]) -> Floats:
        """As a job hashes a category, with NaN for a missing one. Each text is put in `texts`, under its hash."""
        if self.kind in ("date", "duration"):
            raise ValueError(f"the column {self.name!r} holds {self.kind}s, but held categories at fit")
        codes, names = self._factorize()
        hashes = hash_categories(names)
        texts.update({code: name[:MAX_TEXT_LENGTH] for code, name in zip(hashes.tolist(), names, strict=True) if name})
        found: Floats = np.where(np.isnan(hashes), np.nan, hashes)[codes]
        return found

    def refuse_spelt_numbers(self) -> None:
        """One stray word makes a reader take a column of amounts for text. As a category it would be blind."""
        if self.is_declared or pa.types.is_dictionary(self.values.type):
            return
        codes, names = self._factorize()
        numbers = as_numbers(names)
        is_number = np.isfinite(numbers)
        is_word = np.array([name is not None for name in names]) & ~is_number
        n_words = np.count_nonzero(is_word[codes])
        are_codes = n_words == 0 and (numbers[is_number] % 1 == 0).all()
        if is_number.sum() > _MOST_SPELT_CODES and n_words <= _STRAY_SHARE * len(codes) and not are_codes:
            raise ValueError(
                f"the column {self.name!r} holds numbers as text: convert it, as with `to_numeric(errors='coerce')`, "
                "or give it a categorical type"
            )

    def _parse_numbers(self) -> Floats:
        codes, names = self._factorize()
        numbers = as_numbers(names)
        if take_unreadable(numbers) is not None:
            raise ValueError(
                f"the column {self.name!r} holds text, where numbers are needed: could not convert string to float"
            )
        found: Floats = numbers[codes]
        return found

    def _factorize(self) -> tuple[Any, list[str | None]]:
        try:
            coded = pc.dictionary_encode(as_plain(self.values), "encode")
        except (InputError, pa.ArrowException):
            raise _refuse_type(self.name, self.values.type) from None
        return coded.indices.to_numpy(), read_names(coded.dictionary.to_pylist())


class ReadColumns(NamedTuple):
    numbers: Floats  # (n_rows, n_columns), with a hash for a category.
    texts: dict[float, str]  # By hash.


def split_columns(X: Table) -> list[Column]:
    """Of a pandas or polars frame, or anything that NumPy takes as a table."""
    if find_library(X) == "pandas":
        return [
            Column(str(name), _convert_series(str(name), series), hasattr(series.dtype, "categories"))
            for name, series in X.items()
        ]
    if find_library(X) == "polars":
        return [Column(series.name, _convert_polars(series)) for series in X.get_columns()]
    array = X if isinstance(X, np.ndarray) else np.array(X, object)
    if array.ndim != 2:
        raise ValueError("Expected a 2D array or a frame. Reshape your data to have a row for each record.")
    return [Column(f"x{place}", _convert_array(f"x{place}", values)) for place, values in enumerate(array.T)]


def read_columns(columns: list[Column], categories: Collection[int]) -> ReadColumns:
    """`categories` are the places of the columns that are to be hashed."""
    texts: dict[float, str] = {}
    read = [
        column.read_hashes(texts) if place in categories else column.read_numbers()
        for place, column in enumerate(columns)
    ]
    return ReadColumns(np.column_stack(read), texts)


def find_kinds(columns: Iterable[Column], *kinds: Kind) -> tuple[int, ...]:
    """The places of such columns."""
    return tuple(place for place, column in enumerate(columns) if column.kind in kinds)


def _convert_polars(series: Any) -> pa.Array:
    if series.dtype.is_object():
        raise _refuse_type(series.name, "objects")
    return series.to_arrow()


def _convert_series(name: str, series: Any) -> pa.Array:
    if hasattr(series.dtype, "categories"):  # Arrow does not take all that they can be, such as a mix of types.
        names = pa.array(read_names(series.dtype.categories.tolist()), pa.string())
        codes = series.cat.codes.to_numpy()
        return names.take(pa.array(codes, mask=codes < 0))
    if hasattr(series, "sparse"):
        series = series.sparse.to_dense()
    if series.dtype == object:
        return _convert_array(name, series.to_numpy(na_value=None))
    return _convert_array(name, series)


def _convert_array(name: str, values: Any) -> pa.Array:
    """Text that is mixed with numbers is all taken as text, so that 200 and "200" are one category."""
    try:
        converted = pa.array(values, from_pandas=True)
    except _ARROW_FAILURES:
        cells = values.tolist()
        if odd := [cell for cell in cells if not (cell is None or isinstance(cell, _SINGLE_VALUES))]:
            raise _refuse_type(name, type(odd[0]).__name__) from None
        if not any(isinstance(cell, str) for cell in cells):  # Such as booleans among floats.
            return pa.array(np.array(cells, np.float64))
        return pa.array(read_names(cells), pa.string())
    is_guessed_time = values.dtype == object and pa.types.is_temporal(converted.type)
    if is_guessed_time and any(isinstance(cell, int | float) and not math.isnan(cell) for cell in values):
        raise _refuse_type(name, "both times and numbers")  # Arrow has taken those for microseconds.
    return converted.combine_chunks() if isinstance(converted, pa.ChunkedArray) else converted


def _as_floats(values: pa.Array) -> Floats:
    numbers: Floats = values.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    return numbers


def _refuse_type(name: str, stored: object) -> ValueError:
    return ValueError(f"the column {name!r} cannot be used, since it holds {stored}: drop it, or convert it")
