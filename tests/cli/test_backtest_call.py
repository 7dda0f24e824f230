"""`streamforest.backtest`, against the command."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

from streamforest import backtest
from streamforest.errors import InputError
from streamforest.runtime.offline.files import sorting
from tests.browser import count_drawn_pixels
from tests.streams import Fleet, list_results, on

JOB = {"name": "a", "time": "ts", "entity": "host", "fields": ["cpu", "load"]}
HOSTILE = "\"'></iframe><img src=x onerror=alert(1)>&amp;"


def make_records():
    fleet = Fleet(4)
    lines = fleet.records(300) + fleet.records(8, on("web-2", cpu=500)) + fleet.records(60)
    records = list(map(json.loads, lines))
    records[700]["host"] = None
    return records


def test_a_file_a_list_and_frames_give_what_the_command_does(command, monkeypatch):
    monkeypatch.setattr(sorting, "MAX_BATCH_ROWS", 500)
    records = make_records()
    Path("job.yaml").write_text(json.dumps(JOB))
    Path("in.jsonl").write_text("\n".join(map(json.dumps, records)))
    options = "--output", "out", "--incidents", "events", "--report", "report.html"
    printed = command("backtest", "job.yaml", "in.jsonl", *options).stdout

    found = backtest("job.yaml", Path("in.jsonl"))
    assert f"{found}\n" == printed
    assert found.events == list(map(json.loads, Path("events").read_text().splitlines()))
    assert found.scores[700]["status"] == "dead_letter"
    assert found.scores[:700] + found.scores[701:] == list(map(json.loads, Path("out").read_text().splitlines()))
    found.save_report("own.html")
    assert Path("own.html").read_text() == Path("report.html").read_text()
    (incident,) = found.incidents
    assert (incident["entity"], incident["cause"], incident["paged"]) == ("web-2", "recovered", True)
    assert incident["opened"].isoformat() == "2026-01-01T05:01:00+00:00"

    for data in (records, pd.DataFrame(records)):
        other = backtest(JOB, data)
        assert list_results(other.scores) == found.scores
        assert other.events == found.events
    assert other.incidents.iloc[0].dropna().to_dict() == {key: value for key, value in incident.items() if value}
    with_polars = backtest(JOB, pl.DataFrame(records))
    assert with_polars.scores["score"].to_list() == [result["score"] for result in found.scores]
    assert with_polars.incidents.drop("reasons").to_dicts()[0].items() < incident.items()


def test_a_frame_of_one_series_after_another_is_replayed_by_time_and_keeps_its_order(monkeypatch):
    monkeypatch.setattr(sorting, "MAX_BATCH_ROWS", 500)
    frame = pd.DataFrame(make_records()).dropna()
    by_host = frame.sort_values(["host", "ts"])
    scores = backtest(JOB, by_host).scores
    assert scores.index.equals(by_host.index)
    pd.testing.assert_frame_equal(scores.sort_index(), backtest(JOB, frame).scores)


def test_buckets_are_all_closed():
    job = JOB | {"every": "2m", "fields": {"requests": {"take": "count"}}}
    found = backtest(job, pd.DataFrame(make_records()))
    assert found.scores["values.requests"].sum() == len(make_records()) - 1
    assert (len(found.incidents), "entity" in found.incidents) == (0, True)


def test_late_labels_may_be_a_frame_or_a_file(tmp_path):
    frame = pd.DataFrame(make_records()).assign(ref=lambda frame: frame.index)
    labels = pd.DataFrame({"ref": frame["ref"], "y": frame["cpu"] > 50, "ts": frame["ts"] + 600})
    labels.to_parquet(tmp_path / "labels.parquet")
    job = JOB | {"labels": {"topic": "late", "on": "ref", "field": "y"}}
    scores = backtest(job, frame, labels=labels).scores
    assert scores["prediction"][-100:].notna().all()
    pd.testing.assert_frame_equal(backtest(job, frame, labels=tmp_path / "labels.parquet").scores, scores)
    with pytest.raises(InputError, match="row 0 of the labels: no label in y"):
        backtest(job, frame, labels=labels.assign(y=np.nan))


def test_records_that_do_not_suit_the_job_are_refused():
    for data, message in (
        ([], "no readable record"),
        ([{"ts": 1, "cpu": 1}], "no entity in host"),
        (pd.DataFrame({"ts": [1], "host": "a", "cpu": 1}), "no column 'load'"),
        ({"cpu": [1]}, "takes a frame"),
    ):
        with pytest.raises(InputError, match=message):
            backtest(JOB, data)
    assert backtest(JOB, make_records()[:9])._repr_html_() is None


def test_a_notebook_shows_several_and_names_stay_text(page):
    frame = pd.DataFrame(make_records())
    outputs = [backtest(JOB, data)._repr_html_() for data in (frame, frame.replace({"host": {"web-2": HOSTILE}}))]
    page.set_content("<h1>Notebook</h1>" + "".join(outputs))
    assert page.locator("body > *").count() == 3
    for place, name in enumerate(["web-2", HOSTILE]):
        report = page.frame_locator("iframe").nth(place)
        assert report.locator("#incidents h3 b").inner_text() == name
        assert count_drawn_pixels(report.locator("#incidents canvas").first) > 50
        assert report.locator("img").count() == 0
    assert page.requests == []
