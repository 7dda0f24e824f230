"""The models topic: the last few models of a job, any that is pinned, and what has been pushed beside them."""

import re
import secrets
import time
from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

from streamforest.errors import ModelError
from streamforest.job import Job
from streamforest.online.scoring.embedding import Embedding
from streamforest.online.scoring.generation import Generation
from streamforest.online.stored.models import StoredModel
from streamforest.online.stored.snapshots import fingerprint
from streamforest.records.batch import Batch
from streamforest.runtime.kafka.chunks import ChunkStore, StoredValue, cut_value, erase_values
from streamforest.runtime.kafka.connection import Cluster
from streamforest.runtime.kafka.sink import KafkaReceipt
from streamforest.runtime.kafka.tail import Tail, do_nothing
from streamforest.runtime.offline.model_files import pack_model, unpack_model

EntryKind = Literal["model", "pin", "head", "embedding", "baselines", "own-embedding"]
KEPT_MODELS = 10
_BASELINES_SECONDS = 30 * 86_400  # An entity that has not come by then has little use for its old state.
_ABANDONED_SECONDS = 3_600  # A model that is still half written after this long has lost its writer.
# The fields of an `Entry`, and a random part. Eleven digits of seconds stay within the years that a date can have.
_NAME = re.compile(r"(model|pin|head|embedding|baselines|own-embedding)/[^/]*/\d{1,20}/[^/]*/\d{1,20}/\d{1,11}/[^/]*")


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
        return self.find_latest("model", "pin")

    @property
    def pushed(self) -> list[Entry]:
        """The head and the embedding that are in use, if any."""
        return [entry for entry in (self.find_latest("head"), self.find_latest("embedding")) if entry]

    def find_latest(self, *kinds: EntryKind) -> Entry | None:
        """That suits the job."""
        fitting = (entry for entry in reversed(self.entries) if entry.fingerprint == self.fingerprint)
        return next((entry for entry in fitting if entry.kind in kinds), None)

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
        generation = self.load_whole(entry).generation
        if generation is None:
            raise ModelError(f"{entry.id} is a pushed {entry.kind}, which is in use until `models unpin`")
        return generation

    def load_own_embedding(self) -> Embedding | None:
        """That the job has grown. It is stored apart too, since a pushed or pinned model may lack it."""
        entry = self.find_latest("own-embedding")
        return self.load(entry).output_embedding if entry else None

    def load_whole(self, entry: Entry) -> StoredModel:
        try:
            stored: StoredModel = unpack_model(self.read(entry))
        except ModelError as error:
            raise ModelError(f"cannot load the model {entry.id}: {error}") from None
        return stored


class Catalogue(ModelList):
    """A list that can also be changed."""

    def __init__(self, job: Job, cluster: Cluster) -> None:
        super().__init__(job, cluster.open_tail(cluster.models))
        self._job = job
        self._cluster = cluster

    def publish(
        self, generation: Generation, epoch: int, kind: Literal["model", "pin"] = "model"
    ) -> tuple[StoredValue, KafkaReceipt]:
        return self._write(StoredModel(self._job, generation), kind, epoch, generation.id, generation.n_rows)

    def add(self, stored: StoredModel, kind: EntryKind, name: str) -> KafkaReceipt:
        """A head, an embedding or baselines. The latest of each goes with whatever model is current."""
        return self._write(stored._replace(job=self._job), kind, self.epoch, name, 0)[1]

    def _write(
        self, stored: StoredModel, kind: EntryKind, epoch: int, model_id: str, n_rows: int
    ) -> tuple[StoredValue, KafkaReceipt]:
        suffix = secrets.token_hex(4)  # A name is never used again.
        name = f"{kind}/{self.fingerprint}/{epoch}/{model_id}/{n_rows}/{int(time.time())}/{suffix}"
        place, chunks = cut_value(self._cluster.models, name, pack_model(stored))
        return place, self._cluster.sink.write(self._cluster.models, 0, place.keys, list(chunks))

    def erase(self, entries: list[Entry]) -> KafkaReceipt:
        return erase_values(self._cluster.sink, self._cluster.models, 0, [entry.place for entry in entries])

    def trim(self, replaced: Sequence[Entry] = ()) -> KafkaReceipt:
        """Erase old and abandoned models, and those that are `replaced`."""
        unfinished = map(Entry.of, self._store.chunks.keys() - {entry.place for entry in self.entries})
        abandoned = [entry for entry in unfinished if entry.time < time.time() - _ABANDONED_SECONDS]
        models = [entry for entry in self.entries if entry.kind == "model" and entry not in replaced]
        long_ago = time.time() - _BASELINES_SECONDS
        stale = [entry for entry in self.entries if entry.kind == "baselines" and entry.time < long_ago]
        embeddings = [entry for entry in self.entries if entry.kind == "own-embedding"]
        return self.erase([*models[:-KEPT_MODELS], *embeddings[:-1], *abandoned, *stale, *replaced])
