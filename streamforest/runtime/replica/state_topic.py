"""The layout of `<name>.state`. A value's name is `<partition>/<kind>/<token>`, and each checkpoint has a new token.

| kind       | holds                                                    | lies in the state topic's partition |
| ---------- | -------------------------------------------------------- | ----------------------------------- |
| checkpoint | a partition's own state, and its `Header`                | of the same number                  |
| window     | its share of the window                                  | of the same number                  |
| labels     | its share of the labelled rows                           | of the same number                  |
| shared     | a replica's job-wide state, and its `SharedHeader`       | 0, which every replica reads        |

Only the holder of the partition in a value's name erases it. A shared value has the lowest one that its writer held.
A checkpoint may hold only what has changed since an earlier one of its partition, its *base*, which then stays too.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import msgspec

from streamforest.errors import ModelError
from streamforest.online.incidents.events import Event, Notice
from streamforest.online.stage import Part
from streamforest.online.stored.compressed import expand_part
from streamforest.runtime.kafka.chunks import ChunkStore, StoredValue, cut_value, erase_values
from streamforest.runtime.kafka.sink import KafkaReceipt, KafkaSink
from streamforest.runtime.kafka.source import Commit
from streamforest.runtime.kafka.topics import Topic

SHARED_PARTITION = 0
_COMMIT_PREFIX = "streamforest:"  # Tells our commits from an operator's.
_PUBLISHED_MARK = "+"  # After the token: the checkpoint's events and notices have been sent.


class BaseGone(ModelError):
    """As for a checkpoint that a replica wrote after it had lost the partition."""


class TopicIdentity(msgspec.Struct, frozen=True):
    """What offsets belong to. A topic that is made again has the same name and a new id."""

    name: str
    id: str | None  # Brokers before Kafka 2.8 give none.

    @classmethod
    def of(cls, topic: Topic) -> "TopicIdentity":
        return cls(topic.name, topic.id)

    def differs_from(self, topic: Topic) -> bool:
        return self.name != topic.name or topic.has_other_id(self.id)


class Header(msgspec.Struct):
    """The keys that are stored beside a partition's state. Format 1 lacks those that have defaults."""

    offset: int
    samples: list[str]  # The names of its window and labels.
    events: list[Event]  # Not yet known to be published.
    input_topic: TopicIdentity | None = None
    shared_name: str | None = None  # In format 1, each checkpoint holds the job-wide state itself.
    notices: list[Notice] = []  # Not yet known to be sent to the leader.
    notice_position: int = 0  # In the leader's partition: up to which it has grouped others' notices.


class SharedHeader(msgspec.Struct):
    """The keys that are stored beside the job-wide state."""

    label_positions: dict[int, int] = {}
    label_topic: TopicIdentity | None = None


class Name(NamedTuple):
    partition: int
    kind: str
    token: str

    @classmethod
    def parse(cls, text: str) -> "Name | None":
        """None for a key that something else has written."""
        pieces = text.split("/")
        if len(pieces) != len(cls._fields) or not pieces[0].isdecimal():
            return None
        return cls(int(pieces[0]), pieces[1], pieces[2])

    @classmethod
    def of(cls, value: StoredValue) -> "Name":
        name = cls.parse(value.name)
        assert name is not None
        return name

    def __str__(self) -> str:
        return f"{self.partition}/{self.kind}/{self.token}"


def make_commit(offset: int, token: str, *, is_published: bool = False) -> Commit:
    return Commit(offset, _COMMIT_PREFIX + token + (_PUBLISHED_MARK if is_published else ""))


def token_of(commit: Commit | None) -> str | None:
    """The token of the checkpoint that a commit names. An operator's commit names none."""
    if commit is None or not commit.metadata.startswith(_COMMIT_PREFIX):
        return None
    return commit.metadata.removeprefix(_COMMIT_PREFIX).removesuffix(_PUBLISHED_MARK)


def says_published(commit: Commit | None, token: str) -> bool:
    """Whether the commit shows that the events and notices of this checkpoint have been sent."""
    return commit is not None and commit == make_commit(commit.offset, token, is_published=True)


def read_part(store: ChunkStore, value: StoredValue) -> Part:
    def read_base(name: str) -> bytes:
        for base in store.whole():
            if base.name == name:
                return store.read(base)
        raise BaseGone(f"its base {name} is gone")

    try:
        return expand_part(store.read(value), read_base)
    except ModelError as error:
        raise type(error)(f"cannot load the state {value.name}: {error}") from None


class StateTopic:
    """Writes and erases values in the partitions where they belong."""

    def __init__(self, sink: KafkaSink, topic: Topic) -> None:
        self._sink = sink
        self._topic = topic

    def locate(self, partition: int) -> int:
        """Where an input partition's own values lie. The input may have gained partitions since this was created."""
        return partition % self._topic.partitions

    def write(self, name: Name, value: bytes | bytearray) -> tuple[StoredValue, Iterator[KafkaReceipt]]:
        """Each chunk is sent only when its receipt is asked for, so the caller decides how many are on their way."""
        stored, chunks = cut_value(self._topic, str(name), value)
        return stored, (self._send(name, key, chunk) for key, chunk in zip(stored.keys, chunks, strict=True))

    def erase(self, values: Iterable[StoredValue]) -> list[KafkaReceipt]:
        by_partition: dict[int, list[StoredValue]] = defaultdict(list)
        for value in sorted(values):  # A set's order would differ from run to run.
            by_partition[self._locate_value(Name.of(value))].append(value)
        return [erase_values(self._sink, self._topic, partition, each) for partition, each in by_partition.items()]

    def _send(self, name: Name, key: bytes, chunk: bytes) -> KafkaReceipt:
        return self._sink.write(self._topic, self._locate_value(name), [key], [chunk])

    def _locate_value(self, name: Name) -> int:
        return SHARED_PARTITION if name.kind == "shared" else self.locate(name.partition)
