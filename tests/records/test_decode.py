import json

import msgpack
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamforest import Job
from streamforest.records.decode import MAX_KEY_BYTES, Decoder
from tests.streams import make_batch

NAN, INF = np.nan, np.inf


def decode(values, fields=("a", "b"), keys=None, **job):
    return Decoder(Job.from_dict({"name": "t", "fields": list(fields), **job})).decode(make_batch(values, keys=keys))


@pytest.mark.parametrize(
    ("record", "expected"),
    [
        (b'{"b": 2, "a": 1.5, "other": [{"a": "x"}]}', [1.5, 2]),
        (b'{\n  "a": 1,\r\n  "b": 2\n}\n', [1, 2]),
        (b'\xef\xbb\xbf{"a": 1, "b": 2}', [1, 2]),
        (b'{"a": "21.5", "b": "-1e3"}', [21.5, -1000]),
        (b'{"a": null, "b": null}', [NAN, NAN]),
        (b'{"a": NaN, "b": -Infinity}', [NAN, -INF]),
        (b'{"a": "NaN", "b": 1e999}', [NAN, INF]),
        (b'{"a": "21.5", "other": NaN}', [21.5, NAN]),
        (b'{"a": true, "b": false}', [1, 0]),
        (b'{"b": 1798761601}', [NAN, 1798761601]),
        (b'{"a": 36893488147419103232}', [2.0**65, NAN]),
    ],
)
def test_ordinary_input(record, expected):
    columns = decode([record])
    assert columns.dead_letters == []
    np.testing.assert_array_equal(columns.numbers, [expected])


@pytest.mark.parametrize(
    ("record", "reason"),
    [
        (b"", "not valid JSON"),
        (b'{"a": "secret', "not valid JSON"),
        (b'{"a": "secret"}', "wrong type in a: expected a number"),
        (b'{"b": ["secret"]}', "wrong type in b: expected a number"),
        (b'["secret"]', "wrong type in the record: expected an object"),
        (b"null", "wrong type in the record"),
        (b'{"c": "secret"}', "none of the job's fields"),
        ('{"a": 1}'.encode("utf-16"), "not UTF-8"),
        (b'{"a": 1, "c": ' + b"[" * 100_000, "nested too deeply"),
    ],
    ids=lambda value: repr(value[:24]),
)
def test_a_bad_record_is_set_aside_and_its_neighbours_stay(record, reason):
    columns = decode([b'{"a": 1}', record, None, b'{"a": 4}'], keys=[b"w", b"x", b"y", b"z"])
    assert columns.rows.tolist() == [0, 3]
    assert columns.numbers[:, 0].tolist() == [1, 4]
    (letter,) = columns.dead_letters
    assert letter[:5] == ("in", 0, 1, b"x", record)
    assert reason in letter.reason
    assert "secret" not in letter.reason


def test_two_halves_of_a_record_are_not_joined():
    columns = decode([b'{"a":', b"1}", b'{"a": 3}'])
    assert (columns.rows.tolist(), len(columns.dead_letters)) == ([2], 2)


@pytest.mark.parametrize("halves", [(b'{"x":"}', b'{","a":2}'), (b'{"x":[{}', b'{}],"a":2}'), (b'{"x":{}', b',"a":2}')])
def test_a_double_record_cannot_make_up_for_two_halves(halves):
    columns = decode([b'{"a":1}{"a":1}', *halves, b'{"a":3}'])
    assert (columns.rows.tolist(), columns.numbers[:, 0].tolist()) == ([0, 0, 3], [1, 1, 3])


def test_a_key_too_long_to_repeat_is_a_dead_letter():
    columns = decode([b'{"a": 1}'] * 2, keys=[b"k" * (MAX_KEY_BYTES + 1), b"k" * MAX_KEY_BYTES])
    assert (columns.rows.tolist(), [letter.offset for letter in columns.dead_letters]) == ([1], [0])


def test_dots_are_steps_or_parts_of_keys():
    records = [
        {"a": {"b": {"c": 1}}, "load": 5, "x": {"y": "yes"}},
        {"a.b": {"c": 2}, "load.5m": 6, "x.y": "no"},
        {"a": {"b.c": None}, "load": [1]},
        {"a.b.c": 4, "a": None, "load": {"5m": 7}},
        {"a": {"b": 9}},
    ]
    columns = decode([json.dumps(record).encode() for record in records], ["load.5m", "a.b.c"], labels={"field": "x.y"})
    np.testing.assert_array_equal(columns.numbers, [[NAN, 1], [6, 2], [NAN, NAN], [7, 4]])
    assert columns.labels == ["yes", "no", None, None]
    assert [letter.offset for letter in columns.dead_letters] == [4]


def test_labels_stay_with_their_rows():
    records = [b'{"a": 1, "y": true}', b'{"y": 1}', b'{"a": 3, "y": 0.5}', b'{"a": 4}', b'{"a": 5, "y": "disk"}']
    columns = decode(records, labels={"field": "y"})
    assert (columns.rows.tolist(), columns.labels) == ([0, 3, 4], [True, None, "disk"])
    assert "wrong type in y" in columns.dead_letters[1].reason


