"""Finding the parts of Influx line protocol: `measurement,tag=value field=1.5,other="text" timestamp`.

Every read is checked against the end of its message. Values are only located here, so an unwanted one costs little.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamforest.jit import as_int, inline, kernel_in_place
from streamforest.records.buffers import Bytes
from streamforest.records.formats.bits import WINDOW_BYTES, count_ones, count_trailing_zeros, mark_between
from streamforest.records.formats.hashing import EMPTY_HASH, UNWANTED, add_byte, find_column, mix

# What a hit is.
MEASUREMENT = 0
TAG = 1
FIELD = 2

# A line's problem, as a place in PROBLEMS.
_FINE, _NO_MEASUREMENT, _BAD_TAG, _BAD_FIELD, _OPEN_STRING, _BAD_TIME = range(6)
PROBLEMS = (
    "",
    "a line has no measurement",
    "a tag is not key=value",
    "a field is not key=value",
    "a string has no closing quote",
    "a timestamp is not 1 to 19 digits",
)

LINE = np.dtype([("message", "i8"), ("series", "u8"), ("timestamp", "f8"), ("problem", "i8")])
HIT = np.dtype([("line", "i8"), ("column", "i4"), ("kind", "i4"), ("key_start", "i8"), ("start", "i8"), ("end", "i8")])

_TAB, _NEWLINE, _RETURN, _SPACE, _QUOTE, _HASH_SIGN, _COMMA, _DOT, _ZERO, _NINE, _EQUALS, _BACKSLASH = (
    b'\t\n\r "#,.09=\\'
)
_TIMESTAMP_DIGITS = 19


def scan(
    data: Bytes, starts: NDArray[np.int64], lengths: NDArray[np.int64], slots: NDArray[Any], *, wants_all: bool = False
) -> tuple[NDArray[Any], NDArray[Any]]:
    """A LINE for each that is no comment, with NaN for no timestamp, and a HIT for each wanted value of the good ones.

    Every measurement is a hit.
    """
    most_lines, most_pairs = _count_separators(data, starts, lengths)
    lines = np.empty(most_lines, LINE)
    hits = np.empty(most_lines + most_pairs, HIT)
    n_lines, n_hits = _scan(data, starts, lengths, slots, wants_all, lines, hits)
    return lines[:n_lines], hits[:n_hits]


@kernel_in_place
def _count_separators(data: Bytes, starts: NDArray[np.int64], lengths: NDArray[np.int64]) -> tuple[int, int]:
    """Or more. A message's last window may reach into what follows it."""
    n_lines = len(starts)
    n_pairs = 0
    for message in range(len(starts)):
        place = starts[message]
        end = place + lengths[message]
        while place < min(end, len(data) - WINDOW_BYTES):
            n_lines += count_ones(mark_between(data, place, _NEWLINE, _NEWLINE))
            n_pairs += count_ones(mark_between(data, place, _EQUALS, _EQUALS))
            place += WINDOW_BYTES
        for rest in range(place, end):
            n_lines += data[rest] == _NEWLINE
            n_pairs += data[rest] == _EQUALS
    return n_lines, n_pairs


@kernel_in_place
def _scan(
    data: Bytes,
    starts: NDArray[np.int64],
    lengths: NDArray[np.int64],
    slots: NDArray[Any],
    wants_all: bool,
    lines: NDArray[Any],
    hits: NDArray[Any],
) -> tuple[int, int]:
    n_lines = 0
    n_hits = 0
    for message in range(len(starts)):
        text = data[: starts[message] + lengths[message]]
        place = _skip_blanks(text, starts[message])
        while place < len(text):
            if _at(text, place) != _NEWLINE and _at(text, place) != _HASH_SIGN:
                line = lines[n_lines]
                line["message"] = message
                line["timestamp"] = np.nan
                place, last_hit, line["problem"] = _scan_line(text, place, slots, wants_all, line, hits, n_hits)
                if line["problem"] == _FINE:
                    for hit in range(n_hits, last_hit):
                        hits[hit]["line"] = n_lines
                    n_hits = last_hit
                n_lines += 1
            while _at(text, place) != _NEWLINE:
                place += 1
            place = _skip_blanks(text, place + 1)
    return n_lines, n_hits


