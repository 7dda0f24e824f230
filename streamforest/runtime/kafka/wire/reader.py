"""Reads one partition's fetched record batches into columns, a bounded piece at a time."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamforest.errors import InputError
from streamforest.jit import inline, kernel
from streamforest.records.batch import NULL, Batch, Spans
from streamforest.records.buffers import Bytes, as_array
from streamforest.records.varints import read_varint
from streamforest.runtime.kafka.wire.compression import ExpansionError, expand
from streamforest.runtime.kafka.wire.index import AbortedTransaction, Headers, index_batches
from streamforest.runtime.kafka.wire.layout import CODEC_MASK, LOG_APPEND_TIME

# A piece ends with the record that reaches either limit.
PIECE_BYTES = 4 << 20
PIECE_RECORDS = 32_768

# The rows of a piece's `columns`.
_COLUMNS = 8
_OFFSET, _TIMESTAMP, _KEY_START, _VALUE_START, _HEADERS_START, _KEY_LENGTH, _VALUE_LENGTH, _HEADERS_LENGTH = range(8)
_STARTS = slice(_KEY_START, _HEADERS_START + 1)
_NO_RECORDS = np.empty((_COLUMNS, 0), np.int64)


class Piece(NamedTuple):
    """Consecutive records of one partition, whose keys, values and headers lie in `data[start:end]`."""

    partition: int
    position: int  # The offset to commit once these records are done.
    columns: NDArray[np.int64] = _NO_RECORDS
    data: bytes = b""
    start: int = 0
    end: int = 0

    @property
    def records(self) -> int:
        return int(self.columns.shape[1])


class Fetch:
    """What a broker returned for one partition when asked for the records from `offset` on."""

    def __init__(
        self, topic: str, partition: int, offset: int, data: bytes, aborted: Iterable[AbortedTransaction] = ()
    ) -> None:
        self.topic = topic
        self.partition = partition
        self.offset = offset
        self._data = data
        self._headers, self.next_offset, self.leader_epoch, self._damage = index_batches(data, offset, aborted)

    @property
    def damaged(self) -> bool:
        return self._damage is not None

    def pieces(self) -> Iterator[Piece]:
        """Expands batches only as they are needed. Raises InputError at damage, after all the records before it."""
        for data, headers in self._expanded():
            yield from self._parse(data, headers)
        yield Piece(self.partition, self.next_offset)
        self.raise_if_damaged()

    def raise_if_damaged(self) -> None:
        if self._damage:
            raise self._error(self.next_offset, self._damage)

    def _error(self, offset: int, damage: str) -> InputError:
        return InputError(f"the record batch at {self.topic}/{self.partition}/{max(offset, self.offset)} {damage}")

    def _expanded(self) -> Iterator[tuple[bytes, Headers]]:
        """Runs of batches, each with a buffer that holds their records uncompressed."""
        headers = self._headers
        view = memoryview(self._data)
        codecs = headers["attributes"] & CODEC_MASK
        if not codecs.any():
            yield self._data, headers
            return
        payloads: list[memoryview] = []
        size = 0
        for row, (start, end) in enumerate(headers[["start", "end"]].tolist()):
            try:
                payloads.append(expand(int(codecs[row]), view[start:end]))
            except ExpansionError as error:
                yield _gather(payloads, headers[:row])
                raise self._error(int(headers["base_offset"][row]), str(error)) from None
            size += len(payloads[-1])
            if size >= PIECE_BYTES or row + 1 == len(headers):
                size = 0
                yield _gather(payloads, headers[: row + 1])

    def _parse(self, data: bytes, headers: Headers) -> Iterator[Piece]:
        while len(headers):
            start = int(headers["start"][0])
            columns = np.empty((_COLUMNS, min(headers["records"].sum(), PIECE_RECORDS)), np.int64)
            count, end, finished, sound = _read_records(as_array(data), headers, self.offset, columns)
            if count:
                position = int(columns[_OFFSET, count - 1]) + 1
                yield Piece(self.partition, position, columns[:, :count], data, start, end)
            headers = headers[finished:]
            if not sound:
                raise self._error(int(headers["base_offset"][0]), "holds a damaged record")


def _gather(payloads: list[memoryview], headers: Headers) -> tuple[bytes, Headers]:
    """Move the payloads of the last of `headers` into one buffer, and point those headers at it."""
    headers = headers[len(headers) - len(payloads) :]
    sizes = np.fromiter(map(len, payloads), np.int64, len(payloads))
    headers["end"] = np.cumsum(sizes)
    headers["start"] = headers["end"] - sizes
    data = b"".join(payloads)
    payloads.clear()
    return data, headers


def join_pieces(topic: str, pieces: Sequence[Piece]) -> Batch:
    positions = {piece.partition: piece.position for piece in pieces}
    pieces = [piece for piece in pieces if piece.records]
    counts = [piece.records for piece in pieces]
    if len(pieces) == 1:
        data = pieces[0].data
        columns = pieces[0].columns
    else:
        data = b"".join([memoryview(piece.data)[piece.start : piece.end] for piece in pieces])
        columns = np.concatenate([_NO_RECORDS, *(piece.columns for piece in pieces)], axis=1)
        row = size = 0
        for piece in pieces:
            columns[_STARTS, row : row + piece.records] += size - piece.start
            row += piece.records
            size += piece.end - piece.start
    partitions = np.array([piece.partition for piece in pieces], np.int32).repeat(counts)
    keys = Spans(data, columns[_KEY_START], columns[_KEY_LENGTH])
    values = Spans(data, columns[_VALUE_START], columns[_VALUE_LENGTH])
    headers = Spans(data, columns[_HEADERS_START], columns[_HEADERS_LENGTH])
    return Batch(topic, partitions, columns[_OFFSET], columns[_TIMESTAMP], keys, values, positions, headers=headers)


@kernel
def _read_records(
    data: Bytes, headers: Headers, first_offset: int, columns: NDArray[np.int64]
) -> tuple[int, int, int, bool]:
    """Fill `columns` with the records from `first_offset` on, until it is full or PIECE_BYTES have been read.

    A header's `start` and `records` move on with each record, so that the next call can resume inside a batch.
    Returns the number of records, where they end, how many batches are finished, and False at a damaged record.
    """
    count = 0
    end = headers[0]["start"]
    limit = end + PIECE_BYTES
    previous_offset = -1
    for row in range(len(headers)):
        header = headers[row]
        while header["records"]:
            if count == columns.shape[1] or end >= limit:
                return count, end, row, True
            record_end = _read_record(data, header, columns, count)
            offset = columns[_OFFSET, count]
            hides_records = header["records"] == 1 and record_end != header["end"]  # Bytes are left after the last.
            if record_end < 0 or offset <= previous_offset or hides_records:
                return count, end, row, False
            header["start"] = end = record_end
            header["records"] -= 1
            previous_offset = offset
            if offset >= first_offset:
                count += 1
    return count, end, len(headers), True


@inline
def _read_record(data: Bytes, header: np.void, columns: NDArray[np.int64], row: int) -> int:
    """Read the batch's next record into a row. Returns where the record ends, or -1 if it is damaged."""
    length, position = read_varint(data, header["start"], header["end"])
    if not 0 < length <= header["end"] - position:
        return -1
    end = position + length
    timestamp_delta, position = read_varint(data, position + 1, end)
    offset_delta, position = read_varint(data, position, end)
    key_length, key_start = read_varint(data, position, end)
    if not NULL <= key_length < end - key_start:
        return -1
    value_length, value_start = read_varint(data, key_start + max(key_length, 0), end)
    # The record's headers follow the value. Even their count takes a byte.
    if value_length < NULL or max(value_length, 0) >= end - value_start:
        return -1
    if not 0 <= offset_delta < header["next_offset"] - header["base_offset"]:
        return -1
    stamped_by_broker = header["attributes"] & LOG_APPEND_TIME
    timestamp = header["max_timestamp"] if stamped_by_broker else header["base_timestamp"] + timestamp_delta
    headers_start = value_start + max(value_length, 0)
    columns[_OFFSET, row] = header["base_offset"] + offset_delta
    columns[_TIMESTAMP, row] = timestamp
    columns[_KEY_START, row] = key_start
    columns[_KEY_LENGTH, row] = key_length
    columns[_VALUE_START, row] = value_start
    columns[_VALUE_LENGTH, row] = value_length
    columns[_HEADERS_START, row] = headers_start
    columns[_HEADERS_LENGTH, row] = end - headers_start
    return end
