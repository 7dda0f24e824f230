"""Reading named fields out of a batch, whatever its format."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import tzinfo
from functools import cache, partial
from operator import methodcaller
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from streamforest.errors import InputError
from streamforest.job import Field
from streamforest.job.sections import Input
from streamforest.records.absence import take_unreadable
from streamforest.records.batch import NULL, Batch, Spans, Table
from streamforest.records.converters import Converter, choose_converter
from streamforest.records.documents import Decoded, DocumentDecoder, Failure
from streamforest.records.faults import Faults, describe_error
from streamforest.records.formats.influx import InfluxReader
from streamforest.records.keeping import KeptShape, read_kept
from streamforest.records.layout import Layout
from streamforest.records.parsed import Fields
from streamforest.records.schema import make_shapes
from streamforest.records.values import read_vectors
from streamforest.records.wanted import Wanted

METRIC_FORMATS = "influx", "otlp"
_OWN_TIME_PATH = "time"  # For the time that those formats keep apart from their values.
_VALUES_PER_CHUNK = 4_096  # Few enough Python objects to stay in the processor's cache.
_LEAST_CHUNK_ROWS = 64  # Or else the work for each chunk would outweigh that gain.

Rows = NDArray[np.intp]
_Decode = Callable[[DocumentDecoder], Decoded]  # Of some messages, with either of a reader's decoders.


class _MetricReader(Protocol):
    def read(self, batch: Batch, rows: Rows) -> Fields: ...


class FieldReader:
    """Reads `fields` into columns of numbers, and each of `scalars` into a sequence.

    A table may lack the columns in `optional`. `zone` is for its times that have no offset.
    """

    def __init__(
        self,
        fields: Mapping[str, Field],
        scalars: Sequence[str],
        zone: tzinfo,
        optional: Sequence[str] = (),
        settings: Input | None = None,
        wanted: Wanted | None = None,
    ) -> None:
        self.layout = Layout.of_fields(fields)
        self._zone = zone
        self._optional = optional
        self._number_columns = self.layout.find("number", "counter")
        self._number_paths = [self.layout.names[column] for column in self._number_columns]
        self._scalar_paths = list(dict.fromkeys(scalars))
        self._vector_sizes = {name: field.size for name, field in fields.items() if field.size}
        self._other_paths = [*self._vector_sizes, *self._scalar_paths]
        shapes = make_shapes(self._number_paths, self._other_paths, len(self._vector_sizes))
        self._kept_paths = wanted.kept if wanted else ()
        paths = [*self._number_paths, *self._other_paths, *self._kept_paths]
        self._documents = DocumentDecoder(shapes, paths)
        self._kept_documents = DocumentDecoder([KeptShape(self._kept_paths)], paths)
        self._find_converter = cache(partial(choose_converter, settings=settings or Input(), wanted=wanted or Wanted()))
        self._find_metric_reader = cache(partial(_make_metric_reader, self.layout.names, self._scalar_paths))
        self._find_kept_reader = cache(partial(_make_metric_reader, [], self._kept_paths))

    def read(self, batch: Batch, format: str) -> Fields:
        rows = np.flatnonzero(batch.values.lengths != NULL)
        if batch.table:
            fields = self._read_table(batch.table, rows)
        elif format in METRIC_FORMATS:
            fields = self._read_metrics(batch, rows, format)
        elif converter := self._find_converter(format):
            fields = self._read_converted(batch, rows, converter)
        else:
            fields = self._read_documents(batch.values, rows, format)
        return fields._replace(is_unreadable=take_unreadable(fields.numbers))

    def _read_table(self, table: Table, rows: Rows) -> Fields:
        faults = Faults()
        columns = np.empty((len(self.layout.names), len(rows)))
        found = table.read_numbers(self._number_paths, faults.reasons)
        for column, values in zip(self._number_columns, found, strict=True):
            columns[column] = values
        others: dict[str, Sequence[Any]] = {}
        for path in self._other_paths:
            if path in self._optional and not table.has(path):
                others[path] = [None] * len(rows)
            else:
                others[path] = table.read_values(path, self._zone, is_vector=path in self._vector_sizes)
        kept = list(map(table.read_unchanged, self._kept_paths))
        return self._fill_vectors(Fields(rows, np.ascontiguousarray(columns.T), others, faults, kept=kept))

    def _read_metrics(self, batch: Batch, rows: Rows, format: str) -> Fields:
        fields = _add_own_times(self._find_metric_reader(format).read(batch, rows))
        if not self._kept_paths:
            return fields
        if format == "otlp":
            raise InputError("OTLP metrics need `every`, so they cannot have `output.keep`")
        kept = _add_own_times(self._find_kept_reader(format).read(batch, rows))
        return fields._replace(kept=list(map(list, kept.scalars.values())))

    def _read_converted(self, batch: Batch, rows: Rows, converter: Converter) -> Fields:
        def convert(message: bytes | None) -> list[Any]:
            try:
                return converter.convert(message or b"", batch.schemas)
            except Exception as error:
                return [Failure(describe_error(error, converter.name))]

        def prepare(messages: Spans) -> _Decode:
            return methodcaller("convert", list(map(convert, messages.to_list())))

        return self._read_chunks(converter.find_messages(batch), rows, prepare)

    def _read_documents(self, values: Spans, rows: Rows, format: str) -> Fields:
        return self._read_chunks(values, rows, lambda messages: methodcaller("decode", messages, format))

    def _read_chunks(self, values: Spans, rows: Rows, prepare: Callable[[Spans], _Decode]) -> Fields:
        faults = Faults()
        counts = np.ones(len(rows), np.intp)
        parts = [np.empty((0, len(self._number_paths)))]
        others: list[list[Any]] = [[] for _ in self._other_paths]
        kept: list[list[Any]] = [[] for _ in self._kept_paths]
        n_records = 0
        for chunk in self._cut_chunks(len(rows)):
            decode = prepare(values.take(rows[chunk]))
            decoded = decode(self._documents)
            if kept:
                for index, part in read_kept(decode(self._kept_documents), decoded).items():
                    kept[index] += part
            if decoded.counts is not None:
                counts[chunk] = decoded.counts
            for place, reason in decoded.reasons.items():
                faults.add([n_records + place], reason)
            chunk_numbers, chunk_others = decoded.shape.read(decoded.objects)
            parts.append(chunk_numbers)
            for index, part in chunk_others.items():
                others[index] += part
            n_records += len(decoded.objects)
        numbers = np.concatenate(parts)
        if self._vector_sizes:
            plain = numbers
            numbers = np.empty((n_records, len(self.layout.names)))
            numbers[:, self._number_columns] = plain
        scalars: dict[str, Sequence[Any]] = dict(zip(self._other_paths, others, strict=True))
        n_empty = int(np.count_nonzero(counts == 0))
        fields = Fields(np.repeat(rows, counts), numbers, scalars, faults, n_skipped=n_empty, kept=kept)
        return self._fill_vectors(fields)

    def _cut_chunks(self, n_messages: int) -> Iterable[slice]:
        size = max(_LEAST_CHUNK_ROWS, _VALUES_PER_CHUNK // (len(self.layout.names) + 1))
        return (slice(first, first + size) for first in range(0, n_messages, size))

    def _fill_vectors(self, fields: Fields) -> Fields:
        for name, size in self._vector_sizes.items():
            first = self.layout.names.index(f"{name}[0]")
            vectors, wrong = read_vectors(fields.scalars.pop(name), size)
            fields.numbers[:, first : first + size] = vectors
            fields.faults.add(wrong, f"wrong size in {name}: expected {size} numbers")
        return fields


def _add_own_times(fields: Fields) -> Fields:
    if _OWN_TIME_PATH in fields.scalars and fields.times is not None:
        fields.scalars[_OWN_TIME_PATH] = fields.times.tolist()
    return fields


def _make_metric_reader(number_paths: Sequence[str], scalar_paths: Sequence[str], format: str) -> _MetricReader:
    if format == "influx":
        return InfluxReader(number_paths, scalar_paths)
    from streamforest.records.formats.otlp import OtlpReader  # Protobuf is slow to import.

    return OtlpReader(number_paths, scalar_paths)
