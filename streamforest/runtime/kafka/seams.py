"""Everything that touches kafka-python's private parts, so that a new release means reviewing only this file.

There are two seams. On the way in, `poll` hands over each partition's fetched bytes whole. On the way out, finished
record batches join the producer's queues. Connections, security, groups, retries and sequences stay the client's.
"""

import ssl
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from operator import attrgetter
from typing import Any, NamedTuple

import kafka
from kafka import KafkaConsumer, KafkaProducer, TopicPartition
from kafka.errors import KafkaConnectionError, KafkaTimeoutError
from kafka.future import Future
from kafka.net.compat import KafkaNetClient
from kafka.producer.future import FutureRecordMetadata
from kafka.producer.producer_batch import ProducerBatch
from kafka.protocol.frame import KafkaBytes

from streamforest.errors import StreamforestError
from streamforest.runtime.kafka.failures import explain_login_failure, explain_transport_failure
from streamforest.runtime.kafka.wire.index import AbortedTransaction
from streamforest.runtime.kafka.wire.reader import Fetch
from streamforest.runtime.kafka.wire.writer import RecordBatch

TESTED_VERSIONS = ("3.0.13",)
_UNANSWERED = "the connection was closed or not answered; the broker may want TLS, a client certificate or SASL"
_BROKEN_LOGIN = "the login was broken off; see that kafka.security_protocol is that of the broker's port"
_RECHECK_MS = 20  # The shortest sleep where there is nothing to wait on, so that no thread spins.
_REVISIT_SECONDS = 1.0  # One broker that does not answer keeps the others from being asked for this long.
_COORDINATOR_CHECK_SECONDS = 0.1  # Between looks at whether the connection to it has been lost.
_SMALL_READ_BYTES = 16_384  # The longest TLS record.

# Upper bounds on what a produce request adds to its record batches, apart from the names of the client and topics.
_REQUEST_FRAMING_BYTES = 32
_TOPIC_FRAMING_BYTES = 24
BATCH_FRAMING_BYTES = 12


def check_version() -> None:
    if kafka.__version__ not in TESTED_VERSIONS:
        raise _unsupported(f"kafka-python {kafka.__version__} is not a tested release")


def _require(owner: object, *paths: str) -> None:
    """Replacing an attribute that has been renamed would otherwise do nothing, silently."""
    for path in paths:
        try:
            attrgetter(path)(owner)
        except AttributeError:
            raise _unsupported(f"kafka-python's {type(owner).__name__} has no {path}") from None


def _unsupported(problem: str) -> StreamforestError:
    return StreamforestError(f"{problem}: install kafka-python=={TESTED_VERSIONS[-1]}")


class NetworkClient(KafkaNetClient):  # type: ignore[misc]
    """What every client takes as its `kafka_client` setting. It reads in bulk, and notes why connecting fails."""

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        _require(self, "_manager._build_transport", "_manager._connect", "cluster.config")
        self.cluster.config["allow_auto_create_topics"] = False  # The setting of this name never gets here.
        self._transport_failure: str | None = None
        self._login_failure: str | None = None
        self._manager._build_transport = partial(self._build_bulk_transport, self._manager._build_transport)
        self._manager._connect = partial(self._connect_noting_logins, self._manager._connect)

    def explain_refusal(self) -> str | None:
        """Why it could not connect, if a broker was there. A failed start itself says only that it timed out."""
        return self._login_failure or self._transport_failure

    async def _build_bulk_transport(self, build: Any, *arguments: Any, **options: Any) -> Any:
        try:
            transport = await build(*arguments, **options)
        except (KafkaConnectionError, OSError) as error:
            # The last attempt may only have run out of time, so an earlier cause stands.
            cause = explain_transport_failure(error.__context__ or error)
            self._transport_failure = cause or self._transport_failure
            raise
        self._transport_failure = _UNANSWERED
        transport._sock_recv = partial(_receive, transport)
        return transport

    async def _connect_noting_logins(self, connect: Any, node: Any, connection: Any, **options: Any) -> None:
        connection._sasl_authenticate = partial(self._log_in, connection._sasl_authenticate)
        await connect(node, connection, **options)

    async def _log_in(self, authenticate: Any, *arguments: Any) -> None:
        try:
            await authenticate(*arguments)
        except Exception as error:
            self._transport_failure = _BROKEN_LOGIN
            self._login_failure = explain_login_failure(error) or self._login_failure
            raise
        self._login_failure = None


