"""The messages of `<name>.regrouped`. Each is a block of rows as packed columns, and its key names the format."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import DTypeLike, NDArray

from streamforest.errors import InputError, ModelError
from streamforest.job import Job
from streamforest.online.regrouping.routing import ORIGIN, number_names
from streamforest.online.rows import Objects, Rows
from streamforest.online.texts import Texts
from streamforest.packing import VERSION, pack, unpack
from streamforest.records.batch import NULL, Batch, DeadLetter, Spans
from streamforest.records.headers import VALUE_HEADERS, pass_on
from streamforest.records.keeping import split_lines
from streamforest.records.layout import Layout
from streamforest.records.marks import BAR, MARK
from streamforest.records.naming import NO_TAGS
from streamforest.trees.tables import Floats

BLOCK_KEY = b"format %d" % VERSION
_KEY_PATTERN = re.compile(rb"format (\d{1,9})")
_KEPT_DECODER = msgspec.json.Decoder(dict[str, Any])
_REMEMBERED_BLOCKS = 64
_MOST_INPUT_PARTITIONS = 100_000  # Far more than a topic has. Only a damaged block names more.


class _Block(msgspec.Struct):
    """Its names are the stored format. `Any` stands for an array with an entry for each row."""

    fields: list[tuple[str, bool]]  # The name of each column of `values`, and whether it is a category.
    stream: int
    origins: dict[str, Any]  # The other columns of ORIGIN.
    times: Any
    values: Any
    category_texts: dict[float, str]
    names: list[str] = []
    entities: Any = None  # Places in `names`.
    keys: bytes = b""
    key_lengths: Any = None
    labels: list[bool | int | float | str | None] | None = None
    join_keys: list[str] | None = None
    is_unknown: Any = None
    tags: Any = None  # Hashes, whose texts are among those of the categories.
    marks: dict[str, Any] | None = None  # The columns of MARK.
    kept: bytes | None = None  # A line of JSON for each row.
    headers: bytes = b""
    header_lengths: Any = None


class BlockWriter:
    def __init__(self, job: Job, most_bytes: int) -> None:
        layout = Layout.of(job)
        self._fields = _describe_fields(layout)
        self._categories = layout.find("category")
        self._has_keys = not job.every  # A bucket's result has its entity as its key.
        self._most_bytes = most_bytes

    def write(self, rows: Rows, stream: int) -> dict[int, list[bytes]]:
        """For rows that have been routed: each partition's blocks, in order."""
        blocks: dict[int, list[bytes]] = {}
        for partition in np.flatnonzero(np.bincount(rows.partitions)).tolist():
            own = rows.take(np.flatnonzero(rows.partitions == partition))
            blocks[partition] = list(self._pack_within_limit(own, stream))
        return blocks

    def _pack_within_limit(self, rows: Rows, stream: int) -> Iterator[bytes]:
        block = self._pack(rows, stream)
        if len(block) <= self._most_bytes or len(rows) == 1:
            yield block
            return
        n_rows = max(len(rows) * self._most_bytes // (2 * len(block)), 1)  # Half full, since rows differ in size.
        for start in range(0, len(rows), n_rows):
            yield from self._pack_within_limit(rows.take(slice(start, start + n_rows)), stream)

    def _pack(self, rows: Rows, stream: int) -> bytes:
        assert rows.origins is not None
        origins = _split_columns(rows.origins)
        del origins["stream"]
        known = Texts(rows.tag_texts)
        known.add(rows.values[:, self._categories], rows.texts)
        texts = known.find(rows.values[:, self._categories], np.empty(0) if rows.tags is None else rows.tags)
        block = _Block(self._fields, stream, origins, rows.times, rows.values, texts, is_unknown=rows.is_unknown)
        block.tags = rows.tags
        if rows.entities is not None:
            codes, block.names = number_names(rows.entities)
            block.entities = codes.astype(np.int32)
        if self._has_keys and (rows.keys.lengths != NULL).any():
            block.keys, block.key_lengths = _pack_spans(rows.keys)
        if rows.headers:
            block.headers, block.header_lengths = _pack_spans(rows.headers)
        if rows.kept:
            block.kept, _ = _pack_spans(rows.kept)
        if rows.labels is not None:
            block.labels = rows.labels.tolist()
        if rows.join_keys is not None:
            block.join_keys = rows.join_keys.tolist()
        if rows.marks is not None:
            block.marks = _split_columns(rows.marks)
        return pack(msgspec.structs.asdict(block), ())


class Unpacked(NamedTuple):
    rows: Rows  # With the partitions and offsets of their blocks.
    dead_letters: list[DeadLetter]
    counts: Counter[str]


class BlockReader:
    """The job may have changed since a block was written. A field that the block lacks is then missing."""

    def __init__(self, job: Job) -> None:
        self.usual_rows = 1.0  # In a block, of late. It turns offsets into records, roughly.
        self._job = job
        self._fields = _describe_fields(Layout.of(job))
        self._nothing_kept = msgspec.json.encode(dict.fromkeys(job.output.keep)) + b"\n"
        self._categories = Layout.of(job).find("category")
        self._n_blocks = 0
        # Rows can be joined only if they have the same columns, so once a block has had one of these, all get it.
        self._has_marks = False
        self._has_unknowns = False

    def read(self, batch: Batch) -> Unpacked:
        parts = []
        dead_letters = []
        counts = Counter[str]()
        for place, (partition, offset) in enumerate(np.column_stack([batch.partitions, batch.offsets]).tolist()):
            key = batch.keys.item(place)
            value = batch.values.item(place) or b""
            _refuse_newer_format(key, batch.locate(offset, partition))
            try:
                block = msgspec.convert(unpack(value, ()), _Block)
                rows = self._make_rows(block, partition, offset)
            except (ModelError, msgspec.DecodeError, UnicodeError, RecursionError):
                reason = "not a block of regrouped rows: only the job may write to this topic"
                dead_letters.append(DeadLetter(batch.topic, partition, offset, key, value, reason))
                continue
            self._n_blocks += 1
            self.usual_rows += (len(rows) - self.usual_rows) / min(self._n_blocks, _REMEMBERED_BLOCKS)
            if self._job.has_entities and rows.entities is None:
                counts["skipped"] += len(rows)
            else:
                parts.append(rows)
        parts = parts or [self._make_no_rows()]
        self._has_marks |= any(rows.marks is not None for rows in parts)
        self._has_unknowns |= any(rows.is_unknown is not None for rows in parts)
        return Unpacked(Rows.join(list(map(self._add_lacking_columns, parts))), dead_letters, counts)

    def _make_rows(self, block: _Block, partition: int, offset: int) -> Rows:
        job = self._job
        _require(isinstance(block.times, np.ndarray))
        count = block.times.size
        times = _check(block.times, np.float64, count)
        values = _check(block.values, np.float64, count, len(block.fields))
        _require(not np.isinf(times).any())
        is_unknown = None
        if block.is_unknown is not None:
            is_unknown = self._arrange(block, _check(block.is_unknown, np.bool_, *values.shape), lacking=True)
        values = self._arrange(block, values, lacking=np.nan)
        texts = Texts(block.category_texts)
        tags = _read_tags(block, count) if job.tags else None
        return Rows(
            job.input.topic or job.name,
            np.full(count, partition, np.int32),
            np.full(count, offset, np.int64),
            np.zeros(count, np.int32),  # So `Ordering` may cut a block. Read again, its first rows are repeats.
            _read_spans(block.keys, block.key_lengths, count),
            times,
            values,
            _read_entities(block, count) if job.has_entities else None,
            _read_objects(block.labels, count, lacking=None) if job.label_field else None,
            _read_objects(block.join_keys, count, lacking="") if job.join_field else None,
            {} if tags is None else texts.find(tags),
            has_times=True,
            is_unknown=is_unknown,
            marks=_read_marks(block, count),
            tags=tags,
            texts=texts.spell(values[:, self._categories]),
            origins=_read_origins(block, count),
            kept=self._read_kept(block, count) if job.output.keep else None,
            headers=_read_headers(block, count) if job.output.headers else None,
        )

    def _read_kept(self, block: _Block, count: int) -> Spans:
        if block.kept is None:
            return split_lines(count * self._nothing_kept)
        lines = split_lines(block.kept)
        _require(len(lines.starts) == len(_KEPT_DECODER.decode_lines(block.kept)) == count)
        return lines

    def _make_no_rows(self) -> Rows:
        return Rows.of_values(np.empty(0), np.empty((0, len(self._fields))))

    def _arrange(self, block: _Block, columns: NDArray[Any], lacking: float) -> NDArray[Any]:
        """In the order of the job's fields."""
        if block.fields == self._fields:
            return columns
        places = {field: place for place, field in enumerate(block.fields)}
        padded = np.pad(columns, ((0, 0), (0, 1)), constant_values=lacking)
        return padded.take([places.get(field, -1) for field in self._fields], axis=1)

    def _add_lacking_columns(self, rows: Rows) -> Rows:
        if self._has_marks and rows.marks is None:
            rows = replace(rows, marks=np.zeros(len(rows), MARK))
        if self._has_unknowns and rows.is_unknown is None:
            rows = replace(rows, is_unknown=np.zeros(rows.values.shape, np.bool_))
        return rows


def _describe_fields(layout: Layout) -> list[tuple[str, bool]]:
    return [(name, field.type == "category") for name, field in zip(layout.names, layout.fields, strict=True)]


def _refuse_newer_format(key: bytes | None, place: str) -> None:
    """Such a block is no dead letter, since the next release will read it."""
    match = _KEY_PATTERN.fullmatch(key or b"")
    if match and int(match[1]) > VERSION:
        raise InputError(f"{place} has the newer format {int(match[1])}: upgrade streamforest")


def _read_origins(block: _Block, count: int) -> NDArray[Any]:
    _require(block.stream.bit_length() < 64)
    origins = _join_columns(block.origins | {"stream": np.full(count, block.stream, np.int64)}, ORIGIN, count)
    _require(all(origins[name].min(initial=0) >= 0 for name in ("partition", "offset", "part")))
    _require(origins["partition"].max(initial=0) < _MOST_INPUT_PARTITIONS)
    return origins


def _read_entities(block: _Block, count: int) -> Objects | None:
    if block.entities is None:
        return None
    codes = _check(block.entities, np.int32, count)
    _require(((codes >= 0) & (codes < len(block.names))).all())
    entities: Objects = np.fromiter(block.names, object, len(block.names))[codes]
    return entities


def _pack_spans(spans: Spans) -> tuple[bytes, NDArray[np.int32]]:
    return Spans.join([spans]).data, spans.lengths.astype(np.int32)


def _read_headers(block: _Block, count: int) -> Spans | None:
    if block.header_lengths is None:
        return None
    # This checks them too. A broker would refuse a whole batch of results for one damaged header.
    return pass_on(_read_spans(block.headers, block.header_lengths, count), VALUE_HEADERS)


def _read_spans(data: bytes, stored_lengths: Any, count: int) -> Spans:
    if stored_lengths is None:
        return Spans.nulls(count)
    lengths = _check(stored_lengths, np.int32, count).astype(np.int64)
    sizes = np.maximum(lengths, 0)
    _require(lengths.min(initial=0) >= NULL and sizes.sum() == len(data))
    return Spans(data, np.cumsum(sizes) - sizes, lengths)


def _read_objects(items: list[Any] | None, count: int, lacking: str | None) -> Objects:
    if items is None:
        return np.full(count, lacking, object)
    _require(len(items) == count)
    return np.fromiter(items, object, count)


def _read_tags(block: _Block, count: int) -> Floats:
    if block.tags is None:
        return np.full(count, NO_TAGS)
    tags = _check(block.tags, np.float64, count)
    for code in block.category_texts.keys() & set(tags.tolist()):
        msgspec.json.decode(block.category_texts[code], type=dict[str, str])
    return tags


def _read_marks(block: _Block, count: int) -> NDArray[Any] | None:
    if block.marks is None:
        return None
    marks = _join_columns(block.marks, MARK, count)
    _require(marks["kind"].max(initial=0) <= BAR)
    _require(all(np.isfinite(marks[name]).all() for name in ("started_at", "weight", "width")))
    return marks


def _split_columns(records: NDArray[Any]) -> dict[str, Any]:
    return {name: records[name] for name in records.dtype.names or ()}


def _join_columns(columns: dict[str, Any], dtype: np.dtype[Any], count: int) -> NDArray[Any]:
    records = np.zeros(count, dtype)
    for name in dtype.names or ():
        records[name] = _check(columns.get(name), dtype[name], count)
    return records


def _check(column: Any, dtype: DTypeLike, *shape: int) -> NDArray[Any]:
    _require(isinstance(column, np.ndarray) and column.dtype == dtype and column.shape == shape)
    checked: NDArray[Any] = column
    return checked


def _require(holds: bool | np.bool_) -> None:
    if not holds:
        raise ModelError("a column of the block is out of range")
