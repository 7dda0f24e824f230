"""Scanning a MessagePack message. It holds records one after another, or an array of them.

The arguments and results are as in `json_records.py`.
"""

import numpy as np

from streamforest.jit import as_int, inline, kernel_in_place
from streamforest.records.absence import UNPARSED, UNREADABLE
from streamforest.records.buffers import Bytes, byte_at, load_word
from streamforest.records.formats.bits import swap_bytes
from streamforest.records.formats.hashing import UNWANTED
from streamforest.records.scanner.cells import (
    MALFORMED,
    MAX_DEPTH,
    NO_OBJECT,
    NO_PROBLEM,
    TOO_DEEP,
    Cells,
    expand_in_caller,
    is_column,
    open_record,
    pop,
    push,
    store,
)
from streamforest.records.scanner.paths import find_element, find_member

_UNUSED, _NIL, _UNSIGNED, _SIGNED, _FLOAT32, _FLOAT64, _MAP, _ARRAY, _TEXT, _BINARY, _EXTENSION = range(11)


def _list_heads() -> list[tuple[int, int, int]]:
    """For each first byte: the kind of value, how many bytes of argument follow, and the argument if none do."""
    sizes = 1, 2, 4, 8
    return [
        *((_UNSIGNED, 0, number) for number in range(128)),
        *((_MAP, 0, count) for count in range(16)),
        *((_ARRAY, 0, count) for count in range(16)),
        *((_TEXT, 0, length) for length in range(32)),
        (_NIL, 0, 0),
        (_UNUSED, 0, 0),
        (_UNSIGNED, 0, False),
        (_UNSIGNED, 0, True),
        *((_BINARY, size, 0) for size in sizes[:3]),
        *((_EXTENSION, size, 0) for size in sizes[:3]),
        (_FLOAT32, 4, 0),
        (_FLOAT64, 8, 0),
        *((_UNSIGNED, size, 0) for size in sizes),
        *((_SIGNED, size, 0) for size in sizes),
        *((_EXTENSION, 0, length) for length in (*sizes, 16)),
        *((_TEXT, size, 0) for size in sizes[:3]),
        *((_ARRAY, size, 0) for size in sizes[1:3]),
        *((_MAP, size, 0) for size in sizes[1:3]),
        *((_SIGNED, 0, number) for number in range(-32, 0)),
    ]


_HEADS = np.array(_list_heads(), np.int8)


@kernel_in_place
def scan_messagepack(text: Bytes, length: int, origin: int, cells: Cells, first: int) -> tuple[int, int, int]:
    kind, n_records, place = _read_head(text, 0)
    is_array = kind == _ARRAY
    if not is_array:
        place = 0
    count = 0
    while count < n_records if is_array else (place < length or not count):
        place, problem = _scan_record(text, length, place, origin, cells, first + count)
        if problem:
            return place, problem, count
        count += 1
    return place, NO_PROBLEM if place == length else MALFORMED, count


@expand_in_caller
def _scan_record(text: Bytes, length: int, place: int, origin: int, cells: Cells, record: int) -> tuple[int, int]:
    """Each turn of the loop takes one key or value, or enters a container."""
    is_object = place < length and _read_head(text, place)[0] == _MAP
    node = open_record(cells, record)
    depth = 0
    # Of the innermost open container: its node, where it starts, and how many keys and values are left in it.
    parent, parent_start, n_left = UNWANTED, 0, 1
    is_in_map = False
    n_elements = 0
    while place < length:
        kind, argument, body = _read_head(text, place)
        end = body + (argument + (kind == _EXTENSION) if kind >= _TEXT else 0)
        if kind == _UNUSED or end > length:
            return place if kind == _UNUSED else length, MALFORMED
        is_key = is_in_map and n_left % 2 == 0
        if is_key:
            node = UNWANTED
        elif depth and not is_in_map:
            node = UNWANTED if parent == UNWANTED else find_element(cells.steps, parent, n_elements - n_left)
        n_left -= 1

        if kind in (_MAP, _ARRAY):
            if depth == MAX_DEPTH:
                return place, TOO_DEEP
            push(cells, depth, parent, parent_start, n_left)
            depth += 1
            parent, parent_start, n_left = node, place, 2 * argument if kind == _MAP else argument
            is_in_map = kind == _MAP
            n_elements = argument
        elif is_key and kind == _TEXT and parent != UNWANTED:
            node = find_member(cells.steps, parent, text, body, end)
        elif is_column(cells, node):
            store(cells, record, node, _as_number(kind, argument), origin + place, origin + end)
        place = end

        while depth and not n_left:
            if is_column(cells, parent):
                store(cells, record, parent, UNREADABLE, origin + parent_start, origin + place)
            depth -= 1
            parent, parent_start, n_left = pop(cells, depth)
            kind, n_elements, _ = _read_head(text, parent_start)
            is_in_map = kind == _MAP
            node = UNWANTED
        if not depth:
            return place, NO_PROBLEM if is_object else NO_OBJECT
    return length, MALFORMED


@inline
def _read_head(text: Bytes, place: int) -> tuple[int, int, int]:
    """The kind of value, its argument (a number's bits, a count or a length), and the place after that."""
    first = np.uint64(byte_at(text, place))
    kind = as_int(_HEADS[first, 0])
    size = as_int(_HEADS[first, 1])
    if not size:
        return kind, as_int(_HEADS[first, 2]), place + 1
    word = swap_bytes(load_word(text, place + 1))
    unused_bits = 64 - 8 * size
    argument = as_int(word) >> unused_bits if kind == _SIGNED else as_int(word >> np.uint64(unused_bits))
    return kind, argument, place + 1 + size


@inline
def _as_number(kind: int, argument: int) -> float:
    if kind == _UNSIGNED:
        return float(np.uint64(argument))
    if kind == _SIGNED:
        return float(argument)
    if kind >= _TEXT:
        return UNPARSED if kind == _TEXT else UNREADABLE
    if kind == _NIL:
        return np.nan
    bits = np.int64(argument)
    number = float(bits.view(np.float64)) if kind == _FLOAT64 else float(np.uint32(bits).view(np.float32))
    return np.nan if np.isnan(number) else number  # Or else a producer could spell one of the NaNs that are marks.
