"""One of a job's replicas, as the loop's source and sink."""

import logging
import time
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from threading import Event as Flag

from streamforest.errors import BrokerError, PassingError
from streamforest.online import state
from streamforest.online.incidents import Event
from streamforest.online.processor import Processor
from streamforest.records.batch import Batch, DeadLetter, Results
from streamforest.runtime.checkpoints import Checkpoints
from streamforest.runtime.kafka.connection import Cluster
from streamforest.runtime.kafka.reader import join_pieces
from streamforest.runtime.kafka.shelf import Shelf
from streamforest.runtime.ports import Receipt
from streamforest.runtime.recovery import recover
from streamforest.runtime.registry import Registry
from streamforest.runtime.sharing import Sharing

_FINAL_SECONDS = 8
_STUCK_SECONDS, _UNREADY_SECONDS = 300, 30

log = logging.getLogger(__name__)


class Replica:
    is_live = True

    def __init__(self, processor: Processor, cluster: Cluster, stop: Flag) -> None:
        job = processor.job
        self.source = cluster.open_source()
        self.checkpoints = Checkpoints(processor, cluster, self.source)
        self.sharing = Sharing(processor, cluster, self.checkpoints)
        self._processor, self._cluster, self._stop = processor, cluster, stop
        self._labels = cluster.open_tail(cluster.labels) if cluster.labels else None
        self._registry = Registry(job.input.schema_registry) if job.input.schema_registry else None
        self._turned_at = self._polled_at = time.monotonic()

    def poll(self) -> Batch:
        self._turned_at = self._polled_at = time.monotonic()
        if self.source.is_settled:
            self.checkpoints.advance()
        batch = self.source.poll(is_hurried=self.checkpoints.waiting_since is not None)
        if not self.source.is_settled:
            self._settle()
            return batch
        self.sharing.exchange()
        while self._registry and not self._registry.resolve(batch):
            self._turned_at = time.monotonic()
            if self._stop.wait(1):
                return join_pieces(batch.topic, [])
        labels = self._labels.poll() if self._labels else None
        for partition, holding in self.checkpoints.holdings.items():
            holding.position = batch.positions.get(partition, holding.position)
            holding.is_dirty |= partition in batch.positions or labels is not None
        return replace(batch, labels=labels, schemas=self._registry.schemas if self._registry else {})

    def send(self, results: Results, dead_letters: Sequence[DeadLetter], events: Sequence[Event] = ()) -> Receipt:
        self._hold(events)
        return self._cluster.sink.send(results, dead_letters)

    def commit(self, positions: Mapping[int, int], *, wait: bool) -> None:
        self._turned_at, deadline = time.monotonic(), time.monotonic() + _FINAL_SECONDS
        self.source.offsets.finish(positions)
        if wait:
            self.sharing.resign()
            self.checkpoints.expire_windows(is_final=True)
        while wait and not self.checkpoints.is_clean:
            if time.monotonic() > deadline:
                raise BrokerError("could not commit in time; the last records will be read again")
            if self.source.is_settled:
                self.checkpoints.advance(is_final=True)
            else:
                self._settle()
            self.source.check_in(0.005)

    def lag(self) -> Mapping[int, int | None]:
        return self.source.offsets.lag()

    def is_alive(self) -> bool:
        """The loop turns, if only to wait for a broker: a restart would not bring that back."""
        return time.monotonic() - self._turned_at < _STUCK_SECONDS

    def is_ready(self) -> bool:
        """It holds its partitions' state, and neither results nor checkpoints are stuck."""
        since = min(self._polled_at, self.checkpoints.waiting_since or self._polled_at)
        return self.source.is_settled and time.monotonic() - since < _UNREADY_SECONDS

    def _hold(self, events: Sequence[Event]) -> None:
        """Until a checkpoint has them, or a replay might leave a published incident open for ever."""
        holdings = self.checkpoints.holdings
        for event in events if holdings else ():
            holding = holdings.get(event.partition) or next(iter(holdings.values()))
            holding.events.append(event)
            holding.is_dirty = True

    def _settle(self) -> None:
        self.checkpoints.abandon()
        self.sharing.resign()
        if self.source.is_rebalancing:
            return
        try:
            self._take_partitions()
        except PassingError as error:
            log.warning("%s; trying again", error)

    def _take_partitions(self) -> None:
        """Keep the state of partitions that nobody else has had, and load the rest. All reading comes first."""
        processor, source, holdings, topic = (
            self._processor,
            self.source,
            self.checkpoints.holdings,
            self._cluster.state,
        )
        commits = source.read_commits()
        kept = {
            number
            for number, each in holdings.items()
            if source.offsets.held.get(number) and commits[number] in each.commits
        }
        new, skipped = commits.keys() - kept, tuple(f"{number}/" for number in kept)
        shelf = Shelf(lambda name: not name.startswith(skipped))
        firsts, ends = source.find_bounds(new)
        if new:
            with closing(self._cluster.open_tail(topic, {number % topic.partitions for number in new})) as tail:
                for batch in tail.read_to_end():
                    shelf.add(batch)
        self.sharing.catalogue.refresh(to_end=True)

        state.drop(processor, gone := holdings.keys() - kept)
        for number in gone:
            del holdings[number]
        processor.note_partitions(source.count_partitions())
        for number in sorted(new):
            holdings[number], label_positions = recover(processor, number, commits[number], shelf, firsts[number])
            source.start_at(number, holdings[number].position, ends[number])
            if self._labels and processor.teacher:
                # Back to where the partition's state was. Reading a label again changes nothing.
                had = self._labels.positions if kept or number > min(new) else label_positions
                self._labels.seek(
                    {part: min(had.get(part, 0), label_positions.get(part, 0)) for part in self._labels.positions}
                )
                processor.teacher.positions = dict(self._labels.positions)
        if processor.teacher:
            processor.teacher.adopts = 0 in holdings
        self._hold(processor.incidents.take_events())
        source.is_settled = True
        self.sharing.exchange()
        log.info("holding partitions %s", sorted(holdings))
