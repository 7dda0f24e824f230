import json
from dataclasses import replace
from io import BytesIO

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from streamforest.errors import ModelError
from streamforest.online.labels.codes import MAX_CLASSES, Codes
from streamforest.online.labels.quality import measure_quality
from streamforest.online.labels.window import LABEL
from streamforest.runtime.offline.replay import replay
from tests.streams import Fleet, Stream, as_records, make_batch, make_job, normal_rows, strict_json

LATE = {"topic": "late", "field": "y"}


def column(results, name):
    return np.array([result.get(name, np.nan) for result in results])


def send(stream, labels, times=None):
    """Gives the dead letters."""
    values = [json.dumps(label).encode() for label in labels]
    late = replace(make_batch(values, timestamps=times or [0] * len(values)), topic="late")
    return stream.processor.process_batch(replace(make_batch([]), labels=late)).dead_letters


def taught(stream):
    rows = stream.processor.pipeline.supervisor.labelled.settle().values
    return dict(zip(rows[:, 0].tolist(), rows[:, LABEL].tolist(), strict=True))


@pytest.mark.parametrize("estimator", ["bagging", "random_forest", "extra_trees"])
def test_regression(estimator):
    X = normal_rows(6_000)
    y, stream = (
        3 * X[:, 0] + X[:, 1],
        Stream(make_job(labels={"field": "y", "task": "regression", "estimator": estimator})),
    )
    results = stream.results(as_records(X, y=y.tolist()))
    assert np.mean((column(results, "prediction")[-1_000:] - y[-1_000:]) ** 2) < 0.5
    assert "probability" not in results[-1]
    assert stream.learner.model.head.quality > 0.95 < stream.processor.pipeline.supervisor.quality.measure()


@pytest.mark.parametrize("labels", [{"task": "rare"}, {"task": "rare", "positives only": True}, {"task": "classes"}])
def test_rare_cases_are_kept_and_their_probability_is_that_of_the_stream(labels):
    X = normal_rows(120_000)
    y = (X[:, 0] > 2) & (np.abs(X[:, 1]) < 0.3) & (np.random.default_rng(1).random(len(X)) < 0.4)
    given = [label or None for label in y.tolist()] if "positives only" in labels else y.tolist()
    stream = Stream(make_job(labels={"field": "y", "task": labels["task"]}))
    probabilities = column(stream.results(as_records(X, y=given)), "probability")[60_000:]
    assert sum(taught(stream).values()) == y.sum()
    assert roc_auc_score(y[60_000:], probabilities) > 0.98
    assert 0.4 < probabilities.mean() / y.mean() < 2


@pytest.mark.parametrize("no", [False, None])
def test_a_slow_streams_rare_cases_have_its_probability(no):
    """A half-life holds far fewer records than the window does."""
    X = normal_rows(6_000)
    y = X[:, 0] > 2
    records = as_records(X, y=[label or no for label in y.tolist()], t=(1_800 * np.arange(6_000)).tolist())
    results = Stream(make_job(time="t", labels={"field": "y", "task": "rare"})).results(records)
    assert 0.4 < column(results, "probability")[3_000:].mean() / y.mean() < 2


def test_a_head_changes_no_score_and_reads_categories():
    kinds = np.random.default_rng(0).choice(list("abcdef"), 4_000)
    records = as_records(normal_rows(4_000, 1), kind=kinds.tolist(), y=(kinds == "c").tolist())
    fields = {"f0": None, "kind": {"type": "category"}}
    results = Stream(make_job(fields=fields, labels={"field": "y"})).results(records)
    assert (column(results, "prediction") == (kinds == "c"))[2_000:].mean() > 0.99
    assert column(results, "anomaly")[kinds == "c"].mean() < 0.01


