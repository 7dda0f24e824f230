"""Comparing a block's keys with any one key in a few operations on lines, by a range-encoded bit-sliced index.

A key is four digits. For each digit and each of its values, the index has the mask of the rows whose digit is at least
that. Two keys are then compared as on paper, for all rows at once.
"""

from streamforest.jit import inline
from streamforest.trees.quantised import KEY_BITS, Keys
from streamforest.trees.transposing import store_transposed
from streamforest.trees.vectors import Line, Lines, fill_line, load_line, store_line

_DIGIT_BITS = 4
_BASE = 1 << _DIGIT_BITS
_N_DIGITS = KEY_BITS // _DIGIT_BITS
_LINES_PER_DIGIT = _BASE + 1
_SLICES = _N_DIGITS * _LINES_PER_DIGIT  # From this line on is room for one line a bit of the keys.
INDEX_LINES = _SLICES + KEY_BITS


@inline
def build_index(keys: Keys, feature: int, index: Lines) -> None:
    _transpose_bits(keys, feature, index)
    for digit in range(_N_DIGITS):
        ones = load_line(index, _SLICES + _DIGIT_BITS * digit)
        twos = load_line(index, _SLICES + _DIGIT_BITS * digit + 1)
        fours = load_line(index, _SLICES + _DIGIT_BITS * digit + 2)
        eights = load_line(index, _SLICES + _DIGIT_BITS * digit + 3)
        first = digit * _LINES_PER_DIGIT
        _store_four(index, first, fill_line(-1), fours, eights)
        _store_four(index, first + 1, ones | twos, fours, eights)
        _store_four(index, first + 2, twos, fours, eights)
        _store_four(index, first + 3, ones & twos, fours, eights)
        store_line(index, first + _BASE, fill_line(0))


@inline
def _store_four(index: Lines, line: int, at_least: Line, fours: Line, eights: Line) -> None:
    """From the rows whose last two bits are at least some k, those whose digit is at least k, k + 4, and so on."""
    store_line(index, line, at_least | fours | eights)
    store_line(index, line + 4, (at_least & fours) | eights)
    store_line(index, line + 8, (at_least | fours) & eights)
    store_line(index, line + 12, at_least & fours & eights)


@inline
def _transpose_bits(keys: Keys, feature: int, index: Lines) -> None:
    """Bit b of a key in line k goes to bit k of its place in slice b. Ever smaller blocks of bits change places."""
    n_features = keys.shape[1]
    for line in range(4):
        a = load_line(keys, line * n_features + feature)
        b = load_line(keys, (line + 4) * n_features + feature)
        c = load_line(keys, (line + 8) * n_features + feature)
        d = load_line(keys, (line + 12) * n_features + feature)
        store_transposed(index, _SLICES + line, a, b, c, d, 4)
    for line in range(_SLICES, _SLICES + KEY_BITS, 4):
        a = load_line(index, line)
        b = load_line(index, line + 1)
        c = load_line(index, line + 2)
        d = load_line(index, line + 3)
        store_transposed(index, line, a, b, c, d, 1)


@inline
def compare_key(index: Lines, key: int) -> tuple[Line, Line]:
    """The masks of the rows whose key is above this one, and of those whose key is equal."""
    above = fill_line(0)
    at_least = fill_line(-1)
    for digit in range(_N_DIGITS):
        value = (key >> (digit * _DIGIT_BITS)) & (_BASE - 1)
        line = digit * _LINES_PER_DIGIT + value
        digit_at_least = load_line(index, line)
        above = load_line(index, line + 1) | (digit_at_least & above)
        at_least = at_least & digit_at_least
    return above, at_least ^ (at_least & above)
