"""One of a job's replicas, as the loop's source and sink."""

import logging
import math
import time
from collections.abc import Collection, Mapping
from contextlib import closing
from dataclasses import replace
from threading import Event as Flag
from typing import NamedTuple

from streamforest.errors import BrokerError, PassingError
from streamforest.online.pipeline import LEADING_PARTITION
from streamforest.online.processor import Processor
from streamforest.online.results import Outcome
from streamforest.records.batch import Batch
from streamforest.records.converters import require_readable
from streamforest.remote.schema_registry import Registry
from streamforest.runtime.kafka.chunks import ChunkStore
from streamforest.runtime.kafka.connection import Cluster
from streamforest.runtime.kafka.monitor import Lag, Monitor
from streamforest.runtime.kafka.source import IDLE_SECONDS
from streamforest.runtime.kafka.verdicts import decode_verdicts
from streamforest.runtime.kafka.wire.reader import join_pieces
from streamforest.runtime.ports import Receipt
from streamforest.runtime.replica.checkpoints import Checkpoints
from streamforest.runtime.replica.holding import find_unsent
from streamforest.runtime.replica.key_check import KeyCheck
from streamforest.runtime.replica.rebuilds import RebuildThread
from streamforest.runtime.replica.recovery import Recovery
from streamforest.runtime.replica.regrouper import Regrouper
from streamforest.runtime.replica.sharing import TRAINER_PARTITION, Sharing
from streamforest.runtime.replica.state_topic import SHARED_PARTITION, Name, TopicIdentity

_DEAD_SECONDS = 300  # Of the loop not turning at all. Long, since a restart repeats all that was not committed.
_BLOCKED_SECONDS = 30  # Of waiting for Kafka. A change of leader takes less.
_REGISTRY_RETRY_SECONDS = 1
_FINAL_REBUILD_SHARE = 1 / 4  # Of the time that is left to stop in, which a rebuild under way may take.
_LABEL_PATIENCE_SECONDS = 5  # Records wait this long for a label topic that gives nothing.
_FINAL_POLL_SECONDS = 0.005
_CHECK_IN_SECONDS = 2  # With the group, while state loads. Most loads end sooner, and no rebalance breaks them off.

log = logging.getLogger(__name__)


class Blocked(NamedTuple):
    """What keeps a replica from its work. The names are those of the metric's `cause` label."""

    recovery: bool = False
    registry: bool = False
    broker: bool = False
    results: bool = False
    checkpoint: bool = False
    input_topic: bool = False
    label_topic: bool = False
    state_topic: bool = False
    models_topic: bool = False
    regrouped_topic: bool = False
    regrouping: bool = False


