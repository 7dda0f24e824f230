"""Records as columns: what sources give and sinks take."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import tzinfo
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from streamforest.jit import kernel
from streamforest.records.buffers import as_array
from streamforest.trees.tables import Floats

NULL = -1


class Spans(NamedTuple):
    """Byte strings that lie in one buffer, so that none needs a Python object. A length of NULL stands for None."""

    data: bytes
    starts: NDArray[np.int64]
    lengths: NDArray[np.int64]

    @classmethod
    def of(cls, items: Sequence[bytes]) -> "Spans":
        lengths = np.fromiter(map(len, items), np.int64, len(items))
        return cls(b"".join(items), _find_starts(lengths), lengths)

    @classmethod
    def of_optional(cls, items: Sequence[bytes | None]) -> "Spans":
        spans = cls.of([item or b"" for item in items])
        spans.lengths[[item is None for item in items]] = NULL
        return spans

    @classmethod
    def of_lines(cls, data: bytes, ends: NDArray[np.intp]) -> "Spans":
        """`ends` are the places of the line breaks, which belong to no line."""
        starts = np.append(0, ends + 1)[:-1]
        return cls(data, starts, ends - starts)

    @classmethod
    def nulls(cls, count: int) -> "Spans":
        lengths = np.empty(count, np.int64)
        lengths.fill(NULL)
        return cls(b"", np.zeros(count, np.int64), lengths)

    @classmethod
    def join(cls, parts: Sequence["Spans"]) -> "Spans":
        """In a buffer that holds nothing else."""
        data = b"".join([_gather(as_array(part.data), part.starts, part.lengths).data for part in parts])
        lengths = np.concatenate([part.lengths for part in parts])
        return cls(data, _find_starts(lengths), lengths)

    def take(self, rows: NDArray[np.intp] | slice) -> "Spans":
        return Spans(self.data, self.starts[rows], self.lengths[rows])

    def item(self, row: int) -> bytes | None:
        start = self.starts[row]
        length = self.lengths[row]
        return None if length == NULL else self.data[start : start + length]

    def to_list(self) -> list[bytes | None]:
        bounds = zip(self.starts.tolist(), self.lengths.tolist(), strict=True)
        return [None if length == NULL else self.data[start : start + length] for start, length in bounds]


@kernel
def _find_starts(lengths: NDArray[np.int64]) -> NDArray[np.int64]:
    """Of strings that lie end to end."""
    starts = np.empty(len(lengths), np.int64)
    size = 0
    for row in range(len(lengths)):
        starts[row] = size
        size += max(lengths[row], 0)
    return starts


@kernel
def _gather(data: NDArray[np.uint8], starts: NDArray[np.int64], lengths: NDArray[np.int64]) -> NDArray[np.uint8]:
    gathered = np.empty(np.maximum(lengths, 0).sum(), np.uint8)
    size = 0
    for row in range(len(starts)):
        for index in range(lengths[row]):
            gathered[size] = data[starts[row] + index]
            size += 1
    return gathered


def find_runs(partitions: NDArray[np.int32]) -> list[int]:
    """Where each run of one partition starts, and where the last one ends."""
    return [0, *((partitions[1:] != partitions[:-1]).nonzero()[0] + 1).tolist(), len(partitions)]


class Table(Protocol):
    """Records that are already columns."""

    @property
    def names(self) -> list[str]: ...

    def has(self, path: str) -> bool: ...

    def read_numbers(self, paths: Sequence[str], reasons: dict[int, str]) -> list[Floats]:
        """A cell that is no number is UNREADABLE. A row that cannot be read at all enters `reasons`."""

    def read_values(self, path: str, zone: tzinfo, *, is_vector: bool = False, is_any: bool = False) -> list[Any]:
        """Texts or numbers, with times as epoch seconds. With `is_any`, lists too."""

    def read_unchanged(self, path: str) -> list[Any]:
        """The cells as they are, for `output.keep`."""


@dataclass(slots=True)  # Never changed, but a frozen one would take 3 us to make.
class Batch:
    """Input records from any of one topic's partitions. Each partition's records are together, in offset order."""

    topic: str
    partitions: NDArray[np.int32]
    offsets: NDArray[np.int64]
    timestamps: NDArray[np.int64] | None  # Epoch milliseconds, or -1 where a record has none. None for files.
    keys: Spans
    values: Spans
    positions: Mapping[int, int]  # The offset to commit for each partition; it can advance without any record.
    labels: "Batch | None" = None  # Late labels that have come meanwhile.
    schemas: Mapping[Any, Any] = field(default_factory=dict)  # For Avro, by id or GUID.
    idle: Collection[int] = ()  # Partitions that the broker has just confirmed to hold nothing more.
    behind: Collection[int] = ()  # Partitions that have more to come at once, which the others should wait for.
    is_pause: bool = False  # The source cannot read for now, so this batch says nothing of what is to come.
    is_end: bool = False  # Nothing follows, so buckets need not wait.
    format: str | None = None  # If it is not the job's.
    table: Table | None = None  # In place of `values`.
    lines: NDArray[np.int64] | None = None  # Where a file has each record.
    headers: Spans | None = None  # Of each Kafka record, still encoded: see `read_headers`.

    @classmethod
    def of_file(
        cls, topic: str, first_offset: int, lines: NDArray[np.int64], values: Spans | None = None, **form: Any
    ) -> "Batch":
        return cls.of_records(topic, first_offset, len(lines), values, lines=lines, **form)

    @classmethod
    def of_records(cls, topic: str, first_offset: int, count: int, values: Spans | None = None, **form: Any) -> "Batch":
        """In one partition, and without keys or timestamps."""
        return cls(
            topic,
            partitions=np.zeros(count, np.int32),
            offsets=np.arange(first_offset, first_offset + count),
            timestamps=None,
            keys=Spans.nulls(count),
            values=values or Spans(b"", np.zeros(count, np.int64), np.zeros(count, np.int64)),
            positions={0: first_offset + count},
            **form,
        )

    def __len__(self) -> int:
        return len(self.offsets)

    def take(self, rows: NDArray[np.intp]) -> "Batch":
        """Of a topic's batch."""
        return replace(
            self,
            partitions=self.partitions[rows],
            offsets=self.offsets[rows],
            timestamps=None if self.timestamps is None else self.timestamps[rows],
            keys=self.keys.take(rows),
            values=self.values.take(rows),
            headers=None if self.headers is None else self.headers.take(rows),
        )

    def locate(self, offset: int, partition: int = 0) -> str:
        """One of its records, for a person."""
        if self.lines is None:
            return f"{self.topic}/{partition}/{offset}"
        return f"line {self.lines[offset - self.offsets[0]]:,}"


class Results(NamedTuple):
    """Encoded results, each with the key and partition of its input record, in the input's order."""

    partitions: NDArray[np.int32]
    keys: Spans
    values: Spans
    headers: Spans | None = None  # Those of the input records that are passed on.


class DeadLetter(NamedTuple):
    """An input record that could not be read. The reason names fields, but never quotes a value."""

    topic: str
    partition: int
    offset: int
    key: bytes | None
    value: bytes
    reason: str
    headers: bytes | None = None  # The record's own, as they lie on the wire.
