"""From the registry's answers to results and dead letters."""

import json
from dataclasses import replace
from decimal import Decimal
from io import BytesIO
from itertools import count
from types import SimpleNamespace
from uuid import UUID

import fastavro
import numpy as np
import pytest
from confluent_kafka.schema_registry import header_schema_id_serializer
from confluent_kafka.schema_registry.common.serde import SchemaId
from confluent_kafka.serialization import MessageField, SerializationContext
from hypothesis import given, settings
from hypothesis import strategies as st

from streamforest import Job, Processor
from streamforest.records.decode import Decoder
from streamforest.remote import schema_registry as registry_module
from streamforest.remote.schema_registry import Registry
from tests.registry import batch_of, framed, serve_http, serve_registry

GUID = UUID("00000000-1111-2222-3333-444444444400")


def record_of(name="Host", **types):
    return {"type": "record", "name": name, "fields": [{"name": key, "type": type} for key, type in types.items()]}


def entry(schema, *references, **more):
    named = [{"name": subject, "subject": subject, "version": 1} for subject in references]
    return {"schema": json.dumps(schema), "references": named, **more}


def varint(number):
    fastavro.schemaless_writer(body := BytesIO(), "long", number)
    return body.getvalue()


HOST = record_of(load="double")
SEVEN = framed(1, HOST, {"load": 7})


def job_for(server, **more):
    input = {"format": "avro", "schema_registry": {"url": server.url}}
    return Job.from_dict({"name": "hosts", "fields": ["load"], "input": input, **more})


def read(answers, *records):
    """The `load` of each readable record, and the reason for each other."""
    batch = batch_of(*records)
    with serve_registry(answers) as server:
        job = job_for(server)
        registry = Registry(job.input.schema_registry)
        assert registry.fetch(batch)
    columns = Decoder(job).decode(replace(batch, schemas=registry.schemas))
    return columns.numbers[:, 0].tolist(), [letter.reason for letter in columns.dead_letters]


def test_invalid_defaults_and_aliases_do_not_matter():
    field = {"name": "load", "type": "double", "default": "none", "aliases": "old"}
    assert read({"/schemas/ids/1": entry(HOST | {"fields": [field]})}, SEVEN) == ([7], [])


def test_an_id_and_its_references_are_found_in_the_context_of_the_topics_subject():
    answers = {
        "/schemas/ids/1?subject=hosts-value": entry(record_of(load="Load"), "load", subject=":.prod:hosts-value"),
        "/subjects/:.prod:load/versions/1": entry(
            {"type": "fixed", "name": "Load", "size": 1, "logicalType": "decimal", "precision": 2}
        ),
        "/schemas/ids/1": entry(record_of(other="int")),
        "/subjects/load/versions/1": entry(record_of("Load", other="int")),
    }
    assert read(answers, SEVEN[:5] + b"\x09") == ([9], [])


def test_an_id_under_another_subject_is_found():
    def respond(request):
        return (404, {"error_code": 40403}) if "subject=" in request.path else (200, entry(HOST))

    with serve_http(respond) as server:
        registry = Registry(job_for(server).input.schema_registry)
        assert registry.resolve(batch_of(SEVEN))
    assert registry.schemas[1].parsed["name"] == "Host"


def test_a_union_of_references_is_read_though_one_is_soft_deleted():
    answers = {
        "/schemas/ids/1": entry(["Host", "Disk"], "host", "disk"),
        "/subjects/host/versions/1": entry(HOST),
        "/subjects/disk/versions/1?deleted=true": entry(record_of("Disk", load="int")),
    }
    assert read(answers, SEVEN[:5] + varint(0) + SEVEN[5:], SEVEN[:5] + varint(1) + varint(3)) == ([7, 3], [])


def test_a_schema_is_named_by_id_or_guid_in_the_value_or_in_a_header():
    other = record_of(pad="int", load="float")
    body = framed(0, other, {"pad": 0, "load": 2})[5:]  # It starts as an id would.
    context = SerializationContext("hosts", MessageField.VALUE, [("trace", b"1")])
    schema_id = SchemaId("AVRO", guid=str(GUID))
    by_confluent = header_schema_id_serializer(body, context, schema_id), context.headers
    records = [
        (SEVEN, [("trace", b"__value_schema_id")]),
        (SEVEN[5:], [("__value_schema_id", SEVEN[:5])]),
        schema_id.guid_to_bytes() + body,
        by_confluent,
        (None, context.headers),
        (SEVEN, [("__value_schema_id", b"\0")]),
    ]
    loads, reasons = read({"/schemas/ids/1": entry(HOST), f"/schemas/guids/{GUID}": entry(other)}, *records)
    assert loads == [7, 7, 2, 2]
    assert reasons == ["not valid Avro: neither its first bytes nor its headers hold a schema id"]


