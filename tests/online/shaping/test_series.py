"""`where`, `from`, `by` and composite entities keep series apart."""

import json

import numpy as np
import pytest

from streamforest import Job, Processor
from streamforest.errors import JobError
from tests.streams import make_batch

START = 1_800_000_000
DISK = {"from": "value", "where": {"name": "disk"}}
CPU = {"from": "value", "where": {"name": "cpu"}}


def make_processor(fields, **settings):
    return Processor(Job.from_dict({"name": "m", "time": "t", "entity": "host", "fields": fields} | settings))


def make_samples(minutes):
    random = np.random.default_rng(0)
    return [
        {"t": START + 60 * minute, "host": host, "name": name, "tags": tags, "value": level + random.normal()}
        for minute in range(minutes)
        for host in ("a", "b")
        for name, tags, level in [("cpu", {}, 30), ("disk", {"path": "/"}, 20), ("disk", {"path": "/data"}, 70)]
    ]


@pytest.mark.parametrize(
    ("test", "passing"),
    [
        (200, [200, "200"]),
        (["GET", 503], [503, "GET"]),
        (None, [None]),
        (True, [True]),
        ({"min": 200, "max": 502}, [200, "200"]),
        ({"min": 500}, [503]),
        ({"prefix": "5"}, [503]),
        ({"not": [200, None]}, [503, "GET", True]),
        ({"min": 200, "not": 200}, [503]),
    ],
)
def test_unwanted_records_are_skipped_and_are_no_dead_letters(test, passing):
    codes = [200, "200", 503, "GET", None, True]
    processor = make_processor(["x"], where={"code": test}, time=None, entity=None)
    statuses = [result["status"] for result in processor.process([{"code": code, "x": 1} for code in codes])]
    assert statuses == ["warming_up" if code in passing else "skipped" for code in codes]


def test_an_unwanted_record_need_not_be_whole_but_one_that_cannot_be_decoded_is_kept():
    batch = make_batch(
        [b'{"env": "dev"}', b"{", b'{"env": "prod", "x": 1}', b'{"env": "prod", "x": 1, "t": 1, "host": 7}']
    )
    outcome = make_processor(["x"], where={"env": "prod"}).process_batch(batch)
    assert [letter.offset for letter in outcome.dead_letters] == [1, 2]
    assert (outcome.counts["skipped"], outcome.rows.offsets.tolist()) == (1, [3])


def test_composite_entities_never_share_a_name():
    parts = [("a", "b"), ("a/b", "c"), ("a", "b/c"), ("a\\", "b/c"), ("a", None), (None, "a"), (None, None)]
    processor = make_processor(["x"], entity=["host", "container"], time=None)
    results = processor.process([{"host": host, "container": container, "x": 1} for host, container in parts])
    names = [result.get("entity") for result in results]
    assert names == ["a/b", "a\\/b/c", "a/b/c", "a\\\\/b/c", "a/", "/a", None]


@pytest.mark.parametrize("every", [None, "1m"])
def test_each_value_of_by_has_its_own_baseline_and_the_page_names_it(every):
    samples = make_samples(400)
    for sample in samples[6 * 350 :]:
        if sample["host"] == "b" and sample["tags"] == {"path": "/"}:
            sample["value"] += 50  # Which is usual for the other disk.
    processor = make_processor({"cpu": CPU, "disk": DISK | {"by": "tags.path"}}, every=every)
    results = processor.process(samples)
    (page,) = processor.take_events()
    assert (page["entity"], page["reasons"][0]["field"]) == ("b{path=/}", "disk")
    assert np.mean([result["anomaly"] for result in results[: 6 * 350]]) < 0.01


@pytest.mark.parametrize("every", [None, "1m"])
def test_a_host_that_dies_is_one_silence_and_a_disk_that_goes_is_none(every):
    samples = make_samples(100)
    samples[6 * 60 :] = [each for each in samples[6 * 60 :] if each["host"] == "a" and each["tags"] != {"path": "/"}]
    processor = make_processor({"cpu": CPU, "disk": DISK | {"by": "tags.path"}}, every=every)
    processor.process(samples)
    assert [(event["kind"], event["entity"]) for event in processor.take_events()] == [("silent", "b")]


def test_a_record_that_gives_two_rows_has_two_ids():
    processor = make_processor({"x": None, "y": {"by": "card"}})
    results = processor.process({"t": START, "host": "a", "card": "eth0", "x": 1, "y": 2})
    assert [(result["id"], result["entity"]) for result in results] == [("m/0/0", "a"), ("m/0/0/1", "a{card=eth0}")]


@pytest.mark.parametrize("every", [None, "1m"])
def test_series_that_meet_in_a_field_are_counted_and_named(every, caplog):
    values = [json.dumps(sample).encode() for sample in make_samples(10)]
    outcome = make_processor({"cpu": CPU, "disk": DISK}, every=every).process_batch(make_batch(values))
    assert outcome.counts["mixed"] >= 14
    assert [record.args for record in caplog.records] == [("disk",)]


@pytest.mark.parametrize(("levels", "is_mixed"), [((20, 70), True), ((50, 50), False), ((50,) * 10, False)])
def test_two_series_in_a_plain_field_are_named_but_events_at_one_time_are_not(levels, is_mixed, caplog):
    random = np.random.default_rng(0)
    records = [
        {"t": START + 60 * tick, "host": host, "used": random.normal(level)}
        for tick in range(200)
        for host, own_levels in (("a", [5]), ("b", levels))
        for level in own_levels
    ]
    make_processor({"used": None}).process(records)
    assert [record.args for record in caplog.records] == [("used",)] * is_mixed


@pytest.mark.parametrize("levels", [(1e9, 1e6), (1e6, 1e9), (5e6, 1e6, 2e6)])
def test_one_cards_counter_is_never_subtracted_from_anothers(levels):
    records = [{"t": START + 60 * tick, "host": "a", "sent": level + tick} for tick in range(9) for level in levels]
    values = [json.dumps(record).encode() for record in records]
    outcome = make_processor({"sent": {"type": "counter"}}).process_batch(make_batch(values))
    assert np.isnan(outcome.steps[0].values).all()
    assert outcome.counts["mixed"] > 0


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"fields": {"n": {"take": "count"}}}, "`take` needs `every`"),
        ({"fields": {"n": {"take": "p101"}}, "every": "1m"}, "a percentile such as p95"),
        ({"fields": {"n": {"take": "share"}}, "every": "1m"}, "needs a `where`"),
        ({"fields": {"n": {"take": "sum", "type": "counter"}}, "every": "1m"}, "only its `last`"),
        ({"where": {"a": {}}}, "says nothing of 'a'"),
        ({"where": {"a": {"min": 2, "max": 1}}}, "no record would pass"),
        ({"every": 0.5}, "whole number of seconds"),
        ({"grace": "1m"}, "needs `every`"),
        ({"every": "1m", "labels": {"field": "y"}}, "belongs to a bucket"),
        ({"fields": {"n": {"from": "y"}}, "labels": {"field": "y"}}, "the head would read it"),
    ],
)
def test_a_job_that_makes_no_sense_is_refused(settings, message):
    with pytest.raises(JobError, match=message):
        Job.from_dict({"name": "m", "fields": ["x"]} | settings)
