"""Explicit SIMD operations for kernels. They are plain LLVM, which splits them to fit any processor's registers."""

import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable
from numpy.typing import NDArray

from streamforest.jit import as_int, kernel

if TYPE_CHECKING:

    def intrinsic(definition: Callable[..., Any]) -> Callable[..., Any]: ...
else:
    from numba.extending import intrinsic

LINE_BYTES = 64
LINE_WORDS = 8
Line: TypeAlias = Any  # A cache line of bits, held in registers. `&`, `|` and `^` take two; `<<` and `>>` shift words.
Lines = NDArray[np.uint8]  # One after another.

_FOR_WRITING, _KEEP_CLOSE, _AS_DATA = 1, 3, 1  # As LLVM's `prefetch` takes them.
_WORDS = ir.VectorType(ir.IntType(64), LINE_WORDS)
_FLOATS = ir.VectorType(ir.DoubleType(), LINE_WORDS)


class _VectorType(types.Type):  # type: ignore[misc]
    def __init__(self, name: str, vector: Any) -> None:
        super().__init__(name)
        self.vector = vector


register_model(_VectorType)(lambda manager, kind: models.PrimitiveModel(manager, kind, kind.vector))


def allocate_lines(n_lines: int) -> Lines:
    """Aligned, since a vector that straddles two cache lines takes twice as long to load."""
    room = np.empty((n_lines + 1) * LINE_BYTES, np.uint8)
    start = _find_first_line(room)
    return room[start : start + n_lines * LINE_BYTES]


@kernel
def _find_first_line(room: NDArray[np.uint8]) -> int:
    """In Python, asking for an array's address takes several times as long as allocating it."""
    return -as_int(room.ctypes.data) % LINE_BYTES


def _locate(context: Any, builder: Any, signature: Any, arguments: Any, vector: Any) -> Any:
    """The address of line `arguments[1]` of the contiguous array `arguments[0]`."""
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    index = context.cast(builder, arguments[1], signature.args[1], types.int64)
    return builder.gep(builder.bitcast(array.data, vector.as_pointer()), [index])


def _repeat(builder: Any, value: Any, vector: Any) -> Any:
    first = builder.insert_element(vector(ir.Undefined), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), vector.count)(None))


def define_vector(name: str, vector: Any, element: Any) -> tuple[Any, Any, Any, Any]:
    """A numba type for an LLVM vector, with its `load(array, index)`, `store(array, index, value)` and `fill(item)`."""
    kind = _VectorType(name, vector)

    def load(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_locate(context, builder, signature, arguments, vector), align=1)

    def store(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _locate(context, builder, signature, arguments, vector), align=1)

    def fill(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _repeat(builder, arguments[0], vector)

    return (
        kind,
        intrinsic(lambda _, array, index: (kind(array, index), load)),
        intrinsic(lambda _, array, index, value: (types.none(array, index, kind), store)),
        intrinsic(lambda _, item: (kind(element), fill)),
    )


_LINE, load_line, store_line, fill_line = define_vector("Line", _WORDS, types.int64)


@intrinsic
def store_at(_: Any, array: Any, start: Any, kind: Any) -> Any:
    """Store a vector from any item of a contiguous array on, counted as if it were flat."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _locate(context, builder, signature, arguments, kind.vector.element)
        builder.store(arguments[2], builder.bitcast(address, kind.vector.as_pointer()), align=1)

    return types.none(array, start, kind), generate


@intrinsic
def prefetch_address(_: Any, address: Any) -> Any:
    """Ask for a line ahead of its use. It is only a hint, so any address will do."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = builder.inttoptr(arguments[0], cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [pointer.type, *3 * [cgutils.int32_t]])
        function = builder.module.declare_intrinsic("llvm.prefetch", [pointer.type], kind)
        builder.call(function, [pointer, *map(cgutils.int32_t, (_FOR_WRITING, _KEEP_CLOSE, _AS_DATA))])
        return context.get_dummy_value()

    return types.none(types.intp), generate


@intrinsic
def count_below(_: Any, array: Any, index: Any, value: Any) -> Any:
    """How many of the float64 in a line of `array` are less than `value`: none, if that is NaN."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        line = builder.load(_locate(context, builder, signature, arguments, _FLOATS), align=1)
        below = builder.fcmp_ordered("<", line, _repeat(builder, arguments[2], _FLOATS))
        return builder.ctpop(builder.zext(builder.bitcast(below, ir.IntType(LINE_WORDS)), ir.IntType(64)))

    return types.int64(array, index, types.float64), generate


@intrinsic
def add_pair(_: Any, array: Any, index: Any, first: Any, second: Any) -> Any:
    """Add to the float64 at `index` and the one after it, in one step."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pair = ir.VectorType(ir.DoubleType(), 2)
        address = builder.bitcast(_locate(context, builder, signature, arguments, ir.DoubleType()), pair.as_pointer())
        added = builder.insert_element(_repeat(builder, arguments[2], pair), arguments[3], ir.IntType(32)(1))
        builder.store(builder.fadd(builder.load(address, align=1), added), address, align=1)

    return types.none(array, index, types.float64, types.float64), generate


def _define_operator(symbol: Callable[..., Any], instruction: str, right_type: Any) -> None:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        left, right = arguments
        return getattr(builder, instruction)(left, right if right_type == _LINE else _repeat(builder, right, _WORDS))

    type_callable(symbol)(lambda context: lambda left, right: _LINE if left == _LINE else None)
    lower_builtin(symbol, _LINE, right_type)(generate)


_define_operator(operator.and_, "and_", _LINE)
_define_operator(operator.or_, "or_", _LINE)
_define_operator(operator.xor, "xor", _LINE)
_define_operator(operator.lshift, "shl", types.int64)
_define_operator(operator.rshift, "lshr", types.int64)
