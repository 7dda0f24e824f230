import numpy as np
import pytest

from streamforest import Processor, load, save
from streamforest.runtime.replica import sharing
from tests.runtime.memory_kafka import DrivenReplica, MemoryKafka
from tests.streams import Stream, as_records, make_job, normal_rows

JOB = make_job(labels={"field": "y"})
CHANGE = 20_000


def drift(count, change):
    """The boundary between the classes jumps, and a tenth of the labels are wrong. Also gives the right ones."""
    X = normal_rows(count)
    truth = X[:, 0] + X[:, 1] > np.where(np.arange(count) < change, -0.7, 0.7)
    return as_records(X, y=(truth ^ (np.random.default_rng(1).random(count) < 0.1)).tolist()), truth


def test_a_head_follows_a_change_long_before_its_window_has_and_labels_change_no_score():
    records, truth = drift(CHANGE + 2_000, CHANGE)
    results = Stream(JOB).results(records)
    is_right = np.array([result.get("prediction") for result in results]) == truth
    assert is_right[CHANGE - 1_000 : CHANGE].mean() > 0.93
    assert is_right[CHANGE + 1_000 :].mean() > 0.88  # The old boundary gets 0.62.
    assert [result["score"] for result in results] == [
        result["score"] for result in Stream(make_job()).results(records)
    ]
    n_steady_models = len({result["model"] for result in results[CHANGE - 8_000 : CHANGE]})
    assert n_steady_models <= 8  # Of 32 checks.


def test_updates_depend_on_neither_batches_nor_restarts(tmp_path):
    records, _ = drift(6_000, 4_000)
    expected = Processor(JOB).process(records)
    assert len({result["model"] for result in expected[4_000:]}) > 6
    processor = Processor(JOB)
    results = []
    for first in range(0, len(records), 470):
        results += processor.process(records[first : first + 470])
        save(processor, tmp_path / "state.sf")
        processor = load(tmp_path / "state.sf")
    assert results == expected


def test_a_kept_head_keeps_its_encoding_of_categories():
    random = np.random.default_rng(0)
    share_of_a = np.where(np.arange(12_000) < 5_000, 0.6, 0.3)  # The commonest value changes.
    kinds = np.where(random.random(12_000) < share_of_a, "a", "b")
    records = as_records(normal_rows(12_000, 1), kind=kinds.tolist(), y=(kinds == "a").tolist())
    job = make_job(fields={"f0": None, "kind": {"type": "category"}}, labels={"field": "y"})
    results = Stream(job).results(records)
    assert [result["prediction"] for result in results[1_000:]] == (kinds == "a")[1_000:].tolist()


@pytest.mark.parametrize("is_held_back", [True, False])
def test_updates_are_published_seldom_and_replace_each_other(monkeypatch, is_held_back):
    monkeypatch.setattr(sharing, "_PUBLISHING_SECONDS", 0)
    monkeypatch.setattr(sharing, "_UPDATING_SECONDS", np.inf if is_held_back else 0)
    records, _ = drift(CHANGE + 600, CHANGE)
    kafka = MemoryKafka()
    trainer = DrivenReplica(kafka, JOB, [0])
    learner = trainer.processor.pipeline.learner
    catalogue = trainer.replica.sharing.catalogue
    kafka.append(kafka.input, 0, records[:CHANGE])
    trainer.catch_up()
    trainer.checkpoint()
    base = learner.model

    updates = set()
    for first in range(CHANGE, len(records), 100):
        kafka.append(kafka.input, 0, records[first : first + 100])
        trainer.catch_up()
        updates.add(learner.model.id)
    updates.discard(base.id)
    assert len(updates) >= 3
    assert learner.model.is_update_of(base)
    catalogue.refresh(to_end=True)
    assert updates & {entry.id for entry in catalogue.entries} == (set() if is_held_back else {learner.model.id})
    trainer.checkpoint()
    assert DrivenReplica(kafka, JOB, []).processor.pipeline.learner.model.id == learner.model.id