def _receive(transport: Any) -> tuple[bytes, Exception | None]:
    """Read a long response straight into the parser's frame. The stock method reads 4 KiB at a time and copies thrice.

    Only the start and the last byte of a frame are returned, which is enough for the parser to open and close it.
    """
    socket = transport._sock
    frame = transport._protocol.parser._rbuffer
    if frame is not None:
        frame.__class__ = _Frame
    try:
        while frame is not None and frame.tell() < len(frame) - 1:
            size = socket.recv_into(memoryview(frame)[frame.tell() : -1])
            if not size:
                break
            frame.seek(frame.tell() + size)
        # No TLS record is longer than this, so none stays half read where the selector cannot see it.
        data = socket.recv(_SMALL_READ_BYTES)
    except (BlockingIOError, InterruptedError, ssl.SSLWantReadError, ssl.SSLWantWriteError):
        return b"", None
    except OSError as error:
        return b"", KafkaConnectionError(error)
    if not data:
        return b"", KafkaConnectionError("socket disconnected")
    return data, None


class _Frame(KafkaBytes):  # type: ignore[misc]
    def read(self, nbytes: int | None = None) -> Any:
        """The stock method copies a whole response twice, only for its decoder to take a view of it."""
        return memoryview(self)[self.tell() :] if nbytes is None else super().read(nbytes)


class BulkReceiver:
    """Makes a consumer's `poll` give one `Fetch` for each partition, in place of records."""

    def __init__(self, consumer: KafkaConsumer) -> None:
        _require(
            consumer, "_subscription.position", "_coordinator.request_rejoin", "_manager.wait_for", "_manager.cluster"
        )
        _require(consumer, "_fetcher.PartitionRecords", "_fetcher.fetch_records", "_fetcher.fetched_records")
        _require(consumer, "_fetcher._completed_fetches", "_fetcher._fetch_futures", "_fetcher._send_fetches_async")
        _require(consumer, "_manager._conns", "_coordinator.ensure_coordinator_ready", "_coordinator.coordinator_id")
        self._consumer = consumer
        self._fetcher = consumer._fetcher
        self._manager = consumer._manager
        self._fetcher.PartitionRecords = partial(_WholeFetch, consumer._subscription.position)
        self._fetcher.fetch_records = self._fetch_records
        coordinator = consumer._coordinator
        coordinator.ensure_coordinator_ready = partial(self._find_coordinator, coordinator.ensure_coordinator_ready)
        self._coordinator_checked_at = 0.0
        self._requests: list[Future] = []  # That were under way after the last visit to the I/O thread.
        self._visited_at = 0.0

    def prefetch(self) -> None:
        """Ask for the next records now, so that they arrive while the last ones are being processed."""
        self._manager.run(self._fetch_and_wait, 0)

    def count_partitions(self, topic: str) -> int:
        """As last heard, without asking."""
        return len(self._manager.cluster.partitions_for_topic(topic) or ())

    def is_throttled(self) -> bool:
        """Whether a broker has told this client to wait, because its quota is spent."""
        now = time.monotonic()
        return any(connection._throttle_time > now for connection in list(self._manager._conns.values()))

    def read_commits(self, partitions: list[TopicPartition], timeout_ms: int) -> Any:
        """In one request, where `committed` makes one for each."""
        return self._consumer._coordinator.fetch_committed_offsets(partitions, timeout_ms)

    def insist_on_joining(self) -> None:
        """A join that a change of metadata began is otherwise never finished if one poll ends before it does."""
        self._consumer._coordinator.request_rejoin()

    def _find_coordinator(self, ensure_ready: Callable[[float | None], bool], timeout_ms: float | None = None) -> bool:
        """The stock method makes each poll wait for the I/O thread, even while the group's coordinator is known."""
        now = time.monotonic()
        is_known = self._consumer._coordinator.coordinator_id is not None
        if is_known and now < self._coordinator_checked_at + _COORDINATOR_CHECK_SECONDS:
            return True
        self._coordinator_checked_at = now
        return ensure_ready(timeout_ms)

    def _fetch_records(self, max_records: int, update_offsets: bool, timeout_ms: float) -> tuple[Any, bool]:
        """The stock method sleeps through its whole timeout if a response arrives just as it starts to wait."""
        fetches, _ = self._fetcher.fetched_records(max_records, update_offsets)
        if not fetches and (timeout_ms > 0 or not self._awaits_answers()):
            self._manager.run(self._fetch_and_wait, timeout_ms)
            fetches, _ = self._fetcher.fetched_records(max_records, update_offsets)
        return fetches, False

    def _awaits_answers(self) -> bool:
        """Whether there is no point in a visit to the I/O thread, which would hold up the main loop's records."""
        if not self._requests or time.monotonic() > self._visited_at + _REVISIT_SECONDS:
            return False
        return not any(request.is_done for request in self._requests)

    async def _fetch_and_wait(self, timeout_ms: float) -> None:
        """Runs on the I/O thread, where no response can slip in between the look and the wait."""
        self._requests = []
        if self._fetcher._completed_fetches:
            return
        await self._fetcher._send_fetches_async()
        requests = self._requests = list(self._fetcher._fetch_futures)
        self._visited_at = time.monotonic()
        if timeout_ms <= 0:
            return
        answered = Future()
        for request in requests:
            request.add_both(lambda _: answered.is_done or answered.success(None))
        with suppress(KafkaTimeoutError):
            await self._manager.wait_for(answered, timeout_ms if requests else min(timeout_ms, _RECHECK_MS))


