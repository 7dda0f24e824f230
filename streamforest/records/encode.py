"""Turning columns of scores into one encoded result for each record."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import chain, repeat
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamforest.jit import as_int, kernel_in_place
from streamforest.job import Format
from streamforest.records.batch import Spans
from streamforest.records.buffers import Bytes, as_array, copy_bytes
from streamforest.records.formats.bits import WINDOW_BYTES, count_trailing_zeros, mark_between
from streamforest.records.ids import Ids
from streamforest.records.number_lists import spell_lists

_JSON = msgspec.json.Encoder()
_JSON_DECODER = msgspec.json.Decoder()
_MSGPACK = msgspec.msgpack.Encoder()
_BOOLEAN_LINES = np.array([b"false\n", b"true\n"])
_NEWLINE = ord("\n")
_MSGPACK_INTEGERS = range(-(2**63), 2**64)


@dataclass(slots=True)
class Constant:
    """A member that is the same in every result."""

    value: Any

    def __iter__(self) -> Iterator[Any]:
        return repeat(self.value)


@dataclass(slots=True)
class Sparse:
    """A member that only some results have."""

    by_row: Mapping[int, Any]
    n_rows: int

    def __iter__(self) -> Iterator[Any]:
        return map(self.by_row.get, range(self.n_rows), repeat(msgspec.UNSET))


@dataclass(slots=True)
class Encoded:
    """A member that is JSON already."""

    lines: bytes  # One for each result.

    @classmethod
    def of_objects(cls, keys: Sequence[str], columns: Sequence[Sequence[Any]]) -> "Encoded":
        """A value that is UNSET is left out."""
        return cls(_JSON.encode_lines(map(define_object(tuple(keys)), *columns)))

    def __iter__(self) -> Iterator[Any]:
        return iter(_JSON_DECODER.decode_lines(self.lines))


@dataclass(slots=True)
class Codes:
    """A member that is a boolean, or a list of small whole numbers. Its JSON is looked up, which is quicker."""

    array: NDArray[Any]  # (n_rows,) of booleans, or (n_rows, length) of numbers from 0 on.

    def __iter__(self) -> Iterator[Any]:
        values: list[Any] = self.array.tolist()
        return iter(values)

    def spell(self) -> bytes | memoryview:
        """A line for each result."""
        if self.array.ndim == 2:
            return spell_lists(self.array)
        return _BOOLEAN_LINES.take(self.array).tobytes().replace(b"\0", b"")  # NumPy pads short texts with zeros.


Column = list[Any] | Constant | Sparse | Encoded | Codes


@dataclass(slots=True)
class ResultColumns:
    """Results that have the same members. Each starts with its `id`."""

    ids: Ids
    members: Mapping[str, Column]

    def __iter__(self) -> Iterator[msgspec.Struct]:
        return map(_result_type(("id", *self.members)), self.ids, *self.members.values())


@cache
def define_object(keys: tuple[str, ...]) -> Any:
    """A struct that is written with these keys, whatever text they are."""
    members = [(f"value{index}", Any, msgspec.field(name=key)) for index, key in enumerate(keys)]
    return msgspec.defstruct("Object", members, gc=False)


def encode_results(parts: Sequence[ResultColumns], format: Format) -> Spans:
    """With JSON, the buffer is JSON Lines."""
    if format == "msgpack":
        return encode_objects(parts, format)
    spliced = [_encode_json(part) for part in parts]
    lengths = np.concatenate([np.empty(0, np.int64), *(lengths for _, lengths in spliced)])
    return Spans.of_lines(b"".join([lines.data for lines, _ in spliced]), np.cumsum(lengths) - 1)


def encode_objects(groups: Sequence[Iterable[Any]], format: Format) -> Spans:
    """Of each group's objects, which may be gone through twice."""
    encoder = _MSGPACK if format == "msgpack" else _JSON
    try:
        return Spans.of(list(map(encoder.encode, chain(*groups))))
    except OverflowError:
        objects = _spell_big_integers(msgspec.to_builtins(list(chain(*groups))))
        return Spans.of(list(map(encoder.encode, objects)))


def _spell_big_integers(value: Any) -> Any:
    """As text, where a kept one is too big for MessagePack."""
    if isinstance(value, dict):
        return {key: _spell_big_integers(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_spell_big_integers, value))
    return str(value) if isinstance(value, int) and value not in _MSGPACK_INTEGERS else value


@cache
def _result_type(names: tuple[str, ...]) -> type[msgspec.Struct]:
    return msgspec.defstruct("Result", names, gc=False)


def _encode_json(results: ResultColumns) -> tuple[NDArray[np.uint8], NDArray[np.int64]]:
    """Encodes each column at once, and splices the results from them: over twice as fast as an object for each.

    Blocks of two kinds take turns: one line that all results share, and a line for each result. JSON escapes every
    newline within a value.
    """
    blocks: list[bytes | memoryview] = [b'{"id":"\n', results.ids.spell()]
    shared = b'"'
    for name, column in results.members.items():
        key = b',"%s":' % name.encode()
        if isinstance(column, Constant):
            shared += key + _JSON.encode(column.value)
            continue
        if isinstance(column, Sparse):
            blocks += [shared + b"\n", _encode_sparse(key, column)]
        elif isinstance(column, Codes):
            blocks += [shared + key + b"\n", column.spell()]
        elif isinstance(column, Encoded):
            blocks += [shared + key + b"\n", column.lines]
        else:
            blocks += [shared + key + b"\n", _JSON.encode_lines(column)]
        shared = b""
    blocks.append(shared + b"}\n")

    n_rows = len(results.ids)
    sizes = np.fromiter(map(len, blocks), np.int64, len(blocks))
    text = as_array(b"".join([*blocks, bytes(WINDOW_BYTES)]))
    lines = np.empty(len(text) + n_rows * int(sizes[::2].sum()), np.uint8)
    lengths = np.empty(n_rows, np.int64)
    size = _splice(text, sizes.cumsum() - sizes, lines, lengths)
    return lines[:size], lengths


def _encode_sparse(key: bytes, column: Sparse) -> bytes:
    lines = [b"\n"] * column.n_rows
    for row, value in column.by_row.items():
        lines[row] = key + _JSON.encode(value) + b"\n"
    return b"".join(lines)


@kernel_in_place
def _splice(text: Bytes, starts: NDArray[np.int64], lines: Bytes, lengths: NDArray[np.int64]) -> int:
    """Writes a line for each result, and its length. Gives the size of all. `starts` are the blocks', and move on.

    Whole windows are copied, so both `text` and `lines` have one to spare.
    """
    size = 0
    for row in range(len(lengths)):
        size_before = size
        for block in range(len(starts)):
            place = starts[block]
            length = WINDOW_BYTES
            while length == WINDOW_BYTES:
                copy_bytes(lines, size, text, place, WINDOW_BYTES)
                newlines = mark_between(text, place, _NEWLINE, _NEWLINE)
                length = as_int(count_trailing_zeros(newlines | 1 << WINDOW_BYTES))
                place += length
                size += length
            if block % 2:
                starts[block] = place + 1
        lines[size] = _NEWLINE
        size += 1
        lengths[row] = size - size_before
    return size
