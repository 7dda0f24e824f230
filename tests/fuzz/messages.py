"""Targets for the formats of a job's input."""

import json
from base64 import b64encode
from dataclasses import replace
from datetime import UTC
from decimal import Decimal
from zoneinfo import ZoneInfo

import msgpack
import numpy as np

from streamforest import Job, Processor
from streamforest.records import avro as avro_schemas
from streamforest.records.connect import parse_json_schema
from streamforest.records.decode import Decoder
from streamforest.records.framing import find_schema_ids
from streamforest.records.headers import SCHEMA_HEADER
from streamforest.records.protobuf import schemas as protobuf_schemas
from streamforest.records.samples import guess_format
from streamforest.records.structured import read_plain
from streamforest.records.times import TimeReader
from tests.fuzz.damage import garble, mutate, pick, scramble
from tests.records.otlp import Service, as_json, as_protobuf, at_fixed_times
from tests.registry import batch_of, framed
from tests.runtime.kafka import test_envelopes, test_protobuf

_REGISTRY = {"url": "http://127.0.0.1:1"}  # Never asked: each batch brings its schemas.
_PREFIX = b"\0\0\0\0\1"  # Of the schema 1.
_TIMES = [
    *("2026-01-02T03:04:05.678+01:00", "2026-01-02 03:04:05Z", "[02/Jan/2026:03:04:05 +0100]", "1767225600.5"),
    *("13/02/2026 10:00", "2.1.2026 3:04", "Fri Jan 02 2026 03:04:05 GMT+0100 (CET)", "2024-02-29T23:59:59,123456789"),
]


def _bucketed(format, originals, fields, **settings):
    job = Job.from_dict({"name": "any", "input": {"format": format}, "every": "1m", "fields": fields, **settings})

    def attempt(random):
        damaged = [garble(original, random) for original in originals * 10]
        last = pick(originals, random)
        damaged.append(last[: random.integers(len(last))])  # No byte follows it in the buffer.
        guess_format(damaged[0])
        processor = Processor(job)
        n_refused = sum(result["status"] == "dead_letter" for result in processor.process(damaged) + processor.flush())
        return np.arange(len(damaged)) < n_refused

    return attempt


def influx():
    lines = b'# a\nm,host=a\\ b,p=/ x=1.5,y=2i,s="a\\"\nb",t=T 1700000000000000000\nm,host=c,p=5 x=1e3 1700000060'
    fields = {"m.x": {"by": "p"}, "m.y": {"type": "counter"}, "m.s": {"type": "category"}, "m.t": {"take": "p50"}}
    return _bucketed("influx", [lines] * 4, fields, entity="host")


def otlp():
    service = Service()
    originals = []
    for minute in range(2):
        service.load.set(1.5)
        service.requests.add(7, {"status": 503})
        service.latency.record(3, {"status": 200})
        service.size.record(1 + 100 * minute)
        request = at_fixed_times(service.export(), 1_700_000_000 + 60 * minute)
        originals += [as_protobuf(request), as_json(request)]
    fields = {
        "load": {},
        "requests": {"type": "counter", "where": {"status": {"min": 500}}},
        "latency": {"take": "p95", "by": "status"},
        "latency.sum": {"take": "sum"},
        "size": {"take": "mean"},
        "largest": {"from": "size", "take": "p99"},
    }
    return _bucketed("otlp", originals, fields, entity="host.name")


def logs():
    first = b'{"t": "2026-01-02T03:04:05.678+01:00", "a": {"b": [1, "-"]}}'
    second = b'{"t": "[02/Jan/2026:03:04:05 +0100]", "a.b.0": "2"}'
    originals = [first, first + b"\n" + second, b'{"metrics":[%s,%s]}' % (first, second)]
    return _bucketed("json", originals, {"a.b.0": {"take": "p95"}, "a.b[1]": {}}, time="t")


def times():
    """A text's time must not depend on its neighbours in the buffer."""
    readers = [TimeReader(UTC, day_first=True), TimeReader(ZoneInfo("Europe/Berlin"), day_first=False)]

    def attempt(random):
        reader = pick(readers, random)
        texts = [garble(text.encode(), random).decode(errors="replace") for text in _TIMES * 3]
        seconds = reader.read(texts)
        np.testing.assert_array_equal(seconds, reader.read(texts[::-1])[::-1])
        return np.isnan(seconds)

    return attempt