def test_labels_may_come_early_twice_or_reversed_and_the_latest_wins():
    stream = Stream(make_job(1, labels=LATE | {"on": "payment"}))
    send(stream, [{"payment": 1, "y": 0}, {"payment": "1", "y": 1}, {"payment": 1, "y": 0}], [10, 30, 20])
    stream.feed(as_records(np.arange(5.0)[:, None], payment=range(5)))
    send(
        stream,
        [{"payment": 2, "y": True}] * 2 + [{"payment": 3, "y": False}, {"payment": 3, "y": True}],
        [5, 5, 50, 40],
    )
    assert taught(stream) == {1: 1, 2: 1, 3: 0}
    letters = send(
        stream, [{"payment": 2, "y": False}, {"payment": 3, "y": True}, {"y": 1}, {"payment": 4}], [60, 45, 0, 0]
    )
    assert taught(stream) == {1: 1, 2: 0, 3: 0}
    assert [(letter.topic, letter.reason[:6]) for letter in letters] == [("late", "no key"), ("late", "no lab")]


def test_a_label_teaches_the_features_as_they_were_when_scored():
    fleet = Fleet(labels=LATE)
    fleet.run(300)
    result = fleet.run(1, lambda record: record | {"cpu": 35})[0]
    fleet.run(300, lambda record: record | {"cpu": record["cpu"] + 2})
    send(fleet, [{"id": result["id"], "y": 1}])
    assert list(taught(fleet)) == [pytest.approx((35 - 15) / 2, rel=0.15)]


def test_the_join_is_bounded_favours_flags_and_counts_misses():
    stream, X = Stream(make_job(labels=LATE | {"max_records": 2_000, "max_age": 100_000})), normal_rows(60_000)
    results, join = stream.results(as_records(X)), stream.processor.pipeline.supervisor.join
    assert len(join.rows) <= 2_500
    flagged = [result["id"] for result in results if result["anomaly"]]
    send(stream, [{"id": name, "y": 1} for name in flagged])
    assert join.matched == len(flagged) > 20
    send(stream, [{"id": result["id"], "y": 0} for result in results[:5_000]])
    assert (len(join.early), join.matched + join.expired) == (1_000, len(flagged) + 4_000)
    stream.feed(as_records(X) * 2)
    assert (len(join.early), join.matched + join.expired) == (0, len(flagged) + 5_000)
    send(stream, [{"id": flagged[0], "y": 0}], [1])  # Its record has been forgotten, but not the label.
    assert taught(stream)[X[int(flagged[0].split("/")[2]), 0]] == 0


def test_a_label_may_carry_its_record():
    stream = Stream(make_job(1, labels=LATE))
    letters = send(stream, [{"id": "a", "y": 1, "record": {"f0": 7}}, {"id": "b", "y": 1, "record": {"f0": "x"}}])
    assert (taught(stream), [letter.offset for letter in letters]) == ({7: 1}, [1])
    fleet = Fleet(labels=LATE)
    fleet.run(300)
    send(fleet, [{"id": "a", "y": 1, "record": {"ts": Fleet.START, "host": "web-0", "cpu": 35}}])
    assert list(taught(fleet)) == [pytest.approx(10, rel=0.15)]


def backtest(X, labels, **settings):
    results, job = BytesIO(), make_job(X.shape[1], labels=LATE | settings)
    late = BytesIO(b"\n".join(json.dumps(label).encode() for label in labels))
    replay(job, BytesIO(b"\n".join(as_records(X))), results, lambda *_: None, late)
    return [strict_json(line) for line in results.getvalue().splitlines()]


def test_a_backtest_uses_no_label_before_its_time():
    X = normal_rows(9_000)
    results = backtest(
        X, [{"id": f"test/0/{row}", "y": bool(X[row, 0] > 0), "time": 5_000} for row in range(1_000)][::-1]
    )
    assert not any("prediction" in result for result in results[:5_000])
    assert (column(results, "prediction") == (X[:, 0] > 0))[6_000:].mean() > 0.95


