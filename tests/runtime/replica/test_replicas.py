"""State and models that outlive a process, on a real broker."""

import json
import time
from collections import Counter
from functools import partial

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from confluent_kafka import Consumer, TopicPartition
from confluent_kafka.admin import AdminClient, NewPartitions

from streamforest import AnomalyForest, save
from streamforest.cli.main import main
from streamforest.runtime.replica.catalogue import KEPT_MODELS
from tests.kafka_support import PATIENCE, create_topic, eventually, produce, read_all, unique_name
from tests.service import Service
from tests.streams import Fleet, as_records, normal_rows, on

FLEET_JOB = {"time": "ts", "entity": "host", "fields": ["cpu", "load"]}


def values(broker, topic):
    return [json.loads(message.value()) for message in read_all(broker, topic)]


def keyed(records):
    return [(json.loads(record)["host"], record) for record in records]


def live_names(broker, topic):
    """Of the values that compaction would leave."""
    latest = {message.key().decode(): message.value() for message in read_all(broker, topic)}
    return {key.rsplit("/", 2)[0] for key, value in latest.items() if value is not None}


def run_through(folder, broker, topic, name, records, **job):
    produce(broker, topic, records)
    with Service(folder, broker, topic, name, **job) as service:
        service.wait_for(len(records))
        service.counts = {status: service.metric("records_total", status=status) for status in ("scored", "warming_up")}
        assert service.stop() == 0
    return service


def reset_offset(broker, group, topic, offset):
    consumer = Consumer({"bootstrap.servers": broker, "group.id": group})
    consumer.commit(offsets=[TopicPartition(topic, 0, offset)], asynchronous=False)
    consumer.close()


def test_a_restart_has_no_warm_up_and_keeps_its_incident_through_small_messages(broker, tmp_path):
    topic, name, fleet = create_topic(broker, 2), unique_name(), Fleet()
    for store in ("state", "models"):
        create_topic(broker, config={"cleanup.policy": "compact", "max.message.bytes": "20000"}, name=f"{name}.{store}")
    run_through(
        tmp_path, broker, topic, name, keyed(fleet.records(500) + fleet.records(10, on("web-2", cpu=90))), **FLEET_JOB
    )
    produce(broker, f"{name}.state", [("0/checkpoint/unfinished/0/2", b"half")])
    second = run_through(tmp_path, broker, topic, name, keyed(fleet.records(20)), **FLEET_JOB)
    assert second.counts == {"scored": 400, "warming_up": 0}
    opened, closed = values(broker, f"{name}.incidents")
    assert (opened["id"], opened["entity"], closed["cause"]) == (closed["id"], "web-2", "recovered")
    kinds = Counter(name.rpartition("/")[0] for name in live_names(broker, f"{name}.state"))
    assert max(kinds.values()) <= 2  # A checkpoint and its base.
    assert sorted(kinds) == [
        "0/checkpoint",
        "0/shared",
        "0/window",
        "1/checkpoint",
        "1/window",
    ]
    assert len(live_names(broker, f"{name}.models")) <= KEPT_MODELS + 2


def test_replicas_share_one_model_of_all_partitions_and_another_takes_over(broker, tmp_path):
    topic, name = create_topic(broker, 2), unique_name()

    def send(partition, X):
        produce(broker, topic, [{"value": record, "partition": partition} for record in as_records(X)])

    def probe():
        """Each partition's last result for a record of partition 1's kind."""
        for partition in (0, 1):
            send(partition, np.full((1, 4), 50.0))
        time.sleep(0.5)
        return list({each["id"].split("/")[1]: each for each in values(broker, f"{name}.scores")}.values())

    start = partial(Service, tmp_path, broker, topic, name, output={"embedding": True})
    with start() as first, start() as second:
        eventually(
            lambda: all(
                "holding partitions [0]" in each.log or "holding partitions [1]" in each.log for each in (first, second)
            )
        )
        trainer, follower = sorted((first, second), key=lambda each: "holding partitions [1]" in each.log)
        send(1, normal_rows(6_000) + 50)  # The trainer's own partition is idle.
        eventually(lambda: trainer.metric("window_rows") > 5_000)
        eventually(lambda: len(last := probe()) == 2 and last[0]["model"] == last[1]["model"] and last[0]["score"] < 1)
        assert (trainer.metric("trainer"), follower.metric("trainer"), follower.status("readyz")) == (1, 0, 200)
        trainer.process.kill()
        eventually(lambda: follower.metric("trainer"))
        rebuilds = follower.metric("rebuild_duration_seconds_count")
        send(0, normal_rows(3_000, seed=1) + 50)
        eventually(lambda: follower.metric("rebuild_duration_seconds_count") > rebuilds)
        eventually(lambda: all("embedding" in result for result in probe()))
    assert len({result.get("embedding_version") for result in values(broker, f"{name}.scores")} - {None}) == 1