class EndOfPartition(NamedTuple):
    """A broker's answer that a partition holds nothing from this offset on, not even in an open transaction."""

    offset: int
    heard_at: float  # By the monotonic clock.


class EndListener:
    """Hears in a consumer's fetch responses which partitions it has read to their ends. It sends no request."""

    def __init__(self, consumer: KafkaConsumer) -> None:
        _require(consumer, "_fetcher._handle_fetch_response")
        self.ends: dict[int, EndOfPartition] = {}  # Replaced, never changed, since the I/O thread does it.
        self.stable_offsets: dict[int, int] = {}  # Where each partition's first open transaction, or else its end, is.
        self._high_watermarks: dict[int, int | None] = {}
        self._handle_response = consumer._fetcher._handle_fetch_response
        consumer._fetcher._handle_fetch_response = self._hear

    def _hear(self, node_id: int, fetch_offsets: dict[TopicPartition, int], sent_at: float, response: Any) -> None:
        self._handle_response(node_id, fetch_offsets, sent_at, response)
        is_throttled = response.throttle_time_ms and not response.responses
        if response.error_code or is_throttled:
            return
        # A response leaves out the partitions that have no records, no error, and the same high watermark as before.
        for topic in response.responses:
            for each in topic.partitions:
                self._high_watermarks[each.partition_index] = None if each.error_code else each.high_watermark
                if not each.error_code:
                    self.stable_offsets[each.partition_index] = each.last_stable_offset
        ends = dict(self.ends)
        now = time.monotonic()
        for (_, partition), offset in fetch_offsets.items():
            if offset == self._high_watermarks.get(partition):
                ends[partition] = EndOfPartition(offset, now)
            else:
                ends.pop(partition, None)
        self.ends = ends


