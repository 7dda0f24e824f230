"""A head's flags and incidents, and their reasons."""

import re
from functools import cache

import numpy as np
import pytest

from streamforest import Job, Processor, load, save
from tests.events import purchases
from tests.streams import as_records, make_job, normal_rows

START = 1_700_000_000
N_ROWS = 8_000
LATE = slice(N_ROWS // 2, None)


def is_fraud(X):
    """About one row in thirty, in the thick of the others, where no detector would look."""
    return (np.abs(X[:, 0] - 0.8) < 0.15) & (X[:, 2] > 0.3)


def make_records(X, y, seconds=60):
    return as_records(X, fraud=list(y), t=(START + seconds * np.arange(len(X))).tolist())


def make_processor(**labels):
    return Processor(make_job(time="t", labels={"field": "fraud", **labels}))


@cache
def run(**labels):
    X = normal_rows(N_ROWS)
    processor = make_processor(**labels)
    results = processor.process(make_records(X, is_fraud(X).tolist()))
    return results, processor.take_events()


def is_predicted(result):
    return any(reason.get("kind") == "predicted" for reason in result.get("reasons", ()))


def list_pages(events):
    return [event for event in events if event["event"] == "open" and is_predicted(event)]


@pytest.mark.parametrize("task", ["classes", "rare"])
def test_a_proven_head_flags_and_pages_with_the_fields_that_drove_it(task):
    results, events = run(task=task)
    y = is_fraud(normal_rows(N_ROWS))
    is_flagged = np.array([result["anomaly"] for result in results])
    assert is_flagged[LATE][y[LATE]].mean() > 0.85
    assert is_flagged[LATE][~y[LATE]].mean() < 0.005
    by_head = [result for result in results[LATE] if result["anomaly"] and result["score"] < 3]
    assert all(result["prediction"] and is_predicted(result) for result in by_head)
    assert np.mean([{reason["field"] for reason in each["reasons"]} == {"f0", "f2"} for each in by_head]) > 0.9

    by_id = {result["id"]: result for result in results}
    pages = list_pages(events)
    assert len(pages) > 20
    for page in pages:
        result = by_id[page["record"]]
        assert page["reasons"] == result["reasons"]
        assert page["reasons"][0]["probability"] == result["probability"] > 0.9
        assert page["reasons"][0]["text"].endswith(f"points to fraud (probability {result['probability']:.0%})")
    assert {event["cause"] for event in events if event["event"] == "close"} == {"recovered"}


def test_alerts_can_be_turned_down_and_change_no_score():
    paging, _ = run(task="classes")
    flagging, events = run(alerts="flag")
    assert [result["anomaly"] for result in flagging] == [result["anomaly"] for result in paging]
    assert not list_pages(events)
    quiet, events = run(alerts="none")
    assert [result["score"] for result in quiet] == [result["score"] for result in paging]
    assert all(result["anomaly"] == (result["score"] >= 3) for result in quiet[256:])
    assert not list_pages(events)


LABELS = {
    "balanced": lambda X: (X[:, 0] > 0).tolist(),
    "mostly yes": lambda X: (~is_fraud(X)).tolist(),
    "noise": lambda X: (np.random.default_rng(1).random(len(X)) < 0.03).tolist(),
    "few": lambda X: (is_fraud(X) & (is_fraud(X).cumsum() <= 4)).tolist(),
    "texts": lambda X: np.where(is_fraud(X), "disk", "network").tolist(),
}


@pytest.mark.parametrize("task", ["classes", "rare"])
@pytest.mark.parametrize("name", LABELS)
def test_a_head_raises_nothing_unless_yes_is_rare_and_it_has_proved_right(name, task):
    X = normal_rows(2_500)
    processor = make_processor(task=task)
    results = processor.process(make_records(X, LABELS[name](X)))
    assert not any(map(is_predicted, results))
    assert not list_pages(processor.take_events())


def test_a_head_whose_yeses_turn_out_wrong_is_suspended_whatever_the_batches_and_restarts(tmp_path):
    X = normal_rows(N_ROWS + 3_000)
    y = is_fraud(X) & (np.arange(len(X)) < N_ROWS)
    records = make_records(X, y.tolist(), seconds=1)
    at_once = make_processor()
    expected = at_once.process(records)
    assert any(map(is_predicted, expected[N_ROWS : N_ROWS + 300]))
    assert sum(result["prediction"] for result in expected[-1_000:]) > 5
    assert not any(map(is_predicted, expected[-1_000:]))

    processor = make_processor()
    results = []
    for first in range(0, len(records), 830):
        results += processor.process(records[first : first + 830])
        save(processor, tmp_path / "state.sf")
        processor = load(tmp_path / "state.sf")
    assert results == expected
    assert processor.take_events() == at_once.take_events()


def test_the_detector_pages_as_it_would_without_labels_even_while_the_heads_incident_is_open():
    X = normal_rows(N_ROWS)
    X[7_000:7_040, 3] += 12
    records = make_records(X, is_fraud(X).tolist(), seconds=1)
    processor = make_processor()
    processor.process(records)
    events = processor.take_events()
    plain = Processor(make_job(time="t"))
    plain.process(records)
    (opening, closing) = plain.take_events()
    times = [(event["event"], event["time"]) for event in events if event["id"] == opening["id"]]
    assert times == [("open", opening["time"]), ("close", closing["time"])]
    assert [event.get("cause") for event in events] == [None, "superseded", None, "recovered", None]


def test_each_entity_has_its_incident_which_a_mute_closes_and_a_category_can_be_the_reason():
    random = np.random.default_rng(0)
    shops = random.choice(list("abcdefghijklmnopqrstuvwxyz"), 4_000).tolist()
    records = [
        {"t": START + index, "card": f"c{index % 3}", "amount": random.normal(), "shop": shop, "fraud": shop == "q"}
        for index, shop in enumerate(shops)
    ]
    fields = {"amount": None, "shop": {"type": "category"}}
    processor = Processor(make_job(time="t", entity="card", fields=fields, labels={"field": "fraud"}))
    processor.process(records[:3_000])
    pages = list_pages(processor.take_events())
    assert {page["entity"] for page in pages if page["kind"] == "anomaly"} == {"c0", "c1", "c2"}
    assert pages[0]["reasons"][0]["text"].startswith("shop q, points to fraud")
    processor.mute("c1", 5_000)
    processor.process(records[3_000:])
    assert [event["cause"] for event in processor.take_events() if event["entity"] == "c1"] == ["muted"]


def test_a_head_sees_the_bursts_of_events_and_names_them():
    events = purchases(0, n_cards=400, days=20, n_victims=25, first_attack_day=3)
    is_testing = np.array(events.attacks) == "card testing"
    records = [record | {"fraud": bool(label)} for record, label in zip(events.records, is_testing, strict=True)]
    results = Processor(Job.from_dict(events.job | {"labels": {"field": "fraud", "task": "rare"}})).process(records)
    late = np.flatnonzero(is_testing)[-70:]
    assert np.mean([results[row]["prediction"] for row in late]) > 0.4  # A burst takes a few records to show.
    texts = [reason["text"] for row in late for reason in results[row].get("reasons", ()) if "basis" in reason]
    assert any(re.fullmatch(r"\d payments in .*, usually .*, points to fraud .*", text) for text in texts)


def test_a_head_does_not_take_the_windows_lack_of_behaviour_for_innocence():
    events = purchases(0, n_cards=400, days=20, n_victims=25, first_attack_day=3)
    records = [record | {"fraud": attack and True} for record, attack in zip(*events[:2], strict=True)]
    results = Processor(Job.from_dict(events.job | {"labels": {"field": "fraud", "task": "rare"}})).process(records)
    assert np.mean([result["prediction"] for result in results[-2_000:]]) < 0.05
