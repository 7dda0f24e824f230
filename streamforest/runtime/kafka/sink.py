"""Sends results, dead letters and incidents to their topics."""

import time
from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import msgspec
import numpy as np
from kafka import TopicPartition
from kafka.errors import KafkaError
from numpy.typing import NDArray

from streamforest.errors import BrokerError
from streamforest.job import Format
from streamforest.online.incidents.events import Event
from streamforest.records.batch import DeadLetter, Results, Spans
from streamforest.records.encode import encode_objects
from streamforest.records.headers import Patterns, add_headers, pass_on
from streamforest.runtime.kafka.failures import broker_error
from streamforest.runtime.kafka.seams import BulkSender
from streamforest.runtime.kafka.topics import Topic
from streamforest.runtime.kafka.wire.partitioner import rows_by_partition
from streamforest.runtime.kafka.wire.writer import (
    MAX_OVERHEAD_BYTES,
    RecordBatch,
    Records,
    write_batches,
)

_MAX_REASON_CHARACTERS = 500  # So that a dead letter's headers leave room for its record.
_LETTER_HEADERS = Patterns.of([b"id", b"reason", b"truncated"])  # Its own, which hide the input's.
# On a topic with a codec of its own, the broker's compression can make a batch grow by this share, and these bytes.
_CODEC_GROWTH = 1 / 64
_CODEC_FRAMING_BYTES = 64


class KafkaReceipt:
    def __init__(self, topics: Sequence[str], futures: Sequence[Any]) -> None:
        self._unconfirmed = deque(zip(topics, futures, strict=True))

    def acknowledged(self, timeout: float) -> bool:
        deadline = time.monotonic() + timeout
        while self._unconfirmed:
            _, future = self._unconfirmed[0]
            try:
                future.get(max(deadline - time.monotonic(), 0))
            except KafkaError:  # The wait ran out, or the write failed.
                self._raise_if_any_failed()
                return False
            self._unconfirmed.popleft()
        return True

    def _raise_if_any_failed(self) -> None:
        for topic, future in self._unconfirmed:
            if future.failed():
                raise broker_error(f"write to the topic {topic}", future.exception) from None


class Destinations(NamedTuple):
    output: Topic
    dead: Topic
    incidents: Topic


class KafkaSink:
    """Nothing here bounds memory: the caller limits how many sends it leaves unacknowledged."""

    def __init__(
        self, sender: BulkSender, input_partitions: int, topics: Destinations, codec: int, format: Format
    ) -> None:
        self._sender = sender
        self._input_partitions = input_partitions
        self._output, self._dead, self._incidents = topics
        self._codec = codec
        self._format = format

    def send(self, results: Results, dead_letters: Sequence[DeadLetter]) -> KafkaReceipt:
        batches: list[tuple[TopicPartition, RecordBatch]] = []
        if len(results.partitions):
            records = Records.of(results.keys, results.values, results.headers)
            batches += self._batches(self._output, results.partitions, records)
        if dead_letters:
            batches += self._dead_batches(dead_letters)
        return self._enqueue(batches)

    def send_dead_letters(self, dead_letters: Sequence[DeadLetter]) -> KafkaReceipt:
        return self._enqueue(list(self._dead_batches(dead_letters)))

    def publish(self, events: Sequence[Event]) -> KafkaReceipt:
        values = encode_objects([msgspec.to_builtins(events)], self._format)
        records = Records.of(Spans.of([event.id.encode() for event in events]), values)
        origins = np.array([event.partition for event in events], np.int32)
        return self._enqueue(list(self._batches(self._incidents, origins, records)))

    def write(
        self, topic: Topic, partition: int, keys: Sequence[bytes], values: Sequence[bytes | None]
    ) -> KafkaReceipt:
        records = Records.of(Spans.of(keys), Spans.of_optional(values))
        return self._enqueue(list(self._fill(topic, partition, records, np.arange(len(keys)))))

    def _enqueue(self, batches: list[tuple[TopicPartition, RecordBatch]]) -> KafkaReceipt:
        return KafkaReceipt([destination.topic for destination, _ in batches], self._sender.enqueue(batches))

    def _dead_batches(self, letters: Sequence[DeadLetter]) -> Iterator[tuple[TopicPartition, RecordBatch]]:
        origins = np.array([letter.partition for letter in letters], np.int32)
        return self._batches(self._dead, origins, _dead_records(letters, _batch_limit(self._dead)))

    def _batches(
        self, topic: Topic, origins: NDArray[np.int32], records: Records
    ) -> Iterator[tuple[TopicPartition, RecordBatch]]:
        for partition, rows in rows_by_partition(origins, records.keys, self._input_partitions, topic.partitions):
            yield from self._fill(topic, partition, records, rows)

    def _fill(
        self, topic: Topic, partition: int, records: Records, rows: NDArray[np.intp]
    ) -> Iterator[tuple[TopicPartition, RecordBatch]]:
        now = time.time_ns() // 1_000_000  # An input's own time could lie outside the bounds that the topic accepts.
        for batch in write_batches(records, rows, _batch_limit(topic), self._codec, now):
            if len(batch.data) > topic.max_message_bytes:
                raise BrokerError(
                    f"could not write to the topic {topic.name}: a record needs {len(batch.data)} bytes, "
                    f"and max.message.bytes or max_request_size allows {topic.max_message_bytes}"
                )
            yield TopicPartition(topic.name, partition), batch


def _batch_limit(topic: Topic) -> int:
    growth = int(topic.max_message_bytes * _CODEC_GROWTH) + _CODEC_FRAMING_BYTES
    return topic.max_message_bytes - growth


def _dead_records(letters: Sequence[DeadLetter], max_bytes: int) -> Records:
    passed = pass_on(Spans.of_optional([letter.headers for letter in letters]), _LETTER_HEADERS)
    fitted = [
        _fit(letter, passed and passed.item(place), max_bytes - MAX_OVERHEAD_BYTES)
        for place, letter in enumerate(letters)
    ]
    keys, values, headers = zip(*fitted, strict=True)
    return Records.of(Spans.of_optional(keys), Spans.of(values), Spans.of(headers))


def _fit(letter: DeadLetter, passed: bytes | None, room: int) -> tuple[bytes | None, bytes, bytes]:
    """The key, value and headers. Where both must be cut, the key and the value each get half of the room."""
    origin = f"{letter.topic}/{letter.partition}/{letter.offset}"
    fields = {"id": origin, "reason": letter.reason[:_MAX_REASON_CHARACTERS]}
    key = letter.key
    value = letter.value
    for earlier in (passed, None):  # The record's own bytes matter more than its headers.
        headers = add_headers(fields, earlier)
        if len(key or b"") + len(value) + len(headers) <= room:
            return key, value, headers
    headers = add_headers(fields | {"truncated": "true"})
    room = max(room - len(headers), 0)
    if key:
        key = key[: max(room // 2, room - len(value))]
    return key, value[: room - len(key or b"")], headers
