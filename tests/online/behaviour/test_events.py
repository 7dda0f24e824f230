from functools import cache

import numpy as np
import pytest

import streamforest
from streamforest import Job, Processor
from tests.events import DAY, HOUR, START, api_calls, logins, measure, purchases, run_events

CATEGORY = {"type": "category"}
JOB = {"name": "payments", "time": "ts", "entity": "card_id", "fields": {"amount": None, "country": CATEGORY}}
NOW = START + 20 * DAY


def pay(time, card="c1", amount=None, country="DE"):
    return {"ts": time, "card_id": card, "amount": amount or 20.0 * (1 + int(card[1:]) % 7), "country": country}


@cache
def honest_payments():
    """300 cards pay twice a day for 20 days."""
    random = np.random.default_rng(0)
    times, cards = np.sort(random.uniform(START, NOW - HOUR, 12_000)), random.integers(300, size=12_000)
    records = [pay(time, f"c{card}") for time, card in zip(times.tolist(), cards.tolist(), strict=True)]
    return [record | {"amount": record["amount"] * random.lognormal(0, 0.3)} for record in records]


@pytest.fixture
def processor():
    processor = Processor(Job.from_dict(JOB))
    processor.process(honest_payments())
    assert processor.take_events() == []
    return processor


def texts(result):
    return [reason["text"] for reason in result["reasons"]]


def story(processor):
    return [(event["event"], event["entity"], event.get("cause")) for event in processor.take_events()]


def live_on(processor, start, end, but="c1"):
    """The other cards, so that the stream's clock keeps going."""
    random = np.random.default_rng(int(start))
    times = np.arange(start, end, 150.0).tolist()
    records = [pay(time, f"c{random.integers(300)}") for time in times]
    processor.process([record for record in records if record["card_id"] != but])


@pytest.mark.parametrize(
    "events",
    [lambda: purchases(7, n_cards=800, n_victims=8), lambda: logins(7, n_users=500, n_victims=8), lambda: api_calls(7)],
    ids=["payments", "logins", "calls"],
)
def test_attacks_are_flagged_and_honest_records_are_not(events):
    events = events()
    figures = measure(events, *run_events(events))
    assert min(figures.flagged.values()) >= 0.75
    assert max(figures.paged.values()) >= 0.85
    assert 0.0001 < figures.honest_flagged <= 0.002
    assert figures.false_pages <= 6


def test_a_burst_pages_once_in_the_users_words_and_then_recovers(processor):
    results = processor.process([pay(NOW + 8 * number) for number in range(8)])
    assert [result["anomaly"] for result in results] == [False, False, *[True] * 6]
    assert texts(results[-1]) == ["8 payments in 56 seconds, usually 2 a day"]
    live_on(processor, NOW + 60, NOW + 5 * HOUR)
    assert not processor.process(pay(NOW + 5 * HOUR))["anomaly"]
    assert story(processor) == [("open", "c1", None), ("close", "c1", "recovered")]


def test_a_record_that_is_sent_twice_is_no_burst(processor):
    assert not any(result["anomaly"] for result in processor.process([pay(NOW)] * 2))


def test_a_value_that_is_common_overall_can_be_new_for_one_card():
    processor = Processor(Job.from_dict(JOB))
    processor.process([each | {"country": "FR" if each["card_id"] < "c2" else "DE"} for each in honest_payments()])
    assert not processor.process(pay(NOW, "c1", country="FR"))["anomaly"]
    assert texts(processor.process(pay(NOW, "c2", country="FR"))) == ["country FR, new for this card"]


def test_mild_surprises_add_up(processor):
    def score(card, gap, factor):
        usual = pay(NOW, card)
        return processor.process([usual, usual | {"ts": NOW + gap, "amount": factor * usual["amount"]}])[1]["score"]

    soon, large, both = score("c1", 20, 1), score("c8", 30_000, 2.9), score("c15", 20, 2.9)
    assert max(soon, large) < 3 <= both


def test_a_card_with_three_records_borrows_its_spread_and_keeps_its_level(processor):
    for card in ("c1001", "c1002"):
        processor.process([pay(NOW - days * DAY, card, 5.0) for days in (3, 2, 1)])
    assert not processor.process(pay(NOW, "c1001", 7.0))["anomaly"]
    (reason,) = processor.process(pay(NOW, "c1002", 80.0))["reasons"]  # An ordinary amount for other cards.
    assert (reason["field"], reason["kind"]) == ("amount", "high")
    assert 5 <= reason["typical"] < 7


@pytest.mark.parametrize("gap", [10, 1_200])
def test_short_bursts_a_day_apart_never_become_normal(processor, gap):
    for day in range(3):
        start = NOW + day * (DAY + HOUR)
        for number in range(8):
            result = processor.process(pay(start + gap * number, amount=900.0))
            assert result["anomaly"]
            live_on(processor, start + gap * number + 1, start + gap * (number + 1))
        live_on(processor, start + 8 * gap, start + DAY + HOUR)
        assert result["reasons"][0]["typical"] < 60
    assert "new_normal" not in [cause for *_, cause in story(processor)]


