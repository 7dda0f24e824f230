"""From what Confluent's serializer writes, through a registry or a descriptor file, to fields."""

import sys
from base64 import b64encode
from dataclasses import replace
from decimal import Decimal
from itertools import count

import numpy as np
import pytest
from confluent_kafka.schema_registry import header_schema_id_serializer
from confluent_kafka.schema_registry.common.protobuf import decimal_to_protobuf
from confluent_kafka.schema_registry.confluent import meta_pb2
from confluent_kafka.schema_registry.confluent.types import decimal_pb2
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from google.protobuf import descriptor_pb2, duration_pb2, struct_pb2, text_format, timestamp_pb2, wrappers_pb2
from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message_factory import GetMessageClass
from google.type import date_pb2
from hypothesis import given, settings
from hypothesis import strategies as st

from streamforest import Job, Processor, load, save
from streamforest.errors import InputError, JobError
from streamforest.job.sections import Input
from streamforest.records.converters import require_readable
from streamforest.records.decode import Decoder
from streamforest.records.protobuf.schemas import parse_schema
from streamforest.records.structured import guess_format, read_plain
from tests.kafka_support import create_topic, produce
from tests.registry import ConfluentRegistry, batch_of, decode, with_schemas
from tests.service import Service

DECIMAL_FILE = decimal_pb2.Decimal.DESCRIPTOR.file  # Its name depends on the release of Confluent's client.
GOOGLES = descriptor_pb2, timestamp_pb2, duration_pb2, wrappers_pb2, struct_pb2, date_pb2
KNOWN = *(module.DESCRIPTOR for module in GOOGLES), DECIMAL_FILE, meta_pb2.DESCRIPTOR
PLACE = """
name: "shop/place.proto" package: "shop" syntax: "proto3"
message_type { name: "Place" field { name: "city" number: 1 type: TYPE_STRING } }
"""
ORDER = """
name: "shop/order.proto" package: "shop" syntax: "proto3"
dependency: [
  "shop/place.proto", "google/protobuf/timestamp.proto", "google/protobuf/duration.proto", "google/type/date.proto",
  "google/protobuf/wrappers.proto", "google/protobuf/struct.proto", "DECIMAL_FILE",
  "confluent/meta.proto"
]
enum_type { name: "State" value { name: "NEW" number: 0 } value { name: "PAID" number: 1 } }
message_type {
  name: "Order"
  field { name: "load" number: 1 type: TYPE_DOUBLE }
  field { name: "place" number: 2 type_name: ".shop.Place" }
  field { name: "at" number: 3 type_name: ".google.protobuf.Timestamp" }
  field { name: "took" number: 4 type_name: ".google.protobuf.Duration" }
  field { name: "tip" number: 5 type_name: ".google.protobuf.Int32Value" }
  field { name: "price" number: 6 type_name: ".confluent.type.Decimal" }
  field { name: "state" number: 7 type_name: ".shop.State" }
  field { name: "sizes" number: 8 type: TYPE_SINT32 label: LABEL_REPEATED }
  field { name: "stock" number: 9 type_name: ".shop.Order.StockEntry" label: LABEL_REPEATED }
  field { name: "extra" number: 10 type_name: ".google.protobuf.Struct" }
  field { name: "rebate" number: 11 type: TYPE_UINT64 oneof_index: 0 proto3_optional: true }
  field { name: "parent" number: 12 type_name: ".shop.Order" }
  field { name: "day" number: 13 type_name: ".google.type.Date" }
  field { name: "blob" number: 14 type: TYPE_BYTES }
  field { name: "fee" number: 15 type_name: ".shop.Order.VariableScaleDecimal" }
  oneof_decl { name: "_rebate" }
  nested_type {
    name: "StockEntry" options { map_entry: true }
    field { name: "key" number: 1 type: TYPE_STRING } field { name: "value" number: 2 type: TYPE_INT32 }
  }
  nested_type {
    name: "VariableScaleDecimal"
    field { name: "scale" number: 1 type: TYPE_INT32 } field { name: "value" number: 2 type: TYPE_BYTES }
  }
}
message_type {
  name: "Envelope"
  field { name: "before" number: 1 type_name: ".shop.Order" }
  field { name: "after" number: 2 type_name: ".shop.Order" }
  field { name: "op" number: 3 type: TYPE_STRING }
  field { name: "note" number: 4 type_name: ".shop.Envelope.Note" }
  nested_type { name: "Note" field { name: "load" number: 7 type: TYPE_INT32 } }
}
"""
FILES = [FileDescriptorProto.FromString(file.serialized_pb) for file in KNOWN]
ORDER = ORDER.replace("DECIMAL_FILE", DECIMAL_FILE.name)
FILES += [text_format.Parse(text, FileDescriptorProto()) for text in (PLACE, ORDER)]
POOL = DescriptorPool()
for file in FILES:
    POOL.Add(file)
