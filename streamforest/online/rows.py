"""What the stages work on. A row is not a message: it has its own id, entity and time."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from operator import attrgetter
from typing import TYPE_CHECKING, Any, Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamforest.jit import kernel_in_place
from streamforest.records.batch import Batch, Spans
from streamforest.records.ids import Ids, RecordIds, TextIds
from streamforest.trees.tables import Floats

if TYPE_CHECKING:  # Or else any change to a decoder would have all the stages' kernels compiled again.
    from streamforest.records.decode import Columns

Bools = NDArray[np.bool_]
Indices = NDArray[np.intp]
Objects = NDArray[np.object_]

_LATEST_MILLISECONDS = 1e14  # The year 5138. A later Kafka timestamp is no time.
_MOST_TEXTS_A_ROW = 2  # `take` keeps the tags of the rows that it leaves out. Past this, `join` sheds them.
_COLUMNS = (
    "partitions",
    "offsets",
    "parts",
    "times",
    "values",
    "entities",
    "labels",
    "join_keys",
    "is_unknown",
    "marks",
    "tags",
    "texts",
    "origins",
    "buckets",
    "judged",
    "value_times",
)
_SPANS = "keys", "kept", "headers"


@dataclass(eq=False, slots=True)  # Never changed, but a frozen one would take 3 us to make.
class Rows:
    """Rows as columns, in the order in which they are judged. A column that the job does not have is None."""

    topic: str
    partitions: NDArray[np.int32]
    offsets: NDArray[np.int64]  # Of their messages. For buckets, their numbers since 1970.
    parts: NDArray[np.int32]  # How many rows of the same message come before each.
    keys: Spans  # Of the rows' results.
    times: Floats  # Epoch seconds, as the producer gave them, or NaN.
    values: Floats  # (n_rows, n_fields), with NaN for a missing value, and a hash for a category.
    entities: Objects | None
    labels: Objects | None
    join_keys: Objects | None  # What late labels call the rows, if not by their ids.
    tag_texts: Mapping[float, str]  # By hash.
    has_times: bool  # Otherwise `times` only counts the rows.
    is_unknown: Bools | None = None  # (n_rows, n_fields): a value that is not there, or not whole, and is no news.
    marks: NDArray[Any] | None = None  # Of MARK.
    tags: Floats | None = None  # A hash of each row's.
    texts: Objects | None = None  # (n_rows, n_categories).
    origins: NDArray[Any] | None = None  # Of ORIGIN, for rows that are regrouped: where their messages are.
    kept: Spans | None = None  # What `output.keep` names, as a line of JSON.
    headers: Spans | None = None  # Of the rows' results. None if no row has any.
    # Only for buckets.
    buckets: Objects | None = None  # Their ids.
    judged: Floats | None = None  # `values`, with what chance does to small counts taken out.
    value_times: Floats | None = None  # (n_rows, n_fields): when each counter was read.

    @classmethod
    def of(cls, batch: Batch, columns: "Columns") -> Self:
        readable = columns.rows
        parts = np.zeros(len(readable), np.int32)
        _number_parts(readable, parts)
        return cls(
            batch.topic,
            batch.partitions[readable],
            batch.offsets[readable],
            parts,
            batch.keys.take(readable),
            _find_times(batch, columns),
            columns.numbers,
            columns.entities,
            _as_objects(columns.labels),
            _as_objects(columns.keys),
            columns.tag_texts,
            has_times=columns.times is not None or batch.timestamps is not None,
            is_unknown=columns.is_unknown,
            marks=columns.marks,
            tags=columns.tags,
            kept=columns.kept,
            headers=columns.headers,
            texts=columns.texts,
        )

    @classmethod
    def of_values(cls, times: Floats, values: Floats) -> Self:
        """Rows from outside the stream, which have no ids."""
        zeros = np.zeros(len(times), np.int64)
        small_zeros = zeros.astype(np.int32)
        return cls(
            "", small_zeros, zeros, small_zeros, Spans.nulls(len(times)), times, values, None, None, None, {}, True
        )

    @classmethod
    def join(cls, parts: Sequence["Rows"], order: Indices | None = None) -> "Rows":
        """Of one or more parts, from one job. `order` merges them, as `take` would, keeping each part's own order."""
        first = parts[0]
        if len(parts) == 1:
            return first
        destinations = None
        if order is not None:
            destinations = np.empty_like(order)
            destinations[order] = np.arange(len(order))
        columns: dict[str, Any] = {}
        for name in first._column_names():
            arrays = [getattr(part, name) for part in parts]
            columns[name] = _join_arrays(arrays, destinations)
        for name in _SPANS:
            if any(getattr(part, name) for part in parts):
                spans = Spans.join([getattr(part, name) or Spans.nulls(len(part)) for part in parts])
                columns[name] = spans if order is None else spans.take(order)
        texts: dict[float, str] = {}
        for part in parts:
            texts.update(part.tag_texts)
        if len(texts) > _MOST_TEXTS_A_ROW * len(columns["offsets"]):
            texts = {code: texts[code] for code in np.intersect1d(list(texts), columns["tags"]).tolist()}
        return first._replace(columns | {"tag_texts": texts})

    def __len__(self) -> int:
        return len(self.offsets)

    @property
    def ids(self) -> Ids:
        if self.buckets is not None:
            return TextIds(self.buckets.tolist())
        if self.origins is not None:
            partitions, offsets, parts = (self.origins[name].copy() for name in ("partition", "offset", "part"))
            return RecordIds(self.topic, partitions, offsets, parts)
        return RecordIds(self.topic, self.partitions, self.offsets, self.parts)

    @property
    def n_copied_bytes(self) -> int:
        """Of what the results get from their records."""
        return sum(int(spans.lengths.clip(0).sum()) for spans in (self.kept, self.headers) if spans)

    def read_kept(self, row: int) -> dict[str, Any]:
        line = self.kept and self.kept.item(row)
        return msgspec.json.decode(line, type=dict[str, Any]) if line else {}

    def take(self, places: Indices | slice) -> "Rows":
        columns = {name: take_rows(getattr(self, name), places) for name in self._column_names()}
        columns |= {name: getattr(self, name).take(places) for name in _SPANS if getattr(self, name)}
        return self._replace(columns)

    def read_text(self, row: int, column: int, categories: Indices) -> str | None:
        """Of a category. `categories` are the columns of all."""
        if self.texts is None:
            return None
        text: str | None = self.texts[row, categories.searchsorted(column)]
        return text

    def _replace(self, changes: Mapping[str, Any]) -> "Rows":
        """As `dataclasses.replace`, in a quarter of the time."""
        return Rows(*map(changes.get, _MEMBERS, _read_members(self)))

    def _column_names(self) -> list[str]:
        return [name for name in _COLUMNS if getattr(self, name) is not None]


