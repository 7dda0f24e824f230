"""What is remembered of each entity, within a cap on memory. A job without `entity` has one for each partition."""

from collections.abc import Sequence
from itertools import repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamforest.jit import kernel
from streamforest.trees.tables import Floats

Slots = NDArray[np.intp]

_NAME_BYTES = 250  # A name of 64 characters, and its place in the index.
_EVICTED_SHARE = 1 / 16
_WANDERING = 8  # Sightings in other partitions. Adding partitions to a topic causes one.

STATE = np.dtype(
    [
        ("is_used", "?"),
        ("partition", "i4"),
        ("arrived_at", "f8"),  # In this partition.
        ("strays", "i4"),
        # How it reports.
        ("seen_at", "f8"),  # By its partition's clock.
        ("last_time", "f8"),  # By its own.
        ("interval", "f4"),
        ("jitter", "f4"),
        ("intervals", "i4"),
        ("is_silent", "?"),
        # Its baseline.
        ("born_at", "f8"),
        ("learnt", "i8"),
        ("odd", "i4"),  # Records in a row with a field far from it.
        # Its episode.
        ("level", "f4"),  # The mean of recent scores outside episodes, over that of normal rows.
        ("history", "i8"),  # Rows before the episode.
        ("episode", "f8"),  # An id, or 0 if there is none.
        ("started", "f8"),
        ("length", "i8"),
        ("striking", "i4"),
        ("quiet", "i4"),
        # Its incident.
        ("height", "f4"),  # Of its last record.
        ("evidence", "f4"),
        ("patience", "i4"),  # Calm records that close it, or 0 if none is open.
        ("calm", "i4"),
        ("alarmed_at", "f8"),
    ],
    align=True,
)


class Entities:
    """Arrays by slot. They are made at full size, and take up memory only as slots are used."""

    def __init__(self, megabytes: int, n_numbers: int, n_moments: int, n_counters: int) -> None:
        each = STATE.itemsize + 8 * (n_numbers * n_moments + 2 * n_counters) + _NAME_BYTES
        self.capacity = max(16, megabytes * 1_000_000 // each)
        self.states: NDArray[Any] = np.zeros(self.capacity, STATE)
        self.moments = np.zeros((self.capacity, n_numbers, n_moments))
        self.counts = np.zeros((self.capacity, n_counters, 2))  # The last value, and its time.
        self.names: list[Any] = []
        self.evictions = 0
        self._slots: dict[Any, int] = {}
        self._free: list[int] = []

    def __len__(self) -> int:
        return len(self._slots)

    @property
    def used(self) -> NDArray[Any]:
        """The states up to the highest slot ever used."""
        return self.states[: len(self.names)]

    def look_up(self, names: Sequence[Any]) -> Slots:
        """Each name's slot, or -1."""
        return np.fromiter(map(self._slots.get, names, repeat(-1)), np.intp, len(names))

    def find(self, names: Sequence[Any]) -> Slots:
        """Each name's slot. There must be room for those that are new: see `choose_evicted`."""
        slots = self.look_up(names)
        if len(unknown := np.flatnonzero(slots < 0)):
            slots[unknown] = [self._slot_of(names[index]) for index in unknown.tolist()]
        return slots

    def choose_evicted(self, n_new: int) -> Slots:
        """None if there is room. Otherwise the longest unseen, sparing those with an open incident."""
        if len(self) + n_new <= self.capacity:
            return np.empty(0, np.intp)
        states = self.used
        claims = np.where(states["is_used"], states["seen_at"] + 1e12 * (states["patience"] > 0), np.inf)
        count = min(len(self), max(n_new, int(self.capacity * _EVICTED_SHARE)))
        self.evictions += count
        return np.argpartition(claims, count - 1)[:count]

    def in_partition(self, partition: int) -> Slots:
        return np.flatnonzero(self.used["is_used"] & (self.used["partition"] == partition))

    def remove(self, slots: Slots) -> None:
        self.states[slots] = self.moments[slots] = self.counts[slots] = 0
        for slot in slots.tolist():
            del self._slots[self.names[slot]]
            self.names[slot] = None
            self._free.append(slot)

    def settle(self, slots: Slots, partitions: NDArray[np.int32], times: Floats) -> bool:
        """Note each record's partition. Gives whether an entity has just proved to wander between partitions."""
        return _settle(self.states, slots, partitions, times)

    def count_wanderers(self) -> int:
        return int(np.count_nonzero(self.used["strays"] >= _WANDERING))

    def _slot_of(self, name: Any) -> int:
        if (slot := self._slots.get(name)) is None:
            if not self._free:
                self._free.append(len(self.names))
                self.names.append(None)
            slot = self._slots[name] = self._free.pop()
            self.names[slot] = name
        return slot


@kernel
def _settle(states: NDArray[Any], slots: Slots, partitions: NDArray[np.int32], times: Floats) -> bool:
    has_wanderer = False
    for row in range(len(slots)):
        state, time = states[slots[row]], times[row]
        if not state.is_used:
            state.is_used, state.partition, state.arrived_at = True, partitions[row], time
        elif state.partition != partitions[row] and time > state.arrived_at:  # Else it is the old partition's backlog.
            state.strays = 1 if time - state.arrived_at > 86_400 and time >= state.seen_at else state.strays + 1
            has_wanderer |= state.strays == _WANDERING
            if time >= state.seen_at:
                state.partition, state.arrived_at = partitions[row], time
    return has_wanderer
