"""Stand-ins for kafka-python's clients and our seams in them. The source, the tails and the sink above them are real.

Each request calls `reach` before and after it takes effect, and a fault may strike there.
"""

from collections import defaultdict, deque
from contextlib import ExitStack, contextmanager, suppress
from unittest.mock import patch

from kafka import TopicPartition
from kafka.errors import CommitFailedError, KafkaTimeoutError, RequestTimedOutError
from kafka.structs import OffsetAndTimestamp

from streamforest.runtime.kafka import source, tail
from streamforest.runtime.kafka.monitor import Monitor
from streamforest.runtime.kafka.seams import EndOfPartition
from streamforest.runtime.kafka.sink import Destinations, KafkaSink
from streamforest.runtime.kafka.topics import Topic
from streamforest.runtime.kafka.wire.reader import Fetch, join_pieces

_MESSAGE_BYTES = 1 << 20
_STATE_MESSAGE_BYTES = 16 << 10  # So that values have several chunks, and can be left half written.
_ROUND_TRIP_SECONDS = 0.004  # On average.
_STALLING_SHARE = 0.02  # Of writes, whose partition then takes none for a while.
_LONGEST_STALL_SECONDS = 1.0
_LONGEST_TRANSIT_SECONDS = 3.0  # For a write that was on the wire when its process ended.
_SHORTEST_IDLE_SECONDS = 0.04  # A poll that finds nothing takes so many times its timeout, or this, to save turns.
_IDLE_STRETCH = 4


class LostRequest(Exception):
    """Raised by `reach`: the request, or its answer, is lost."""


@contextmanager
def without_seams():
    """A `Consumer` is its own receiver and listener. Monitors look at nothing, since no topic is deleted."""
    with ExitStack() as patches:
        for module, name in (source, "BulkReceiver"), (source, "EndListener"), (tail, "BulkReceiver"):
            patches.enter_context(patch.object(module, name, lambda consumer: consumer))
        patches.enter_context(patch.object(Monitor, "_run", lambda monitor: None))
        yield


class Client:
    def __init__(self, world, broker, reach):
        self._world = world
        self._broker = broker
        self._reach = reach

    def _travel(self):
        self._world.sleep(self._world.random.expovariate(2 / _ROUND_TRIP_SECONDS))


class Consumer(Client):
    """One outside any group."""

    def __init__(self, world, broker, reach):
        super().__init__(world, broker, reach)
        self.ends = {}
        self.stable_offsets = {}
        self._positions = {}
        self._paused = set()

    def assign(self, partitions):
        self._positions = dict.fromkeys(partitions, 0)

    def assignment(self):
        return set(self._positions)

    def paused(self):
        return self._paused & self._positions.keys()

    def pause(self, *partitions):
        self._paused.update(partitions)

    def resume(self, *partitions):
        self._paused.difference_update(partitions)

    def seek(self, partition, offset):
        self._positions[partition] = offset

    def highwater(self, partition):
        return self._broker.logs[partition].end

    def beginning_offsets(self, partitions, timeout_ms):
        return dict.fromkeys(partitions, 0)

    def end_offsets(self, partitions, timeout_ms):
        self._travel()
        self._reach("looking up offsets")
        return {partition: self.highwater(partition) for partition in partitions}

    def offsets_for_times(self, times, timeout_ms):
        assert not any(times.values())
        return {partition: OffsetAndTimestamp(0, 0, -1) for partition in times}

    def count_partitions(self, topic):
        return 0  # None is ever added.

    def is_throttled(self):
        return False

    def prefetch(self):
        pass

    def close(self, **_):
        pass

    def poll(self, timeout_ms):
        if timeout_ms:
            self._world.wait(self._has_news, max(_IDLE_STRETCH * timeout_ms / 1_000, _SHORTEST_IDLE_SECONDS))
        return self._fetch()

    def _has_news(self):
        return bool(self._list_behind())

    def _list_behind(self):
        logs = self._broker.logs
        return [
            each for each, offset in self._positions.items() if offset < logs[each].end and each not in self._paused
        ]

    def _fetch(self):
        """Some of what there is, of some of the partitions."""
        random = self._world.random
        behind = self._list_behind()
        fetches = {}
        for partition in random.sample(behind, random.randint(1, len(behind))) if behind else ():
            offset = self._positions[partition]
            data = self._broker.logs[partition].read(offset, most_records=random.choice([3, 30, 300]))
            fetches[partition] = [Fetch(*partition, offset, data)]
            self._positions[partition] = fetches[partition][0].next_offset
        if fetches:
            self._travel()
            self._reach("fetching")
        return fetches


