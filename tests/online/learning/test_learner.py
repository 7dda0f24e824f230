from concurrent.futures import Future
from threading import Timer

import numpy as np
import pytest

from streamforest import Processor
from streamforest.online.learning import learner
from streamforest.online.learning.rebuilding import Rebuilder
from streamforest.online.scoring.generation import Generation
from streamforest.online.stored import snapshots
from tests.streams import (
    Stream,
    as_records,
    make_job,
    normal_rows,
)


def test_a_model_that_flags_normal_traffic_is_not_swapped_in(monkeypatch, caplog):
    stream, build = Stream(make_job()), Generation.build
    stream.scores(normal_rows(4_000))
    model = stream.learner.model.id
    monkeypatch.setattr(
        Generation, "build", lambda job, rows, *rest: build(job, rows._replace(window=rows.window / 3), *rest)
    )
    assert {result["model"] for result in stream.results(as_records(normal_rows(2_000, seed=1)))} == {model}
    assert stream.learner.rejections > 0
    assert "recent normal records" in caplog.text


def test_state_that_is_restored_without_its_model_gives_another_at_once():
    before, after = Stream(make_job()), Stream(make_job())
    before.scores(normal_rows(5_000))
    snapshots.absorb(after.processor, snapshots.snapshot_window(before.processor, 0), is_own=True)
    snapshots.restore_shared(after.processor, snapshots.snapshot_shared(before.processor))
    assert after.results(as_records(normal_rows(1)))[0]["status"] == "scored"


def test_the_model_follows_a_changed_stream():
    stream = Stream(make_job(window={"size": 1_024, "half_life": 1_000}, detector="isolation_forest"))
    stream.scores(normal_rows(5_000))
    scores = stream.scores(normal_rows(8_000, seed=1) + 20)
    assert scores[:10].min() > 3
    assert np.mean(scores[-2_000:] >= 3) < 0.01


@pytest.mark.parametrize(("every", "n_rebuilds"), [("10m", (3, 4)), ("1000d", (0, 1))])
def test_a_slow_stream_is_rebuilt_periodically(every, n_rebuilds):
    stream = Stream(make_job(window={"rebuild_every": every, "size": 32_768}))
    stream.scores(normal_rows(40_000), timestamps=60_000 * np.arange(40_000))
    swaps = stream.learner.swaps
    stream.scores(normal_rows(4_096), timestamps=60_000 * np.arange(40_000, 44_096))
    assert stream.learner.swaps - swaps in n_rebuilds


class Delayed(Rebuilder):
    """From 2,000 rows on, each model takes so long."""

    def __init__(self, seconds):
        super().__init__()
        self.seconds, self.timers = seconds, []

    def start(self, build):
        future, model = Future(), build()
        timer = Timer(self.seconds * (model.n_rows >= 2_000), future.set_result, [model])
        timer.start()
        self.timers.append(timer)
        return future


def test_a_backlog_waits_for_each_model_but_current_records_do_not(monkeypatch):
    monkeypatch.setattr(learner, "_LEAST_PATIENCE", 0.5)
    records, times = as_records(normal_rows(2_500)), np.full(2_500, 1e12)
    expected = Stream(make_job()).results(records, timestamps=times)
    assert Stream(make_job(), Delayed(0.7)).results(records, timestamps=times, now=1e9 + 3_600) == expected

    stream = Stream(make_job(), rebuilder := Delayed(1_000))
    models = [result["model"] for result in stream.results(records, timestamps=times, now=1e9)]
    assert len(set(models[1_950:])) == 1
    rebuilder.timers[-1].cancel()
    rebuilder.timers[-1].function(*rebuilder.timers[-1].args)
    stream.feed([], now=1e9)
    assert stream.learner.model is rebuilder.timers[-1].args[0]


@pytest.mark.parametrize("task", ["classes", "rare", "regression"])
def test_labels_change_no_score(task):
    X = normal_rows(12_000)
    X[8_000:8_300, 1] += 9
    records = as_records(X, y=(X[:, 0] > 2).astype(int).tolist())
    window = {"size": 4_096}
    plain = Stream(make_job(window=window)).feed(records)
    labelled = Stream(make_job(window=window, labels={"field": "y", "task": task, "alerts": "flag"})).feed(records)
    np.testing.assert_array_equal(plain.scores, labelled.scores)
    assert plain.events == labelled.events != []


def test_a_failed_rebuild_leaves_the_old_model_and_logs_no_value(monkeypatch, caplog):
    stream = Stream(make_job())
    stream.scores(normal_rows(1_000))
    model = stream.learner.model.id
    monkeypatch.setattr(Generation, "build", lambda *_: float("secret"))
    assert {result["model"] for result in stream.results(as_records(normal_rows(1_000)))} == {model}
    assert stream.learner.failures > 0
    assert "ValueError" in caplog.text
    assert "secret" not in caplog.text


def test_a_thrifty_rebuilder_builds_less_often_and_keeps_the_same_window():
    job = make_job(window={"size": 1_024, "half_life": "1000s"})
    processors = Processor(job), Processor(job, Rebuilder(least_change=0.5))
    for processor in processors:
        processor.process(as_records(normal_rows(20_000)))
    usual, thrifty = (processor.pipeline.learner for processor in processors)
    assert thrifty.swaps < 0.7 * usual.swaps
    assert np.isin(thrifty.memory.window.rows.hashes, usual.memory.window.rows.hashes).mean() > 0.9
