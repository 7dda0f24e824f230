"""The Kafka pipelines that people would write instead.

Usage: python -m benchmarks.pipelines NAME BROKER TOPIC COUNT FORMAT FIELD... Prints records per CPU-second, without
start-up.
"""

import json
import struct
import sys
import time
from contextlib import suppress
from io import BytesIO
from itertools import starmap

import fastavro
import msgspec
import numpy as np
from confluent_kafka import Consumer, Producer

REFIT_ROWS = 200_000
BATCH_ROWS = 20_000


def field_names(count):
    return [f"metric_{index}" for index in range(count)]


FIELDS = field_names(16)


def avro_schema(n_fields):
    return {
        "type": "record",
        "name": "Row",
        "fields": [{"name": name, "type": "double"} for name in field_names(n_fields)],
    }


def host_records(count):
    """(key, JSON) pairs of about 320 bytes, from 100 hosts."""
    values = (100 * np.random.default_rng(0).standard_normal((count, len(FIELDS)))).round(3)
    hosts = [f"h{index % 100}" for index in range(count)]
    record = msgspec.defstruct("Record", ["host", *FIELDS])
    return list(zip(hosts, map(msgspec.json.encode, map(record, hosts, *values.T.tolist())), strict=True))


def fit_forest(X):
    from sklearn.ensemble import IsolationForest

    return IsolationForest().fit(X)


def make_decoder(format, fields):
    """From messages to those that can be read, and their rows."""
    row = msgspec.defstruct("Row", [(field, float) for field in fields], gc=False)
    schema, decoder = (
        fastavro.parse_schema(avro_schema(len(fields))),
        getattr(msgspec, format, msgspec.json).Decoder(row),
    )

    def decode(messages):
        if format == "avro":
            return messages, [
                fastavro.schemaless_reader(BytesIO(each.value()[5:]), schema).values() for each in messages
            ]
        with suppress(msgspec.DecodeError):
            values = [message.value() for message in messages]
            rows = decoder.decode_lines(b"\n".join(values)) if format == "json" else list(map(decoder.decode, values))
            return messages, map(msgspec.structs.astuple, rows)
        good, rows = [], []
        for message in messages:
            try:
                rows.append(msgspec.structs.astuple(decoder.decode(message.value())))
                good.append(message)
            except msgspec.DecodeError:
                pass
        return good, rows

    return decode


def tuned(broker, topic, count, format, fields):
    """An expert's: confluent-kafka, msgspec and scikit-learn, in large batches."""
    reading = {"auto.offset.reset": "earliest", "enable.auto.commit": False, "fetch.queue.backoff.ms": 10}
    consumer = Consumer({"bootstrap.servers": broker, "group.id": f"tuned-{time.time_ns()}", **reading})
    consumer.subscribe([topic])
    producer = Producer({"bootstrap.servers": broker, "enable.idempotence": True, "linger.ms": 20})
    result, decode = msgspec.defstruct("Result", ["id", "score", "anomaly"], gc=False), make_decoder(format, fields)
    packing, encode, output = struct.Struct(f"{len(fields)}d"), msgspec.json.Encoder().encode, f"{topic}.tuned"
    forest = fit_forest(100 * np.random.default_rng(1).standard_normal((4_096, len(fields))))

    done, fitted_at, started = 0, 0, time.process_time()
    while done < count:
        if not (polled := consumer.consume(min(BATCH_ROWS, count - done), 1)):
            continue
        messages, rows = decode(polled)
        X = np.frombuffer(b"".join(starmap(packing.pack, rows))).reshape(len(messages), -1)
        if done - fitted_at >= REFIT_ROWS:
            forest, fitted_at = forest.fit(X), done
        for message, score in zip(messages, (-forest.score_samples(X)).tolist(), strict=True):
            origin = f"{topic}/{message.partition()}/{message.offset()}"
            producer.produce(output, encode(result(origin, score, score > 0.6)), message.key())
        producer.flush()
        consumer.commit()
        done += len(polled)
    return done / (time.process_time() - started)


def plain(broker, topic, count, _, fields):
    """The obvious one: kafka-python, json and scikit-learn, a poll at a time."""
    from kafka import KafkaConsumer, KafkaProducer

    consumer = KafkaConsumer(
        topic, bootstrap_servers=broker, group_id=f"plain-{time.time_ns()}", auto_offset_reset="earliest"
    )
    producer, forest = (
        KafkaProducer(bootstrap_servers=broker),
        fit_forest(np.random.default_rng(1).random((4_096, len(fields)))),
    )
    done, started = 0, time.process_time()
    while done < count:
        if messages := [each for part in consumer.poll(1_000, max_records=2_000).values() for each in part]:
            rows = [[record[field] for field in fields] for record in (json.loads(each.value) for each in messages)]
            for message, score in zip(messages, forest.score_samples(rows).tolist(), strict=True):
                producer.send(
                    f"{topic}.plain", json.dumps({"id": message.offset, "score": -score}).encode(), message.key
                )
            done += len(messages)
    producer.flush()
    return done / (time.process_time() - started)


def quix_with_river(broker, topic, count, *_):
    from quixstreams import Application
    from river import anomaly, preprocessing

    model = preprocessing.MinMaxScaler() | anomaly.HalfSpaceTrees(seed=0)

    def judge(record):
        score = model.score_one(record)
        model.learn_one(record)
        return {"score": score}

    app = Application(broker, consumer_group=f"quix-{time.time_ns()}", auto_offset_reset="earliest", loglevel="ERROR")
    app.dataframe(app.topic(topic)).apply(judge).to_topic(app.topic(f"{topic}.quix"))
    started = time.process_time()
    app.run(count=count, collect=False)
    return count / (time.process_time() - started)


if __name__ == "__main__":
    name, broker, topic, count, format, *fields = sys.argv[1:]
    print(globals()[name](broker, topic, int(count), format, fields))
