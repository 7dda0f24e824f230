"""Bytes as kernels read them. Nothing here checks its bounds."""

import numpy as np
from numpy.typing import NDArray

from streamforest.jit import as_int, inline

Bytes = NDArray[np.uint8]


def as_array(data: bytes | bytearray) -> Bytes:
    return np.frombuffer(data, np.uint8)


@inline
def byte_at(data: Bytes, place: int) -> int:
    """An unsigned index spares the test for a negative one."""
    return as_int(data[np.uint64(place)])


@inline
def load_word(data: Bytes, start: int) -> np.uint64:
    """Eight bytes, the lowest first. It compiles to one instruction."""
    word = np.uint64(0)
    for index in range(8):
        word |= np.uint64(data[np.uint64(start) + np.uint64(index)]) << np.uint64(8 * index)
    return word
