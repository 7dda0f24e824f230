"""The steps of a commit, and the taking over of partitions, without a broker."""

import inspect
import json
from dataclasses import replace
from types import SimpleNamespace

import pytest

from streamforest.errors import BrokerError, PassingError
from streamforest.runtime.kafka.monitor import TopicChanged
from streamforest.runtime.kafka.source import Commit
from streamforest.runtime.replica import replica as replica_module
from tests.runtime.memory_kafka import DrivenReplica, MemoryKafka
from tests.streams import Fleet, as_records, make_job, normal_rows, on

STEPS = [
    "_take_snapshot",
    "_compress_state",
    "_await_results",
    "_write_state",
    "_commit_offsets",
    "_publish_events",
    "_erase_old",
]
LABELLED_JOB = make_job(labels={"topic": "late", "on": "order", "field": "y"})


class Crash(Exception):
    pass


def crash_after(checkpoints, step):
    run = getattr(checkpoints, step)

    def run_and_crash(*arguments):
        if inspect.isgenerator(waiting := run(*arguments)):
            list(waiting)
        raise Crash

    setattr(checkpoints, step, run_and_crash)


def kinds(kafka):
    return sorted({name.rpartition("/")[0] for name in kafka.live(kafka.state)})


def shared_names(kafka):
    return {name for name in kafka.live(kafka.state) if "/shared/" in name}


def send_labels(kafka, orders):
    kafka.append(kafka.labels, 0, [json.dumps({"order": order, "y": order % 2}).encode() for order in orders])


def send_orders(kafka, partition, orders):
    kafka.append(kafka.input, partition, as_records(normal_rows(len(orders)), order=orders))


def count_matched(replica):
    return replica.processor.pipeline.supervisor.join.matched


@pytest.mark.parametrize("step", STEPS)
def test_a_crash_after_any_step_loses_no_record_and_no_incident(step):
    kafka = MemoryKafka()
    fleet = Fleet()
    first = DrivenReplica(kafka, fleet.processor.job, [0])
    kafka.append(kafka.input, 0, fleet.records(500))
    first.catch_up()
    first.checkpoint()
    kafka.append(kafka.input, 0, fleet.records(10, on("web-2", cpu=90)))
    first.catch_up()
    crash_after(first.replica.checkpoints, step)
    with pytest.raises(Crash):
        first.checkpoint()
    was_committed = STEPS.index(step) >= STEPS.index("_commit_offsets")
    was_published = STEPS.index(step) >= STEPS.index("_publish_events")
    assert len(kafka.events) == was_published

    second = DrivenReplica(kafka, fleet.processor.job, [0])
    assert len(second.catch_up()) == (0 if was_committed else 200)
    kafka.append(kafka.input, 0, fleet.records(60))
    second.catch_up()
    second.checkpoint()
    opens = ["open", "open"] if was_published else ["open"]
    assert [event.event for event in kafka.events] == [*opens, "close"]
    assert len({event.id for event in kafka.events}) == 1
    assert kafka.commits[0].offset == 570 * 20
    assert kinds(kafka) == ["0/checkpoint", "0/shared", "0/window"]


def test_nothing_is_stored_before_its_results_are_acknowledged():
    kafka = MemoryKafka()
    replica = DrivenReplica(kafka, make_job(), [0])
    send_orders(kafka, 0, range(10))
    replica.catch_up(is_acknowledged=False)
    with pytest.raises(BrokerError, match="in time"):
        replica.checkpoint(seconds=0.05)
    assert (kinds(kafka), kafka.commits) == ([], {})


def test_an_evicted_replica_builds_models_but_publishes_nothing_and_its_checkpoint_does_not_count():
    kafka = MemoryKafka()
    evicted = DrivenReplica(kafka, make_job(), [0])
    send_orders(kafka, 0, range(300))
    evicted.catch_up()
    evicted.checkpoint()
    published = kafka.live(kafka.models)

    evicted = DrivenReplica(kafka, make_job(), [0])
    adopted = evicted.processor.pipeline.learner.model
    evicted.replica.source.is_evicted = True
    send_orders(kafka, 0, range(3_000))
    evicted.catch_up()
    with pytest.raises(BrokerError, match="in time"):
        evicted.checkpoint(seconds=0.05)
    assert evicted.processor.pipeline.learner.model.id != adopted.id
    assert kafka.live(kafka.models) == published
    assert len(DrivenReplica(kafka, make_job(), [0]).catch_up()) == 3_000


def test_a_replica_is_blocked_while_its_commits_are_refused(monkeypatch):
    monkeypatch.setattr(replica_module, "_BLOCKED_SECONDS", 0)
    driven = DrivenReplica(MemoryKafka(), make_job(), [0])
    driven.replica.source.is_evicted = True
    with pytest.raises(BrokerError, match="in time"):
        driven.checkpoint(seconds=0.05)
    assert driven.replica.find_blocked().checkpoint
    driven.replica.source.is_evicted = False
    driven.checkpoint()
    assert not driven.replica.find_blocked().checkpoint


