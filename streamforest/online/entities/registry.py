"""Giving each entity a slot in the stages' tables, within a cap on memory.

A job without `entity` has one for each partition, whose name is the partition's number.
"""

import logging
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamforest.jit import as_int, inline, kernel_in_place
from streamforest.online.entities.names import NO_SLOT, Names
from streamforest.online.prefetch import prefetch
from streamforest.online.rows import Indices, Rows
from streamforest.online.stage import Part, Share, Stage, Table
from streamforest.online.step import Step, StepTable

_EVICTED_SHARE = 1 / 16  # At a time, since choosing them looks at all.
_WANDERING_STRAYS = 8  # Rows in other partitions. Adding partitions to a topic causes one.
_FORGIVEN_SECONDS = 86_400  # After this long in one partition, earlier strays no longer count.
_OFFSET_BITS = 47  # Of a row's identity. The partition has those above.
_ODD_MIXER = 0x2545_F491_4F6C_DD1D  # Any large odd number spreads neighbouring values over all bits.

ENTITY = np.dtype(
    [
        ("n_rows", "i8"),  # 0 for a free slot.
        ("seen_at", "f8"),
        ("arrived_at", "f8"),  # In its partition.
        ("partition", "i4"),
        ("strays", "i4"),
    ],
    align=True,
)

log = logging.getLogger(__name__)


class Registry(Stage):
    name = "entities"

    def __init__(self, entity_field: str | None) -> None:
        super().__init__()
        self.capacity = 0
        self.evictions = 0
        self.has_entities = entity_field is not None  # Otherwise its entities are the partitions.
        self.is_scattered = False  # Whether most entities wander between partitions.
        self._field = entity_field
        self._entities = self.by_entity["entities"] = Table(ENTITY)
        self._name_hashes = self.by_entity["name_hashes"] = Table(np.int64)
        self._names = Names()
        self._has_warned = False

    def __len__(self) -> int:
        return len(self._names)

    @property
    def names(self) -> list[Any]:
        """By slot."""
        return self._names.by_slot

    @property
    def slots(self) -> Indices:
        return np.flatnonzero(self._used["n_rows"])

    @property
    def _used(self) -> NDArray[Any]:
        return self._entities.array[: len(self.names)]

    def process(self, step: Step) -> None:
        rows = step.rows
        slots = self._find_slots(rows)
        step.spare_slots = self.capacity - len(self._names)
        if _settle(self._entities.array, slots, step.table):
            self._note_wandering()
        if rows.entities is None:
            _identify_by_offset(rows.offsets, rows.parts, step.table)
        else:
            _identify_by_entity(self._name_hashes.array, step.table)

    def count_fitting(self, rows: Rows, taken: float, growth: float) -> int:
        """How many of the rows come before the first whose entity there may be no room for.

        Series have `taken` the memory of so many entities, and each row may take `growth` more.
        """
        room = self.capacity - len(self._names) - taken
        if rows.entities is None or len(rows) * (1 + growth) <= room:
            return len(rows)
        newcomers = set()
        for place in np.flatnonzero(self.look_up(rows.entities.tolist()) == NO_SLOT).tolist():
            newcomers.add(rows.entities[place])
            if len(newcomers) + place * growth > room:
                return int(place)
        return len(rows)

    def choose_evicted(self, n_new: float, spared: Indices) -> Indices:
        """Slots to free so that `n_new` entities fit: those unseen for longest, and `spared` only as a last resort."""
        lacking = math.ceil(len(self) + n_new - self.capacity)
        if lacking <= 0:
            return np.empty(0, np.intp)
        slots = self.slots
        # Ties go by name, since slots differ after a restart.
        order = np.lexsort((self._name_hashes.array[slots], self._used["seen_at"][slots], np.isin(slots, spared)))
        chosen = slots[order[: max(lacking, int(len(self) * _EVICTED_SHARE))]]
        self.evictions += len(chosen)
        return chosen

    def look_up(self, names: Sequence[Any]) -> Indices:
        """Each name's slot, or NO_SLOT."""
        return self._names.look_up(names)

    def admit(self, names: Sequence[Any]) -> Indices:
        """Each name's slot. There must be room for those that are new."""
        slots, new = self._names.admit(names)
        if len(new):
            self._name_hashes.array[new] = self._names.find_stable_hashes(new)
        return slots

    def count_rows(self, slots: Indices) -> NDArray[np.int64]:
        counts: NDArray[np.int64] = self._entities.array["n_rows"][slots]
        return counts

    def find_share(self, partition: int) -> Share:
        used = self._used
        return Share(partition, np.flatnonzero((used["n_rows"] > 0) & (used["partition"] == partition)))

    def find_partitions(self, slots: Indices) -> NDArray[np.int32]:
        partitions: NDArray[np.int32] = self._entities.array["partition"][slots]
        return partitions

    def snapshot(self, share: Share) -> Part:
        return {"entities": self._entities.read(share.slots)}

    def restore(self, share: Share, part: Part) -> None:
        self._entities.write(share.slots, part["entities"])
        slots = share.slots[share.slots != NO_SLOT]
        entities = self._entities.array
        entities["partition"][slots] = share.partition
        entities["n_rows"][slots] = np.maximum(entities["n_rows"][slots], 1)

    def forget(self, slots: Indices) -> None:
        super().forget(slots)
        self._names.forget(slots)

    def _find_slots(self, rows: Rows) -> Indices:
        if rows.entities is not None:
            return self.admit(rows.entities.tolist())
        slots = self._names.look_up_numbers(rows.partitions)
        return self.admit(rows.partitions.tolist()) if slots is None else slots

    def _note_wandering(self) -> None:
        """One stray producer is no reason to regroup, but a topic that is keyed by something else is."""
        self.is_scattered |= 2 * int(np.count_nonzero(self._used["strays"] >= _WANDERING_STRAYS)) >= len(self)
        if not self._has_warned:
            self._has_warned = True
            log.warning("the records of one `%s` come in several partitions", self._field)


