"""Starting a live job's entities from those of a model that was fitted offline.

Nobody knows which partition, and so which replica, an entity belongs to before its first record. So each replica keeps
the fitted state aside, and copies an entity's when that comes.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamforest.online.entities.names import NO_SLOT
from streamforest.online.entities.registry import Registry
from streamforest.online.rows import Indices, Rows
from streamforest.online.stage import Part, Stage
from streamforest.online.step import Step


class Donor(NamedTuple):
    id: str
    registry: Registry
    stages: Sequence[Stage]


class Inheritance(Stage):
    """It takes no rows itself. `heirs` are the stages whose state bears on scores, in the order of a donor's."""

    name = "inheritance"

    def __init__(self, registry: Registry, heirs: Sequence[Stage]) -> None:
        super().__init__()
        self.heirs = heirs
        self.donor: Donor | None = None
        self._registry = registry
        self._settled_id: str | None = None  # Of the last donor that known entities have inherited from.

    def process(self, step: Step) -> None:
        pass

    def settle(self, spared: Indices) -> None:
        """Once for each donor: take what it has learnt of all entities, and of each that it has seen more of."""
        donor = self.donor
        if donor is None or donor.id == self._settled_id:
            return
        self._settled_id = donor.id
        for heir, stage in zip(self.heirs, donor.stages, strict=True):
            heir.inherit_shared(stage)
        slots = np.setdiff1d(self._registry.slots, spared)
        theirs = donor.registry.look_up([self._registry.names[slot] for slot in slots.tolist()])
        slots = slots[theirs != NO_SLOT]
        theirs = theirs[theirs != NO_SLOT]
        is_older = donor.registry.count_rows(theirs) > self._registry.count_rows(slots)
        self._copy(donor, theirs[is_older], slots[is_older])

    def welcome(self, rows: Rows) -> None:
        """Before these are taken. There must be room for their entities."""
        if self.donor is None:
            return
        names = (rows.partitions if rows.entities is None else rows.entities).tolist()
        unknown = np.flatnonzero(self._registry.look_up(names) == NO_SLOT)
        newcomers = list(dict.fromkeys(map(names.__getitem__, unknown.tolist())))
        theirs = self.donor.registry.look_up(newcomers)
        if (theirs != NO_SLOT).any():
            slots = self._registry.admit(newcomers)
            self._copy(self.donor, theirs[theirs != NO_SLOT], slots[theirs != NO_SLOT])

    def snapshot_shared(self) -> Part:
        return {"settled_id": self._settled_id}

    def restore_shared(self, part: Part) -> None:
        self._settled_id = part["settled_id"]

    def _copy(self, donor: Donor, theirs: Indices, slots: Indices) -> None:
        for heir, stage in zip(self.heirs, donor.stages, strict=True):
            heir.inherit(stage, theirs, slots)
