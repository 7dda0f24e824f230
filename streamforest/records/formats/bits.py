"""Processor instructions that numba has no name for. They are plain LLVM, so they compile for any processor."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from streamforest.trees.vectors import intrinsic

WINDOW_BYTES = 32  # How many bytes the `mark_` functions look at.

_WORD = ir.IntType(64)
_WINDOW = ir.VectorType(ir.IntType(8), WINDOW_BYTES)


@intrinsic
def mark_between(_: Any, text: Any, start: Any, low: Any, high: Any) -> Any:
    """Bit n tells whether `low <= text[start + n] <= high`. The contiguous `text` must hold the whole window."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        window = _load_window(context, builder, text, arguments[0], arguments[1])
        above_low = builder.sub(window, _fill_window(builder, arguments[2]))
        width = _fill_window(builder, builder.sub(arguments[3], arguments[2]))
        return _as_bits(builder, builder.icmp_unsigned("<=", above_low, width))

    return types.int64(text, types.int64, types.uint8, types.uint8), generate


@intrinsic
def mark_different(_: Any, text: Any, start: Any, other: Any, other_start: Any) -> Any:
    """Bit n tells whether `text[start + n] != other[other_start + n]`. Both must hold the whole window."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        window = _load_window(context, builder, text, arguments[0], arguments[1])
        other_window = _load_window(context, builder, other, arguments[2], arguments[3])
        return _as_bits(builder, builder.icmp_unsigned("!=", window, other_window))

    return types.int64(text, types.int64, other, types.int64), generate


def _load_window(context: Any, builder: Any, kind: Any, text: Any, start: Any) -> Any:
    array = context.make_array(kind)(context, builder, text)
    if context.enable_boundscheck:
        cgutils.do_boundscheck(context, builder, builder.add(start, _WORD(WINDOW_BYTES - 1)), array.nitems)
    return builder.load(builder.bitcast(builder.gep(array.data, [start]), _WINDOW.as_pointer()), align=1)


def _as_bits(builder: Any, marks: Any) -> Any:
    return builder.zext(builder.bitcast(marks, ir.IntType(WINDOW_BYTES)), _WORD)


def _fill_window(builder: Any, byte: Any) -> Any:
    first = builder.insert_element(_WINDOW(ir.Undefined), byte, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), WINDOW_BYTES)(None))


@intrinsic
def count_ones(_: Any, word: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.ctpop(arguments[0])

    return types.int64(word), generate


@intrinsic
def count_trailing_zeros(_: Any, word: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], cgutils.false_bit)

    return types.int64(word), generate


@intrinsic
def count_leading_zeros(_: Any, word: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.ctlz(arguments[0], cgutils.false_bit)

    return types.int64(word), generate


@intrinsic
def multiply_high(_: Any, left: Any, right: Any) -> Any:
    """The upper 64 bits of the product."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        wide = ir.IntType(128)
        product = builder.mul(builder.zext(arguments[0], wide), builder.zext(arguments[1], wide))
        return builder.trunc(builder.lshr(product, wide(64)), _WORD)

    return types.uint64(types.uint64, types.uint64), generate


@intrinsic
def swap_bytes(_: Any, word: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bswap(arguments[0])

    return types.uint64(types.uint64), generate
