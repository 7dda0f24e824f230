"""SIMD vectors of sixteen float32, and matrix products by them.

BLAS is no use here: its rounding depends on the size of the batch, and a row's score must not.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numpy.typing import NDArray

from streamforest.jit import inline
from streamforest.trees.vector_math import Vector
from streamforest.trees.vectors import define_vector, intrinsic, store_at

SIMD_WIDTH = 16
ROWS_AT_ONCE = 4  # Their products run side by side, so that none waits for its own last step.
Floats32 = NDArray[np.float32]

_LLVM_VECTOR = ir.VectorType(ir.FloatType(), SIMD_WIDTH)
# An index counts whole vectors from the start of a contiguous array.
_NUMBA_VECTOR, load, store, fill = define_vector("Float32Vector", _LLVM_VECTOR, types.float32)


def pad_to_vectors(table: NDArray[np.floating[Any]]) -> Floats32:
    """With columns of zeros, up to a whole number of vectors."""
    padded = np.zeros((len(table), table.shape[1] + -table.shape[1] % SIMD_WIDTH), np.float32)
    padded[:, : table.shape[1]] = table
    return padded


def split_into_panels(matrix: NDArray[np.floating[Any]]) -> Floats32:
    """(n_panels, n_rows, SIMD_WIDTH), for `multiply_panel`: a vector's width of the matrix's columns at a time."""
    panels: Floats32 = pad_to_vectors(matrix).reshape(len(matrix), -1, SIMD_WIDTH).transpose(1, 0, 2).copy()
    return panels


@intrinsic
def multiply_add(_: Any, left: Any, right: Any, added: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(_LLVM_VECTOR, [_LLVM_VECTOR] * 3)
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, "llvm.fmuladd.v16f32"), arguments)

    return _NUMBA_VECTOR(_NUMBA_VECTOR, _NUMBA_VECTOR, _NUMBA_VECTOR), generate


@inline
def multiply_panel(block: Floats32, first: int, panel: Floats32, start: Vector) -> tuple[Vector, ...]:
    """`start + block[:, first : first + len(panel)] @ panel`, as a vector for each of the block's four rows."""
    a = b = c = d = start
    for index in range(np.uint64(len(panel))):
        weights = load(panel, index)
        column = np.uint64(first) + index
        a = multiply_add(fill(block[0, column]), weights, a)
        b = multiply_add(fill(block[1, column]), weights, b)
        c = multiply_add(fill(block[2, column]), weights, c)
        d = multiply_add(fill(block[3, column]), weights, d)
    return a, b, c, d


@inline
def store_products(products: tuple[Vector, ...], block: Floats32, first: int) -> None:
    """Each in its own row, from the column `first` on."""
    store_at(block, first, products[0])
    store_at(block, first + block.shape[1], products[1])
    store_at(block, first + 2 * block.shape[1], products[2])
    store_at(block, first + 3 * block.shape[1], products[3])
