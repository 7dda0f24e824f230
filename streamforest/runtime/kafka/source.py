"""Reads a topic as a member of a consumer group."""

import logging
import math
import time
from collections import deque
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace

from kafka import ConsumerRebalanceListener, KafkaConsumer, TopicPartition
from kafka.errors import KafkaError

from streamforest.errors import BrokerError, InputError
from streamforest.records.batch import Batch
from streamforest.runtime.kafka.failures import trying_to
from streamforest.runtime.kafka.offsets import PASSING_ERRORS, Offsets
from streamforest.runtime.kafka.reader import PIECE_BYTES, PIECE_RECORDS, Piece, join_pieces
from streamforest.runtime.kafka.seams import BulkReceiver
from streamforest.runtime.kafka.tail import Tail
from streamforest.runtime.kafka.topics import Topic

IDLE_SECONDS = 0.1
COMMIT_SECONDS = 0.5
COMMIT_TIMEOUT_SECONDS = 10
# The client throws away a join that finishes between two polls, so polls are long while the group rebalances.
_JOIN_SECONDS = 1.0
# The client answers a rebalance only when polled, so it is polled this often even while a backlog needs no fetch.
_CHECK_IN_SECONDS = 1.0
_COMMIT_RETRY_SECONDS = 0.01
_IDLENESS_SECONDS, _IDLENESS_TIMEOUT_MS = 3, 300

_log = logging.getLogger(__name__)


class KafkaSource(ConsumerRebalanceListener):  # type: ignore[misc]
    """For one thread only, except that any may call `lag`."""

    is_live = True

    def __init__(self, consumer: KafkaConsumer, topic: Topic, labels: Tail | None, *, watches_idleness: bool) -> None:
        self._consumer, self._topic, self._n_partitions = consumer, topic.name, topic.partitions
        self.labels = labels
        self._idleness_due = time.monotonic() if watches_idleness else math.inf
        self._busy: set[int] = set()  # Since idleness was last checked.
        self._receiver = BulkReceiver(consumer)
        self._offsets = Offsets(consumer, topic.name)
        self._backlog: deque[tuple[int, Iterator[Piece]]] = deque()  # Fetched, and not yet handed out.
        self._damage: InputError | None = None
        self._rebalancing = True
        self._last_poll_time = time.monotonic()
        consumer.subscribe([topic.name], listener=self)

    def poll(self) -> Batch:
        with trying_to(f"read the topic {self._topic}"):
            self._commit_if_due(COMMIT_SECONDS)
            if not self._backlog and not self._damage:
                self._poll_client(IDLE_SECONDS)
            elif self._rebalancing or time.monotonic() > self._last_poll_time + _CHECK_IN_SECONDS:
                self._check_in(0)
        pieces = [] if self._rebalancing else self._take_pieces()
        if self._damage and not pieces:
            raise self._damage
        batch = join_pieces(self._topic, pieces)
        self._busy.update(batch.positions)
        labels = self.labels.poll() if self.labels and not self._rebalancing else None
        return replace(batch, n_partitions=self._n_partitions, labels=labels, idle=self._find_idle())

    def commit(self, positions: Mapping[int, int], *, wait: bool) -> None:
        """Partitions that have gone to another member are left out: that member repeats their last records."""
        self._offsets.finish(positions)
        deadline = time.monotonic() + COMMIT_TIMEOUT_SECONDS
        with trying_to("commit offsets"):
            self._commit_if_due(0 if wait else COMMIT_SECONDS)
            while wait and not self._offsets.all_committed():
                if time.monotonic() > deadline:
                    raise BrokerError(f"could not commit offsets within {COMMIT_TIMEOUT_SECONDS} s")
                self._check_in(_COMMIT_RETRY_SECONDS)
                self._commit_if_due(_COMMIT_RETRY_SECONDS)

    def lag(self) -> Mapping[int, int | None]:
        return self._offsets.lag()

    def on_partitions_revoked(self, _revoked: Collection[TopicPartition]) -> None:
        """Every rebalance starts by revoking all partitions. A commit still goes out ahead of the request to rejoin."""
        self._offsets.commit()
        self._rebalancing = True
        self._receiver.insist_on_joining()

    def on_partitions_lost(self, _lost: Collection[TopicPartition]) -> None:
        self._hold(())
        self._rebalancing = True

    def on_partitions_assigned(self, assigned: Collection[TopicPartition]) -> None:
        self._hold({each.partition for each in assigned})
        self._rebalancing = False

    def _find_idle(self) -> list[int]:
        """No record arriving is not proof of an empty partition, since the broker may be away. So it is asked."""
        if time.monotonic() < self._idleness_due or self._rebalancing or self._backlog:
            return []
        quiet = [each for each in self._consumer.assignment() if each.partition not in self._busy]
        self._idleness_due, self._busy = time.monotonic() + _IDLENESS_SECONDS, set()
        try:
            ends = self._consumer.end_offsets(quiet, _IDLENESS_TIMEOUT_MS) if quiet else {}
            return [
                each.partition
                for each, end in ends.items()
                if self._consumer.position(each, _IDLENESS_TIMEOUT_MS) == end
            ]
        except KafkaError:
            return []

    def _hold(self, partitions: Collection[int]) -> None:
        self._offsets.hold(partitions)
        self._backlog = deque(entry for entry in self._backlog if entry[0] in partitions)

    def _commit_if_due(self, interval: float) -> None:
        if not self._rebalancing:
            self._offsets.commit_if_due(interval)

    def _check_in(self, seconds: float) -> None:
        """Let the client attend to the group and to answered commits, without fetching more."""
        paused = self._consumer.assignment() - self._consumer.paused()
        self._consumer.pause(*paused)
        try:
            self._poll_client(seconds)
        finally:
            self._consumer.resume(*(paused & self._consumer.assignment()))

    def _poll_client(self, seconds: float) -> None:
        try:
            if not self._rebalancing:
                self._fetch(seconds)
            if self._rebalancing:
                self._fetch(_JOIN_SECONDS)
        except PASSING_ERRORS as error:
            _log.info("Polling %s failed with %s, and will be tried again", self._topic, type(error).__name__)
            time.sleep(IDLE_SECONDS)
        except InputError as error:
            self._damage = error
        self._last_poll_time = time.monotonic()

    def _fetch(self, seconds: float) -> None:
        behind = False
        for topic_partition, fetches in self._consumer.poll(1000 * seconds).items():
            end = self._consumer.highwater(topic_partition) or 0
            for fetch in fetches:
                if self._offsets.note_fetch(fetch, end) or fetch.damaged:
                    self._backlog.append((fetch.partition, fetch.pieces()))
                behind |= fetch.next_offset < end
        if behind:
            self._receiver.prefetch()

    def _take_pieces(self) -> list[Piece]:
        """Pieces until their sum is half the size of a whole one. Damage is kept for when those before it are out."""
        pieces: list[Piece] = []
        size = records = 0
        while self._backlog and not self._damage and size < PIECE_BYTES // 2 and records < PIECE_RECORDS:
            try:
                piece = next(self._backlog[0][1])
            except StopIteration:
                self._backlog.popleft()
            except InputError as error:
                self._damage = error
            else:
                pieces.append(piece)
                size, records = size + piece.end - piece.start, records + piece.records
        return pieces
