"""What a Kafka cluster keeps: logs that may be compacted, and consumer groups."""

import struct
from bisect import bisect_left
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from operator import attrgetter

from kafka.record.default_records import DefaultRecordBatchBuilder

_TOMBSTONE_SECONDS = 30  # As `delete.retention.ms`: longer than any freeze, and so than any one reading.
_offset_of = attrgetter("offset")


@dataclass
class Record:
    offset: int
    time: float
    key: bytes | None
    value: bytes | None
    headers: bytes | None = None  # As they lie on the wire. Only the checks read them.

    @cached_property
    def as_batch(self):
        builder = DefaultRecordBatchBuilder(2, 0, False, -1, -1, -1, 1 << 30)
        builder.append(0, int(1_000 * self.time), self.key, self.value, [])
        batch = builder.build()
        struct.pack_into(">q", batch, 0, self.offset)  # The checksum does not cover it.
        return bytes(batch)


class Log:
    """One partition."""

    def __init__(self):
        self.records = []
        self.end = 0

    def append(self, time, key, value, headers=None):
        self.records.append(Record(self.end, time, key, value, headers))
        self.end += 1

    def read(self, offset, most_records):
        first = bisect_left(self.records, offset, key=_offset_of)
        return b"".join(record.as_batch for record in self.records[first : first + most_records])

    def compact(self, n_spared, wall):
        """The last records are in the active segment, which a broker leaves alone."""
        latest = {record.key: record for record in self.records[:-n_spared]}
        kept = [each for each in latest.values() if each.value is not None or wall - each.time < _TOMBSTONE_SECONDS]
        self.records[:-n_spared] = sorted(kept, key=_offset_of)


class Group:
    """The eager protocol: a rebalance ends once every member has joined again, or has been dropped."""

    def __init__(self, n_partitions, *, has_one_reader):
        self.generation = 0
        self.is_rebalancing = False
        self.assignments = {}  # By member id.
        self.commits = {}
        self._joined = set()
        self._n_partitions = n_partitions
        self._has_one_reader = has_one_reader

    def join(self, member):
        self.assignments.setdefault(member, [])
        self._joined.add(member)
        self._rebalance()

    def has_joined(self, member):
        return member in self._joined

    def drop(self, member):
        if member in self.assignments:
            del self.assignments[member]
            self._joined.discard(member)
            self._rebalance()

    def commit(self, member, generation, commits):
        """Gives whether it is accepted. As in Kafka, it still is while others are joining."""
        is_accepted = member in self.assignments and generation == self.generation
        if is_accepted:
            self.commits |= commits
        return is_accepted

    def _rebalance(self):
        self.is_rebalancing = self._joined != self.assignments.keys()
        if self.is_rebalancing:
            return
        self.generation += 1
        readers = sorted(self._joined)[: 1 if self._has_one_reader else None]
        self.assignments = {member: [] for member in self.assignments}
        for partition in range(self._n_partitions) if readers else ():
            self.assignments[readers[partition * len(readers) // self._n_partitions]].append(partition)
        self._joined = set()


class Broker:
    def __init__(self, n_partitions):
        self.n_partitions = n_partitions
        self.logs = defaultdict(Log)  # By topic and partition.
        self.replicas = Group(n_partitions, has_one_reader=False)
        self.regroupers = Group(n_partitions, has_one_reader=True)

    def list_records(self, topic):
        return [record for number in range(self.n_partitions) for record in self.logs[topic, number].records]

    def is_committed(self, group, topic):
        """Whether the group has got to the topic's end."""
        offsets = {number: commit.offset for number, commit in group.commits.items()}
        return all(offsets.get(number, 0) == self.logs[topic, number].end for number in range(self.n_partitions))
