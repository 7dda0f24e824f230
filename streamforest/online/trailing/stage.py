"""The stage that gives each field with `over` its value."""

import logging
import math
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from streamforest.errors import ModelError
from streamforest.jit import kernel_in_place
from streamforest.job import Job
from streamforest.online.rows import Bools, Indices
from streamforest.online.shaping.takes import MAX, MIN, adds_up
from streamforest.online.stage import Part, Share, Stage, Table, check_range
from streamforest.online.step import Step, StepTable
from streamforest.online.trailing.chance import add_noise
from streamforest.online.trailing.sweeping import drop_expired, find_largest_size, shrink
from streamforest.online.trailing.takes import (
    LATENESS_TICKS,
    TICKS_PER_SECOND,
    Plan,
    add_and_read,
    as_ticks,
)
from streamforest.online.trailing.treaps import NODE, Arena, Entries, Roots, build, list_entries
from streamforest.records.layout import Layout
from streamforest.trees.tables import Floats

ENTRY_BYTES = NODE.itemsize + 16  # A sweep or a checkpoint also lists its key and value.
_MOST_MEMORY = 1 / 2  # Of the job's cap. The rest is for the entities themselves.
_LEAST_MEMORY = 1 / 256  # Of the same, for new entries. A sweep looks at every entity, so it must not come too often.
_GROWTH = 1 / 2  # Of what a sweep has kept, until the next. More takes memory, and less takes time.
_LEAST_ROWS = 64  # Between sweeps, however many fields there are.
_MOST_COUNT = 2**31  # Nodes have 32-bit numbers.

OWNER = np.dtype(
    [
        ("lag", "f4"),  # Seconds behind its partition's clock, at its last row. Its entries expire by its own time.
        ("home", "i4"),
    ]
)
CLOCK = np.dtype([("now", "f8"), ("began", "f8"), ("has_begun", "?")], align=True)  # A partition's.

log = logging.getLogger(__name__)


class _Tables(NamedTuple):
    roots: Roots
    owners: NDArray[Any]
    clocks: NDArray[Any]


class _Found(NamedTuple):
    values: Floats  # At first, the records' own.
    judged: Floats
    is_unjudged: Bools


