"""A frame gives a frame, which says what the same records would as dicts."""

import io
import json

import pandas as pd
import polars as pl
import pytest

from streamforest import Job, Processor, load, save
from streamforest.errors import InputError
from tests.streams import Fleet, list_results, on

libraries = pytest.mark.parametrize("library", [pd, pl], ids=["pandas", "polars"])
FIELDS = {"cpu": None, "load": None, "zone": {"type": "category"}}
JOB = {"name": "test", "time": "ts", "entity": "host", "fields": FIELDS, "where": {"env": "live"}}
JOBS = {
    "plain": JOB,
    "everything": JOB | {"labels": {"field": "y"}, "output": {"embedding": True, "keep": ["env", "load"]}},
    "regression": JOB | {"labels": {"field": "load", "task": "regression"}, "fields": ["cpu"]},
    "buckets": JOB | {"every": "2m", "fields": {"cpu": {"take": "mean"}, "requests": {"take": "count"}}},
    "two rows a record": JOB | {"fields": {"cpu": None, "load": {"by": "zone"}}},
}


def make_records():
    """With an incident, a new category, a missing value, unwanted records and unreadable ones."""
    fleet = Fleet(4)
    lines = fleet.records(300) + fleet.records(10, on("web-2", cpu=90))
    records = [json.loads(line) | {"env": "live", "zone": " eu", "y": row % 3 == 0} for row, line in enumerate(lines)]
    for row in range(5, len(records), 101):
        records[row]["env"] = "test"
        records[row + 2]["host"] = None
    records[1_100]["zone"] = "mars"
    records[1_101]["load"] = None
    return records


@libraries
@pytest.mark.parametrize("name", JOBS)
def test_results_are_those_of_dicts_however_the_frame_is_cut(library, name, tmp_path):
    job = Job.from_dict(JOBS[name])
    records = make_records()
    frame = library.DataFrame(records)
    with_dicts = Processor(job)
    processor = Processor(job)
    expected = []
    parts = []
    for rows in (slice(0), slice(3), slice(3, 900), slice(900, None)):
        expected += with_dicts.process(records[rows])
        parts.append(processor.process_frame(frame[rows]))
    save(processor, tmp_path / "job.sf")
    processor = load(tmp_path / "job.sf")
    expected += with_dicts.flush()
    parts.append(processor.flush())

    assert {type(part) for part in parts} == {library.DataFrame}
    assert len({tuple(part.columns) for part in parts}) == 1
    joined = pd.concat(parts) if library is pd else pl.concat(parts, how="vertical_relaxed")
    found = list_results(joined)
    assert {"scored", "warming_up", "dead_letter"} < {result["status"] for result in expected} | {"skipped"}
    assert any("reasons" in result for result in expected)
    if library is pl:
        joined.write_parquet(io.BytesIO())
        for result in found + expected:
            result["reasons"] = [reason["field"] for reason in result.get("reasons", [])]
    assert found == expected
    assert processor.take_events() == with_dicts.take_events()


def test_polars_has_a_categorys_texts_apart_from_numbers():
    results = Processor(Job.from_dict(JOB)).process_frame(pl.DataFrame(make_records()))
    (reason,) = [reason for reason in results["reasons"][1_100] if reason["field"] == "zone"]
    assert (reason["value"], reason["category"], reason["typical_category"]) == (None, "mars", " eu")
    assert "mars" in reason["text"]
    assert results["reasons"][1_202][0]["value"] == 90


def test_a_pandas_index_is_kept_and_the_result_can_be_changed():
    frame = pd.DataFrame(make_records()[:9], index=list("zyxwvuttt"))
    processor = Processor(Job.from_dict(JOB))
    processor.process_frame(frame)
    results = processor.process_frame(frame)
    assert results.index.equals(frame.index)
    assert results["status"].tolist()[4:8] == ["warming_up", "skipped", "warming_up", "dead_letter"]
    assert (results["score"].dtype, results["anomaly"].dtype) == (float, bool)
    results.loc["z", "score"] = 1

    processor = Processor(Job.from_dict(JOBS["two rows a record"]))
    processor.process_frame(frame)
    assert "".join(processor.process_frame(frame).index) == "zzyyxxwwvvuttttt"


def test_a_refused_frame_takes_no_ids():
    processor = Processor(Job.from_dict({"name": "a", "fields": ["cpu"]}))
    with pytest.raises(InputError, match="no column 'cpu'"):
        processor.process(pd.DataFrame({"load": [1, 2]}))
    assert processor.process({"cpu": 1})["id"] == "a/0/0"


def test_long_integer_ids_stay_exact_beside_a_dead_letter():
    processor = Processor({"name": "any", "fields": ["cpu"], "output": {"keep": ["key"]}})
    results = processor.process_frame(pd.DataFrame({"cpu": [1, "high", 2], "key": [2**60 + 1, 5, 2**60 + 3]}))
    (kept,) = (name for name in results if name.endswith("key"))
    assert results[kept].dropna().tolist() == [2**60 + 1, 2**60 + 3]


@pytest.mark.parametrize("records", [pd.Series({"cpu": 1}), pl.DataFrame({"cpu": [1]}).lazy()])
def test_what_is_only_like_a_frame_is_refused_by_name(records):
    with pytest.raises(InputError, match=f"not a {type(records).__name__}"):
        Processor({"name": "any", "fields": ["cpu"]}).process(records)
