"""Transposing small squares of bits, many at once. A square's rows are in different lines, at the same place."""

import numpy as np

from streamforest.jit import as_int, inline
from streamforest.trees.vectors import Line, Lines, fill_line, store_line

_ALL_BITS = np.uint64(2**64 - 1)


@inline
def swap_blocks(first: Line, second: Line, width: int) -> tuple[Line, Line]:
    """In each pair of blocks of `width` bits, the first line's high block changes places with the second's low one."""
    low_blocks = as_int(_ALL_BITS // np.uint64((1 << width) + 1))  # Such as 0x5555... or 0x0F0F...
    changes = ((first >> width) ^ second) & fill_line(low_blocks)
    return first ^ (changes << width), second ^ changes


@inline
def store_transposed(lines: Lines, first: int, a: Line, b: Line, c: Line, d: Line, width: int) -> None:
    """Transpose squares of four by four blocks, each of `width` bits. The results are stored as many lines apart."""
    a, c = swap_blocks(a, c, 2 * width)
    b, d = swap_blocks(b, d, 2 * width)
    a, b = swap_blocks(a, b, width)
    c, d = swap_blocks(c, d, width)
    store_line(lines, first, a)
    store_line(lines, first + width, b)
    store_line(lines, first + 2 * width, c)
    store_line(lines, first + 3 * width, d)
