from concurrent.futures import Future

import numpy as np
import pytest

from streamforest import Processor
from streamforest.online.generation import Generation
from streamforest.online.learner import Rebuilder
from tests.streams import Stream, as_records, make_job, normal_rows


@pytest.mark.parametrize("step", [1, 100, 600])
def test_only_the_first_256_records_go_unscored(step):
    stream, records = Stream(make_job()), as_records(normal_rows(600))
    results = [result for start in range(0, 600, step) for result in stream.results(records[start : start + step])]
    assert [result["id"] for result in results] == [f"in/0/{offset}" for offset in range(600)]
    assert results[255] == {"id": "in/0/255", "status": "warming_up", "score": None, "anomaly": False, "model": None}
    assert all(result["status"] == "scored" and result["score"] >= 0 and result["model"] for result in results[256:])
    assert set(results[-1]) == {"id", "status", "score", "anomaly", "model"}


def test_a_far_record_is_flagged_and_about_one_normal_one_in_a_thousand():
    stream = Stream(make_job())
    assert 0.0003 < np.mean(stream.scores(normal_rows(60_000))[10_000:] >= 3) < 0.002
    assert [result["anomaly"] for result in stream.results(as_records(np.array([[9.0] * 4, [0.0] * 4])))] == [
        True,
        False,
    ]


def test_a_run_is_repeatable():
    records = as_records(normal_rows(3_000))
    assert Stream(make_job()).results(records) == Stream(make_job()).results(records)


def test_bad_records_change_no_other_result():
    records = as_records(normal_rows(1_500))
    with_junk, with_tombstones = list(records), list(records)
    for offset in range(0, 1_500, 37):
        with_junk[offset], with_tombstones[offset] = b'{"f0":', None
    assert Stream(make_job()).results(with_junk) == Stream(make_job()).results(with_tombstones)
    outcome = Stream(make_job()).feed([b"junk", None, None, records[0]])
    assert (len(outcome.dead_letters), outcome.tombstones, outcome.rows.tolist()) == (1, 2, [3])


def test_extreme_and_missing_values_give_finite_scores():
    X = normal_rows(2_000)
    X[::50, 0], X[::70, 1], X[::90, 2], X[::110] = np.inf, -1.7e308, 5e-324, np.nan
    job = make_job(output={"embedding": True}, labels={"field": "y"})
    results = Stream(job).results(as_records(X, y=(X[:, 3] > 0).tolist()))
    assert all(result["score"] >= 0 and 0 <= result["probability"] <= 1 for result in results[256:])


def test_the_model_follows_a_changed_stream():
    stream = Stream(make_job(window={"size": 1_024, "half_life": 1_000}, detector="isolation_forest"))
    stream.scores(normal_rows(5_000))
    scores = stream.scores(normal_rows(8_000, seed=1) + 20)
    assert scores[:10].min() > 3
    assert np.mean(scores[-2_000:] >= 3) < 0.01


def test_a_slow_stream_is_rebuilt_periodically():
    stream = Stream(make_job(window={"rebuild_every": "10m"}))
    stream.scores(normal_rows(8_000), timestamps=np.zeros(8_000))
    stream.learner.window.snapshot()  # So that too little is new for a rebuild to be due on that account.
    swaps = stream.learner.swaps
    stream.scores(normal_rows(200), timestamps=np.full(200, 590_000))
    assert stream.learner.swaps == swaps
    stream.scores(normal_rows(200), timestamps=np.full(200, 610_000))
    assert stream.learner.swaps == swaps + 1


def test_scoring_goes_on_during_a_rebuild_and_the_swap_is_whole():
    class Held(Rebuilder):
        def start(self, build):
            if stream.learner.window.size < 2_000:
                return super().start(build)
            held.append((Future(), build))
            return held[-1][0]

    held, stream = [], Stream(make_job(), Held())
    models = [result["model"] for result in stream.results(as_records(normal_rows(3_000)))]
    ((future, build),) = held
    assert len(set(models[2_300:])) == 1
    future.set_result(build())
    assert stream.results(as_records(normal_rows(1)))[0]["model"] == future.result().id != models[-1]


def test_a_failed_rebuild_leaves_the_old_model_and_logs_no_value(monkeypatch, caplog):
    stream = Stream(make_job())
    stream.scores(normal_rows(1_000))
    model = stream.learner.generation.id
    monkeypatch.setattr(Generation, "build", lambda *_: float("secret"))
    assert {result["model"] for result in stream.results(as_records(normal_rows(1_000)))} == {model}
    assert stream.learner.failures > 0
    assert "ValueError" in caplog.text
    assert "secret" not in caplog.text


def test_near_records_share_more_leaves_than_far_ones():
    stream = Stream(make_job(output={"embedding": True}))
    stream.scores(normal_rows(1_000))
    probes = as_records(np.array([[1.0] * 4, [1.05] * 4, [-1.0] * 4]))
    first, near, far = np.array([result["embedding"] for result in stream.results(probes)])
    assert np.mean(first == near) > 0.7 > 0.4 > np.mean(first == far)


@pytest.mark.parametrize("classes", [(False, True), (1, 0), ("disk", "network")])
def test_the_head_learns_labels(classes):
    X = normal_rows(4_000)
    labels = [classes[int(value)] for value in X[:, 0] * X[:, 1] > 0]
    given = [label if index % 2 else None for index, label in enumerate(labels)]
    results = Stream(make_job(labels={"field": "y"})).results(as_records(X, y=given))[-1_000:]
    assert np.mean([result["prediction"] for result in results] == np.array(labels[-1_000:])) > 0.9
    assert {type(result["prediction"]) for result in results} == {type(classes[0])}
    assert "embedding" not in results[0]
    for result in results:  # Of yes, or else of the predicted class.
        assert result["probability"] >= 0.5 if result["prediction"] else result["probability"] <= 0.5


def test_the_head_never_sees_a_label_before_predicting_it():
    X, labels = normal_rows(3_000), np.random.default_rng(1).integers(2, size=3_000)
    results = Stream(make_job(labels={"field": "y"})).results(as_records(X, y=labels.tolist()))[256:]
    assert abs(np.mean([result["prediction"] for result in results] == labels[256:]) - 0.5) < 0.04


@pytest.mark.parametrize(("label", "members"), [(None, {}), (False, {"prediction": False, "probability": 0})])
def test_no_labels_give_no_head_and_only_negatives_no_chance(label, members):
    last = Stream(make_job(labels={"field": "y"})).results(as_records(normal_rows(400), y=[label] * 400))[-1]
    assert {key: last[key] for key in ("prediction", "probability") if key in last} == members


def test_a_thrifty_rebuilder_builds_less_often_and_keeps_the_same_window():
    job = make_job(window={"size": 1_024, "half_life": "1000s"})
    processors = Processor(job), Processor(job, Rebuilder(least_change=0.5))
    for processor in processors:
        processor.process(as_records(normal_rows(20_000)))
    usual, thrifty = (processor.learner for processor in processors)
    assert thrifty.swaps < 0.6 * usual.swaps
    assert np.isin(thrifty.window.rows.hashes, usual.window.rows.hashes).mean() > 0.9
