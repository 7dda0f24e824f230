import numpy as np
import pandas as pd
import pytest

from streamforest import Job, Processor

SHAPES = {
    "latencies": lambda random, count: random.lognormal(-3, 1, count),
    "narrow": lambda random, count: random.normal(1e6, 1e3, count),
    "of both signs": lambda random, count: random.normal(10, 20, count),
    "rounded, with zeros": lambda random, count: random.exponential(0.01, count).round(3),
}


def take(values, *takes):
    fields = {name: {"from": "value", "take": name} for name in takes}
    processor = Processor(Job.from_dict({"name": "t", "time": "t", "every": "1m", "fields": fields}))
    processor.process(pd.DataFrame({"t": 1.8e9, "value": values}))
    (result,) = processor.flush()
    return list(result["values"].values())


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("count", "tolerance"), [(1, 1e-5), (256, 1e-5), (50_000, 0.02)])
def test_percentiles_are_exact_for_few_values_and_close_for_many_in_any_order(shape, count, tolerance):
    values = SHAPES[shape](np.random.default_rng(0), count)
    found = take(values, "p50", "p95", "p99")
    assert found == pytest.approx(np.percentile(values, [50, 95, 99]), rel=tolerance)
    assert take(np.sort(values), "p50", "p95", "p99") == found


def test_extreme_values_give_a_finite_percentile():
    values = np.concatenate([[np.inf, -np.inf, 1e308, 5e-324], np.random.default_rng(0).lognormal(0, 30, 2_000)])
    assert np.isfinite(take(values, "p0", "p50", "p99.99")).all()


@pytest.mark.parametrize(("count", "tolerance"), [(1, 0), (511, 0), (2_000, 0.12), (40_000, 0.12)])
def test_distinct_counts(count, tolerance):
    users = [f"user-{number}" for number in range(count)]
    assert take(users * 2, "distinct") == pytest.approx([count], rel=tolerance)
