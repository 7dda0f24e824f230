"""One model for all replicas. The one that holds partition 0 trains it on everyone's samples, and the rest follow."""

import logging
import time
from collections import deque

from streamforest.errors import PassingError
from streamforest.online import state
from streamforest.online.generation import Generation
from streamforest.online.models import JOB_KINDS
from streamforest.online.processor import Processor
from streamforest.packing import unpack
from streamforest.runtime.catalogue import Catalogue, Entry
from streamforest.runtime.checkpoints import Checkpoints
from streamforest.runtime.kafka.connection import Cluster
from streamforest.runtime.kafka.shelf import Shelf, Shelved
from streamforest.runtime.kafka.sink import KafkaReceipt
from streamforest.runtime.kafka.tail import Tail

log = logging.getLogger(__name__)


class Sharing:
    def __init__(self, processor: Processor, cluster: Cluster, checkpoints: Checkpoints) -> None:
        self.catalogue = Catalogue(processor.job, cluster)
        self.epoch: int | None = None  # While this replica trains.
        self._processor, self._cluster, self._checkpoints = processor, cluster, checkpoints
        self._shared: Generation | None = None  # The last that was published or adopted.
        self._current: Entry | None = None
        self._own: deque[Shelved] = deque(maxlen=64)
        self._receipts: list[KafkaReceipt] = []
        self._samples = Shelf(lambda name: "/checkpoint/" not in name and name.partition("/")[0] not in self._held())
        self._tail: Tail | None = None

    @property
    def is_pinned(self) -> bool:
        return self._current is not None and self._current.kind == "pin"

    def resign(self) -> None:
        self.epoch, self._checkpoints.on_commit = None, []

    def exchange(self) -> None:
        self.catalogue.refresh()
        self._follow()
        if 0 in self._checkpoints.holdings:
            self._claim()
        self._receipts = [receipt for receipt in self._receipts if not receipt.acknowledged(0)]
        if self.epoch is not None:
            self._gather_samples()
            self._publish(self.epoch)
        # Until it has a shared model, a replica makes do with one of its own.
        self._processor.learner.may_build = not self.is_pinned and (self.epoch is not None or self._shared is None)

    def _follow(self) -> None:
        entry, learner = self.catalogue.current, self._processor.learner
        if entry is None or entry == self._current:
            return
        is_echo = entry.place in self._own and not self.is_pinned
        is_worse = (
            self._shared is None and learner.generation is not None and 2 * entry.n_rows < learner.generation.n_rows
        )
        if entry.kind == "pin" or not (is_echo or is_worse):
            self._shared = self.catalogue.load(entry)
            learner.adopt(self._shared)
        self._current = entry

    def _claim(self) -> None:
        """An epoch counts only once a later commit has shown that this replica still holds partition 0."""
        if self._checkpoints.on_commit or (self.epoch is not None and self.epoch >= self.catalogue.epoch):
            return
        self.epoch, epoch = None, max(self.catalogue.epoch + 1, time.time_ns() // 1_000_000)

        def take_over() -> None:
            log.info("this replica trains the model")
            self.epoch, self._shared = epoch, None  # Publishing at once shuts out the last trainer.

        self._checkpoints.on_commit.append(take_over)
        self._checkpoints.holdings[0].is_dirty = True

    def _publish(self, epoch: int) -> None:
        generation = self._processor.learner.generation
        if generation and generation is not self._shared and not self.is_pinned and not self._receipts:
            place, receipt = self.catalogue.publish(generation, epoch)
            self._own.append(place)
            self._shared, self._receipts = generation, [receipt, self.catalogue.trim()]

    def _gather_samples(self) -> None:
        """Even a sample whose checkpoint was never committed is made of the job's records."""
        if len(self._checkpoints.holdings) >= self._processor.n_partitions:
            return
        try:
            self._tail = self._tail or self._cluster.open_tail(self._cluster.state)
        except PassingError:
            return
        if batch := self._tail.poll():
            self._samples.add(batch)
            return  # While more is coming, it may replace what has come.
        for place in self._samples.whole():
            state.absorb(self._processor, unpack(self._samples.read(place), JOB_KINDS))
            del self._samples.chunks[place]

    def _held(self) -> set[str]:
        return set(map(str, self._checkpoints.holdings))
