"""CRC-32C over many ranges of one buffer.

The crc32c package is the faster on long ranges. A call to it costs more than a batch of one record takes to check,
so short ranges are checked in a kernel, eight bytes at a step.
"""

import numpy as np
from crc32c import crc32c
from numpy.typing import NDArray

from streamforest.jit import kernel
from streamforest.records.buffers import Bytes, as_array, byte_at

_SHORT_BYTES = 768  # About where the package overtakes the kernel.
_ONES = 0xFFFF_FFFF
# What each byte adds to the checksum when 0 to 7 more bytes follow it.
_TABLES = np.array(
    [[crc32c(bytes([byte, *bytes(following)]), _ONES) ^ _ONES for byte in range(256)] for following in range(8)],
    np.uint32,
)


def first_mismatch(
    data: bytes, starts: NDArray[np.int64], ends: NDArray[np.int64], expected: NDArray[np.uint32]
) -> int:
    """The first range whose checksum is not the expected one, or the number of ranges. All must lie inside `data`."""
    ends = ends.copy()  # A strided column would need a second compilation.
    checksums = np.empty(len(starts), np.uint32)
    if _check_short(as_array(data), starts, ends, checksums) < len(starts):
        long = ends - starts > _SHORT_BYTES
        view = memoryview(data)
        ranges = zip(starts[long].tolist(), ends[long].tolist(), strict=True)
        checksums[long] = [crc32c(view[start:end]) for start, end in ranges]
    mismatches = (checksums != expected).nonzero()[0]
    return int(mismatches[0]) if len(mismatches) else len(starts)


@kernel
def _check_short(data: Bytes, starts: NDArray[np.int64], ends: NDArray[np.int64], checksums: NDArray[np.uint32]) -> int:
    count = 0
    for row in range(len(starts)):
        if ends[row] - starts[row] <= _SHORT_BYTES:
            checksums[row] = _checksum(data, starts[row], ends[row])
            count += 1
    return count


@kernel
def _checksum(data: Bytes, position: int, end: int) -> int:
    state = _ONES
    while position + 8 <= end:
        mixed = 0
        for index in range(7, -1, -1):  # The last four bytes do not wait for the previous step, so they go first.
            mixed ^= _TABLES[7 - index, (byte_at(data, position + index) ^ state >> 8 * index) & 0xFF]
        state = mixed & _ONES
        position += 8
    for index in range(position, end):
        state = _TABLES[0, (byte_at(data, index) ^ state) & 0xFF] ^ state >> 8
    return state ^ _ONES
