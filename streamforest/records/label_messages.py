"""Reading late labels: each names its record by a key, and may carry the record itself."""

from typing import Any, NamedTuple

import msgspec
import numpy as np
from msgspec.structs import replace

from streamforest.job import Input, Job, Labels
from streamforest.records.batch import Batch, DeadLetter, Spans
from streamforest.records.decode import Columns, Decoder
from streamforest.records.values import hash_texts
from streamforest.trees.tables import Floats


class _Carrier(msgspec.Struct):
    record: msgspec.Raw = msgspec.Raw()


class LabelMessages(NamedTuple):
    keys: Floats  # Hashes.
    labels: list[Any]
    times: Floats  # When each was given.
    carriers: dict[int, int]  # For a message with a record, its row in `carried`.
    carried: Columns
    dead_letters: list[DeadLetter]


class LabelDecoder:
    """A label is decoded as a record whose entity is the key, and whose label must be there."""

    def __init__(self, job: Job, settings: Labels, *, is_file: bool = False) -> None:
        input = Input(format="msgpack" if job.input.format == "msgpack" else "json")
        time = (job.time or "time") if is_file else None
        labels = Labels(settings.field, task=settings.task)
        self._decoder = Decoder(
            Job(
                job.name,
                [f"not {settings.on} or {settings.field}"],  # A job needs a field, and this one is never read.
                input=input,
                time=time,
                day_first=job.day_first,
                entity=settings.on or "id",
                labels=labels,
            ),
            is_label=True,
        )
        self._record_decoder = Decoder(replace(job, input=input, labels=None))
        self._format = input.format
        self._unwrap: dict[str, Any] = {
            "json": msgspec.json.Decoder(_Carrier),
            "msgpack": msgspec.msgpack.Decoder(_Carrier),
        }

    def decode(self, batch: Batch) -> LabelMessages:
        columns = self._decoder.decode(batch)
        rows, records = columns.rows, {}
        for index, row in enumerate(rows.tolist() if b"record" in batch.values.data else ()):
            try:
                if len(
                    record := self._unwrap[batch.format or self._format].decode(batch.values.item(row) or b"").record
                ) > len("null"):
                    records[index] = bytes(record)
            except msgspec.DecodeError:  # Not strictly JSON. Its label can still be joined.
                continue
        places = np.array(list(records), np.intp)
        origins = batch.topic, batch.partitions[rows[places]], batch.offsets[rows[places]]
        carried = self._record_decoder.decode(
            Batch(*origins, None, Spans.nulls(len(places)), Spans.of(list(records.values())), {}, format=batch.format)
        )
        times = np.zeros(len(rows)) if batch.timestamps is None else batch.timestamps[rows] / 1_000
        return LabelMessages(
            hash_texts(columns.entities or []),
            columns.labels or [],
            times if columns.times is None else columns.times,
            {index: row for row, index in enumerate(places[carried.rows].tolist())},
            carried,
            columns.dead_letters + carried.dead_letters,
        )
