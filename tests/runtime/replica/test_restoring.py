"""Whatever checkpoints and crashes have come before, the next holder gets the state that the commit names."""

import json

import numpy as np
import pytest

from streamforest import Job
from streamforest.online.stage import Table
from streamforest.online.stored import compressed, snapshots
from streamforest.online.stored.models import pack_part
from streamforest.runtime.kafka.source import Commit
from streamforest.runtime.replica import checkpoints as checkpoints_module
from streamforest.runtime.replica.state_topic import token_of
from tests.online.stories import CROWDED_CAPACITY, FLEET, JOBS, tell
from tests.runtime.memory_kafka import DrivenReplica, MemoryKafka
from tests.streams import Fleet, as_records, make_job, normal_rows, on

KINDS = {
    "fleet": FLEET,
    "crowded": FLEET,
    "labels": JOBS["classes"],
    "buckets": FLEET | {"every": "10m", "fields": {"cpu": {"take": "p50"}, "sent": {"type": "counter"}}},
    "trailing": FLEET | {"fields": {"cpu": {}, "recent": {"from": "load", "take": "sum", "over": "1h"}}},
}


@pytest.fixture
def short_turns(monkeypatch):
    """Each turn of a checkpoint is one block, and small tables have several."""
    monkeypatch.setattr(checkpoints_module, "_LONGEST_TURN_SECONDS", 0)
    monkeypatch.setattr(compressed, "_BLOCK_BYTES", 2_048)
    monkeypatch.setattr(compressed, "_LEAST_ITEMS", 4)


def describe(processor):
    """Its one partition. The time is the job's, and comes from elsewhere."""
    return pack_part(snapshots.snapshot_partition(processor, 0) | {"time": 0})


class History:
    """Replicas that follow each other on one partition. It notes the live state at each snapshot."""

    def __init__(self, kind):
        self.kafka = MemoryKafka()
        self.kind = kind
        self.job = Job.from_dict(KINDS[kind])
        self.states = {}  # By token.
        self.n_deltas = 0
        self.start()

    def start(self):
        self.driven = DrivenReplica(self.kafka, self.job, [0])
        if self.kind == "crowded":
            self.driven.processor.pipeline.registry.capacity = CROWDED_CAPACITY
        self.checkpoints = self.driven.replica.checkpoints
        take_snapshot = self.checkpoints._take_snapshot

        def note_and_take():
            state = describe(self.driven.processor)
            snapshot = take_snapshot()
            self.states[snapshot.token] = snapshot.positions[0], state
            return snapshot

        self.checkpoints._take_snapshot = note_and_take

    def begin_checkpoint(self):
        self.checkpoints._is_due = lambda: True
        self.checkpoints.advance()
        self.checkpoints._is_due = lambda: False

    def crash(self):
        """Gives whether the next holder has the state that was live."""
        self.n_deltas += sum("/checkpoint/" in name for name in self.kafka.live(self.kafka.state)) > 1
        log = self.kafka.logs["state", 0]
        log[:] = [(key, value) for key, value in dict(log).items() if value is not None]  # Compaction.
        self.start()
        token = token_of(self.kafka.commits.get(0))
        restored = self.checkpoints.held[0].position, describe(self.driven.processor)
        return token is None or restored == self.states[token]


def live_through(kind, seed):
    """Gives how many restarts there were, how many of those read a delta, and how many got another state."""
    random = np.random.default_rng(seed)
    history = History(kind)
    records = tell(seed).records[:3_000]
    restarts = []
    for start in range(0, len(records), 50):
        history.kafka.append(history.kafka.input, 0, records[start : start + 50])
        history.driven.catch_up()
        history.begin_checkpoint()
        history.driven.replica.source.is_evicted = random.random() < 0.1  # So that some commits are refused.
        for _ in range(random.integers(200)):
            history.checkpoints.advance()
        if random.random() < 0.04:
            history.driven.assign([0])
        if random.random() < 0.15:
            restarts.append(history.crash())
    return len(restarts), history.n_deltas, restarts.count(False)


@pytest.mark.parametrize(("seed", "kind"), list(enumerate(KINDS)))
def test_a_restart_gets_the_state_that_was_live_at_the_snapshot(short_turns, seed, kind):
    n_restarts, n_deltas, n_wrong = live_through(kind, seed)
    assert n_restarts >= n_deltas > 0
    assert n_wrong == 0


