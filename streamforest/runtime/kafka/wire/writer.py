"""Writes columns of keys and values as v2 record batches."""

import struct
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from crc32c import crc32c
from numpy.typing import NDArray

from streamforest.jit import inline, kernel
from streamforest.records.batch import NULL, Spans
from streamforest.records.buffers import Bytes, as_array, copy_bytes
from streamforest.records.varints import varint_size, write_varint
from streamforest.runtime.kafka.wire.compression import NONE, compress
from streamforest.runtime.kafka.wire.layout import (
    ATTRIBUTES,
    CHECKSUM,
    HEADER_BYTES,
    LEADER_EPOCH,
    PRODUCER_ID,
    VERSION,
)

# The most that a batch of one record takes beyond its key, value and headers: three lengths and four single bytes.
MAX_OVERHEAD_BYTES = HEADER_BYTES + 3 * 5 + 4

_HEADER = struct.Struct(">qiibIhiqqqhii")
_PRODUCER = struct.Struct(">qhi")
_UNSET = -1
_ZERO_FIELDS_BYTES = 2  # A record's attributes and its timestamp delta are one zero byte each.


class Column(NamedTuple):
    """Spans as kernels take them."""

    data: Bytes
    starts: NDArray[np.int64]
    lengths: NDArray[np.int64]

    @classmethod
    def of(cls, spans: Spans, count: int) -> "Column":
        data, starts, lengths = spans
        column = cls(as_array(data), np.ascontiguousarray(starts, np.int64), np.ascontiguousarray(lengths, np.int64))
        if not len(starts) == len(lengths) == count or not _lies_inside(column):
            raise ValueError(f"expected {count} spans that lie inside their buffer")
        return column


class Records(NamedTuple):
    keys: Column
    values: Column
    headers: Column  # As they lie on the wire, or NULL for none.

    @classmethod
    def of(cls, keys: Spans, values: Spans, headers: Spans | None = None) -> "Records":
        count = len(values.starts)
        return cls(Column.of(keys, count), Column.of(values, count), Column.of(headers or Spans.nulls(count), count))


class RecordBatch(NamedTuple):
    """A batch that is whole but for its producer's identity and its checksum, which `seal` adds."""

    data: bytearray
    records: int

    def seal(self, producer_id: int, producer_epoch: int, base_sequence: int) -> None:
        _PRODUCER.pack_into(self.data, PRODUCER_ID, producer_id, producer_epoch, base_sequence)
        struct.pack_into(">I", self.data, CHECKSUM, crc32c(memoryview(self.data)[ATTRIBUTES:]))


def write_batches(
    records: Records, rows: NDArray[np.intp], max_bytes: int, codec: int, timestamp: int
) -> Iterator[RecordBatch]:
    """The given rows, in order, in batches of at most `max_bytes`. A record too large for that gets its own batch."""
    while len(rows):
        count, size = _measure(records, rows, max_bytes)
        data = bytearray(size)
        _write_records(records, rows[:count], as_array(data))
        attributes = NONE if codec == NONE else _compress_if_smaller(data, codec)
        _write_header(data, attributes, count, timestamp)
        yield RecordBatch(data, count)
        rows = rows[count:]


def _write_header(data: bytearray, attributes: int, count: int, timestamp: int) -> None:
    fields = {
        "base offset": 0,
        "length": len(data) - LEADER_EPOCH,
        "leader epoch": _UNSET,
        "magic": VERSION,
        "checksum": 0,
        "attributes": attributes,
        "last offset delta": count - 1,
        "base timestamp": timestamp,
        "max timestamp": timestamp,
        "producer id": _UNSET,
        "producer epoch": _UNSET,
        "base sequence": _UNSET,
        "record count": count,
    }
    _HEADER.pack_into(data, 0, *fields.values())


def _compress_if_smaller(data: bytearray, codec: int) -> int:
    """Returns the codec that the batch ends up with. It never grows, so it stays under the limit it was sized for."""
    with memoryview(data)[HEADER_BYTES:] as payload:
        compressed = compress(codec, payload)
    if HEADER_BYTES + len(compressed) >= len(data):
        return NONE
    data[HEADER_BYTES:] = compressed
    return codec


@kernel
def _lies_inside(column: Column) -> bool:
    inside = True
    for row in range(len(column.starts)):
        start = column.starts[row]
        length = column.lengths[row]
        inside &= (length == NULL) | ((start >= 0) & (length >= 0) & (length <= len(column.data) - start))
    return inside


@inline
def _body_size(key_length: int, value_length: int, headers_length: int, offset_delta: int) -> int:
    """What follows a record's length."""
    key_size = varint_size(key_length) + max(key_length, 0)
    value_size = varint_size(value_length) + max(value_length, 0)
    return _ZERO_FIELDS_BYTES + varint_size(offset_delta) + key_size + value_size + max(headers_length, 1)


@kernel
def _measure(records: Records, rows: NDArray[np.intp], max_bytes: int) -> tuple[int, int]:
    """How many of `rows` go into the next batch, and its size."""
    keys, values, headers = records
    size = HEADER_BYTES
    for count in range(len(rows)):
        row = rows[count]
        body = _body_size(keys.lengths[row], values.lengths[row], headers.lengths[row], count)
        grown = size + varint_size(body) + body
        if grown > max_bytes and count:
            return count, size
        size = grown
    return len(rows), size


@kernel
def _write_records(records: Records, rows: NDArray[np.intp], batch: Bytes) -> None:
    """`batch` has the size that `_measure` gave and holds zeros, so a field that is zero is only stepped over."""
    keys, values, headers = records
    position = HEADER_BYTES
    for offset_delta in range(len(rows)):
        row = rows[offset_delta]
        key_length = keys.lengths[row]
        value_length = values.lengths[row]
        headers_length = headers.lengths[row]
        position = write_varint(batch, position, _body_size(key_length, value_length, headers_length, offset_delta))
        position = write_varint(batch, position + _ZERO_FIELDS_BYTES, offset_delta)
        position = write_varint(batch, position, key_length)
        position = _append(batch, position, keys.data, keys.starts[row], key_length)
        position = write_varint(batch, position, value_length)
        position = _append(batch, position, values.data, values.starts[row], value_length)
        _append(batch, position, headers.data, headers.starts[row], headers_length)
        position += max(headers_length, 1)  # Without headers, a count of zero.


@inline
def _append(target: Bytes, position: int, source: Bytes, start: int, length: int) -> int:
    if length <= 0:
        return position
    copy_bytes(target, position, source, start, length)
    return position + length
