"""Reading the values that are not plain numbers: names, categories and vectors."""

import math
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from functools import lru_cache
from itertools import chain, count
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamforest.jit import kernel
from streamforest.records.absence import ABSENT, UNREADABLE
from streamforest.records.formats.hashing import EMPTY_HASH, add_byte
from streamforest.trees.sampling import draw_fraction
from streamforest.trees.tables import Floats

MAX_TEXT_LENGTH = 256  # Of the texts that are remembered: entities, classes and categories.
_KEPT_NUMBER_TEXTS = 8_192  # Enough for the milliseconds that most requests take.
_LONGEST_KEPT_TEXT = 64
# So many values hardly repeat only if there are tens of thousands, which is more than a batch holds.
_PROBED_VALUES = 1_024
_MOSTLY_DISTINCT = 0.98
_SCALAR_TYPES = {str, int, float, bool, type(None)}

Label = str | int | bool
Number = float | bool | None
Scalar = str | int | float | bool | None


class Coded(Sequence[Any]):
    """Values of which few are distinct, each as its place among those. Some of `distinct` may be unused, or alike.

    `is_compact` tells that few are alike, so it would not pay to look for those.
    """

    def __init__(self, codes: NDArray[np.intp], distinct: list[Any], *, is_compact: bool = False) -> None:
        self.codes = codes
        self.distinct = distinct
        self.is_compact = is_compact

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, place: Any) -> Any:
        return self.distinct[self.codes[place]]

    def __iter__(self) -> Iterator[Any]:
        return map(self.distinct.__getitem__, self.codes.tolist())

    def fill_from(self, other: "Coded") -> "Coded":
        """With the other's values where these are None."""
        is_none = np.array([value is None for value in self.distinct], np.bool_)
        codes = np.where(is_none[self.codes], other.codes + len(self.distinct), self.codes)
        return Coded(codes, self.distinct + other.distinct)


class Numbers(Sequence[float]):
    """Values that are all numbers, and so need no Python objects."""

    def __init__(self, array: Floats) -> None:
        self.array = array

    def __len__(self) -> int:
        return len(self.array)

    def __getitem__(self, place: Any) -> Any:
        return self.array[place].tolist()


def take_values(values: Sequence[Any], places: NDArray[np.intp]) -> Sequence[Any]:
    if isinstance(values, Coded):
        return Coded(values.codes[places], values.distinct, is_compact=values.is_compact)
    if isinstance(values, Numbers):
        return Numbers(values.array[places])
    return list(map(values.__getitem__, places.tolist()))


def as_numbers(values: list[Any]) -> Floats:
    """Of values of any type. Null is NaN, and what is no number is UNREADABLE."""
    try:
        numbers = msgspec.convert(values, list[Number], strict=False)
    except ValueError:
        numbers = [
            _as_kept_number(value) if type(value) is str and len(value) <= _LONGEST_KEPT_TEXT else _as_number(value)
            for value in values
        ]
    return np.fromiter(numbers, np.float64, len(values))


def _as_number(value: Any) -> Any:
    if type(value) is float:
        return value
    try:
        return msgspec.convert(value, Number, strict=False)
    except ValueError:
        return UNREADABLE


_as_kept_number = lru_cache(_KEPT_NUMBER_TEXTS)(_as_number)


def as_scalars(values: list[Any]) -> list[Any]:
    """Of values of any type. An object or an array is None."""
    return values if _SCALAR_TYPES.issuperset(map(type, values)) else list(map(_as_scalar, values))


def _as_scalar(value: Any) -> Any:
    if isinstance(value, datetime):  # MessagePack's own type for a time.
        return value.timestamp()
    try:
        return msgspec.convert(value, Scalar, strict=False)
    except ValueError:
        return None


def as_plain(value: Any) -> Any:
    """For an encoder. Readers mark some numbers and texts with types of their own."""
    for kind in (int, str):
        if isinstance(value, kind):
            return kind(value)
    raise TypeError


