"""Files of one record after another: lines of JSON or line protocol, and MessagePack."""

from collections.abc import Iterator
from contextlib import suppress
from typing import IO

import msgpack
import numpy as np
from numpy.typing import NDArray

from streamforest.errors import InputError
from streamforest.records.batch import Batch, Spans

MAX_RECORD_BYTES = 16 << 20
MAX_BATCH_ROWS = 65_536  # A chunk of tiny records is cut up, since the memory that scoring takes goes by rows.
BYTE_ORDER_MARK = b"\xef\xbb\xbf"
_CHUNK_BYTES = 2 << 20


def read_lines(file: IO[bytes], topic: str, format: str) -> Iterator[Batch]:
    """Blank lines are not records."""
    n_lines = 0
    n_records = 0
    while data := _read_whole_lines(file, n_lines):
        lines = _split_lines(data)
        records = _find_records(lines)
        for first in range(0, len(records), MAX_BATCH_ROWS):
            rows = records[first : first + MAX_BATCH_ROWS]
            yield Batch.of_file(topic, n_records, n_lines + rows + 1, lines.take(rows), format=format)
            n_records += len(rows)
        n_lines += len(lines.starts)


def _read_whole_lines(file: IO[bytes], n_lines_before: int) -> bytes:
    chunk = file.read(_CHUNK_BYTES)
    rest_of_line = file.readline(MAX_RECORD_BYTES)
    if len(rest_of_line) == MAX_RECORD_BYTES:
        line = n_lines_before + chunk.count(b"\n") + 1
        raise InputError(f"line {line} is longer than {MAX_RECORD_BYTES >> 20} MiB; expected one record a line")
    return chunk + rest_of_line


def _split_lines(data: bytes) -> Spans:
    line_break = b"\n" if b"\n" in data else b"\r"
    ends = np.flatnonzero(np.frombuffer(data, np.uint8) == ord(line_break))
    if not data.endswith(line_break):
        ends = np.append(ends, len(data))
    return Spans.of_lines(data, ends)


def _find_records(lines: Spans) -> NDArray[np.intp]:
    """The lines that are not blank. Only those that start with no visible ASCII character need a closer look."""
    is_record = lines.lengths > 0
    first_bytes = np.frombuffer(lines.data, np.uint8)[lines.starts]
    is_visible = (first_bytes >= ord("!")) & (first_bytes <= ord("~"))
    for line in np.flatnonzero(is_record & ~is_visible).tolist():
        text = lines.item(line) or b""
        is_record[line] = bool(text.removeprefix(BYTE_ORDER_MARK).strip())
    return np.flatnonzero(is_record)


def read_msgpack(file: IO[bytes], topic: str) -> Iterator[Batch]:
    """A record's number stands for its line."""
    data = b""
    n_records = 0
    while more := file.read(_CHUNK_BYTES):
        data += more
        while True:
            ends = _find_msgpack_ends(data, n_records)
            if not len(ends):
                break
            lengths = np.diff(ends, prepend=0)
            numbers = n_records + 1 + np.arange(len(ends))
            yield Batch.of_file(topic, n_records, numbers, Spans(data, ends - lengths, lengths), format="msgpack")
            data = data[ends[-1] :]
            n_records += len(ends)
        if len(data) > MAX_RECORD_BYTES:
            raise InputError(f"record {n_records + 1} is longer than {MAX_RECORD_BYTES >> 20} MiB")
    if data:
        raise InputError(f"the file ends in the middle of record {n_records + 1}")


def _find_msgpack_ends(data: bytes, n_records_before: int) -> NDArray[np.int64]:
    """Of the whole records at the start of `data`, up to a batch of them."""
    unpacker = msgpack.Unpacker(max_buffer_size=0)
    unpacker.feed(data)
    ends = []
    try:
        with suppress(msgpack.OutOfData):
            for _ in range(MAX_BATCH_ROWS):
                unpacker.skip()
                ends.append(unpacker.tell())
    except ValueError:
        raise InputError(f"record {n_records_before + len(ends) + 1} is not valid MessagePack") from None
    return np.array(ends, np.int64)
