"""Reading a table as it was at one moment, while the stream goes on changing it.

To copy all entities at once would hold up scoring. So an entry is copied when it is read, or just before it changes.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamforest.online.rows import Indices

ByteRows = NDArray[np.uint8]  # (n_entries, bytes of each)

# Where an entry's frozen value is. Any higher number is 1 + its place among those that have been saved.
_IN_TABLE = 0
_READ = -1  # It is needed no more.


def as_byte_rows(array: NDArray[Any]) -> ByteRows:
    """A view of a contiguous array. NumPy copies these twenty times as fast as records."""
    return array.reshape(len(array), math.prod(array.shape[1:])).view(np.uint8)


def copy_rows(rows: ByteRows, places: Indices, destination: ByteRows) -> None:
    rows.take(places, axis=0, out=destination, mode="wrap")  # The default mode copies them twice.


class FrozenTable:
    """Copy-on-write. Each entry can be read once."""

    def __init__(self, get_array: Callable[[], NDArray[Any]]) -> None:
        """The array is asked for each time, since a table that grows gets a new one."""
        array = get_array()
        self.dtype = array.dtype
        self.entry_shape = array.shape[1:]
        self._get_array = get_array
        self._whereabouts = np.full(len(array), _IN_TABLE, np.int32)
        self._saved = np.empty_like(as_byte_rows(array))  # Only the part that is written takes memory.
        self._n_saved = 0

    def preserve(self, places: Indices) -> None:
        """These entries are about to change. Places outside the frozen table are ignored."""
        places = places[(places >= 0) & (places < len(self._whereabouts))]
        places = places[self._whereabouts[places] == _IN_TABLE]
        # Of a place that is named twice, only the last number stays. That finds the distinct ones without a sort.
        numbers = np.arange(len(places))
        self._whereabouts[places] = numbers
        places = places[self._whereabouts[places] == numbers]
        first = self._n_saved
        self._n_saved += len(places)
        copy_rows(as_byte_rows(self._get_array()), places, self._saved[first : self._n_saved])
        self._whereabouts[places] = 1 + np.arange(first, self._n_saved)

    def read(self, places: Indices) -> ByteRows:
        rows = as_byte_rows(self._get_array()).take(places, axis=0)
        whereabouts = self._whereabouts[places]
        has_changed = whereabouts > _IN_TABLE
        rows[has_changed] = self._saved[whereabouts[has_changed] - 1]
        self._whereabouts[places] = _READ
        return rows


@dataclass(frozen=True)
class FrozenEntries:
    """In a lazy snapshot, this stands for what `Table.read` would have given."""

    table: FrozenTable
    places: Indices

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.table.dtype

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self.places), *self.table.entry_shape
