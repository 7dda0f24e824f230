from dataclasses import replace

import numpy as np
import pytest

from streamforest.runtime.gauges import IncidentGauges
from tests.streams import Fleet, Stream, as_records, make_batch, make_job, normal_rows, on


@pytest.fixture
def fleet():
    fleet = Fleet()
    fleet.run(1_000)
    return fleet


def test_a_sustained_shift_is_one_incident_and_a_spike_is_none(fleet):
    fleet.run(2, on("web-2", cpu=500)), fleet.run(20)
    assert fleet.events == []
    results = fleet.run(30, on("web-2", cpu=80))
    fleet.run(3), fleet.run(30, on("web-2", cpu=80))  # It flaps.
    assert fleet.story() == [("open", "anomaly", "web-2", None)]
    fleet.run(20)
    opened, closed = fleet.events
    assert (opened.id, opened.record, closed.cause) == (closed.id, results[3 * 20 + 2]["id"], "recovered")
    assert opened.reasons[0] == {"field": "cpu", "value": 80, "typical": pytest.approx(15, abs=0.5)}


def test_a_long_incident_is_not_learnt_until_the_span_is_over():
    fleet = Fleet(window={"relearn_after": "10h"})
    fleet.run(1_000)
    assert all(result["anomaly"] for result in fleet.run(590, on("web-2", cpu=80))[2::20])
    fleet.run(100, lambda record: on("web-2", cpu=record["cpu"] + 65)(record))
    assert fleet.story() == [("open", "anomaly", "web-2", None), ("close", "anomaly", "web-2", "new_normal")]
    later = fleet.run(500, lambda record: on("web-2", cpu=record["cpu"] + 65)(record))
    assert np.mean([result["anomaly"] for result in later[2::20]]) < 0.01
    assert fleet.run(1, on("web-4", cpu=80))[4]["anomaly"]


@pytest.mark.parametrize("every", [1, 30])
def test_without_an_entity_the_incident_is_the_partitions(every):
    stream, X = Stream(make_job()), normal_rows(12_000)
    X[10_000:11_000:every, 1] += 20
    events = stream.feed(as_records(X)).events
    assert [(event.event, event.entity, event.reasons[0]["field"]) for event in events] == [
        ("open", None, "f1"),
        ("close", None, "f1"),
    ]


def test_a_model_that_has_seen_little_pages_nobody():
    fleet = Fleet()
    fleet.run(60)
    assert fleet.run(10, on("web-2", cpu=500))[2]["anomaly"]
    assert fleet.events == []


@pytest.mark.parametrize("in_one_batch", [False, True])
def test_a_regular_host_that_stops_is_silent(fleet, in_one_batch):
    gap, after = fleet.records(30, on("web-3")), fleet.records(5)
    for records in [gap + after] if in_one_batch else [gap, after]:
        fleet.events += fleet.feed(records).events
    assert fleet.story() == [("open", "silent", "web-3", None), ("close", "silent", "web-3", "recovered")]
    assert [(event.time - event.started).total_seconds() for event in fleet.events] == [330, 31 * 60]


def test_a_retired_host_is_forgotten_after_a_day(fleet):
    fleet.run(3_000, on("web-3"))
    assert fleet.story() == [("open", "silent", "web-3", None), ("close", "silent", "web-3", "expired")]


def test_irregular_hosts_a_pause_for_all_and_a_far_date_silence_nobody(fleet):
    for pause in (8, 600):
        fleet.minute += pause
        fleet.run(10)
    window = fleet.learner.window.snapshot()
    fleet.run(1, on("web-3", ts=4.07e9)), fleet.run(10)
    assert np.isin(window.hashes, fleet.learner.window.snapshot().hashes).mean() > 0.95
    irregular = Fleet()
    irregular.run(4_000, lambda record: record if irregular.random.random() < 0.15 else None)
    assert fleet.story() == irregular.story() == []


@pytest.mark.parametrize(("delay", "is_confirmed", "n_silent"), [(1, True, 20), (1, False, 0), (86_400, True, 0)])
def test_an_empty_partition_is_silence_only_when_the_job_is_up_to_date(fleet, delay, is_confirmed, n_silent):
    idle, now = replace(make_batch([]), idle=[0] * is_confirmed), Fleet.START + 60_000 + delay
    assert fleet.processor.process_batch(idle, now).events == []
    assert len(fleet.processor.process_batch(idle, now + 400).events) == n_silent


def series(gauges, fleet):
    gauges.update(fleet.processor.incidents.open.values())
    return [sample.labels for sample in gauges.collect()[0].samples]


def test_a_backlog_has_no_series_until_it_reaches_the_present(fleet):
    gauges, now = IncidentGauges(fleet.processor.job), Fleet.START + 60 * 1_100
    fleet.run(30, on("web-2", cpu=80), now)
    assert ([event.backlog for event in fleet.events], series(gauges, fleet)) == ([True], [])
    fleet.run(70, on("web-2", cpu=80), now)
    assert [labels["entity"] for labels in series(gauges, fleet)] == ["web-2"]


def test_series_are_capped_keep_their_labels_and_go_with_their_incident():
    fleet = Fleet(incidents={"max_series": 3})
    gauges = IncidentGauges(fleet.processor.job)
    fleet.run(1_000), fleet.run(10, lambda record: record | {"cpu": 300})
    first = series(gauges, fleet)
    fleet.run(10, lambda record: record | {"cpu": 400, "load": -1e6})
    assert (series(gauges, fleet), len(first), gauges.overflow) == (first, 3, 17)
    assert {sample.value for sample in gauges.collect()[2].samples} == {400}
    fleet.run(20)
    assert (series(gauges, fleet), gauges.overflow) == ([], 0)


@pytest.mark.parametrize("difference", [{"load": None}, {"os": "bsd"}])
def test_a_host_that_has_always_been_different_is_no_incident(difference):
    fleet = Fleet(300, fields={"cpu": None, "load": None, "os": {"type": "category"}})
    fleet.run(200, lambda record: on("web-7", **difference)(record | {"os": "linux"}))
    assert fleet.story() == []


def test_a_host_that_returns_after_its_expiry_can_be_silent_again(fleet):
    fleet.run(1_500, on("web-3")), fleet.run(100), fleet.run(30, on("web-3"))
    assert [event.cause for event in fleet.events] == [None, "expired", None]