def _decode(job, records, schemas):
    """As a job does, and as `init` does."""
    batch = replace(batch_of(*records), schemas=schemas)
    find_schema_ids(batch)
    read_plain(batch, job.input)
    refused = [letter.offset for letter in Decoder(job).decode(batch).dead_letters]
    return np.isin(batch.offsets, refused)


def _frame(message, random):
    """Damaged, with its schema's id before it or in a header."""
    message = garble(message, random)
    if random.random() < 0.7:
        return message
    return message[len(_PREFIX) :], [(SCHEMA_HEADER.decode(), message[: len(_PREFIX)])]


def envelopes():
    row = test_envelopes.ROW
    change = test_envelopes.event("u", row, row)
    documents = [test_envelopes.wrapped(change), test_envelopes.wrapped(row, test_envelopes.ROW_SCHEMA), change]
    money = {"connect.type": "bytes", "title": test_envelopes.DECIMAL, "connect.parameters": {"scale": "2"}}
    schema = {"properties": {"amount": {"oneOf": [{"type": "null"}, money]}, "parts": {"items": money}}}
    fields = {"amount": {}, "after.rate": {}, "day": {}, "parts": {"type": "vector", "size": 2}}
    settings = {"name": "any", "fields": fields, "time": "micros", "entity": "shop", "output": {"keep": ["text"]}}

    def attempt(random):
        format = pick(["json", "msgpack"], random)
        job = Job.from_dict(settings | {"input": {"format": format}})
        mutated = [mutate(document, random) for document in documents * 4]
        if format == "msgpack":
            records = [msgpack.packb(each, unicode_errors="surrogatepass", default=str) for each in mutated]
        else:
            records = [json.dumps(each).encode() for each in mutated]
            records += [_frame(_PREFIX + json.dumps(row).encode(), random) for _ in range(4)]
        records += [garble(record, random) for record in records[: len(mutated)]]
        return _decode(job, records, {1: parse_json_schema(json.dumps(pick([schema, mutate(schema, random)], random)))})

    return attempt


def avro():
    decimal = {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2}
    members = {
        "day": {"type": "int", "logicalType": "date"},
        "price": ["null", decimal],
        "sizes": {"type": "array", "items": "double"},
        "stock": {"type": "map", "values": "long"},
        "state": {"type": "enum", "name": "State", "symbols": ["NEW", "PAID"]},
        "parent": ["null", "Row"],
    }
    row = {"type": "record", "name": "Row", "fields": [{"name": name, "type": kind} for name, kind in members.items()]}
    change = [{"name": "before", "type": ["null", row]}, {"name": "after", "type": "Row"}]
    schema = {"type": "record", "name": "Change", "fields": [*change, {"name": "op", "type": "string"}]}
    record = {"day": 20_454, "price": Decimal("1.25"), "sizes": [1.0, 2.0], "stock": {"a": 4}, "state": "PAID"}
    original = framed(1, schema, {"before": None, "after": record | {"parent": record}, "op": "c"})
    fields = {"price": {}, "stock.a": {}, "parent.day": {}, "sizes": {"type": "vector", "size": 2}}
    settings = {"time": "day", "entity": "state", "input": {"format": "avro", "schema_registry": _REGISTRY}}
    job = Job.from_dict({"name": "any", "fields": fields, **settings})

    def attempt(random):
        text = json.dumps(pick([schema, mutate(schema, random)], random))
        records = [original, *(_frame(original, random) for _ in range(20))]
        return _decode(job, records, {1: avro_schemas.parse_schema([text])})

    return attempt


def protobuf():
    place, order = (file.SerializeToString() for file in test_protobuf.FILES[-2:])
    references = {"shop/place.proto": b64encode(place).decode()}
    change = test_protobuf.Envelope(after=test_protobuf.FULL, op="c")
    # The indexes of the message's type follow the prefix.
    originals = [
        _PREFIX + b"\0" + test_protobuf.FULL.SerializeToString(),
        _PREFIX + b"\2\2" + change.SerializeToString(),
    ]
    fields = {name: {} for name in test_protobuf.NUMBERS} | {"sizes": {"type": "vector", "size": 2}}
    settings = {"time": "at", "entity": "state", "input": {"format": "protobuf", "schema_registry": _REGISTRY}}
    job = Job.from_dict({"name": "any", "fields": fields, **settings})

    def attempt(random):
        text = b64encode(pick([order, scramble(order, random)], random)).decode()
        records = [*originals, *(_frame(original, random) for original in originals * 10)]
        return _decode(job, records, {1: protobuf_schemas.parse_schema(text, references)})

    return attempt