class _WholeFetch:
    """Stands in for `Fetcher.PartitionRecords`, which moves the consumer's position as records are taken from it."""

    def __init__(
        self,
        position_of: Callable[[TopicPartition], Any],
        offset: int,
        topic_partition: TopicPartition,
        records: Any,
        *,
        aborted_transactions: Any,
        on_drain: Callable[["_WholeFetch"], None],
        **_: Any,
    ) -> None:
        aborted = [AbortedTransaction(each.first_offset, each.producer_id) for each in aborted_transactions or ()]
        self._fetch = Fetch(topic_partition.topic, topic_partition.partition, offset, records._buffer, aborted)
        if not records.has_next():  # The client is about to raise a vaguer error.
            self._fetch.raise_if_damaged()
        self._on_drain = on_drain
        self._drained = False
        self.topic_partition = topic_partition
        self.bytes_read = records.size_in_bytes()
        self.next_fetch_offset = offset
        self.leader_epoch = position_of(topic_partition).leader_epoch

    def __bool__(self) -> bool:
        return not self._drained

    def take(self, _max_records: int) -> list[Fetch]:
        self.next_fetch_offset = self._fetch.next_offset
        if self._fetch.leader_epoch is not None:
            self.leader_epoch = self._fetch.leader_epoch
        self.drain()
        return [self._fetch]

    def drain(self) -> None:
        self._drained = True
        self._on_drain(self)


def room_for_batches(max_request_size: int, client_id: str, topics: Iterable[str]) -> int:
    """What to give a producer as its `max_request_size`, since it counts only the batches of a request."""
    topics_bytes = sum(_TOPIC_FRAMING_BYTES + len(topic) for topic in topics)
    return max_request_size - _REQUEST_FRAMING_BYTES - len(client_id.encode()) - topics_bytes


class BulkSender:
    """Queues finished record batches in a producer."""

    def __init__(self, producer: KafkaProducer) -> None:
        _require(producer, "_accumulator._tp_lock", "_accumulator._batches", "_accumulator._incomplete")
        _require(producer, "_sender._can_split", "_sender._client.connection_delay", "_sender.force_close")
        self._producer = producer
        self._accumulator = producer._accumulator
        self._sender = producer._sender
        # After a split, a batch's one future would cover only the first part.
        self._sender._can_split = lambda *_: False
        # The sender takes these seconds for milliseconds, and so spins while a broker is busy or away.
        seconds = self._sender._client.connection_delay
        self._sender._client.connection_delay = lambda node: max(1000 * seconds(node), _RECHECK_MS)

    def enqueue(self, batches: list[tuple[TopicPartition, RecordBatch]]) -> list[FutureRecordMetadata]:
        """One future for each batch. A batch's own `produce_future` would not do: it succeeds even on failure."""
        futures = []
        for topic_partition, batch in batches:
            queued = ProducerBatch(topic_partition, _FinishedRecords(batch))
            # As for the batch's first record, whose time, checksum and sizes nobody asks for.
            futures.append(FutureRecordMetadata(queued.produce_future, 0, -1, None, -1, -1, -1))
            with self._accumulator._tp_lock(topic_partition):
                self._accumulator._batches[topic_partition].append(queued)
                self._accumulator._incomplete.add(queued)
        if futures:
            self._sender.wakeup()
        return futures

    def close(self, timeout: float) -> None:
        """Fail whatever is still queued. The stock `close` waits for it, and stays open if that times out."""
        self._sender.force_close()
        self._sender.join(timeout)
        with suppress(KafkaTimeoutError):
            self._producer.close(timeout=0)


class _FinishedRecords:
    """Stands in for the `MemoryRecordsBuilder` of a `ProducerBatch`."""

    def __init__(self, batch: RecordBatch) -> None:
        self._batch = batch
        self.producer_id = self.producer_epoch = self.base_sequence = -1

    def set_producer_state(self, producer_id: int, epoch: int, base_sequence: int, _transactional: bool) -> None:
        """Called once, before the first attempt, so that a retry resends the very same bytes."""
        self.producer_id = producer_id
        self.producer_epoch = epoch
        self.base_sequence = base_sequence
        self._batch.seal(producer_id, epoch, base_sequence)

    def buffer(self) -> bytearray:
        return self._batch.data

    def size_in_bytes(self) -> int:
        """Its share of a request."""
        return len(self._batch.data) + BATCH_FRAMING_BYTES

    def next_offset(self) -> int:
        return self._batch.records

    def is_full(self) -> bool:
        return True

    def close(self) -> None:
        """The batch was finished before it was queued."""
