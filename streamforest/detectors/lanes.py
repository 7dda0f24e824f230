"""Sixteen float32 in registers, one for each of sixteen rows. Lanes never mix, so no row affects another's result."""

from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import models, register_model

from streamforest.trees.vectors import intrinsic, locate, repeat

N_LANES = 16
Lanes: TypeAlias = Any

_VECTOR = ir.VectorType(ir.FloatType(), N_LANES)


class _LanesType(types.Type):  # type: ignore[misc]
    pass


_LANES = _LanesType("Lanes")
register_model(_LanesType)(lambda manager, lanes: models.PrimitiveModel(manager, lanes, _VECTOR))


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """Row `index` of a contiguous (n, N_LANES) array."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(locate(context, builder, signature, arguments, _VECTOR), align=1)

    return _LANES(array, index), generate


@intrinsic
def store(_: Any, array: Any, index: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], locate(context, builder, signature, arguments, _VECTOR), align=1)

    return types.none(array, index, _LANES), generate


@intrinsic
def fill(_: Any, value: Any) -> Any:
    return _LANES(types.float32), lambda context, builder, signature, arguments: repeat(builder, arguments[0], _VECTOR)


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
