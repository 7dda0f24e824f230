"""Fields with `over`, against pandas and against a slow, obvious version."""

from itertools import pairwise

import numpy as np
import pandas as pd
import pytest

from streamforest import Job, Processor, load, save
from streamforest.errors import JobError, ModelError
from streamforest.online.stored.snapshots import fingerprint
from streamforest.online.trailing.stage import ENTRY_BYTES
from streamforest.records.inputs import as_batch
from tests.online.stories import choose_cuts
from tests.streams import make_batch

START = 1_767_225_600
SPAN = 600
DECLINED = {"status": "declined"}
FIELDS = {
    "count": {"take": "count"},
    "declines": {"take": "count", "where": DECLINED},
    "amounts": {"take": "count", "from": "amount"},
    "share": {"take": "share", "where": DECLINED},
    "sum": {"take": "sum", "from": "amount"},
    "mean": {"take": "mean", "from": "amount"},
    "min": {"take": "min", "from": "amount"},
    "max": {"take": "max", "from": "amount", "where": DECLINED},
    "shops": {"take": "distinct", "from": "shop"},
    "prices": {"take": "distinct", "from": "amount", "where": DECLINED},
}
N_EXACT_WHEN_LATE = 8  # All but the distinct counts.


def make_job(*names, **settings):
    fields = {name: FIELDS[name] | {"over": SPAN} for name in names or FIELDS}
    basics = {"name": "cards", "time": "ts", "entity": "card", "fields": fields, "entity_memory_mb": 16}
    return Job.from_dict(basics | settings)


def make_payments(count, seconds, n_cards=12, n_shops=30, seed=0):
    """A few cards are far busier than the rest. Times are whole tenths, so some tie, or are exactly a span apart."""
    random = np.random.default_rng(seed)
    amounts = random.integers(-3, 40, count) / 10
    amounts[random.random(count) < 0.1] = np.nan
    columns = {
        "ts": START + np.sort(random.integers(10 * seconds, size=count)) / 10,
        "card": (n_cards * random.random(count) ** 3).astype(int),
        "amount": amounts,
        "status": random.choice(["paid", "declined"], count, p=[0.8, 0.2]),
        "shop": random.integers(n_shops, size=count).astype(str),
    }
    return pd.DataFrame(columns)


def read_values(processor, records, first=0):
    steps = processor.process_batch(as_batch(records, "in", first, processor.job.paths)).steps
    return np.vstack([step.values for step in steps])


def run(job, records):
    processor = Processor(job)
    processor.learns = False
    return read_values(processor, records)


def look_back_slowly(payments):
    """From each record, at those of its card that have come so far."""
    tenths = np.rint(10 * payments["ts"].to_numpy())
    cards, amounts, shops = (payments[name].to_numpy() for name in ("card", "amount", "shop"))
    is_declined = payments["status"].to_numpy() == "declined"
    expected = []
    for row, time in enumerate(tenths):
        is_within = (cards == cards[row]) & (time - 10 * SPAN < tenths) & (tenths <= time)
        is_within[row + 1 :] = False
        given = amounts[is_within & np.isfinite(amounts)].tolist()
        declined = amounts[is_within & is_declined & np.isfinite(amounts)].tolist()
        counts = [is_within.sum(), is_declined[is_within].sum(), len(given), is_declined[is_within].mean()]
        mean = sum(given) / len(given) if given else np.nan
        extremes = [min(given, default=np.nan), max(declined, default=np.nan)]
        expected.append([*counts, sum(given), mean, *extremes, len(set(shops[is_within])), len(set(declined))])
    return np.array(expected)


def count_with_pandas(payments):
    times = pd.to_datetime(np.rint(1_000 * payments["ts"]).astype(int), unit="ms")
    return pd.Series(1, index=times).rolling(f"{SPAN}s").count().to_numpy()


@pytest.mark.parametrize("seconds", [3_000, 60_000])
def test_every_take_is_exact(seconds):
    payments = make_payments(3_000, seconds)
    np.testing.assert_allclose(run(make_job(), payments), look_back_slowly(payments), atol=1e-9)


def test_late_records_count_at_their_own_times():
    payments = make_payments(3_000, 20_000)
    delays = np.random.default_rng(1).uniform(0, 140, len(payments))
    payments = payments.iloc[np.argsort(payments["ts"] + delays)]
    found = run(make_job(), payments)
    expected = look_back_slowly(payments)
    np.testing.assert_allclose(found[:, :N_EXACT_WHEN_LATE], expected[:, :N_EXACT_WHEN_LATE], atol=1e-9)
    is_late = payments["ts"] < payments.groupby("card")["ts"].cummax()
    assert is_late.mean() > 0.3
    np.testing.assert_allclose(found[~is_late], expected[~is_late], atol=1e-9)
    assert (found[is_late, -2] >= expected[is_late, -2]).all()


