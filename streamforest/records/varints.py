"""The integers of varying length in Kafka's records and their headers."""

import numpy as np

from streamforest.jit import inline
from streamforest.records.buffers import Bytes, byte_at


@inline
def read_varint(data: Bytes, position: int, end: int) -> tuple[int, int]:
    """A zigzag integer and the position after it. One that does not finish before `end` gives a position past `end`."""
    bits = shift = 0
    while position < end and shift < 64:
        byte = byte_at(data, position)
        position += 1
        bits |= (byte & 0x7F) << shift
        if byte < 0x80:
            return (bits >> 1 & 0x7FFF_FFFF_FFFF_FFFF) ^ -(bits & 1), position
        shift += 7
    return 0, end + 1


@inline
def _zigzag(value: int) -> int:
    """Moves the sign to the lowest bit, so that small negative numbers stay short."""
    return value << 1 ^ value >> 63


@inline
def varint_size(value: int) -> int:
    bits = _zigzag(value)
    size = 1
    while bits >= 0x80:
        bits >>= 7
        size += 1
    return size


@inline
def write_varint(data: Bytes, position: int, value: int) -> int:
    """Write a length or a delta, and return the position after it."""
    bits = _zigzag(value)
    while bits >= 0x80:
        data[np.uint64(position)] = bits & 0x7F | 0x80
        bits >>= 7
        position += 1
    data[np.uint64(position)] = bits
    return position + 1
