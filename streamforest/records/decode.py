"""Turning a batch of messages into rows of the job's fields, and setting aside what is unwanted or cannot be read."""

from collections import Counter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamforest.job import Job
from streamforest.records.absence import AbsentFields, find_empty_records, is_absent, remove_marks
from streamforest.records.batch import NULL, Batch, DeadLetter, Spans
from streamforest.records.conditions import Sources
from streamforest.records.envelopes import ENVELOPE_FORMATS, Envelopes
from streamforest.records.fields import METRIC_FORMATS, FieldReader
from streamforest.records.headers import VALUE_HEADERS, pass_on
from streamforest.records.keeping import KeptWriter
from streamforest.records.layout import Layout
from streamforest.records.naming import Namer, read_tags
from streamforest.records.parsed import Fields
from streamforest.records.roles import read_labels, read_times
from streamforest.records.selection import Selected, Selector
from streamforest.records.times import TimeReader
from streamforest.records.values import read_names
from streamforest.records.wanted import Wanted
from streamforest.trees.tables import Floats

MAX_KEY_BYTES = 128 * 1024  # A result repeats its record's key, and must fit in a Kafka message.


class Columns(NamedTuple):
    """The rows of a batch. A message may give several, or none. A column that the job does not have is None."""

    rows: NDArray[np.intp]  # The places of their messages in the batch.
    numbers: Floats  # (n_rows, n_columns), with NaN for a missing value, and a hash for a category.
    is_unknown: NDArray[np.bool_] | None  # Of the same shape: a field that such a record is not meant to give.
    marks: NDArray[Any] | None  # Of MARK.
    tags: Floats | None  # A hash of each row's.
    labels: list[Any] | None
    entities: NDArray[np.object_] | None
    keys: list[Any] | None  # That late labels name.
    times: Floats | None  # Epoch seconds.
    texts: NDArray[np.object_] | None  # (n_rows, n_categories).
    tag_texts: dict[float, str]  # By hash.
    dead_letters: list[DeadLetter]
    counts: Counter[str]  # Of the records that were `skipped` or a `tombstone`, and of `unreadable` values.
    kept: Spans | None  # What `output.keep` names, as a line of JSON.
    headers: Spans | None  # Those that the row's result gets. None if no row has any.


