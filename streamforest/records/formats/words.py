"""Reading short stretches of a buffer without making a Python object of each."""

import secrets

import numpy as np
from numpy.typing import NDArray

from streamforest.jit import inline, kernel
from streamforest.records.buffers import Bytes, load_word
from streamforest.records.formats.floats import make_float

Places = NDArray[np.int64]

_MINUS, _DOT, _ZERO, _NINE, _SIGNED, _UNSIGNED = b"-.09iu"
_LARGEST_PREFIX = 10**17  # One more digit still fits in 63 bits.
_MULTIPLIER = np.uint64(secrets.randbits(64) | 1)  # Unknown to producers, who could otherwise make words collide.


@kernel
def parse_decimals(
    data: Bytes, starts: Places, ends: Places, may_have_suffix: NDArray[np.bool_]
) -> NDArray[np.float64]:
    """Plain decimals such as `-1.5`, or `15i` and `15u`, and NaN for what is left to a slower reader."""
    numbers = np.empty(len(starts))
    for row in range(len(starts)):
        numbers[row] = _parse_decimal(data, starts[row], ends[row], may_have_suffix[row])
    return numbers


@inline
def _parse_decimal(data: Bytes, start: int, end: int, may_have_suffix: bool) -> float:
    is_negative = start < end and data[start] == _MINUS
    start += is_negative
    is_whole = may_have_suffix and start < end and (data[end - 1] == _SIGNED or data[end - 1] == _UNSIGNED)
    end -= is_whole
    digits = 0
    dot = -1
    for place in range(start, end):
        byte = np.int64(data[np.uint64(place)])
        if _ZERO <= byte <= _NINE and digits < _LARGEST_PREFIX:
            digits = 10 * digits + int(byte) - _ZERO
        elif byte == _DOT and dot < 0 and start < place < end - 1 and not is_whole:
            dot = place
        else:
            return np.nan
    n_decimals = 0 if dot < 0 else end - 1 - dot
    if start == end:
        return np.nan
    number = make_float(np.uint64(digits), -n_decimals)
    return -number if is_negative else number


def factorize_words(data: Bytes, starts: Places, ends: Places) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Each word's place among the distinct ones, and where each of those first comes."""
    return _factorize(data, np.ascontiguousarray(starts), np.ascontiguousarray(ends), _MULTIPLIER)


@kernel
def _factorize(
    data: Bytes, starts: Places, ends: Places, multiplier: np.uint64
) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    n_bits = 1
    while 1 << n_bits < 2 * len(starts):
        n_bits += 1
    table = np.full(1 << n_bits, -1, np.int32)
    codes = np.empty(len(starts), np.intp)
    firsts = np.empty(len(starts), np.intp)
    n_distinct = 0
    for row in range(len(starts)):
        hashed = np.uint64(ends[row] - starts[row]) * multiplier
        for place in range(starts[row], ends[row], 8):
            hashed = (hashed ^ _load_part(data, place, ends[row])) * multiplier
            hashed = (hashed ^ (hashed >> np.uint64(32))) * multiplier
        slot = np.int64(hashed >> np.uint64(64 - n_bits))
        while table[slot] >= 0 and not _are_equal(data, starts, ends, row, firsts[table[slot]]):
            slot = (slot + 1) & (len(table) - 1)
        if table[slot] < 0:
            table[slot] = n_distinct
            firsts[n_distinct] = row
            n_distinct += 1
        codes[row] = table[slot]
    return codes, firsts[:n_distinct]


@inline
def _are_equal(data: Bytes, starts: Places, ends: Places, one: int, other: int) -> bool:
    length = ends[one] - starts[one]
    if length != ends[other] - starts[other]:
        return False
    differences = np.uint64(0)
    for place in range(0, length, 8):
        own = _load_part(data, starts[one] + place, ends[one])
        differences |= own ^ _load_part(data, starts[other] + place, ends[other])
    return not differences


@inline
def _load_part(data: Bytes, start: int, end: int) -> np.uint64:
    """Up to eight bytes."""
    if end - start >= 8:
        return load_word(data, start)
    if start + 8 <= len(data):
        return load_word(data, start) & ((np.uint64(1) << np.uint64(8 * (end - start))) - np.uint64(1))
    part = np.uint64(0)
    for place in range(end - 1, start - 1, -1):
        part = part << np.uint64(8) | np.uint64(data[np.uint64(place)])
    return part
