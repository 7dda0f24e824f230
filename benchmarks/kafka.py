"""Kafka to Kafka on a real broker, in records per CPU-second beside an expert's script, and memory over a long run."""

import argparse

import msgspec
import numpy as np

from benchmarks.broker import run_peer, run_service
from benchmarks.common import Targets, print_header, print_row
from benchmarks.pipelines import FIELDS, host_records
from tests.kafka_support import create_topic, produce, start_kafka

DISTINCT_RECORDS = 1_000_000
ENTITY_MILLIONS, HEAD_MILLIONS, HOSTS = 4, 2, 2_000
KINDS = {FIELDS[0]: {"type": "category"}} | {name: {"type": "counter"} for name in FIELDS[1:5]}
ENTITY_JOB = {"time": "ts", "entity": "host", "fields": dict.fromkeys(FIELDS) | KINDS}


def entity_records(million):
    """Of 16 fields, one is a category and four are counters. Each host reports every ten seconds."""
    ticks, hosts = np.divmod(np.arange(DISTINCT_RECORDS) + million * DISTINCT_RECORDS, HOSTS)
    values = (100 * np.random.default_rng(million).standard_normal((DISTINCT_RECORDS, len(FIELDS) - 1))).round(3)
    values[:, :4] = (values[:, :4] + 1_000 * ticks[:, None]).round()
    names, regions = [f"h{host}" for host in hosts.tolist()], [f"r{host % 7}" for host in hosts.tolist()]
    rows = map(
        msgspec.defstruct("Record", ["ts", "host", *FIELDS]),
        (1_767_225_600 + 10 * ticks).tolist(),
        names,
        regions,
        *values.T.tolist(),
    )
    return list(zip(names, map(msgspec.json.encode, rows), strict=True))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--millions", type=int, default=10, help="records in the topic")
    millions, targets = parser.parse_args().millions, Targets()
    with start_kafka() as (_, broker):
        topic, records = create_topic(broker, partitions=4), host_records(DISTINCT_RECORDS)
        for _ in range(millions):
            produce(broker, topic, records, {"linger.ms": 20})
        entity_topic = create_topic(broker, partitions=4)
        for million in range(ENTITY_MILLIONS):
            produce(broker, entity_topic, entity_records(million), {"linger.ms": 20})
        label_topic = create_topic(broker, partitions=4)
        labelled = [(key, b'{"y":%d,%b' % (b'"metric_0":-' in record, record[1:])) for key, record in records]
        for _ in range(HEAD_MILLIONS):
            produce(broker, label_topic, labelled, {"linger.ms": 20})
        small = create_topic(broker)
        produce(broker, small, records[:1_000])
        run_service(broker, small, 1_000, fields=FIELDS)  # Fills numba's cache.

        before = run_peer("tuned", broker, topic, DISTINCT_RECORDS)
        ours = run_service(broker, topic, millions * DISTINCT_RECORDS, fields=FIELDS)
        rich = run_service(broker, entity_topic, ENTITY_MILLIONS * DISTINCT_RECORDS, **ENTITY_JOB)
        output = {"embedding": True}
        head = run_service(
            broker, label_topic, HEAD_MILLIONS * DISTINCT_RECORDS, fields=FIELDS, labels={"field": "y"}, output=output
        )
        tuned = max(before, run_peer("tuned", broker, topic, DISTINCT_RECORDS))

    print_header("pipeline", "records per CPU-second", "ratio")
    rates = {"tuned": tuned, "streamforest": ours.steady_rate, "with start-up": ours.life_rate}
    rates |= {
        "with entities, counters and a category": rich.steady_rate,
        "with a head and the embedding": head.steady_rate,
    }
    for name, rate in rates.items():
        print_row(name, f"{rate:,.0f}", f"{rate / tuned:.1f}x")
    quarters = [np.median(part) for part in np.array_split(ours.megabytes, 4)]
    targets.at_least("ratio to tuned", ours.steady_rate / tuned, 4)
    targets.at_least("ratio to tuned with entities", rich.steady_rate / tuned, 2)
    targets.at_least("ratio to tuned with a head", head.steady_rate / tuned, 2)
    targets.at_most("peak resident MB", ours.megabytes.max(), 500)
    targets.at_most("MB gained from the second quarter to the last", quarters[3] - quarters[1], 25)
    targets.finish()


if __name__ == "__main__":
    main()
