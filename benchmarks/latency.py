"""How long one record takes: in `Processor.process`, and from its producer to its result on a real broker."""

import argparse
import tempfile
import time
from contextlib import closing
from pathlib import Path

import msgspec
import numpy as np
from confluent_kafka import Consumer, Producer, TopicPartition

from benchmarks.common import Targets, print_header, print_row
from streamforest import Job, Processor
from tests.kafka_support import PATIENCE, create_topic, eventually, start_kafka, unique_name
from tests.service import Service

FIELDS = [f"f{number}" for number in range(8)]
HOSTS = 100
JOBS = {"plain": {"fields": FIELDS}, "entities and time": {"fields": FIELDS, "entity": "host", "time": "ts"}}

WARM_UP_RECORDS = 100_000  # Past the frequent rebuilds of a young model.
TURNS = 40
CALLS_A_TURN = 1_000
MOST_CALL_MICROSECONDS = 50

RATE = 10_000  # Records a second.
PARTITIONS = 4
WARM_UP_SECONDS = 20  # For the broker's compiler, and the job's first models.
TICK_SECONDS = 0.001
MOST_P99_MILLISECONDS = 10


def make_records(count, interval):
    """Each host reports every `interval` seconds."""
    rows = np.random.default_rng(0).normal(0.5, 0.1, (count, len(FIELDS))).round(4).tolist()
    return [
        dict(
            zip(FIELDS, row, strict=True), host=f"web-{number % HOSTS}", ts=1_767_225_600 + interval * (number // HOSTS)
        )
        for number, row in enumerate(rows)
    ]


def make_river_call(records):
    from river.anomaly import HalfSpaceTrees

    trees = HalfSpaceTrees()

    def score_and_learn(record):
        trees.score_one(record)
        trees.learn_one(record)

    for record in records:
        score_and_learn(record)
    return score_and_learn


def time_calls(targets):
    """In CPU time, with learning and rebuilds. They take turns, so that a busy spell falls on all of them."""
    records = make_records(WARM_UP_RECORDS + TURNS * CALLS_A_TURN, 60)
    numbers = [{name: record[name] for name in FIELDS} for record in records[WARM_UP_RECORDS - CALLS_A_TURN :]]
    peer = "river's Half-Space Trees"
    calls = {peer: (make_river_call(numbers[:CALLS_A_TURN]), numbers[CALLS_A_TURN:])}
    for name, settings in JOBS.items():
        processor = Processor(Job.from_dict({"name": "hosts"} | settings))
        processor.process(records[: WARM_UP_RECORDS - 1])
        processor.process(records[WARM_UP_RECORDS - 1])
        calls[name] = processor.process, records[WARM_UP_RECORDS:]

    turns = {name: [] for name in calls}
    for first in range(0, TURNS * CALLS_A_TURN, CALLS_A_TURN):
        for name, (call, inputs) in calls.items():
            started = time.process_time()
            for record in inputs[first : first + CALLS_A_TURN]:
                call(record)
            turns[name].append(1e6 * (time.process_time() - started) / CALLS_A_TURN)

    print_header("one record", "mean, us", f"median of turns of {CALLS_A_TURN:,}, us")
    for name, microseconds in turns.items():
        print_row(name, f"{np.mean(microseconds):.1f}", f"{np.median(microseconds):.1f}")
    for name in JOBS:
        most = max(MOST_CALL_MICROSECONDS, np.mean(turns[peer]))
        targets.at_most(f"microseconds for one record, {name}", np.mean(turns[name]), most)


def stream(broker, topic, output_topic, seconds):
    """Each record's milliseconds from `produce` to the arrival of its result. Neither client waits to fill a batch."""
    records = make_records(RATE, 0)
    count = RATE * seconds
    sent_at = np.empty(count)
    received_at = np.empty(count)
    common = {"bootstrap.servers": broker, "socket.nagle.disable": True}
    producer = Producer(common | {"linger.ms": 0, "enable.idempotence": True})
    with closing(Consumer(common | {"group.id": unique_name(), "enable.auto.commit": False})) as consumer:
        consumer.assign([TopicPartition(output_topic, partition, 0) for partition in range(PARTITIONS)])
        n_sent = n_received = 0
        started = time.time()
        while n_received < count:
            now = time.time()
            assert now < started + seconds + PATIENCE, "results are missing"
            n_due = min(int(RATE * (now - started)), count)
            sent_at[n_sent:n_due] = now
            for number in range(n_sent, n_due):
                record = records[number % RATE] | {"ts": started + number / RATE}
                producer.produce(topic, msgspec.json.encode(record), record["host"], partition=number % PARTITIONS)
            n_sent = n_due
            producer.poll(0)
            first = consumer.poll(TICK_SECONDS)
            results = [] if first is None else [first, *consumer.consume(RATE, 0)]
            # A result has its record's partition and, on new topics, its offset.
            received_at[[PARTITIONS * result.offset() + result.partition() for result in results]] = time.time()
            n_received += len(results)
    return 1_000 * (received_at - sent_at)


def report(name, delays):
    """Gives the 99th percentile."""
    warm = delays[RATE * WARM_UP_SECONDS :]
    print_row(name, *(f"{each:.1f}" for each in np.percentile(warm, [50, 90, 99, 99.9, 100])))
    return np.percentile(warm, 99)


def time_broker(targets, seconds):
    print_header(f"at {RATE:,} records a second", "p50, ms", "p90, ms", "p99, ms", "p99.9, ms", "most, ms")
    with start_kafka() as (_, broker), tempfile.TemporaryDirectory() as folder:
        topic = create_topic(broker, PARTITIONS)
        report("no job, and one topic", stream(broker, topic, topic, WARM_UP_SECONDS + seconds))
        for name, settings in JOBS.items():
            topic = create_topic(broker, PARTITIONS)
            output_topic = create_topic(broker, PARTITIONS)
            with Service(Path(folder), broker, topic, output={"topic": output_topic}, **settings) as service:
                eventually(lambda: "holding partitions" in service.log, 10 * PATIENCE)
                delays = stream(broker, topic, output_topic, WARM_UP_SECONDS + seconds)
                assert service.stop() == 0
            targets.at_most(f"p99 in milliseconds, {name}", report(name, delays), MOST_P99_MILLISECONDS)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["calls", "broker"])
    parser.add_argument("--seconds", type=int, default=40, help="that each job is measured for on the broker")
    arguments = parser.parse_args()
    targets = Targets()
    if arguments.only != "broker":
        time_calls(targets)
    if arguments.only != "calls":
        time_broker(targets, arguments.seconds)
    targets.finish()


if __name__ == "__main__":
    main()