def test_decimals_are_numbers_and_a_huge_one_is_missing():
    schema = record_of(load={"type": "bytes", "logicalType": "decimal", "precision": 6, "scale": 2})
    huge = SEVEN[:5] + varint(900_000) + b"\1" * 900_000
    loads, _ = read({"/schemas/ids/1": entry(schema)}, framed(1, schema, {"load": Decimal("-12.25")}), huge)
    np.testing.assert_equal(loads, [-12.25, np.nan])


@pytest.mark.parametrize("garbage", [b"\0\xff\xff\xff\xff", b"\1" + GUID.bytes])
def test_an_id_that_the_registry_cannot_even_look_up_does_not_pause_reading(garbage):
    loads, (reason,) = read({"/schemas/ids/1": entry(HOST)}, garbage, SEVEN)
    assert loads == [7]
    assert reason.endswith("is not in the registry")


def doubling(depth):
    schema = record_of("R0")
    for level in range(1, depth):
        schema = record_of(f"R{level}", left=schema, right=f"R{level - 1}")
    return schema


@pytest.mark.parametrize(
    ("answer", "body", "reason"),
    [
        (entry(HOST, schemaType="JSON"), b"", "is for `format: json`"),
        (entry(HOST, schemaType="XML"), b"", "is not Avro, Protobuf or JSON Schema"),
        (entry(HOST, "gone"), b"", "not in the registry: 'gone'"),
        (entry(HOST, "\ud800"), b"", "cannot be used"),
        (entry(HOST) | {"references": [{"subject": 1}]}, b"", "malformed"),
        ({"schema": None}, b"", "malformed"),
        ({"schema": "[" * 100_000}, b"", "RecursionError"),
        ({"schema": " " * (17 << 20)}, b"", "longer than 16 MiB"),
        (entry(record_of(load="\ud800")), b"", "UnknownType"),
        (entry(record_of(load="Host")), b"", "RecursionError"),
        (entry(doubling(60)), b"", "take no bytes"),
        (entry(record_of(load=["null", "Host"])), b"\2" * 500_000, "does not fit"),
        (entry(record_of(load={"type": "array", "items": "null"})), varint(2**40), "does not fit"),
        (entry(record_of(load={"type": "array", "items": record_of("Empty")})), varint(2**40), "does not fit"),
        (entry(record_of(load="string")), varint(2**60), "does not fit"),
    ],
    ids=count(),
)
def test_records_under_an_unusable_schema_are_dead_letters(answer, body, reason):
    answers = {"/schemas/ids/1": entry(HOST), "/schemas/ids/2": answer}
    loads, (found,) = read(answers, b"\0\0\0\0\2" + body, SEVEN)
    assert loads == [7]
    assert reason in found
    assert found.isascii()


def test_endless_references_are_cut_off():
    with serve_http(lambda request: (200, entry(HOST, str(hash(request.path))))) as server:
        registry = Registry(job_for(server).input.schema_registry)
        assert registry.fetch(batch_of(SEVEN))
    assert "more than 200 references" in registry.schemas[1].reason


@pytest.mark.parametrize("status", [200, 302, 400, 401, 403, 404, 429, 500])
@pytest.mark.parametrize("body", [b"<html>", b"\xff", b"[" * 100_000, [], {}, {"error_code": []}], ids=range(6))
def test_an_answer_that_is_not_a_registrys_pauses_reading(status, body, caplog):
    with serve_http(lambda _: (status, body)) as server:
        registry = Registry(job_for(server).input.schema_registry)
        assert not registry.resolve(batch_of(SEVEN))
    assert registry.schemas == {}
    assert f"HTTP status {status}" in caplog.text


