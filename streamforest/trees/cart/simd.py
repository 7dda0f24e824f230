"""Loops over a node's items, eight at a time.

Most nodes are small, and the compiler's own vector loops would finish each in a scalar loop full of mispredicted
branches. So a node's arrays are padded to whole vectors, with copies of the first item that weigh nothing.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numpy.typing import NDArray

from streamforest.jit import inline
from streamforest.trees.vector_math import Vector, where_at_most
from streamforest.trees.vectors import define_vector, intrinsic, store_at

SIMD_WIDTH = 8

# For arrays of uint32, whose numbers are all under 2^31.
_INTS, load_ints, store_ints, fill_ints = define_vector("Ints", ir.VectorType(ir.IntType(32), SIMD_WIDTH), types.int32)
_FLOATS, load_floats, store_floats, fill_floats = define_vector(
    "Floats", ir.VectorType(ir.DoubleType(), SIMD_WIDTH), types.float64
)


@inline
def count_vectors(n_items: int) -> int:
    return (n_items + SIMD_WIDTH - 1) // SIMD_WIDTH


@inline
def pad(array: NDArray[np.uint32], n_items: int) -> None:
    store_at(array, n_items, fill_ints(array[0]))


@inline
def keep_first(count: int, vector: Vector, padding: Vector) -> Vector:
    """The vector's first `count` lanes, and then the padding's."""
    return where_at_most(_count_lanes(), fill_ints(count), vector, padding)


@intrinsic
def _count_lanes(_: Any) -> Any:
    return _INTS(), lambda *_: _INTS.vector(list(range(1, SIMD_WIDTH + 1)))


@intrinsic
def load_from(_: Any, array: Any, start: Any) -> Any:
    """The vector that starts at any item of a contiguous array of uint32 or float64."""
    kind = _FLOATS if array.dtype == types.float64 else _INTS

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = builder.gep(context.make_array(array)(context, builder, arguments[0]).data, [arguments[1]])
        return builder.load(builder.bitcast(address, kind.vector.as_pointer()), align=1)

    return kind(array, types.intp), generate


@intrinsic
def gather(_: Any, array: Any, places: Any, index: Any) -> Any:
    """The unsigned integers or float64 of `array` at vector `index` of `places`, which are contiguous uint32."""
    kind = _FLOATS if array.dtype == types.float64 else _INTS

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        source = context.make_array(array)(context, builder, arguments[0])
        word = arguments[2].type
        first = builder.mul(arguments[2], word(SIMD_WIDTH))
        listed = builder.gep(context.make_array(places)(context, builder, arguments[1]).data, [first])
        vector = kind.vector(ir.Undefined)
        for lane in range(SIMD_WIDTH):
            place = builder.zext(builder.load(builder.gep(listed, [word(lane)])), word)
            item = builder.load(cgutils.get_item_pointer(context, builder, array, source, [place]))
            if array.dtype == types.uint16:
                item = builder.zext(item, kind.vector.element)
            vector = builder.insert_element(vector, item, ir.IntType(32)(lane))
        return vector

    return kind(array, places, types.intp), generate
