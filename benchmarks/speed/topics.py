"""Kafka to Kafka on all kinds of input, in records per CPU-second."""

import json
from functools import partial

import fastavro
import msgspec
import numpy as np

from benchmarks.broker import run_peer, run_service
from benchmarks.common import print_header, print_row
from benchmarks.pipelines import avro_schema, field_names
from tests.kafka_support import create_topic, produce, start_kafka
from tests.registry import framed, serve_registry

_SHAPED = {"metric_0": {"type": "category"}, "recent": {"from": "metric_1", "take": "sum", "over": "1m"}}
CASES = {
    "JSON, 16 fields, 4 partitions": {"count": 6_000_000},
    "MessagePack": {"format": "msgpack"},
    "Avro": {"format": "avro", "count": 500_000},
    **{codec: {"producer": {"compression.type": codec}} for codec in ("gzip", "snappy", "lz4", "zstd")},
    "one record a batch": {"producer": {"batch.num.messages": 1, "linger.ms": 0}, "count": 100_000},
    "1 partition": {"partitions": 1},
    "64 partitions": {"partitions": 64},
    "5 fields": {"n_fields": 5},
    "200 fields": {"n_fields": 200, "count": 400_000},
    "5 of 200 fields": {"n_fields": 200, "n_wanted": 5, "count": 400_000},
    "1% bad records": {"bad_share": 0.01},
    "half flagged": {"shift": 1e4},
    "floats of 17 digits": {"decimals": 16},
    "two kept fields": {"job": {"output": {"keep": field_names(2)}}},
    "a category, and a trailing sum": {"job": {"fields": dict.fromkeys(field_names(16)) | _SHAPED}, "decimals": 1},
}
_DISTINCT = 50_000


def make_records(count, format, n_fields, bad_share, shift, decimals):
    random, names = np.random.default_rng(1), field_names(n_fields)
    encode = {"json": msgspec.json.encode, "msgpack": msgspec.msgpack.encode}.get(format)
    encode = encode or partial(framed, 1, fastavro.parse_schema(avro_schema(n_fields)))

    def encoded(X):
        return [
            b"junk" if random.random() < bad_share else encode(dict(zip(names, row, strict=True)))
            for row in X.round(decimals).tolist()
        ]

    X = random.lognormal(3, 0.5, (_DISTINCT, n_fields))
    values = encoded(X) * (count // _DISTINCT)
    if shift:
        values[count // 2 :] = encoded(X + shift * (np.arange(n_fields) < 2)) * (count // _DISTINCT // 2)
    return [(f"h{index % 1_000}", value) for index, value in enumerate(values)]


def race(
    broker,
    registry,
    count=1_500_000,
    format="json",
    n_fields=16,
    n_wanted=None,
    partitions=4,
    producer=None,
    bad_share=0,
    shift=0,
    decimals=3,
    job=None,
):
    topic, input = create_topic(broker, partitions), {"format": format}
    produce(
        broker,
        topic,
        make_records(count, format, n_fields, bad_share, shift, decimals),
        {"linger.ms": 20} | (producer or {}),
    )
    input |= {"schema_registry": {"url": registry.url}} if format == "avro" else {}
    job = {
        "fields": field_names(n_wanted or n_fields),
        "input": input | {"topic": topic},
        "window": {"relearn_after": "1d"},
    } | (job or {})
    ours = run_service(broker, topic, count, **job).steady_rate
    return topic, ours, run_peer("tuned", broker, topic, min(count, 600_000), format, field_names(n_wanted or n_fields))


def compare(targets):
    print_header("input", "records per CPU-second", "tuned", "ratio")
    with (
        start_kafka() as (_, broker),
        serve_registry({"/schemas/ids/1": {"schema": json.dumps(avro_schema(16))}}) as registry,
    ):
        results = {}
        for case, settings in CASES.items():
            results[case] = _, ours, tuned = race(broker, registry, **settings)
            print_row(case, f"{ours:,.0f}", f"{tuned:,.0f}", f"{ours / tuned:.1f}x")
        topic, ours, tuned = next(iter(results.values()))
        print_header("other peers, on the first input", "records per CPU-second", "ratio")
        for peer in ("plain", "quix_with_river"):
            rate = run_peer(peer, broker, topic, 20_000)
            print_row(peer.replace("_", " "), f"{rate:,.0f}", f"{ours / rate:.0f}x")
    targets.at_least("the default job, ratio to tuned", ours / tuned, 4)
    targets.at_least("worst ratio to tuned", min(ours / tuned for _, ours, tuned in results.values()), 2)
