"""Scanning a JSON message. It holds records one after another, an array of them, or Telegraf's batch.

`text` is a copy of the message that zeros follow, and `origin` is where the message lies in its batch's buffer.
"""

import numpy as np

from streamforest.jit import as_int, inline, kernel_in_place
from streamforest.records.absence import UNPARSED, UNREADABLE
from streamforest.records.buffers import Bytes, as_array, byte_at
from streamforest.records.formats.bits import WINDOW_BYTES, count_trailing_zeros, mark_different
from streamforest.records.formats.hashing import UNWANTED
from streamforest.records.scanner.cells import (
    KNOWN_KEYS,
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
from streamforest.records.scanner.json_tokens import (
    INVALID,
    QUOTE,
    read_number,
    read_word,
    skip_plain_text,
    skip_space,
    skip_string,
    unescape,
)
from streamforest.records.scanner.paths import find_element, find_member

BATCH_KEY = "metrics"  # The only member of Telegraf's batch.

_OPEN_OBJECT, _CLOSE_OBJECT, _OPEN_ARRAY, _CLOSE_ARRAY, _COMMA, _COLON = b"{}[],:"
_QUOTED_BATCH_KEY = as_array(f'"{BATCH_KEY}"'.encode())
_BYTE_ORDER_MARK = as_array("\ufeff".encode())
_DEPTH_IN_BATCH = 2
_NO_BATCH = -1  # In place of a problem: the object has another member.
_IN_OBJECT = -1  # In place of an element's index.


@kernel_in_place
def scan_json(
    text: Bytes, length: int, origin: int, cells: Cells, first: int, opens_batches: bool
) -> tuple[int, int, int]:
    """Fills rows from `first` on. Gives the place where it stopped, the problem, and the number of records."""
    start = skip_space(text, len(_BYTE_ORDER_MARK) if _has_at(text, 0, _BYTE_ORDER_MARK) else 0)
    is_array = byte_at(text, start) == _OPEN_ARRAY
    may_be_batch = opens_batches
    count = 0
    while True:
        is_batch = may_be_batch and _starts_as_batch(text, start)
        record_depth = _DEPTH_IN_BATCH if is_batch else as_int(is_array)
        end, problem, n_records = _scan_document(text, start, origin, cells, first + count, record_depth)
        if problem == _NO_BATCH:
            may_be_batch = False
            continue
        count += n_records
        if problem or end == length:
            return end, problem, count
        if is_array:
            return end, MALFORMED, count
        start = end
        may_be_batch = opens_batches


@inline
def _has_at(text: Bytes, place: int, expected: Bytes) -> bool:
    index = 0
    while index < len(expected) and byte_at(text, place + index) == expected[index]:
        index += 1
    return index == len(expected)


@inline
def _starts_as_batch(text: Bytes, place: int) -> bool:
    if byte_at(text, place) != _OPEN_OBJECT:
        return False
    place = skip_space(text, place + 1)
    if not _has_at(text, place, _QUOTED_BATCH_KEY):
        return False
    place += len(_QUOTED_BATCH_KEY)
    for byte in (_COLON, _OPEN_ARRAY, _OPEN_OBJECT):
        place = skip_space(text, place)
        if byte_at(text, place) != byte:
            return False
        place += 1
    return True


@expand_in_caller
def _scan_document(
    text: Bytes, place: int, origin: int, cells: Cells, first: int, record_depth: int
) -> tuple[int, int, int]:
    """One JSON value, whose records lie within `record_depth` containers. It stops past any space that follows.

    Each turn of the loop takes one value, or enters a container.
    """
    record = first - 1
    n_keys = 0  # In this record so far.
    has_only_objects = True
    node = UNWANTED
    depth = 0
    # Of the innermost open container: its node, where it starts, and the index of its next element.
    parent, parent_start, index = UNWANTED, 0, 0
    while True:
        if depth == record_depth:
            record += 1
            node = open_record(cells, record)
            n_keys = 0
            has_only_objects &= byte_at(text, place) == _OPEN_OBJECT
        elif index == _IN_OBJECT:
            end, node = _scan_key(text, place, origin, cells, parent, n_keys)
            if end == INVALID:
                return place, MALFORMED, 0
            place = skip_space(text, end)
            n_keys += 1
        else:
            node = UNWANTED if parent == UNWANTED else find_element(cells.steps, parent, index)
            index += 1

        byte = byte_at(text, place)
        if byte in (_OPEN_OBJECT, _OPEN_ARRAY):
            if depth == MAX_DEPTH:
                return place, TOO_DEEP, 0
            push(cells, depth, parent, parent_start, index)
            depth += 1
            parent, parent_start, index = node, place, _IN_OBJECT if byte == _OPEN_OBJECT else 0
            place = skip_space(text, place + 1)
            if byte_at(text, place) != _find_closer(index):
                continue
        else:
            end, number = _read_scalar(text, place, is_column(cells, node))
            if end == INVALID:
                return place, MALFORMED, 0
            if is_column(cells, node):
                store(cells, record, node, number, origin + place, origin + end)
            place = skip_space(text, end)

        while depth and byte_at(text, place) != _COMMA:
            if byte_at(text, place) != _find_closer(index):
                return place, MALFORMED, 0
            if is_column(cells, parent):
                store(cells, record, parent, UNREADABLE, origin + parent_start, origin + place + 1)
            depth -= 1
            parent, parent_start, index = pop(cells, depth)
            place = skip_space(text, place + 1)
        if not depth:
            return place, NO_PROBLEM if has_only_objects else NO_OBJECT, record + 1 - first
        if depth < record_depth:
            return place, _NO_BATCH, 0
        place = skip_space(text, place + 1)


@inline
def _find_closer(index: int) -> int:
    return _CLOSE_OBJECT if index == _IN_OBJECT else _CLOSE_ARRAY


@inline
def _scan_key(text: Bytes, place: int, origin: int, cells: Cells, parent: int, n_keys: int) -> tuple[int, int]:
    """The place after its colon, or INVALID, and its node.

    Most records have the same keys in the same order. So it is first compared with the last that came at its turn.
    """
    known = cells.known_keys[np.uint64(n_keys % KNOWN_KEYS)]
    if known["length"] and known["parent"] == parent:
        differences = mark_different(text, place, cells.data, known["start"])
        if count_trailing_zeros(differences) >= known["length"]:
            return place + known["length"], known["node"]
    end, node = _read_key(text, place, cells, parent)
    if place < end <= place + WINDOW_BYTES <= len(cells.data) - origin:
        known["parent"] = parent
        known["start"] = origin + place
        known["length"] = end - place
        known["node"] = node
    return end, node


@inline
def _read_key(text: Bytes, place: int, cells: Cells, parent: int) -> tuple[int, int]:
    if byte_at(text, place) != QUOTE:
        return INVALID, UNWANTED
    key = text
    start = place + 1
    end = skip_plain_text(text, start)
    after = end + 1
    if byte_at(text, end) != QUOTE:
        after = skip_string(text, place)
        if after == INVALID:
            return INVALID, UNWANTED
        key = cells.plain_key
        start, end = 0, unescape(text, start, after - 1, key)
    node = UNWANTED if parent == UNWANTED else find_member(cells.steps, parent, key, start, end)
    colon = skip_space(text, after)
    if byte_at(text, colon) != _COLON:
        return INVALID, UNWANTED
    return colon + 1, node


@inline
def _read_scalar(text: Bytes, place: int, is_wanted: bool) -> tuple[int, float]:
    """The place after it, or INVALID. Then, if it is wanted, the number that it stands for or UNPARSED."""
    if byte_at(text, place) == QUOTE:
        end = skip_string(text, place)
        if not is_wanted:
            return end, UNPARSED
        number_end, number = read_number(text, place + 1, True)
        return end, number if number_end == end - 1 else UNPARSED
    end, number = read_number(text, place, is_wanted)
    return read_word(text, place) if end == INVALID else (end, number)
