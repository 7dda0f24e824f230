import json
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest

from streamforest import Processor, load, save
from tests.streams import Fleet, on


def test_dicts_bytes_and_frames_give_the_same_results():
    fleet = Fleet()
    records = fleet.records(100)
    dicts = [json.loads(record) for record in records]
    dated = [each | {"ts": datetime.fromtimestamp(each["ts"], UTC), "cpu": np.float64(each["cpu"])} for each in dicts]
    expected = Processor(fleet.processor.job).process(records)
    for form in (dicts, dated, pd.DataFrame(dicts), pd.DataFrame(dated), pl.DataFrame(dated)):
        assert Processor(fleet.processor.job).process(form) == expected


@pytest.mark.parametrize("form", [list, pd.DataFrame])
def test_a_bad_record_keeps_its_place(form):
    records = [{"ts": 1, "host": "a", "cpu": cpu, "load": np.inf} for cpu in (1.5, "high", None)]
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
