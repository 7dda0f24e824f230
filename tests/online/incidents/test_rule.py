import numpy as np
import pandas as pd
import pytest

from tests.scenarios.world import START, Run, run_one
from tests.streams import Fleet, Stream, as_records, make_job, normal_rows, on


def test_a_leak_that_is_mended_after_more_than_a_day_has_recovered():
    values = np.random.default_rng(0).normal(6, 0.05, 3_600)
    values[3_000:3_400] += 0.004 * np.arange(400)  # For 33 hours.
    fleet = pd.DataFrame({"x": values, "time": START + 300 * np.arange(len(values)), "host": "a"})
    assert Run(fleet, START, entity="host", fields=["x"]).causes() == ["recovered"]


def test_a_sustained_shift_is_one_incident(fleet):
    results = fleet.run(30, on("web-2", cpu=80))
    fleet.run(3), fleet.run(30, on("web-2", cpu=80))  # It flaps.
    assert fleet.story() == [("open", "anomaly", "web-2", None)]
    fleet.run(20)
    opened, closed = fleet.events
    assert (opened.id, opened.record, closed.cause) == (closed.id, results[2]["id"], "recovered")
    reason = opened.reasons[0]
    assert (reason["field"], reason["value"], reason["kind"]) == ("cpu", 80, "high")
    assert 5 < reason["low"] < reason["typical"] < reason["high"] < 25
    assert reason["text"].startswith("cpu 80, too high, expected ")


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
def test_events_without_an_entity_are_one_incident_of_the_partition(every):
    stream, X = Stream(make_job()), normal_rows(12_000)
    X[10_000:11_000:every, 1] += 20
    events = stream.feed(as_records(X), timestamps=10_000 * (np.arange(len(X)) // 10)).events  # These are no series.
    assert [(event.event, event.entity, event.reasons[0]["field"]) for event in events] == [
        ("open", None, "f1"),
        ("close", None, "f1"),
    ]


def test_a_model_that_has_seen_little_pages_nobody():
    fleet = Fleet()
    fleet.run(60)
    assert fleet.run(10, on("web-2", cpu=500))[2]["anomaly"]
    assert fleet.events == []


@pytest.mark.parametrize("difference", [{"load": None}, {"os": "bsd"}])
def test_a_host_that_has_always_been_different_is_no_incident(difference):
    fleet = Fleet(300, fields={"cpu": None, "load": None, "os": {"type": "category"}})
    fleet.run(200, lambda record: on("web-7", **difference)(record | {"os": "linux"}))
    assert fleet.story() == []


def test_a_shift_of_five_deviations_stays_open_while_it_lasts(fleet):
    fleet.run(180, lambda record: on("web-2", cpu=record["cpu"] + 10)(record))
    assert fleet.story() == [("open", "anomaly", "web-2", None)]
    fleet.run(20)
    assert fleet.story()[1:] == [("close", "anomaly", "web-2", "recovered")]


def test_sensitivity_has_a_clear_effect_on_pages_and_none_on_scores():
    values = np.random.default_rng(0).lognormal(3, 1, 6_000)
    runs = [run_one(values, 300, incidents={"sensitivity": sensitivity}) for sensitivity in (-6, 0, 3)]
    few, usual, many = (len(run.pages()) for run in runs)
    assert 2 * few < usual < many / 1.5
    np.testing.assert_array_equal(runs[0].scores, runs[2].scores)


def test_it_is_known_who_cannot_page_yet():
    fleet = Fleet(3)
    pipeline = fleet.processor.pipeline
    assert pipeline.count_unable_to_page() == 1
    fleet.run(80)
    assert pipeline.count_unable_to_page() == 3
    fleet.run(20)
    assert pipeline.count_unable_to_page() == 0
    fleet.n_hosts = 4
    fleet.run(5)
    assert pipeline.count_unable_to_page() == 1


def test_a_small_frozen_model_does_not_keep_a_series_from_paging():
    fleet = Fleet(1)
    fleet.run(300)
    fleet.processor.learns = False
    fleet.run(100)
    fleet.run(5, on("web-0", cpu=90))
    assert fleet.story() == [("open", "anomaly", "web-0", None)]


def test_an_incident_before_the_first_model_has_no_score():
    fleet = Fleet(1)
    fleet.run(150)
    fleet.run(5, on("web-0", cpu=90))
    (opened,) = fleet.events
    assert (opened.score, opened.reasons[0]["field"]) == (None, "cpu")


def test_a_new_category_pages():
    fleet = Fleet(5, fields={"cpu": None, "release": {"type": "category"}})
    fleet.run(1_000, lambda record: record | {"release": "2.4"})
    fleet.run(12, lambda record: on("web-2", release="nightly")(record | {"release": "2.4"}))
    assert [(event.entity, event.reasons[0]["value"]) for event in fleet.events] == [("web-2", "nightly")]
