"""A partition is idle only while the broker says that it holds nothing more."""

import math

import pytest
from confluent_kafka import Producer

from tests.kafka_support import PATIENCE, create_topic, eventually, produce, unique_name
from tests.runtime.kafka.support import open_job


def next_reports(source, count):
    return [eventually(lambda: source.poll().idle) for _ in range(count)]


def test_empty_partitions_are_idle_again_and_again_but_never_beside_their_records(broker):
    topic = create_topic(broker, partitions=2)
    with open_job(broker, topic) as (source, _):
        assert next_reports(source, 3) == [[0, 1]] * 3
        produce(broker, topic, [{"value": b"x" * 100, "partition": 1}] * 100_000)
        while source.offsets.held[1].fetched == 0:
            batch = source.poll()
        while batch.positions.get(1) != 100_000:
            assert 1 not in batch.idle
            batch = source.poll()
        eventually(lambda: source.poll().idle == [0, 1])


def test_a_regrouped_partition_is_not_idle_while_regrouping_has_no_heartbeat(broker):
    with open_job(broker, create_topic(broker)) as (source, _):
        source.find_complete_since = lambda: math.inf
        assert [source.poll().idle for _ in range(15)] == [[]] * 15
        source.find_complete_since = lambda: 0
        assert next_reports(source, 1) == [[0]]


@pytest.mark.parametrize("ending", ["commit_transaction", "abort_transaction"])
def test_a_partition_with_an_open_transaction_is_not_idle(broker, ending):
    topic = create_topic(broker, partitions=2)
    producer = Producer({"bootstrap.servers": broker, "transactional.id": unique_name()})
    producer.init_transactions(PATIENCE)
    with open_job(broker, topic) as (source, _):
        eventually(lambda: source.poll().idle == [0, 1])
        producer.begin_transaction()
        producer.produce(topic, b"{}", partition=1)
        assert producer.flush(PATIENCE) == 0
        eventually(lambda: source.poll().idle == [0])
        assert next_reports(source, 3) == [[0]] * 3
        getattr(producer, ending)(PATIENCE)
        eventually(lambda: source.poll().idle == [0, 1])