class Trailing(Stage):
    """Entities share one arena, so an idle one takes no room in it. Sweeps come after set numbers of rows."""

    name = "trailing"

    def __init__(self, job: Job) -> None:
        super().__init__()
        self._plan = Plan.of(job)
        self.columns = self._plan.fields["column"]
        layout = Layout.of(job)
        groups = layout.find_groups()
        self._has_groups = len(groups) > 1
        self._row_mates = [groups[layout.fields[column].by_paths] for column in self.columns]
        all_entries = job.entity_memory_mb * 1_000_000 / ENTRY_BYTES
        self._most_kept = int(all_entries * _MOST_MEMORY / (1 + _GROWTH))
        self._least_new = all_entries * _LEAST_MEMORY
        # A distinct value that is seen again may take two in its first tree, but then takes none in its second.
        self._nodes_per_row = len(self._plan.trees)
        self._arena = Arena.empty()
        self._has_warned = False
        self._roots = Table(np.int32, (len(self._plan.trees),))
        self._owners = Table(OWNER)
        self._clocks = Table(CLOCK)
        self._n_kept = np.zeros(1, np.int64)  # Entries, at the last sweep.
        self._n_rows = np.zeros(1, np.int64)  # Since then.
        if len(self.columns):
            self.by_entity = {"roots": self._roots, "owners": self._owners}
            self.by_partition = {"clocks": self._clocks}
            self.shared = {"n_kept": self._n_kept, "n_rows": self._n_rows}

    @property
    def rows_to_sweep(self) -> int:
        """A step must not be longer."""
        return max(self._rows_between_sweeps - int(self._n_rows[0]), 1)

    @property
    def n_bytes(self) -> int:
        """The most that the entries can take until the next sweep."""
        return ENTRY_BYTES * (int(self._n_kept[0]) + self._rows_between_sweeps * self._nodes_per_row)

    @property
    def _rows_between_sweeps(self) -> int:
        n_new = max(_GROWTH * min(int(self._n_kept[0]), self._most_kept), self._least_new)
        return max(int(n_new / self._nodes_per_row), _LEAST_ROWS)

    def process(self, step: Step) -> None:
        if not len(self.columns):
            return
        self._copy_values(step)
        self._arena = self._arena.with_room(max(self.rows_to_sweep, len(step)) * self._nodes_per_row)
        tables = _Tables(self._roots.array, self._owners.array, self._clocks.array)
        has_field = self._find_own_fields(step)
        found = _Found(step.values, step.judged, step.is_unjudged)
        _follow(self._arena, tables, self._plan.fields, step.table, has_field, found)
        self._n_rows += len(step)
        if self._n_rows[0] >= self._rows_between_sweeps:
            self._sweep()

    def peek(self, step: Step) -> None:
        """For rows from outside the stream, whose spans are long gone."""
        self._copy_values(step)
        step.values[:, self.columns] = np.nan
        step.judged[:, self.columns] = np.nan
        step.is_unjudged[:, self.columns] = True

    def snapshot(self, share: Share) -> Part:
        if not len(self.columns):
            return {}
        sizes, keys, values = list_entries(self._arena, self._roots.array[share.slots].ravel())
        count = sizes.sum()
        return {
            "lags": self._owners.array["lag"][share.slots],
            "clock": self._clocks.read(np.array([share.partition])),
            "sizes": sizes,
            "keys": keys[:count],
            "values": values[:count],
        }

    def restore(self, share: Share, part: Part) -> None:
        if not len(self.columns):
            return
        entries = Entries(part["sizes"].astype(np.int32), part["keys"].astype(np.int64), part["values"].astype(float))
        operations = np.tile(self._plan.trees["operation"], len(share.slots))
        check_range(entries.sizes, _MOST_COUNT, "sizes")
        is_whole = entries.keys.shape == entries.values.shape == (entries.sizes.sum(),)
        if not is_whole or entries.sizes.shape != operations.shape:
            raise ModelError("the stored `sizes` do not fit the entries")
        self._roots.write(share.slots, self._build(entries, operations).reshape(-1, len(self._plan.trees)))
        self._owners.write(share.slots, {"lag": part["lags"], "home": np.full(len(share.slots), share.partition)})
        self._clocks.write(np.array([share.partition]), part["clock"])

    def inherit(self, donor: Self, theirs: Indices, slots: Indices) -> None:
        if not len(self.columns):
            return
        sizes, keys, values = list_entries(donor._arena, donor._roots.array[theirs].ravel())
        operations = np.tile(self._plan.trees["operation"], len(slots))
        roots = self._build(Entries(sizes, keys[: sizes.sum()], values[: sizes.sum()]), operations)
        self._roots.write(slots, roots.reshape(-1, len(self._plan.trees)))

    def inherit_shared(self, donor: Self) -> None:
        """Its spans have been filling for as long as the donor's."""
        begun = donor._clocks.array[donor._clocks.array["has_begun"]]
        if len(begun):
            self._clocks.array[~self._clocks.array["has_begun"]] = begun[0]

    def restore_shared(self, part: Part) -> None:
        super().restore_shared(part)
        for name, count in self.shared.items():
            check_range(count, _MOST_COUNT, name)

    def _copy_values(self, step: Step) -> None:
        """They may still be those of the rows."""
        step.values = step.values.copy()
        step.judged = step.judged.copy()
        step.is_unjudged = step.is_unjudged.copy()

    def _find_own_fields(self, step: Step) -> Bools:
        """Fields with different `by` are in different rows."""
        has_field = np.ones((len(step), len(self.columns)), np.bool_)
        if self._has_groups and step.rows.is_unknown is not None:
            for index, columns in enumerate(self._row_mates):
                has_field[:, index] = ~step.rows.is_unknown[:, columns].all(axis=1)
        return has_field

    def _sweep(self) -> None:
        all_roots = self._roots.array.reshape(-1)
        places = np.flatnonzero(all_roots != 0)
        slots, kinds = np.divmod(places, len(self._plan.trees))
        trees = self._plan.trees.take(kinds)
        owners = self._owners.array.take(slots)
        presents = (self._clocks.array["now"][owners["home"]] - owners["lag"]) * TICKS_PER_SECOND

        entries = list_entries(self._arena, all_roots[places])
        self._arena = Arena.empty()
        drop_expired(entries, trees, presents - trees["span"] - LATENESS_TICKS)
        if entries.sizes.sum() > self._most_kept:
            self._warn_of_memory()
            shrink(entries, trees, find_largest_size(entries.sizes, self._most_kept))
        self._n_kept[0] = entries.sizes.sum()
        self._n_rows[0] = 0
        all_roots[places] = self._build(entries, trees["operation"].copy())

    def _build(self, entries: Entries, operations: NDArray[np.int8]) -> Roots:
        self._arena = self._arena.with_room(int(entries.sizes.sum()) + self.rows_to_sweep * self._nodes_per_row)
        roots = np.empty(len(operations), np.int32)
        build(self._arena, entries, operations, roots)
        return roots

    def _warn_of_memory(self) -> None:
        if not self._has_warned:
            self._has_warned = True
            log.warning(
                "the fields with `over` have filled half of `entity_memory_mb`, so their values are now approximate "
                "for the busiest entities: raise it, or shorten `over`"
            )


@kernel_in_place
def _follow(
    arena: Arena, tables: _Tables, fields: NDArray[Any], step: StepTable, has_field: Bools, found: _Found
) -> None:
    for row in range(len(step)):
        slot = step.slots[row]
        clock = tables.clocks[step.partitions[row]]
        clock.now = step.nows[row]
        clock.began = min(clock.began, clock.now) if clock.has_begun else clock.now
        clock.has_begun = True
        tables.owners[slot].home = step.homes[row]
        tables.owners[slot].lag = max(tables.clocks[step.homes[row]].now - step.times[row], 0.0)
        time = as_ticks(step.times[row])
        now = as_ticks(step.nows[row])
        for index in range(len(fields)):
            if not has_field[row, index]:
                continue
            field = fields[index]
            own = found.values[row, field.column]
            reading = add_and_read(arena, tables.roots[slot], field, own, time, now)
            judged = add_noise(reading.value, reading.variance, reading.n_records, step.identities[row] + index)
            if adds_up(field.kind) and now - as_ticks(clock.began) < field.span:
                judged = math.nan  # Until the job has run for one span, totals only grow. That is no incident.
            if field.kind in (MIN, MAX) and reading.value != own:
                judged = math.nan  # An extreme is news once, or else one outlier would look like a lasting shift.
            found.values[row, field.column] = reading.value
            found.judged[row, field.column] = judged
            found.is_unjudged[row, field.column] = math.isnan(judged)
