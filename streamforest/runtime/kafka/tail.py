"""Reads a topic, outside any group."""

import time
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress

from kafka import KafkaConsumer, TopicPartition
from kafka.errors import KafkaError

from streamforest.errors import PassingError
from streamforest.records.batch import Batch
from streamforest.runtime.kafka.failures import trying_to
from streamforest.runtime.kafka.offsets import PASSING_ERRORS
from streamforest.runtime.kafka.reader import join_pieces
from streamforest.runtime.kafka.seams import BulkReceiver
from streamforest.runtime.kafka.topics import Topic

_PATIENCE_SECONDS = 5
_REST_SECONDS = 0.05  # After an empty poll, so that a quiet topic costs the main loop next to nothing.


class Tail:
    def __init__(self, consumer: KafkaConsumer, topic: Topic, partitions: Collection[int] | None = None) -> None:
        self._consumer, self.topic = consumer, topic.name
        self._receiver = BulkReceiver(consumer)
        self._due = 0.0
        self.positions: dict[int, int] = {}
        self._reads_all = partitions is None
        self._assign(range(topic.partitions) if partitions is None else partitions)

    def poll(self, seconds: float = 0) -> Batch | None:
        if not seconds and time.monotonic() < self._due:
            return None
        with trying_to(f"read the topic {self.topic}"):
            try:
                fetches = [fetch for fetches in self._consumer.poll(1_000 * seconds).values() for fetch in fetches]
            except PASSING_ERRORS:
                fetches = []
        if not (pieces := [piece for fetch in fetches for piece in fetch.pieces()]):
            self._due = time.monotonic() + _REST_SECONDS
            if self._reads_all:
                self._assign(range(self._receiver.count_partitions(self.topic)))
            return None
        batch = join_pieces(self.topic, pieces)
        self.positions |= batch.positions
        return batch if len(batch) else None

    def find_offsets(self, seconds: float | None = None) -> dict[int, int]:
        """Of each partition's first record from this time on, or else of its end."""
        partitions, timeout = (
            [TopicPartition(self.topic, partition) for partition in self.positions],
            1_000 * _PATIENCE_SECONDS,
        )
        with trying_to(f"read the topic {self.topic}"):
            ends = self._consumer.end_offsets(partitions, timeout)
            found = (
                {}
                if seconds is None
                else self._consumer.offsets_for_times(dict.fromkeys(partitions, int(1_000 * seconds)), timeout)
            )
        return {each.partition: found[each].offset if found.get(each) else end for each, end in ends.items()}

    def read_to_end(self, ends: Mapping[int, int] | None = None) -> Iterator[Batch]:
        """Or until each partition has reached its offset in `ends`."""
        ends, deadline = ends or self.find_offsets(), time.monotonic() + _PATIENCE_SECONDS
        while any(self.positions[partition] < end for partition, end in ends.items()):
            if batch := self.poll(0.1):
                yield batch
                deadline = time.monotonic() + _PATIENCE_SECONDS
            elif time.monotonic() > deadline:
                raise PassingError(f"could not read the topic {self.topic}: no answer in time")

    def close(self) -> None:
        with suppress(KafkaError):
            self._consumer.close(autocommit=False, timeout_ms=2_000)

    def seek(self, positions: Mapping[int, int]) -> None:
        for partition, position in positions.items():
            if partition in self.positions:
                self._consumer.seek(TopicPartition(self.topic, partition), position)
                self.positions[partition] = position

    def _assign(self, partitions: Collection[int]) -> None:
        if len(partitions) > len(self.positions):
            known, self.positions = self.positions, dict.fromkeys(partitions, 0)
            self._consumer.assign([TopicPartition(self.topic, partition) for partition in self.positions])
            self.seek({partition: position for partition, position in known.items() if position})
