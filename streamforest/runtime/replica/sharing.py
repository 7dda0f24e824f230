"""One model for all replicas. The one that holds partition 0 trains it on everyone's samples, and the rest follow."""

import logging
import math
import time
from collections import deque
from typing import NamedTuple

from streamforest.errors import PassingError
from streamforest.online.inheritance import Donor
from streamforest.online.processor import Processor
from streamforest.online.scoring.generation import Generation
from streamforest.online.scoring.pushed import PushedModel
from streamforest.online.stored import snapshots
from streamforest.online.stored.models import StoredModel, restore_processor
from streamforest.runtime.kafka.chunks import ChunkStore, StoredValue
from streamforest.runtime.kafka.connection import Cluster
from streamforest.runtime.kafka.sink import KafkaReceipt
from streamforest.runtime.kafka.tail import Tail
from streamforest.runtime.replica.catalogue import Catalogue, Entry
from streamforest.runtime.replica.checkpoints import Checkpoints
from streamforest.runtime.replica.rebuilds import RebuildThread
from streamforest.runtime.replica.state_topic import Name, read_part

TRAINER_PARTITION = 0
_PUBLISHING_SECONDS = 1.0  # Between models, at the least. In a backlog, many are replaced at once.
_UPDATING_SECONDS = 30.0  # The same, for one in which only the head's leaves are new. Under drift they always are.
_REMEMBERED_PUBLICATIONS = 64  # Far more than can be on their way back from the topic at once.
_LEAST_ADOPTED_SHARE = 1 / 2  # Of the rows in a replica's stopgap model, for a published one to replace it.

log = logging.getLogger(__name__)


class _Claim(NamedTuple):
    """A bid to be the trainer. A later commit confirms it, by showing that the partition is still this replica's."""

    epoch: int
    checkpoint: int


