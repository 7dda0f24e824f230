"""JSON's strings, numbers and words.

Zeros follow the text, and no token can hold one, so nothing here looks for the text's end. Each `skip_` function takes
the place where a token starts, and gives the place after it, or INVALID.
"""

import numpy as np

from streamforest.jit import as_int, inline, kernel_in_place
from streamforest.records.absence import UNPARSED
from streamforest.records.buffers import Bytes, byte_at, load_word
from streamforest.records.formats.bits import WINDOW_BYTES, count_trailing_zeros, mark_between
from streamforest.records.formats.floats import MAX_DIGITS, make_float

INVALID = -1
QUOTE = ord('"')

_TAB, _NEWLINE, _RETURN, _SPACE, _PLUS, _MINUS, _DOT, _ZERO, _NINE, _BACKSLASH, _E, _U = b"\t\n\r +-.09\\eu"
_LOWER_CASE = 0x20  # The bit.
_MAX_EXPONENT_DIGITS = 4  # Longer ones are left to the slower reader.
_POWERS_OF_TEN = np.array([10**power for power in range(9)], np.uint64)
_SIGNS = np.array([1.0, -1.0])

# Many producers write NaN and Infinity, which are not strictly JSON.
_WORDS = {b"null": np.nan, b"true": 1.0, b"false": 0.0, b"NaN": np.nan, b"Infinity": np.inf, b"-Infinity": -np.inf}
_WORD_SPELLINGS = np.array([list(word.ljust(max(map(len, _WORDS)) + 1, b"\0")) for word in _WORDS], np.uint8)
_WORD_NUMBERS = np.array(list(_WORDS.values()))

_ESCAPED = np.zeros(256, np.uint8)  # What each letter stands for after a backslash, or 0.
_ESCAPED[list(b'"\\/bfnrt')] = list(b'"\\/\b\f\n\r\t')
_HEX_DIGITS = np.full(256, INVALID, np.int64)
_HEX_DIGITS[list(b"0123456789abcdefABCDEF")] = [*range(16), *range(10, 16)]
_UNICODE_ESCAPE_BYTES = len(r"\u00e9")


@inline
def skip_space(text: Bytes, place: int) -> int:
    byte = byte_at(text, place)
    while byte <= _SPACE and byte in (_SPACE, _NEWLINE, _RETURN, _TAB):
        place += 1
        byte = byte_at(text, place)
    return place


@inline
def skip_plain_text(text: Bytes, place: int) -> int:
    """To the next quote, backslash or control character."""
    while True:
        stops = mark_between(text, place, QUOTE, QUOTE) | mark_between(text, place, _BACKSLASH, _BACKSLASH)
        stops |= mark_between(text, place, 0, _SPACE - 1)
        if stops:
            return place + as_int(count_trailing_zeros(stops))
        place += WINDOW_BYTES


@inline
def skip_string(text: Bytes, place: int) -> int:
    place = skip_plain_text(text, place + 1)
    while byte_at(text, place) == _BACKSLASH:
        if _ESCAPED[byte_at(text, place + 1)]:
            place += 2
        elif _read_unicode_escape(text, place) != INVALID:
            place += _UNICODE_ESCAPE_BYTES
        else:
            return INVALID
        place = skip_plain_text(text, place)
    return place + 1 if byte_at(text, place) == QUOTE else INVALID


@kernel_in_place
def _read_unicode_escape(text: Bytes, place: int) -> int:
    if text[place] != _BACKSLASH or text[place + 1] != _U:
        return INVALID
    code = 0
    for index in range(2, _UNICODE_ESCAPE_BYTES):
        digit = _HEX_DIGITS[text[place + index]]
        if digit == INVALID:
            return INVALID
        code = 16 * code + digit
    return code


@kernel_in_place
def unescape(text: Bytes, start: int, end: int, plain: Bytes) -> int:
    """Writes the inside of a valid string as UTF-8, and gives its length."""
    size = 0
    place = start
    while place < end:
        if text[place] != _BACKSLASH:
            plain[size] = text[place]
            size += 1
            place += 1
        elif text[place + 1] != _U:
            plain[size] = _ESCAPED[text[place + 1]]
            size += 1
            place += 2
        else:
            code = _read_unicode_escape(text, place)
            place += _UNICODE_ESCAPE_BYTES
            low = _read_unicode_escape(text, place)
            if 0xD800 <= code < 0xDC00 <= low < 0xE000:  # A surrogate pair.
                code = 0x10000 + ((code - 0xD800) << 10) + (low - 0xDC00)
                place += _UNICODE_ESCAPE_BYTES
            size = _write_utf8(code, plain, size)
    return size


