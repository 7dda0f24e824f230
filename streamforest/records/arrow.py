"""Records that are already columns: from CSV, Parquet and frames."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import tzinfo
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from streamforest.errors import InputError
from streamforest.records.numbers import NumberReader, is_text
from streamforest.trees.tables import Floats


def plain_name(name: str) -> str:
    """Headers differ in case and spacing."""
    return re.sub(r"[\s_-]+", "", name).casefold()


def find_columns(header: Sequence[str], paths: Iterable[str]) -> dict[str, int]:
    """The place of each path that is there."""
    spellings = defaultdict(list)
    for index, name in enumerate(header):
        spellings[plain_name(name)].append(index)
    owners: dict[int, str] = {}
    for path in paths:
        alike = spellings[plain_name(path)]
        found = [index for index in alike if header[index] == path] or alike
        if len(found) > 1:
            raise InputError(f"more than one column is called {path!r}")
        if found and (owner := owners.setdefault(found[0], path)) != path:
            raise InputError(f"the column {header[found[0]]!r} cannot be both {owner!r} and {path!r}")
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
    """`faults` are those of rows that could not be split into columns."""

    def __init__(
        self, table: pa.Table, numbers: NumberReader | None = None, faults: dict[int, str] | None = None
    ) -> None:
        self._table, self._numbers, self._faults = flatten(table), numbers or NumberReader(), faults or {}

        self._read: dict[tuple[str, ...], list[tuple[Floats, list[int]]]] = {}  # Another thread may read ahead.

    @property
    def names(self) -> list[str]:
        return list(self._table.column_names)

    def has(self, path: str) -> bool:
        return bool(find_columns(self.names, [path]))

    def read_numbers(self, paths: Sequence[str], reasons: dict[int, str]) -> list[Floats]:
        reasons.update(self._faults)
        if tuple(paths) not in self._read:
            self._read[tuple(paths)] = self._numbers.read(self._find(paths))
        read = self._read[tuple(paths)]
        for path, (_, wrong) in zip(paths, read, strict=True):
            reasons.update({row: reasons.get(row, f"wrong type in {path}: expected a number") for row in wrong})
        return [numbers for numbers, _ in read]

    def read_values(self, path: str, zone: tzinfo, *, is_vector: bool = False, is_any: bool = False) -> list[Any]:
        (column,) = self._find([path])
        if pa.types.is_date(column.type):
            column = column.cast(pa.timestamp("ms"))
        if pa.types.is_timestamp(column.type):
            if column.type.tz is None:
                column = pc.assume_timezone(column, str(zone), ambiguous="earliest", nonexistent="earliest")
            column = pc.divide(
                column.cast(pa.timestamp("us", "UTC"), safe=False).cast(pa.int64()).cast(pa.float64(), safe=False), 1e6
            )
        if is_vector:
            return list(map(_read_vector, column.to_pylist()))
        if pa.types.is_nested(column.type):
            if is_any:
                return list(column.to_pylist())
            raise InputError(f"the column {path!r} holds lists, where single values are expected")
        if isinstance(column.type, pa.BaseExtensionType):  # Such as UUIDs.
            return [None if value is None else str(value) for value in column.to_pylist()]
        if pa.types.is_decimal(column.type):
            column = column.cast(pa.float64())
        coded = pc.dictionary_encode(pc.utf8_trim_whitespace(column) if is_text(column) else column, "encode")
        return list(map(coded.dictionary.to_pylist().__getitem__, coded.indices.to_numpy().tolist()))

    def _find(self, paths: Sequence[str]) -> list[pa.Array]:
        places = find_columns(self._table.column_names, paths)
        if missing := [path for path in paths if path not in places]:
            raise InputError(f"there is no column {missing[0]!r}, which the job names")
        columns = [self._table.column(places[path]).combine_chunks() for path in paths]
        columns = [column.dictionary_decode() if pa.types.is_dictionary(column.type) else column for column in columns]
        try:
            return [
                column.cast(pa.string()) if column.type in (pa.binary(), pa.string_view(), pa.null()) else column
                for column in columns
            ]
        except pa.ArrowInvalid:
            raise InputError("the text is not UTF-8: save the file as that") from None


def _read_vector(value: Any) -> list[float | None] | None:
    """What is no array of numbers becomes an empty one, which has the wrong size."""
    try:
        return msgspec.convert(
            msgspec.json.decode(value) if isinstance(value, str) else value, list[float | None] | None
        )
    except msgspec.DecodeError:
        return []