def test_a_daily_batch_becomes_a_habit_but_a_far_larger_one_is_flagged(processor):
    def is_flagged(day, count):
        start = NOW + day * DAY
        results = processor.process([pay(start + 5 * number) for number in range(count)])
        live_on(processor, start + 5 * count, start + DAY)
        return any(result["anomaly"] for result in results)

    assert [is_flagged(day, 10) for day in range(7)] == [True] * 4 + [False] * 3
    assert is_flagged(7, 100)


def test_a_long_attack_is_flagged_to_its_end_and_blinds_the_job_to_no_other(processor):
    attack = processor.process([pay(NOW + 2 * number) for number in range(1_000)])
    assert all(result["anomaly"] for result in attack[3:])
    live_on(processor, NOW + HOUR, NOW + 3 * DAY)
    assert processor.process([pay(NOW + 3 * DAY + 10 * number, "c2") for number in range(5)])[-1]["anomaly"]
    assert {event["kind"] for event in processor.take_events()} == {"anomaly"}


def test_a_wide_attack_is_flagged_to_its_end(processor):
    spray = processor.process([pay(NOW + 10 * card, f"c{card}", country="XX") for card in range(200)])
    assert np.mean([result["anomaly"] for result in spray]) > 0.95


@pytest.mark.parametrize(
    "times",
    [(HOUR * np.arange(480)[:, None] + np.arange(12)).ravel(), np.arange(0, 480 * HOUR, 90)],
    ids=["an hourly batch", "a monitor that makes most of the traffic"],
)
def test_a_service_account_neither_pages_nor_hides_a_cards_burst(times):
    service = [pay(START + time, "c999") for time in times.tolist() if START + time < NOW - HOUR]
    processor = Processor(Job.from_dict(JOB))
    processor.process(sorted([*honest_payments(), *service], key=lambda record: record["ts"]))
    assert len([event for event in story(processor) if event[0] == "open"]) <= 6  # Until it is a habit.
    processor.process([pay(NOW - days * DAY, "c1001") for days in (3, 2, 1)])
    assert processor.process([pay(NOW - HOUR + 8 * number, "c1001") for number in range(6)])[-1]["anomaly"]


@pytest.mark.parametrize("amount", [-2e6, 1e308])
def test_a_huge_amount_of_either_sign_pages(processor, amount):
    assert processor.process(pay(NOW, amount=amount))["reasons"][0]["kind"] in ("high", "low")
    assert story(processor) == [("open", "c1", None)]


def test_a_count_that_is_always_one_is_no_news_at_two_and_has_a_whole_range_and_no_trend():
    fields = {"amount": None, "recent": {"take": "count", "over": "10m", "limit": 20}}
    processor = Processor(Job.from_dict(JOB | {"fields": fields}))
    processor.process(honest_payments())
    results = processor.process([pay(NOW + seconds) for seconds in (0, 500, 510, 520, 530, 540)])
    assert not results[1]["anomaly"]
    assert "recent 6 in 10 minutes, too high, expected 1 to 2" in texts(results[-1])


def test_a_direction_makes_a_move_harmless():
    processor = Processor(Job.from_dict(JOB | {"fields": {"amount": {"direction": "up"}}}))
    processor.process(honest_payments())
    results = processor.process([pay(NOW, "c1", 0.5), pay(NOW, "c8", 900.0)])
    assert [result["anomaly"] for result in results] == [False, True]


def test_a_regular_customer_who_stays_away_is_not_silent():
    coffees = [pay(START + 4 * HOUR * number, "c999") for number in range(60)]
    processor = Processor(Job.from_dict(JOB))
    processor.process(sorted([*honest_payments(), *coffees], key=lambda record: record["ts"]))
    assert story(processor) == []


@pytest.mark.parametrize("pause", [3 * DAY, NOW])
def test_neither_an_outage_nor_a_start_in_1970_makes_busy_entities_burst(pause):
    times = NOW + np.random.default_rng(0).exponential(0.2, 9_000).cumsum()
    times[: 40 if pause == NOW else 6_000] -= pause
    cards = np.random.default_rng(1).integers(20, size=len(times)).tolist()
    processor = Processor(Job.from_dict(JOB))
    results = processor.process(pay(time, f"c{card}") for time, card in zip(times.tolist(), cards, strict=True))
    assert sum(result["anomaly"] for result in results) < 20
    assert story(processor) == []


def test_units_change_nothing():
    def score(unit):
        processor = Processor(Job.from_dict(JOB))
        processor.process([each | {"amount": unit * each["amount"]} for each in honest_payments()])
        outcome = processor.process_batch(processor.make_batch([pay(NOW, amount=unit * 200.0)]))
        return outcome.steps[0].behaviour_scores[0]

    assert score(1e-6) == pytest.approx(score(100), abs=0.01)


def test_batches_and_restarts_change_nothing(tmp_path):
    events = purchases(1, n_cards=150, n_victims=5)
    expected = run_events(events)
    assert expected[1]
    processor, results = Processor(Job.from_dict(events.job)), []
    cuts = np.sort(np.random.default_rng(0).integers(len(events.records), size=12)).tolist()
    for start, end in zip([0, *cuts], [*cuts, None], strict=True):
        results += processor.process(events.records[start:end])
        streamforest.save(processor, tmp_path / "state.sf")
        processor = streamforest.load(tmp_path / "state.sf")
    is_same = (results, processor.take_events()) == expected
    assert is_same