class Sharing:
    def __init__(
        self, processor: Processor, cluster: Cluster, checkpoints: Checkpoints, rebuilder: RebuildThread
    ) -> None:
        self.catalogue = Catalogue(processor.job, cluster)
        self.epoch: int | None = None  # While this replica is the confirmed trainer. Only then does it publish.
        self._processor = processor
        self._cluster = cluster
        self._checkpoints = checkpoints
        self._rebuilder = rebuilder
        self._claim: _Claim | None = None
        self._published_at = -math.inf
        self._shared: Generation | None = None  # The last that was published or adopted.
        self._update: Entry | None = None  # That one, if it was published as an update of the one before.
        self._current: Entry | None = None
        self._pushed: list[Entry] = []
        self._baselines: Entry | None = None
        self._sent_version: str | None = None  # Of the embedding.
        self._published: deque[StoredValue] = deque(maxlen=_REMEMBERED_PUBLICATIONS)
        self._receipts: list[KafkaReceipt] = []
        self._samples = ChunkStore(self._is_others_sample)
        self._state_tail: Tail | None = None

    @property
    def is_pinned(self) -> bool:
        return self._current is not None and self._current.kind == "pin"

    def resign(self) -> None:
        self.epoch = None
        self._claim = None

    def exchange(self) -> None:
        """Follow the models topic, and if this replica trains, gather samples and publish. It never waits."""
        self.catalogue.refresh()
        self._follow()
        self._follow_additions()
        self._share_embedding()
        is_trainer = TRAINER_PARTITION in self._checkpoints.held
        if is_trainer:
            self._renew_claim()
            self._gather_samples()
        pause = _UPDATING_SECONDS if self._has_only_update() else _PUBLISHING_SECONDS
        if time.monotonic() >= self._published_at + pause:
            self.publish()
        # Until it has a shared model, a replica makes do with one of its own.
        self._rebuilder.is_allowed = not self.is_pinned and (is_trainer or self._shared is None)

    def publish(self) -> bool:
        """Send the trainer's model if it is new, one at a time. Gives whether all that is to be sent is stored."""
        if self._claim and self._checkpoints.last_committed >= self._claim.checkpoint:
            log.info("this replica trains the model")
            self.epoch = self._claim.epoch
            self._claim = None
            self._shared = None  # Publishing at once shuts out the last trainer.
        self._receipts = [receipt for receipt in self._receipts if not receipt.acknowledged(0)]
        generation = self._processor.pipeline.learner.model
        is_new = generation is not self._shared
        if self.epoch is not None and generation and is_new and not self.is_pinned and not self._receipts:
            stored, receipt = self.catalogue.publish(generation, self.epoch)
            is_update = self._has_only_update()
            # An update takes the place of the last, or updates would push out all the models that one might pin.
            replaced = [self._update] if self._update and is_update else []
            self._update = Entry.of(stored) if is_update else None
            self._published.append(stored)
            self._published_at = time.monotonic()
            self._shared = generation
            self._receipts = [receipt, self.catalogue.trim(replaced)]
        return not self._receipts

    def _has_only_update(self) -> bool:
        generation = self._processor.pipeline.learner.model
        if self.epoch is None or generation is None or self._shared is None:
            return False
        return generation.is_update_of(self._shared)

    def _follow(self) -> None:
        entry = self.catalogue.current
        if entry is None or entry == self._current:
            return
        learner = self._processor.pipeline.learner
        is_echo = entry.place in self._published and not self.is_pinned
        stopgap = learner.model if self._shared is None else None
        is_worse = stopgap is not None and entry.n_rows < _LEAST_ADOPTED_SHARE * stopgap.n_rows
        if entry.kind == "pin" or not (is_echo or is_worse):
            learner.adopt(self.catalogue.load(entry))
            self._shared = learner.model
            self._update = None
        self._current = entry

    def _follow_additions(self) -> None:
        pipeline = self._processor.pipeline
        entries = self.catalogue.pushed
        if entries != self._pushed:
            self._pushed = entries
            stored = map(self.catalogue.load_whole, entries)
            pipeline.pushed = [PushedModel(pushed, self._processor.job) for each in stored for pushed in each.pushed]
        entry = self.catalogue.find_latest("baselines")
        if entry != self._baselines:
            self._baselines = entry
            pipeline.inheritance.donor = None if entry is None else self._load_donor(entry)

    def _share_embedding(self) -> None:
        job = self._processor.job
        learner = self._processor.pipeline.learner
        if not job.output.embedding:
            return
        if learner.embedding.current is None:
            learner.take_embedding(self.catalogue.load_own_embedding())
        embedding = learner.embedding.current
        if self.epoch is None or embedding is None or learner.model is None:
            return
        if job.output.rebuild_embedding and not self.is_pinned:  # Each model brings its own.
            return
        entry = self.catalogue.find_latest("own-embedding")
        if embedding.version not in (self._sent_version, entry and entry.id):
            self._sent_version = embedding.version
            self._receipts.append(
                self.catalogue.add(StoredModel(job, learner.model), "own-embedding", embedding.version)
            )

    def _load_donor(self, entry: Entry) -> Donor:
        donor = restore_processor(self.catalogue.load_whole(entry), self._processor.job).pipeline
        return Donor(entry.place.name, donor.registry, donor.inheritance.heirs)

    def _renew_claim(self) -> None:
        is_confirmed = self.epoch is not None and self.epoch >= self.catalogue.epoch
        if is_confirmed or self._claim:
            return
        self.epoch = None
        milliseconds = time.time_ns() // 1_000_000
        self._claim = _Claim(max(self.catalogue.epoch + 1, milliseconds), self._checkpoints.request())

    def _gather_samples(self) -> None:
        """Even a sample whose checkpoint was never committed is made of the job's records."""
        if len(self._checkpoints.held) >= self._processor.pipeline.n_partitions:
            return
        try:
            self._state_tail = self._state_tail or self._cluster.open_tail(self._cluster.state)
        except PassingError:
            return
        if batch := self._state_tail.poll():
            self._samples.add(batch)
            return  # While more is coming, it may replace what has come.
        for value in self._samples.whole():
            snapshots.absorb(self._processor, read_part(self._samples, value), is_own=False)
            del self._samples.chunks[value]

    def _is_others_sample(self, text: str) -> bool:
        name = Name.parse(text)
        return name is not None and name.kind in ("window", "labels") and name.partition not in self._checkpoints.held
