"""What every stage is: one pass over rows, with state that is its own and can move with a partition."""

import math
from collections.abc import Callable, Iterator, Mapping
from itertools import islice
from operator import attrgetter
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from streamforest.errors import ModelError
from streamforest.jit import inline
from streamforest.online.frozen import FrozenEntries, FrozenTable, as_byte_rows, copy_rows
from streamforest.online.rows import Indices
from streamforest.online.step import Step

Part = dict[str, Any]  # State as plain values and arrays. Its names are the stored format.

NO_PLACE = -1
_POOL_GROWTH = 4
_LARGEST_TIME = 1e11  # The year 5138. Only a damaged file holds more.
_read_array = attrgetter("array")


class Share(NamedTuple):
    """A partition, and the slots of its entities in their stored order. In `restore`, -1 is one to leave out."""

    partition: int
    slots: Indices
    shift: float = 0.0  # In `restore`: half-lives to add to the times of samples, if `window.half_life` has changed.
    is_lazy: bool = False  # In `snapshot`: whether tables may be frozen instead of copied.


class Table:
    """An array with an entry for each entity or partition, which is all zeros for a new one."""

    def __init__(self, dtype: DTypeLike, shape: tuple[int, ...] = ()) -> None:
        self.array: NDArray[Any] = np.zeros((0, *shape), dtype)
        self._frozen: FrozenTable | None = None

    @property
    def entry_bytes(self) -> int:
        return int(np.prod(self.array.shape[1:])) * self.array.itemsize

    def reserve(self, count: int) -> None:
        if count > len(self.array):
            grown = np.zeros((count, *self.array.shape[1:]), self.array.dtype)
            grown[: len(self.array)] = self.array
            self.array = grown

    def read(self, places: Indices) -> Any:
        entries = np.empty((len(places), *self.array.shape[1:]), self.array.dtype)
        copy_rows(as_byte_rows(self.array), places, as_byte_rows(entries))
        return as_columns(entries)

    def freeze(self, places: Indices) -> Any:
        """As `read`, but nothing is copied yet. Until `thaw`, call `preserve` before changing `array` directly."""
        self._frozen = self._frozen or FrozenTable(lambda: self.array)
        return FrozenEntries(self._frozen, places)

    def preserve(self, places: Indices) -> None:
        if self._frozen:
            self._frozen.preserve(places)

    def thaw(self) -> None:
        self._frozen = None

    def write(self, places: Indices, stored: Any) -> None:
        self.preserve(places)
        is_kept = places >= 0
        if not self.array.dtype.names:
            self.array[places[is_kept]] = stored[is_kept]
            return
        for name, column in stored.items():
            self.array[name][places[is_kept]] = column[is_kept]

    def clear(self, places: Indices) -> None:
        self.preserve(places)
        self.array[places] = 0


class Pool(Table):
    """Tables in which only some entities have an entry. Its own array gives 1 + each slot's place in them, or 0."""

    def __init__(self, tables: Mapping[str, Table], megabytes: int) -> None:
        super().__init__(np.int32)
        self._tables = tables
        self.member_bytes = sum(table.entry_bytes for table in tables.values())
        self._most_members = megabytes * 1_000_000 // self.member_bytes
        self._n_places = 0  # That have ever been used.
        self._n_reserved = 0
        self._free: list[int] = []

    def __len__(self) -> int:
        return self._n_places - len(self._free)

    @property
    def arrays(self) -> Iterator[NDArray[Any]]:
        """Of its tables, in their order."""
        return map(_read_array, self._tables.values())

    def find(self, slots: Indices) -> Indices:
        """Each slot's place, or NO_PLACE."""
        return self.array[slots].astype(np.intp) - 1

    def admit(self, slots: Indices, room: float) -> None:
        """Give places to up to `room` of the slots that have none, in order."""
        newcomers = dict.fromkeys(slots[self.array[slots] == 0].tolist())
        count = int(max(min(room, self._most_members - len(self)), 0))
        for slot in islice(newcomers, count):
            if not self._free:
                self._free.append(self._n_places)
                self._n_places += 1
            self.array[slot] = 1 + self._free.pop()
        if self._n_places > self._n_reserved:
            # Growing copies the tables, so the last step is taken while the copy is still well under the cap.
            wanted = _POOL_GROWTH * self._n_places
            self._n_reserved = wanted if 2 * wanted < self._most_members else self._most_members
            for table in self._tables.values():
                table.reserve(self._n_reserved)

    def read(self, places: Indices) -> Any:
        return self._describe(places, Table.read)

    def freeze(self, places: Indices) -> Any:
        return self._describe(places, Table.freeze)

    def preserve(self, places: Indices) -> None:
        members = self.find(places[places >= 0])
        for table in self._tables.values():
            table.preserve(members)

    def thaw(self) -> None:
        for table in self._tables.values():
            table.thaw()

    def write(self, places: Indices, stored: Any) -> None:
        slots = places[stored["is_member"]]
        self.admit(slots[slots >= 0], math.inf)
        members = np.where(slots >= 0, self.find(slots), NO_PLACE)
        for name, table in self._tables.items():
            table.write(members, stored[name])

    def clear(self, places: Indices) -> None:
        members = self.find(places[self.array[places] > 0])
        for table in self._tables.values():
            table.clear(members)
        self._free += members.tolist()
        super().clear(places)

    def _describe(self, slots: Indices, read: Callable[[Table, Indices], Any]) -> Part:
        is_member = self.array[slots] > 0
        members = self.find(slots[is_member])
        return {"is_member": is_member} | {name: read(table, members) for name, table in self._tables.items()}