@pytest.mark.parametrize(("format", "dump"), [("json", lambda r: json.dumps(r).encode()), ("msgpack", msgpack.packb)])
@settings(max_examples=60, deadline=None, derandomize=True)
@given(data=st.data())
def test_a_batch_equals_its_single_records(format, dump, data):
    numbers = st.none() | st.floats() | st.integers(-(2**53), 2**53)
    good = st.dictionaries(st.sampled_from("ab"), numbers, min_size=1)
    drawn = data.draw(st.lists(good | st.binary(max_size=12) | good.map(lambda record: dump(record)[:-1]), max_size=12))
    records = [dump(record) if isinstance(record, dict) else record for record in drawn] * 200
    columns = decode(records, input={"format": format})

    readable = [len(decode([record], input={"format": format}).rows) == 1 for record in records[: len(drawn)]] * 200
    assert columns.rows.tolist() == np.flatnonzero(readable).tolist()
    assert len(columns.rows) + len(columns.dead_letters) == len(records)
    by_row = dict(zip(columns.rows.tolist(), columns.numbers, strict=True))
    for row, record in enumerate(drawn):
        if isinstance(record, dict):
            expected = np.array([record.get("a"), record.get("b")], float)
            np.testing.assert_array_equal(by_row[len(records) - len(drawn) + row], expected)


@pytest.mark.parametrize(
    "time",
    [
        1798761601.5,
        1798761601500,
        1798761601500000,
        1798761601500000000,
        "1798761601500",
        "1.7987616015E9",
        "Fri Jan 01 2027 02:00:01.5 GMT+0200 (Eastern European Standard Time)",
        "2026-12-31 19:00:01.5 UTC-05:00",
        "2027-01-01T00:00:01.5Z",
        "2027-01-01 01:00:01.500+01:00",
        "2027-01-01T00:00:01.500000000",
    ],
)
def test_times_in_any_usual_form(time):
    assert decode([json.dumps({"a": 1, "at": {"t": time}}).encode()], time="at.t").times.tolist() == [1798761601.5]


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"t": "yesterday"}, "no time in t"),
        ({"t": None}, "no time in t"),
        ({"host": ""}, "no entity in host"),
        ({"host": "x" * 300}, "no entity in host"),
        ({"v": [1]}, "wrong size in v"),
        ({"v": ["x", 1]}, "wrong type in v"),
    ],
)
def test_a_record_without_its_time_entity_or_vector_shifts_no_neighbour(change, reason):
    good = [{"t": index, "host": index, "v": [index, None], "c": "x", "a": index} for index in range(3)]
    fields = {"v": {"type": "vector", "size": 2}, "c": {"type": "category"}, "a": None}
    job = Job.from_dict({"name": "t", "time": "t", "entity": "host", "fields": fields})
    columns = Decoder(job).decode(
        make_batch([json.dumps(each).encode() for each in (good[0], good[1] | change, good[2])])
    )
    assert columns.dead_letters[0].reason.startswith(reason)
    assert (columns.entities.tolist(), columns.times.tolist()) == (["0", "2"], [0, 2])
    np.testing.assert_array_equal(columns.numbers[:, [0, 1, 3]], [[0, NAN, 0], [2, NAN, 2]])


def test_a_zone_that_is_only_named_in_brackets_is_not_taken_for_utc():
    record = json.dumps({"a": 1, "t": "2027-01-01 02:00:01 (Eastern European Standard Time)"}).encode()
    (letter,) = decode([record], time="t").dead_letters
    assert "no time in t" in letter.reason


def read_dates(decoder, *dates, is_from_topic=True):
    """Each record's month, or why it is a dead letter."""
    records = [json.dumps({"a": 1, "t": date}).encode() for date in dates]
    columns = decoder.decode(make_batch(records, timestamps=[0] * len(dates) if is_from_topic else None))
    months = columns.times.astype("datetime64[s]").astype("datetime64[M]").astype(int) % 12 + 1
    read = dict(zip(columns.rows.tolist(), months.tolist(), strict=True))
    read |= {each.offset: "ambiguous" if "day_first" in each.reason else "no time" for each in columns.dead_letters}
    return [read[row] for row in range(len(dates))]


def date_decoder(**job):
    return Decoder(Job.from_dict({"name": "t", "fields": ["a"], "time": "t", **job}))


DATES = ["01/02/2026", "01/99/2026", "2026-03-01", "01/02/2026", "13/02/2026", "01/02/2026", "02/13/2026"]


@pytest.mark.parametrize("cut", range(len(DATES)))
def test_on_a_topic_only_an_earlier_real_date_decides_the_order_of_day_and_month(cut):
    first = date_decoder()
    months = read_dates(first, *DATES[:cut])
    second = date_decoder()
    second.day_first = first.day_first
    months += read_dates(second, *DATES[cut:])
    assert months == ["ambiguous", "no time", 3, "ambiguous", 2, 2, "no time"]
    assert second.day_first is True


def test_elsewhere_a_later_date_decides_too():
    assert read_dates(date_decoder(), *DATES, is_from_topic=False) == [2, "no time", 3, 2, 2, 2, "no time"]


def test_the_order_in_the_job_wins_over_a_restored_one():
    decoder = date_decoder(day_first=False)
    decoder.day_first = True
    assert read_dates(decoder, "01/02/2026") == [1]


def test_true_is_no_time_whatever_its_neighbours():
    assert read_dates(date_decoder(), 1, True, "x") == [1, "no time", "no time"]


def test_a_field_that_no_record_has_is_named_once_but_not_one_that_is_null(caplog):
    decoder = Decoder(Job.from_dict({"name": "t", "fields": ["a", "null", "misspelt"]}))
    for _ in range(4):
        decoder.decode(make_batch([b'{"a": 1, "null": null}'] * 600))
    assert caplog.messages == ["none of the first 1200 records has 'misspelt': check the job's spelling"]


@pytest.mark.parametrize("time", [1798761601, "2027-01-01T00:00:01Z"])
def test_a_time_makes_no_object_unless_it_has_another_use(time, monkeypatch):
    record = json.dumps({"a": 1, "t": time}).encode()
    assert decode([record], time="t", where={"t": time}).rows.tolist() == [0]
    monkeypatch.delattr("streamforest.records.documents.decode_tokens")
    assert decode([record], time="t").times.tolist() == [1798761601]
