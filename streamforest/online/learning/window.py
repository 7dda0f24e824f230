"""A bounded sample of the stream that favours recent rows."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamforest.errors import ModelError
from streamforest.jit import inline, kernel
from streamforest.online.rows import Bools
from streamforest.trees.sampling import RandomState, draw_fraction
from streamforest.trees.tables import Floats

_LEAST_FRACTION = 2.0**-54  # In place of 0, which has no logarithm.
_ROUNDING_MARGIN = 1.01
_SLACK = 1.25  # How far past its capacity a window may grow before it sheds rows, which takes a sort.
_MOST_PARTS = 1_024


def as_priorities(fractions: Floats) -> Floats:
    """From uniform fractions. Less the log of each row's weight, the lowest of these are a weighted sample."""
    return np.log(-np.log1p(-np.maximum(fractions, _LEAST_FRACTION)))


_as_priority: Any = inline(as_priorities)  # For one fraction, in a kernel.


@inline
def draw_fractions(identity: int, state: RandomState) -> tuple[float, float]:
    """A row's hash, and its chance, which is independent of that."""
    state[0] = identity
    return draw_fraction(state), draw_fraction(state)


@inline
def find_priority(chance: float, half_lives: float) -> float:
    """A row that comes one half-life later than another is twice as likely to be kept."""
    return float(_as_priority(chance)) - half_lives * math.log(2)


@inline
def find_most_chance(priority: float, half_lives: float) -> float:
    """With a higher one, no row up to that time is under this priority."""
    return _ROUNDING_MARGIN * math.exp(priority + half_lives * math.log(2))


class Sample(NamedTuple):
    """Rows with what decides their place in a window. Arrays are never changed, so a rebuild can read them freely."""

    values: Floats  # (n_rows, n_columns). Some samples have columns of their own after the model's.
    is_unknown: Bools  # (n_rows, n_model_columns), or with no columns where that does not matter.
    hashes: Floats  # Of the row's identity, in [0, 1).
    priorities: Floats  # A window keeps the lowest.
    partitions: NDArray[np.int32]

    @classmethod
    def of(
        cls,
        values: Floats,
        is_unknown: Bools,
        identities: NDArray[np.int64],
        half_lives: Floats,
        partitions: NDArray[np.int32],
    ) -> "Sample":
        hashes, priorities = _draw_priorities(np.ascontiguousarray(identities), half_lives)
        return cls(values, is_unknown, hashes, priorities, partitions)

    @classmethod
    def empty(cls, n_columns: int, n_masked: int) -> "Sample":
        is_unknown = np.empty((0, n_masked), np.bool_)
        return cls(np.empty((0, n_columns)), is_unknown, np.empty(0), np.empty(0), np.empty(0, np.int32))

    @classmethod
    def join(cls, samples: Sequence["Sample"]) -> "Sample":
        return cls(*map(np.concatenate, zip(*samples, strict=True)))

    @classmethod
    def merge(cls, samples: Sequence["Sample"], size: int) -> "Sample":
        """The `size` rows of lowest priority, each once, in the order of their hashes."""
        joined = cls.join(samples)
        rows = joined.hashes.argsort()
        if (np.diff(joined.hashes[rows]) == 0).any():  # Rare, and finding each one's first takes a slower sort.
            rows = np.unique(joined.hashes, return_index=True)[1]
        if len(rows) > size:
            lowest = np.argpartition(joined.priorities[rows], size)[:size]
            rows = rows[np.sort(lowest)]
        return joined.take(rows)

    @property
    def size(self) -> int:
        return len(self.hashes)

    def take(self, rows: NDArray[Any]) -> "Sample":
        places = rows.nonzero()[0] if rows.dtype == np.bool_ else rows
        # For a table, `take` is thrice as fast as indexing. But it would first copy all of a step's column.
        return Sample._make([array[places] if array.ndim == 1 else array.take(places, axis=0) for array in self])

    def of_partition(self, partition: int) -> "Sample":
        return self.take(self.partitions == partition)

    def with_columns(self, *columns: Floats) -> "Sample":
        return self._replace(values=np.column_stack([self.values, *columns]))

    def later_by(self, half_lives: float) -> "Sample":
        return self._replace(priorities=self.priorities - half_lives * math.log(2))

    def read_like(self, stored: dict[str, Any]) -> "Sample":
        """A stored sample, which must have this one's columns."""
        sample = Sample(**stored)
        for name, array in stored.items():
            model = getattr(self, name)
            if array.shape != (sample.size, *model.shape[1:]) or array.dtype != model.dtype:
                raise ModelError("the stored rows do not fit the job")
        return sample


class Window:
    """The rows of lowest priority among all that were added. When it sheds the others makes no difference."""

    def __init__(self, capacity: int, empty: Sample) -> None:
        self.capacity = capacity
        self.empty = empty
        self._parts = [empty]
        self._n_held = 0

    @property
    def size(self) -> int:
        return min(self._n_held, self.capacity)

    @property
    def rows(self) -> Sample:
        self._shed()
        return self._parts[0]

    def add(self, rows: Sample) -> None:
        if rows.size:
            self._parts.append(rows)
            self._n_held += rows.size
            if self._n_held > _SLACK * self.capacity:
                self._shed()
            elif len(self._parts) > _MOST_PARTS:
                self._parts[1:] = [Sample.join(self._parts[1:])]

    def find_cutoff(self) -> float:
        """The priority that a row must be under to enter."""
        rows = self.rows
        return float(rows.priorities.max()) if rows.size == self.capacity else math.inf

    def remove(self, is_marked: Bools) -> Sample:
        """Take out some of `rows`."""
        rows = self.rows
        self._parts = [rows.take(~is_marked)]
        self._n_held = self._parts[0].size
        return rows.take(is_marked)

    def _shed(self) -> None:
        if len(self._parts) > 1:
            self._parts = [Sample.merge(self._parts, self.capacity)]
            self._n_held = self._parts[0].size


@kernel
def _draw_priorities(identities: NDArray[np.int64], half_lives: Floats) -> tuple[Floats, Floats]:
    hashes = np.empty(len(identities))
    priorities = np.empty(len(identities))
    state = np.empty(1, np.uint64)
    for row in range(len(identities)):
        hashes[row], chance = draw_fractions(identities[row], state)
        priorities[row] = find_priority(chance, half_lives[row])
    return hashes, priorities
