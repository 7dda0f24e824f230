"""Explicit vector operations for kernels. They are plain LLVM, which splits them to fit any processor's registers."""

import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import lower_builtin, models, register_model, type_callable
from numpy.typing import NDArray

if TYPE_CHECKING:

    def intrinsic(definition: Callable[..., Any]) -> Callable[..., Any]: ...
else:
    from numba.extending import intrinsic

LINE_BYTES = 64
LINE_WORDS = 8
Line: TypeAlias = Any  # A cache line of bits, held in registers. `&`, `|` and `^` take two; `<<` and `>>` shift words.

_WORDS = ir.VectorType(ir.IntType(64), LINE_WORDS)
_HALVES = ir.VectorType(ir.IntType(32), 2 * LINE_WORDS)
_FLOATS = ir.VectorType(ir.DoubleType(), LINE_WORDS)


class _LineType(types.Type):  # type: ignore[misc]
    pass


_LINE = _LineType("Line")
register_model(_LineType)(lambda manager, line: models.PrimitiveModel(manager, line, _WORDS))


def allocate_lines(n_lines: int) -> NDArray[np.uint8]:
    """Aligned, since a vector that straddles two cache lines takes twice as long to load."""
    room = np.empty((n_lines + 1) * LINE_BYTES, np.uint8)
    start = -room.ctypes.data % LINE_BYTES
    return room[start : start + n_lines * LINE_BYTES]


def locate(context: Any, builder: Any, signature: Any, arguments: Any, vector: Any) -> Any:
    """The address of line `arguments[1]` of the contiguous array `arguments[0]`."""
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    index = context.cast(builder, arguments[1], signature.args[1], types.int64)
    return builder.gep(builder.bitcast(array.data, vector.as_pointer()), [index])


def repeat(builder: Any, value: Any, vector: Any) -> Any:
    first = builder.insert_element(vector(ir.Undefined), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), vector.count)(None))


@intrinsic
def load_line(_: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(locate(context, builder, signature, arguments, _WORDS), align=1)

    return _LINE(array, index), generate


@intrinsic
def store_line(_: Any, array: Any, index: Any, line: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], locate(context, builder, signature, arguments, _WORDS), align=1)

    return types.none(array, index, _LINE), generate


@intrinsic
def fill_line(_: Any, word: Any) -> Any:
    return _LINE(types.int64), lambda context, builder, signature, arguments: repeat(builder, arguments[0], _WORDS)


@intrinsic
def count_below(_: Any, array: Any, index: Any, value: Any) -> Any:
    """How many of the float64 or uint32 in a line of `array` are less than `value`: none, if that is NaN."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector, compare = (
            (_FLOATS, builder.fcmp_ordered) if array.dtype == types.float64 else (_HALVES, builder.icmp_unsigned)
        )
        line = builder.load(locate(context, builder, signature, arguments, vector), align=1)
        below = compare("<", line, repeat(builder, arguments[2], vector))
        return builder.ctpop(builder.zext(builder.bitcast(below, ir.IntType(vector.count)), ir.IntType(64)))

    return types.int64(array, index, array.dtype), generate


@intrinsic
def add_pair(_: Any, array: Any, index: Any, first: Any, second: Any) -> Any:
    """Add to the float64 at `index` and the one after it, in one step."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pair = ir.VectorType(ir.DoubleType(), 2)
        address = builder.bitcast(locate(context, builder, signature, arguments, ir.DoubleType()), pair.as_pointer())
        added = builder.insert_element(repeat(builder, arguments[2], pair), arguments[3], ir.IntType(32)(1))
        builder.store(builder.fadd(builder.load(address, align=1), added), address, align=1)

    return types.none(array, index, types.float64, types.float64), generate


def _define_operator(symbol: Callable[..., Any], instruction: str, right_type: Any) -> None:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        left, right = arguments
        return getattr(builder, instruction)(left, right if right_type == _LINE else repeat(builder, right, _WORDS))

    type_callable(symbol)(lambda context: lambda left, right: _LINE if left == _LINE else None)
    lower_builtin(symbol, _LINE, right_type)(generate)


_define_operator(operator.and_, "and_", _LINE)
_define_operator(operator.or_, "or_", _LINE)
_define_operator(operator.xor, "xor", _LINE)
_define_operator(operator.lshift, "shl", types.int64)
_define_operator(operator.rshift, "lshr", types.int64)
