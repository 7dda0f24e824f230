"""Copying the input's rows to `<name>.regrouped`, each to the partition of its entity.

Every replica has this thread, and the group `<name>.regroup` gives all input partitions to one of them. A single
writer can keep the rows in order of time, which buckets need. An offset is committed once the blocks before it are
acknowledged, so after a crash some rows are written again. `Repeats` drops those.
"""

import hashlib
import logging
import math
import time
from collections import Counter, deque
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import replace
from threading import Event, Thread

import msgspec
import numpy as np

from streamforest.errors import PassingError
from streamforest.job import Job
from streamforest.online.ordering import Ordering, Released
from streamforest.online.regrouping.blocks import BLOCK_KEY, BlockWriter
from streamforest.online.regrouping.routing import note_origins, route
from streamforest.online.rows import Rows
from streamforest.records.batch import Batch, DeadLetter
from streamforest.records.decode import Decoder
from streamforest.remote.schema_registry import Registry
from streamforest.runtime.kafka.connection import Cluster
from streamforest.runtime.kafka.monitor import Monitor, TopicChanged
from streamforest.runtime.kafka.sink import KafkaReceipt
from streamforest.runtime.kafka.source import Commit
from streamforest.runtime.kafka.topics import MissingTopicError, Topic
from streamforest.runtime.kafka.wire.reader import join_pieces
from streamforest.runtime.kafka.wire.writer import MAX_OVERHEAD_BYTES
from streamforest.runtime.replica.handover import find_first_starts
from streamforest.runtime.replica.heartbeat import TRUSTED_SECONDS, Heartbeat

_BEAT_SECONDS = 0.5  # Between commits, and between looks at them.
_LEAP_SHARE = 1 / 4  # Of the grace. A batch that moves the time on by less makes no record late.
_LEAP_SECONDS = 0.5  # After a leap, for the writes that its producer still has on their way.
_MESSAGE_SHARE = 3 / 4  # Of the topic's limit, for the blocks of one record batch.
_WAIT_SECONDS = 0.1  # Between looks at whether the replica has stopped.
_RETRY_SECONDS = 1
_CLOSE_SECONDS = 4  # For the last blocks and the last commit. Without them, some rows are only written twice.

# Is given the dead letters, and the counts of `Columns`.
Observer = Callable[[list[DeadLetter], Counter[str]], None]

log = logging.getLogger(__name__)


class _Note(msgspec.Struct, omit_defaults=True):
    """The metadata of a commit. Partition 0 is in every commit, so it has the latest."""

    topic_id: str | None = None
    cut: str = ""  # Where the log was last found truncated. Offsets after that place may have been used before.
    beat: int = 0  # It changes while all of the input is regrouped.
    day_first: bool | None = None

    @classmethod
    def of(cls, commit: Commit | None) -> "_Note":
        try:
            return msgspec.json.decode(commit.metadata if commit else "", type=cls)
        except msgspec.DecodeError:  # An operator's commit.
            return cls()


class _Abandoned(Exception):
    """The replica has stopped, and waits no longer."""