class Member(Consumer):
    """A consumer in a group. If the group drops it, it reads on until a heartbeat tells it so."""

    def __init__(self, world, broker, reach, group):
        super().__init__(world, broker, reach)
        self.config = {}
        self._group = group
        self._id = None
        self._generation = None  # None while it is joining.
        self._deaf_until = 0.0
        self._commits = deque()
        self._answers = deque()
        world.start_thread(world.process, self._send_commits)

    def subscribe(self, topics, listener):
        (self._topic,) = topics
        self._listener = listener

    def expire(self, deaf_until=0.0):
        self._group.drop(self._id)
        self._deaf_until = deaf_until

    def insist_on_joining(self):
        pass

    def poll(self, timeout_ms):
        self._attend_to_group()
        fetches = super().poll(timeout_ms) if timeout_ms else self._fetch_at_once()
        if not fetches:
            self._attend_to_group()
        self._note_ends(fetches)
        while self._answers:
            callback, answer = self._answers.popleft()
            callback(None, answer)
        return fetches

    def commit_async(self, offsets, callback):
        commits = {partition.partition: commit for partition, commit in offsets.items()}
        self._commits.append((self._id, self._generation, commits, callback))

    def read_commits(self, partitions, timeout_ms):
        self._await_coordinator()
        commits = self._group.commits
        found = {each: commits[each.partition] for each in partitions if each.partition in commits}
        self._reach("reading commits")
        return found

    def _fetch_at_once(self):
        self._travel()  # Or else a loop of such polls would hold the clock still.
        return self._fetch()

    def _await_coordinator(self):
        """Its requests share one connection, so none overtakes a commit."""
        self._world.wait(lambda: not self._commits)
        self._travel()

    def _has_news(self):
        return bool(self._answers) or self._must_join() or self._has_joined() or super()._has_news()

    def _list_behind(self):
        return [] if self._generation is None else super()._list_behind()

    def _must_join(self):
        if self._world.now < self._deaf_until:
            return False
        is_outdated = self._generation is not None and self._group.is_rebalancing
        has_missed_one = self._generation not in (None, self._group.generation)
        return self._id not in self._group.assignments or is_outdated or has_missed_one or self._is_join_outdated()

    def _is_join_outdated(self):
        """Another rebalance began before it had heard how the last one ended."""
        return self._generation is None and self._group.is_rebalancing and not self._group.has_joined(self._id)

    def _has_joined(self):
        return self._generation is None and self._id in self._group.assignments and not self._group.is_rebalancing

    def _attend_to_group(self):
        if self._must_join():
            self._join()
        if self._has_joined():
            self._generation = self._group.generation
            assigned = [TopicPartition(self._topic, number) for number in self._group.assignments[self._id]]
            self._positions = {partition: self._positions.get(partition, 0) for partition in assigned}
            self._paused &= self._positions.keys()
            self._listener.on_partitions_assigned(assigned)

    def _join(self):
        self._await_coordinator()
        if self._id in self._group.assignments:
            self._listener.on_partitions_revoked(self.assignment())
        else:
            self._listener.on_partitions_lost(self.assignment())
            self._positions = {}
            self._id = self._world.random.random()
        self._generation = None
        self._group.join(self._id)
        self._reach("joining")

    def _note_ends(self, fetches):
        if self._generation is not None:
            at_end = [each for each, offset in self._positions.items() if offset == self.highwater(each)]
            heard = [each for each in at_end if each not in self._paused and each not in fetches]
            now = self._world.read_monotonic()
            self.ends = self.ends | {each.partition: EndOfPartition(self._positions[each], now) for each in heard}

    def _send_commits(self):
        while self._world.wait(lambda: bool(self._commits)):
            member, generation, commits, callback = self._commits[0]
            self._travel()
            try:
                self._reach("before commit")
                answer = None if self._group.commit(member, generation, commits) else CommitFailedError()
                self._reach("after commit")
            except LostRequest:
                answer = RequestTimedOutError()
            self._travel()
            self._commits.popleft()
            self._answers.append((callback, answer))


