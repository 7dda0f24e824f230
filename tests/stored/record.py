"""Record all that the installed release stores: `python -m tests.stored.record FOLDER`, once for each format."""

import gzip
import json
import sys
import tempfile
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

import msgspec
from kafka import KafkaConsumer, TopicPartition

from streamforest import Job, Processor, save
from streamforest.online.verdicts.verdict import make_mute
from streamforest.runtime.kafka.verdicts import give_verdict
from streamforest.runtime.precompile import precompile
from tests.estimators import NAMES, answers, make, make_data
from tests.kafka_support import create_topic, eventually, partition_counts, read_all, start_kafka
from tests.service import Service
from tests.stored import histories
from tests.stored.histories import FLEET_JOB, HOSTS, HOUR, LABELLED_EARLY, PAST, PLAIN_JOB, UNLABELLED
from tests.stored.judging import count_parts
from tests.stored.shaped import DAY, SHAPED
from tests.streams import full_fleet

KEPT_MODELS = 1  # Of the ten on the topic, to keep the file small. Each is one message.
LAST_RECORDS = 10  # That come after a base has been stored, so that the last checkpoint is a difference.


def live_messages(broker, topic):
    """What compaction would leave, in the order of writing."""
    latest = {}
    for message in read_all(broker, topic):
        place = message.partition(), message.key()
        latest.pop(place, None)
        if message.value() is not None:
            latest[place] = {"partition": message.partition(), "key": message.key(), "value": message.value()}
    return list(latest.values())


def read_commits(broker, job):
    """With kafka-python, since confluent-kafka reads past the end of a commit's metadata."""
    commits = []
    topic = job["input"]["topic"]
    with closing(KafkaConsumer(bootstrap_servers=broker, group_id=job["name"])) as consumer:
        for number in range(partition_counts(broker)[topic]):
            commit = consumer.committed(TopicPartition(topic, number), metadata=True)
            commits.append({"partition": number, "offset": commit.offset, "metadata": commit.metadata})
    return commits


def read_stored(broker, job):
    counts = partition_counts(broker)
    names = [f"{job['name']}.{suffix}" for suffix in ("state", "models", "verdicts")]
    topics = {name: {"partitions": counts[name], "messages": live_messages(broker, name)} for name in names}
    del topics[f"{job['name']}.models"]["messages"][:-KEPT_MODELS]
    return {"topics": topics, "commits": read_commits(broker, job)}


def feed_the_past(broker, service):
    """Two hours at a time, as if live."""

    def wait_for(metric, n_steps):
        eventually(lambda: service.metric(metric) == n_steps * len(HOSTS))

    for start in PAST[:: 2 * HOUR]:
        steps = range(start, start + 2 * HOUR)
        histories.produce_records(broker, FLEET_JOB, steps)
        wait_for("records_total", steps.stop)
        if steps != UNLABELLED:
            histories.produce_labels(broker, FLEET_JOB, steps)
            wait_for("labels_received_total", steps.stop)
    histories.produce_labels(broker, FLEET_JOB, LABELLED_EARLY)
    wait_for("labels_received_total", UNLABELLED.start + len(LABELLED_EARLY))


def record_fleet_topics(broker, scratch):
    name = FLEET_JOB["name"]
    topic = create_topic(broker, partitions=2, name=FLEET_JOB["input"]["topic"])
    create_topic(broker, name=FLEET_JOB["labels"]["topic"])
    with Service(scratch, broker, topic, **FLEET_JOB) as service:
        feed_the_past(broker, service)
        service.wait_for(len(PAST) * len(HOSTS))
        assert service.stop() == 0
    events = [json.loads(message.value()) for message in read_all(broker, f"{name}.incidents")]
    return read_stored(broker, FLEET_JOB) | {"incident": the_open_incident(events)}


def record_shaped_topics(broker, scratch, shaped):
    topic = create_topic(broker, name=shaped.job["input"]["topic"])
    for records in (shaped.past[:-LAST_RECORDS], shaped.past[-LAST_RECORDS:]):
        with Service(scratch, broker, topic, **shaped.job) as service:
            eventually(lambda: service.metric("checkpoint_timestamp_seconds"))
            shaped.produce(broker, records)
            service.wait_for(len(records))
            assert service.stop() == 0
    if shaped.muted:
        mute = make_mute(shaped.muted, {}, DAY, datetime.fromtimestamp(shaped.past[-1]["ts"], UTC))
        give_verdict(Job.from_file(service.job_file), mute)
    return read_stored(broker, shaped.job)


def the_open_incident(events):
    closed = {event["id"] for event in events if event["event"] == "close"}
    (incident,) = {event["id"] for event in events} - closed
    return incident


def record_processor(settings, records, path):
    processor = Processor(Job.from_dict(settings))
    for start in range(0, len(records), 64):
        processor.process(records[start : start + 64])
    incident = the_open_incident(processor.take_events())
    save(processor, path)
    return incident


def record_shaped(shaped, path):
    processor = Processor(Job.from_dict(shaped.job))
    processor.process(shaped.past)
    if shaped.muted:
        processor.mute(shaped.muted, DAY)
    processor.take_events()
    save(processor, path)


def record_estimator(name, path):
    """Gives its answers."""
    X, y = make_data(60)
    estimator = make(name, n_estimators=3).fit(X, y)
    save(estimator, path)
    return answers(estimator, X[:4]).tolist()


def record_full_job(path):
    """Gives what it holds, and its answer to one more record."""
    fleet = full_fleet("rare")
    processor = fleet.processor
    save(processor, path)
    record = json.loads(fleet.records(1)[0])
    incidents = [incident.id for incident in processor.pipeline.ledger.open.values()]
    sizes = count_parts(processor)
    processor.learns = False
    return {"sizes": sizes, "incidents": incidents, "record": record, "result": processor.process(record)}


def record_files(folder):
    expected = {name: record_estimator(name, folder / f"{name}.sf") for name in NAMES}
    expected["job"] = record_full_job(folder / "job.sf")
    (folder / "expected.json").write_text(json.dumps(expected) + "\n")
    incidents = {
        "fleet.sf": record_processor(FLEET_JOB, histories.fleet_records(PAST), folder / "fleet.sf"),
        "plain.sf": record_processor(PLAIN_JOB, histories.plain_records(PAST), folder / "plain.sf"),
    }
    (folder / "open-incidents.json").write_text(json.dumps(incidents) + "\n")
    for name, make_shaped in SHAPED.items():
        record_shaped(make_shaped(), folder / f"{name}.sf")


def record_topics(folder):
    for job in (FLEET_JOB, *(make_shaped().job for make_shaped in SHAPED.values())):
        precompile(Job.from_dict(job))  # Or a service might take too long to start.
    with start_kafka() as (_, broker), tempfile.TemporaryDirectory() as scratch:
        stored = {
            name: record_shaped_topics(broker, Path(scratch), make_shaped()) for name, make_shaped in SHAPED.items()
        }
        stored["fleet"] = record_fleet_topics(broker, Path(scratch))
    for name, each in stored.items():
        (folder / f"{name}-topics.msgpack.gz").write_bytes(gzip.compress(msgspec.msgpack.encode(each)))


def main(folder):
    folder.mkdir()  # A format's files are never recorded again.
    record_files(folder)
    record_topics(folder)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