@inline
def _scan_line(
    text: Bytes, start: int, slots: NDArray[Any], wants_all: bool, line: Any, hits: NDArray[Any], n_hits: int
) -> tuple[int, int, int]:
    """Where it stopped, the new number of hits, and the problem."""
    place, measurement = _scan_name(text, start, EMPTY_HASH, False)
    line["series"] = mix(measurement)
    if place == start:
        return place, n_hits, _NO_MEASUREMENT
    _note(hits[n_hits], UNWANTED, MEASUREMENT, start, start, place)
    n_hits += 1

    while _at(text, place) == _COMMA:
        key_start = place + 1
        key_end, key = _scan_name(text, key_start, EMPTY_HASH, True)
        if key_end == key_start or _at(text, key_end) != _EQUALS:
            return key_end, n_hits, _BAD_TAG
        place, pair = _scan_name(text, key_end + 1, mix(key), False)
        line["series"] += mix(pair)  # A sum, since tags may come in any order.
        column = find_column(slots, key)
        if wants_all or column != UNWANTED:
            _note(hits[n_hits], column, TAG, key_start, key_end + 1, place)
            n_hits += 1

    prefix = add_byte(measurement, _DOT)
    key_start = _skip_blanks(text, place)
    while True:
        key_end, key = _scan_name(text, key_start, prefix, True)
        if key_end == key_start or _at(text, key_end) != _EQUALS:
            return key_end, n_hits, _BAD_FIELD
        is_string = _at(text, key_end + 1) == _QUOTE
        place = _skip_string(text, key_end + 1) if is_string else _skip_word(text, key_end + 1)
        if place == key_end + 1:
            return place, n_hits, _OPEN_STRING if is_string else _BAD_FIELD
        column = find_column(slots, key)
        if wants_all or column != UNWANTED:
            _note(hits[n_hits], column, FIELD, key_start, key_end + 1, place)
            n_hits += 1
        if _at(text, place) != _COMMA:
            break
        key_start = place + 1
    if _at(text, place) > _SPACE:
        return place, n_hits, _BAD_FIELD
    place, problem = _scan_timestamp(text, _skip_blanks(text, place), line)
    return place, n_hits, problem


@inline
def _scan_timestamp(text: Bytes, start: int, line: Any) -> tuple[int, int]:
    place = start
    timestamp = np.uint64(0)
    while _ZERO <= _at(text, place) <= _NINE and place - start < _TIMESTAMP_DIGITS:
        timestamp = timestamp * np.uint64(10) + np.uint64(_at(text, place) - _ZERO)
        place += 1
    if place > start:
        line["timestamp"] = timestamp
    place = _skip_blanks(text, place)
    return place, _FINE if _at(text, place) == _NEWLINE else _BAD_TIME


@inline
def _scan_name(text: Bytes, place: int, hashed: np.uint64, is_key: bool) -> tuple[int, np.uint64]:
    """Where it ends, and `hashed` with its unescaped bytes added. Any other backslash is itself, as in `C:\\Users`."""
    while True:
        byte = _at(text, place)
        if byte <= _COMMA:
            if byte in (_COMMA, _SPACE, _NEWLINE):
                return place, hashed
        elif byte == _EQUALS and is_key:
            return place, hashed
        elif byte == _BACKSLASH and _at(text, place + 1) in (_COMMA, _SPACE, _EQUALS):
            place += 1
            byte = _at(text, place)
        hashed = add_byte(hashed, byte)
        place += 1


@inline
def _skip_string(text: Bytes, start: int) -> int:
    """To after its closing quote, or nowhere if it has none. It may hold line breaks."""
    place = start + 1
    while place < len(text):
        if _at(text, place) == _QUOTE:
            return place + 1
        place += 2 if _at(text, place) == _BACKSLASH else 1
    return start


@inline
def _skip_word(text: Bytes, place: int) -> int:
    if place + WINDOW_BYTES <= len(text):
        stops = mark_between(text, place, 0, _SPACE) | mark_between(text, place, _COMMA, _COMMA)
        if stops:
            return place + as_int(count_trailing_zeros(stops))
    while _at(text, place) > _SPACE and _at(text, place) != _COMMA:
        place += 1
    return place


@inline
def _skip_blanks(text: Bytes, place: int) -> int:
    while _at(text, place) in (_SPACE, _TAB, _RETURN):
        place += 1
    return place


@inline
def _at(text: Bytes, place: int) -> Any:
    """Past its end, a message reads as line breaks."""
    return np.int64(text[np.uint64(place)]) if place < len(text) else _NEWLINE


@inline
def _note(hit: Any, column: int, kind: int, key_start: int, start: int, end: int) -> None:
    hit["column"] = column
    hit["kind"] = kind
    hit["key_start"] = key_start
    hit["start"] = start
    hit["end"] = end
