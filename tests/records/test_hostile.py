"""No record or label may end a job, spoil its neighbours, or keep it from being stored."""

import json
from collections import UserDict
from contextlib import suppress
from dataclasses import replace
from datetime import date, timedelta
from decimal import Decimal
from functools import reduce

import msgpack
import msgspec
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from streamforest import Job, Processor, load, save
from streamforest.records.avro import parse_schema
from streamforest.records.batch import Batch, Spans
from streamforest.records.decode import Decoder
from streamforest.records.label_messages import LabelDecoder
from tests.kafka_support import committed_offsets, create_topic, end_offsets, eventually, produce, read_all
from tests.records.hostile import FIELDS, KNOWN_VALUES, ROLES, VALUES, Producer
from tests.registry import framed
from tests.service import Service

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

_SCALAR = ["null", "boolean", "long", "double", "string", "bytes"]
_ANY = [*_SCALAR, {"type": "array", "items": _SCALAR}, {"type": "map", "values": _SCALAR}]
_MEMBERS = [{"name": name, "type": _ANY} for name in Producer().ordinary(1)[0]]
AVRO_SCHEMA = {"type": "record", "name": "Any", "fields": _MEMBERS}
ENCODERS = {
    "json": lambda record: json.dumps(record).encode(),
    "msgpack": lambda record: msgpack.packb(record, unicode_errors="surrogatepass"),
    "avro": lambda record: framed(1, AVRO_SCHEMA, record),
}
_CYCLE = {}
_CYCLE.update(number=_CYCLE, again=_CYCLE)
PYTHON_VALUES = [
    *(10**5_000, 1j, Decimal("sNaN"), Decimal("1e999"), date.max, timedelta.max, pd.NaT, pd.NA, object(), {1}),
    *(np.float16("inf"), np.longdouble(1), np.uint64(2**64 - 1), np.zeros((2, 2)), UserDict(number=1), {(1,): 2}),
    *(_CYCLE, reduce(lambda inner, _: [inner], range(5_000), [])),
]
TASKS = ["classes", "rare", "regression"]
RUN = 10  # Records in a row with one value: enough for an incident of each host.
generated = settings(
    max_examples=3,
    deadline=None,
    derandomize=True,
    phases=[Phase.generate],
    suppress_health_check=list(HealthCheck),
)


def make_settings(format, labels):
    input = {"format": format if format in ENCODERS else "json"}
    if format == "avro":
        input["schema_registry"] = {"url": "http://127.0.0.1:1"}  # Never asked: each batch brings its schema.
    return {
        "name": "hostile",
        "input": input,
        "output": {"format": "msgpack" if format == "msgpack" else "json", "embedding": True},
        "time": "ts",
        "entity": "host",
        "entity_memory_mb": 16,
        "fields": FIELDS,
        "labels": labels,
        "window": {"size": 1_024},
    }


def encode_all(format, records):
    """Without those that the format cannot hold."""
    encoded = []
    for record in records:
        with suppress(TypeError, ValueError, OverflowError):
            encoded.append(ENCODERS[format](record))
    return encoded


def topic_batch(values, format, first_offset=0, keys=None):
    count = len(values)
    return Batch(
        "in",
        partitions=np.zeros(count, np.int32),
        offsets=first_offset + np.arange(count),
        timestamps=np.full(count, 1_767_225_600_000),
        keys=Spans.of_optional(keys or [None] * count),
        values=Spans.of(values),
        positions={0: first_offset + count},
        schemas={1: parse_schema([json.dumps(AVRO_SCHEMA)])},
        format=format,
    )


def assert_publishable(value):
    msgspec.json.encode(value)
    msgspec.msgpack.encode(value)


