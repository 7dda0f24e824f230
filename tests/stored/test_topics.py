"""A job takes over what a release left on its state and models topics, with no warm-up and no loss."""

import gzip
import json
from contextlib import closing

import msgspec
import pytest
from kafka import KafkaConsumer, OffsetAndMetadata, TopicPartition

from tests.kafka_support import committed_offsets, create_topic, end_offsets, eventually, produce, read_all, unique_name
from tests.service import Service
from tests.stored import histories
from tests.stored.histories import FLEET_JOB, FUTURE, HOSTS, HOUR, LABELLED_EARLY, PAST, UNLABELLED
from tests.stored.judging import assert_fleet_goes_on
from tests.stored.shaped import SHAPED
from tests.stored.test_formats import after_format_1, in_each_format

MODULE = "tests.stored.moved"


def leave_as_the_release_did(broker, job, path):
    """Gives all that was recorded. The input must be there already."""
    stored = msgspec.msgpack.decode(gzip.decompress(path.read_bytes()))
    topic = job["input"]["topic"]
    for recorded_name, each in stored["topics"].items():
        name = f"{job['name']}.{recorded_name.rpartition('.')[2]}"
        create_topic(broker, each["partitions"], {"cleanup.policy": "compact"}, name)
        produce(broker, name, each["messages"])
    commits = {
        TopicPartition(topic, each["partition"]): OffsetAndMetadata(each["offset"], each["metadata"], -1)
        for each in stored["commits"]
    }
    with closing(KafkaConsumer(bootstrap_servers=broker, group_id=job["name"], enable_auto_commit=False)) as consumer:
        consumer.commit(commits)
    assert committed_offsets(broker, job["name"], topic) == end_offsets(broker, topic)
    return stored


def read_json(broker, topic):
    return [json.loads(message.value()) for message in read_all(broker, topic)]


@in_each_format
def test_a_fleet_takes_over_its_topics(broker, tmp_path, folder):
    name = unique_name()
    topic = create_topic(broker, partitions=2)
    labels = FLEET_JOB["labels"] | {"topic": create_topic(broker)}
    job = FLEET_JOB | {"name": name, "input": {"topic": topic}, "labels": labels}
    histories.produce_records(broker, job, PAST)
    histories.produce_labels(broker, job, range(UNLABELLED.start))
    histories.produce_labels(broker, job, LABELLED_EARLY)
    stored = leave_as_the_release_did(broker, job, folder / "fleet-topics.msgpack.gz")

    first_hour = FUTURE[:HOUR]
    histories.produce_records(broker, job, first_hour)
    histories.produce_labels(broker, job, UNLABELLED)
    with Service(tmp_path, broker, topic, module=MODULE, **job) as service:
        service.wait_for(len(first_hour) * len(HOSTS))
        n_waiting = (len(UNLABELLED) + len(LABELLED_EARLY)) * len(HOSTS)
        eventually(lambda: service.metric("labels_matched_total") == n_waiting)
        histories.produce_records(broker, job, FUTURE[HOUR:])
        service.wait_for(len(FUTURE) * len(HOSTS))
        assert service.metric("labels_expired_total") == 0
        assert service.metric("entities") == len(HOSTS)
        assert service.stop() == 0

    inputs = {
        f"{topic}/{each.partition()}/{each.offset()}": json.loads(each.value()) for each in read_all(broker, topic)
    }
    results = read_json(broker, f"{name}.scores")
    records = [inputs[result["id"]] for result in results]
    assert sorted(each["sample"] for each in records) == sorted(
        each["sample"] for each in histories.fleet_records(FUTURE)
    )
    assert all("prediction" in result for result in results)
    assert_fleet_goes_on(records, results, read_json(broker, f"{name}.incidents"), stored["incident"])


@after_format_1
@pytest.mark.parametrize("kind", SHAPED)
def test_events_spans_buckets_and_verdicts_are_taken_over(broker, tmp_path, folder, kind):
    name = unique_name()
    topic = create_topic(broker)
    shaped = SHAPED[kind]()
    shaped.job.update(name=name, input={"topic": topic})
    shaped.produce(broker, shaped.past)
    leave_as_the_release_did(broker, shaped.job, folder / f"{kind}-topics.msgpack.gz")
    shaped.produce(broker, shaped.future)
    with Service(tmp_path, broker, topic, module=MODULE, **shaped.job) as service:
        service.wait_for(len(shaped.future))
        assert service.stop() == 0
    shaped.assert_goes_on(read_json(broker, f"{name}.scores"), read_json(broker, f"{name}.incidents"))
