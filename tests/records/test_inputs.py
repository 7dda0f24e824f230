from uuid import UUID

import msgspec
import numpy as np
import pandas as pd
import pytest

from streamforest import Job, Processor
from streamforest.errors import InputError
from streamforest.records.decode import Decoder
from streamforest.records.inputs import as_batch


def process(records, fields=("a",)):
    job = Job.from_dict({"name": "any", "entity": "e", "fields": list(fields)})
    return Processor(job).process(records)


@pytest.mark.parametrize("value", [2**70, "\ud800", pd.NA])
def test_an_odd_value_that_the_job_does_not_name_is_no_fault(value):
    results = process([{"e": "x", "a": 1, "trace": value}, {"e": "x", "a": float("nan")}, {"e": pd.NA, "a": 1}])
    assert [result["status"] for result in results] == ["warming_up", "warming_up", "dead_letter"]


def test_a_frame_may_have_uuids_and_any_index():
    results = process(pd.DataFrame({"e": [UUID(int=1), UUID(int=2)], "a": [1, 2]}, index=[0, "total"]))
    assert [result["entity"] for result in results] == [str(UUID(int=1)), str(UUID(int=2))]


def test_one_column_never_stands_for_two_fields():
    with pytest.raises(InputError, match="cannot be both"):
        process(pd.DataFrame({"e": ["x"], "disk_1_1": [5]}), ["disk_1_1", "disk_11"])


@pytest.mark.parametrize(
    ("input", "encode"),
    [
        ({"format": "json"}, msgspec.json.encode),
        ({"format": "msgpack"}, msgspec.msgpack.encode),
        ({"format": "avro", "schema_registry": {"url": "http://127.0.0.1:1"}}, None),
    ],
    ids=["json", "msgpack", "avro"],
)
def test_dicts_suit_a_job_of_any_format_and_leave_its_format_alone(input, encode):
    processor = Processor(Job.from_dict({"name": "any", "entity": "e", "fields": ["a"], "input": input}))
    for unnamed in 1, 2**70:
        assert processor.process({"e": "dict", "a": 1, "unnamed": unnamed})["entity"] == "dict"
        if encode:
            results = processor.process([encode({"e": "bytes", "a": 1}), None])
            assert [result.get("entity") for result in results] == ["bytes", None]


def test_an_odd_cell_changes_no_other_row_of_a_frame():
    job = Job.from_dict({"name": "any", "time": "t", "entity": "e", "fields": ["a", "b.c"]})
    good = {"t": pd.Timestamp("2026-01-01T01:00+01:00"), "e": 7.0, "a": 1.234, "b": {"c": 2}}
    odd = {"t": 5, "e": "\ud800", "a": "1,5", "b": {"c": [2**70]}}
    frame = pd.DataFrame([good, odd, good | {"a": pd.NA}], dtype=object)
    columns = Decoder(job).decode(as_batch(frame, "any", 0, job.paths))
    np.testing.assert_array_equal(columns.numbers, [[1.234, 2], [np.nan, 2]])
    assert columns.entities.tolist() == ["7", "7"]
    assert columns.times.tolist() == [1_767_225_600] * 2


def test_a_named_index_is_a_column():
    frame = pd.DataFrame({"e": ["x", "y"], "a": [1, 2]})
    for indexed in frame.set_index("e"), frame.set_index("e", drop=False):
        assert [result["entity"] for result in process(indexed)] == ["x", "y"]