class Trial:
    """A job that has a model, and takes its records in one format."""

    def __init__(self, format, labels, folder):
        self.format = format
        self.producer = Producer()
        self.processor = Processor(Job.from_dict(make_settings(format, labels)))
        self.n_events = 0
        self._offset = 0
        self._path = folder / "job.sf"
        self.feed(self.producer.ordinary(1_500))

    def feed(self, records, labels=None):
        """Gives the status of each record that the format can hold."""
        if self.format in ("dicts", "frames"):
            results = self.processor.process(records if self.format == "dicts" else pd.DataFrame(records, dtype=object))
            events = self.processor.take_events()
            statuses = [result["status"] for result in results]
            assert len(results) == len(records)
            assert_publishable(results)
        else:
            events, statuses = self._feed_batch(encode_all(self.format, records), labels)
        assert_publishable(events)
        self.n_events += len(events)
        return statuses

    def _feed_batch(self, values, labels):
        keys = [[None, b"", b"\xff\0"][row % 3] for row in range(len(values))]
        batch = topic_batch(values, self.format, self._offset, keys)
        self._offset += len(values)
        outcome = self.processor.process_batch(replace(batch, labels=labels))
        assert_publishable([letter.reason for letter in outcome.dead_letters])
        decode = msgspec.msgpack.decode if self.format == "msgpack" else msgspec.json.decode
        results = [decode(value) for value in outcome.results.values.to_list()]
        assert all(np.isfinite(result["score"]) for result in results if result["status"] == "scored")
        statuses = {result["id"]: result["status"] for result in results}
        statuses |= {f"in/0/{each.offset}": "dead_letter" for each in outcome.dead_letters if each.topic == "in"}
        return outcome.events, [statuses[f"in/0/{offset}"] for offset in batch.offsets]

    def attack(self, values):
        for value in values:
            records = self.producer.ordinary(1)
            for role in ROLES:
                records += [self.producer.hostile(role, value) for _ in range(RUN if role in FIELDS else 1)]
            statuses = self.feed(records + self.producer.ordinary(1))
            assert statuses[0] == statuses[-1] == "scored"

    def assert_survives(self):
        """Both before and after a model has been built from whatever got in."""
        for _ in range(2):
            save(self.processor, self._path)
            self.processor = load(self._path)
            assert set(self.feed(self.producer.ordinary(300))) == {"scored"}


@pytest.mark.parametrize(
    ("format", "task"),
    [
        ("json", "classes"),
        ("msgpack", "regression"),
        ("avro", "rare"),
        ("dicts", "regression"),
        ("frames", "classes"),
    ],
)
def test_no_value_in_any_role_ends_a_job(format, task, tmp_path):
    trial = Trial(format, {"field": "label", "task": task}, tmp_path)
    trial.attack(KNOWN_VALUES + (PYTHON_VALUES if format in ("dicts", "frames") else []))
    trial.assert_survives()
    assert trial.n_events > 0

    @generated
    @given(st.lists(VALUES, min_size=8, max_size=8))
    def attack_with_generated(values):
        trial.attack(values)

    attack_with_generated()
    trial.assert_survives()


def late_labels(producer, values):
    """Each value as a label, as its key, as the record that it carries, and in each role of that record."""
    labels = []
    for value in values:
        labels.append({"ref": f"ref-{producer.count}", "label": value})
        labels.append({"ref": f"ref-{producer.count + 10**6}", "label": value})
        labels.append({"ref": value, "label": 1})
        carried = [value, *(producer.hostile(role, value) for role in ROLES)]
        labels += [{"ref": f"old-{producer.count}-{n}", "label": 1, "record": each} for n, each in enumerate(carried)]
    return labels


@pytest.mark.parametrize(("format", "task"), [("json", "classes"), ("msgpack", "classes"), ("json", "regression")])
def test_no_late_label_or_carried_record_ends_a_job(format, task, tmp_path):
    trial = Trial(format, {"topic": "late", "on": "ref", "field": "label", "task": task}, tmp_path)

    def attack(values):
        records = [trial.producer.hostile("ref", value) for value in values] + trial.producer.ordinary(1)
        labels = topic_batch(encode_all(format, late_labels(trial.producer, values)), format)
        assert trial.feed(records, replace(labels, topic="late"))[-1] == "scored"

    attack(KNOWN_VALUES)
    generated(given(values=st.lists(VALUES, min_size=20, max_size=20))(attack))()
    trial.assert_survives()


@pytest.mark.parametrize("format", ENCODERS)
@settings(generated, max_examples=60)
@given(data=st.data(), task=st.sampled_from(TASKS))
def test_what_is_decoded_is_clean_and_does_not_depend_on_its_neighbours(format, task, data):
    producer = Producer()
    attacks = st.tuples(st.sampled_from(ROLES), VALUES | st.sampled_from(KNOWN_VALUES))
    values = encode_all(format, [producer.hostile(*each) for each in data.draw(st.lists(attacks, max_size=12))])
    values += data.draw(st.lists(st.binary(max_size=12), max_size=2))
    job = Job.from_dict(make_settings(format, {"field": "label", "task": task}))

    def read(decoder, values, first_offset):
        columns = decoder.decode(topic_batch(values, None, first_offset))
        assert_publishable([columns.labels, columns.entities.tolist(), columns.texts.tolist()])
        assert {each.tobytes() for each in columns.numbers[np.isnan(columns.numbers)]} <= {np.float64("nan").tobytes()}
        rows = zip(map(bytes, columns.numbers), columns.labels, columns.entities, columns.times, strict=True)
        return dict(zip(first_offset + columns.rows, rows, strict=True)) | {
            letter.offset: letter.reason for letter in columns.dead_letters
        }

    decoder = Decoder(job)
    alone = {}
    for offset, value in enumerate(values):
        alone |= read(decoder, [value], offset)
    assert read(Decoder(job), values, 0) == alone
    assert len(alone) == len(values)


