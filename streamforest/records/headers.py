"""A Kafka record's headers, as they lie on the wire: their count, then each name and value after its length."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamforest.jit import inline, kernel
from streamforest.records.batch import NULL, Spans
from streamforest.records.buffers import Bytes, as_array, byte_at
from streamforest.records.varints import read_varint, varint_size, write_varint

SCHEMA_HEADER = b"__value_schema_id"
MAX_PASSED_BYTES = 8 * 1024  # Of one record's headers, so that they cannot make its result too large to send.
_COUNT_BYTES = 2  # Enough for as many headers as fit in that.
_DAMAGED = -1
_ANY_ENDING = ord("*")
_CAPITAL_A, _CAPITAL_Z, _SMALL_A = b"AZa"

# They tell how to read the input's value, so a result's reader would be misled. The key's are still true.
_OF_THE_VALUE = [
    SCHEMA_HEADER,
    b"apicurio.value.*",
    b"value.schema.*",
    b"content-*",
    b"content_type",
    b"contenttype",
    *(b"__typeid__", b"__contenttypeid__", b"__keytypeid__"),  # Spring's.
    *(b"ce_specversion", b"ce_type", b"ce_datacontenttype", b"ce_dataschema"),  # They make a record a CloudEvent.
]


class Patterns(NamedTuple):
    """Names in lower case. One that ends with * stands for all that start so."""

    letters: Bytes
    ends: NDArray[np.int64]

    @classmethod
    def of(cls, names: list[bytes]) -> "Patterns":
        return cls(as_array(b"".join(names)), np.cumsum(list(map(len, names))))


VALUE_HEADERS = Patterns.of(_OF_THE_VALUE)


def read_headers(raw: bytes) -> dict[bytes, bytes | None]:
    """Of headers with the same name the last one counts, as in Kafka's clients. Damaged headers count as none."""
    data = as_array(raw)
    headers = {}
    count, position = _read_count(data)
    for _ in range(count):
        name_start, name_end, value_length, position = _locate(data, position, len(data))
        if position == _DAMAGED:
            return {}
        headers[raw[name_start:name_end]] = None if value_length == NULL else raw[position - value_length : position]
    return headers


def pass_on(headers: Spans | None, left_out: Patterns) -> Spans | None:
    """Each record's headers but those, as far as they fit, or NULL. None if no record has any."""
    if headers is None or headers.lengths.max(initial=0) <= 1:  # One byte is a count of zero.
        return None
    data, starts, lengths = _pass_on(as_array(headers.data), headers.starts.copy(), headers.lengths.copy(), left_out)
    return Spans(data.tobytes(), starts, lengths)


def add_headers(headers: Mapping[str, str], earlier: bytes | None = None) -> bytes:
    """After the earlier ones, which `pass_on` has given."""
    earlier = earlier or _spell_varint(0)
    count, position = _read_count(as_array(earlier))
    parts = [text.encode(errors="replace") for header in headers.items() for text in header]
    own = [_spell_varint(len(part)) + part for part in parts]
    return b"".join([_spell_varint(count + len(headers)), earlier[position:], *own])


def _spell_varint(value: int) -> bytes:
    return _make_varint(value).tobytes()


@kernel
def _make_varint(value: int) -> Bytes:
    encoded = np.empty(varint_size(value), np.uint8)
    write_varint(encoded, 0, value)
    return encoded


@kernel
def _read_count(data: Bytes) -> tuple[int, int]:
    return read_varint(data, 0, len(data))


@kernel
def _locate(data: Bytes, position: int, end: int) -> tuple[int, int, int, int]:
    """A header's name's start and end, its value's length, and where it ends: at _DAMAGED, if not before `end`."""
    name_length, name_start = read_varint(data, position, end)
    if not 0 <= name_length < end - name_start:
        return 0, 0, 0, _DAMAGED
    value_length, value_start = read_varint(data, name_start + name_length, end)
    if value_length < NULL or max(value_length, 0) > end - value_start:
        return 0, 0, 0, _DAMAGED
    return name_start, name_start + name_length, value_length, value_start + max(value_length, 0)


@kernel
def _pass_on(
    data: Bytes, starts: NDArray[np.int64], lengths: NDArray[np.int64], left_out: Patterns
) -> tuple[Bytes, NDArray[np.int64], NDArray[np.int64]]:
    """`starts` and `lengths` are overwritten with those of the new buffer."""
    passed = np.zeros((np.maximum(lengths, 0) + _COUNT_BYTES).sum(), np.uint8)
    size = 0
    for row in range(len(starts)):
        first = size + _COUNT_BYTES
        count, last = _copy_passed(data, starts[row], starts[row] + lengths[row], left_out, passed, first)
        starts[row] = first - varint_size(count)
        lengths[row] = last - starts[row] if count else NULL
        if count:
            write_varint(passed, starts[row], count)
            size = last
    return passed[:size], starts, lengths


@inline
def _copy_passed(data: Bytes, start: int, end: int, left_out: Patterns, passed: Bytes, first: int) -> tuple[int, int]:
    """Of one record, to `first` and on. Gives their number, which is 0 if any is damaged, and where they end."""
    n_headers, position = read_varint(data, start, end)
    count = 0
    last = first
    for _ in range(n_headers):
        name_start, name_end, _, header_end = _locate(data, position, end)
        if header_end == _DAMAGED:
            return 0, first
        length = header_end - position
        if last - first + length <= MAX_PASSED_BYTES and not _matches_any(data, name_start, name_end, left_out):
            for index in range(length):
                passed[np.uint64(last + index)] = data[np.uint64(position + index)]
            last += length
            count += 1
        position = header_end
    return count, last


@inline
def _matches_any(data: Bytes, start: int, end: int, patterns: Patterns) -> bool:
    pattern_start = 0
    for index in range(len(patterns.ends)):
        if _matches(data, start, end, patterns.letters, pattern_start, patterns.ends[index]):
            return True
        pattern_start = patterns.ends[index]
    return False


@inline
def _matches(data: Bytes, start: int, end: int, letters: Bytes, pattern_start: int, pattern_end: int) -> bool:
    for index in range(pattern_end - pattern_start):
        wanted = byte_at(letters, pattern_start + index)
        if wanted == _ANY_ENDING:
            return True
        if start + index == end or _in_lower_case(byte_at(data, start + index)) != wanted:
            return False
    return end - start == pattern_end - pattern_start


@inline
def _in_lower_case(letter: int) -> int:
    return letter - _CAPITAL_A + _SMALL_A if _CAPITAL_A <= letter <= _CAPITAL_Z else letter
