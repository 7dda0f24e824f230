"""Asking for an entity's state a few rows before it is needed.

The state of a million entities is not in the processor's cache, and a kernel would wait for each entry in turn.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numpy.typing import NDArray

from streamforest.jit import as_int, inline
from streamforest.online.rows import Indices
from streamforest.trees.vectors import intrinsic

_ROWS_AHEAD = 16  # Enough for memory to answer, and few enough for the cache to hold.
_FOR_WRITING, _KEEP_CLOSE, _AS_DATA = 1, 3, 1  # As LLVM's `prefetch` takes them.


@inline
def prefetch(table: NDArray[Any], slots: Indices, row: int) -> None:
    """Both ends of the entry that a later row will use. It is only a hint, which changes no result."""
    if row + _ROWS_AHEAD < len(slots):
        start = as_int(table.ctypes.data) + slots[row + _ROWS_AHEAD] * table.strides[0]
        _prefetch_address(start)
        _prefetch_address(start + table.strides[0] - 1)


@intrinsic
def _prefetch_address(_: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = builder.inttoptr(arguments[0], cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [pointer.type, *3 * [cgutils.int32_t]])
        function = builder.module.declare_intrinsic("llvm.prefetch", [pointer.type], kind)
        builder.call(function, [pointer, *map(cgutils.int32_t, (_FOR_WRITING, _KEEP_CLOSE, _AS_DATA))])
        return context.get_dummy_value()

    return types.none(types.intp), generate
