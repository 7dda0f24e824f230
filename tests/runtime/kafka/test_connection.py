"""The source and the sink on a real broker, with confluent-kafka on the other side."""

import pytest
from confluent_kafka import Producer
from kafka import KafkaProducer

from streamforest.errors import JobError
from streamforest.records.batch import DeadLetter
from streamforest.runtime.kafka.settings import Settings
from tests.kafka_support import PATIENCE, create_topic, end_offsets, eventually, produce, read_all
from tests.runtime.kafka.support import NO_RESULTS, drain, open_job, results_of, rows_of_messages

CODECS = ["gzip", "snappy", "lz4", "zstd"]


@pytest.mark.parametrize("config", [{}, {"message.timestamp.type": "LogAppendTime"}, {"compression.type": "snappy"}])
def test_the_source_reads_what_confluent_kafka_reads(broker, config):
    topic = create_topic(broker, 3, config)
    records = [
        {
            "key": [None, b"", b"%d" % i][i % 3],
            "value": [None, b"", b"x" * i][i % 5 % 3],
            "timestamp": 1_700_000_000_000 - i,
        }
        | {"headers": {"trace": b"1"}}
        for i in range(300)
    ]
    for codec in CODECS:
        produce(broker, topic, records, {"compression.type": codec})
    produce(broker, topic, records, {"batch.num.messages": 1, "linger.ms": 0})
    with KafkaProducer(bootstrap_servers=broker, compression_type="snappy") as producer:
        producer.send(topic, b"framed" * 20_000).get(PATIENCE)
    with open_job(broker, topic, max_partition_fetch_bytes=5_000) as (source, _):
        rows = drain(source)
    assert len(rows) == 1_501
    assert rows == rows_of_messages(read_all(broker, topic))


def test_aborted_records_are_skipped_and_lag_reaches_zero(broker):
    topic = create_topic(broker)
    producer = Producer({"bootstrap.servers": broker, "transactional.id": topic})
    producer.init_transactions(PATIENCE)
    for value in (b"kept", b"aborted", b"kept too", b"aborted"):
        producer.begin_transaction()
        producer.produce(topic, value)
        producer.flush()
        (producer.abort_transaction if value == b"aborted" else producer.commit_transaction)(PATIENCE)
    eventually(lambda: end_offsets(broker, topic) == {0: 8})
    with open_job(broker, topic) as (source, _):
        assert [row.value for row in drain(source)] == [b"kept", b"kept too"]


@pytest.mark.parametrize("codec", [None, *CODECS])
def test_confluent_kafka_reads_what_the_sink_writes(broker, codec):
    topic = create_topic(broker, 2)
    sent = [(i % 2, [None, b"", b"key"][i % 3], b"%d" % i * 100) for i in range(10_000)]  # More than one batch holds.
    with open_job(broker, topic, compression_type=codec) as (_, sink):
        assert sink.send(results_of(*zip(*sent, strict=True)), []).acknowledged(PATIENCE)
    found = [(each.partition(), each.key(), each.value()) for each in read_all(broker, f"{topic}.scores")]
    assert found == sorted(sent, key=lambda record: record[0])


def test_a_dead_letter_too_large_for_its_topic_is_cut_short(broker):
    topic = create_topic(broker)
    create_topic(broker, config={"max.message.bytes": "2000"}, name=f"{topic}.dead")
    letters = [DeadLetter(topic, 0, 5, None, b"small", "why"), DeadLetter(topic, 0, 6, b"key", b"x" * 9_000, "why")]
    with open_job(broker, topic) as (_, sink):
        assert sink.send(NO_RESULTS, letters).acknowledged(PATIENCE)
    whole, cut = read_all(broker, f"{topic}.dead")
    assert (whole.value(), whole.headers()) == (b"small", [("id", f"{topic}/0/5".encode()), ("reason", b"why")])
    assert (cut.key(), dict(cut.headers())["truncated"]) == (b"key", b"true")
    assert 1_500 < cut.value().count(b"x") < 2_000


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"bootstrap_server": "secret"}, "did you mean bootstrap_servers"),
        ({"enable_auto_commit": True}, "cannot be changed"),
        ({"group_id": "secret"}, "cannot be set"),
        ({"security_protocol": "secret"}, "must be one of"),
        ({"session_timeout_ms": "secret"}, "whole number"),
    ],
)
def test_an_unsafe_or_misspelt_setting_is_refused_without_its_value(given, message):
    with pytest.raises(JobError, match=message) as error:
        Settings({"bootstrap_servers": "broker:9092", **given})
    assert "secret" not in str(error.value)
