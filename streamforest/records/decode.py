"""Turning a batch of encoded records into columns, and setting aside those that cannot be read."""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamforest.job import Job
from streamforest.records.batch import NULL, Batch, DeadLetter, Spans
from streamforest.records.schema import Level, is_absent

MAX_KEY_BYTES = 128 * 1024  # A result repeats its record's key, and must fit in a Kafka message.
MAX_LABEL_LENGTH = 256
_NUMBERS_PER_CHUNK = 4_096  # Few enough Python floats to stay in the processor's cache.

Label = str | int | bool


class Columns(NamedTuple):
    """The readable records of a batch."""

    rows: NDArray[np.intp]  # Their places in the batch.
    numbers: NDArray[np.float64]  # (n_rows, n_fields), with NaN for a missing value.
    labels: list[Label | None] | None
    dead_letters: list[DeadLetter]


class Decoder:
    """Decodes each record by itself, so that a bad one cannot shift its neighbours."""

    def __init__(self, job: Job) -> None:
        self._n_fields, self._label_field = len(job.fields), job.labels and job.labels.field
        self._level = Level.of(list(job.fields), [self._label_field] if self._label_field else [])
        self._is_json = job.input.format == "json"
        decoder = msgspec.json.Decoder if self._is_json else msgspec.msgpack.Decoder
        self._decode = decoder(self._level.struct, strict=False).decode

    def decode(self, batch: Batch) -> Columns:
        rows = np.flatnonzero(batch.values.lengths != NULL)
        numbers = np.empty((len(rows), self._n_fields))
        labels: list[Any] = []
        reasons: dict[int, str] = {}
        for first, objects in self._decode_chunks(batch.values.take(rows), reasons):
            numbers[first : first + len(objects)], texts = self._level.read(objects)
            labels += texts.get(0, ())

        suspects = np.flatnonzero(is_absent(numbers[:, 0]))
        for index in suspects[is_absent(numbers[suspects]).all(axis=1)].tolist():
            reasons.setdefault(index, "the record has none of the job's fields")
        for index in np.flatnonzero(batch.keys.lengths[rows] > MAX_KEY_BYTES).tolist():
            reasons.setdefault(index, f"the key is longer than {MAX_KEY_BYTES:,} bytes")
        if not all(map(_is_class, set(labels))):
            reason = f"wrong type in {self._label_field}: a label is a boolean, a whole number or a short text"
            reasons = {index: reason for index, label in enumerate(labels) if not _is_class(label)} | reasons

        dead_letters = [_dead_letter(batch, rows[index], reasons[index]) for index in sorted(reasons)]
        if reasons:
            kept = np.delete(np.arange(len(rows)), list(reasons))
            rows, numbers, labels = rows[kept], numbers[kept], labels and [labels[index] for index in kept.tolist()]
        return Columns(rows, numbers, labels if self._label_field else None, dead_letters)

    def _decode_chunks(self, values: Spans, reasons: dict[int, str]) -> Iterator[tuple[int, list[Any]]]:
        """Each chunk's first index and structs. An unreadable record gives an empty struct, and enters `reasons`."""
        data, starts, ends = values.data, values.starts.tolist(), (values.starts + values.lengths).tolist()
        step = max(64, _NUMBERS_PER_CHUNK // self._n_fields)
        for first in range(0, len(starts), step):
            bounds = zip(starts[first : first + step], ends[first : first + step], strict=True)
            records = [data[start:end] for start, end in bounds]
            remaining = iter(records)
            objects: list[Any] = []
            while len(objects) < len(records):
                try:
                    objects.extend(map(self._decode, remaining))  # Keeps what came before an error.
                except (msgspec.DecodeError, ValueError, RecursionError):
                    try:
                        objects.append(self._decode_leniently(records[len(objects)]))
                    except (msgspec.DecodeError, ValueError, RecursionError) as error:
                        reasons[first + len(objects)] = self._describe(error)
                        objects.append(self._level.struct())
            yield first, objects

    def _decode_leniently(self, record: bytes) -> Any:
        """Many producers write NaN and Infinity, which are not strictly JSON."""
        if not self._is_json:
            return self._decode(record)
        return msgspec.convert(json.loads(record.decode("utf-8-sig")), self._level.struct, strict=False)

    def _describe(self, error: Exception) -> str:
        if isinstance(error, UnicodeError):
            return "the record's text is not UTF-8"
        if isinstance(error, RecursionError):
            return "the record is nested too deeply"
        if not isinstance(error, msgspec.ValidationError):
            return f"not valid {'JSON' if self._is_json else 'MessagePack'}: {error}"
        problem, _, place = str(error).partition(" - at ")
        problem = re.sub(r"Expected `[^`]*float \| null`", "expected a number", problem).replace("`", "")
        path = place.rpartition("$")[2].strip(".`")
        return f"wrong type in {path or 'the record'}: {problem[0].lower()}{problem[1:]}"


def _is_class(label: object) -> bool:
    if isinstance(label, float):
        return label.is_integer() or label != label
    return len(str(label)) <= MAX_LABEL_LENGTH


def _dead_letter(batch: Batch, row: int, reason: str) -> DeadLetter:
    origin = batch.topic, int(batch.partitions[row]), int(batch.offsets[row])
    return DeadLetter(*origin, batch.keys.item(row), batch.values.item(row) or b"", reason)
