"""Reads every partition of a topic, outside any group."""

import time
from collections.abc import Mapping

from kafka import KafkaConsumer, TopicPartition

from streamforest.records.batch import Batch
from streamforest.runtime.kafka.failures import trying_to
from streamforest.runtime.kafka.offsets import PASSING_ERRORS
from streamforest.runtime.kafka.reader import join_pieces
from streamforest.runtime.kafka.seams import BulkReceiver
from streamforest.runtime.kafka.topics import Topic

_REST_SECONDS = 0.05  # After an empty poll, so that a quiet topic costs the main loop next to nothing.


class Tail:
    def __init__(self, consumer: KafkaConsumer, topic: Topic) -> None:
        self._consumer, self.topic = consumer, topic.name
        self._receiver = BulkReceiver(consumer)
        self._due = 0.0
        self.positions: dict[int, int] = {}
        self._assign(topic.partitions)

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
            self._assign(self._receiver.count_partitions(self.topic))
            return None
        batch = join_pieces(self.topic, pieces)
        self.positions |= batch.positions
        return batch

    def seek(self, positions: Mapping[int, int]) -> None:
        for partition, position in positions.items():
            if partition in self.positions:
                self._consumer.seek(TopicPartition(self.topic, partition), position)
                self.positions[partition] = position

    def _assign(self, n_partitions: int) -> None:
        if n_partitions > len(self.positions):
            known, self.positions = self.positions, dict.fromkeys(range(n_partitions), 0)
            self._consumer.assign([TopicPartition(self.topic, partition) for partition in self.positions])
            self.seek({partition: position for partition, position in known.items() if position})
