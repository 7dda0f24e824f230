"""Reads a topic as a member of a consumer group."""

import logging
import time
from collections import deque
from collections.abc import Collection, Iterator, Mapping

from kafka import ConsumerRebalanceListener, KafkaConsumer, TopicPartition

from streamforest.errors import BrokerError, InputError
from streamforest.records.batch import Batch
from streamforest.runtime.kafka.failures import trying_to
from streamforest.runtime.kafka.offsets import PASSING_ERRORS, Offsets
from streamforest.runtime.kafka.reader import PIECE_BYTES, PIECE_RECORDS, Piece, join_pieces
from streamforest.runtime.kafka.seams import BulkReceiver

IDLE_SECONDS = 0.1
COMMIT_SECONDS = 0.5
COMMIT_TIMEOUT_SECONDS = 10
# The client throws away a join that finishes between two polls, so polls are long while the group rebalances.
_JOIN_SECONDS = 1.0
# The client answers a rebalance only when polled, so it is polled this often even while a backlog needs no fetch.
_CHECK_IN_SECONDS = 1.0
_COMMIT_RETRY_SECONDS = 0.01

_log = logging.getLogger(__name__)


class KafkaSource(ConsumerRebalanceListener):  # type: ignore[misc]
    """For one thread only, except that any may call `lag`."""

    def __init__(self, consumer: KafkaConsumer, topic: str) -> None:
        self._consumer, self._topic = consumer, topic
        self._receiver = BulkReceiver(consumer)
        self._offsets = Offsets(consumer, topic)
        self._backlog: deque[tuple[int, Iterator[Piece]]] = deque()  # Fetched, and not yet handed out.
        self._damage: InputError | None = None
        self._rebalancing = True
        self._last_poll_time = time.monotonic()
        consumer.subscribe([topic], listener=self)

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
        return join_pieces(self._topic, pieces)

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