def as_text(value: Any) -> str | None:
    """`200`, `200.0` and `"200"` are one text. Null, NaN and the empty text are none."""
    if isinstance(value, str):
        return value or None
    if isinstance(value, float):
        if math.isnan(value):
            return None
        return str(int(value) if value.is_integer() else value)
    return None if value is None else str(value).lower()


def as_utf8(text: str) -> str:
    """JSON can spell half of a surrogate pair, which no result or checkpoint can hold. It becomes a question mark."""
    return text.encode(errors="replace").decode()


def read_names(values: Sequence[Any]) -> list[str | None]:
    with suppress(TypeError):
        if "".join(values).isascii() and all(values):
            return list(values)
    return [text and as_utf8(text) for text in map(as_text, values)]


def factorize_names(values: Sequence[Any]) -> tuple[NDArray[np.intp], list[str | None]]:
    """The names of the distinct values, and each value's place among them. Later work is then done once a name.

    Where few values repeat, the names are not made distinct.
    """
    if isinstance(values, Coded) and values.is_compact:
        return values.codes, read_names(values.distinct)
    if isinstance(values, Coded):
        codes, names = factorize_names(values.distinct)
        return codes[values.codes], names
    if _hardly_repeats(values):
        return np.arange(len(values)), read_names(values)
    places: dict[Any, int] = defaultdict(count().__next__)
    codes = np.fromiter(map(places.__getitem__, values), np.intp, len(values))
    if 0 in places or 1 in places:  # Which Python takes for false and true.
        return factorize_names(read_names(values))
    return codes, read_names(list(places))


def _hardly_repeats(values: Sequence[Any]) -> bool:
    """By a sample from all over, since a fleet's hosts report in turn."""
    if len(values) < 2 * _PROBED_VALUES:
        return False
    sample = values[:: len(values) // _PROBED_VALUES]
    return len(set(sample)) > _MOSTLY_DISTINCT * len(sample)


def hash_categories(texts: list[Any]) -> Floats:
    """The same in every process. None is ABSENT."""
    if all(texts):  # The usual case, which then costs no step of Python for each.
        return np.fromiter(map(zlib.crc32, map(str.encode, texts)), np.float64, len(texts))
    return np.array([ABSENT if text is None else zlib.crc32(text.encode()) for text in texts], np.float64)


def shorten_texts(texts: list[Any]) -> NDArray[np.object_]:
    if max(map(len, filter(None, texts)), default=0) > MAX_TEXT_LENGTH:
        texts = [text and text[:MAX_TEXT_LENGTH] for text in texts]
    return np.fromiter(texts, object, len(texts))


def read_vectors(values: Sequence[Any], size: int) -> tuple[Floats, list[int]]:
    """(n_values, size), and the places of the vectors that have another size."""
    wrong = [index for index, value in enumerate(values) if value is not None and len(value) != size]
    absent = [ABSENT] * size
    elements = chain.from_iterable([value if value is not None and len(value) == size else absent for value in values])
    return np.fromiter(elements, np.float64, len(values) * size).reshape(-1, size), wrong


def hash_texts(texts: list[Any]) -> Floats:
    """Fractions in [0, 1), the same in every process."""
    letters = np.frombuffer("".join(texts).encode("utf-32-le"), np.uint32)
    return _hash_letters(letters, np.fromiter(map(len, texts), np.int64, len(texts)))


@kernel
def _hash_letters(letters: NDArray[np.uint32], lengths: NDArray[np.int64]) -> Floats:
    """FNV-1a, which a random draw then mixes well."""
    hashes = np.empty(len(lengths))
    state = np.empty(1, np.uint64)
    start = 0
    for row in range(len(lengths)):
        state[0] = EMPTY_HASH
        for letter in letters[start : start + lengths[row]]:
            state[0] = add_byte(state[0], letter)
        hashes[row] = draw_fraction(state)
        start += lengths[row]
    return hashes