_MEMBERS = [member.name for member in fields(Rows)]
_read_members = attrgetter(*_MEMBERS)


def take_rows(array: NDArray[Any], places: Indices | slice) -> Any:
    return array[places] if isinstance(places, slice) else array.take(places, axis=0)  # Thrice as fast as indexing.


def _join_arrays(arrays: Sequence[NDArray[Any]], destinations: Indices | None) -> NDArray[Any]:
    """With one copy, also where `destinations` merge them."""
    joined = np.empty((sum(map(len, arrays)), *arrays[0].shape[1:]), arrays[0].dtype)
    items = _as_items(joined)
    first = 0
    for array in map(_as_items, arrays):
        end = first + len(array)
        if destinations is None:
            items[first:end] = array
        elif array.dtype.kind == "V":
            items.put(destinations[first:end], array)
        else:
            items[destinations[first:end]] = array
        first = end
    return joined


def _as_items(array: NDArray[Any]) -> NDArray[Any]:
    """Each row as one item of bytes. NumPy copies those several times as fast as a row's members, one by one."""
    if array.dtype.hasobject or (array.ndim == 1 and not array.dtype.names):
        return array
    row_bytes = array.itemsize * math.prod(array.shape[1:])
    return np.ascontiguousarray(array).reshape(-1).view(f"V{row_bytes}")


def count_partitions(partitions: NDArray[np.int32]) -> int:
    """One more than the highest."""
    return int(partitions[partitions.argmax()]) + 1 if len(partitions) else 1  # For few rows, far quicker than `max`.


@kernel_in_place
def _number_parts(messages: Indices, parts: NDArray[np.int32]) -> None:
    for row in range(1, len(messages)):
        if messages[row] == messages[row - 1]:
            parts[row] = parts[row - 1] + 1


def _as_objects(values: list[Any] | None) -> Objects | None:
    return None if values is None else np.fromiter(values, object, len(values))


def _find_times(batch: Batch, columns: "Columns") -> Floats:
    if columns.times is not None:
        return columns.times
    if batch.timestamps is None:  # In a file without times, each record counts as a second.
        seconds: Floats = np.add(batch.offsets[columns.rows], 1.0)
        return seconds
    milliseconds = batch.timestamps[columns.rows]
    is_time = (milliseconds >= 0) & (milliseconds < _LATEST_MILLISECONDS)
    return np.where(is_time, milliseconds / 1_000, np.nan)
