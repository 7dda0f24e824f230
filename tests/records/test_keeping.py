"""`output.keep`, from each kind of input to each kind of output."""

import io
import json
from dataclasses import replace
from datetime import UTC, datetime
from decimal import Decimal

import fastavro
import msgpack
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest

from streamforest import Job, Processor, load, save
from streamforest.errors import InputError, JobError
from streamforest.records.avro import parse_schema
from streamforest.records.keeping import MAX_KEPT_BYTES
from streamforest.runtime.offline.replay import replay
from tests.streams import items, make_batch, strict_json

VALUES = [2**63 + 1, -(2**53) - 1, "007", ' é\n"😀 ', "", 19.99, 2.0, True, None, [1, {"a": None}], {"b": [False]}]


def make_job(*keep, **settings):
    return Job.from_dict({"name": "pay", "fields": ["amount"], "output": {"keep": list(keep)}} | settings)


def keep(job, records):
    return [result.get("record", result["status"]) for result in Processor(job).process(records)]


def keep_from_file(job, data):
    results = io.BytesIO()
    replay(job, io.BytesIO(data), results, lambda *_: None)
    return [strict_json(line)["record"] for line in results.getvalue().splitlines()]


def assert_identical(found, expected):
    assert json.dumps(found) == json.dumps(expected)  # Which tells 1 from 1.0 and from true.


@pytest.mark.parametrize(("format", "encode"), [("json", dict), ("json", json.dumps), ("msgpack", msgpack.packb)])
def test_any_value_is_copied_as_it_was(format, encode):
    records = [encode({"amount": 1, "id": value}) for value in VALUES]
    assert_identical(keep(make_job("id", input={"format": format}), records), [{"id": value} for value in VALUES])


@pytest.mark.parametrize(("format", "decode"), [("json", strict_json), ("msgpack", msgpack.unpackb)])
def test_both_output_formats_hold_them(format, decode):
    values = [*VALUES, [10**30]]
    batch = make_batch([json.dumps({"amount": 1, "id": value}).encode() for value in values])
    found = [
        decode(each)["record"]["id"] for each in items(Processor(make_job("id")).process_batch(batch).encode(format))
    ]
    assert_identical(found, values if format == "json" else [*VALUES, [str(10**30)]])


def test_paths_may_overlap_with_each_other_and_with_what_is_judged():
    paths = ["card", "amount", "shop", "shop.risk", "items[1].sku", "items.0", "a.b.c", "absent.name"]
    job = make_job(*paths, entity="card", fields=["amount", "shop.risk"])
    record = {"card": 7, "amount": "1.50", "shop": {"risk": 2}, "items": [3, {"sku": "x"}], "a.b": {"c": 4}}
    expected = dict(zip(paths, [7, "1.50", {"risk": 2}, 2, "x", 3, 4, None], strict=True))
    assert_identical(keep(job, [record]), [expected])


def test_each_record_keeps_its_own_among_bad_and_unwanted_ones(caplog):
    job = make_job("id", where={"skip": None}, fields={"amount": None, "v": {"type": "vector", "size": 1}})
    messages = [
        '[{"amount": 1, "id": 1}, {"amount": 1, "id": 2, "skip": 1}, {"amount": NaN, "id": 3}]',
        "junk",
        '[{"amount": 1, "id": 4}, {"v": "no vector", "id": 5}]',
        '{"amount": 1, "id": 6}\n{"cut\n{"amount": 1, "id": 7}',
    ]
    expected = [{"id": 1}, {"id": 3}, "dead_letter", {"id": 4}, "dead_letter", {"id": 6}, {"id": 7}, "dead_letter"]
    assert keep(job, messages) == expected
    assert "kept field" not in caplog.text


@pytest.mark.parametrize(
    "odd",
    ['"%s"' % ("secret" * MAX_KEPT_BYTES), "[" * 40 + "]" * 40, r'"secret\ud800"', r'{"\u0000kind": "secret"}'],
    ids=["large", "deep", "half a pair", "reserved key"],
)
def test_what_cannot_be_kept_is_named_and_its_record_is_scored(odd, caplog):
    records = [f'{{"amount": 1, "note": {note}, "id": 1}}' for note in (odd, '"fine"', odd)]
    left_out = {"id": 1, "note": None, "_omitted": ["note"]}
    assert keep(make_job("id", "note"), records) == [left_out, {"id": 1, "note": "fine"}, left_out]
    assert caplog.text.count("'note'") == 1
    assert "secret" not in caplog.text