class Write:
    """A record batch, and its future."""

    def __init__(self, world, batch):
        self.is_done = False
        self.exception = None
        self._world = world
        self._batch = batch

    def get(self, timeout):
        if timeout and not self.is_done:
            self._world.wait(lambda: self.is_done, timeout)
        if self.exception or not self.is_done:
            raise self.exception or KafkaTimeoutError()

    def failed(self):
        return self.exception is not None

    def append_to(self, log):
        self._batch.seal(-1, -1, -1)
        batch = join_pieces("", list(Fetch("", 0, 0, bytes(self._batch.data)).pieces()))
        for record in zip(batch.keys.to_list(), batch.values.to_list(), batch.headers.to_list(), strict=True):
            log.append(self._world.wall, *record)


class Sender(Client):
    """Each partition's writes stay in order, but a later one may get past one that has failed."""

    def __init__(self, world, broker, reach):
        super().__init__(world, broker, reach)
        self._queues = defaultdict(deque)
        self._stalled = set()
        world.start_thread(world.process, self._send)

    def enqueue(self, batches):
        writes = [Write(self._world, batch) for _, batch in batches]
        for (partition, _), write in zip(batches, writes, strict=True):
            self._queues[partition].append(write)
            if self._world.random.random() < _STALLING_SHARE:
                self._stall(partition)
        return writes

    def abandon(self):
        """Its process has ended. A write that was on the wire may still arrive."""
        random = self._world.random
        for partition, queue in self._queues.items():
            if queue and random.random() < 0.5:
                log = self._broker.logs[partition]
                seconds = random.uniform(0, _LONGEST_TRANSIT_SECONDS)
                self._world.call_later(seconds, lambda write=queue[0], log=log: write.append_to(log))

    def _stall(self, partition):
        self._stalled.add(partition)
        seconds = self._world.random.uniform(0, _LONGEST_STALL_SECONDS)
        self._world.call_later(seconds, lambda: self._stalled.discard(partition))

    def _list_ready(self):
        return [partition for partition, queue in self._queues.items() if queue and partition not in self._stalled]

    def _send(self):
        while True:
            partition = self._world.random.choice(self._world.wait(self._list_ready))
            step = partition.topic.rpartition(".")[2]
            queue = self._queues[partition]
            write = queue[0]
            self._travel()
            try:
                self._reach(f"before {step}")
                queue.popleft().append_to(self._broker.logs[partition])
                self._reach(f"after {step}")
            except LostRequest:
                write.exception = KafkaTimeoutError()
                with suppress(ValueError):
                    queue.remove(write)
            write.is_done = True


class Cluster:
    """As `connection.Cluster`, for one process."""

    def __init__(self, job, world, broker, reach, *, is_regrouped):
        def describe(name, partitions=1, message_bytes=_MESSAGE_BYTES):
            return Topic(name, partitions, 1, message_bytes, None, f"id of {name}")

        n_partitions = broker.n_partitions
        self.input = describe(job.regrouped_topic if is_regrouped else job.input.topic, n_partitions)
        self.ungrouped = describe(job.input.topic, n_partitions) if is_regrouped else None
        self.awaited = None
        self.labels = None
        self.state = describe(job.state_topic, n_partitions, _STATE_MESSAGE_BYTES)
        self.models = describe(job.model_topic)
        self.verdicts = describe(job.verdict_topic)
        self.notices = describe(job.notice_topic)
        self.incidents = describe(job.incident_topic)
        self.members = []
        self.sender = Sender(world, broker, reach)
        outputs = Destinations(
            describe(job.output_topic, n_partitions), describe(job.dead_letter_topic), self.incidents
        )
        self.sink = KafkaSink(self.sender, n_partitions, outputs, 0, job.output.format)
        self._broker = broker
        self._client_arguments = world, broker, reach

    def open_source(self):
        return self._join(self._broker.replicas, self.input)

    def open_regrouping_source(self, topic):
        return self._join(self._broker.regroupers, topic)

    def open_tail(self, topic, partitions=None):
        return tail.Tail(Consumer(*self._client_arguments), topic, partitions)

    def list_committed_topics(self):
        return {self.input.name} if self._broker.replicas.commits else set()

    def read_direct_commits(self, topic):
        return {}

    def has_regrouped(self):
        return bool(self._broker.list_records(self.input.name))

    def is_recreated(self, topic):
        return False

    def _join(self, group, topic):
        self.members.append(Member(*self._client_arguments, group))
        return source.KafkaSource(self.members[-1], topic, "earliest")
