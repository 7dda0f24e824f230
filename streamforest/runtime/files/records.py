"""Files of one record after another: JSON Lines and MessagePack."""

from collections.abc import Iterator
from contextlib import suppress
from typing import IO

import msgpack
import numpy as np

from streamforest.errors import InputError
from streamforest.records.batch import Batch, Spans

MAX_RECORD_BYTES = 16 << 20
_CHUNK_BYTES = 2 << 20


def read_json_lines(file: IO[bytes], topic: str) -> Iterator[Batch]:
    """Blank lines are not records."""
    n_lines = n_records = 0
    while data := file.read(_CHUNK_BYTES) + (rest_of_line := file.readline(MAX_RECORD_BYTES)):
        codes = np.frombuffer(data, np.uint8)
        ends = np.flatnonzero(codes == ord("\n" if b"\n" in data else "\r"))
        if len(rest_of_line) == MAX_RECORD_BYTES:
            line = n_lines + data.count(b"\n", 0, -1) + 1
            raise InputError(f"line {line} is longer than {MAX_RECORD_BYTES >> 20} MiB; expected one record a line")
        if len(data) - 1 not in ends[-1:]:
            ends = np.append(ends, len(data))
        lines = Spans.of_lines(data, ends)
        is_record = lines.lengths > 0
        for line in np.flatnonzero(is_record & (codes[lines.starts] != ord("{"))).tolist():
            is_record[line] = bool((lines.item(line) or b"").removeprefix(b"\xef\xbb\xbf").strip())
        rows = np.flatnonzero(is_record)
        yield Batch.of_file(topic, n_records, n_lines + rows + 1, lines.take(rows), format="json")
        n_lines, n_records = n_lines + len(ends), n_records + len(rows)


def read_msgpack(file: IO[bytes], topic: str) -> Iterator[Batch]:
    """A record's number stands for its line."""
    data, n_records = b"", 0
    while more := file.read(_CHUNK_BYTES):
        data, ends, unpacker = data + more, [0], msgpack.Unpacker(max_buffer_size=0)
        unpacker.feed(data)
        try:
            with suppress(msgpack.OutOfData):
                while True:
                    unpacker.skip()
                    ends.append(unpacker.tell())
        except ValueError:
            raise InputError(f"record {n_records + len(ends)} is not valid MessagePack") from None
        if len(data) - ends[-1] > MAX_RECORD_BYTES:
            raise InputError(f"record {n_records + len(ends)} is longer than {MAX_RECORD_BYTES >> 20} MiB")
        values = Spans(data, np.array(ends[:-1], np.int64), np.diff(ends))
        yield Batch.of_file(topic, n_records, n_records + np.arange(1, len(ends)), values, format="msgpack")
        data, n_records = data[ends[-1] :], n_records + len(ends) - 1
    if data:
        raise InputError(f"the file ends in the middle of record {n_records + 1}")
