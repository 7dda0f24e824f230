"""Compiling everything before the first record. `python -m streamforest.runtime.precompile` does so for every job."""

import dataclasses
from itertools import accumulate, pairwise
from typing import Any, get_args

import msgspec
import numpy as np
from msgspec.structs import replace

from streamforest.detectors.depth import DepthModel
from streamforest.job import Field, Input, Job, Labels, Task
from streamforest.online.learning.learner import FIRST_MODEL_ROWS
from streamforest.online.ordering import Ordering
from streamforest.online.processor import Processor
from streamforest.online.regrouping.repeats import Repeats
from streamforest.online.regrouping.routing import ORIGIN
from streamforest.online.rows import Rows
from streamforest.online.scoring.embedding import Embedding
from streamforest.online.shaping.chance import remove_noise
from streamforest.online.trailing.sweeping import drop_expired, shrink
from streamforest.online.trailing.takes import Plan
from streamforest.online.trailing.treaps import Arena, build, list_entries
from streamforest.records.batch import Spans
from streamforest.records.fields import METRIC_FORMATS
from streamforest.records.formats.dates import read_dates
from streamforest.records.headers import VALUE_HEADERS, add_headers, pass_on, read_headers
from streamforest.records.inputs import as_batch
from streamforest.records.number_lists import spell_lists
from streamforest.records.values import hash_texts
from streamforest.runtime.kafka.wire.partitioner import rows_by_partition
from streamforest.runtime.kafka.wire.reader import Fetch
from streamforest.runtime.kafka.wire.writer import Records, write_batches
from streamforest.runtime.monitoring.histogram import Histogram
from streamforest.trees.leaves import LEAST_SWEPT_ROWS

_LABEL = "made-up label"
_LOW_THRESHOLD = 0.1  # So that some results have reasons.
_MADE_UP_METRICS = {
    "influx": "made,host=a up=1 1",
    "otlp": """{"resourceMetrics": [{"scopeMetrics": [{"metrics": [{"name": "made.up", "sum": {
        "isMonotonic": true,
        "dataPoints": [{"asInt": 1, "timeUnixNano": 1, "attributes": [{"key": "host", "value": {"intValue": 1}}]}]
    }}]}]}]}""",
}
_BATCH_SIZES = FIRST_MODEL_ROWS + 1, 8 * LEAST_SWEPT_ROWS, 1  # Few and many rows find their leaves in different ways.


def precompile(job: Job) -> None:
    """Run made-up records through a job like this one, so that no rebuild or batch has to compile a kernel."""
    # Late labels are stood in for by the records' own, and plugins by our defaults: they get no made-up records.
    estimator = job.labels.estimator if job.labels and not job.head_plugin else None
    labels = job.labels and Labels(_LABEL, job.labels.task, estimator, job.labels.embedding)
    if job.detector_plugin:
        job = replace(job, detector="anomaly_forest")
    if job.every or any(field.is_shaped for field in job.field_settings.values()) or job.input.format == "influx":
        _precompile_shaping()
    if any(field.over for field in job.field_settings.values()):
        _precompile_trailing()
    if job.needs_grouping:
        _precompile_regrouping()
    _precompile_reading(job.input.format)
    job = replace(_remove_shaping(job, labels or None), threshold=_LOW_THRESHOLD)
    processor = Processor(job)
    records = _make_up_records(job, sum(_BATCH_SIZES))
    for start, end in pairwise(accumulate(_BATCH_SIZES, initial=0)):
        batch = as_batch(records[start:end], job.name, start, job.paths)
        processor.process_batch(batch).encode("json")
    processor.pipeline.note_idle([0], 0.0)
    processor.drop([0])
    hash_texts([""])
    Histogram([]).add(np.zeros(1))
    _precompile_ordering()
    if job.output.embedding:  # So few records may not have been enough for one.
        Embedding.grow((), np.eye(LEAST_SWEPT_ROWS))
    spell_lists(np.zeros((1, 1), np.uint8))
    few = np.eye(2)  # A rebuild's last chunk of rows may be as short.
    DepthModel.fit(few, n_trees=1, sample_size=len(few), seed=0).raw_score(few)
    _precompile_kafka(Spans.join([Spans.of(records)]))


