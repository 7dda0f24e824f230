"""The typed structs that a job's records are decoded into, and reading columns out of them."""

import struct
from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from itertools import chain, starmap
from operator import attrgetter
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamforest.trees.tables import Floats

# A NaN that no record holds: it tells a field that is absent from one that is null, and both are missing values.
ABSENT_BITS = np.uint64(0x7FF8_0000_AB5E_0000)
ABSENT = float(ABSENT_BITS.view(np.float64))

_NUMBER = float | bool | None
_TEXT = str | int | float | bool | None
_VECTOR = list[_NUMBER] | None
_Paths = tuple[tuple[str, int], ...]  # Each dotted path, and the column that it fills.


class Level:
    """One object of a record. In `a.b.c` each dot is either a step into an object or a part of a key."""

    def __init__(self, numbers: _Paths, texts: _Paths, children: dict[str, "Level"], n_vectors: int) -> None:
        self._number_columns = [column for _, column in numbers]
        self._texts = [(attrgetter(f"text{index}"), column) for index, (_, column) in enumerate(texts)]
        self._children = [(attrgetter(f"child{index}"), child) for index, child in enumerate(children.values())]
        # Anything may stand where an object could: `load` is only a neighbour of the key `load.5m`.
        parents = [(key, child.struct | _TEXT | list[Any]) for key, child in children.items()]
        members = [
            *((f"number{i}", _NUMBER, msgspec.field(default=ABSENT, name=key)) for i, (key, _) in enumerate(numbers)),
            *(
                (f"text{i}", _VECTOR if column < n_vectors else _TEXT, msgspec.field(default=None, name=key))
                for i, (key, column) in enumerate(texts)
            ),
            *((f"child{i}", kind, msgspec.field(default=None, name=key)) for i, (key, kind) in enumerate(parents)),
        ]
        self.struct: Any = msgspec.defstruct("Record", members, gc=False)
        # Packing is twice as fast as NumPy's conversion. "?" takes any object, which saves slicing each tuple.
        self._packing = struct.Struct(f"{len(numbers)}d{len(members) - len(numbers)}?0d")

    @classmethod
    def of(cls, numbers: Sequence[str], texts: Sequence[str], n_vectors: int = 0) -> "Level":
        """The first `n_vectors` of `texts` are arrays of numbers."""

        @cache  # Different spellings of a prefix lead to the same level, which keeps their number linear.
        def build(numbers: _Paths, texts: _Paths) -> Level:
            leaves = {path for path, _ in numbers + texts}
            inner: dict[str, tuple[list[tuple[str, int]], ...]] = defaultdict(lambda: ([], []))
            for kind, paths in enumerate((numbers, texts)):
                for path, column in paths:
                    for dot in (index for index, letter in enumerate(path) if letter == "."):
                        inner[path[:dot]][kind].append((path[dot + 1 :], column))
            children = {key: build(*map(tuple, paths)) for key, paths in inner.items() if key not in leaves}
            return cls(numbers, texts, children, n_vectors)

        return build(*(tuple((path, column) for column, path in enumerate(paths)) for paths in (numbers, texts)))

    def read(self, objects: list[Any]) -> tuple[Floats, dict[int, list[Any]]]:
        """The numbers, (n_objects, n_paths), and each text column. Every level holds all paths that pass through it."""
        numbers = self._read_numbers(objects)
        texts = {column: list(map(get, objects)) for get, column in self._texts}
        for get, child in self._children:
            inner = list(map(get, objects))
            if inner.count(None) == len(inner):
                continue
            empty = child.struct()
            inner_numbers, inner_texts = child.read([item if type(item) is child.struct else empty for item in inner])
            columns = np.searchsorted(self._number_columns, child._number_columns).astype(np.intp)
            numbers[:, columns] = np.where(is_absent(inner_numbers), numbers[:, columns], inner_numbers)
            for column, values in inner_texts.items():
                texts[column] = [
                    outer if new is None else new for outer, new in zip(texts[column], values, strict=True)
                ]
        return numbers, texts

    def _read_numbers(self, objects: list[Any]) -> Floats:
        if not (width := len(self._number_columns)):
            return np.empty((len(objects), 0))
        try:
            packed = bytearray().join(starmap(self._packing.pack, map(msgspec.structs.astuple, objects)))
        except struct.error:  # A null, which NumPy turns into NaN.
            values = chain.from_iterable([msgspec.structs.astuple(item)[:width] for item in objects])
            return np.fromiter(values, np.float64, len(objects) * width).reshape(len(objects), width)
        return np.frombuffer(packed).reshape(len(objects), self._packing.size // 8)[:, :width]


def is_absent(numbers: Floats) -> NDArray[np.bool_]:
    absent: NDArray[np.bool_] = numbers.view(np.uint64) == ABSENT_BITS
    return absent
