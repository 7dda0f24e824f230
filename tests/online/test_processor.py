import json
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest

from streamforest import Processor, load, save
from tests.streams import Fleet, Stream, as_records, make_job, normal_rows, on


@pytest.mark.parametrize("step", [1, 100, 600])
def test_only_the_first_256_records_go_unscored(step):
    stream, records = Stream(make_job()), as_records(normal_rows(600))
    results = [result for start in range(0, 600, step) for result in stream.results(records[start : start + step])]
    assert [result["id"] for result in results] == [f"in/0/{offset}" for offset in range(600)]
    assert results[255] == {"id": "in/0/255", "status": "warming_up", "score": None, "anomaly": False, "model": None}
    assert all(result["status"] == "scored" and result["score"] >= 0 and result["model"] for result in results[256:])
    assert set(results[-1]) == {"id", "status", "score", "anomaly", "model"}


def test_a_far_record_is_flagged_and_about_one_normal_one_in_a_thousand():
    stream = Stream(make_job())
    assert 0.0003 < np.mean(stream.scores(normal_rows(60_000))[10_000:] >= 3) < 0.002
    assert [result["anomaly"] for result in stream.results(as_records(np.array([[9.0] * 4, [0.0] * 4])))] == [
        True,
        False,
    ]


def test_a_run_is_repeatable():
    records = as_records(normal_rows(3_000))
    assert Stream(make_job()).results(records) == Stream(make_job()).results(records)


def test_bad_records_change_no_other_result():
    records = as_records(normal_rows(1_500))
    with_junk, with_tombstones = list(records), list(records)
    for offset in range(0, 1_500, 37):
        with_junk[offset], with_tombstones[offset] = b'{"f0":', None
    assert Stream(make_job()).results(with_junk) == Stream(make_job()).results(with_tombstones)
    outcome = Stream(make_job()).feed([b"junk", None, None, records[0]])
    assert (len(outcome.dead_letters), outcome.counts["tombstone"], outcome.rows.offsets.tolist()) == (1, 2, [3])


def test_extreme_and_missing_values_give_finite_scores():
    X = normal_rows(2_000)
    X[::50, 0], X[::70, 1], X[::90, 2], X[::110] = np.inf, -1.7e308, 5e-324, np.nan
    job = make_job(output={"embedding": True}, labels={"field": "y"})
    results = Stream(job).results(as_records(X, y=(X[:, 3] > 0).tolist()))
    assert all(result["score"] >= 0 and 0 <= result["probability"] <= 1 for result in results[256:])


def test_dicts_bytes_and_frames_give_the_same_results():
    fleet = Fleet()
    records = fleet.records(100)
    dicts = [json.loads(record) for record in records]
    dated = [each | {"ts": datetime.fromtimestamp(each["ts"], UTC), "cpu": np.float64(each["cpu"])} for each in dicts]
    expected = Processor(fleet.processor.job).process(records)
    for form in (dicts, dated, pd.DataFrame(dicts), pd.DataFrame(dated)):
        assert Processor(fleet.processor.job).process(form) == expected
    scores = Processor(fleet.processor.job).process_frame(pl.DataFrame(dated))["score"]
    assert scores.to_list() == [result["score"] for result in expected]


@pytest.mark.parametrize("form", [list, pd.DataFrame])
def test_a_bad_record_keeps_its_place(form):
    records = [{"ts": 1, "host": "a", "cpu": cpu, "load": cpu} for cpu in (np.inf, "high", None)]
    results = Processor(Fleet().processor.job).process(form(records))
    assert [(result["id"], result["status"]) for result in results] == [
        ("test/0/0", "warming_up"),
        ("test/0/1", "dead_letter"),
        ("test/0/2", "warming_up"),
    ]
    assert "cpu" in results[1]["reason"]


def test_a_saved_processor_keeps_its_model_and_open_incident(tmp_path):
    fleet = Fleet()
    processor = fleet.processor
    processor.process(fleet.records(500) + fleet.records(10, on("web-2", cpu=90)))
    (opened,) = processor.take_events()
    save(processor, tmp_path / "state.sf")
    restored, records = load(tmp_path / "state.sf"), fleet.records(20)
    assert restored.process(records[0]) == processor.process(records[0])
    restored.process(records[1:])
    assert [(event["id"], event["event"]) for event in restored.take_events()] == [(opened["id"], "close")]