def _remove_shaping(job: Job, labels: Labels | None) -> Job:
    """The stages have the same kernels without it."""
    fields: dict[str, Field | None] = {
        f"field {index}": Field(field.type, field.size, field.direction, field.min_change, field.limit)
        for index, field in enumerate(job.field_settings.values())
    }
    entity = "entity" if job.has_entities else None
    return replace(job, fields=fields, entity=entity, where={}, every=None, grace=None, input=Input(), labels=labels)


def _precompile_shaping() -> None:
    fields = {"gauge": {"where": {"kind": 1}}, "total": {"type": "counter"}}
    remove_noise({"typical": 0.0}, "count")
    records = [{"t": 60 * minute, "kind": 1, "gauge": 1, "total": minute} for minute in range(1, 6)]
    for every in (None, "1m"):
        processor = Processor(Job.from_dict({"name": "any", "time": "t", "every": every, "fields": fields}))
        processor.process(records)
        if processor.buckets:
            processor.buckets.pass_time([0], 0.0)
        processor.flush()
    counting = {"name": "any", "time": "t", "entity": "kind", "every": "1m", "fields": {"n": {"take": "count"}}}
    Processor(Job.from_dict(counting)).process(records)


def _precompile_trailing() -> None:
    job = Job.from_dict({"name": "any", "fields": {"recent": {"take": "count", "over": "1m"}}})
    Processor(job).process({})
    trees = Plan.of(job).trees
    entries = list_entries(Arena.empty(), np.zeros(1, np.int32))
    drop_expired(entries, trees, np.zeros(1))
    shrink(entries, trees, 1)
    build(Arena.empty(), entries, np.zeros(1, np.int8), np.zeros(1, np.int32))


def _precompile_ordering() -> None:
    batch = dataclasses.replace(as_batch([b""], "any", 0, []), behind=[0, 1])
    Ordering().take(batch, Rows.of_values(np.zeros(1), np.zeros((1, 1))), [], None)


def _precompile_regrouping() -> None:
    rows = Rows.of_values(np.zeros(1), np.zeros((1, 1)))
    Repeats().remove(dataclasses.replace(rows, origins=np.zeros(1, ORIGIN)))


def _precompile_reading(format: str) -> None:
    read_dates([""], is_utc=True)
    Processor(Job.from_dict({"name": "any", "fields": ["a"]})).process(b'{"schema": {}, "payload": {"a": "-"}}')
    if format not in METRIC_FORMATS:
        return
    settings = {"name": "any", "input": {"format": format}, "entity": "host", "every": "1m", "fields": ["made.up"]}
    Processor(Job.from_dict(settings)).process([_MADE_UP_METRICS[format]] * 2)


def _make_up_records(job: Job, count: int) -> list[bytes]:
    random = np.random.default_rng(0)
    fields = job.field_settings
    records = []
    for index in range(count):
        record: dict[str | None, Any] = {name: random.random(field.size) for name, field in fields.items()}
        record |= {name: index for name, field in fields.items() if field.type == "counter"}
        record |= {name: index % 3 for name, field in fields.items() if field.type == "category"}
        # A counter that fell would be logged as holding several series.
        record |= {name: index + record[name] for name, field in fields.items() if field.type == "counter"}
        record |= {_LABEL: index % 3, job.time: index} | dict.fromkeys(job.entity_paths, index % 4)
        records.append(
            msgspec.json.encode({path: np.asarray(value).tolist() for path, value in record.items() if path})
        )
    return records


def _precompile_kafka(values: Spans) -> None:
    headers = add_headers({"made": "up"})
    read_headers(headers)
    pass_on(Spans.of([headers]), VALUE_HEADERS)
    records = Records.of(values, values)
    _, rows = next(rows_by_partition(np.zeros(len(values.starts), np.int32), records.keys, 1, 2))
    batch = next(write_batches(records, rows[:2], 1 << 20, 0, 0))
    batch.seal(0, 0, 0)
    list(Fetch("", 0, 0, bytes(batch.data)).pieces())


if __name__ == "__main__":
    for task in get_args(Task):
        settings = {
            "name": "any",
            "time": "t",
            "entity": "e",
            "fields": {"a": None, "b": {"limit": 2}},
            "labels": {"field": "y", "task": task},
        }
        precompile(Job.from_dict(settings))
        precompile(Job.from_dict(settings | {"entity": None, "seasons": {}}))
    _precompile_shaping()
    _precompile_trailing()
    for format in METRIC_FORMATS:
        _precompile_reading(format)