Order = GetMessageClass(POOL.FindMessageTypeByName("shop.Order"))
Envelope = GetMessageClass(POOL.FindMessageTypeByName("shop.Envelope"))
NOON = 1_767_268_800
FULL = Order(
    load=1.5,
    place={"city": "Oslo"},
    at={"seconds": NOON, "nanos": 250_000_000},
    took={"seconds": 2, "nanos": 500_000_000},
    tip={"value": 0},
    price={"value": decimal_to_protobuf(Decimal("-12.25"), 2).value, "scale": 2},
    state="PAID",
    sizes=[-1, 2],
    stock={"a.b": 4},
    extra={"x": 5},
    rebate=0,
    parent={"parent": {"load": 6}},
    day={"year": 2026, "month": 1, "day": 1},
    blob=b"\xd7\x6d\xf8",  # "1234" in base64.
    fee={"scale": 1, "value": b"\x0f"},
)
NUMBERS = {"load": 1.5, "took": 2.5, "tip": 0, "price": -12.25, "stock.a.b": 4, "extra.x": 5, "rebate": 0}
NUMBERS |= {"parent.parent.load": 6, "day": NOON - 12 * 3_600, "blob": np.nan, "fee": 1.5}


@pytest.fixture
def registry():
    with ConfluentRegistry() as registry:
        yield registry


def serialize(registry, message, **conf):
    return registry.serialize(ProtobufSerializer(type(message), registry.client, conf), message)


def read(registry, *records, **job):
    return decode(registry.server, "protobuf", *records, **job)


def descriptor_job(folder, files=FILES, **input):
    (folder / "shop.binpb").write_bytes(FileDescriptorSet(file=files).SerializeToString())
    more = "".join(f", {key}: {value}" for key, value in input.items())
    text = f"{{name: shop, fields: [load], input: {{format: protobuf, descriptor: shop.binpb{more}}}}}"
    (folder / "job.yaml").write_text(text)
    return Job.from_file(folder / "job.yaml")


def test_each_kind_of_field_is_read(registry):
    fields = {name: {} for name in NUMBERS} | {"sizes": {"type": "vector", "size": 2}}
    columns = read(registry, serialize(registry, FULL), fields=fields, entity=["place.city", "state"], time="at")
    np.testing.assert_equal(columns.numbers[0], [*NUMBERS.values(), -1, 2])
    assert columns.entities.tolist() == ["Oslo/PAID"]
    assert columns.times.tolist() == [NOON + 0.25]


def test_a_kept_message_is_whole(registry):
    output = {"keep": ["place", "sizes", "state", "rebate"]}
    order = Order(load=1, place={"city": "Oslo"}, sizes=[-1, 2], state="PAID", rebate=2**64 - 1)
    kept = read(registry, serialize(registry, order), fields=["load"], output=output).kept
    assert kept.item(0) == b'{"place":{"city":"Oslo"},"sizes":[-1,2],"state":"PAID","rebate":%d}\n' % (2**64 - 1)


def test_a_zero_is_a_value_and_only_what_can_be_unset_is_missing(registry):
    columns = read(registry, serialize(registry, Order()), fields=["load", "tip", "rebate", "price"], entity="state")
    np.testing.assert_equal(columns.numbers[0], [0, np.nan, np.nan, np.nan])
    assert columns.entities.tolist() == ["NEW"]


