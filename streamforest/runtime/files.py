"""JSON Lines files as a source and a sink."""

from collections.abc import Mapping, Sequence
from typing import IO

import numpy as np

from streamforest.errors import InputError
from streamforest.online.incidents import Event
from streamforest.records.batch import Batch, DeadLetter, Results, Spans

MAX_LINE_BYTES = 16 << 20
_CHUNK_BYTES = 2 << 20


class LineSource:
    """One partition whose offsets are line numbers, from 0. Blank lines are not records."""

    is_live = False

    def __init__(self, file: IO[bytes], topic: str) -> None:
        self._file, self._topic = file, topic
        self._lines_read = 0

    def poll(self) -> Batch | None:
        data = self._file.read(_CHUNK_BYTES) + (rest_of_line := self._file.readline(MAX_LINE_BYTES))
        if not data:
            return None
        codes = np.frombuffer(data, np.uint8)
        ends = np.flatnonzero(codes == ord("\n"))
        if not data.endswith(b"\n"):
            if len(rest_of_line) == MAX_LINE_BYTES:
                line = self._lines_read + len(ends) + 1
                raise InputError(f"line {line} is longer than {MAX_LINE_BYTES >> 20} MiB; expected one record a line")
            ends = np.append(ends, len(data))
        lengths = np.diff(ends, prepend=-1) - 1
        lines = Spans(data, ends - lengths, lengths)
        is_record = lengths > 0
        for line in np.flatnonzero(is_record & (codes[lines.starts] != ord("{"))).tolist():
            is_record[line] = bool((lines.item(line) or b"").removeprefix(b"\xef\xbb\xbf").strip())
        rows = np.flatnonzero(is_record)
        offsets = self._lines_read + rows
        self._lines_read += len(ends)
        partitions, keys = np.zeros(len(rows), np.int32), Spans.nulls(len(rows))
        return Batch(self._topic, partitions, offsets, None, keys, lines.take(rows), {0: self._lines_read})

    def commit(self, positions: Mapping[int, int], *, wait: bool) -> None:
        """A file is always replayed from its start."""

    def lag(self) -> Mapping[int, int | None]:
        return {}


class LineSink:
    """Writes results to a file, if there is one. The commands report dead letters and incidents themselves."""

    def __init__(self, file: IO[bytes] | None) -> None:
        self._file = file

    def send(self, results: Results, dead_letters: Sequence[DeadLetter], events: Sequence[Event] = ()) -> "LineSink":
        if self._file:
            self._file.write(results.values.data)  # JSON results already lie in their buffer as lines.
        return self

    def acknowledged(self, timeout: float) -> bool:
        return True
