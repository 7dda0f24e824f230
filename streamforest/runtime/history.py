"""Reading a stretch of a topic, outside any group. Nothing is created, committed or published."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace

import numpy as np

from streamforest.errors import InputError
from streamforest.job import Job
from streamforest.records.batch import Batch
from streamforest.runtime.kafka.connection import open_reader
from streamforest.runtime.registry import Registry


class History:
    """Times are Kafka timestamps, in epoch seconds."""

    def __init__(self, job: Job, topic: str | None, since: float | None = None, until: float | None = None) -> None:
        self._tail = open_reader(job, topic)
        self._since, self._until = since, until
        self._registry = (
            Registry(job.input.schema_registry) if job.input.schema_registry and topic == job.input.topic else None
        )
        self.n_partitions = len(self._tail.positions)

    def read(self, most_each: int | None = None) -> Iterator[Batch]:
        """With `most_each`, only so many of each partition's latest records."""
        with closing(self._tail) as tail:
            ends = tail.find_offsets(self._until)
            starts = tail.find_offsets(self._since or 0)
            tail.seek(
                {number: max(start, ends[number] - (most_each or ends[number])) for number, start in starts.items()}
            )
            limits = np.array([ends[number] for number in range(self.n_partitions)])
            for whole in tail.read_to_end(ends):
                batch = whole.take(np.flatnonzero(whole.offsets < limits[whole.partitions]))
                if self._registry and not self._registry.resolve(batch):
                    raise InputError("the schema registry does not answer")
                yield replace(batch, schemas=self._registry.schemas) if self._registry else batch
