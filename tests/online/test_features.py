"""Entities, counters, categories, harmless moves and seasons, as results show them."""

import json
from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from streamforest.errors import InputError
from tests.streams import Fleet, Stream, as_records, make_batch, make_job, normal_rows, on


def share_flagged(results):
    return np.mean([result["anomaly"] for result in results])


def flags(results):
    return [(result["entity"], *result["reasons"][0].values()) for result in results if result["score"] > 4]


def test_a_host_is_judged_against_its_own_normal_and_a_new_one_against_all():
    fleet = Fleet()
    assert share_flagged(fleet.run(1_500)[10_000:]) < 0.002
    assert flags(fleet.run(1, on("web-2", cpu=80))) == [("web-2", "cpu", 80, pytest.approx(15, abs=0.5))]
    newcomers = [{"ts": Fleet.START + 90_060, "host": f"new-{cpu}", "cpu": cpu, "load": 100} for cpu in (80, 1_000)]
    results = fleet.results([json.dumps(record).encode() for record in newcomers])
    assert flags(results) == [("new-1000", "cpu", 1_000, pytest.approx(47, abs=6))]


@pytest.mark.parametrize("minute", [1, 2, 3, 5, 100])
@pytest.mark.parametrize("glitch", [1e12, np.inf])
def test_a_glitch_does_not_blind_a_baseline(minute, glitch):
    fleet = Fleet()
    fleet.run(minute - 1), fleet.run(1, on("web-2", cpu=glitch)), fleet.run(800)
    assert [flag[:2] for flag in flags(fleet.run(1, on("web-2", cpu=45)))] == [("web-2", "cpu")]


def test_features_do_not_depend_on_batches():
    def features(size):
        fleet, steps = Fleet(fields={"cpu": None, "load": {"type": "counter"}}), []
        compute, records = fleet.processor.features.compute, fleet.records(100)
        fleet.processor.features.compute = lambda *arguments: steps.append(compute(*arguments)) or steps[-1]
        for start in range(0, len(records), size):
            fleet.feed(records[start : start + size])
        return np.vstack([step.features for step in steps])

    np.testing.assert_array_equal(features(7), features(2_000))


def test_a_counter_is_a_rate_and_resets_gaps_and_wrong_times_are_no_news():
    fleet, totals = Fleet(fields={"sent": {"type": "counter"}}), {}

    def count(record, rate=100):
        totals[record["host"]] = totals.get(record["host"], 0) + 60 * (rate + fleet.random.normal())
        return record | {"sent": totals[record["host"]]}

    fleet.run(800, count)
    totals["web-1"] = 0
    results = fleet.run(3, count) + fleet.run(40, lambda record: on("web-2")(count(record)))
    for time in (4.07e9, Fleet.START):
        results += fleet.run(1, lambda record, time=time: on("web-3", ts=time)(count(record))) + fleet.run(3, count)
    assert flags(results) == []
    (flag,) = flags(fleet.run(1, lambda record: count(record, 150 if record["host"] == "web-1" else 100)))
    assert flag == ("web-1", "sent", pytest.approx(150, abs=4), pytest.approx(100, abs=1))


@pytest.mark.parametrize(
    ("values", "odd", "shown"),
    [(["eu", "eu", "us"], "mars", ("mars", "eu")), ([200, "200", 200.0, 404], 500, ("500", "200"))],
)
def test_an_unseen_category_is_unusual_however_many_share_its_batch(values, odd, shown):
    stream = Stream(make_job(fields={"f0": None, "kind": {"type": "category"}}))
    kinds = np.resize(np.array(values, object), 12_000).tolist()
    assert share_flagged(stream.results(as_records(normal_rows(12_000, 1), kind=kinds))[2_000:]) < 0.002
    for result in stream.results(as_records(np.zeros((50, 1)), kind=[odd] * 50)):
        assert result["reasons"] == [{"field": "kind", "value": shown[0], "typical": shown[1]}]


def test_categories_that_are_all_new_are_no_news_and_take_bounded_memory():
    stream = Stream(make_job(fields={"f0": None, "id": {"type": "category"}}))
    assert share_flagged(stream.results(as_records(normal_rows(80_000, 1), id=range(80_000)))[10_000:]) < 0.002
    (
        stream.feed(as_records(normal_rows(1, 1), id=[0])),
        stream.feed(as_records(normal_rows(20_000, 1), id=range(20_000))),
    )
    stream.feed(as_records(normal_rows(1, 1), id=[0]))
    assert len(stream.learner.texts.snapshot()) < 40_000


