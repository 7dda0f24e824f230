"""The streams whose past a release has seen, and whose future a later one must judge as if nothing had happened.

The stored files belong to these records, so the past must never change. Python's `random` is used because its
`random()` is promised to give the same numbers in every version.
"""

import json
import math
import random
from statistics import NormalDist

from tests.kafka_support import produce

START = 1_767_571_200  # Midnight, UTC.
SECONDS_APART = 300
HOUR = 3_600 // SECONDS_APART  # In steps.
DAY = 24 * HOUR
HOSTS = [f"host-{number}" for number in range(8)]
PAST = range(5 * DAY)
FUTURE = range(PAST.stop, PAST.stop + 14 * HOUR)
PEAK = range(PAST.stop + 11 * HOUR, PAST.stop + 13 * HOUR)
OLD_FAULT = range(PAST.stop - HOUR, PAST.stop + 6)
NEW_FAULT = range(PAST.stop, PAST.stop + HOUR)
UNLABELLED = range(PAST.stop - 2 * HOUR, PAST.stop)  # Their records were stored while they waited for labels.
LABELLED_EARLY = range(PAST.stop + 2, PAST.stop + 4)  # Their labels were stored while they waited for records.

ALREADY_FAULTY, GROSSLY_FAULTY, RACING_COUNTER, OUT_OF_SEASON = HOSTS[:4]

FLEET_JOB = {
    "name": "stored-fleet",
    "input": {"topic": "stored-fleet-input"},
    "time": "ts",
    "entity": "host",
    "seasons": {"period": "day"},
    "fields": {"cpu": None, "requests": {"type": "counter"}, "region": {"type": "category"}},
    "labels": {"topic": "stored-fleet-labels", "on": "sample", "field": "busy", "max_age": "6h"},
    "window": {"size": 1_024},
}
PLAIN_JOB = {"name": "stored-plain", "time": "ts", "fields": ["cpu", "latency"], "window": {"size": 1_024}}


def draw_noise(generator):
    return NormalDist().inv_cdf(generator.random())


def _daylight(step):
    """From -1 at midnight to 1 at noon."""
    return -math.cos(2 * math.pi * step / DAY)


def step_of(record):
    return (record["ts"] - START) // SECONDS_APART


def fleet_records(steps):
    generator = random.Random(1)
    totals = dict.fromkeys(HOSTS, 0)
    records = []
    for step in range(steps.stop):
        for number, host in enumerate(HOSTS):
            cpu = 30 + 3 * number + 15 * _daylight(step) + draw_noise(generator)
            rate = 100 + 10 * number + 3 * draw_noise(generator)
            if host == ALREADY_FAULTY and step in OLD_FAULT:
                cpu += 60
            if host == GROSSLY_FAULTY and step in NEW_FAULT:
                cpu += 500
            if host == RACING_COUNTER and step in NEW_FAULT:
                rate *= 20
            if host == OUT_OF_SEASON and step in NEW_FAULT:
                cpu += 22  # Usual for this host in the late morning.
            totals[host] += round(rate * SECONDS_APART)
            record = {
                "sample": f"{host}@{step}",
                "ts": START + step * SECONDS_APART,
                "host": host,
                "cpu": round(cpu, 2),
                "requests": totals[host],
                "region": "north" if number < 5 else "south",
            }
            records.append(record)
    return records[steps.start * len(HOSTS) :]


def plain_records(steps):
    generator = random.Random(2)
    records = []
    for step in range(steps.stop):
        cpu = 40 + 2 * draw_noise(generator)
        latency = 200 + 10 * draw_noise(generator)
        if step in OLD_FAULT:
            cpu += 60
        if step in PEAK:
            latency += 5_000
        records.append({"ts": START + step * SECONDS_APART, "cpu": round(cpu, 2), "latency": round(latency, 2)})
    return records[steps.start :]


def produce_records(broker, job, steps):
    messages = [
        {"key": record["host"], "value": json.dumps(record), "partition": HOSTS.index(record["host"]) % 2}
        for record in fleet_records(steps)
    ]
    produce(broker, job["input"]["topic"], messages)


def produce_labels(broker, job, steps):
    labels = [{"sample": record["sample"], "busy": record["cpu"] > 45} for record in fleet_records(steps)]
    produce(broker, job["labels"]["topic"], map(json.dumps, labels))
