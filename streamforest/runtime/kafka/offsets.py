"""Which partitions this member of the group holds, and how far each has been read, finished and committed."""

import logging
import math
import time
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import partial

from kafka import KafkaConsumer, OffsetAndMetadata, TopicPartition
from kafka.errors import CommitFailedError, RebalanceInProgressError, RetriableError, UnknownBrokerIdError

from streamforest.runtime.kafka.failures import broker_error
from streamforest.runtime.kafka.reader import Fetch

# What a rebalance or a broker's absence causes, and a later attempt gets past.
PASSING_ERRORS = (RetriableError, CommitFailedError, RebalanceInProgressError, UnknownBrokerIdError)

_log = logging.getLogger(__name__)


@dataclass
class _Progress:
    """One unbroken stretch of reading a partition. Every field is the offset after the last record concerned."""

    start: int
    fetched: int
    end: int
    finished: int = -1
    committed: int = -1


class Offsets:
    """Needs no lock: the client runs rebalance listeners on its I/O thread, but only while a poll waits for them."""

    def __init__(self, consumer: KafkaConsumer, topic: str) -> None:
        self._consumer, self._topic = consumer, topic
        self._held: dict[int, _Progress | None] = {}
        self._commits_in_flight = 0
        self._last_commit_time = -math.inf
        self._failure: Exception | None = None

    def hold(self, partitions: Collection[int]) -> None:
        """The client carries on from its own position in a partition that it keeps, so the progress is kept too."""
        self._held = {partition: self._held.get(partition) for partition in sorted(partitions)}

    def note_fetch(self, fetch: Fetch, end: int) -> bool:
        """Returns whether the fetch gives a new position to commit."""
        progress = self._held[fetch.partition]
        if progress and progress.fetched == fetch.offset:
            progress.fetched, progress.end = fetch.next_offset, end
            return fetch.next_offset > fetch.offset
        if progress:
            message = "%s/%d no longer has offset %d, so reading goes on from %d"
            _log.warning(message, self._topic, fetch.partition, progress.fetched, fetch.offset)
        self._held[fetch.partition] = _Progress(fetch.offset, fetch.next_offset, end)
        return True

    def finish(self, positions: Mapping[int, int]) -> None:
        """Ignores partitions that are gone, and positions left over from before a partition was lost and regained."""
        for partition, position in positions.items():
            progress = self._held.get(partition)
            if progress and max(progress.start, progress.finished) <= position <= progress.fetched:
                progress.finished = int(position)

    def lag(self) -> dict[int, int | None]:
        return {
            partition: max(progress.end - max(progress.start, progress.committed), 0) if progress else None
            for partition, progress in self._held.items()
        }

    def all_committed(self) -> bool:
        return not self._uncommitted()

    def commit_if_due(self, interval: float) -> None:
        if self._failure:
            raise broker_error("commit offsets", self._failure)
        if not self._commits_in_flight and time.monotonic() >= self._last_commit_time + interval:
            self.commit()

    def commit(self) -> None:
        """Start a commit of whatever is finished. If it fails, the same offsets are still there for the next one."""
        if not (due := self._uncommitted()):
            return
        sent = [(progress, progress.finished) for progress in due.values()]
        offsets = {TopicPartition(self._topic, number): OffsetAndMetadata(due[number].finished) for number in due}
        self._consumer.commit_async(offsets, partial(self._on_answer, sent))
        self._commits_in_flight += 1
        self._last_commit_time = time.monotonic()

    def _uncommitted(self) -> dict[int, _Progress]:
        return {number: each for number, each in self._held.items() if each and each.finished > each.committed}

    def _on_answer(self, sent: list[tuple[_Progress, int]], _offsets: object, answer: object) -> None:
        self._commits_in_flight -= 1
        if not isinstance(answer, Exception):
            for progress, position in sent:
                progress.committed = max(progress.committed, position)
        elif not isinstance(answer, PASSING_ERRORS):
            self._failure = answer