@inline
def _write_utf8(code: int, plain: Bytes, size: int) -> int:
    n_following = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000)
    plain[size] = (0, 0xC0, 0xE0, 0xF0)[n_following] | code >> 6 * n_following
    for index in range(1, n_following + 1):
        plain[size + index] = 0x80 | (code >> 6 * (n_following - index)) & 0x3F
    return size + n_following + 1


@kernel_in_place
def read_word(text: Bytes, place: int) -> tuple[int, float]:
    """The place after it, or INVALID, and what it counts as."""
    for word in range(len(_WORD_NUMBERS)):
        length = 0
        while _WORD_SPELLINGS[word, length] and text[place + length] == _WORD_SPELLINGS[word, length]:
            length += 1
        if not _WORD_SPELLINGS[word, length]:
            return place + length, _WORD_NUMBERS[word]
    return INVALID, np.nan


@inline
def read_number(text: Bytes, start: int, is_wanted: bool) -> tuple[int, float]:
    """The place after it, or INVALID. Then, if it is wanted, its value or UNPARSED."""
    # One look at the digits serves both sides of the dot, and no branch depends on the sign or on how many they are.
    others = ~mark_between(text, start, _ZERO, _NINE)
    is_negative = byte_at(text, start) == _MINUS
    first = start + is_negative
    others &= ~as_int(is_negative)
    dot = _end_digits(text, start, others)
    if dot == first or ((byte_at(text, first) == _ZERO) & (dot > first + 1)):
        return INVALID, np.nan
    end = dot
    if byte_at(text, dot) == _DOT:
        is_in_window = dot < start + WINDOW_BYTES
        end = _end_digits(text, start, others & (others - 1)) if is_in_window else _skip_digits(text, dot + 1)
        if end == dot + 1:
            return INVALID, np.nan
    last = end
    power = 0
    if byte_at(text, end) | _LOWER_CASE == _E:
        end, power = _read_exponent(text, end + 1)
    if not is_wanted:
        return end, np.nan

    n_decimals = max(last - dot - 1, 0)
    if dot - first + n_decimals > MAX_DIGITS and _count_significant(text, first, last) > MAX_DIGITS:
        return end, UNPARSED
    digits = _append_digits(np.uint64(0), text, first, dot)
    if n_decimals:
        digits = _append_digits(digits, text, dot + 1, last)
    number = make_float(digits, power - n_decimals)
    if np.isnan(number):
        return end, UNPARSED
    return end, number * _SIGNS[np.uint64(is_negative)]


@inline
def _end_digits(text: Bytes, start: int, others: int) -> int:
    """`others` marks what ends them, in the window from `start`."""
    length = as_int(count_trailing_zeros(others))
    return start + length if length < WINDOW_BYTES else _skip_digits(text, start + WINDOW_BYTES)


@inline
def _skip_digits(text: Bytes, place: int) -> int:
    while _ZERO <= byte_at(text, place) <= _NINE:
        place += 1
    return place


@inline
def _read_exponent(text: Bytes, place: int) -> tuple[int, int]:
    sign = byte_at(text, place)
    first = place + (sign in (_PLUS, _MINUS))
    end = _skip_digits(text, first)
    if end == first:
        return INVALID, 0
    if end - first > _MAX_EXPONENT_DIGITS:
        return end, 1 << 40  # Past what `make_float` takes, however many decimals there are.
    power = as_int(_append_digits(np.uint64(0), text, first, end))
    return end, -power if sign == _MINUS else power


@inline
def _count_significant(text: Bytes, first: int, last: int) -> int:
    """Or one more."""
    while first < last and byte_at(text, first) in (_ZERO, _DOT):
        first += 1
    return last - first


@inline
def _append_digits(digits: np.uint64, text: Bytes, start: int, end: int) -> np.uint64:
    """There is at least one."""
    while end - start > 8:
        digits = digits * _POWERS_OF_TEN[8] + _read_eight_digits(load_word(text, start))
        start += 8
    with_leading_zeros = load_word(text, start) << np.uint64(8 * (8 - (end - start)))
    appended: np.uint64 = digits * _POWERS_OF_TEN[np.uint64(end - start)] + _read_eight_digits(with_leading_zeros)
    return appended


@inline
def _read_eight_digits(word: np.uint64) -> np.uint64:
    """Each multiplication joins neighbours: digits into pairs, those into fours, and those into the number."""
    pairs = ((word & np.uint64(0x0F0F0F0F0F0F0F0F)) * np.uint64(10 << 8 | 1)) >> np.uint64(8)
    fours = ((pairs & np.uint64(0x00FF00FF00FF00FF)) * np.uint64(100 << 16 | 1)) >> np.uint64(16)
    return ((fours & np.uint64(0x0000FFFF0000FFFF)) * np.uint64(10_000 << 32 | 1)) >> np.uint64(32)