@pytest.mark.parametrize("conf", [{}, {"schema.id.serializer": header_schema_id_serializer}], ids=["id", "header"])
def test_indexes_pick_the_type(registry, conf):
    records = [serialize(registry, message, **conf) for message in (Order(load=1), Envelope(note={"load": 2}).note)]
    assert read(registry, *records, fields=["load"]).numbers.tolist() == [[1], [2]]


def test_change_events_give_their_rows_and_deletes_are_skipped(registry):
    events = [Envelope(op="u", before={"load": 9}, after=FULL), Envelope(op="d", before=FULL), Envelope(op="t")]
    records = [serialize(registry, event) for event in events]
    columns = read(registry, *records, None, fields=["after.price", "load", "before.load"])
    assert columns.numbers.tolist() == [[-12.25, 1.5, 9]]
    assert (columns.dead_letters, columns.counts["skipped"], columns.counts["tombstone"]) == ([], 2, 1)


def test_a_live_job_scores_changes_and_passes_over_deletes(registry, broker, tmp_path):
    created, _ = serialize(registry, Envelope(op="c", after=FULL))
    deleted, _ = serialize(registry, Envelope(op="d", before=FULL))
    topic = create_topic(broker)
    produce(broker, topic, [created, deleted, None, created[:-1], created])
    input = {"topic": topic, "format": "protobuf", "schema_registry": {"url": registry.server.url}}
    with Service(tmp_path, broker, topic, input=input, fields=["price"], time="at") as service:
        service.wait_for(5)
        statuses = ("warming_up", "skipped", "tombstone", "dead_letter")
        assert [service.metric("records_total", status=status) for status in statuses] == [2, 1, 1, 1]


def test_whole_records_are_read_before_there_is_a_job(registry):
    batch = batch_of(serialize(registry, Envelope(op="d")), serialize(registry, Envelope(op="c", after=FULL)))
    with pytest.raises(InputError, match="URL is needed"):
        guess_format(batch)
    batch, job = with_schemas(registry.server, "protobuf", batch, fields=["load"])
    assert guess_format(batch) == "protobuf"
    ((row, record),) = read_plain(batch, job.input)
    assert (row, record["price"], record["place"], record["sizes"]) == (1, -12.25, {"city": "Oslo"}, [-1, 2])


def test_a_descriptor_file_beside_the_job_reads_bare_and_framed_messages(registry, tmp_path):
    job = descriptor_job(tmp_path, message="shop.Order")
    columns = Decoder(job).decode(batch_of(FULL.SerializeToString(), b"", serialize(registry, Order(load=3)), b"{}"))
    assert columns.numbers.tolist() == [[1.5], [0], [3]]
    assert [letter.reason for letter in columns.dead_letters] == ["not valid Protobuf: it is not a shop.Order"]


def test_the_type_that_no_other_contains_needs_no_name(tmp_path):
    event = Envelope(op="c", after={"load": 4}).SerializeToString()
    assert Decoder(descriptor_job(tmp_path)).decode(batch_of(event)).numbers.tolist() == [[4]]


def test_a_saved_model_loads_and_takes_dicts_without_its_descriptor(tmp_path):
    save(Processor(descriptor_job(tmp_path)), tmp_path / "model")
    (tmp_path / "shop.binpb").unlink()
    processor = load(tmp_path / "model")
    assert processor.process([{"load": 1}])[0]["status"] != "dead_letter"
    with pytest.raises(JobError, match=r"cannot read .*shop\.binpb"):
        processor.process([b""])


@pytest.mark.parametrize(
    ("files", "input", "problem"),
    [
        (FILES, {"message": "Order"}, "has no type Order, but has shop.Envelope"),
        (FILES[-1:], {}, "shop/place.proto is missing.*--include_imports"),
        ([FILES[1], FILES[-2]], {}, "must name the type .* google.protobuf.Timestamp, shop.Place"),
        ([], {}, "has no type"),
    ],
    ids=count(),
)
def test_a_descriptor_that_does_not_serve_is_refused(tmp_path, files, input, problem):
    with pytest.raises(JobError, match=problem):
        require_readable(descriptor_job(tmp_path, files, **input).input)


