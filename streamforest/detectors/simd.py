"""SIMD vectors of sixteen float32, one for each of sixteen rows. They never mix, so no row affects another's result."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numpy.typing import NDArray

from streamforest.jit import inline
from streamforest.trees.vectors import define_vector, intrinsic

SIMD_WIDTH = 16
DOTS_AT_ONCE = 4  # Dot products that run side by side, so that none waits for its own last step.
Vector: TypeAlias = Any

_LLVM_VECTOR = ir.VectorType(ir.FloatType(), SIMD_WIDTH)
# An index is a row of a contiguous (n, SIMD_WIDTH) array.
_NUMBA_VECTOR, load, store, fill = define_vector("Float32Vector", _LLVM_VECTOR, types.float32)


@intrinsic
def multiply_add(_: Any, left: Any, right: Any, added: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(_LLVM_VECTOR, [_LLVM_VECTOR] * 3)
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, "llvm.fmuladd.v16f32"), arguments)

    return _NUMBA_VECTOR(_NUMBA_VECTOR, _NUMBA_VECTOR, _NUMBA_VECTOR), generate


def _define_operator(build: Callable[[Any, Any, Any], Any]) -> Callable[..., Vector]:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return build(builder, *arguments)

    return intrinsic(lambda _, left, right: (_NUMBA_VECTOR(_NUMBA_VECTOR, _NUMBA_VECTOR), generate))


add = _define_operator(ir.IRBuilder.fadd)
subtract = _define_operator(ir.IRBuilder.fsub)
multiply = _define_operator(ir.IRBuilder.fmul)
minimum = _define_operator(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))
maximum = _define_operator(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))


@inline
def dot_rows(weights: NDArray[np.float32], block: NDArray[np.float32]) -> tuple[Vector, Vector, Vector, Vector]:
    """The block's dot products with each of the first four rows of `weights`, whose last column is added."""
    a = fill(weights[0, -1])
    b = fill(weights[1, -1])
    c = fill(weights[2, -1])
    d = fill(weights[3, -1])
    for field in range(len(block)):
        z = load(block, field)
        a = multiply_add(fill(weights[0, field]), z, a)
        b = multiply_add(fill(weights[1, field]), z, b)
        c = multiply_add(fill(weights[2, field]), z, c)
        d = multiply_add(fill(weights[3, field]), z, d)
    return a, b, c, d