class Regrouper:
    """Other threads may use its public attributes and methods."""

    def __init__(self, job: Job, cluster: Cluster, topic: Topic, observe: Observer) -> None:
        self.topic = topic
        self.source = cluster.open_regrouping_source(topic)
        self.monitor = Monitor(cluster, job.regrouping_group, self.source.offsets, topic)
        self.heartbeat = Heartbeat()
        self.awaits_registry = False
        self.turned_at = time.monotonic()
        self._polled_at = time.monotonic()
        self.committed_at = time.monotonic()  # Or when there last was nothing to commit.
        self._job = job
        self._cluster = cluster
        self._observe = observe
        self._registry = Registry(job.input.schema_registry) if job.input.schema_registry else None
        self._decoder = Decoder(job)
        self._ordering = Ordering()
        self._batch_bytes = int(cluster.input.max_message_bytes * _MESSAGE_SHARE)
        self._writer = BlockWriter(job, self._batch_bytes)
        self._note = _Note()
        self._receipts: list[KafkaReceipt] = []
        self._read_to: dict[int, int] = {}
        self._sent_to: dict[int, int] = {}
        self._emptied_at: dict[int, float] = {}  # When each partition was last known to have nothing more.
        self._commit: tuple[Future[bool], dict[int, int]] | None = None  # That is under way, and its offsets.
        self._next_beat_at = 0.0
        self._newest = -math.inf  # Of the rows' times.
        self._leapt_at = -math.inf
        self._failure: BaseException | None = None
        self._closed = Event()
        self._deadline = math.inf
        self._thread = Thread(target=self._run, name="regroup", daemon=True)
        self._thread.start()

    def raise_if_failed(self) -> None:
        if self._failure:
            raise self._failure

    def close(self) -> None:
        self._deadline = min(self._deadline, time.monotonic() + _CLOSE_SECONDS)
        self._closed.set()
        self._thread.join(max(self._deadline - time.monotonic(), 0) + _WAIT_SECONDS)
        self.monitor.close()

    def _run(self) -> None:
        try:
            while not self._closed.is_set():
                self._turn()
            if self.source.is_settled and self._sent_to:
                self._commit_and_wait()
        except _Abandoned:
            pass
        except BaseException as error:
            self._failure = error

    def _turn(self) -> None:
        self.turned_at = self._polled_at = time.monotonic()
        self.monitor.raise_if_changed()
        source = self.source
        batch = source.skip_poll() if self._ordering.has_due else source.poll(self._ordering.ample)
        if not source.is_settled:
            self._settle()
            return
        if self._sent_to:
            self._check_for_truncation(batch)
            self._regroup(self._add_schemas(batch))
        if time.monotonic() >= self._next_beat_at:
            self._next_beat_at = time.monotonic() + _BEAT_SECONDS
            self._start_commit()
            self._listen()

    def _settle(self) -> None:
        self._await_receipts()
        self._commit = None
        if self.source.is_rebalancing:
            return
        try:
            self._take_partitions()
        except PassingError as error:
            log.warning("%s; trying again", error)

    def _take_partitions(self) -> None:
        """In a partition that it has kept it goes on where it was, which leaves no gap whatever others have done."""
        held = self.source.offsets.held
        new = [number for number, progress in held.items() if progress is None]
        bounds = self.source.find_bounds(new)
        commits = self.source.read_commits(new)
        if new:
            self._raise_if_recreated()
        starts = {number: each.first for number, each in bounds.items()}
        if new and not any(commits.values()) and not self._cluster.has_regrouped():
            starts = find_first_starts(self._job, self._cluster, self.topic, bounds)
        for number, commit in commits.items():
            # A replica that had not yet noticed may have committed an offset of a topic that was deleted.
            if commit and not self.topic.has_other_id(_Note.of(commit).topic_id):
                starts[number] = commit.offset

        for number in self._sent_to.keys() - (held.keys() - starts.keys()):
            self._ordering.drop(number)
            del self._sent_to[number], self._read_to[number]
        for number, start in starts.items():
            self.source.start_at(number, start, bounds[number].end)
        self._sent_to |= starts
        self._read_to |= starts
        self._emptied_at = dict.fromkeys(held, -math.inf)
        if 0 in commits:
            self._note = msgspec.structs.replace(_Note.of(commits[0]), topic_id=self.topic.id)
            self._decoder.day_first = self._note.day_first
            log.info("this replica regroups %s", self.topic.name)
        self.source.is_settled = True
        if not all(commits.values()):  # Or else the next replica might choose other starts.
            self._commit_and_wait()

    def _check_for_truncation(self, batch: Batch) -> None:
        """Offsets that come again hold other records, which must not be taken for repeats."""
        if any(self._read_to[number] == 0 for number in batch.positions):  # Such a partition cannot be seen to go back.
            self._raise_if_recreated()
        for number, position in batch.positions.items():
            first = batch.offsets[batch.partitions == number].min(initial=position)
            if first < self._read_to[number]:
                self._raise_if_recreated()
                self._release_all()
                self._note.cut = f"{number}/{self._read_to[number]}"
            self._read_to[number] = position

    def _raise_if_recreated(self) -> None:
        """The monitor tells only seconds later. Rows written meanwhile, as if of the old topic, would count twice."""
        while True:
            try:
                is_recreated = self._cluster.is_recreated(self.topic)
                break
            except (PassingError, MissingTopicError):
                self._pause()
        if is_recreated:
            raise TopicChanged(f"the topic {self.topic.name} has been deleted and created again")

    def _pause(self) -> None:
        """Before trying again."""
        self.turned_at = time.monotonic()
        if self._closed.wait(_RETRY_SECONDS):
            raise _Abandoned

    def _release_all(self) -> None:
        self._leapt_at = -math.inf
        self._regroup(join_pieces(self.topic.name, []))
        while self._ordering.has_due:
            self._regroup(join_pieces(self.topic.name, []))

    def _add_schemas(self, batch: Batch) -> Batch:
        if self._registry is None:
            return batch
        while not self._registry.resolve(batch):
            self.awaits_registry = True
            self._pause()
        self.awaits_registry = False
        return replace(batch, schemas=self._registry.schemas)

    def _regroup(self, batch: Batch) -> None:
        columns = self._decoder.decode(batch)
        rows = note_origins(Rows.of(batch, columns), batch, columns.rows)
        if self._awaits_other_writes(batch, rows):
            batch = replace(batch, behind=list(self._sent_to))
        released = self._ordering.take(batch, rows, columns.dead_letters, time.time())
        self._send(released)
        self._observe(released.dead_letters, columns.counts)
        self._sent_to |= released.positions
        self.source.offsets.note_processed(released.positions)
        emptied = {*batch.idle, *batch.positions}.difference(batch.behind, self._ordering.partitions)
        self._emptied_at |= dict.fromkeys(emptied, self._polled_at)

    def _awaits_other_writes(self, batch: Batch, rows: Rows) -> bool:
        """When history is loaded under a running job, a write that is a moment later may be hours earlier."""
        now = time.monotonic()
        newest = min(float(np.fmax.reduce(rows.times, initial=self._newest)), time.time())
        if self._job.every and not batch.behind and newest > self._newest + _LEAP_SHARE * self._job.grace_seconds:
            self._leapt_at = now
        self._newest = newest
        return now < self._leapt_at + _LEAP_SECONDS

    def _send(self, released: Released) -> None:
        """A partition has one record batch on its way at most. If a second got past one that failed, rows were lost."""
        sink = self._cluster.sink
        regrouped = self._cluster.input
        queues = {}
        if released.rows:
            blocks = self._writer.write(route(self._job, released.rows, regrouped.partitions), self._find_stream())
            queues = {partition: deque(own) for partition, own in blocks.items()}
        while any(queues.values()):
            self._await_receipts()
            for partition, queue in queues.items():
                taken = _take_batch(queue, self._batch_bytes)
                if taken:
                    self._receipts.append(sink.write(regrouped, partition, [BLOCK_KEY] * len(taken), taken))
        if released.dead_letters:
            self._receipts.append(sink.send_dead_letters(released.dead_letters))

    def _find_stream(self) -> int:
        identity = msgspec.json.encode([self.topic.name, self.topic.id, self._note.cut])
        return int.from_bytes(hashlib.blake2b(identity, digest_size=7).digest())

    def _await_receipts(self) -> None:
        while self._receipts:
            if self._receipts[0].acknowledged(_WAIT_SECONDS):
                del self._receipts[0]
            else:
                self._keep_waiting()

    def _keep_waiting(self) -> None:
        self.turned_at = time.monotonic()
        if self.turned_at > self._deadline:
            raise _Abandoned

    def _start_commit(self) -> None:
        if not self._finish_commit():
            return
        if not self._sent_to:
            self.committed_at = time.monotonic()
            return
        self._await_receipts()
        if min(self._emptied_at.values()) > time.monotonic() - TRUSTED_SECONDS:
            self._note.beat += 1
        self._note.day_first = self._decoder.day_first
        metadata = msgspec.json.encode(self._note).decode()
        positions = dict(self._sent_to)
        self.source.offsets.finish(positions)
        commits = {number: Commit(position, metadata) for number, position in positions.items()}
        self._commit = self.source.send_commit(commits), positions

    def _finish_commit(self) -> bool:
        """Gives False while the last one has no answer."""
        if self._commit is None:
            return True
        is_accepted, positions = self._commit
        if not is_accepted.done():
            return False
        if is_accepted.result():
            self.source.offsets.note_commit(positions)
            self.committed_at = time.monotonic()
        self._commit = None
        return True

    def _commit_and_wait(self) -> None:
        self._commit = None
        self._start_commit()
        while not self._finish_commit():
            self.source.check_in(_WAIT_SECONDS / 10)
            self._keep_waiting()

    def _listen(self) -> None:
        """The broker takes commits only from the group's present member, so one that was replaced gives no beat."""
        with suppress(PassingError):
            self.heartbeat.hear(_Note.of(self.source.read_commits([0])[0]).beat)


def _take_batch(blocks: deque[bytes], most_bytes: int) -> list[bytes]:
    """The first, and as many more as fit in one record batch."""
    taken: list[bytes] = []
    size = 0
    while blocks:
        size += len(BLOCK_KEY) + len(blocks[0]) + MAX_OVERHEAD_BYTES
        if taken and size > most_bytes:
            break
        taken.append(blocks.popleft())
    return taken