@pytest.mark.parametrize("entity", [None, "host"])
@pytest.mark.parametrize(
    ("settings", "harmless", "harmful"),
    [({"direction": "up"}, -100, 130), ({"direction": "down"}, 130, -100), ({"min_change": 50}, 55, -45)],
)
def test_a_harmless_move_is_not_flagged_and_hides_nothing(entity, settings, harmless, harmful):
    fleet = Fleet(1, entity=entity, fields={"cpu": settings, "load": None})
    fleet.run(8_000)
    assert share_flagged(fleet.run(60, on("web-0", cpu=harmless, load=10))) == 0
    assert fleet.events == []
    for change, field in (({"cpu": harmful}, "cpu"), ({"cpu": harmless, "load": 30}, "load")):
        assert [reason["field"] for reason in fleet.run(1, on("web-0", **change))[0]["reasons"]] == [field]


def test_a_vector_names_its_element():
    stream = Stream(make_job(fields={"f0": None, "cores": {"type": "vector", "size": 3}}))
    stream.feed(as_records(normal_rows(5_000, 1), cores=normal_rows(5_000, 3, 1).tolist()))
    (result,) = stream.results(as_records(np.zeros((1, 1)), cores=[[0, 0, 40]]))
    assert result["reasons"][0]["field"] == "cores[2]"


@pytest.mark.parametrize(("period", "days"), [("day", 8), ("week", 22)])
def test_seasons_follow_local_time_through_a_clock_change(period, days):
    fleet, zone = Fleet(6, seasons={"period": period, "timezone": "Europe/Berlin"}), ZoneInfo("Europe/Berlin")

    def office_hours(record):
        local = datetime.fromtimestamp(record["ts"], zone)
        is_open = 9 <= local.hour < 17 and (period == "day" or local.weekday() < 5)
        return record | {
            "cpu": record["cpu"] + 40 * is_open + 5 * np.sin((local.hour + local.minute / 60) / 24 * 2 * np.pi)
        }

    fleet.minute = (86 - days) * 1_440  # Clocks change early on day 87, a Sunday.
    fleet.run(days * 1_440, office_hours)
    assert share_flagged(fleet.run(4 * 1_440 + 60, office_hours)) < 0.003
    assert fleet.events == []
    (flag,) = flags(fleet.run(1, lambda record: on("web-0", cpu=55)(office_hours(record))))  # At 03:00.
    assert flag == ("web-0", "cpu", 55, pytest.approx(18.5, abs=2))


def test_entities_stay_within_their_memory_and_the_active_ones_are_kept():
    fleet = Fleet(entity_memory_mb=16)
    entities, names = fleet.processor.features.entities, iter(range(10**6))
    fleet.run(6_000, lambda record: record if record["host"] == "web-0" else record | {"host": next(names)})
    assert len(entities) <= entities.capacity < 50_000
    assert len(entities) + entities.evictions == 6_000 * 19 + 1
    assert entities.states[entities.find(["web-0"])]["learnt"] == 6_000


def test_unkeyed_input_is_refused_and_a_stray_record_is_a_dead_letter():
    fleet = Fleet()
    fleet.processor.note_partitions(2)
    with pytest.raises(InputError, match=r"no key.*key the topic"):
        fleet.processor.process_batch(make_batch(fleet.records(1)))
    outcome = fleet.processor.process_batch(make_batch(fleet.records(1), keys=[None] + [b"key"] * 19))
    assert [letter.offset for letter in outcome.dead_letters] == [0]


def test_entities_may_move_to_a_new_partition_but_not_wander():
    fleet = Fleet()
    first, second, third = fleet.records(50), fleet.records(50), fleet.records(50)
    for records, offset, partition in ((first, 0, 0), (third, 0, 1), (second, 1_000, 0)):
        fleet.processor.process_batch(make_batch(records, offset, partition))
    fleet = Fleet()
    records = fleet.records(100, lambda record: record if record["host"] < "web-2" else None)
    fleet.processor.process_batch(make_batch(records[::5], 0, 0))
    with pytest.raises(InputError, match="several partitions"):
        fleet.processor.process_batch(make_batch(records[1::5], 0, 1))
