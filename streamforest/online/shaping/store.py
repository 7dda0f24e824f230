"""The entities that have records, and their open buckets, in tables that can move with a partition."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamforest.errors import ModelError
from streamforest.online.entities.names import NAME_BYTES, NO_SLOT, Names
from streamforest.online.rows import Indices
from streamforest.online.shaping.chance import USUAL
from streamforest.online.shaping.sketches import MOST_SHIFT, N_BINS, SKETCH_WORDS
from streamforest.online.shaping.tables import BUCKET, N_COUNTS, N_FREE, N_OWNERS, NO_BUCKET, OWNER, PARTITION, Tables
from streamforest.online.shaping.takes import CELL, PERCENTILE
from streamforest.online.stage import Part, Table, check_range, check_times

_LEAST_PLACES = 64
_GROWTH = 2
_MOST_NUMBER = 2**40  # Of a bucket. Only a damaged file holds more.


class Store:
    def __init__(self, takes: NDArray[Any]) -> None:
        self.counts = np.zeros(N_COUNTS, np.int64)
        self.mixed = np.zeros(len(takes), np.int64)
        self.partitions = Table(PARTITION)
        self._takes = takes
        self._by_slot = {
            "owners": Table(OWNER),
            "usuals": Table(USUAL, (len(takes),)),
            "totals": Table(np.float64, (len(takes),)),
        }
        self._by_place = {
            "buckets": Table(BUCKET),
            "cells": Table(CELL, (len(takes),)),
            "sketches": Table(np.int32, (takes["sketch"].max() + 1, SKETCH_WORDS)),
        }
        self.owner_bytes = NAME_BYTES + sum(table.entry_bytes for table in self._by_slot.values())
        self.bucket_bytes = sum(table.entry_bytes for table in self._by_place.values())
        self._names = Names()
        self._free_places = np.empty(0, np.int32)

    @property
    def names(self) -> list[Any]:
        """By slot."""
        return self._names.by_slot

    @property
    def owners(self) -> NDArray[Any]:
        return self._by_slot["owners"].array

    @property
    def tables(self) -> Tables:
        arrays = {name: table.array[: len(self.names)] for name, table in self._by_slot.items()}
        arrays |= {name: table.array for name, table in self._by_place.items()}
        return Tables(
            **arrays, free=self._free_places, partitions=self.partitions.array, counts=self.counts, mixed=self.mixed
        )

    def admit(self, names: Sequence[Any]) -> Indices:
        """Each name's slot. A new one is given back by `tidy`, unless it has become active by then."""
        slots, new = self._names.admit(names)
        if len(self.names) > len(self.owners):
            for table in self._by_slot.values():
                table.reserve(_GROWTH * len(self.names))
        if len(new):
            self.owners["name_hash"][new] = self._names.find_stable_hashes(new)
        return slots

    def tidy(self) -> None:
        if len(self._names) == self.counts[N_OWNERS]:
            return
        inactive = np.flatnonzero(~self.owners["is_active"][: len(self.names)])
        self._names.forget(inactive[[name is not None for name in self._names.read(inactive)]])

    def reserve_buckets(self, count: int) -> None:
        """Until so many are free."""
        n_free = self.counts[N_FREE]
        if n_free >= count:
            return
        n_before = len(self._free_places)
        n_after = max(_GROWTH * n_before, n_before + count, _LEAST_PLACES)
        for table in self._by_place.values():
            table.reserve(n_after)
        free = np.append(self._free_places[:n_free], np.arange(n_before, n_after))
        self._free_places = np.resize(free, n_after).astype(np.int32)
        self.counts[N_FREE] = len(free)

    def read_open_values(self, columns: Indices) -> NDArray[np.float64]:
        """And perhaps some of buckets that have closed."""
        values: NDArray[np.float64] = self._by_place["cells"].array["value"][:, columns]
        return values

    def snapshot(self, partition: int) -> Part:
        self.partitions.reserve(partition + 1)
        slots = self._find_slots(partition)
        holders, places = self._find_open(slots)
        part = {name: table.read(slots) for name, table in self._by_slot.items()}
        part |= {name: table.read(places) for name, table in self._by_place.items()}
        # Places mean nothing to another store, so `restore` links the buckets anew.
        part["owners"]["first_open"][:] = NO_BUCKET
        part["buckets"]["following"][:] = NO_BUCKET
        names = self._names.read(slots)
        return part | {"names": names, "holders": holders, "partition": self.partitions.read(np.array([partition]))}

    def restore(self, partition: int, part: Part) -> None:
        self._check(part)
        self.partitions.reserve(partition + 1)
        self.partitions.write(np.array([partition]), part["partition"])
        self.partitions.array["idle_at"][partition] = 0
        slots = self.admit(part["names"])
        slots[self.owners["is_active"][slots]] = NO_SLOT  # It has moved here from that partition.
        for name, table in self._by_slot.items():
            table.write(slots, part[name])
        kept = slots[slots != NO_SLOT]
        self.owners["is_active"][kept] = True
        self.owners["partition"][kept] = partition
        self.owners["first_open"][kept] = NO_BUCKET
        self.counts[N_OWNERS] += len(kept)

        holders = slots[part["holders"]]
        places = np.full(len(holders), NO_BUCKET)
        places[holders != NO_SLOT] = self._take_places(int(np.count_nonzero(holders != NO_SLOT)))
        for name, table in self._by_place.items():
            table.write(places, part[name])
        following = self._by_place["buckets"].array["following"]
        first_open = self.owners["first_open"]
        for slot, place in zip(holders[::-1].tolist(), places[::-1].tolist(), strict=True):
            if slot != NO_SLOT:
                following[place] = first_open[slot]
                first_open[slot] = place

    def drop(self, partition: int) -> None:
        slots = self._find_slots(partition)
        _, places = self._find_open(slots)
        self._free_places[self.counts[N_FREE] :][: len(places)] = places
        self.counts[N_FREE] += len(places)
        self.owners["is_active"][slots] = False
        self.counts[N_OWNERS] -= len(slots)
        self.partitions.array[partition : partition + 1] = 0
        self.tidy()

    def _take_places(self, count: int) -> NDArray[np.int32]:
        self.reserve_buckets(count)
        self.counts[N_FREE] -= count
        return self._free_places[self.counts[N_FREE] :][:count]

    def _find_slots(self, partition: int) -> Indices:
        return np.flatnonzero(self.owners["is_active"] & (self.owners["partition"] == partition))

    def _find_open(self, slots: Indices) -> tuple[Indices, Indices]:
        """Their open buckets: each one's place among `slots`, and its own. An entity's oldest come first."""
        holders = [np.arange(len(slots))]
        places = [self.owners["first_open"][slots].astype(np.intp)]
        while len(places[-1]):
            is_bucket = places[-1] != NO_BUCKET
            holders[-1] = holders[-1][is_bucket]
            places[-1] = places[-1][is_bucket]
            holders.append(holders[-1])
            places.append(self._by_place["buckets"].array["following"][places[-1]].astype(np.intp))
        return np.concatenate(holders), np.concatenate(places)

    def _check(self, part: Part) -> None:
        if len(set(part["names"])) < len(part["names"]) or None in part["names"]:
            raise ModelError("the stored `names` are not those of entities")
        check_range(part["holders"], len(part["names"]), "holders")
        check_range(part["owners"]["group"], self._takes["group"].max() + 1, "group")
        check_range(part["cells"]["n_keys"], SKETCH_WORDS + 1, "n_keys")
        check_range(part["cells"]["n_keys"][:, self._takes["kind"] == PERCENTILE], N_BINS + 1, "n_keys")
        check_range(part["cells"]["shift"], MOST_SHIFT + 1, "shift")
        for numbers in (part["owners"]["next"], part["owners"]["last_given"], part["buckets"]["number"]):
            check_range(np.abs(numbers), _MOST_NUMBER, "number")
        check_times(part["owners"], "clock", "clock_elapsed", "clock_now", "run_earliest")
        check_times(part["partition"], "now", "elapsed", "swept_at")
