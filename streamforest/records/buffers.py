"""Bytes as kernels read them. Nothing here checks its bounds."""

from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils
from numpy.typing import NDArray

from streamforest.jit import as_int, inline
from streamforest.trees.vectors import intrinsic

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


@intrinsic
def copy_bytes(_typing: Any, target: Any, position: Any, source: Any, start: Any, length: Any) -> Any:
    """memcpy. numba's own slice assignment costs several times as much on strings this short."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        def address(array: int) -> Any:
            data = context.make_array(signature.args[array])(context, builder, arguments[array]).data
            return builder.gep(data, [arguments[array + 1]])

        cgutils.raw_memcpy(builder, address(0), address(2), arguments[4], 1)

    return types.void(target, types.intp, source, types.intp, types.intp), generate
