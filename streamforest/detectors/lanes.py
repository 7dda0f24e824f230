"""Sixteen float32 in registers, one for each of sixteen rows. Lanes never mix, so no row affects another's result."""

from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils

from streamforest.trees.vectors import define_vector, intrinsic

N_LANES = 16
Lanes: TypeAlias = Any

_VECTOR = ir.VectorType(ir.FloatType(), N_LANES)
# An index is a row of a contiguous (n, N_LANES) array.
_LANES, load, store, fill = define_vector("Lanes", _VECTOR, types.float32)


@intrinsic
def multiply_add(_: Any, left: Any, right: Any, added: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(_VECTOR, [_VECTOR] * 3)
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, "llvm.fmuladd.v16f32"), arguments)

    return _LANES(_LANES, _LANES, _LANES), generate


def _choose(comparison: str) -> Callable[..., Lanes]:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.select(builder.fcmp_ordered(comparison, *arguments), *arguments)

    return intrinsic(lambda _, left, right: (_LANES(_LANES, _LANES), generate))


lesser, greater = _choose("<"), _choose(">")
