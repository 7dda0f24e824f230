"""The layout of a v2 record batch, and the integers that it is made of.

A batch is a fixed header and then its records, which may be compressed as a whole. A record is its length,
an unused byte, its timestamp and offset as deltas, its key, its value and its headers.
"""

from streamforest.jit import inline
from streamforest.records.buffers import Bytes, byte_at

# Where each field of the header starts. The length counts from LEADER_EPOCH, and the checksum from ATTRIBUTES.
BASE_OFFSET = 0
LENGTH = 8
LEADER_EPOCH = 12
MAGIC = 16
CHECKSUM = 17
ATTRIBUTES = 21
LAST_OFFSET_DELTA = 23
BASE_TIMESTAMP = 27
MAX_TIMESTAMP = 35
PRODUCER_ID = 43
RECORD_COUNT = 57
HEADER_BYTES = 61

VERSION = 2  # What MAGIC holds.

# The bits of the attributes.
CODEC_MASK = 0x07
LOG_APPEND_TIME = 0x08
TRANSACTIONAL = 0x10
CONTROL = 0x20


@inline
def read_integer(data: Bytes, position: int, size: int) -> int:
    """A signed big-endian integer of `size` bytes."""
    value = (byte_at(data, position) ^ 0x80) - 0x80
    for index in range(1, size):
        value = value << 8 | byte_at(data, position + index)
    return value
