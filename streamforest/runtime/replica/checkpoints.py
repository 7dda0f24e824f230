"""Storing the state of a replica's partitions, and committing offsets together with the name of that state.

`Checkpoints._run_steps` has the steps. What a crash after each one leaves:

| step               | the next holder of a partition                                                  |
| ------------------ | ------------------------------------------------------------------------------- |
| `_take_snapshot`   | starts from the last checkpoint: nothing has been written                       |
| `_compress_state`  | the same                                                                        |
| `_await_results`   | the same, and sends the results since the last commit again                     |
| `_write_state`     | the same, and erases the new values, which no commit names                      |
| `_commit_offsets`  | starts from this checkpoint, publishes its incident events and erases old state |
| `_publish_events`  | the same, so those events are published twice                                   |
| `_erase_old`       | the same, with nothing left to erase                                            |
| `_commit_progress` | starts from this checkpoint, but repeats no event, and no result up to here     |

That last step is repeated each second until the next checkpoint. It writes no state: it commits how far results have
been acknowledged, under the same name. So the group's lag is true however seldom `schedule.py` allows a checkpoint.

The broker refuses a commit from a replica that has lost its partitions, so such a replica's checkpoint never counts.
"""

import secrets
import time
from collections import deque
from collections.abc import Generator, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import msgspec

from streamforest.errors import PassingError
from streamforest.online.incidents.events import Event, Notice
from streamforest.online.processor import Processor
from streamforest.online.stage import Part
from streamforest.online.stored import snapshots
from streamforest.online.stored.compressed import compress_part
from streamforest.runtime.kafka.chunks import StoredValue
from streamforest.runtime.kafka.connection import Cluster
from streamforest.runtime.kafka.source import Commit, KafkaSource
from streamforest.runtime.ports import Receipt
from streamforest.runtime.replica.holding import Deltas, HeldPartition
from streamforest.runtime.replica.relay import Relay
from streamforest.runtime.replica.schedule import Schedule, WindowSchedule
from streamforest.runtime.replica.state_topic import (
    Header,
    Name,
    SharedHeader,
    StateTopic,
    TopicIdentity,
    make_commit,
    token_of,
)

_PROGRESS_SECONDS = 1.0  # Between commits of progress.
# A checkpoint and the stream take turns. Its turn is as long as the stream's last one, within these bounds.
_SHORTEST_TURN_SECONDS = 0.002
_LONGEST_TURN_SECONDS = 0.025
_FINAL_TURN_SECONDS = 0.5  # Nothing is scored any more, but the group must still hear from the replica.
_MOST_UNACKNOWLEDGED_CHUNKS = 8  # Results share the producer, and must not queue behind a whole checkpoint.

# A step yields None where the stream may take a turn, and WAITING where it must, since Kafka has yet to answer.
Steps = Iterator[bool | None]
WAITING = True


@dataclass
class _Snapshot:
    """One checkpoint of all held partitions, as it was between two batches."""

    number: int
    token: str
    positions: dict[int, int]
    events: dict[int, list[Event]]
    notices: dict[int, list[Notice]]
    n_grouped: int
    receipts: list[Receipt]  # Of the results that were still on their way.
    parts: dict[Name, Part]  # Until they are compressed,
    values: dict[Name, bytearray] = field(default_factory=dict)  # and from then until they are written.


