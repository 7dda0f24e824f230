"""A bounded sample of the stream that favours recent records."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamforest.jit import kernel
from streamforest.trees.sampling import draw_fraction
from streamforest.trees.tables import Floats


def as_priorities(fractions: Floats) -> Floats:
    """From uniform fractions. Less the log of each row's weight, the lowest of these are a weighted sample."""
    return np.log(-np.log1p(-np.maximum(fractions, 2.0**-54)))


class Sample(NamedTuple):
    """Rows with what decides their place in a window. Arrays are never changed, so a rebuild can read them freely."""

    values: Floats  # (n_rows, n_columns)
    hashes: Floats  # Of partition and offset, in [0, 1): the same for a replayed record.
    priorities: Floats  # A window keeps the lowest.
    partitions: NDArray[np.int32]

    @classmethod
    def of(
        cls,
        values: Floats,
        partitions: NDArray[np.int32],
        offsets: NDArray[np.int64],
        half_lives: Floats,
    ) -> "Sample":
        """A row that comes one half-life later than another is twice as likely to be kept."""
        hashes, chances = _hash_origins(partitions, offsets)
        return cls(values, hashes, as_priorities(chances) - half_lives * math.log(2), partitions)

    @classmethod
    def empty(cls, n_columns: int) -> "Sample":
        return cls(np.empty((0, n_columns)), np.empty(0), np.empty(0), np.empty(0, np.int32))

    @classmethod
    def join(cls, samples: Sequence["Sample"]) -> "Sample":
        return cls(*map(np.concatenate, zip(*samples, strict=True)))

    @classmethod
    def merge(cls, samples: Sequence["Sample"], size: int) -> "Sample":
        """The `size` rows of lowest priority, each record once, in the order of their hashes."""
        joined = cls.join(samples)
        rows = joined.hashes.argsort()
        if (np.diff(joined.hashes[rows]) == 0).any():  # Rare, and finding each one's first takes a slower sort.
            rows = np.unique(joined.hashes, return_index=True)[1]
        if len(rows) > size:
            rows = rows[np.sort(np.argpartition(joined.priorities[rows], size)[:size])]
        return joined.take(rows)

    @property
    def size(self) -> int:
        return len(self.hashes)

    def take(self, rows: NDArray[Any]) -> "Sample":
        places = rows.nonzero()[0] if rows.dtype == np.bool_ else rows
        return Sample._make([array.take(places, axis=0) for array in self])  # Thrice as fast as indexing.

    def of_partition(self, partition: int) -> "Sample":
        return self.take(self.partitions == partition)

    def with_column(self, column: Floats) -> "Sample":
        return self._replace(values=np.column_stack([self.values, column]))

    def split_column(self) -> tuple["Sample", Floats]:
        return self._replace(values=self.values[:, :-1]), self.values[:, -1]


class Window:
    def __init__(self, capacity: int, n_columns: int) -> None:
        self.capacity = capacity
        self.admitted = 0  # Rows that have entered so far, though some have left again.
        self.fresh = 0  # Those that have entered since the last snapshot.
        self._parts = [Sample.empty(n_columns)]
        self._held = 0
        self.cutoff = math.inf  # Only rows of lower priority enter.

    @property
    def size(self) -> int:
        return min(self._held, self.capacity)

    @property
    def rows(self) -> Sample:
        self._compact()
        return self._parts[0]

    def add(self, rows: Sample) -> None:
        entering = np.flatnonzero(rows.priorities < self.cutoff)
        if len(entering):
            self._parts.append(rows.take(entering))
            self.admitted += len(entering)
            self.fresh += len(entering)
            self._held += len(entering)
            if self._held > self.capacity * 1.25 or len(self._parts) > 1_024:
                self._compact()

    def snapshot(self) -> Sample:
        self.fresh = 0
        return self.rows

    def population(self, half_lives: float) -> float:
        """How many records the rows stand for at this time, each counted by its weight."""
        return self.size * math.exp(min(max(0, -self.cutoff - half_lives * math.log(2)), 30))

    def remove(self, is_marked: NDArray[np.bool_]) -> Sample:
        """Take out some of `rows`."""
        rows = self.rows
        if is_marked.any():
            self._parts, self._held, self.cutoff = [rows.take(~is_marked)], int((~is_marked).sum()), math.inf
        return rows.take(is_marked)

    def _compact(self) -> None:
        if len(self._parts) > 1:
            merged = Sample.merge(self._parts, self.capacity)
            self._parts, self._held = [merged], merged.size
            if merged.size == self.capacity:
                self.cutoff = float(merged.priorities.max())


@kernel
def _hash_origins(partitions: NDArray[np.int32], offsets: NDArray[np.int64]) -> Floats:
    """Two independent fractions for each record, as (2, n_records)."""
    fractions, state = np.empty((2, len(offsets))), np.empty(1, np.uint64)
    for row in range(len(offsets)):
        state[0] = (np.int64(partitions[row]) << 47) ^ offsets[row]
        fractions[0, row] = draw_fraction(state)
        fractions[1, row] = draw_fraction(state)
    return fractions
