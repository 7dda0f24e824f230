from uuid import UUID

import pandas as pd
import pytest

from streamforest import Job, Processor
from streamforest.errors import InputError


def process(records, fields=("a",)):
    return Processor(Job.from_dict({"name": "any", "entity": "e", "fields": list(fields)})).process(records)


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
