"""Records that are already columns: from CSV, Parquet and frames."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import tzinfo
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamforest.errors import InputError
from streamforest.trees.tables import Floats

_NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"
_WORDS = {"true": 1.0, "false": 0.0, "inf": np.inf, "infinity": np.inf, "-inf": -np.inf, "-infinity": -np.inf}
_WORDS |= dict.fromkeys(["", "na", "n/a", "#n/a", "nan", "null", "none"], np.nan)
_GROUPED = r"^[+-]?[1-9]\d{0,2}([%s ' ]\d{3})+(%s\d*)?$"
_AMBIGUOUS = r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$"


def plain_name(name: str) -> str:
    """Headers differ in case and spacing."""
    return re.sub(r"[\s_-]+", "", name).casefold()


def find_columns(header: Sequence[str], paths: Iterable[str]) -> dict[str, int]:
    """The place of each path that is there."""
    places: dict[str, int] = {}
    for path in paths:
        found = [index for index, name in enumerate(header) if name == path]
        found = found or [index for index, name in enumerate(header) if plain_name(name) == plain_name(path)]
        if len(found) > 1:
            raise InputError(f"more than one column is called {path!r}")
        places |= dict.fromkeys([path] * len(found), sum(found))
    return places


def choose_columns(names: Iterable[Any], paths: Sequence[str]) -> list[str]:
    """Those that are a path, or the start of one."""
    wanted = list(map(plain_name, paths))
    return [name for name in names if any(path.startswith(plain_name(str(name))) for path in wanted)]


def flatten(table: pa.Table) -> pa.Table:
    while any(pa.types.is_struct(kind) for kind in table.schema.types):
        table = table.flatten()
    return table


class NumberReader:
    """Reads a file's numbers. Its first that can be read only one way decides between decimal points and commas."""

    def __init__(self, *, expects_commas: bool = False) -> None:
        self._mark: str | None = None
        self._expects_commas, self._has_assumed_points = expects_commas, False

    def read(self, columns: Sequence[pa.Array]) -> list[tuple[Floats, list[int]]]:
        """Each column's numbers, and the places of its values that are none."""
        if self._mark is None:
            self._decide([pc.utf8_trim_whitespace(column) for column in columns if _is_text(column)])
        return list(map(self._read, columns))

    def _decide(self, columns: list[pa.Array]) -> None:
        cells = pa.chunked_array([column.cast(pa.string()) for column in columns], pa.string())
        is_ambiguous = pc.match_substring_regex(cells, _AMBIGUOUS)
        clear, ambiguous = cells.filter(pc.invert(is_ambiguous)), cells.filter(is_ambiguous)
        points, commas = _count_votes(clear, ".", ","), _count_votes(clear, ",", ".")
        if any(points + commas):
            self._mark = "," if commas > points else "."
        elif pc.any(pc.match_substring(ambiguous, ",")).as_py():
            if not self._expects_commas:
                raise InputError("in numbers such as 1,234 the comma may mark decimals or thousands: save them without")
            self._mark = ","
        if self._mark == "," and self._has_assumed_points:
            raise InputError("numbers such as 1.234 come before decimal commas: save them without marks for thousands")
        self._has_assumed_points |= len(ambiguous) > 0

    def _read(self, column: pa.Array) -> tuple[Floats, list[int]]:
        if self._mark != "," or not _is_text(column):
            with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
                return column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False), []
        if not _is_text(column):
            return np.full(len(column), np.nan), np.flatnonzero(column.is_valid()).tolist()
        mark, other = (",", ".") if self._mark == "," else (".", ",")
        texts = pc.replace_substring(pc.utf8_trim_whitespace(column), "\N{MINUS SIGN}", "-")
        is_grouped = pc.match_substring_regex(texts, _GROUPED % (other, re.escape(mark)))
        plain = pc.if_else(is_grouped, pc.replace_substring_regex(texts, rf"[{other} ' ]", ""), texts)
        plain = pc.replace_substring(pc.replace_substring(plain, other, "?"), mark, ".")
        is_number = pc.match_substring_regex(plain, _NUMBER)
        numbers = pc.if_else(is_number, plain, None).cast(pa.float64()).to_numpy(zero_copy_only=False, writable=True)
        rest = np.flatnonzero(pc.invert(is_number.fill_null(True)))
        words = [_WORDS.get(word) for word in pc.utf8_lower(texts.take(rest)).to_pylist()]
        numbers[rest] = words
        return numbers, [int(row) for row, word in zip(rest, words, strict=True) if word is None]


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
        if pa.types.is_decimal(column.type):
            column = column.cast(pa.float64())
        coded = pc.dictionary_encode(pc.utf8_trim_whitespace(column) if _is_text(column) else column, "encode")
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


def _count_votes(cells: pa.ChunkedArray, mark: str, other: str) -> tuple[int, ...]:
    """For `mark` as the decimal one: numbers that have it, and then those that only group thousands with the other."""
    decimal = rf"^[+-]?(\d*|\d{{1,3}}([{other}' ]\d{{3}})+)[{mark}]\d+$"
    grouped = rf"^[+-]?\d{{1,3}}([{other}]\d{{3}}){{2,}}$"
    return tuple(pc.sum(pc.match_substring_regex(cells, pattern)).as_py() or 0 for pattern in (decimal, grouped))


def _is_text(column: pa.Array) -> bool:
    return column.type in (pa.string(), pa.large_string())


def _read_vector(value: Any) -> list[float | None] | None:
    """What is no array of numbers becomes an empty one, which has the wrong size."""
    try:
        return msgspec.convert(
            msgspec.json.decode(value) if isinstance(value, str) else value, list[float | None] | None
        )
    except msgspec.DecodeError:
        return []