def test_a_checkpoint_waits_for_buckets_that_closed_while_no_offset_advanced():
    kafka = MemoryKafka()
    driven = DrivenReplica(kafka, make_job(1, every="1m"), [0])
    kafka.append(kafka.input, 0, [b'{"f0": 1}'])
    driven.catch_up()
    driven.checkpoint()
    commits = dict(kafka.commits)
    receipt = SimpleNamespace(acknowledged=lambda timeout: False)
    kafka.send = lambda results, dead_letters: receipt
    outcome = driven.processor.process_batch(replace(driven.replica.poll(), is_end=True))
    assert (len(outcome.scores), outcome.positions) == (1, {})
    driven.replica.send(outcome)
    with pytest.raises(BrokerError, match="could not commit"):
        driven.checkpoint(seconds=0.1)
    assert kafka.commits == commits
    receipt.acknowledged = lambda timeout: True
    driven.checkpoint()
    assert kafka.commits != commits


def test_the_unread_records_of_a_recreated_input_count_as_lost():
    kafka = MemoryKafka()
    driven = DrivenReplica(kafka, make_job(), [0])
    send_orders(kafka, 0, range(30))
    driven.catch_up()
    send_orders(kafka, 0, range(30, 50))
    driven.replica.poll()  # Fetched, but never scored, as when they wait for another partition.
    driven.replica.monitor.ends = {0: 100}
    driven.replica.monitor.recreated = frozenset([kafka.input])
    with pytest.raises(TopicChanged):
        driven.catch_up()
    assert driven.replica.source.offsets.lost == 70


def test_partitions_are_taken_over_without_the_models_topic():
    kafka = MemoryKafka()
    driven = DrivenReplica(kafka, make_job(), [])
    driven.replica.monitor.missing = frozenset([kafka.models])

    def never_end(**_):
        raise PassingError("no answer in time")

    driven.replica.sharing.catalogue._tail.read_to_end = never_end
    driven.assign([0])
    send_orders(kafka, 0, range(30))
    assert len(driven.catch_up()) == 30
    assert driven.replica.find_blocked().models_topic


def test_a_clean_stop_publishes_the_last_model():
    kafka = MemoryKafka()
    first = DrivenReplica(kafka, make_job(), [0])
    send_orders(kafka, 0, range(3_000))
    first.catch_up()
    first.checkpoint()
    second = DrivenReplica(kafka, make_job(), [0])
    assert second.processor.pipeline.learner.model.id == first.processor.pipeline.learner.model.id


def test_waiting_labels_are_stored_once_however_many_partitions_there_are():
    def measure(n_partitions, n_labels):
        kafka = MemoryKafka(n_partitions, has_labels=True)
        replica = DrivenReplica(kafka, LABELLED_JOB, range(n_partitions))
        send_labels(kafka, range(n_labels))
        replica.catch_up()
        replica.checkpoint()
        return sum(kafka.live(kafka.state).values())

    assert 5_000 * 4 < measure(20, 5_001) - measure(20, 1) < 1.1 * (measure(1, 5_001) - measure(1, 1))


def hold_two_partitions_with_waiting_labels():
    kafka = MemoryKafka(2, has_labels=True)
    giver = DrivenReplica(kafka, LABELLED_JOB, [0, 1])
    send_labels(kafka, range(100))
    giver.catch_up()
    giver.checkpoint()
    return kafka, giver


def test_job_wide_state_stays_until_the_partition_that_left_has_a_newer_commit():
    kafka, giver = hold_two_partitions_with_waiting_labels()
    (named,) = shared_names(kafka)
    giver.assign([0])
    giver.checkpoint()
    assert named in shared_names(kafka)

    taker = DrivenReplica(kafka, LABELLED_JOB, [1])
    send_orders(kafka, 1, range(100))
    taker.catch_up()
    taker.checkpoint()
    assert count_matched(taker) == 100
    assert taker.processor.pipeline.supervisor.received == 0  # They came from the state, and not from the label topic.

    send_orders(kafka, 0, [500])
    giver.catch_up()
    giver.checkpoint()
    assert named not in shared_names(kafka)
    assert sorted(name[0] for name in shared_names(kafka)) == ["0", "1"]


def test_without_the_job_wide_state_that_it_names_a_partition_takes_the_newest():
    kafka, giver = hold_two_partitions_with_waiting_labels()
    del kafka.commits[1]  # As when it has expired.
    giver.assign([0])
    giver.checkpoint()
    assert len(shared_names(kafka)) == 1
    taker = DrivenReplica(kafka, LABELLED_JOB, [1])
    send_orders(kafka, 1, range(100))
    taker.catch_up()
    assert (count_matched(taker), taker.processor.pipeline.supervisor.received) == (100, 0)


@pytest.mark.parametrize(
    ("change", "commit", "n_read"),
    [
        ({"id": "new"}, "none", 500),
        ({"id": "new"}, "of a replica that had not noticed", 500),
        ({"id": "new"}, "of an operator", 450),
        ({"name": "other"}, "none", 500),
        ({"name": "other"}, "of an operator", 450),
        ({"id": None}, "none", 200),  # Without an id, this is taken for a group that has expired.
    ],
)
def test_where_reading_starts_in_another_topic(change, commit, n_read):
    kafka = MemoryKafka()
    first = DrivenReplica(kafka, make_job(), [0])
    send_orders(kafka, 0, range(300))
    first.catch_up()
    first.checkpoint()

    kafka.logs["in", 0].clear()
    kafka.input = kafka.input._replace(**change)
    commits = {"none": None, "of a replica that had not noticed": kafka.commits[0], "of an operator": Commit(50, "")}
    kafka.commits[0] = commits[commit]
    send_orders(kafka, 0, range(500))
    assert len(DrivenReplica(kafka, make_job(), [0]).catch_up()) == n_read
