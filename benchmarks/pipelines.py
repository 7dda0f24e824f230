"""The Kafka pipeline that an expert would write instead: confluent-kafka, msgspec and scikit-learn in large batches.

Usage: python -m benchmarks.pipelines BROKER TOPIC COUNT. Prints records per CPU-second, without start-up.
"""

import struct
import sys
import time
from itertools import starmap

import msgspec
import numpy as np
from confluent_kafka import Consumer, Producer

FIELDS = [f"metric_{index}" for index in range(16)]
REFIT_ROWS = 200_000
BATCH_ROWS = 20_000


def host_records(count):
    """(key, JSON) pairs of about 320 bytes, from 100 hosts."""
    values = (100 * np.random.default_rng(0).standard_normal((count, len(FIELDS)))).round(3)
    hosts = [f"h{index % 100}" for index in range(count)]
    record = msgspec.defstruct("Record", ["host", *FIELDS])
    return list(zip(hosts, map(msgspec.json.encode, map(record, hosts, *values.T.tolist())), strict=True))


def tuned(broker, topic, count):
    from sklearn.ensemble import IsolationForest

    reading = {"auto.offset.reset": "earliest", "enable.auto.commit": False, "fetch.queue.backoff.ms": 10}
    consumer = Consumer({"bootstrap.servers": broker, "group.id": f"tuned-{time.time_ns()}", **reading})
    consumer.subscribe([topic])
    producer = Producer({"bootstrap.servers": broker, "enable.idempotence": True, "linger.ms": 20})
    decoder = msgspec.json.Decoder(msgspec.defstruct("Row", [(field, float) for field in FIELDS], gc=False))
    result = msgspec.defstruct("Result", ["id", "score", "anomaly"], gc=False)
    packing, encode, output = struct.Struct(f"{len(FIELDS)}d"), msgspec.json.Encoder().encode, f"{topic}.tuned"
    forest = IsolationForest().fit(100 * np.random.default_rng(1).standard_normal((4_096, len(FIELDS))))

    done, fitted_at, started = 0, 0, time.process_time()
    while done < count:
        if not (messages := consumer.consume(min(BATCH_ROWS, count - done), 1)):
            continue
        rows = decoder.decode_lines(b"\n".join([message.value() for message in messages]))
        X = np.frombuffer(b"".join(starmap(packing.pack, map(msgspec.structs.astuple, rows)))).reshape(len(rows), -1)
        if done - fitted_at >= REFIT_ROWS:
            forest, fitted_at = forest.fit(X), done
        for message, score in zip(messages, (-forest.score_samples(X)).tolist(), strict=True):
            origin = f"{topic}/{message.partition()}/{message.offset()}"
            producer.produce(output, encode(result(origin, score, score > 0.6)), message.key())
        producer.flush()
        consumer.commit()
        done += len(messages)
    return done / (time.process_time() - started)


if __name__ == "__main__":
    print(tuned(sys.argv[1], sys.argv[2], int(sys.argv[3])))