@pytest.mark.parametrize(
    "input",
    [
        {"format": "protobuf"},
        {"format": "protobuf", "descriptor": "a", "schema_registry": {"url": "http://127.0.0.1:1"}},
        {"format": "msgpack", "schema_registry": {"url": "http://127.0.0.1:1"}},
        {"descriptor": "a"},
        {"message": "a"},
    ],
    ids=count(),
)
def test_settings_that_do_not_go_together_are_refused(input):
    with pytest.raises(JobError, match=r"`(descriptor|schema_registry)`"):
        Job.from_dict({"name": "shop", "fields": ["load"], "input": input})


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "google.protobuf", None)
    with pytest.raises(JobError, match=r"streamforest\[protobuf\]"):
        require_readable(Input(format="protobuf", descriptor="a"))


def entry(file):
    return {"schemaType": "PROTOBUF", "schema": b64encode(file).decode()}


def nested(depth):
    body = b""
    for _ in range(depth):
        size = len(body)
        body = b"\x62" + bytes([size & 0x7F | 0x80, size >> 7]) + body
    return body


@pytest.mark.parametrize(
    ("answer", "rest", "reason"),
    [
        ({"schemaType": "PROTOBUF", "schema": 'syntax = "proto3";'}, b"\0", "use `input.descriptor`"),
        ({"schema": '"int"'}, b"\0", "is for `format: avro`"),
        (entry(b"\xff"), b"\0", "cannot be used"),
        (entry(FileDescriptorProto(dependency=["gone.proto"]).SerializeToString()), b"\0", "gone.proto is missing"),
        (entry(FileDescriptorProto(dependency=["google/type/no.proto"]).SerializeToString()), b"\0", "cannot be used"),
        (entry(b""), b"\0", "does not fit"),
        (None, b"", "does not fit"),
        (None, b"\2\x7e", "does not fit"),
        (None, b"\2\1", "does not fit"),
        (None, b"\xfe\xff\xff\xff\x0f", "does not fit"),
        (None, b"\0" + nested(2_000), "does not fit"),
    ],
    ids=count(),
)
def test_a_bad_schema_or_message_is_a_dead_letter(registry, answer, rest, reason):
    good = serialize(registry, Order(load=7))
    registry.answers["/schemas/ids/99"] = answer
    prefix = b"\0" + (99).to_bytes(4) if answer else good[0][:5]
    columns = read(registry, prefix + rest, good, fields=["load", "parent.load"])
    assert columns.numbers[:, 0].tolist() == [7]
    assert reason in columns.dead_letters[0].reason


def damage(data, changes):
    data = bytearray(data)
    for place, byte in changes:
        data[place % len(data)] = byte
    return bytes(data)


def test_no_schema_or_message_ends_a_job_or_harms_its_neighbours(registry):
    good = serialize(registry, FULL)
    batch, job = with_schemas(
        registry.server, "protobuf", batch_of(good), fields=list(NUMBERS), entity="state", time="at"
    )
    place = {"shop/place.proto": entry(FILES[-2].SerializeToString())["schema"]}
    changes = st.lists(st.tuples(st.integers(0, 2_000), st.integers(0, 20) | st.integers(0, 255)), max_size=3)

    @settings(deadline=None, derandomize=True, max_examples=150, database=None)
    @given(changes, st.lists(changes, min_size=1, max_size=5))
    def check(in_schema, in_messages):
        schema = parse_schema(entry(damage(FILES[-1].SerializeToString(), in_schema))["schema"], place)
        records = [b"\0" + (99).to_bytes(4) + damage(good[0][5:], each) for each in in_messages]
        mixed = replace(batch_of(*records, good), schemas={**batch.schemas, 99: schema})
        columns = Decoder(job).decode(mixed)
        assert len(columns.rows) + len(columns.dead_letters) + columns.counts["skipped"] == len(mixed)
        assert columns.rows[-1] == len(records)

    check()
