"""Taking over partitions: finding the checkpoint that each one's commit names, or the best that there is."""

import logging
from collections import defaultdict
from contextlib import suppress
from typing import NamedTuple

import msgspec

from streamforest.online.pipeline import LEADING_PARTITION
from streamforest.online.processor import Processor
from streamforest.online.stage import Part
from streamforest.online.stored import snapshots
from streamforest.runtime.kafka.chunks import ChunkStore, StoredValue
from streamforest.runtime.kafka.source import Bounds, Commit
from streamforest.runtime.kafka.topics import Topic
from streamforest.runtime.replica.holding import HeldPartition
from streamforest.runtime.replica.state_topic import (
    BaseGone,
    Header,
    Name,
    SharedHeader,
    TopicIdentity,
    read_part,
    says_published,
    token_of,
)

log = logging.getLogger(__name__)


class _Checkpoint(NamedTuple):
    name: Name
    header: Header
    part: Part


class Recovery:
    """Loads what has been read of the state topic into a processor. It does no I/O."""

    def __init__(
        self,
        processor: Processor,
        store: ChunkStore,
        input_topic: Topic,
        label_topic: Topic | None,
        former_input: TopicIdentity | None,
    ) -> None:
        """Checkpoints of format 1 do not name their topic. They are of `former_input`, or else of `input_topic`."""
        self.label_positions: list[dict[int, int]] = []  # How far each loaded state had read the label topic.
        self.notice_position = 0
        self._processor = processor
        self._store = store
        self._input_topic = input_topic
        self._label_topic = label_topic
        self._former_input = former_input
        self._whole = {value.name: value for value in store.whole()}
        self._loaded_shared: set[str] = set()
        self._shared_parts: list[Part] = []
        self._stored: dict[int, list[StoredValue]] = defaultdict(list)  # By partition, the oldest first.
        for value in store.chunks:
            self._stored[Name.of(value).partition].append(value)

    def recover(self, number: int, commit: Commit | None, bounds: Bounds) -> HeldPartition:
        partition = HeldPartition(commit.offset if commit else bounds.default, {commit}, self._stored[number])
        checkpoint = self._find_checkpoint(number, token_of(commit))
        if checkpoint is None:
            if token_of(commit):
                log.error("the state of partition %d is gone from its topic, so it starts afresh", number)
            self.label_positions.append({})
            return partition

        if not says_published(commit, checkpoint.name.token):
            partition.events = checkpoint.header.events
            partition.notices = checkpoint.header.notices
        if number == LEADING_PARTITION:
            self.notice_position = checkpoint.header.notice_position
        for name in checkpoint.header.samples:
            if name in self._whole:
                snapshots.absorb(self._processor, read_part(self._store, self._whole[name]), is_own=True)

        if self._is_of_another_topic(checkpoint) or (commit is None and checkpoint.header.offset > bounds.end):
            partition.position = self._start_in_new_topic(checkpoint, commit, bounds)
            can_continue = False
        else:
            partition.position = _start_in_same_topic(checkpoint, commit)
            can_continue = partition.position >= checkpoint.header.offset  # Or else records would count twice.
            if commit and token_of(commit) and partition.position < commit.offset <= bounds.end:
                partition.replay_end = commit.offset
                # Records that were deleted after their results were stored are not lost.
                partition.position = min(max(partition.position, bounds.first), commit.offset)
        if not snapshots.fits(self._processor, checkpoint.part):
            log.warning("the job's fields have changed, so partition %d keeps its offset but learns afresh", number)
            can_continue = False

        if can_continue:
            self._load_shared(checkpoint)
            snapshots.restore_partition(self._processor, number, checkpoint.part)
        else:
            partition.position = max(partition.position, partition.replay_end)  # There is no state to catch up.
            self._processor.pipeline.restore_groups(checkpoint.part)
            partition.notices += snapshots.close_incidents(checkpoint.part)
            self.label_positions.append({})
        return partition

    def finish(self) -> None:
        """Job-wide state comes last, since it counts the rows in all partitions' samples."""
        for part in self._shared_parts:
            snapshots.restore_shared(self._processor, part)

    def retire_surplus(self, n_partitions: int, heir: HeldPartition) -> None:
        """An earlier input topic may have had more partitions. The heir closes their incidents and erases them."""
        for number in sorted(self._stored):
            checkpoint = self._find_checkpoint(number, None) if number >= n_partitions else None
            if checkpoint and self._is_of_another_topic(checkpoint):
                heir.events += checkpoint.header.events
                heir.notices += checkpoint.header.notices + snapshots.close_incidents(checkpoint.part)
                heir.stored += self._stored[number]

    def _find_checkpoint(self, number: int, token: str | None) -> _Checkpoint | None:
        """The one with this token, or else the newest."""
        names = [Name.of(value) for value in self._stored[number] if value.name in self._whole]
        candidates = [name for name in reversed(names) if name.kind == "checkpoint"]
        for name in sorted(candidates, key=lambda name: name.token != token):
            with suppress(BaseGone):
                part = read_part(self._store, self._whole[str(name)])
                header = msgspec.convert(part, Header)
                header.input_topic = header.input_topic or self._former_input
                return _Checkpoint(name, header, part)
        return None

    def _is_of_another_topic(self, checkpoint: _Checkpoint) -> bool:
        topic = checkpoint.header.input_topic
        return topic is not None and topic.differs_from(self._input_topic)

    def _start_in_new_topic(self, checkpoint: _Checkpoint, commit: Commit | None, bounds: Bounds) -> int:
        earlier = checkpoint.header.input_topic
        name = self._input_topic.name
        if earlier and earlier.name != name:
            change = f"the input has changed from {earlier.name} to {name}"
            start = commit.offset if commit else bounds.default
        else:
            change = f"the topic {name} has been deleted and created again"
            # A replica that had not yet noticed may have committed an offset of the old topic.
            start = commit.offset if commit and not token_of(commit) else bounds.first
        message = "%s, so partition %d starts at offset %d, and its entities start afresh"
        log.warning(message, change, checkpoint.name.partition, start)
        return start

    def _load_shared(self, checkpoint: _Checkpoint) -> None:
        name = checkpoint.header.shared_name
        if name is None:
            self._accept_shared(checkpoint.part)
            return
        if name not in self._whole:
            log.warning("the job-wide state of partition %d is gone, so the newest is used", checkpoint.name.partition)
            others = [value.name for value in self._whole.values() if Name.of(value).kind == "shared"]
            if not others:
                self.label_positions.append({})
                return
            name = others[-1]
        if name not in self._loaded_shared:
            self._loaded_shared.add(name)
            self._accept_shared(read_part(self._store, self._whole[name]))

    def _accept_shared(self, part: Part) -> None:
        if not snapshots.fits(self._processor, part):
            self.label_positions.append({})
            return
        self._shared_parts.append(part)
        header = msgspec.convert(part, SharedHeader)
        if header.label_topic and self._label_topic and header.label_topic.differs_from(self._label_topic):
            log.warning("the label topic %s is a new one, so it is read from its start", self._label_topic.name)
            self.label_positions.append({})
        else:
            self.label_positions.append(header.label_positions)


def _start_in_same_topic(checkpoint: _Checkpoint, commit: Commit | None) -> int:
    number = checkpoint.name.partition
    offset = checkpoint.header.offset
    if commit and not token_of(commit):
        log.warning("the offset of partition %d has been reset from %d to %d", number, offset, commit.offset)
        return commit.offset
    if token_of(commit) != checkpoint.name.token:
        # Any whole checkpoint is safe to start from, since it is written only after the results before it.
        log.warning("partition %d has no commit that names a checkpoint, so it resumes from its newest", number)
    return offset
