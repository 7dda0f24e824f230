"""The regrouper's own duties, turn by turn. What it needs of the group is tested on a broker."""

import json
import math
from dataclasses import replace
from types import SimpleNamespace

import pytest

from streamforest import Processor
from streamforest.errors import BrokerError
from streamforest.runtime.kafka.monitor import TopicChanged
from streamforest.runtime.replica import regrouper
from tests.runtime.memory_kafka import MemoryKafka, MemorySource
from tests.streams import make_job

JOB = make_job(1, entity="host", input={"topic": "in"})


class Source(MemorySource):
    has_answers = True

    def poll(self, ample):
        batch = super().poll(ample, is_hurried=False)
        return replace(batch, idle=[0] if self.has_answers and not len(batch) else [])


class Driven:
    def __init__(self, kafka, job=JOB):
        self.kafka = kafka
        self.regrouped = kafka.input._replace(name=JOB.regrouped_topic, partitions=1, max_message_bytes=4_000)
        self.source = Source(kafka)
        cluster = SimpleNamespace(
            input=self.regrouped,
            labels=None,
            awaited=None,
            sink=kafka,
            open_regrouping_source=lambda topic: self.source,
            has_regrouped=lambda: True,
            is_recreated=lambda topic: topic.id != kafka.input.id,
        )
        self.regrouper = regrouper.Regrouper(job, cluster, kafka.input, lambda *_: None)
        self.regrouper.monitor.close()  # It would look for a broker.
        self.source.offsets.hold(range(kafka.input.partitions))

    def turn(self):
        for _ in range(4):
            self.regrouper._turn()

    def list_judged(self):
        batch = replace(self.kafka.read(self.regrouped, {0: 0}), topic=JOB.regrouped_topic)
        return Processor(JOB).process_batch(batch).rows.values[:, 0].tolist()


@pytest.fixture
def kafka(monkeypatch):
    monkeypatch.setattr(regrouper, "Thread", lambda **_: SimpleNamespace(start=lambda: None))
    monkeypatch.setattr(regrouper, "_BEAT_SECONDS", 0)
    return MemoryKafka()


def send(kafka, numbers):
    kafka.append(kafka.input, 0, [json.dumps({"host": "web", "f0": number}).encode() for number in numbers])


def test_nothing_is_written_or_committed_past_a_write_that_failed(kafka):
    driven = Driven(kafka)
    send(kafka, range(500))
    write = kafka.write
    n_writes = 0

    def refuse(timeout):
        raise BrokerError("refused")

    def lose_the_third(*arguments):
        nonlocal n_writes
        n_writes += 1
        return SimpleNamespace(acknowledged=refuse) if n_writes == 3 else write(*arguments)

    kafka.write = lose_the_third
    with pytest.raises(BrokerError, match="refused"):
        driven.turn()
    assert kafka.commits[0].offset == 0
    Driven(kafka).turn()
    assert kafka.commits[0].offset == 500
    assert driven.list_judged() == list(range(500))


def test_records_at_the_offsets_of_truncated_ones_are_no_repeats(kafka):
    driven = Driven(kafka)
    send(kafka, range(20))
    driven.turn()
    del kafka.logs["in", 0][10:]
    driven.source.offsets.held[0].fetched = 10
    send(kafka, range(20, 23))
    driven.turn()
    send(kafka, range(23, 26))
    Driven(kafka).turn()
    assert driven.list_judged() == list(range(26))


@pytest.mark.parametrize("has_rebalanced", [False, True])
def test_nothing_of_a_topic_that_was_made_again_is_written_as_if_of_the_old_one(kafka, has_rebalanced):
    driven = Driven(kafka)
    driven.turn()
    kafka.input = kafka.input._replace(id="another")
    send(kafka, range(5))
    if has_rebalanced:
        driven.source.offsets.held = {0: None}
        driven.source.is_settled = False
    with pytest.raises(TopicChanged):
        driven.turn()
    assert kafka.read(driven.regrouped, {0: 0}) is None


def test_history_that_arrives_one_partition_at_a_time_is_put_in_order(kafka, monkeypatch):
    kafka.input = kafka.input._replace(partitions=2)
    driven = Driven(kafka, make_job(1, entity="host", time="ts", every="1m", input={"topic": "in"}))
    monkeypatch.setattr(regrouper, "_LEAP_SECONDS", 3_600)
    for partition, minutes in [(1, range(50, 100)), (0, range(50))]:
        records = [{"host": "web", "f0": minute, "ts": 1e9 + 60 * minute} for minute in minutes]
        kafka.append(kafka.input, partition, [json.dumps(record).encode() for record in records])
        driven.turn()
    monkeypatch.setattr(regrouper, "_LEAP_SECONDS", 0)
    driven.turn()
    assert driven.list_judged() == list(range(100))


def test_there_is_a_heartbeat_only_once_the_broker_has_said_that_all_is_read(kafka):
    driven = Driven(kafka)
    driven.source.has_answers = False
    driven.turn()
    assert driven.regrouper.heartbeat.find_steady_since() == math.inf
    driven.source.has_answers = True
    driven.turn()
    assert driven.regrouper.heartbeat.find_steady_since() < math.inf