@inline
def find_place(pool: NDArray[np.int32], slot: int) -> int:
    """As `Pool.find`, for a kernel that is given the pool's own array."""
    return int(pool[slot] - 1)


class Stage:
    """A stage takes rows strictly one after another, so how they are cut into steps changes nothing.

    State that is kept in the three mappings below is stored, moved and cleared for the stage. One with other state
    extends the methods.
    """

    name: ClassVar[str]  # In the stored format.
    # A promise that it changes an entity's entries only for a row of that entity, or through `Table`'s methods. A
    # checkpoint then need not copy them all at once.
    is_local: ClassVar[bool] = False

    def __init__(self) -> None:
        self.by_entity: dict[str, Table] = {}  # Indexed by slot.
        self.by_partition: dict[str, Table] = {}
        self.shared: dict[str, NDArray[Any]] = {}  # For the whole job.

    def process(self, step: Step) -> None:
        """Read what earlier stages have put in the step, and add this stage's findings."""
        raise NotImplementedError

    def reserve_entities(self, count: int) -> None:
        for table in self.by_entity.values():
            table.reserve(count)

    def reserve_partitions(self, count: int) -> None:
        for table in self.by_partition.values():
            table.reserve(count)

    def snapshot(self, share: Share) -> Part:
        own = np.array([share.partition])
        if share.is_lazy and self.is_local:
            part = {name: table.freeze(share.slots) for name, table in self.by_entity.items()}
        else:
            part = {name: table.read(share.slots) for name, table in self.by_entity.items()}
        return part | {name: table.read(own) for name, table in self.by_partition.items()}

    def restore(self, share: Share, part: Part) -> None:
        for name, table in self.by_entity.items():
            if name in part:  # A table that is newer than the state starts afresh.
                table.write(share.slots, part[name])
        for name, table in self.by_partition.items():
            table.write(np.array([share.partition]), part[name])

    def drop(self, share: Share) -> None:
        """Forget a partition that another replica now holds."""
        self.forget(share.slots)
        for table in self.by_partition.values():
            table.array[share.partition] = 0

    def forget(self, slots: Indices) -> None:
        """Clear these slots for other entities."""
        for table in self.by_entity.values():
            table.clear(slots)

    def inherit(self, donor: Self, theirs: Indices, slots: Indices) -> None:
        """Replace these slots' state by that of some entities in another job's stage."""
        self.forget(slots)
        for name, table in self.by_entity.items():
            table.write(slots, donor.by_entity[name].read(theirs))

    def inherit_shared(self, donor: Self) -> None:
        self.restore_shared(donor.snapshot_shared())

    def expect_moves(self, slots: Indices) -> None:
        """Partitions have been added, so these entities may now report to another replica."""

    def snapshot_shared(self) -> Part:
        return {name: array.copy() for name, array in self.shared.items()}

    def restore_shared(self, part: Part) -> None:
        """Into a stage that has seen nothing."""
        for name, array in self.shared.items():
            array[...] = part.get(name, array)

    def merge_shared(self, part: Part) -> None:
        """Take what is of use from another replica's shared state, while keeping this one's."""


def as_columns(entries: NDArray[Any]) -> Any:
    """Records are stored as named columns, so that adding one needs no migration."""
    if entries.dtype.names:
        return {name: entries[name] for name in entries.dtype.names}
    return entries


def check_range(stored: NDArray[Any], end: int, name: str) -> None:
    """For restored numbers that kernels use as indices."""
    if not ((stored >= 0) & (stored < end)).all():
        raise ModelError(f"the stored `{name}` is out of range")


def check_times(columns: Mapping[str, NDArray[Any]], *names: str) -> None:
    """For restored columns that become the dates of events."""
    for name in names:
        if name in columns and not (np.abs(columns[name]) < _LARGEST_TIME).all():
            raise ModelError(f"the stored `{name}` is out of range")
