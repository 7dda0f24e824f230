"""Line protocol, OTLP and access logs into buckets of a minute, Kafka to Kafka, in messages per CPU-second."""

import argparse
import subprocess
import sys
from itertools import islice

import numpy as np

from benchmarks import producer_messages
from benchmarks.broker import run_service
from benchmarks.common import Targets, print_header, print_row
from streamforest import Job
from streamforest.records.decode import Decoder
from streamforest.records.inputs import as_batch
from tests.kafka_support import create_topic, produce, start_kafka

MESSAGES = {"influx": 3_000_000, "otlp": 300_000, "json": 5_000_000}
QUIX_SHARE = 0.1  # Of the messages, since it is slow.
PRODUCED_AT_ONCE = 50_000
READ_STATUSES = "bucketed", "skipped"


def run_peer(name, broker, topic, count, format):
    command = [sys.executable, "-m", "benchmarks.producer_peers", name, broker, topic, str(count), format]
    return float(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def fill_topic(broker, topic, format, count, settings):
    """Gives the number of records that the job will count in the messages."""
    messages = islice(getattr(producer_messages, format)(np.random.default_rng(0)), count)
    decoder = Decoder(Job.from_dict({"name": "any", **settings}))
    n_records = 0
    while part := list(islice(messages, PRODUCED_AT_ONCE)):
        produce(broker, topic, part, {"linger.ms": 20})
        columns = decoder.decode(as_batch([value for _, value in part], topic, 0, []))
        assert not columns.dead_letters
        n_records += len(columns.rows) + columns.counts["skipped"]
    return n_records


def measure(broker, format, count):
    """Messages per CPU-second: ours, the script's at its better run, and Quix Streams'."""
    topic = create_topic(broker, partitions=4)
    settings = producer_messages.JOBS[format] | {"input": {"topic": topic, "format": format}, "every": "1m"}
    n_records = fill_topic(broker, topic, format, count, settings)
    before = run_peer("script", broker, topic, count, format)
    ours = run_service(broker, topic, n_records, statuses=READ_STATUSES, **settings).steady_rate * count / n_records
    script = max(before, run_peer("script", broker, topic, count, format))
    return ours, script, run_peer("quix", broker, topic, int(QUIX_SHARE * count), format)


def compare(targets, formats=MESSAGES, scale=1):
    print_header("format", "streamforest", "script", "ratio", "Quix Streams", "ratio")
    with start_kafka() as (_, broker):
        for format in formats:
            ours, script, quix = measure(broker, format, int(scale * MESSAGES[format]))
            print_row(
                format, f"{ours:,.0f}", f"{script:,.0f}", f"{ours / script:.1f}x", f"{quix:,.0f}", f"{ours / quix:.0f}x"
            )
            targets.at_least(f"{format}, ratio to the script", ours / script, 2)
            targets.at_least(f"{format}, ratio to Quix Streams", ours / quix, 10)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--format", action="append", choices=list(MESSAGES), help="by default, all")
    parser.add_argument("--scale", type=float, default=1, help="of the number of messages")
    arguments = parser.parse_args()
    targets = Targets()
    compare(targets, arguments.format or MESSAGES, arguments.scale)
    targets.finish()


if __name__ == "__main__":
    main()