class Replica:
    is_live = True

    def __init__(
        self,
        processor: Processor,
        rebuilder: RebuildThread,
        cluster: Cluster,
        stop: Flag,
        regrouper: Regrouper | None = None,
    ) -> None:
        job = processor.job
        require_readable(job.input)
        self.regrouper = regrouper
        self.must_regroup = False  # If so it gives no more batches, and the job is to connect again.
        self.source = cluster.open_source()
        if regrouper:
            self.source.find_complete_since = regrouper.heartbeat.find_steady_since
        self.checkpoints = Checkpoints(processor, cluster, self.source)
        self.sharing = Sharing(processor, cluster, self.checkpoints, rebuilder)
        self._processor = processor
        self._cluster = cluster
        self._stop = stop
        self._labels = cluster.open_tail(cluster.labels) if cluster.labels else None
        self._verdicts = cluster.open_tail(cluster.verdicts) if cluster.verdicts else None
        self._registry = Registry(job.input.schema_registry) if job.input.schema_registry and not regrouper else None
        self._key_check: KeyCheck | None = None
        self._label_ends: dict[int, int] = {}  # As they were when partitions were last taken.
        self._labels_due_at = 0.0
        self._lost_blocks = 0
        self._lost_rows = 0.0  # An estimate.
        self._awaits_registry = False
        self._turned_at = time.monotonic()
        self._polled_at = time.monotonic()
        topics = cluster.input, cluster.labels, cluster.state, cluster.models
        self.monitor = Monitor(cluster, job.name, self.source.offsets, *topics)

    def poll(self) -> Batch | None:
        self._turned_at = self._polled_at = time.monotonic()
        self.monitor.raise_if_changed()
        if self.regrouper:
            self.regrouper.raise_if_failed()
            self._processor.awaits_regrouping = self.regrouper.heartbeat.find_steady_since() == math.inf
            self._lost_rows += (self.source.offsets.lost - self._lost_blocks) * self._processor.blocks.usual_rows
            self._lost_blocks = self.source.offsets.lost
        if self.monitor.is_regrouping_begun:
            self.must_regroup = True
            return None
        if self.source.is_settled:
            self.checkpoints.advance()
        if self.source.is_settled and self._awaits_labels():
            self.source.check_in(0)
            return replace(self._make_pause(), labels=self._read_labels(IDLE_SECONDS))
        ordering = self._processor.ordering
        if ordering.has_due:
            batch = self.source.skip_poll()
        else:
            batch = self.source.poll(ordering.ample, is_hurried=self.checkpoints.is_running)
        if not self.source.is_settled:
            self._settle()
            return self._make_pause()
        self.sharing.exchange()
        if not self._await_schemas(batch):
            return self._make_pause()
        batch = replace(batch, schemas=self._registry.schemas if self._registry else {})
        if self._key_check and (reason := self._key_check.find_reason(batch)):
            self._begin_regrouping(reason)
            return None
        self.checkpoints.relay.poll()
        if self._verdicts and (verdicts := self._verdicts.poll()):
            self._processor.pipeline.book.receive(decode_verdicts(verdicts))
        return replace(batch, labels=self._read_labels(0))

    def send(self, outcome: Outcome) -> Receipt:
        unsent = find_unsent(outcome, self.checkpoints.held, self._cluster.input.name)
        self.source.offsets.note_processed(outcome.positions)
        self.checkpoints.note_processed(outcome.positions)
        self.checkpoints.hold_events(outcome.events, outcome.notices)
        self.checkpoints.schedule.note_records(0 if outcome.timestamps is None else len(outcome.timestamps))
        receipt = self._cluster.sink.send(*unsent)
        self.checkpoints.note_sent(receipt)
        return receipt

    def commit(self, positions: Mapping[int, int]) -> None:
        self._turned_at = time.monotonic()
        self.source.offsets.finish(positions)

    def finish(self, deadline: float) -> None:
        """Store a last checkpoint, and the last model, so that the next start goes on as this one would have."""
        self._processor.pipeline.learner.finish_rebuild(patience=_FINAL_REBUILD_SHARE * (deadline - time.monotonic()))
        self.checkpoints.review_windows(is_final=True)
        while not self.checkpoints.is_clean:
            if time.monotonic() > deadline:
                raise BrokerError("could not commit in time; the last records will be read again")
            if self.source.is_settled:
                self.checkpoints.advance(is_final=True)
            else:
                self._settle()
            self.source.check_in(_FINAL_POLL_SECONDS)
        while not self.sharing.publish():
            if time.monotonic() > deadline or self._cluster.models in self.monitor.missing:
                log.warning("could not publish the last model, so the next start will not have it")
                return
            time.sleep(_FINAL_POLL_SECONDS)

    def close(self) -> None:
        self.monitor.close()

    def is_alive(self) -> bool:
        """The loop turns, if only to wait for a broker: a restart would not bring that back."""
        turned_at = min(self._turned_at, self.regrouper.turned_at) if self.regrouper else self._turned_at
        return time.monotonic() - turned_at < _DEAD_SECONDS

    def find_lags(self) -> dict[str, Lag]:
        """By the metric's `partition` label. Any thread may call it."""
        if self.regrouper is None:
            return {str(number): lag for number, lag in self.monitor.find_lags().items()}
        first = self.regrouper.monitor.find_lags()
        second = self.monitor.find_lags(self._processor.blocks.usual_rows)
        lags = {str(number): lag for number, lag in first.items()}
        return lags | {f"regrouped-{number}": lag for number, lag in second.items()}

    def count_lost(self) -> int:
        """The records that were deleted before they could be read. Any thread may call it."""
        if self.regrouper is None:
            return self.source.offsets.lost
        return (
            self.regrouper.source.offsets.lost
            + math.ceil(self._lost_rows)
            + self.source.offsets.lost
            - self._lost_blocks
        )

    def find_blocked(self) -> Blocked:
        """Any thread may call it."""
        long_ago = time.monotonic() - _BLOCKED_SECONDS
        is_reading = self.source.is_settled and not self._awaits_registry
        pending_since = self.checkpoints.pending_since
        missing = self.monitor.missing
        blocked = Blocked(
            recovery=not self.source.is_settled,
            registry=self._awaits_registry,
            broker=self.monitor.answered_at < long_ago,
            results=is_reading and self._polled_at < long_ago,
            checkpoint=is_reading and pending_since is not None and pending_since < long_ago,
            input_topic=self._cluster.input in missing,
            label_topic=self._cluster.labels in missing,
            state_topic=self._cluster.state in missing,
            models_topic=self._cluster.models in missing,
        )
        if self.regrouper is None:
            return blocked
        return blocked._replace(
            registry=self.regrouper.awaits_registry,
            input_topic=bool(self.regrouper.monitor.missing),
            regrouped_topic=self._cluster.input in missing,
            regrouping=self.regrouper.committed_at < long_ago and not self.regrouper.awaits_registry,
        )

    def _begin_regrouping(self, reason: str) -> None:
        job = self._processor.job
        log.warning("in %s, %s, so the job regroups it through %s", job.input.topic, reason, job.regrouped_topic)
        self._cluster.begin_regrouping(self._processor.pipeline.n_partitions)
        self.must_regroup = True

    def _make_pause(self) -> Batch:
        """An empty batch, which leaves the rows that wait for other partitions where they are."""
        return replace(join_pieces(self._cluster.input.name, []), is_pause=True)

    def _awaits_labels(self) -> bool:
        """Whether labels that were there at the start are still unread. A backlog must not be scored without them."""
        if not (self._labels and self._has_room_for_labels()) or time.monotonic() > self._labels_due_at:
            return False
        return any(self._labels.positions[number] < end for number, end in self._label_ends.items())

    def _has_room_for_labels(self) -> bool:
        supervisor = self._processor.pipeline.supervisor
        return bool(supervisor and supervisor.has_room)

    def _read_labels(self, seconds: float) -> Batch | None:
        if not self._labels:
            return None
        has_room = self._has_room_for_labels()
        labels = self._labels.poll(seconds) if has_room else None
        if labels or not has_room:
            self._labels_due_at = time.monotonic() + _LABEL_PATIENCE_SECONDS
        if labels:
            self.checkpoints.note_labels(labels.positions)
        return labels

    def _await_schemas(self, batch: Batch) -> bool:
        """Gives False if the job is stopped first."""
        while self._registry and not self._registry.resolve(batch):
            self._awaits_registry = True
            self._turned_at = self._polled_at = time.monotonic()
            if self._stop.wait(_REGISTRY_RETRY_SECONDS):
                return False
        self._awaits_registry = False
        return True

    def _settle(self) -> None:
        self.checkpoints.abandon()
        self.sharing.resign()
        if self.source.is_rebalancing:
            return
        try:
            self._take_partitions()
        except PassingError as error:
            if not self._stop.is_set():
                log.warning("%s; trying again", error)

    def _take_partitions(self) -> None:
        """Keep the state of partitions that nobody else has had, and load the rest."""
        source = self.source
        held = self.checkpoints.held
        n_partitions = source.count_partitions()

        # All reading comes first, so that a failure leaves nothing half done.
        commits = source.read_commits(source.offsets.held)
        if self._processor.job.needs_grouping and not (self.regrouper or self._key_check):
            has_read = any(commit and commit.offset for commit in source.read_commits(range(n_partitions)).values())
            self._key_check = KeyCheck(self._processor, self._cluster, self._registry, is_new_job=not has_read)
        kept = {
            number
            for number, partition in held.items()
            if source.offsets.held.get(number) and commits[number] in partition.commits
        }
        # Groups and their members must go back to the last commit together, or a replay's page could be lost.
        if held.keys() - kept and LEADING_PARTITION in held and self.checkpoints.has_grouped_more:
            kept = set()
        new = commits.keys() - kept
        bounds = source.find_bounds(new)
        store = self._read_state(new, n_partitions)
        # A replica that was dropped from the group meanwhile may not know it yet. Its successor has then erased the
        # state that these commits name, and starting without that would publish wrong results.
        if new and not source.read_commits(new).items() <= commits.items():
            raise PassingError("another replica has committed while state was being loaded")
        former_input = self._find_former_input() if store.chunks and not any(commits.values()) else None
        if self._cluster.models not in self.monitor.missing:  # Records can be scored without it.
            self.sharing.catalogue.refresh(to_end=True, meanwhile=self._attend_while_loading)
        for batch in self._verdicts.read_to_end(meanwhile=self._attend_while_loading) if self._verdicts else ():
            self._processor.pipeline.book.receive(decode_verdicts(batch))
        has_labels = self._cluster.labels not in self.monitor.missing
        self._label_ends = self._labels.find_offsets() if self._labels and has_labels else {}
        self._labels_due_at = time.monotonic() + _LABEL_PATIENCE_SECONDS

        gone = held.keys() - kept
        self._processor.drop(gone)
        for number in gone:
            del held[number]
        self._processor.pipeline.assign(commits.keys(), n_partitions)
        recovery = Recovery(self._processor, store, self._cluster.input, self._cluster.labels, former_input)
        for number in sorted(new):
            held[number] = recovery.recover(number, commits[number], bounds[number])
            source.start_at(number, held[number].position, bounds[number].end)
        recovery.finish()
        if TRAINER_PARTITION in new:
            recovery.retire_surplus(n_partitions, held[TRAINER_PARTITION])
        self._rewind_labels(recovery.label_positions, has_kept_state=bool(kept))
        if LEADING_PARTITION in new:
            self.checkpoints.relay.rewind(recovery.notice_position)
        self._take_up_incidents()
        source.is_settled = True
        self.sharing.exchange()
        log.info("holding partitions %s", sorted(held))

    def _take_up_incidents(self) -> None:
        """If this fails the partitions are held already, and the next attempt keeps them."""
        pipeline = self._processor.pipeline
        relay = self.checkpoints.relay
        relay.take_up(self._attend_while_loading)
        for partition in self.checkpoints.held.values() if pipeline.leads else ():
            relay.hand_over(partition.notices)
            partition.notices = []
        self.checkpoints.hold_events(pipeline.take_events(), pipeline.take_notices())

    def _read_state(self, new: Collection[int], n_partitions: int) -> ChunkStore:
        """The values of these partitions, all job-wide ones, and those of partitions that the input no longer has."""

        def is_wanted(text: str) -> bool:
            name = Name.parse(text)
            if name is None:
                return False
            return name.partition in new or name.kind == "shared" or name.partition >= n_partitions

        store = ChunkStore(is_wanted)
        if not new:
            return store
        topic = self._cluster.state
        places = {SHARED_PARTITION, *map(self.checkpoints.state_topic.locate, new)}
        if TRAINER_PARTITION in new:
            places = set(range(topic.partitions))
        with closing(self._cluster.open_tail(topic, places)) as tail:
            for batch in tail.read_to_end(meanwhile=self._attend_while_loading):
                store.add(batch)
        return store

    def _find_former_input(self) -> TopicIdentity | None:
        """State without a commit is left by a group that has expired, or by one that read another topic."""
        others = self._cluster.list_committed_topics() - {self._cluster.input.name}
        return TopicIdentity(min(others), id=None) if others else None

    def _attend_while_loading(self) -> None:
        """Under a quota, loading can take longer than the group waits for a poll, or Kubernetes for a stop."""
        self._turned_at = time.monotonic()
        if self._stop.is_set() and not self.checkpoints.held:
            raise PassingError("stopped while loading state")
        if time.monotonic() - self._polled_at < _CHECK_IN_SECONDS:
            return
        self._polled_at = time.monotonic()
        assignment = self.source.offsets.held  # Each rebalance makes a new one.
        self.source.check_in(0)
        if self.source.is_rebalancing or self.source.offsets.held is not assignment:
            raise PassingError("the group changed while state was being loaded")

    def _rewind_labels(self, positions: list[dict[int, int]], *, has_kept_state: bool) -> None:
        """Go back to the earliest label that any held state lacks. Reading a label again changes nothing."""
        if self._labels is None or not positions:
            return
        if has_kept_state:
            positions = [*positions, self._labels.positions]
        self._labels.seek({number: min(each.get(number, 0) for each in positions) for number in self._labels.positions})
        self.checkpoints.label_positions = dict(self._labels.positions)
