"""Which records pass a `where`."""

import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamforest.job import Condition, Where
from streamforest.records.parsed import Fields
from streamforest.records.values import as_text, factorize_names
from streamforest.trees.tables import Floats

Bools = NDArray[np.bool_]


class Sources:
    """A batch's records by path, as numbers or as names. Each path is converted once."""

    def __init__(self, fields: Fields, columns: Mapping[str, int]) -> None:
        """`columns` are those of the numbers, by path."""
        self._fields = fields
        self._columns = columns
        self._names: dict[str, tuple[NDArray[np.intp], list[str | None]]] = {}

    def __len__(self) -> int:
        return len(self._fields.rows)

    def read_names(self, path: str) -> tuple[NDArray[np.intp], list[str | None]]:
        """Each record's place among the distinct names, and those."""
        if path not in self._names:
            self._names[path] = factorize_names(self._fields.scalars[path])
        return self._names[path]

    def read_numbers(self, path: str) -> Floats:
        if path in self._columns:
            return self._fields.numbers[:, self._columns[path]]
        codes, names = self.read_names(path)
        return np.fromiter(map(_as_number, names), np.float64, len(names))[codes]

    def test_names(self, path: str, test: Callable[[str | None], bool]) -> Bools:
        codes, names = self.read_names(path)
        return np.fromiter(map(test, names), np.bool_, len(names))[codes]

    def find_passing(self, where: Where) -> Bools:
        is_passing = np.ones(len(self), np.bool_)
        for path, wanted in where.items():
            if isinstance(wanted, Condition):
                is_passing &= self._find_meeting(path, wanted)
            else:
                is_passing &= self.test_names(path, _as_names(wanted).__contains__)
        return is_passing

    def _find_meeting(self, path: str, condition: Condition) -> Bools:
        is_meeting = np.ones(len(self), np.bool_)
        if condition.min is not None:
            is_meeting &= self.read_numbers(path) >= condition.min
        if condition.max is not None:
            is_meeting &= self.read_numbers(path) <= condition.max
        if (prefix := condition.prefix) is not None:
            is_meeting &= self.test_names(path, lambda name: (name or "").startswith(prefix))
        if condition.excluded != []:
            is_meeting &= ~self.test_names(path, _as_names(condition.excluded).__contains__)
        return is_meeting


def find_named_paths(where: Where) -> Iterator[str]:
    """Those that are compared as text. The others are only held against a range."""
    for path, wanted in where.items():
        if not isinstance(wanted, Condition) or wanted.prefix is not None or wanted.excluded != []:
            yield path


def _as_names(values: Any) -> set[str | None]:
    return set(map(as_text, values if isinstance(values, list) else [values]))


def _as_number(name: str | None) -> float:
    if name in ("true", "false"):
        return float(name == "true")
    try:
        return float(name or "nan")
    except ValueError:
        return math.nan
