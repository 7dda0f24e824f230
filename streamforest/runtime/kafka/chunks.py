"""Values of any size on a compacted topic. Each is cut into chunks, under a name that is never used again."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from streamforest.records.batch import Batch
from streamforest.runtime.kafka.sink import KafkaReceipt, KafkaSink
from streamforest.runtime.kafka.topics import Topic

_CHUNK_BYTES = 512 << 10  # Well under the 1 MB that brokers take by default.
_MESSAGE_SHARE = 3 / 4  # Of a smaller limit. The rest is room for the key, and for a codec that makes data grow.


class StoredValue(NamedTuple):
    """Where a value lies. A chunk's key is its name, its number and the count."""

    name: str
    n_chunks: int

    @property
    def keys(self) -> list[bytes]:
        return [f"{self.name}/{index}/{self.n_chunks}".encode() for index in range(self.n_chunks)]


def cut_value(topic: Topic, name: str, value: bytes | bytearray) -> tuple[StoredValue, Iterator[bytes]]:
    """The chunks are copied only as they are asked for."""
    size = min(_CHUNK_BYTES, int(topic.max_message_bytes * _MESSAGE_SHARE))
    starts = range(0, len(value), size)
    return StoredValue(name, len(starts)), (bytes(value[start : start + size]) for start in starts)


def erase_values(sink: KafkaSink, topic: Topic, partition: int, places: Iterable[StoredValue]) -> KafkaReceipt:
    keys = [key for place in places for key in place.keys]
    return sink.write(topic, partition, keys, [None] * len(keys))


class ChunkStore:
    """What has been read of such a topic, in the order in which it was written."""

    def __init__(self, is_wanted: Callable[[str], bool] = lambda _: True) -> None:
        self.chunks: dict[StoredValue, dict[int, bytes]] = {}
        self._is_wanted = is_wanted

    def add(self, batch: Batch) -> None:
        for row in range(len(batch)):
            name, *numbers = (batch.keys.item(row) or b"").decode(errors="replace").rsplit("/", 2)
            if len(numbers) != 2 or not all(map(str.isdecimal, numbers)) or not self._is_wanted(name):
                continue
            place = StoredValue(name, int(numbers[1]))
            chunk = batch.values.item(row)
            if chunk is None:
                self.chunks.pop(place, None)
            else:
                self.chunks.setdefault(place, {})[int(numbers[0])] = chunk

    def whole(self) -> list[StoredValue]:
        """A half-written value is never among these."""
        return [place for place, chunks in self.chunks.items() if len(chunks) == place.n_chunks]

    def read(self, place: StoredValue) -> bytes:
        return b"".join(chunk for _, chunk in sorted(self.chunks[place].items()))
