"""The layout of a v2 record batch, and the integers that it is made of.

A batch is a fixed header and then its records, which may be compressed as a whole. A record is its length,
an unused byte, its timestamp and offset as deltas, its key, its value and its headers.
"""

import numpy as np
from numpy.typing import NDArray

from streamforest.jit import as_int, inline

Bytes = NDArray[np.uint8]

# Where each field of the header starts. The length counts from LEADER_EPOCH, and the checksum from ATTRIBUTES.
BASE_OFFSET, LENGTH, LEADER_EPOCH, MAGIC, CHECKSUM, ATTRIBUTES, LAST_OFFSET_DELTA = 0, 8, 12, 16, 17, 21, 23
BASE_TIMESTAMP, MAX_TIMESTAMP, PRODUCER_ID, RECORD_COUNT, HEADER_BYTES = 27, 35, 43, 57, 61
VERSION = 2

# The bits of the attributes.
CODEC_MASK, LOG_APPEND_TIME, TRANSACTIONAL, CONTROL = 0x07, 0x08, 0x10, 0x20


def as_array(data: bytes | bytearray) -> Bytes:
    return np.frombuffer(data, np.uint8)


@inline
def byte_at(data: Bytes, position: int) -> int:
    """An unsigned index spares the test for a negative one."""
    return as_int(data[np.uint64(position)])


@inline
def read_integer(data: Bytes, position: int, size: int) -> int:
    """A signed big-endian integer of `size` bytes."""
    value = (byte_at(data, position) ^ 0x80) - 0x80
    for index in range(1, size):
        value = value << 8 | byte_at(data, position + index)
    return value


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
def varint_size(value: int) -> int:
    bits, size = value << 1 ^ value >> 63, 1
    while bits >= 0x80:
        bits >>= 7
        size += 1
    return size


@inline
def write_varint(data: Bytes, position: int, value: int) -> int:
    """Write a length or a delta, and return the position after it."""
    bits = value << 1 ^ value >> 63
    while bits >= 0x80:
        data[np.uint64(position)] = bits & 0x7F | 0x80
        bits >>= 7
        position += 1
    data[np.uint64(position)] = bits
    return position + 1