@pytest.mark.parametrize(
    ("label", "expected"),
    [(2**64 - 1, [2**64 - 1]), (2.0, [2]), ("a\ud800", ["a?"]), (2**64, []), (1e308, []), ("", []), (float("nan"), [])],
)
def test_a_late_label_is_a_class_that_can_be_stored_or_else_a_dead_letter(label, expected):
    job = Job.from_dict(make_settings("json", {"topic": "late", "field": "label"}))
    batch = topic_batch(encode_all("json", [{"id": "a", "label": label}]), None)
    messages = LabelDecoder(job, job.labels).decode(batch)
    assert repr(messages.labels) == repr(expected)
    assert len(messages.dead_letters) == 1 - len(expected)


@pytest.mark.parametrize(
    "column",
    [
        pl.Series([2**63 - 1, -(2**63) + 1]).cast(pl.Datetime("ms")),
        pl.Series([2**31 - 1, -(2**31)], dtype=pl.Int32).cast(pl.Date),
        pl.Series([2**63 - 1, 1]).cast(pl.Duration("ms")),
        pl.Series([1, 2]).cast(pl.Time),
        pl.Series([2**64 - 1, 0], dtype=pl.UInt64),
        pl.Series([Decimal("1e30"), None]),
        pl.Series([float("inf"), float("nan")], dtype=pl.Float32),
        pl.Series([b"a", b"\0"]),
        pl.Series([None, None]),
        pl.Series(["\0", "a"], dtype=pl.Categorical),
    ],
    ids=lambda column: str(column.dtype.base_type()),
)
def test_a_frame_may_have_a_column_of_any_type_in_any_role(column, tmp_path):
    processor = Processor(Job.from_dict(make_settings("frames", {"field": "label"})))
    frame = pl.DataFrame(Producer().ordinary(2))
    processor.process(frame)
    for role in "number", "counter", "category", "vector", "ts", "host", "label":
        results = processor.process(frame.with_columns(column.alias(role)))
        assert len(results) == 2
        assert_publishable(results)
    save(processor, tmp_path / "job.sf")


def test_a_running_job_publishes_commits_and_restarts(broker, tmp_path):
    topic = create_topic(broker)
    late = create_topic(broker)
    job = make_settings("json", {"topic": late, "on": "ref", "field": "label"})
    job |= {"name": None, "input": {"topic": topic}, "incidents": {"max_delay": "5000w"}}
    producer = Producer()

    def send(service, values):
        produce(broker, topic, values)
        eventually(lambda: service.metric("records_total"))
        eventually(lambda: committed_offsets(broker, service.name, topic) == end_offsets(broker, topic))

    with Service(tmp_path, broker, topic, **job) as service:
        send(service, encode_all("json", producer.ordinary(1_500)))
        eventually(lambda: service.metric("rebuilds_total") > 1)
        produce(broker, late, encode_all("json", late_labels(producer, KNOWN_VALUES)))
        values = encode_all("json", [producer.hostile(role, value) for value in KNOWN_VALUES for role in ROLES])
        send(service, [*values, (b"\xff" * 200_000, values[0])])
        strangers = [producer.ordinary(1)[0] | {"host": '\ud800"\n\0', "category": "\udfff\\"} for _ in range(60)]
        send(service, encode_all("json", strangers + producer.ordinary(100)))
        eventually(lambda: '?\\"\\n' in service.scrape())  # The stranger has fallen silent.
        assert service.metric("labels_received_total") > 0
        assert service.stop() == 0

    with Service(tmp_path, broker, topic, **job | {"name": service.name}) as service:
        send(service, encode_all("json", producer.ordinary(100)))
        assert service.metric("records_total", status="scored") == 100
        assert service.stop() == 0
    results = [msgspec.json.decode(message.value())["id"] for message in read_all(broker, f"{service.name}.scores")]
    letters = [dict(message.headers())["id"].decode() for message in read_all(broker, f"{service.name}.dead")]
    answered = results + [each for each in letters if each.startswith(topic)]
    assert sorted(answered) == sorted(f"{topic}/0/{offset}" for offset in range(end_offsets(broker, topic)[0]))
