import json
import socket

import msgpack
import numpy as np
import pytest

from tests.kafka_support import (
    PATIENCE,
    committed_offsets,
    create_topic,
    end_offsets,
    eventually,
    partition_counts,
    produce,
    read_all,
    unique_name,
)
from tests.service import Service
from tests.streams import as_records, normal_rows, strict_json


def origin(message):
    return f"{message.topic()}/{message.partition()}/{message.offset()}"


def result_ids(broker, service):
    return [json.loads(message.value())["id"] for message in read_all(broker, f"{service.name}.scores")]


def test_every_record_is_accounted_for(broker, tmp_path):
    topic, records = create_topic(broker, partitions=3), as_records(normal_rows(5_000))
    records[10], records[2_000], records[3_000] = b"\xff not json", None, b'{"f0": "hunter2"}'
    records[4_000] = b'{\n  "f0": "0.5",\n  "f1": null,\n  "f2": NaN\n}'
    produce(broker, topic, [(f"host {index % 50}", record) for index, record in enumerate(records)])

    with Service(tmp_path, broker, topic) as service:
        service.wait_for(5_000)
        produce(broker, topic, [("far", as_records(np.full((1, 4), 50.0))[0])], {"compression.type": "zstd"})
        service.wait_for(5_001)
        counts = {"scored": 4_742, "warming_up": 256, "dead_letter": 2, "tombstone": 1}
        assert {status: service.metric("records_total", status=status) for status in counts} == counts
        assert (service.metric("score_count"), service.metric("delay_seconds_count")) == (4_742, 5_001)
        assert service.metric("rebuild_duration_seconds_count") >= service.metric("rebuilds_total") > 1
        assert service.metric("rebuild_failures_total") == 0
        assert service.metric("model_timestamp_seconds") > 0 < service.metric("model_seconds_total")
        assert service.metric("last_progress_timestamp_seconds", partition="2") > 0
        anomalies = service.metric("anomalies_total")
        assert service.stop() == 0
    assert "hunter2" not in service.log

    inputs = read_all(broker, topic)
    bad = [message for message in inputs if message.value() in (records[10], records[3_000])]
    good = [message for message in inputs if message.value() and message not in bad]
    outputs = [(message.key(), strict_json(message.value())) for message in read_all(broker, f"{service.name}.scores")]
    assert [(key, result["id"]) for key, result in outputs] == [(message.key(), origin(message)) for message in good]
    assert dict(outputs)[b"far"]["anomaly"] is True
    assert sum(result["anomaly"] for _, result in outputs) == anomalies
    letters = {dict(m.headers())["id"].decode(): m.value() for m in read_all(broker, f"{service.name}.dead")}
    assert letters == {origin(message): message.value() for message in bad}
    assert committed_offsets(broker, service.name, topic) == end_offsets(broker, topic)


def test_messagepack_with_an_embedding_and_a_head(broker, tmp_path):
    topic, X = create_topic(broker), normal_rows(3_000)
    produce(broker, topic, [msgpack.packb(json.loads(record)) for record in as_records(X, y=(X[:, 0] > 0).tolist())])
    output = {"topic": unique_name(), "format": "msgpack", "embedding": True}
    settings = {"input": {"topic": topic, "format": "msgpack"}, "output": output, "labels": {"field": "y"}}
    with Service(tmp_path, broker, topic, **settings) as service:
        service.wait_for(3_000)
    results = [msgpack.unpackb(message.value()) for message in read_all(broker, output["topic"])][256:]
    assert np.mean([result["prediction"] for result in results] == (X[256:, 0] > 0)) > 0.95
    assert all(len(result["embedding"]) == 32 and 0 <= result["probability"] <= 1 for result in results)