def test_many_unknown_ids_are_looked_up_in_turns_and_again_for_a_later_batch(monkeypatch):
    monkeypatch.setattr(registry_module, "time", SimpleNamespace(monotonic=count().__next__))  # A second a look.
    batch = batch_of(*(framed(number, HOST, {"load": 1}) for number in range(100)))
    answers = {}
    with serve_registry(answers) as server:
        registry = Registry(job_for(server).input.schema_registry)
        turns = next(turn for turn in range(1, 100) if registry.resolve(batch))
        assert turns > 1
        assert len(registry.schemas) == 100
        answers["/schemas/ids/1"] = entry(HOST)
        assert registry.resolve(batch_of(SEVEN))
    assert registry.schemas[1].parsed["name"] == "Host"


ATTRIBUTES = ["type", "name", "namespace", "fields", "items", "values", "symbols", "size", "scale", "default"]
ATTRIBUTES += ["logicalType", "precision", "aliases", "__fastavro_parsed", "__named_schemas"]
PRIMITIVES = ["null", "boolean", "int", "long", "float", "double", "bytes", "string"]
WORDS = [*PRIMITIVES, "record", "error", "enum", "array", "map", "fixed", "decimal", "uuid", "Host", "A", "", "\ud800"]
junk = st.recursive(
    st.sampled_from([*WORDS, None, True, 0, -1, 3, 10**9, -(10**9), 2**70, 1.5, float("nan")]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(ATTRIBUTES), inner, max_size=3),
    max_leaves=4,
)
names = st.sampled_from(["A", "B", "C"])
decimals = st.fixed_dictionaries({"type": st.just("bytes"), "logicalType": st.just("decimal"), "scale": junk})


def compound(inner):
    sound = st.one_of(
        st.builds(lambda name, type: record_of(name, load=type), names, inner),
        st.builds(lambda type: {"type": "array", "items": type}, inner),
        st.builds(lambda type: {"type": "map", "values": type}, inner),
        st.builds(lambda name: {"type": "enum", "name": name, "symbols": ["X"]}, names),
        st.builds(lambda name: {"type": "fixed", "name": name, "size": 2}, names),
    )
    damaged = st.builds(lambda schema, key, value: schema | {key: value}, sound, st.sampled_from(ATTRIBUTES), junk)
    return sound | damaged | st.lists(inner, max_size=3)


types = st.recursive(st.sampled_from([*PRIMITIVES, "Host", "A"]) | decimals, compound, max_leaves=5)
schemas = st.one_of(
    st.builds(lambda type: record_of(load=type, host="string", ts="long"), types),
    st.builds(lambda type: record_of(host=type, load="int", ts="long"), types),
    st.builds(lambda type: record_of(ts=type, load="int", host="string"), types),
    types,
    junk,
)
entries = st.builds(
    lambda schema, changes: entry(schema) | changes,
    schemas,
    st.sampled_from([{}, {}, {}, {"references": entry(None, "other")["references"]}])
    | st.dictionaries(st.sampled_from(["schema", "schemaType", "references", "subject"]), junk, max_size=1),
)
bodies = st.binary(max_size=30) | st.lists(st.sampled_from([0, 2, 2, 4, 65]), min_size=8, max_size=30).map(bytes)


def test_no_schema_ends_a_job_or_harms_the_records_beside_its_own():
    sound = record_of(load="double", host="string", ts="long")
    answers = {"/schemas/ids/1": entry(sound)}
    good = framed(1, sound, {"load": 1, "host": "a", "ts": 1_767_225_600})

    @settings(deadline=None, derandomize=True, max_examples=250, database=None)
    @given(entries, entries, st.lists(bodies, min_size=1, max_size=4), st.binary(max_size=6))
    def check(answer, referenced, bodies, header):
        answers.update({"/schemas/ids/2": answer, "/subjects/other/versions/1": referenced})
        records = [b"\0\0\0\0\2" + body for body in bodies]
        batch = batch_of(*records, (bodies[0], [("__value_schema_id", header)]), good)
        registry = Registry(job.input.schema_registry)
        assert registry.fetch(batch)
        outcome = Processor(job).process_batch(replace(batch, schemas=registry.schemas))
        assert len(outcome.results.partitions) + len(outcome.dead_letters) == len(batch)
        assert len(batch) - 1 not in [letter.offset for letter in outcome.dead_letters]

    with serve_registry(answers) as server:
        job = job_for(server, entity="host", time="ts")
        check()
