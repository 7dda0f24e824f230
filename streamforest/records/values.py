"""Reading the values that are not plain numbers: names, categories and vectors."""

import math
import zlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamforest.jit import kernel
from streamforest.records.schema import ABSENT
from streamforest.trees.sampling import draw_fraction
from streamforest.trees.tables import Floats

MAX_TEXT_LENGTH = 256

Label = str | int | bool


def as_text(value: Any) -> str | None:
    """`200`, `200.0` and `"200"` are one text. Null, NaN and the empty text are none."""
    if isinstance(value, str):
        return value or None
    if isinstance(value, float):
        return None if math.isnan(value) else str(int(value) if value.is_integer() else value)
    return None if value is None else str(value).lower()


def read_names(values: list[Any]) -> list[str | None]:
    with suppress(TypeError):
        if "".join(values).isascii() and all(values):
            return values
    # JSON can spell half of a surrogate pair, which no label or result can hold.
    return [text and text.encode(errors="replace").decode() for text in map(as_text, values)]


def read_categories(values: list[Any]) -> tuple[Floats, dict[float, str]]:
    """Each value's hash, which is the same in every process, and the start of each hash's text."""
    distinct = list(dict.fromkeys(values))
    if 0 in distinct or 1 in distinct:  # Which Python takes for false and true.
        values = read_names(values)
        distinct = list(dict.fromkeys(values))
    texts = read_names(distinct)
    hashes = [ABSENT if text is None else float(zlib.crc32(text.encode())) for text in texts]
    known = {code: text[:MAX_TEXT_LENGTH] for code, text in zip(hashes, texts, strict=True) if text}
    return _look_up(dict(zip(distinct, hashes, strict=True)).__getitem__, values), known


def read_vectors(values: list[Any], size: int) -> tuple[Floats, list[int]]:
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
    hashes, state, start = np.empty(len(lengths)), np.empty(1, np.uint64), 0
    for row in range(len(lengths)):
        state[0] = 0xCBF29CE484222325  # FNV-1a, which a random draw then mixes well.
        for letter in letters[start : start + lengths[row]]:
            state[0] = (state[0] ^ np.uint64(letter)) * np.uint64(0x100000001B3)
        hashes[row], start = draw_fraction(state), start + lengths[row]
    return hashes


def _look_up(find: Callable[[Any], float], values: Sequence[Any]) -> Floats:
    return np.fromiter(map(find, values), np.float64, len(values))