@pytest.mark.parametrize("settings", [{"negative_after": 10_000}, {}])
def test_with_positives_only_recent_does_not_mean_positive(settings):
    X = np.column_stack([normal_rows(50_000, 2), np.arange(50_000)])
    cases = np.flatnonzero(X[:, 0] > 2.3).tolist()
    labels = [{"id": f"test/0/{row}", "y": True, "time": row + 500} for row in cases]
    probabilities = column(backtest(X, labels, task="rare", **settings), "probability")[40_000:]
    assert probabilities[X[40_000:, 0] < 1.5].mean() < 0.02
    assert roc_auc_score(X[40_000:, 0] > 2.3, probabilities) > 0.99


def test_spellings_of_a_class_are_one_and_classes_are_bounded():
    codes = Codes("classes")
    np.testing.assert_array_equal(codes.encode(["True", 1, 1.0, "0", None, np.nan]), [1, 1, 1, 0, np.nan, np.nan])
    more = codes.encode([f"class {index}" for index in range(MAX_CLASSES)])
    assert (len(codes.names), codes.ignored, np.isnan(more).sum()) == (MAX_CLASSES, 2, 2)


def test_roc_auc_is_scikit_learns():
    y, guesses = np.random.default_rng(0).integers(0, [2, 5], (200, 2)).T * 1.0
    assert measure_quality("rare", y, guesses) == pytest.approx(roc_auc_score(y, guesses))


@pytest.mark.parametrize("has_started", [False, True])
def test_labels_that_are_read_ahead_of_a_backlog_wait_for_their_records(has_started):
    count, start, seconds = 20_000, 1.7e9, 30 * 86_400 / 20_000
    stream = Stream(make_job(1, time="ts", labels=LATE | {"on": "payment"}))
    times = start + seconds * np.arange(count)
    records = as_records(normal_rows(count, 1), ts=times.tolist(), payment=range(count))
    stream.feed(records[: 5 * has_started])
    labelled = range(0, count, 10)
    send(stream, [{"payment": row, "y": row % 20} for row in labelled], (1_000 * (times[labelled] + 3_600)).tolist())
    stream.feed(records[5 * has_started :], now=times[-1] + 4_000)
    join = stream.processor.pipeline.supervisor.join
    assert (join.matched, join.expired) == (len(labelled), 0)


def test_a_backlog_has_its_head_as_soon_as_a_backtest_would():
    X = normal_rows(9_000)
    labels = [{"id": f"test/0/{row}", "y": bool(X[row, 0] > 0), "time": row + 500} for row in range(0, 9_000, 3)]
    stream = Stream(make_job(labels=LATE))
    send(stream, labels, [1_000 * label["time"] for label in labels])
    batch = replace(make_batch(as_records(X)), topic="test")
    results = stream.processor.process_batch(batch, 1e9).results.values.data.splitlines()
    assert list(map(strict_json, results)) == backtest(X, labels)
    assert b"prediction" in results[1_000]


def queue_labels(labels):
    stream = Stream(make_job(labels=LATE))
    values = [json.dumps(label).encode() for label in labels]
    stream.processor.receive_labels(make_batch(values, timestamps=[1_000] * len(values)))
    return stream.processor.pipeline.supervisor


def test_labels_that_two_replicas_have_read_wait_once_after_a_rebalance():
    labels = [{"id": f"in/0/{offset}", "y": 1} for offset in range(10)]
    supervisor = queue_labels(labels[:8])
    supervisor.merge_shared(queue_labels(labels).snapshot_shared())
    assert len(supervisor.snapshot_shared()["queue"]["keys"]) == 10


def test_a_stored_label_whose_record_is_too_short_is_refused():
    """Its values would reach a kernel."""
    stored = queue_labels([{"id": "in/0/0", "y": 1, "record": {"f0": 1}}]).snapshot_shared()
    queue_labels([]).restore_shared(stored)
    stored["queue"]["records"][0][2].pop()
    with pytest.raises(ModelError, match="does not fit"):
        queue_labels([]).restore_shared(stored)
