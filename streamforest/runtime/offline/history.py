"""Reading a stretch of a topic, outside any group. Nothing is created, committed or published."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import closing
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from streamforest.job import Job
from streamforest.online.regrouping.keying import is_scattered, read_sample
from streamforest.records.batch import Batch
from streamforest.remote.schema_registry import Registry
from streamforest.runtime.kafka.connection import open_reader
from streamforest.runtime.kafka.tail import Tail
from streamforest.runtime.kafka.wire.reader import join_pieces

if TYPE_CHECKING:
    from streamforest.online.processor import Processor

SAMPLE_RECORDS = 4_096  # To tell how a topic is keyed. Even of a million entities, a few come twice in so many.
_SAMPLE_BYTES = 32 << 20


class Stretch(NamedTuple):
    starts: dict[int, int]  # Offsets, by partition.
    ends: dict[int, int]
    is_trimmed: bool  # Whether it would have started earlier, but for the topic's retention.


class History:
    """Times are Kafka timestamps, in epoch seconds."""

    def __init__(self, job: Job, topic: str | None, since: float | None = None, until: float | None = None) -> None:
        self._job = job
        self._since = since
        self._until = until
        self._registry = None
        if job.input.schema_registry and topic == job.input.topic:
            self._registry = Registry(job.input.schema_registry)
        self._tail = open_reader(job, topic)
        self.n_partitions = len(self._tail.positions)

    def needs_regrouping(self) -> bool:
        """As a new job would find, by the first and the last records of the stretch. Call it before `read`."""
        if self.n_partitions == 1 or not self._job.has_entities:
            return self.n_partitions > 1 and self._job.needs_grouping
        tail = self._tail
        starts = tail.find_offsets(self._since or 0)
        ends = tail.find_offsets(self._until)
        early_ends = {number: min(end, starts[number] + SAMPLE_RECORDS // len(ends)) for number, end in ends.items()}
        for stretch_ends in (early_ends, ends):
            batches = take_sample(_read_last(tail, starts, stretch_ends, SAMPLE_RECORDS))
            rows = read_sample(self._job, map(self._with_schemas, batches))
            if rows and is_scattered(rows, is_new_job=True):
                return True
        return False

    def read(self, find_ample: Callable[[], Collection[int]] = tuple) -> Iterator[Batch]:
        """`find_ample` gives the partitions that have been read far enough ahead of the others for now."""
        with closing(self._tail) as tail:
            yield from self._read_between(
                tail.find_offsets(self._since or 0), tail.find_offsets(self._until), find_ample
            )

    def prepare(self, processor: "Processor") -> None:
        """Have it take the topic's partitions as the live job does."""
        processor.pipeline.assign(range(self.n_partitions), self.n_partitions)
        processor.regroups_in_memory = self.needs_regrouping()

    def find_stretch(
        self, time: float, offsets: Mapping[int, int], partitions: Collection[int], n_before: int, n_after: int
    ) -> Stretch:
        """Up to so many messages of these partitions, around a time or, where it is known, an offset."""
        tail = self._tail
        firsts = tail.find_offsets(0)
        earliest = tail.find_offsets(self._since or 0)
        middles = tail.find_offsets(time) | {number: offsets[number] for number in offsets if number in firsts}
        lasts = tail.find_offsets(None)
        starts = dict(lasts)
        ends = dict(lasts)
        wanted = [number for number in partitions if number in firsts]
        for number in wanted:
            # Kafka's timestamps may be far from the records' own times, and then say nothing of where to start.
            least = earliest[number] if earliest[number] <= middles[number] else firsts[number]
            starts[number] = min(max(least, middles[number] - n_before // len(wanted)), lasts[number])
            ends[number] = min(starts[number] + (n_before + n_after) // len(wanted), lasts[number])
        return Stretch(starts, ends, is_trimmed=any(0 < firsts[number] == starts[number] for number in wanted))

    def read_stretch(self, stretch: Stretch, find_ample: Callable[[], Collection[int]]) -> Iterator[Batch]:
        with closing(self._tail):
            yield from self._read_between(stretch.starts, stretch.ends, find_ample)

    def close(self) -> None:
        """Reading closes it too."""
        self._tail.close()

    def _read_between(
        self, starts: Mapping[int, int], ends: Mapping[int, int], find_ample: Callable[[], Collection[int]]
    ) -> Iterator[Batch]:
        tail = self._tail
        tail.seek(starts)
        limits = np.array([ends[partition] for partition in range(self.n_partitions)])

        def find_behind() -> list[int]:
            return [partition for partition, end in ends.items() if tail.positions[partition] < end]

        def choose_partitions() -> None:
            """After every poll, since a partition can reach its end without giving a record."""
            behind = find_behind()
            tail.read_only(set(behind).difference(find_ample()) or behind)

        choose_partitions()
        for batch in tail.read_to_end(ends, meanwhile=choose_partitions):
            wanted = np.flatnonzero(batch.offsets < limits[batch.partitions])
            yield self._with_schemas(replace(batch.take(wanted), behind=find_behind()))
        yield join_pieces(tail.topic, [])  # A partition may end in records that are not for reading.

    def read_latest(self, n_messages: int) -> Iterator[Batch]:
        """About so many, with an equal share for each partition."""
        with closing(self._tail) as tail:
            ends = tail.find_offsets(None)
            share = n_messages // len(ends) + 1
            starts = tail.find_offsets(0)
            tail.seek({partition: max(start, ends[partition] - share) for partition, start in starts.items()})
            yield from map(self._with_schemas, tail.read_to_end(ends))

    def _with_schemas(self, batch: Batch) -> Batch:
        return self._registry.add_schemas(batch) if self._registry else batch


def read_latest(tail: Tail, n_records: int) -> Iterator[Batch]:
    """About so many of a topic's latest records, with an equal share for each partition."""
    return _read_last(tail, tail.find_offsets(0), tail.find_offsets(None), n_records)


def take_sample(batches: Iterable[Batch]) -> list[Batch]:
    """As many as are worth their memory."""
    sample = []
    size = 0
    for batch in batches:
        sample.append(batch)
        size += len(batch.values.data)
        if size > _SAMPLE_BYTES:
            break
    return sample


def _read_last(tail: Tail, starts: Mapping[int, int], ends: Mapping[int, int], n_records: int) -> Iterator[Batch]:
    share = n_records // len(ends) + 1
    limits = np.array([ends[partition] for partition in range(len(ends))])

    def pause_finished() -> None:
        tail.read_only([partition for partition, end in ends.items() if tail.positions[partition] < end])

    tail.seek({partition: max(start, ends[partition] - share) for partition, start in starts.items()})
    pause_finished()
    for batch in tail.read_to_end(ends, meanwhile=pause_finished):
        yield batch.take(np.flatnonzero(batch.offsets < limits[batch.partitions]))
