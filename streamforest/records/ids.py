"""The ids of records."""

from collections.abc import Iterator

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamforest.jit import inline, kernel_in_place
from streamforest.records.buffers import as_array

_NEWLINE, _SLASH, _ZERO = b"\n/0"
_MAX_DIGITS = 20  # Of a 64-bit number.


class RecordIds:
    """topic/partition/offset for each row, spelt only when asked for. A message's later rows add /1, /2 and so on."""

    def __init__(
        self, topic: str, partitions: NDArray[np.int32], offsets: NDArray[np.int64], parts: NDArray[np.int32]
    ) -> None:
        self._topic = topic
        self._partitions = partitions
        self._offsets = offsets
        self._parts = parts

    def __len__(self) -> int:
        return len(self._offsets)

    def __getitem__(self, row: int) -> str:
        message = f"{self._topic}/{self._partitions[row]}/{self._offsets[row]}"
        return f"{message}/{self._parts[row]}" if self._parts[row] else message

    def __iter__(self) -> Iterator[str]:
        return iter(str(self.spell(), "ascii").split("\n")[:-1])

    def spell(self) -> memoryview:
        """A line for each. A topic's name holds nothing that JSON would escape."""
        topic = as_array(self._topic.encode())
        lines = np.empty(len(self._offsets) * (len(topic) + 3 * _MAX_DIGITS + 4), np.uint8)
        start = _spell_ids(topic, self._partitions, self._offsets, self._parts, lines)
        return lines.data[start:]


class TextIds(list[str]):
    def spell(self) -> bytes:
        """A line for each, as it stands between quotes in JSON."""
        lines = msgspec.json.Encoder().encode_lines(self)
        return lines.replace(b'"\n"', b"\n")[1:-2] + b"\n" if self else b""


Ids = RecordIds | TextIds


@kernel_in_place
def _spell_ids(
    topic: NDArray[np.uint8],
    partitions: NDArray[np.int32],
    offsets: NDArray[np.int64],
    parts: NDArray[np.int32],
    lines: NDArray[np.uint8],
) -> int:
    """The lines are written from the end, as digits come. Gives where they start."""
    start = len(lines)
    for row in range(len(offsets) - 1, -1, -1):
        start -= 1
        lines[start] = _NEWLINE
        if parts[row]:
            start = _prepend_number(lines, start, parts[row])
        start = _prepend_number(lines, start, offsets[row])
        start = _prepend_number(lines, start, partitions[row]) - len(topic)
        for index in range(len(topic)):
            lines[start + index] = topic[index]
    return start


@inline
def _prepend_number(lines: NDArray[np.uint8], start: int, number: int) -> int:
    """With a slash before it."""
    rest = np.uint64(number)
    while True:
        start -= 1
        lines[start] = _ZERO + rest % np.uint64(10)
        rest //= np.uint64(10)
        if rest == 0:
            lines[start - 1] = _SLASH
            return start - 1
