"""Arithmetic on any vector from `define_vector` whose lanes are floats or signed integers."""

from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types

from streamforest.trees.vectors import intrinsic

Vector: TypeAlias = Any
_Build = Callable[[Any, Any, Any], Any]
_SCALARS = {"float": types.float32, "double": types.float64, "i32": types.int32}


def _is_integer(vector: Any) -> bool:
    return isinstance(vector.type.element, ir.IntType)


def _compare(builder: Any, symbol: str, left: Any, right: Any) -> Any:
    """False for a NaN."""
    return (builder.icmp_signed if _is_integer(left) else builder.fcmp_ordered)(symbol, left, right)


def _build_sum(builder: Any, left: Any, right: Any) -> Any:
    return (builder.add if _is_integer(left) else builder.fadd)(left, right)


def _build_difference(builder: Any, left: Any, right: Any) -> Any:
    return (builder.sub if _is_integer(left) else builder.fsub)(left, right)


def _build_minimum(builder: Any, left: Any, right: Any) -> Any:
    return builder.select(_compare(builder, "<", left, right), left, right)


def _build_maximum(builder: Any, left: Any, right: Any) -> Any:
    return builder.select(_compare(builder, ">", left, right), left, right)


def _define_operator(build: _Build) -> Callable[..., Vector]:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return build(builder, *arguments)

    return intrinsic(lambda _, left, right: (left(left, left), generate))


def _define_reduction(build: _Build) -> Callable[..., Any]:
    """It joins a vector's halves until one number is left, in the same order on any processor."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        (vector,) = arguments
        while vector.type.count > 1:
            half = vector.type.count // 2
            places = ir.VectorType(ir.IntType(32), half)
            low = builder.shuffle_vector(vector, vector, places(list(range(half))))
            high = builder.shuffle_vector(vector, vector, places(list(range(half, 2 * half))))
            vector = build(builder, low, high)
        return builder.extract_element(vector, ir.IntType(32)(0))

    return intrinsic(lambda _, kind: (_SCALARS[str(kind.vector.element)](kind), generate))


add = _define_operator(_build_sum)
subtract = _define_operator(_build_difference)
minimum = _define_operator(_build_minimum)
maximum = _define_operator(_build_maximum)
multiply = _define_operator(ir.IRBuilder.fmul)  # Floats only.
shift_right = _define_operator(ir.IRBuilder.lshr)  # Integers only.
total = _define_reduction(_build_sum)
least = _define_reduction(_build_minimum)
greatest = _define_reduction(_build_maximum)


@intrinsic
def where_at_most(_: Any, value: Any, limit: Any, chosen: Any, other: Any) -> Any:
    """`np.where(value <= limit, chosen, other)`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.select(_compare(builder, "<=", *arguments[:2]), *arguments[2:])

    return chosen(value, value, chosen, chosen), generate


@intrinsic
def is_zero(_: Any, kind: Any) -> Any:
    """Whether no bit is set."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        is_set = builder.icmp_unsigned("!=", arguments[0], kind.vector(None))
        lanes = ir.IntType(kind.vector.count)
        return builder.icmp_unsigned("==", builder.bitcast(is_set, lanes), lanes(0))

    return types.boolean(kind), generate
