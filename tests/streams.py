"""Made-up records, and a way to drive a processor without any I/O."""

import json
from dataclasses import replace

import numpy as np
from scipy.signal import lfilter

from streamforest import Job, Processor
from streamforest.records.batch import Batch, Spans


def make_job(n_fields=4, **settings):
    return Job.from_dict({"name": "test", "fields": [f"f{index}" for index in range(n_fields)], **settings})


def normal_rows(count, n_fields=4, seed=0):
    return np.random.default_rng(seed).standard_normal((count, n_fields))


def as_records(X, **columns):
    """JSON records with fields f0, f1... and any further columns."""
    names = [*(f"f{index}" for index in range(X.shape[1])), *columns]
    rows = zip(*X.T.tolist(), *columns.values(), strict=True)
    return [json.dumps(dict(zip(names, row, strict=True))).encode() for row in rows]


def make_batch(values, first_offset=0, partition=0, timestamps=None, keys=None):
    count = len(values)
    return Batch(
        "in",
        np.full(count, partition, np.int32),
        first_offset + np.arange(count),
        None if timestamps is None else np.asarray(timestamps, np.int64),
        Spans.of_optional(keys or [None] * count),
        Spans.of_optional(values),
        {partition: first_offset + count},
    )


def items(spans):
    return [spans.item(row) for row in range(len(spans.starts))]


def strict_json(text):
    def refuse(constant):
        raise AssertionError(f"{constant} is not JSON")

    return json.loads(text, parse_constant=refuse)


def share_flagged(results):
    return np.mean([result["anomaly"] for result in results])


def flags(results):
    """The entity, field, value and typical value of each that is well over the threshold."""
    clear = [result for result in results if result["score"] > 4]
    return [(each["entity"], *map(each["reasons"][0].get, ("field", "value", "typical"))) for each in clear]


def list_results(results):
    """Those in a pandas or polars frame as the dicts that they stand for, or a list as it is."""
    if isinstance(results, list):
        return results
    if hasattr(results, "iloc"):
        rows = results.astype(object).where(results.notna(), None).to_dict("records")
    else:
        rows = results.to_dicts()
    listed = []
    for row in rows:
        result = {}
        for name, value in row.items():
            holder, _, member = name.partition(".")
            if value is None and name not in ("score", "model") and holder != "record":
                continue
            if not member:
                result[name] = f"{value:%Y-%m-%dT%H:%M:%SZ}" if name == "time" else value
            elif row["status"] not in ("dead_letter", "skipped"):
                result.setdefault(holder, {})[member] = value
        listed.append(result)
    return listed


class Stream:
    """One partition feeding one processor."""

    def __init__(self, job, rebuilder=None):
        self.processor = Processor(job, rebuilder)
        self.learner = self.processor.pipeline.learner
        self.offset = 0

    def feed(self, records, timestamps=None, now=None):
        outcome = self.processor.process_batch(make_batch(records, self.offset, timestamps=timestamps), now)
        self.offset += len(records)
        return outcome

    def results(self, records, **options):
        return [strict_json(value) for value in items(self.feed(records, **options).results.values)]

    def scores(self, X, **options):
        return self.feed(as_records(X), **options).scores


def autocorrelated(noise, correlation):
    """Columns with the variance of `noise`, and this correlation from one row to the next."""
    return lfilter([np.sqrt(1 - correlation**2)], [1, -correlation], noise, axis=0)


SHAPES = {
    "normal": lambda random, size: random.standard_normal(size),
    "uniform": lambda random, size: random.random(size),
    "skewed": lambda random, size: random.lognormal(0, 1, size),
    "heavy tails": lambda random, size: random.standard_t(3, size),
    "counts": lambda random, size: random.poisson(np.geomspace(0.05, 50, size[1]), size) * 1.0,
    "clusters": lambda random, size: (
        random.standard_normal(size) + 8 * np.sin(random.integers(5, size=(size[0], 1)) * (1 + np.arange(size[1])))
    ),
    "correlated": lambda random, size: 0.2 * random.standard_normal(size) + random.standard_normal((size[0], 1)),
}


def shaped_rows(shape, count, n_fields, seed=0):
    """Fields of very different scales."""
    return SHAPES[shape](np.random.default_rng(seed), (count, n_fields)) * np.geomspace(1e-6, 1e9, n_fields)


class Fleet(Stream):
    """Hosts that report each minute, from the start of 2026. Each idles at its own level."""

    START = 1_767_225_600

    def __init__(self, n_hosts=20, **settings):
        job = {"name": "test", "time": "ts", "entity": "host", "fields": ["cpu", "load"]}
        super().__init__(Job.from_dict(job | settings))
        self.n_hosts, self.minute, self.events = n_hosts, 0, []
        self.random = np.random.default_rng(0)

    def records(self, minutes, change=lambda record: record):
        """`change` gives what a host sends instead, or None for nothing."""
        records = []
        for _ in range(minutes):
            self.minute += 1
            for host, (cpu, load) in enumerate(self.random.standard_normal((self.n_hosts, 2)).tolist()):
                usual = {"cpu": (80 if host % 2 else 15) + 2 * cpu, "load": (host + 1) * (10 + load)}
                records.append(change({"ts": self.START + 60 * self.minute, "host": f"web-{host}", **usual}))
        return [json.dumps(record).encode() for record in records if record]

    def run(self, minutes, change=lambda record: record, now=None):
        """The results."""
        outcome = self.feed(self.records(minutes, change), now=now)
        self.events += outcome.events
        return [strict_json(value) for value in items(outcome.results.values)]

    def story(self):
        return [(event.event, event.kind, event.entity, event.cause) for event in self.events]


def on(host, **values):
    """A change to one host's records, or without values, their end."""
    return lambda record: record if record["host"] != host else values and record | values


def full_fleet(task):
    """A small one that has every kind of state, with an incident open."""
    fields = {"cpu": {"direction": "up"}, "load": {"type": "counter"}, "zone": {"type": "category"}}
    labels = {"topic": "late", "field": "y", "task": task, "max_records": 1_000}
    settings = {"labels": labels, "output": {"embedding": True}, "window": {"size": 1_024}, "entity_memory_mb": 16}
    fleet = Fleet(4, fields=fields, **settings)
    records = fleet.records
    fleet.records = lambda minutes, change=lambda record: record: records(
        minutes, lambda record: change(record | {"load": 3 * record["ts"], "zone": record["host"] < "web-2"})
    )
    results = fleet.run(400)[-40:]
    late = [json.dumps({"id": each["id"], "y": index % 4 == 0}).encode() for index, each in enumerate(results)]
    labels = make_batch([*late, b'{"id": "early", "y": 1}'], timestamps=[0] * 41)
    fleet.processor.process_batch(replace(make_batch([]), labels=labels))
    fleet.run(10, on("web-2", cpu=90))
    fleet.processor.restore_calls({"n_processed": fleet.offset, "learns": True, "events": []})
    return fleet
