"""The models topic: the last few models of a job, and any that is pinned."""

import re
import secrets
import time
from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

from streamforest.errors import ModelError
from streamforest.job import Job
from streamforest.online.scoring.generation import Generation
from streamforest.online.stored.models import JOB_KINDS, StoredModel
from streamforest.online.stored.snapshots import fingerprint
from streamforest.packing import pack, unpack
from streamforest.records.batch import Batch
from streamforest.runtime.kafka.chunks import ChunkStore, StoredValue, erase_values, write_values
from streamforest.runtime.kafka.connection import Cluster
from streamforest.runtime.kafka.sink import KafkaReceipt
from streamforest.runtime.kafka.tail import Tail, do_nothing

KEPT_MODELS = 10
_ABANDONED_SECONDS = 3_600  # A model that is still half written after this long has lost its writer.
# The fields of an `Entry`, and a random part. Eleven digits of seconds stay within the years that a date can have.
_NAME = re.compile(r"(model|pin)/[^/]*/\d{1,20}/[^/]*/\d{1,20}/\d{1,11}/[^/]*")


class Entry(NamedTuple):
    """All that its name says of a model. A pin is a copy, so that no trimming can take it away."""

    place: StoredValue
    kind: str
    fingerprint: str
    epoch: int  # Of the replica that trained it. A later trainer has a higher one.
    id: str
    n_rows: int
    time: int

    @classmethod
    def of(cls, place: StoredValue) -> "Entry":
        kind, fingerprint, epoch, name, n_rows, seconds, _ = place.name.split("/")
        return cls(place, kind, fingerprint, int(epoch), name, int(n_rows), int(seconds))


class ModelList:
    """What the topic holds. It writes nothing."""

    def __init__(self, job: Job, tail: Tail) -> None:
        self.entries: list[Entry] = []  # The oldest first, and pins last.
        self.fingerprint = fingerprint(job)
        self._store = ChunkStore(lambda name: bool(_NAME.fullmatch(name)))
        self._tail = tail

    @property
    def current(self) -> Entry | None:
        """The one that replicas score with."""
        return next((entry for entry in reversed(self.entries) if entry.fingerprint == self.fingerprint), None)

    @property
    def epoch(self) -> int:
        return max((entry.epoch for entry in self.entries), default=0)

    def refresh(self, *, to_end: bool = False, meanwhile: Callable[[], None] = do_nothing) -> None:
        """`meanwhile` is as for `Tail.read_to_end`."""
        if to_end:
            for batch in self._tail.read_to_end(meanwhile=meanwhile):
                self._add(batch)
        elif latest := self._tail.poll():
            self._add(latest)

    def _add(self, batch: Batch) -> None:
        self._store.add(batch)
        entries = map(Entry.of, self._store.whole())
        self.entries = sorted(entries, key=lambda entry: (entry.kind == "pin", entry.epoch))

    def read(self, entry: Entry) -> bytes:
        return self._store.read(entry.place)

    def load(self, entry: Entry) -> Generation:
        try:
            generation: Generation = unpack(self.read(entry), JOB_KINDS).generation
        except ModelError as error:
            raise ModelError(f"cannot load the model {entry.id}: {error}") from None
        return generation


class Catalogue(ModelList):
    """A list that can also be changed."""

    def __init__(self, job: Job, cluster: Cluster) -> None:
        super().__init__(job, cluster.open_tail(cluster.models))
        self._job = job
        self._cluster = cluster

    def publish(
        self, generation: Generation, epoch: int, kind: Literal["model", "pin"] = "model"
    ) -> tuple[StoredValue, KafkaReceipt]:
        suffix = secrets.token_hex(4)  # A name is never used again.
        name = f"{kind}/{self.fingerprint}/{epoch}/{generation.id}/{generation.n_rows}/{int(time.time())}/{suffix}"
        value = pack(StoredModel(self._job, generation), JOB_KINDS)
        (place,), receipt = write_values(self._cluster.sink, self._cluster.models, 0, {name: value})
        return place, receipt

    def erase(self, entries: list[Entry]) -> KafkaReceipt:
        return erase_values(self._cluster.sink, self._cluster.models, 0, [entry.place for entry in entries])

    def trim(self, replaced: Sequence[Entry] = ()) -> KafkaReceipt:
        """Erase old and abandoned models, and those that are `replaced`."""
        unfinished = map(Entry.of, self._store.chunks.keys() - {entry.place for entry in self.entries})
        abandoned = [entry for entry in unfinished if entry.time < time.time() - _ABANDONED_SECONDS]
        models = [entry for entry in self.entries if entry.kind == "model" and entry not in replaced]
        return self.erase([*models[:-KEPT_MODELS], *abandoned, *replaced])
