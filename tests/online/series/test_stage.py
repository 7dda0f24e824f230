import numpy as np
import pandas as pd
import pytest

from streamforest import Job, Processor
from streamforest.errors import ModelError
from streamforest.online.series.profile import pack, unpack
from streamforest.records.inputs import as_batch
from tests.scenarios.world import DAY, HOUR, START
from tests.streams import Fleet, autocorrelated, make_job, normal_rows


def run(values, times, **settings):
    """The processor, and a function that gives one of the steps' arrays."""
    table = pd.DataFrame(np.reshape(values, (len(times), -1))).add_prefix("f")
    job = make_job(table.shape[1], time="time", **settings)
    table["time"] = START + times
    table["host"] = "a"
    processor = Processor(job)
    steps = processor.process_batch(as_batch(table, job.name, 0, job.paths)).steps
    return processor, lambda name: np.concatenate([getattr(step, name) for step in steps])


def test_the_profile_keeps_two_digits_of_any_size():
    values = normal_rows(200, 1)[:, 0] * np.geomspace(1e-30, 1e30, 200)
    np.testing.assert_allclose([unpack(pack(value)) for value in values], values, rtol=2**-8)


def test_the_means_are_plain_moving_means_while_nothing_is_far_out():
    values = 50 + np.random.default_rng(0).uniform(-1, 1, 2_000)
    _, fields, *_ = run(values, 60 * np.arange(2_000))[0].pipeline.series.pool.arrays
    own = fields[0, 0]
    for name, span in ("level", 5), ("recent", 10), ("drift", 64):
        expected = pd.Series(values).ewm(alpha=1 / span, adjust=False).mean().iloc[-1]
        assert own["origin"] + own[name] == pytest.approx(expected, abs=1e-4)


def test_the_expected_range_is_that_of_the_hours_around_on_earlier_days():
    times = np.arange(0, 32 * DAY, 300)  # By then the gaps of its first days have faded.
    values = 100 + 50 * np.sin(2 * np.pi * times / DAY)
    findings = run(values, times)[1]("findings")[:, 0]
    for row in range(31 * 288, 32 * 288, 7):
        hours_apart = (times // HOUR - times[row] // HOUR + 12) % 24 - 12
        around = values[abs(hours_apart) <= 1]
        assert (findings["low"][row], findings["high"][row]) == pytest.approx((around.min(), around.max()), abs=5)


@pytest.mark.parametrize(
    ("gaps", "is_series"),
    [
        (lambda random: np.full(500, 10.0), True),
        (lambda random: 10 * random.choice([1, 1, 1, 1, 1, 1, 1, 1, 1, 2], 500), True),
        (lambda random: random.exponential(10, 500), False),
        (lambda random: np.arange(500) % 5 == 0, False),
        (lambda random: np.full(500, 0.001), False),
    ],
    ids=["regular", "some lost", "at random", "rounded times", "a flood"],
)
def test_only_a_steady_entity_is_a_series(gaps, is_series):
    processor, read = run(normal_rows(500, 1), np.cumsum(gaps(np.random.default_rng(0))), entity="host")
    assert (read("is_series")[-1], len(processor.pipeline.series.pool)) == (is_series, is_series)


@pytest.mark.parametrize("correlation", [0, 0.8])
def test_neighbours_colour_a_score_only_if_rows_follow_from_them_and_it_stays_calibrated(correlation):
    read = run(autocorrelated(normal_rows(60_000), correlation), 60 * np.arange(60_000))[1]
    scores = read("scores")[10_000:]
    assert np.mean(scores != read("model_scores")[10_000:]) == pytest.approx(float(correlation > 0), abs=0.02)
    assert 0.0003 < np.mean(scores >= 3) < 0.002
    assert 0.005 < np.mean(scores >= 2) < 0.02


def test_a_fault_that_the_model_finds_outranks_normal_rows_that_are_rough():
    values = autocorrelated(normal_rows(30_000), 0.8)
    for start in range(2_000, 28_000, 2_000):
        values[start : start + 10] = np.resize([[2.0], [-2.0]], (10, 1))
    values[29_000:29_050, 0] += 15
    scores = run(values, 60 * np.arange(30_000))[1]("scores")
    assert scores[29_000:29_050].min() > np.quantile(scores[2_000:28_000], 0.999)


def test_series_and_other_entities_share_the_cap():
    job = Job.from_dict({"name": "a", "time": "t", "entity": "e", "fields": ["x"]})
    processor = Processor(job)
    registry, series = processor.pipeline.registry, processor.pipeline.series
    registry.capacity = 100
    processor.process([{"t": 60 * minute, "e": host, "x": 1} for minute in range(1, 30) for host in range(80)])
    assert (len(registry), len(series.pool)) == (80, int(20 / series.slots_each))
    for newcomer in range(80, 300):
        processor.process({"t": 1_800 + newcomer, "e": newcomer, "x": 1})
        assert len(registry) + series.slots_taken <= 100
    assert len(series.pool) == 0


def test_a_hundred_thousand_series_of_ten_fields_fit_the_default_cap():
    pipeline = Processor(make_job(10, time="time", entity="host")).pipeline
    assert pipeline.registry.capacity >= 100_000 * (1 + pipeline.series.slots_each)


@pytest.mark.parametrize(("name", "value"), [("count", -1), ("routine", 4), ("awaited", 5)])
def test_a_stored_index_that_is_out_of_range_is_refused(name, value):
    fleet = Fleet(2)
    fleet.run(50)
    part = fleet.processor.pipeline.snapshot(0)
    part["stages"]["series"]["pool"]["fields"][name][0, 0] = value
    with pytest.raises(ModelError, match=name):
        Fleet(2).processor.pipeline.restore(0, part, 0.0)
