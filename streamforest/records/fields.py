"""Reading named fields out of a batch, whatever its format."""

from collections.abc import Mapping, Sequence
from datetime import tzinfo
from functools import cache, partial
from typing import Any, Protocol

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamforest.errors import InputError
from streamforest.job import Field
from streamforest.job.sections import Input
from streamforest.records.absence import take_unreadable
from streamforest.records.batch import NULL, Batch, Spans, Table
from streamforest.records.converters import Converter, choose_converter
from streamforest.records.documents import DocumentReader
from streamforest.records.faults import Faults, describe_error
from streamforest.records.formats.influx import InfluxReader
from streamforest.records.layout import Layout
from streamforest.records.parsed import Fields
from streamforest.records.values import as_plain, read_vectors
from streamforest.records.wanted import Wanted

METRIC_FORMATS = "influx", "otlp"
_OWN_TIME_PATH = "time"  # For the time that those formats keep apart from their values.
_PACKER = msgspec.msgpack.Encoder(enc_hook=as_plain)
_EMPTY_RECORD = _PACKER.encode({})

Rows = NDArray[np.intp]


class _MetricReader(Protocol):
    def read(self, batch: Batch, rows: Rows) -> Fields: ...


class FieldReader:
    """Reads `fields` into columns of numbers, and each of `scalars` into a sequence.

    A table may lack the columns in `optional`. `zone` is for its times that have no offset.
    `time_path` is one of `scalars` that is read only as a time.
    """

    def __init__(
        self,
        fields: Mapping[str, Field],
        scalars: Sequence[str],
        zone: tzinfo,
        optional: Sequence[str] = (),
        settings: Input | None = None,
        wanted: Wanted | None = None,
        time_path: str | None = None,
    ) -> None:
        self.layout = Layout.of_fields(fields)
        self._zone = zone
        self._optional = optional
        self._number_columns = self.layout.find("number", "counter")
        self._number_paths = [self.layout.names[column] for column in self._number_columns]
        self._scalar_paths = list(dict.fromkeys(scalars))
        self._vector_sizes = {name: field.size for name, field in fields.items() if field.size}
        self._other_paths = [*self._vector_sizes, *self._scalar_paths]
        self._kept_paths = wanted.kept if wanted else ()
        self._documents = DocumentReader(
            self.layout.names, self._vector_sizes, self._scalar_paths, self._kept_paths, time_path, zone
        )
        self._find_converter = cache(partial(choose_converter, settings=settings or Input(), wanted=wanted or Wanted()))
        self._find_metric_reader = cache(partial(_make_metric_reader, self.layout.names, self._scalar_paths))
        self._find_kept_reader = cache(partial(_make_metric_reader, [], self._kept_paths))

    def read(self, batch: Batch, format: str) -> Fields:
        rows = (batch.values.lengths != NULL).nonzero()[0]
        if batch.table:
            fields = self._read_table(batch.table, rows)
        elif format in METRIC_FORMATS:
            fields = self._read_metrics(batch, rows, format)
        elif converter := self._find_converter(format):
            fields = self._read_converted(batch, rows, converter)
        else:
            fields = self._documents.read(batch.values, rows, format)
        is_unreadable = take_unreadable(fields.numbers)
        return fields if is_unreadable is None else fields._replace(is_unreadable=is_unreadable)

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
        """Each message's records are written again as MessagePack, which costs a tenth of what converting them does."""
        packed = []
        reasons = {}
        for place, message in enumerate(converter.find_messages(batch).take(rows).to_list()):
            try:
                packed.append(_PACKER.encode(converter.convert(message or b"", batch.schemas)))
            except Exception as error:
                packed.append(_EMPTY_RECORD)
                reasons[place] = describe_error(error, converter.name)
        fields = self._documents.read(Spans.of(packed), np.arange(len(rows)), "msgpack")
        records = np.searchsorted(fields.rows, list(reasons)).tolist()
        fields.faults.reasons.update(zip(records, reasons.values(), strict=True))
        return fields._replace(rows=rows[fields.rows])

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
