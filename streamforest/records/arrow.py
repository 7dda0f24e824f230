"""Records that are already columns: from CSV, Parquet and frames."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import tzinfo
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from streamforest.errors import InputError
from streamforest.records.absence import UNREADABLE
from streamforest.records.numbers import NumberReader, is_text
from streamforest.trees.tables import Floats

_TEXT_IN_DISGUISE = pa.binary(), pa.large_binary(), pa.binary_view(), pa.string_view(), pa.null()
_TICKS_PER_SECOND = {"s": 1.0, "ms": 1e3, "us": 1e6}


def plain_name(name: str) -> str:
    """Headers differ in case and spacing, and may hold what a job's names cannot."""
    return re.sub(r"[\s_-]+", "", spell_for_job(name)).casefold()


def spell_for_job(name: str) -> str:
    """A column's name, with a space for each run of quotes, backslashes and control characters."""
    return re.sub(r' ?["\\\x00-\x1f]["\\\x00-\x20]*', " ", name).strip()


class Header:
    def __init__(self, names: Sequence[str]) -> None:
        self._names = names
        self._places: dict[str, list[int]] = defaultdict(list)  # By plain name.
        for index, name in enumerate(names):
            self._places[plain_name(name)].append(index)

    def find(self, paths: Iterable[str]) -> dict[str, int]:
        """The place of each path that is there."""
        owners: dict[int, str] = {}
        for path in paths:
            alike = self._places[plain_name(path)]
            found = [index for index in alike if spell_for_job(self._names[index]) == path] or alike
            if len(found) > 1:
                raise InputError(f"more than one column is called {path!r}")
            if not found:
                continue
            owner = owners.setdefault(found[0], path)
            if owner != path:
                raise InputError(f"the column {self._names[found[0]]!r} cannot be both {owner!r} and {path!r}")
        return {path: index for index, path in owners.items()}


def choose_columns(names: Iterable[Any], paths: Sequence[str]) -> list[str]:
    """Those that are a path, or the start of one."""
    starts = {path[:end] for path in map(plain_name, paths) for end in range(len(path) + 1)}
    return [name for name in names if plain_name(str(name)) in starts]


def flatten(table: pa.Table) -> pa.Table:
    while any(pa.types.is_struct(kind) for kind in table.schema.types):
        table = table.flatten()
    return table


