"""Reading Protobuf's encoding in a kernel. Every read is checked against the end of its message."""

from typing import Any

import numpy as np

from streamforest.jit import inline
from streamforest.records.buffers import Bytes, load_word

VARINT = 0
FIXED = 1  # Of 64 bits.
DELIMITED = 2
_FIXED_32 = 5
TYPE_BITS = 3  # A tag is a field's number, and then its type.
MALFORMED = -1
_LONGEST_VARINT = 10


@inline
def read_field(data: Bytes, place: int, end: int) -> tuple[int, int, int]:
    """Its tag, and where its value starts and ends. A MALFORMED one runs to `end`."""
    tag, start = read_varint(data, place, end)
    kind = np.int64(tag) & 7
    stop = end + 1
    if kind == DELIMITED:
        length, start = read_varint(data, start, end)
        if length <= np.uint64(end):
            stop = start + np.int64(length)
    elif kind == FIXED:
        stop = start + 8
    elif kind == VARINT:
        stop = read_varint(data, start, end)[1]
    elif kind == _FIXED_32:
        stop = start + 4
    if stop > end or np.int64(tag) >> TYPE_BITS <= 0:
        return MALFORMED, end, end
    return np.int64(tag), start, stop  # type: ignore[return-value]


@inline
def read_varint(data: Bytes, start: int, end: int) -> tuple[Any, Any]:
    """Its value, and where it ends: past `end`, if it is cut short."""
    if start < end and data[np.uint64(start)] < 128:
        return np.uint64(data[np.uint64(start)]), start + 1
    value = np.uint64(0)
    for place in range(start, min(end, start + _LONGEST_VARINT)):
        byte = data[np.uint64(place)]
        value |= np.uint64(byte & 127) << np.uint64(7 * (place - start))
        if byte < 128:
            return value, place + 1
    return value, end + 1


@inline
def read_signed(data: Bytes, start: int, end: int) -> Any:
    """Of the type sint32."""
    zigzag = np.int64(read_varint(data, start, end)[0] & np.uint64(0xFFFFFFFF))
    return (zigzag >> 1) ^ -(zigzag & 1)


@inline
def read_double(data: Bytes, start: int) -> Any:
    return np.uint64(load_word(data, start)).view(np.float64)


@inline
def find_field(data: Bytes, place: int, end: int, wanted: int) -> tuple[int, int]:
    """Where the value of the last field with that tag starts and ends. An empty stretch, if there is none."""
    found = (end, end)
    while place < end:
        tag, start, place = read_field(data, place, end)
        if tag == wanted:
            found = (start, place)
    return found
