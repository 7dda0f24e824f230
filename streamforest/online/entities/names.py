"""Giving names slots, and finding them again.

A dict of a million names takes four cache misses a lookup, and this table one. It tells names apart by Python's own
64-bit hash, which is keyed anew in each process, so no producer can choose two that collide. By chance, a pair among a
million does so in one process of 40 million.
"""

import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamforest.jit import inline, kernel_in_place
from streamforest.online.rows import Indices

NAME_BYTES = 240  # A name of 64 characters, its places in the list and the table, and the holes that evictions leave.
NO_SLOT = -1
_NO_SLOTS = np.empty(0, np.intp)
_LEAST_CELLS = 64
_CELLS_PER_NAME = 2  # At the least, so that searches stay short.
_STABLE_HASH_SHIFT = 31

_CELL = np.dtype([("key", "i8"), ("entry", "i4")])  # The entry is 1 + the slot, or 0 in an empty cell.


class Names:
    def __init__(self) -> None:
        self.by_slot: list[Any] = []  # None for a free one.
        self._cells = np.zeros(_LEAST_CELLS, _CELL)
        self._free = np.empty(0, np.intp)

    def __len__(self) -> int:
        return len(self.by_slot) - len(self._free)

    def look_up(self, names: Sequence[Any]) -> Indices:
        """Each name's slot, or NO_SLOT."""
        slots = np.empty(len(names), np.intp)
        _look_up(self._cells, _find_keys(names), slots)
        return slots

    def look_up_numbers(self, numbers: NDArray[np.int32]) -> Indices | None:
        """For names that are small numbers, and so their own hashes. None unless all are known."""
        slots = np.empty(len(numbers), np.intp)
        return None if _look_up(self._cells, numbers, slots) else slots

    def admit(self, names: Sequence[Any]) -> tuple[Indices, Indices]:
        """Each name's slot, and the slots that are new."""
        slots = np.empty(len(names), np.intp)
        if not _look_up(self._cells, _find_keys(names), slots):
            return slots, _NO_SLOTS
        unknown = np.flatnonzero(slots == NO_SLOT)
        unknown_names = list(map(names.__getitem__, unknown.tolist()))
        newcomers = list(dict.fromkeys(unknown_names))
        new_slots = self._take_slots(len(newcomers))
        for slot, name in zip(new_slots.tolist(), newcomers, strict=True):
            self.by_slot[slot] = name
        self._grow()
        _insert(self._cells, _find_keys(newcomers), new_slots)
        slots[unknown] = self.look_up(unknown_names)
        return slots, new_slots

    def read(self, slots: Indices) -> list[Any]:
        return list(map(self.by_slot.__getitem__, slots.tolist()))

    def find_stable_hashes(self, slots: Indices) -> NDArray[np.int64]:
        """The same in every process."""
        checksums = map(zlib.crc32, map(str.encode, map(str, self.read(slots))))
        return np.fromiter(checksums, np.int64, len(slots)) << _STABLE_HASH_SHIFT

    def forget(self, slots: Indices) -> None:
        """These must be in use, and distinct."""
        _remove(self._cells, _find_keys(self.read(slots)))
        for slot in slots.tolist():
            self.by_slot[slot] = None
        self._free = np.append(self._free, slots)

    def _take_slots(self, count: int) -> Indices:
        reused = self._free[:count]
        self._free = self._free[count:]
        first = len(self.by_slot)
        self.by_slot += [None] * (count - len(reused))
        return np.append(reused, np.arange(first, len(self.by_slot)))

    def _grow(self) -> None:
        needed = _CELLS_PER_NAME * len(self)
        if needed > len(self._cells):
            used = self._cells[self._cells["entry"] > 0]
            self._cells = np.zeros(1 << needed.bit_length(), _CELL)
            _insert(self._cells, used["key"].copy(), used["entry"].astype(np.intp) - 1)


def _find_keys(names: Sequence[Any]) -> NDArray[np.int64]:
    return np.fromiter(map(hash, names), np.int64, len(names))


@inline
def _find_cell(cells: NDArray[Any], key: int) -> int:
    """By linear probing: the key's cell, or the empty one that it would take."""
    mask = len(cells) - 1
    place = key & mask
    while cells[place].entry and cells[place].key != key:
        place = (place + 1) & mask
    return place


@kernel_in_place
def _look_up(cells: NDArray[Any], keys: NDArray[np.integer], slots: Indices) -> int:
    """Gives how many are unknown."""
    n_unknown = 0
    for row in range(len(keys)):
        slots[row] = cells[_find_cell(cells, keys[row])].entry - 1
        n_unknown += slots[row] == NO_SLOT
    return n_unknown


@kernel_in_place
def _insert(cells: NDArray[Any], keys: NDArray[np.int64], slots: Indices) -> None:
    for row in range(len(keys)):
        cell = cells[_find_cell(cells, keys[row])]
        cell.key = keys[row]
        cell.entry = slots[row] + 1


@kernel_in_place
def _remove(cells: NDArray[Any], keys: NDArray[np.int64]) -> None:
    """The cells after a removed one are put in again, since their searches may have passed through it."""
    mask = len(cells) - 1
    for key in keys:
        place = _find_cell(cells, key)
        cells[place].entry = 0
        place = (place + 1) & mask
        while cells[place].entry:
            entry = cells[place].entry
            cells[place].entry = 0
            cell = cells[_find_cell(cells, cells[place].key)]
            cell.key = cells[place].key
            cell.entry = entry
            place = (place + 1) & mask