class ArrowTable:
    """`faults` are those of rows that could not be split into columns. With `trims`, texts lose outer spaces."""

    def __init__(
        self,
        table: pa.Table,
        numbers: NumberReader | None = None,
        faults: dict[int, str] | None = None,
        *,
        trims: bool = True,
    ) -> None:
        self._table = flatten(table)
        self._header = Header(self._table.column_names)
        self._numbers = numbers or NumberReader()
        self._faults = faults or {}
        self._trims = trims
        self._read: dict[tuple[str, ...], list[tuple[Floats, list[int]]]] = {}  # Another thread may read ahead.

    @classmethod
    def join(cls, parts: Sequence["ArrowTable"]) -> "ArrowTable":
        """Of one file."""
        faults: dict[int, str] = {}
        n_rows = 0
        for part in parts:
            faults |= {n_rows + row: fault for row, fault in part._faults.items()}
            n_rows += len(part._table)
        table = pa.concat_tables(part._table for part in parts).combine_chunks()
        return cls(table, parts[0]._numbers, faults, trims=parts[0]._trims)

    def take(self, rows: NDArray[np.intp]) -> "ArrowTable":
        faulty = np.flatnonzero(np.isin(rows, list(self._faults))).tolist()
        faults = {place: self._faults[rows[place]] for place in faulty}
        return ArrowTable(self._table.take(rows), self._numbers, faults, trims=self._trims)

    @property
    def n_bytes(self) -> int:
        return int(self._table.nbytes)

    @property
    def names(self) -> list[str]:
        return list(self._table.column_names)

    def has(self, path: str) -> bool:
        return bool(self._header.find([path]))

    def read_numbers(self, paths: Sequence[str], reasons: dict[int, str]) -> list[Floats]:
        reasons.update(self._faults)
        if tuple(paths) not in self._read:
            self._read[tuple(paths)] = self._numbers.read(self._find(paths))
        read = self._read[tuple(paths)]
        for numbers, wrong in read:
            if wrong:
                numbers[wrong] = UNREADABLE
        return [numbers for numbers, _ in read]

    def read_values(self, path: str, zone: tzinfo, *, is_vector: bool = False, is_any: bool = False) -> list[Any]:
        (column,) = self._find([path])
        if pa.types.is_temporal(column.type):
            column = _read_temporal(column, zone)
        if is_vector:
            return list(map(_read_vector, column.to_pylist()))
        if pa.types.is_nested(column.type):
            if is_any:
                return list(column.to_pylist())
            raise InputError(f"the column {path!r} holds lists, where single values are expected")
        if isinstance(column.type, pa.BaseExtensionType):  # Such as UUIDs.
            return [None if value is None else str(value) for value in column.to_pylist()]
        if pa.types.is_decimal(column.type) or pa.types.is_floating(column.type):
            column = column.cast(pa.float64())
        if self._trims and is_text(column):
            column = pc.utf8_trim_whitespace(column)
        coded = pc.dictionary_encode(column, "encode")  # So that each distinct value becomes an object only once.
        distinct = coded.dictionary.to_pylist()
        return list(map(distinct.__getitem__, coded.indices.to_numpy().tolist()))

    def read_unchanged(self, path: str) -> list[Any]:
        members = [name.removeprefix(f"{path}.") for name in self.names if name.startswith(f"{path}.")]
        if members and not self.has(path):  # An object, which has been flattened.
            keys = list(dict.fromkeys(member.partition(".")[0] for member in members))
            columns = [self.read_unchanged(f"{path}.{key}") for key in keys]
            return [dict(zip(keys, values, strict=True)) for values in zip(*columns, strict=True)]
        (column,) = self._find([path])
        if pa.types.is_temporal(column.type):  # Python cannot hold them all.
            column = column.cast(pa.string())
        return list(column.to_pylist())

    def _find(self, paths: Sequence[str]) -> list[pa.Array]:
        places = self._header.find(paths)
        if missing := [path for path in paths if path not in places]:
            raise InputError(f"there is no column {missing[0]!r}, which the job names")
        columns = [as_plain(self._table.column(places[path]).combine_chunks()) for path in paths]
        return [_read_seconds(column) if pa.types.is_duration(column.type) else column for column in columns]


def as_plain(column: pa.Array) -> pa.Array:
    """Without a dictionary, and with bytes as text."""
    if pa.types.is_dictionary(column.type):
        return as_plain(column.dictionary).take(column.indices)
    if column.type not in _TEXT_IN_DISGUISE:
        return column
    try:
        return column.cast(pa.string())
    except pa.ArrowInvalid:
        raise InputError("the text is not UTF-8: save the file as that") from None


def _read_temporal(column: pa.Array, zone: tzinfo) -> pa.Array:
    """Dates and timestamps as epoch seconds. Times of day as text, since Python cannot hold them all."""
    is_date = pa.types.is_date(column.type) or pa.types.is_timestamp(column.type)
    return read_epoch_seconds(column, zone) if is_date else column.cast(pa.string())


def read_epoch_seconds(column: pa.Array, zone: tzinfo) -> pa.Array:
    """Of dates or timestamps. `zone` is for those that have none."""
    if pa.types.is_date(column.type):
        column = column.cast(pa.timestamp("ms"))
    if column.type.tz is None:
        column = pc.assume_timezone(column, str(zone), ambiguous="earliest", nonexistent="earliest")
    return _read_seconds(column)


def _read_seconds(column: pa.Array) -> pa.Array:
    """Of durations or timestamps, whatever their unit."""
    ticks = column.cast(pa.int64())
    unit = column.type.unit
    if unit == "ns":  # A float cannot hold so many digits.
        ticks = pc.divide(ticks, 1_000)
        unit = "us"
    return pc.divide(ticks.cast(pa.float64(), safe=False), _TICKS_PER_SECOND[unit])


def _read_vector(value: Any) -> list[float | None] | None:
    """What is no array of numbers becomes an empty one, which has the wrong size."""
    try:
        return msgspec.convert(_parse_json(value) if isinstance(value, str) else value, list[float | None] | None)
    except (msgspec.DecodeError, ValueError, RecursionError):
        return []


def _parse_json(text: str) -> Any:
    try:
        return msgspec.json.decode(text)
    except msgspec.DecodeError:
        return json.loads(text)  # Slower, but it takes NaN and Infinity.