def test_wrong_times_and_values_cost_other_records_nothing():
    payments = make_payments(3_000, 20_000)
    payments.loc[payments["card"] == 3, "ts"] -= 7_200  # A clock that is always wrong.
    is_wrong = payments.index % 97 == 96
    payments.loc[is_wrong, "ts"] += np.resize([86_400, -86_400], is_wrong.sum())
    payments.loc[[500, 900], "amount"] = 1e300, np.inf
    found = run(make_job("count", "sum"), payments)
    np.testing.assert_allclose(found[~is_wrong], look_back_slowly(payments)[~is_wrong][:, [0, 4]], atol=1e-9)


def test_a_value_with_a_wrong_time_is_counted_again_when_it_is_next_seen():
    seen = [(0, "a"), (86_400, "b"), (1, "c"), (2, "b"), (3, "c"), (-86_400, "a"), (4, "d")]
    records = [{"ts": START + time, "card": 1, "shop": shop} for time, shop in seen]
    assert run(make_job("shops"), records).ravel().tolist() == [1, 1, 2, 3, 3, 1, 4]


def test_a_busy_stream_without_entities_is_counted_as_pandas_does():
    payments = make_payments(100_000, 1_500)
    found = run(make_job("count", entity=None), payments)
    assert (found.ravel() == count_with_pandas(payments)).all()


def test_past_its_memory_only_a_busy_entity_is_approximate(caplog):
    count = 400_000
    payments = pd.DataFrame({"ts": START + np.arange(count) / 500, "card": 0, "shop": np.arange(count)})
    payments.loc[::1_000, "card"] = 1
    processor = Processor(make_job("count", "shops"))
    processor.learns = False
    found = read_values(processor, payments)
    assert "are now approximate" in caplog.text
    assert ENTRY_BYTES * len(processor.pipeline.trailing._arena.nodes) <= 8.001e6
    is_busy = payments["card"] == 0
    assert np.equal(found[~is_busy].T, count_with_pandas(payments[~is_busy])).all()
    errors = found[is_busy].T / count_with_pandas(payments[is_busy]) - 1
    assert 0 < np.abs(errors).max() < 1e-3


def test_idle_entities_take_no_room():
    count = 20_000
    processor = Processor(make_job("count", entity_memory_mb=32))
    processor.learns = False
    read_values(processor, pd.DataFrame({"ts": START + np.arange(count), "card": np.arange(count)}))
    assert len(processor.pipeline.registry) == count
    assert len(processor.pipeline.snapshot(0)["stages"]["trailing"]["keys"]) < count / 4


def test_batches_and_restarts_change_nothing_even_when_entities_are_evicted(tmp_path):
    payments = make_payments(40_000, 3_000, n_cards=100_000)
    payments.loc[50::50, "ts"] -= 1_000  # So late that their values depend on when sweeps come.
    job = make_job("count", "sum", "share", "shops")
    processor = Processor(job)
    processor.learns = False
    parts = []
    for first, end in pairwise(choose_cuts(np.random.default_rng(0), len(payments), 4)):
        parts.append(read_values(processor, payments[first:end], first))
        evictions = processor.pipeline.registry.evictions
        save(processor, tmp_path / "state.sf")
        processor = load(tmp_path / "state.sf")
    assert evictions > 0
    np.testing.assert_array_equal(np.vstack(parts), run(job, payments))


def test_a_partition_takes_its_spans_along():
    def count(processor, partition, offset):
        record = b'{"ts": %d, "card": %d}' % (START + offset, partition)
        return processor.process_batch(make_batch([record], offset, partition)).steps[0].values.item()

    giver, taker = (Processor(make_job("count")) for _ in range(2))
    assert [count(giver, 1, 0), count(giver, 1, 1), count(giver, 0, 0), count(taker, 2, 0)] == [1, 2, 1, 1]
    part = giver.pipeline.snapshot(1)
    taker.pipeline.restore(1, part, 0)
    giver.drop([1])
    assert [count(taker, 1, 2), count(taker, 2, 1), count(giver, 0, 1), count(giver, 1, 2)] == [3, 2, 2, 1]

    part["stages"]["trailing"]["sizes"] += 1
    with pytest.raises(ModelError, match="do not fit"):
        Processor(giver.job).pipeline.restore(1, part, 0)