@kernel_in_place
def _settle(entities: NDArray[Any], slots: Indices, step: StepTable) -> bool:
    """Gives whether an entity has just proved to wander between partitions."""
    has_wanderer = False
    for row in range(len(slots)):
        prefetch(entities, slots, row)
        entity = entities[slots[row]]
        if entity.n_rows == 0:
            entity.partition = step.partitions[row]
            entity.arrived_at = step.past_times[row]
        elif entity.partition != step.partitions[row] and step.past_times[row] > entity.arrived_at:
            _note_stray(entity, step.partitions[row], step.past_times[row])
            has_wanderer |= entity.strays == _WANDERING_STRAYS
        if entity.partition == step.partitions[row]:
            entity.seen_at = step.nows[row]
        entity.n_rows += 1
        step.homes[row] = entity.partition
        step.slots[row] = slots[row]
        step.ordinals[row] = entity.n_rows
    return has_wanderer


@kernel_in_place
def _identify_by_offset(offsets: NDArray[np.int64], parts: NDArray[np.int32], step: StepTable) -> None:
    for row in range(len(step)):
        step.identities[row] = ((as_int(step.partitions[row]) << _OFFSET_BITS) ^ offsets[row]) + parts[row] * _ODD_MIXER


@kernel_in_place
def _identify_by_entity(name_hashes: NDArray[np.int64], step: StepTable) -> None:
    """The same in a file as in a topic, however that is partitioned."""
    for row in range(len(step)):
        time_bits = np.float64(step.times[row]).view(np.int64)
        step.identities[row] = (name_hashes[step.slots[row]] + step.ordinals[row]) * _ODD_MIXER + time_bits


@inline
def _note_stray(entity: Any, partition: int, time: float) -> None:
    is_latest = time >= entity.seen_at
    if is_latest and time - entity.arrived_at > _FORGIVEN_SECONDS:
        entity.strays = 0
    entity.strays += 1
    if is_latest:
        entity.partition = partition
        entity.arrived_at = time