class Decoder:
    """A bad record is set aside, and cannot shift its neighbours."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._selector = Selector(job)
        self._namer = Namer(job)
        optional = [job.label_field] if job.label_field else []  # A file to be scored need not have labels.
        sources = self._selector.sources
        scalar_paths = self._selector.scalar_paths
        wanted = Wanted(list(sources), scalar_paths, job.time, job.output.keep)
        self._kept_writer = KeptWriter(job.output.keep)
        time_path = job.time if self._selector.is_time_alone else None
        self._reader = FieldReader(sources, scalar_paths, job.zone, optional, job.input, wanted, time_path)
        self._envelopes = {format: Envelopes(wanted, format) for format in ENVELOPE_FORMATS}
        self._times = TimeReader(job.zone, job.day_first)
        layout = Layout.of(job)
        self._categories = layout.find("category")
        has_kinds = any((field.where and not field.over) or field.by for field in layout.fields)
        has_kinds |= job.input.format in METRIC_FORMATS
        self._has_kinds = has_kinds or bool(job.every)  # Whether a record may well give only some fields, or none.
        self._absent_fields = AbsentFields(layout, has_kinds=self._has_kinds)

    @property
    def day_first(self) -> bool | None:
        """Whether 01/02/2026 is in February: as the job says, or as a date has shown. None until one has."""
        return self._times.day_first

    @day_first.setter
    def day_first(self, day_first: bool | None) -> None:
        """For restoring what was inferred, so the job's own setting wins."""
        if self._job.day_first is None:
            self._times.day_first = day_first

    def decode(self, batch: Batch, *, needs_keys: bool = False) -> Columns:
        """With `needs_keys`, a record without a Kafka key is a dead letter."""
        job = self._job
        everything = self._read(batch, batch.format or job.input.format)
        fields, sources, selected = self._keep_wanted(everything)
        faults = fields.faults
        labels = read_labels(fields, job.labels.field, job.labels.task) if job.labels and job.label_field else None
        _check_kafka_keys(fields, batch, needs_keys)
        named = self._namer.name(sources, selected.numbers, faults)
        tags, tag_texts = read_tags(job, sources) if job.tags else (None, {})
        keys = [key or "" for key in read_names(fields.scalars[job.join_field])] if job.join_field else None
        times = read_times(fields, job.time, self._times, batch) if job.time else fields.times

        good = faults.find_good(len(fields.rows), named.records)
        records: NDArray[np.intp] | slice = good if named.records is None else named.records[good]
        numbers = named.numbers[good]
        self._absent_fields.observe(selected.numbers)
        is_unknown = is_absent(numbers) if self._has_kinds and not job.every else None
        counts = Counter(
            tombstone=int(np.count_nonzero(batch.values.lengths == NULL)),
            skipped=everything.n_skipped + len(everything.rows) - len(fields.rows),
            unreadable=0 if fields.is_unreadable is None else int(np.count_nonzero(fields.is_unreadable[records])),
        )
        headers = pass_on(batch.headers, VALUE_HEADERS) if job.output.headers and not job.every else None
        return Columns(
            rows=fields.rows[records],
            numbers=remove_marks(numbers),
            is_unknown=is_unknown,
            marks=None if fields.marks is None else _take_marks(fields.marks, records),
            tags=None if tags is None else tags[records],
            labels=None if labels is None else _take(labels, records),
            entities=None if named.entities is None else named.entities[good],
            keys=None if keys is None else _take(keys, records),
            times=None if times is None else times[records],
            dead_letters=faults.make_dead_letters(batch, fields.rows, has_headers=job.output.headers),
            texts=None if selected.texts is None else self._take_texts(selected.texts[records], numbers),
            tag_texts=tag_texts,
            counts=counts,
            kept=self._kept_writer.write([_take(values, records) for values in fields.kept]) if fields.kept else None,
            headers=headers and headers.take(fields.rows[records]),
        )

    def _take_texts(self, texts: NDArray[np.object_], numbers: Floats) -> NDArray[np.object_]:
        """A record may hold a value that is not its row's, by a field's `where` or `by`."""
        texts[np.isnan(numbers[:, self._categories])] = None
        return texts

    def _read(self, batch: Batch, format: str) -> Fields:
        if batch.table or format not in self._envelopes or not self._envelopes[format].may_be_in(batch):
            return self._reader.read(batch, format)
        opened = self._envelopes[format].open(batch)
        return opened.amend(self._reader.read(opened.batch, format))

    def _keep_wanted(self, fields: Fields) -> tuple[Fields, Sources, Selected]:
        """A record that could not be decoded stays, since it may have been wanted."""
        sources = self._selector.view(fields)
        selected = self._selector.select(fields, sources)
        empty = find_empty_records(selected.numbers)
        if selected.is_wanted is None and not len(empty):
            return fields, sources, selected
        is_wanted = np.ones(len(fields.rows), np.bool_) if selected.is_wanted is None else selected.is_wanted
        if self._has_kinds:
            is_wanted[empty] = False
        else:
            self._refuse_empty(fields, empty[is_wanted[empty]])
        is_wanted[list(fields.faults.reasons)] = True
        if is_wanted.all():
            return fields, sources, selected
        kept = np.flatnonzero(is_wanted)
        texts = None if selected.texts is None else selected.texts.take(kept, axis=0)
        fields = fields.take(kept)
        return fields, self._selector.view(fields), Selected(selected.numbers.take(kept, axis=0), None, texts)

    def _refuse_empty(self, fields: Fields, places: NDArray[np.intp]) -> None:
        if fields.is_unreadable is not None:
            for place in places[fields.is_unreadable[places].any(axis=1)].tolist():
                path = self._reader.layout.names[fields.is_unreadable[place].argmax()]
                fields.faults.add([place], f"wrong type in {path}: expected a number")
        fields.faults.add(places.tolist(), "the record has none of the job's fields")


def _take(column: list[Any], places: NDArray[np.intp] | slice) -> list[Any]:
    return column[places] if isinstance(places, slice) else list(map(column.__getitem__, places.tolist()))


def _take_marks(marks: NDArray[Any], places: NDArray[np.intp] | slice) -> NDArray[Any]:
    return marks[places] if isinstance(places, slice) else marks.take(places)  # Indexing copies member by member.


def _check_kafka_keys(fields: Fields, batch: Batch, needs_keys: bool) -> None:
    if not needs_keys and len(batch.keys.data) <= MAX_KEY_BYTES:
        return
    lengths = batch.keys.lengths[fields.rows]
    fields.faults.add_where(lengths > MAX_KEY_BYTES, f"the key is longer than {MAX_KEY_BYTES:,} bytes")
    if needs_keys:
        fields.faults.add_where(lengths == NULL, "the record has no key, which `entity` needs")
