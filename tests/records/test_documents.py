"""JSON and MessagePack: several records a message, nested paths, unreadable values and times."""

import json
from datetime import UTC, datetime, timedelta, timezone
from zoneinfo import ZoneInfo

import msgpack
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamforest import Job, Processor
from streamforest.job import Field
from streamforest.records.absence import is_absent
from streamforest.records.batch import Batch, Spans
from streamforest.records.decode import Decoder
from streamforest.records.faults import NOT_UTF8
from streamforest.records.fields import FieldReader
from streamforest.records.formats.dates import read_dates
from streamforest.records.parsed import MAX_RECORDS
from streamforest.records.samples import read_samples
from streamforest.records.times import TimeReader


def as_batch(messages):
    return Batch.of_file("t", 0, np.arange(len(messages)), Spans.of(messages))


def read(messages, numbers=("a",), scalars=(), format="json"):
    return FieldReader(dict.fromkeys(numbers, Field()), scalars, UTC).read(as_batch(messages), format)


def list_numbers(fields):
    return np.where(is_absent(fields.numbers), None, fields.numbers).tolist()


@pytest.mark.parametrize(
    "message",
    [
        b'[{"a": 1}, {"a": 2}]',
        b'{"a": 1}\n{"a": 2}\n',
        b'{"a": 1, "b": NaN}\r\n\r\n{"a": 2}',
        b' [{"a": 1, "b": NaN}, {"a": "2"}]',
        b'{"metrics":[{"a": 1}, {"a": 2}]}',
        b'{\n  "metrics": [\n    {"a": 1, "c": "-"}, {"a": 2}]}',
        b'{"metrics":[{"a": 1, "b": NaN}, {"a": 2}]}',
    ],
)
def test_a_message_may_hold_several_records(message):
    messages = [b'{"a": 0}', message, b"[]", b'{"a": 3}\n']
    fields = read(messages, ["a", "c"])
    assert (fields.rows.tolist(), fields.numbers[:, 0].tolist()) == ([0, 1, 1, 3], [0, 1, 2, 3])
    assert (fields.n_skipped, fields.faults.reasons) == (1, {})
    assert read([message]).numbers.tolist() == [[1], [2]]
    assert [sample.row for sample in read_samples(as_batch(messages), "json")] == [0, 1, 1, 3]


def test_messagepack_may_too_and_has_a_type_for_times():
    records = [{"a": 1, "t": msgpack.Timestamp(5)}, {"a": 2}]
    fields = read([msgpack.packb(records), b"".join(map(msgpack.packb, records))], scalars=["t"], format="msgpack")
    assert (fields.rows.tolist(), fields.numbers[:, 0].tolist()) == ([0, 0, 1, 1], [1, 2, 1, 2])
    assert list(fields.scalars["t"]) == [5, None] * 2


def test_a_member_named_metrics_is_not_always_a_batch():
    assert list_numbers(read([b'{"metrics":[{"a": 1}]}'], ["metrics[0].a"])) == [[1]]
    assert list_numbers(read([b'{"metrics":[{"a": 1}], "a": 2}'])) == [[2]]


def test_a_bad_line_spares_the_others_but_no_part_of_a_record_is_taken_for_one():
    fields = read([b'{"a": 1}\n{"a": oops}\n{"a": 3}', b'{"b": [\n{"a": 4}\n'])
    assert list_numbers(fields) == [[1], [None], [3], [None]]
    assert list(fields.faults.reasons) == [1, 3]


def test_a_message_of_too_many_records_is_refused_whole():
    fields = read([b"{}\n" * (MAX_RECORDS + 1), b'{"a": 1}'])
    assert fields.faults.reasons == {0: "the message holds more than 100,000 records"}
    assert list_numbers(fields) == [[None], [1]]


def test_each_record_of_a_message_has_a_result():
    results = Processor(Job.from_dict({"name": "t", "fields": ["a"]})).process([b'[{"a": 1}, {"a": 2}]', b'{"a": 3}'])
    assert len({result["id"] for result in results}) == 3


@pytest.mark.parametrize("path", ["disks[1].used[0]", "disks.1.used.0"])
def test_paths_reach_into_arrays(path):
    records = [{"disks": [0, {"used": [7], "name": "b"}]}, {"disks": [{"used": [1]}]}, {"disks": "none"}, {path: 9}]
    fields = read([json.dumps(record).encode() for record in records], [path], ["disks[1].name"])
    assert list_numbers(fields) == [[7], [None], [None], [9]]
    assert list(fields.scalars["disks[1].name"]) == ["b", None, None, None]