def test_models_can_be_listed_pulled_pinned_pushed_and_unpinned(broker, tmp_path):
    def models(*arguments):
        run = CliRunner().invoke(main, ["models", arguments[0], str(service.job_file), *map(str, arguments[1:])])
        assert run.exit_code == 0, run.output
        return run.stdout

    def model_of(count):
        total = service.metric("records_total") + count
        produce(broker, topic, as_records(normal_rows(count, seed=count)))
        service.wait_for(total)
        return values(broker, f"{service.name}.scores")[-1]["model"]

    topic = create_topic(broker)
    with Service(tmp_path, broker, topic) as service:
        model_of(1_000), model_of(1_001)
        newest, *_, oldest = models("list").splitlines()[1:]
        assert newest.endswith("current")
        models("pin", old := oldest.split()[0])
        eventually(lambda: service.metric("model_pinned"))
        assert model_of(3_000) == old
        models("pull", "--output", tmp_path / "pulled.sf")
        scored = CliRunner().invoke(
            main, ["score", str(tmp_path / "pulled.sf"), "-"], read_all(broker, topic)[-1].value()
        )
        assert json.loads(scored.stdout)["score"] == values(broker, f"{service.name}.scores")[-1]["score"]
        assert models("push", tmp_path / "pulled.sf").strip() == old
        models("unpin")
        eventually(lambda: model_of(3_000) != old)
        save(
            AnomalyForest().fit(pd.DataFrame(normal_rows(5_000), columns=["f0", "f1", "f2", "f3"])),
            tmp_path / "fitted.sf",
        )
        pushed = models("push", tmp_path / "fitted.sf", "--pin").strip()
        eventually(lambda: model_of(1) == pushed)


def test_an_offset_reset_changed_fields_and_an_expired_group(broker, tmp_path):
    topic, name, fleet = create_topic(broker), unique_name(), Fleet()
    run_through(
        tmp_path, broker, topic, name, keyed(fleet.records(500) + fleet.records(10, on("web-2", cpu=90))), **FLEET_JOB
    )
    admin = AdminClient({"bootstrap.servers": broker})
    admin.delete_consumer_groups([name])[name].result(PATIENCE)
    expired = run_through(tmp_path, broker, topic, name, keyed(fleet.records(1)), **FLEET_JOB)
    assert (expired.counts["scored"], "resumes from its newest" in expired.log) == (20, True)

    reset_offset(broker, name, topic, 10_000)
    reset = run_through(tmp_path, broker, topic, name, keyed(fleet.records(1)), **FLEET_JOB)
    assert (reset.counts["scored"], "has been reset" in reset.log) == (240, True)
    assert [event.get("cause") for event in values(broker, f"{name}.incidents")] == [None, "reset"]

    changed = run_through(tmp_path, broker, topic, name, keyed(fleet.records(20)), **FLEET_JOB | {"fields": ["cpu"]})
    assert (changed.counts, "fields have changed" in changed.log) == ({"scored": 144, "warming_up": 256}, True)


def test_offsets_lost_to_retention_are_counted_and_added_partitions_are_read(broker, tmp_path):
    topic, name, records = create_topic(broker), unique_name(), as_records(normal_rows(300))
    run_through(tmp_path, broker, topic, name, records)
    produce(broker, topic, records)
    admin, settings = (
        AdminClient({"bootstrap.servers": broker}),
        {"bootstrap_servers": broker, "metadata_max_age_ms": 500},
    )
    next(iter(admin.delete_records([TopicPartition(topic, 0, 500)]).values())).result(PATIENCE)
    with Service(tmp_path, broker, topic, name, kafka=settings) as service:
        service.wait_for(100)
        assert service.metric("lost_records_total") == 200
        assert [
            entry["level"] for entry in map(json.loads, service.log.splitlines()) if "lost" in entry["message"]
        ] == ["error"]
        admin.create_partitions([NewPartitions(topic, 2)])[topic].result(PATIENCE)
        eventually(lambda: "holding partitions [0, 1]" in service.log)
        produce(broker, topic, [{"value": record, "partition": 1} for record in records])
        service.wait_for(400)


@pytest.mark.parametrize("policy", ["delete", "compact,delete"])
def test_a_state_topic_that_would_lose_state_is_refused(broker, tmp_path, policy):
    create_topic(broker, config={"cleanup.policy": policy}, name=f"{(name := unique_name())}.state")
    with Service(tmp_path, broker, create_topic(broker), name) as service:
        assert service.process.wait(PATIENCE) == 1
    assert "cleanup.policy" in service.log