def test_the_check_finds_rows_that_change_a_snapshot(short_turns, monkeypatch):
    monkeypatch.setattr(Table, "preserve", lambda table, places: None)
    assert live_through("fleet", 0)[2] > 0


def commit_progress(driven):
    driven.replica.checkpoints._progress_due_at = 0
    driven.replica.checkpoints.advance()


class Recording(MemoryKafka):
    def __init__(self):
        super().__init__()
        self.sent = []  # The offsets of results and dead letters.

    def send(self, results, dead_letters):
        self.sent += [int(json.loads(value)["id"].split("/")[2]) for value in results.values.to_list()]
        self.sent += [letter.offset for letter in dead_letters]
        return super().send(results, dead_letters)


def run_past_a_checkpoint():
    """It is at offset 100, and the last commit at 201, which a dead letter comes before."""
    kafka = Recording()
    first = DrivenReplica(kafka, make_job(), [0])
    kafka.append(kafka.input, 0, as_records(normal_rows(100)))
    first.catch_up()
    first.checkpoint()
    written = len(kafka.logs["state", 0])
    kafka.append(kafka.input, 0, [*as_records(normal_rows(100)), b"junk"])
    first.catch_up()
    kafka.append(kafka.input, 0, as_records(normal_rows(49)))
    first.catch_up(is_acknowledged=False)
    commit_progress(first)
    assert (kafka.commits[0].offset, len(kafka.logs["state", 0])) == (201, written)
    kafka.sent.clear()
    return kafka


def test_records_past_the_checkpoint_reach_the_state_but_only_uncommitted_ones_get_results_again():
    kafka = run_past_a_checkpoint()
    second = DrivenReplica(kafka, make_job(), [0])
    second.checkpoint()
    assert kafka.commits[0].offset == 201
    third = DrivenReplica(kafka, make_job(), [0])
    third.catch_up()
    assert kafka.sent == list(range(201, 250))
    registry = third.processor.pipeline.registry
    assert registry.count_rows(registry.slots).tolist() == [249]


def test_a_commit_past_the_end_of_a_truncated_log_withholds_no_result():
    kafka = run_past_a_checkpoint()
    del kafka.logs["in", 0][150:]
    second = DrivenReplica(kafka, make_job(), [0])
    kafka.append(kafka.input, 0, as_records(normal_rows(100)))
    second.catch_up()
    assert kafka.sent == list(range(100, 250))


def test_a_job_with_other_fields_starts_at_the_commit():
    kafka = run_past_a_checkpoint()
    assert len(b"".join(DrivenReplica(kafka, make_job(2), [0]).catch_up()).split(b'"id"')[1:]) == 49


def test_events_are_not_published_again_after_a_commit_of_progress():
    kafka = MemoryKafka()
    fleet = Fleet()
    first = DrivenReplica(kafka, fleet.processor.job, [0])
    kafka.append(kafka.input, 0, fleet.records(500) + fleet.records(10, on("web-2", cpu=90)))
    first.catch_up()
    first.replica.checkpoints._is_due = lambda: not kafka.events
    while not first.replica.checkpoints.is_clean and not kafka.commits.get(0, Commit(0, "")).metadata.endswith("+"):
        first.replica.checkpoints.advance()
    DrivenReplica(kafka, fleet.processor.job, [0]).checkpoint()
    assert [event.event for event in kafka.events] == ["open"]


def test_a_checkpoint_whose_base_is_gone_is_passed_over():
    kafka = MemoryKafka()
    evicted = DrivenReplica(kafka, make_job(), [0])
    kafka.append(kafka.input, 0, as_records(normal_rows(100)))
    evicted.catch_up()
    evicted.checkpoint()
    kafka.append(kafka.input, 0, as_records(normal_rows(10)))
    successor = DrivenReplica(kafka, make_job(), [0])
    successor.catch_up()
    successor.checkpoint()

    kafka.append(kafka.input, 0, as_records(normal_rows(10)))
    evicted.catch_up()
    evicted.checkpoint()
    kafka.commits.clear()  # As when the group has expired, so that the newest checkpoint is looked for.
    assert DrivenReplica(kafka, make_job(), [0]).replica.checkpoints.held[0].position == 110
