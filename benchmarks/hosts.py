"""A made-up fleet that reports to a topic of its own."""

import math
from itertools import repeat

import msgspec
import numpy as np
from confluent_kafka import Producer

from tests.kafka_support import PATIENCE, create_topic

DAY = 86_400


class Hosts:
    """Each field of each host has its own level, a daily wave and noise. Hosts report in turn."""

    def __init__(self, broker, count, start, n_fields=10, n_partitions=4):
        fields = [f"f{index}" for index in range(n_fields)]
        self.job = {"time": "ts", "entity": "host", "fields": fields}
        self.topic = create_topic(broker, n_partitions)
        self.count = count
        self.now = start
        self.n_sent = 0
        self._random = np.random.default_rng(0)
        self._levels = self._random.uniform(10, 80, (count, n_fields))
        self._names = np.array([f"web-{number}.example" for number in range(count)], object)
        self._record = msgspec.defstruct(
            "Record", ["ts", "host", *fields, ("note", str, "")], gc=False, omit_defaults=True
        )
        settings = {"bootstrap.servers": broker, "queue.buffering.max.messages": 0, "enable.idempotence": True}
        self._producer = Producer(settings | {"queue.buffering.max.kbytes": 4 << 20, "log_level": 0})

    def report(self, interval, count=None, ill=(), note=""):
        """The next `count` hosts, by default all, of a fleet in which each reports every `interval` seconds."""
        count = count or self.count
        numbers = (self.n_sent + np.arange(count)) % self.count
        times = self.now + interval * (1 + np.arange(count)) / self.count
        values = self._levels[numbers] + 5 * np.sin(2 * math.pi * times / DAY)[:, None]
        values += 2 * self._random.standard_normal(values.shape)
        values[np.isin(numbers, ill), 0] += 200
        names = self._names[numbers].tolist()
        records = map(self._record, times.round(3).tolist(), names, *values.round(2).T.tolist(), repeat(note))
        for name, value in zip(names, map(msgspec.json.encode, records), strict=True):
            self._producer.produce(self.topic, value, name)
        assert self._producer.flush(PATIENCE) == 0
        self.now = float(times[-1])
        self.n_sent += count
