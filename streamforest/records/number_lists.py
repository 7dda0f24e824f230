"""Lists of small whole numbers as JSON, without a Python object for each number."""

from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamforest.jit import kernel_in_place
from streamforest.records.buffers import Bytes, copy_bytes

_OPEN, _CLOSE, _NEWLINE = b"[]\n"
_SPELLING_BYTES = 16  # Room for any 32-bit number and its comma.


def spell_lists(numbers: NDArray[Any]) -> memoryview:
    """A line for each row. There is at least one column, and no number is negative."""
    spellings, lengths = _list_spellings(int(numbers.max(initial=0)).bit_length())
    lines = np.empty(numbers.size * int(lengths[-1]) + 2 * len(numbers) + _SPELLING_BYTES, np.uint8)
    size = _spell_lists(np.ascontiguousarray(numbers, np.uint32), spellings, lengths, lines)
    return lines.data[:size]


@cache
def _list_spellings(n_bits: int) -> tuple[Bytes, NDArray[np.int64]]:
    """Of each number of so many bits, with a comma after it."""
    spellings = [b"%d," % number for number in range(1 << n_bits)]
    return np.array(spellings, f"S{_SPELLING_BYTES}").view(np.uint8), np.array(list(map(len, spellings)), np.int64)


@kernel_in_place
def _spell_lists(numbers: NDArray[np.uint32], spellings: Bytes, lengths: NDArray[np.int64], lines: Bytes) -> int:
    size = 0
    for row in range(len(numbers)):
        lines[size] = _OPEN
        size += 1
        for column in range(numbers.shape[1]):
            number = numbers[row, column]
            copy_bytes(lines, size, spellings, _SPELLING_BYTES * number, _SPELLING_BYTES)
            size += lengths[number]
        lines[size - 1] = _CLOSE  # In place of the last comma.
        lines[size] = _NEWLINE
        size += 1
    return size