@pytest.mark.parametrize("value", ["", "-", "0.010, 0.020", {"x": 1}, [1]])
def test_an_unreadable_value_costs_only_itself(value):
    records = [{"a": 1, "b": {"c": value}, "name": value}, {"a": "2", "b": {"c": "0.5"}, "name": "x"}]
    fields = read([json.dumps(record).encode() for record in records], ["a", "b.c"], ["name"])
    assert list_numbers(fields) == [[1, None], [2, 0.5]]
    assert fields.is_unreadable.tolist() == [[False, True], [False, False]]
    assert list(fields.scalars["name"]) == [value if isinstance(value, str) else None, "x"]
    assert not fields.faults.reasons


leaves = st.sampled_from([1, 2.5, "3", "-", "", None, True, "true", "null", 10**30])
keys = st.sampled_from(["a", "b", "c", "0", "a.b", "b.c"])
values = st.recursive(leaves, lambda inner: st.dictionaries(keys, inner) | st.lists(inner, max_size=2), max_leaves=6)


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.dictionaries(keys, values))
def test_a_record_reads_the_same_whatever_its_neighbours(record):
    neighbours = [b"{}", b'{"a.b.c": 1}', b'{"c": "-"}', b"broken"]
    found = set()
    for neighbour in neighbours:
        fields = read([json.dumps(record).encode(), neighbour], ["a.b.c", "c", "b.0"], ["a.c"])
        assert 0 not in fields.faults.reasons
        found.add((fields.numbers[0].tobytes(), repr(fields.scalars["a.c"][0])))
    assert len(found) == 1


def test_dates_are_read_as_datetime_reads_them():
    random = np.random.default_rng(0)
    moments = [
        datetime.fromtimestamp(seconds, timezone(timedelta(minutes=minutes)))
        for seconds, minutes in zip(
            random.uniform(1e5, 7e9, 2_000), random.integers(-900, 900, 2_000).tolist(), strict=True
        )
    ]
    texts = [moment.isoformat() for moment in moments]
    texts += [text[:26] + "789Z" for text in texts]
    assert read_dates(texts, is_utc=False).tolist() == [datetime.fromisoformat(text).timestamp() for text in texts]
    logged = [moment.strftime("%d/%b/%Y:%H:%M:%S %z") for moment in moments]
    assert read_dates(logged, is_utc=False).tolist() == [moment.timestamp() // 1 for moment in moments]

    damaged = [
        text[:place] + letter + text[place + 1 :] for text in texts[:9] for place in range(32) for letter in "39:é"
    ]
    for text, seconds in zip(damaged, read_dates(damaged, is_utc=False), strict=True):
        assert np.isnan(seconds) or seconds == datetime.fromisoformat(text).timestamp()


def test_times_of_logs_mix_with_others():
    texts = ["02/Jan/1970:01:00:00 +0100", "[02/Jan/1970:00:00:00 +0000]", "1970-01-02 01:00:00", 86_400]
    wrong = ["30/Feb/2026:00:00:00 +0000", "2100-02-29T00:00:00Z", None]
    seconds = TimeReader(ZoneInfo("Europe/Berlin"), None).read(texts + wrong)
    np.testing.assert_array_equal(seconds, [86_400] * 4 + [np.nan] * 3)


@pytest.mark.parametrize("last_line", [b"{}", b"{oops"])
def test_lines_count_together_towards_the_limit_on_records(last_line):
    half = b'{"a":1}' * (MAX_RECORDS // 2 + 1)
    fields = read([b"\n".join([half, half, last_line]), b'{"a": 2}'])
    assert len(fields.rows) == 2
    assert list(fields.faults.reasons) == [0]


def test_a_bad_line_spares_the_others_after_a_blank_line_from_windows():
    assert list_numbers(read([b'\r\n{"a": 1}\r\n{"a": oops}\r\n{"a": 3}\r\n'])) == [[1], [None], [3]]


@pytest.mark.parametrize("path", ["a", "name"])
@pytest.mark.parametrize("format", ["json", "msgpack"])
def test_a_wanted_text_that_is_not_utf8_is_refused(format, path):
    encode = msgpack.packb if format == "msgpack" else lambda record: json.dumps(record).encode()
    good = {"a": "1", "name": "cafe"}
    latin1 = encode(good | {path: "caf?"}).replace(b"?", b"\xe9")
    fields = read([encode(good), latin1], scalars=["name"], format=format)
    assert fields.faults.reasons == {1: NOT_UTF8}


@pytest.mark.parametrize("time", ["17672256000e-1", "1.7672256E+9", 1767225600, "2026-01-01T00:00:00Z"])
@pytest.mark.parametrize("neighbour", [1767225601, "2026-01-01T00:00:01Z", None])
def test_a_time_does_not_depend_on_its_neighbours(time, neighbour):
    decoder = Decoder(Job.from_dict({"name": "t", "time": "t", "fields": ["a"]}))
    columns = decoder.decode(as_batch([json.dumps({"a": 1, "t": each}).encode() for each in (time, neighbour)]))
    assert (columns.rows[0], columns.times[0]) == (0, 1767225600)