def test_a_csv_file_gives_its_cells_as_text():
    found = keep_from_file(make_job("id", "amount"), b'id,amount\n007,1.50\n" a ",2\n,3\n')
    assert found == [{"id": "007", "amount": "1.50"}, {"id": " a ", "amount": "2"}, {"id": None, "amount": "3"}]
    with pytest.raises(InputError, match="no column 'idd'"):
        keep_from_file(make_job("idd"), b"id,amount\n1,1\n")


def test_a_parquet_file_and_a_frame_keep_their_types():
    record = {"amount": 1.5, "id": 2**62 + 1, "shop": {"name": "a", "at": {"floor": 2}}, "skus": ["x"]}
    others = {"price": Decimal("1.10"), "day": datetime(2026, 1, 2, tzinfo=UTC)}
    file = io.BytesIO()
    pyarrow.parquet.write_table(pa.Table.from_pylist([record | others]), file)
    expected = record | {"price": "1.10", "day": "2026-01-02 00:00:00.000000Z"}
    assert_identical(keep_from_file(make_job(*expected), file.getvalue()), [expected])
    found = keep(make_job("id", "shop.name", "skus"), pd.DataFrame([record]))
    assert_identical(found, [{"id": 2**62 + 1, "shop.name": "a", "skus": ["x"]}])


@pytest.mark.parametrize("unit", ["ms", "us", "ns"])
def test_a_frames_durations_are_seconds_whatever_their_unit(unit):
    frame = pd.DataFrame({"wait": pd.to_timedelta([1.5, None], unit="s").as_unit(unit), "amount": 1})
    assert keep(make_job("wait"), frame) == [{"wait": 1.5}, {"wait": None}]
    processor = Processor(make_job(fields={"wait": {"limit": 1}}))
    processor.process(frame[:1])
    assert processor.take_events()[0]["reasons"][0]["value"] == 1.5


def test_line_protocol_gives_tags_and_fields():
    job = make_job("shop", "pay.id", "pay.note", "pay.amount", input={"format": "influx"}, fields=["pay.amount"])
    lines = 'other x=1 1\npay,shop=007 amount=1.5,id=9007199254740993i,note="a b" 1767225600'
    expected = {"shop": "007", "pay.id": 9007199254740993, "pay.note": "a b", "pay.amount": 1.5}
    assert_identical(keep(job, [lines]), [expected])


def test_a_change_event_gives_the_columns_of_its_row():
    event = {"before": None, "after": {"id": 2**62 + 1, "amount": 1.5}, "op": "c"}
    assert keep(make_job("id", "op"), [json.dumps(event)]) == [{"id": 2**62 + 1, "op": "c"}]


def test_avro_gives_its_values():
    types = {"amount": "double", "id": "long", "day": {"type": "int", "logicalType": "date"}, "raw": "bytes"}
    schema = {"type": "record", "name": "Pay", "fields": [{"name": name, "type": types[name]} for name in types]}
    body = io.BytesIO()
    fastavro.schemaless_writer(body, schema, {"amount": 1, "id": 2**62 + 1, "day": 20_000, "raw": b"\xff"})
    batch = replace(make_batch([b"\0\0\0\0\1" + body.getvalue()]), schemas={1: parse_schema([json.dumps(schema)])})
    job = make_job("id", "day", "raw", input={"format": "avro", "schema_registry": {"url": "http://127.0.0.1"}})
    (result,) = Processor(job).process_batch(batch).arrange(batch).list_dicts()
    assert result["record"] == {"id": 2**62 + 1, "day": 20_000, "raw": "/w=="}


def test_an_incident_has_those_of_the_record_that_opened_it_across_restarts(tmp_path):
    def restart(processor):
        save(processor, tmp_path / "state.sf")
        return load(tmp_path / "state.sf")

    processor = Processor(make_job("id", entity="card", fields={"amount": {"limit": 100}}))
    processor.process([{"card": 1, "amount": amount, "id": 10**30 + amount} for amount in (1, 200, 300)])
    processor = restart(processor)
    processor.process([{"card": 1, "amount": 1, "id": 0}] * 100)
    processor.flush()
    events = restart(processor).take_events()
    assert [(each["event"], each["kept"]) for each in events] == [(e, {"id": 10**30 + 200}) for e in ("open", "close")]


@pytest.mark.parametrize(
    ("paths", "settings", "message"),
    [
        (["id"], {"every": "1m"}, "no one record"),
        (["id", "id"], {}, "more than once"),
        (["_omitted"], {}, "cannot be kept"),
        (list(map(str, range(33))), {}, "32"),
    ],
)
def test_what_cannot_be_done_is_refused(paths, settings, message):
    with pytest.raises(JobError, match=message):
        make_job(*paths, **settings)