def test_each_value_of_by_has_its_own_span():
    recent = {"take": "count", "over": SPAN}
    job = make_job(fields={"all": recent, "here": recent | {"by": "shop"}})
    records = [{"ts": START, "card": 1, "shop": shop} for shop in "aba"]
    expected = [[1, np.nan], [np.nan, 1], [2, np.nan], [np.nan, 1], [3, np.nan], [np.nan, 2]]
    np.testing.assert_array_equal(run(job, records), expected)


def test_a_record_that_a_field_does_not_count_still_gets_its_value():
    records = [{"ts": START, "card": 1, "status": status} for status in ("paid", "declined", "paid")]
    assert run(make_job("declines"), records).ravel().tolist() == [0, 1, 1]


def test_a_limit_pages_with_the_span_in_words():
    fields = {
        "recent": {"take": "count", "over": "10m", "limit": 5},
        "shops": {"take": "distinct", "from": "shop", "over": "1h", "limit": 5},
    }
    processor = Processor(make_job(fields=fields))
    processor.process([{"ts": START + 20 * number, "card": 7, "shop": number} for number in range(5)])
    processor.flush()
    (event,) = processor.take_events()
    assert event["record"] == "cards/0/4"
    assert [reason["text"] for reason in event["reasons"]] == [
        "recent 5 in 10 minutes, at or past its limit of 5",
        "shops 5 different in an hour, at or past its limit of 5",
    ]


def test_a_burst_is_flagged_with_what_is_usual():
    processor = Processor(make_job("count"))
    processor.process([{"ts": START + 60 * number, "card": number % 100} for number in range(5_000)])
    results = processor.process([{"ts": START + 301_000 + number, "card": 3} for number in range(8)])
    assert results[-1]["reasons"][0]["text"] == "count 8 in 10 minutes, usually 1"


def test_a_total_is_not_judged_while_the_first_span_fills():
    processor = Processor(make_job("count", "mean"))
    records = [{"ts": START + seconds, "card": 1, "amount": 3} for seconds in (0, 299, 599, 600)]
    (step,) = processor.process_batch(as_batch(records, "in", 0, [])).steps
    np.testing.assert_array_equal(step.values.T, [[1, 2, 3, 3], [3, 3, 3, 3]])
    np.testing.assert_array_equal(step.judged.T, [[np.nan, np.nan, np.nan, 3], [3, 3, 3, 3]])
    assert (step.is_unjudged == np.isnan(step.judged)).all()


@pytest.mark.parametrize("name", ["count", "sum", "mean", "max"])
def test_a_busy_entity_pages_for_a_flood_and_not_by_chance(name):
    random = np.random.default_rng(0)
    is_flood = np.arange(23_000) >= 20_000
    columns = {
        "ts": START + np.cumsum(random.exponential(np.where(is_flood, 0.1, 0.5))),
        "card": 1,
        "status": "declined",
        "amount": random.lognormal(np.where(is_flood, 6, 3), 0.5),
    }
    payments = pd.DataFrame(columns)
    processor = Processor(make_job(name, incidents={"silence": False}))
    processor.process(payments[~is_flood])
    processor.flush()
    assert processor.take_events() == []
    results = processor.process_frame(payments[is_flood])
    processor.flush()
    assert results["anomaly"].any() if name == "max" else processor.take_events()


def test_a_record_that_a_label_carries_is_not_counted():
    processor = Processor(make_job("count", labels={"field": "fraud", "topic": "late"}))
    record = {"ts": START, "card": 1}
    read_values(processor, [record])
    assert np.isnan(processor.pipeline._peek(["1"], np.array([START], float), np.ones((1, 1)))[0, 0])
    assert read_values(processor, [record], 1).item() == 2


def test_another_span_is_another_job():
    jobs = [make_job(fields={"recent": {"take": "count", "over": over}}) for over in ("10m", 600, "1h")]
    assert fingerprint(jobs[0]) == fingerprint(jobs[1]) != fingerprint(jobs[2])


@pytest.mark.parametrize(
    ("field", "every", "message"),
    [
        ({"over": "1m"}, None, "`over` needs a `take`"),
        ({"over": "1m", "take": "p95"}, None, "one of count, sum, share, distinct, mean, min, max"),
        ({"over": "1m", "take": "count"}, "1m", "`every` makes buckets"),
        ({"over": "1m", "take": "sum", "type": "counter"}, None, "leave out `type: counter`"),
        ({"over": "1m", "take": "share"}, None, "needs a `where`"),
        ({"over": "400d", "take": "count"}, None, "to a year"),
        ({"take": "count"}, None, "or `over` in the field"),
    ],
)
def test_what_is_not_supported_is_refused(field, every, message):
    with pytest.raises(JobError, match=message):
        make_job(fields={"recent": field}, every=every)
