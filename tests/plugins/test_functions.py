import json

import numpy as np
import pytest

from streamforest import Processor
from tests.plugins.support import plugin
from tests.streams import make_batch, make_job


def values_of(job, records):
    outcome = Processor(job).process_batch(make_batch([json.dumps(record).encode() for record in records]))
    return np.vstack([step.values for step in outcome.steps]), np.vstack([step.is_unjudged for step in outcome.steps])


@pytest.mark.parametrize("are_events", [False, True])
def test_a_computed_field_is_judged_exactly_like_one_in_the_records(are_events):
    random = np.random.default_rng(0)
    times = random.exponential(20, 1_200).cumsum() if are_events else np.arange(1_200) // 3 * 60
    records = [
        {"t": time, "host": row % 3, "used": random.normal(40, 2), "total": random.normal(100, 2)}
        for row, time in enumerate(times.tolist())
    ]
    records[-2] |= {"used": 46, "total": 50}
    own = {"direction": "up", "limit": 90}
    outcomes = []
    for share, extra in ((own | {"function": plugin("percent"), "of": ["used", "total"]}, False), (own, True)):
        processor = Processor(make_job(time="t", entity="host", fields={"used": None, "total": None, "share": share}))
        given = [record | {"share": 100 * record["used"] / record["total"]} for record in records]
        outcomes.append((processor.process(given if extra else records), processor.take_events()))
    assert outcomes[0] == outcomes[1]
    assert outcomes[0][1][-1]["reasons"][0]["text"] == "share 92, at or past its limit of 90"


def test_vectors_settings_chains_and_a_field_of_its_own():
    fields = {
        "a": {"function": "numpy:sqrt"},
        "signs": {"function": plugin("both_signs"), "of": "a", "type": "vector", "size": 2},
        "v": {"type": "vector", "size": 2},
        "sum": {"function": plugin("row_sum"), "of": ["v", "a"]},
        "share": {"function": plugin("percent", of=10), "of": ["a", "sum"]},
    }
    values, is_unjudged = values_of(make_job(fields=fields), [{"a": 4, "v": [1, 5], "sum": 7}, {"v": [1, 1]}])
    np.testing.assert_array_equal(values, [[2, 2, -2, 1, 5, 8, 2.5], [np.nan] * 3 + [1, 1] + [np.nan] * 2])
    assert not is_unjudged.any()  # Missing, which is news.


def test_it_reads_rates_and_spans_and_is_no_news_where_they_are_none():
    fields = {
        "sent": {"type": "counter"},
        "n": {"take": "count", "over": "15s"},
        "filled": {"function": "numpy:nan_to_num", "of": "sent"},
        "each": {"function": "numpy:divide", "of": ["sent", "n"]},
    }
    values, is_unjudged = values_of(
        make_job(time="t", fields=fields), [{"t": 10 * n, "sent": 60 * n} for n in (1, 2, 3)]
    )
    np.testing.assert_array_equal(values[:, 2:], [[np.nan, np.nan], [6, 3], [6, 3]])
    assert is_unjudged[:, 2:].tolist() == [[True, True], [False, True], [False, False]]


def test_each_member_of_a_by_has_its_own():
    by = {"by": "disk"}
    fields = {"cpu": None, "used": by, "size": by, "share": by | {"function": "numpy:divide", "of": ["used", "size"]}}
    records = [{"host": "a", "cpu": 1}, {"host": "a", "disk": "/", "used": 1, "size": 4}]
    values, is_unjudged = values_of(make_job(entity="host", fields=fields), records)
    np.testing.assert_array_equal(values[:, 3], [np.nan, 0.25])
    assert is_unjudged[:, 3].tolist() == [True, False]


def test_it_reads_buckets_and_leaves_empty_ones_to_be_filled():
    fields = {"bytes": {"take": "sum"}, "doubled": {"function": "numpy:add", "of": ["bytes", "bytes"]}}
    processor = Processor(make_job(time="t", every="1m", fields=fields))
    results = processor.process([{"t": t, "bytes": 5} for t in (60, 70, 120, 240)]) + processor.flush()
    assert [result["values"]["doubled"] for result in results] == [20, 10, 0, 10]


@pytest.mark.filterwarnings("error")
def test_it_is_neither_looked_for_in_records_nor_makes_an_empty_one_readable(caplog):
    processor = Processor(make_job(fields={"a": None, "b": {"function": "numpy:divide", "of": ["a", "a"]}}))
    processor.process({"a": number % 7} for number in range(1_100))
    assert caplog.text == ""
    assert processor.process({"b": 1})["status"] == "dead_letter"