@pytest.mark.parametrize("is_clean", [True, False], ids=["SIGTERM", "SIGKILL"])
def test_a_restart_under_load_loses_nothing_and_a_clean_one_repeats_nothing(broker, tmp_path, is_clean):
    topic, records = create_topic(broker, partitions=2), as_records(normal_rows(1_000)) * 150
    produce(broker, topic, records)
    with Service(tmp_path, broker, topic) as first:
        eventually(lambda: first.metric("records_total"))
        assert not is_clean or first.stop() == 0
    produce(broker, topic, records[:100])
    with Service(tmp_path, broker, topic, first.name) as second:
        eventually(lambda: committed_offsets(broker, first.name, topic) == end_offsets(broker, topic))
        assert second.stop() == 0
    ids = result_ids(broker, first)
    assert set(ids) == set(map(origin, read_all(broker, topic)))
    assert not is_clean or len(ids) == len(records) + 100


def test_nothing_is_committed_when_results_are_refused(broker, tmp_path):
    topic = create_topic(broker)
    compacted = create_topic(broker, config={"cleanup.policy": "compact"})  # Refuses records without a key.
    produce(broker, topic, as_records(normal_rows(10)))
    with Service(tmp_path, broker, topic, output={"topic": compacted}) as service:
        assert service.process.wait(PATIENCE) == 1
    assert compacted in service.log.splitlines()[-1]
    assert not any(committed_offsets(broker, service.name, topic).values())


def assert_one_line(service, *parts):
    with service:
        assert service.process.wait(PATIENCE) != 0
    (line,) = service.log.splitlines()
    assert all(part in line for part in parts)


def test_a_missing_input_topic_gives_one_line_and_creates_nothing(broker, tmp_path):
    topic = unique_name()
    assert_one_line(service := Service(tmp_path, broker, topic), topic)
    assert not {topic, f"{service.name}.scores"} & set(partition_counts(broker))


def test_a_busy_metrics_port_gives_one_line(broker, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as busy:
        port = busy.getsockname()[1]
        assert_one_line(Service(tmp_path, broker, create_topic(broker), metrics={"port": port}), "metrics", str(port))


def test_an_unreachable_broker_or_a_wrong_job_gives_one_line(tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        assert_one_line(Service(tmp_path, address, "in"), address)
        assert_one_line(Service(tmp_path, address, "in", ouptut={}), "'ouptut'", "'output'")
        assert_one_line(Service(tmp_path, address, None), "input.topic")


def test_late_labels_join_across_partitions(broker, tmp_path):
    topic, late, X = create_topic(broker, partitions=2), create_topic(broker, partitions=3), normal_rows(5_000)
    records = as_records(X, order=range(5_000))
    labels = [json.dumps({"order": order, "y": bool(X[order, 0] > 0)}) for order in range(2_000)]
    produce(broker, late, labels[:500])
    with Service(tmp_path, broker, topic, labels={"topic": late, "on": "order", "field": "y"}) as service:
        eventually(lambda: service.metric("labels_received_total") == 500)
        produce(broker, topic, records[:4_000])
        service.wait_for(4_000)
        produce(broker, late, [*labels[500:], "junk"], {"compression.type": "lz4"})
        eventually(lambda: service.metric("labels_matched_total") == 2_000 and service.metric("head_oob_quality"))
        produce(broker, topic, records[4_000:])
        service.wait_for(5_000)
        assert service.metric("head_oob_quality", measure="accuracy") > 0.95
        assert service.metric("head_alerting", alert="page") == service.metric("head_flags_total") == 0
        assert service.stop() == 0
    orders = {origin(message): json.loads(message.value())["order"] for message in read_all(broker, topic)}
    results = [json.loads(message.value()) for message in read_all(broker, f"{service.name}.scores")]
    hits = [each["prediction"] == (X[orders[each["id"]], 0] > 0) for each in results if orders[each["id"]] >= 4_000]
    assert np.mean(hits) > 0.95
    assert [message.value() for message in read_all(broker, f"{service.name}.dead")] == [b"junk"]
