"""JSON Schema's framing, and the envelopes of Kafka Connect and Debezium."""

import json
from base64 import b64encode
from copy import deepcopy
from decimal import Decimal

import msgpack
import numpy as np
import pytest
from confluent_kafka.schema_registry import header_schema_id_serializer
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from hypothesis import given, settings
from hypothesis import strategies as st

from streamforest import Job, Processor
from streamforest.job.sections import Input
from streamforest.records.batch import Spans
from streamforest.records.decode import Decoder
from streamforest.records.envelopes import Envelopes
from streamforest.records.searching import find_holding, find_opening
from streamforest.records.structured import guess_format, has_envelopes, read_plain
from streamforest.records.wanted import Wanted
from tests.registry import ConfluentRegistry, batch_of, decode

DECIMAL = "org.apache.kafka.connect.data.Decimal"
VARIABLE = "io.debezium.data.VariableScaleDecimal"
DAY = 20_454
MIDNIGHT = 1_767_225_600  # Of that day.
LOOKS_LIKE_1234 = -26_588.24
NO_SCALE = "amount may be a decimal in base64, and no schema gives its scale"


def base64_of(unscaled):
    return b64encode(unscaled.to_bytes(unscaled.bit_length() // 8 + 1, signed=True)).decode()


def struct(**fields):
    return {"type": "struct", "fields": [schema | {"field": name} for name, schema in fields.items()]}


MONEY = {"type": "bytes", "name": DECIMAL, "version": 1, "parameters": {"scale": "2"}}
ROW_SCHEMA = struct(
    shop={"type": "string"},
    amount=MONEY,
    rate=struct(scale={"type": "int32"}, value={"type": "bytes"}) | {"name": VARIABLE},
    text={"type": "string"},
    blob={"type": "bytes"},
    parts={"type": "array", "items": MONEY},
    day={"type": "int32", "name": "io.debezium.time.Date"},
    micros={"type": "int64", "name": "io.debezium.time.MicroTimestamp"},
    nanos={"type": "int64", "name": "io.debezium.time.NanoTimestamp"},
    zoned={"type": "string", "name": "io.debezium.time.ZonedTimestamp"},
)
ROW = {
    "shop": "a",
    "amount": base64_of(-2_658_824),
    "rate": {"scale": 3, "value": base64_of(1_500)},
    "text": "1234",
    "blob": "1234",
    "parts": [base64_of(128), None],
    "day": DAY,
    "micros": MIDNIGHT * 10**6,
    "nanos": MIDNIGHT * 10**9,
    "zoned": "2026-01-01T01:00:00.000000+01:00",
}
EVENT_SCHEMA = struct(before=ROW_SCHEMA, after=ROW_SCHEMA, op={"type": "string"}, ts_ms={"type": "int64"})


def event(op, after=None, before=None):
    return {"before": before, "after": after, "source": {"table": "orders"}, "op": op, "ts_ms": MIDNIGHT * 1_000}


def wrapped(payload, schema=EVENT_SCHEMA):
    return {"schema": schema, "payload": payload}


def encode(record):
    return record if record is None or isinstance(record, bytes) else json.dumps(record).encode()


def read(*records, **job):
    return Decoder(Job.from_dict({"name": "orders", **job})).decode(batch_of(*map(encode, records)))


@pytest.fixture
def registry():
    with ConfluentRegistry() as registry:
        yield registry


@pytest.mark.parametrize(
    ("message", "prefix"),
    [
        (wrapped(event("c", ROW)), "payload.after."),
        (wrapped(event("u", ROW, ROW)), "after."),
        (wrapped(event("r", ROW)), ""),
        (wrapped(ROW, ROW_SCHEMA), "payload."),
        (wrapped(ROW, ROW_SCHEMA), ""),
        ({"payload": ROW, "schema": ROW_SCHEMA}, "payload."),
        (wrapped(ROW | {"other": float("nan")}, ROW_SCHEMA), ""),
    ],
)
def test_decimals_are_read_by_the_messages_own_schema(message, prefix):
    assert ROW["amount"] == "1234"
    fields = {prefix + name: {} for name in ("amount", "rate", "text", "blob", "day")}
    columns = read(message, fields=fields | {prefix + "parts": {"type": "vector", "size": 2}}, entity=prefix + "shop")
    np.testing.assert_equal(columns.numbers, [[LOOKS_LIKE_1234, 1.5, 1234, np.nan, DAY, 1.28, np.nan]])
    assert columns.entities.tolist() == ["a"]


def test_the_scale_may_change_between_messages_and_a_decimal_may_be_a_number():
    finer = struct(amount=MONEY | {"parameters": {"scale": "4"}})
    messages = [wrapped(ROW, ROW_SCHEMA), wrapped(ROW, finer), wrapped({"amount": 2.5}, finer), {"amount": "1234"}]
    assert read(*messages, fields=["amount"]).numbers[:, 0].tolist() == [LOOKS_LIKE_1234, -265.8824, 2.5, 1234]


def test_long_ids_that_are_decimals_stay_apart():
    schema = struct(id=MONEY | {"parameters": {"scale": "0"}})
    ids = [10**18, 10**18 + 1]
    messages = [wrapped({"id": base64_of(each), "load": 1}, schema) for each in ids]
    assert read(*messages, fields=["load"], entity="id").entities.tolist() == list(map(str, ids))


@pytest.mark.parametrize("time", ["day", "after.day", "micros", "nanos", "zoned", "ts_ms", "payload.ts_ms"])
def test_each_kind_of_time_is_a_time(time):
    assert read(wrapped(event("c", ROW)), fields=["amount"], time=time).times.tolist() == [MIDNIGHT]


@pytest.mark.parametrize("path", ["amount", "after.amount"])
def test_what_has_no_row_is_skipped_and_a_tombstone_stays_one(path):
    row = {"amount": 2}
    gone = [event("d", before=row), event("t"), {"before": None, "source": {}, "op": "m"}, row | {"__deleted": "true"}]
    gone += [wrapped(event("d", before=ROW)), wrapped(ROW | {"__deleted": "true"}, ROW_SCHEMA), wrapped(None, None)]
    columns = read(*gone, None, event("c", row), b"{", fields=[path])
    assert (columns.rows.tolist(), columns.counts["skipped"], columns.counts["tombstone"]) == ([8], 7, 1)
    assert [letter.offset for letter in columns.dead_letters] == [9]


def test_without_a_schema_base64_is_refused_and_text_is_read_once_it_is_known_to_be_text():
    amounts = ["1234", "BNI=", "12.50", "1234", {"scale": 1, "value": base64_of(15)}, 3, "AeJA", "1234"]
    messages = [event("c", {"amount": amount}) for amount in amounts] + [{"amount": "BNI=", "__deleted": "false"}]
    columns = read(*messages, fields=["amount"])
    assert columns.numbers[:, 0].tolist() == [12.5, 1234, 1.5, 3]
    assert [letter.offset for letter in columns.dead_letters if letter.reason.startswith(NO_SCALE)] == [0, 1, 6, 7, 8]
    assert columns.dead_letters[0].value == encode(messages[0])


def test_dicts_and_messagepack_are_read_as_json_is():
    messages = [wrapped(event("c", ROW)), event("d", before=ROW), event("c", ROW), event("c", {"amount": 1})]
    job = Job.from_dict({"name": "orders", "fields": ["amount"], "input": {"format": "msgpack"}})
    columns = Decoder(job).decode(batch_of(*map(msgpack.packb, messages)))
    assert (columns.numbers[:, 0].tolist(), columns.counts["skipped"]) == ([LOOKS_LIKE_1234, 1], 1)
    assert [result["reason"] for result in Processor(job).process(messages[2:3])] == [columns.dead_letters[0].reason]


def test_records_that_only_resemble_envelopes_are_plain():
    records = [
        {"before": 1, "after": 2, "op": "d", "amount": "1234"},
        {"schema": "v2", "payload": {"amount": 1}, "amount": "1234"},
        {"amount": "1234", "note": "__deleted", "inner": {"__deleted": "true"}},
    ]
    assert read(*records, fields=["amount"]).numbers[:, 0].tolist() == [1234] * 3


def test_plain_json_is_not_touched():
    batch = batch_of(encode({"payload": {"load": 1}, "op": "c", "__name__": "load"}), None)
    assert Envelopes(Wanted(["payload.load"]), "json").open(batch).batch is batch
    assert not has_envelopes(batch, "json")
    assert guess_format(batch) is None


def test_whole_rows_are_read_before_there_is_a_job():
    batch = batch_of(*map(encode, [event("d"), wrapped(event("c", ROW)), b"{"]))
    assert has_envelopes(batch, "json")
    changes = {"amount": LOOKS_LIKE_1234, "rate": 1.5, "parts": [1.28, None], "day": MIDNIGHT}
    assert read_plain(batch, Input()) == [(1, ROW | changes | {"ts_ms": MIDNIGHT * 1_000})]


def test_framed_json_is_read_with_or_without_a_registry(registry):
    schema = json.dumps({"title": "Host", "type": "object", "properties": {"load": {"type": "number"}}})
    in_header = {"schema.id.serializer": header_schema_id_serializer}
    records = [
        registry.serialize(JSONSerializer(schema, registry.client), {"load": 1}),
        registry.serialize(JSONSerializer(schema, registry.client, conf=in_header), {"load": 2}),
        b"\1" + bytes(16) + b'{"load": 3}',
        b'{"load": 4}',
        None,
        b"\0\0\0",
    ]
    without = Decoder(Job.from_dict({"name": "hosts", "fields": ["load"]})).decode(batch_of(*records))
    for columns in (without, decode(registry.server, "json", *records, fields=["load"])):
        assert columns.numbers[:, 0].tolist() == [1, 2, 3, 4]
        assert [letter.value for letter in columns.dead_letters] == [b"\0\0\0"]
    assert guess_format(batch_of(records[0])) == "json"


def test_a_json_schema_of_connects_gives_the_scale(registry):
    money = {"type": "number", "title": DECIMAL, "connect.type": "bytes", "connect.parameters": {"scale": "2"}}
    row = {"type": "object", "properties": {"amount": {"oneOf": [{"type": "null"}, money]}}}
    schema = {"type": "object", "properties": {"after": {"oneOf": [{"type": "null"}, row]}}}
    serializer = JSONSerializer(json.dumps(schema), registry.client, conf={"validate": False})
    records = [registry.serialize(serializer, each) for each in (event("c", ROW), event("d", before=ROW))]
    columns = decode(registry.server, "json", *records, fields=["after.amount"])
    assert (columns.numbers.tolist(), columns.counts["skipped"]) == ([[LOOKS_LIKE_1234]], 1)


def test_change_events_in_avro(registry):
    def record(name, **types):
        return {"type": "record", "name": name, "fields": [{"name": key, "type": each} for key, each in types.items()]}

    row = record(
        "Value",
        amount={"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2, "connect.name": DECIMAL},
        rate=record(VARIABLE, scale="int", value="bytes") | {"connect.name": VARIABLE},
        fee=["null", VARIABLE],
        day={"type": "int", "connect.name": "io.debezium.time.Date"},
        due={"type": "int", "logicalType": "date"},
    )
    schema = record("Envelope", before=["null", row], after=["null", "Value"], op="string")
    variable = {"scale": 1, "value": b"\x0f"}
    values = {"amount": Decimal("2.25"), "rate": variable, "fee": variable, "day": DAY, "due": DAY}
    serializer = AvroSerializer(registry.client, json.dumps(schema))
    records = [registry.serialize(serializer, each) for each in (event("d", before=values), event("c", values))]
    columns = decode(registry.server, "avro", *records, fields=["after.amount", "rate", "fee", "due"], time="day")
    assert (columns.numbers.tolist(), columns.times.tolist()) == ([[2.25, 1.5, 1.5, DAY]], [MIDNIGHT])
    assert (columns.counts["skipped"], columns.dead_letters) == (1, [])


@settings(deadline=None, derandomize=True, max_examples=100, database=None)
@given(st.lists(st.none() | st.lists(st.sampled_from([b"{", b"ab", b"abcd", b"cd"]), max_size=30).map(b"".join)))
def test_scanning_agrees_with_the_obvious_way(messages):
    values = Spans.of_optional(messages)
    assert find_holding(values, b"abcd").tolist() == [b"abcd" in (each or b"") for each in messages]
    assert find_opening(values, b"abcd").tolist() == [(each or b"")[1:5] == b"abcd" for each in messages]


def find_places(node):
    for key, value in node.items() if isinstance(node, dict) else enumerate(node):
        yield node, key
        if isinstance(value, dict | list):
            yield from find_places(value)


def test_no_envelope_ends_a_job_or_harms_its_neighbours():
    junk = [None, True, -1, 10**30, 1e999, "", "=", "\ud800", "A" * 4_000, "struct", "d", DECIMAL, [], [[]], {}]
    junk += [{"scale": 10**30, "value": "AQ=="}, {"scale": [], "value": "é"}]
    good = wrapped(event("c", ROW), struct(after=ROW_SCHEMA))
    messages = [b'{"schema":' + b"[" * 100_000, b'{"before":"\xff","op":"c"}', b'["__deleted"]']
    for sound in (good, event("c", ROW | {"amount": 1})):
        damaged = deepcopy(sound)
        for node, key in list(find_places(damaged)):
            original = node[key]
            for node[key] in junk:
                messages.append(encode(damaged))
            node[key] = original
    columns = read(*messages, good, fields=["amount", "payload.after.rate"], entity="shop", time="day")
    assert len(columns.rows) + len(columns.dead_letters) + columns.counts["skipped"] == len(messages) + 1
    assert columns.numbers[-1].tolist() == [LOOKS_LIKE_1234, 1.5]
    assert len(read_plain(batch_of(*messages), Input())) > len(messages) / 2