class Checkpoints:
    def __init__(self, processor: Processor, cluster: Cluster, source: KafkaSource) -> None:
        self.held: dict[int, HeldPartition] = {}
        self.label_positions: dict[int, int] = {}  # How far the processor has been given the label topic.
        self.is_dirty = False  # Whether anything has changed since the last snapshot.
        self.last_committed = 0  # The checkpoint's number. They count from 1.
        self.committed_at = 0.0  # By the wall clock.
        self.pending_since: float | None = None  # When the first attempt began that has not yet got through.
        self.cpu_seconds = 0.0
        self.state_topic = StateTopic(cluster.sink, cluster.state)
        self.relay = Relay(processor, cluster)
        self.schedule = Schedule()
        self._window_schedule = WindowSchedule(processor.pipeline)
        self._processor = processor
        self._n_grouped = 0  # Notices, as of the last commit.
        self._cluster = cluster
        self._source = source
        self._steps: Steps | None = None
        self._turn_ended_at = 0.0
        self._receipts: deque[Receipt] = deque()
        self._last_started = 0
        self._requested = 0
        self._own_tokens: set[str] = set()  # Written since the last rebalance, so named by no other replica's commit.
        self._token: str | None = None  # Of the last checkpoint, if it has got through since the last rebalance.
        self._progress_due_at = 0.0

    @property
    def is_running(self) -> bool:
        return self._steps is not None

    @property
    def is_clean(self) -> bool:
        return self._steps is None and not (self.is_dirty and self.held)

    @property
    def has_grouped_more(self) -> bool:
        """Whether the groups hold incidents that no commit does."""
        return self._processor.pipeline.grouper.n_received > self._n_grouped

    def note_processed(self, positions: Mapping[int, int]) -> None:
        """The processor's state now holds all before these offsets."""
        for number, position in positions.items():
            if position < self.held[number].position:  # The log has been truncated, under the last checkpoint.
                self.request()
            self.held[number].move_to(position)
            self._window_schedule.is_behind = True
            self.is_dirty = True

    def note_sent(self, receipt: Receipt) -> None:
        """Results can come while no offset advances, as when a bucket closes because time has passed."""
        self._receipts.append(receipt)
        while self._receipts and self._receipts[0].acknowledged(0):
            self._receipts.popleft()
        self.is_dirty = True

    def note_labels(self, positions: Mapping[int, int]) -> None:
        """The processor is about to be given the labels before these offsets."""
        self.label_positions |= positions
        self.is_dirty = True

    def hold_events(self, events: Sequence[Event], notices: Sequence[Notice] = ()) -> None:
        """They wait for a checkpoint, or else a replay might leave a published incident open for ever."""
        if not (events or notices) or not self.held:
            return
        lowest = self.held[min(self.held)]
        lowest.events += events  # In one place, so that a group's come in order.
        for notice in notices:
            self.held.get(notice.event.partition, lowest).notices.append(notice)
        self.is_dirty = True

    def request(self) -> int:
        """Ask for a checkpoint soon. Gives the number that `last_committed` will then have reached."""
        self.is_dirty = True
        self._requested = self._last_started + 1
        return self._requested

    def abandon(self) -> None:
        """After a rebalance. Whether the last commit counted is learnt from the group."""
        self._steps = None
        self._processor.pipeline.thaw()
        self.pending_since = None
        self.schedule.hurry()
        self._token = None
        self._own_tokens.clear()
        self._start_afresh()

    def advance(self, *, is_final: bool = False) -> None:
        """Take one turn, which never waits. Call it only between batches."""
        if self._steps is None:
            if not self.is_clean and (is_final or self._is_due()):
                self._steps = self._run_steps()
            elif self._is_progress_due():
                self._steps = self._commit_progress()
            else:
                return
            self._turn_ended_at = time.monotonic()
            self.pending_since = self.pending_since or time.monotonic()
        now = time.monotonic()
        seconds = min(max(now - self._turn_ended_at, _SHORTEST_TURN_SECONDS), _LONGEST_TURN_SECONDS)
        deadline = now + (_FINAL_TURN_SECONDS if is_final else seconds)
        started = time.thread_time()
        for is_waiting in self._steps:
            if is_waiting or time.monotonic() >= deadline:
                break
        else:
            self._steps = None
        self.cpu_seconds += time.thread_time() - started
        self._turn_ended_at = time.monotonic()

    def review_windows(self, *, is_final: bool = False) -> None:
        """Decide whether the next checkpoint stores the window again."""
        # At the end it is stored in any case, since it holds the rows that the next model is checked on.
        if (is_final and self._window_schedule.is_behind) or self._window_schedule.is_due():
            self._window_schedule.note_stored()
            self._outdate_windows()

    def _run_steps(self) -> Steps:
        cpu_seconds_before = self.cpu_seconds
        snapshot = self._take_snapshot()
        yield from self._compress_state(snapshot)
        size = sum(map(len, snapshot.values.values()))
        if not (yield from self._await_results(snapshot)):
            self._start_afresh()
            return
        yield from self._write_state(snapshot)
        self.schedule.note_cost(size, self.cpu_seconds - cpu_seconds_before)
        if not (yield from self._commit_offsets(snapshot)):
            self.is_dirty = True
            return
        yield from self._publish_events(snapshot)
        yield from self._erase_old(snapshot)
        self._token = snapshot.token
        self.pending_since = None

    def _take_snapshot(self) -> _Snapshot:
        self.schedule.note_start()
        self.review_windows()
        self.is_dirty = False
        self._last_started += 1
        self._token = None
        token = secrets.token_hex(8)
        return _Snapshot(
            number=self._last_started,
            token=token,
            positions={number: partition.position for number, partition in self.held.items()},
            events={number: list(partition.events) for number, partition in self.held.items()},
            notices={number: list(partition.notices) for number, partition in self.held.items()},
            n_grouped=self._processor.pipeline.grouper.n_received,
            receipts=list(self._receipts),
            parts=dict(self._export(token)),
        )

    def _compress_state(self, snapshot: _Snapshot) -> Steps:
        for name in list(snapshot.parts):
            yield None
            compress = self.held[name.partition].deltas.compress if name.kind == "checkpoint" else compress_part
            compressed = yield from compress(str(name), snapshot.parts.pop(name))
            snapshot.values[name] = compressed.data
        self._processor.pipeline.thaw()

    def _await_results(self, snapshot: _Snapshot) -> Generator[bool | None, None, bool]:
        """Gives False if they never will be acknowledged, because the log has been truncated."""
        offsets = self._source.offsets
        while not offsets.are_finished(snapshot.positions):
            if offsets.are_past_the_log(snapshot.positions):
                return False
            yield WAITING
        yield from _await(snapshot.receipts)
        return True

    def _write_state(self, snapshot: _Snapshot) -> Steps:
        self._own_tokens.add(snapshot.token)
        unacknowledged: deque[Receipt] = deque()
        for name in list(snapshot.values):
            stored, receipts = self.state_topic.write(name, snapshot.values.pop(name))
            self.held[name.partition].stored.append(stored)
            for receipt in receipts:
                unacknowledged.append(receipt)
                if len(unacknowledged) > _MOST_UNACKNOWLEDGED_CHUNKS:
                    yield from _await([unacknowledged.popleft()])
                yield None
        yield from _await(unacknowledged)

    def _commit_offsets(self, snapshot: _Snapshot) -> Generator[bool | None, None, bool]:
        """Gives whether the commit is known to have been accepted."""
        if not (yield from self._commit(snapshot.positions, snapshot.token, is_published=False)):
            return False
        self.last_committed = snapshot.number
        self._n_grouped = snapshot.n_grouped
        self.committed_at = time.time()
        return True

    def _publish_events(self, snapshot: _Snapshot) -> Steps:
        events = [event for each in snapshot.events.values() for event in each]
        notices = [notice for each in snapshot.notices.values() for notice in each]
        receipts: list[Receipt] = [self._cluster.sink.publish(events)] if events else []
        if notices:
            receipts.append(self.relay.send(notices))
        if not receipts:
            return
        yield from _await(receipts)
        for number, published in snapshot.events.items():
            del self.held[number].events[: len(published)]
            del self.held[number].notices[: len(snapshot.notices[number])]
        self.is_dirty = True  # So that a clean stop leaves none to be published again.
        self._progress_due_at = 0.0

    def _erase_old(self, snapshot: _Snapshot) -> Steps:
        names = {value: Name.of(value) for partition in self.held.values() for value in partition.stored}
        needed = {name for each in self.held.values() for name in (str(each.window), each.deltas.base_name)}
        old = {value for value, name in names.items() if name.token != snapshot.token and value.name not in needed}
        old -= self._find_needed_elsewhere([value for value in old if names[value].kind == "shared"])
        yield from _await(self.state_topic.erase(old))
        for partition in self.held.values():
            partition.stored = [value for value in partition.stored if value not in old]
        self._own_tokens = {snapshot.token}

    def _commit_progress(self) -> Steps:
        assert self._token
        if (yield from self._commit(self._find_finished(), self._token, is_published=True)):
            self.pending_since = None

    def _commit(
        self, positions: Mapping[int, int], token: str, *, is_published: bool
    ) -> Generator[bool | None, None, bool]:
        """The results before these positions must have been acknowledged."""
        commits = self._make_commits(positions, token, is_published=is_published)
        for number, commit in commits.items():
            self.held[number].commits.add(commit)
        is_accepted = self._source.send_commit(commits)
        self._progress_due_at = time.monotonic() + _PROGRESS_SECONDS
        while not is_accepted.done():
            yield WAITING
        if not is_accepted.result():
            return False
        for number, commit in commits.items():
            self.held[number].commits = {commit}
        self._source.offsets.note_commit(positions)
        return True

    def _make_commits(self, positions: Mapping[int, int], token: str, *, is_published: bool) -> dict[int, Commit]:
        """A replay does not take the group's offset back."""
        return {
            number: make_commit(max(position, self.held[number].replay_end), token, is_published=is_published)
            for number, position in positions.items()
        }

    def _find_finished(self) -> dict[int, int]:
        return {number: progress.finished for number, progress in self._source.offsets.held.items() if progress}

    def _find_needed_elsewhere(self, shared: list[StoredValue]) -> set[StoredValue]:
        """Job-wide state from before a rebalance stays until every partition that left has a newer commit."""
        earlier = {value for value in shared if Name.of(value).token not in self._own_tokens}
        if not earlier:
            return set()
        try:
            commits = self._source.read_commits(range(self._source.count_partitions()))
        except PassingError:
            return earlier
        tokens = {token_of(commit) for commit in commits.values()}
        return {value for value in earlier if Name.of(value).token in tokens}

    def _is_due(self) -> bool:
        has_events = any(partition.events or partition.notices for partition in self.held.values())
        is_urgent = has_events or self._token is None or self._requested > self.last_committed
        has_awaited_samples = not self._processor.pipeline.leads and self._window_schedule.is_due()
        return self.schedule.is_due(is_urgent=is_urgent, has_awaited_samples=has_awaited_samples)

    def _is_progress_due(self) -> bool:
        if self._token is None or time.monotonic() < self._progress_due_at:
            return False
        commits = self._make_commits(self._find_finished(), self._token, is_published=True)
        return any(self.held[number].commits != {commit} for number, commit in commits.items())

    def _start_afresh(self) -> None:
        """The last values may never have been written, so the next checkpoint must not refer to any."""
        self._outdate_windows()
        for partition in self.held.values():
            partition.deltas = Deltas()

    def _outdate_windows(self) -> None:
        self.is_dirty = True
        for partition in self.held.values():
            partition.window = None

    def _export(self, token: str) -> Iterator[tuple[Name, Part]]:
        processor = self._processor
        label_topic = TopicIdentity.of(self._cluster.labels) if self._cluster.labels else None
        shared_name = Name(min(self.held), "shared", token)
        shared_header = SharedHeader(self.label_positions, label_topic)
        yield shared_name, snapshots.snapshot_shared(processor) | msgspec.to_builtins(shared_header)

        input_topic = TopicIdentity.of(self._cluster.input)
        for number, partition in self.held.items():
            if partition.window is None:
                partition.window = Name(number, "window", token)
                yield partition.window, snapshots.snapshot_window(processor, number)
            samples = [str(partition.window)]
            if processor.job.labels:
                labels_name = Name(number, "labels", token)
                samples.append(str(labels_name))
                yield labels_name, snapshots.snapshot_labels(processor, number)
            header = Header(
                partition.position,
                samples,
                partition.events,
                input_topic,
                str(shared_name),
                partition.notices,
                self.relay.position,
            )
            yield (
                Name(number, "checkpoint", token),
                snapshots.snapshot_partition(processor, number, is_lazy=True) | msgspec.to_builtins(header),
            )


def _await(receipts: Sequence[Receipt]) -> Steps:
    while not all(receipt.acknowledged(0) for receipt in receipts):
        yield WAITING
