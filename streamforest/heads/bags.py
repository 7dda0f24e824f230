"""The rows and columns that each member of an ensemble draws: its bag. Only the recipe is kept, not the draws."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from streamforest.trees.sampling import Draws, count_draws, draw_seeds

_SEEDS_PER_MEMBER = 3
_ROWS, _FEATURES, _FITTING = range(_SEEDS_PER_MEMBER)


@dataclass(frozen=True, eq=False)
class Bags:
    """A member's draws depend only on the seed and its number, so threads and warm starts cannot change them."""

    seed: int
    members: range
    rows: Draws
    features: Draws

    @classmethod
    def bootstrap(cls, n_rows: int, n_features: int, *, n_members: int, seed: int) -> Self:
        return cls(seed, range(n_members), Draws(n_rows, n_rows, replace=True), Draws(n_features, n_features))

    def split(self, size: int) -> list[Self]:
        """Parts of up to `size` members each."""
        firsts = range(0, len(self.members), size)
        return [replace(self, members=self.members[first : first + size]) for first in firsts]

    def count_rows(self) -> NDArray[np.uint32]:
        """(n_members, n_rows): how often each member draws each row."""
        return count_draws(self._seeds(_ROWS), self.rows)

    def count_features(self) -> NDArray[np.uint32]:
        """(n_members, n_features): how often each member draws each column."""
        return count_draws(self._seeds(_FEATURES), self.features)

    def list_rows(self) -> list[NDArray[np.int32]]:
        """The rows that each member draws, with repeats. They are shuffled, for estimators that learn in order."""
        return [
            np.random.default_rng(seed).permutation(np.arange(len(counts), dtype=np.int32).repeat(counts))
            for seed, counts in zip(self.fitting_seeds(), self.count_rows(), strict=True)
        ]

    def list_features(self) -> list[NDArray[np.intp]]:
        """The columns that each member draws, with repeats."""
        return [arrange_features(counts) for counts in self.count_features()]

    def fitting_seeds(self) -> NDArray[np.uint64]:
        return self._seeds(_FITTING)

    def _seeds(self, purpose: int) -> NDArray[np.uint64]:
        seeds = draw_seeds(self.seed, _SEEDS_PER_MEMBER * self.members.start, _SEEDS_PER_MEMBER * len(self.members))
        return seeds[purpose::_SEEDS_PER_MEMBER].copy()


def arrange_features(counts: NDArray[Any]) -> NDArray[np.intp]:
    """Each column as often as it was drawn, in order.

    With as many draws as columns, each drawn column keeps its own place, and the repeats fill the gaps. A tree then
    reads X and `X[:, features]` alike, which their shapes could not tell apart.
    """
    columns = np.arange(len(counts))
    if counts.sum() != len(counts):
        return columns.repeat(counts)
    columns[counts == 0] = columns.repeat(np.maximum(counts, 1) - 1)
    return columns
