"""Which rows and columns each member of an ensemble sees. A recipe is kept instead of the draws themselves."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from streamforest.trees.sampling import Draws, count_draws, draw_seeds

_ROWS, _FEATURES, _FITTING = range(3)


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
        return [
            replace(self, members=self.members[first : first + size]) for first in range(0, len(self.members), size)
        ]

    def count_rows(self) -> NDArray[np.uint32]:
        """(n_members, n_rows)"""
        return count_draws(self._seeds(_ROWS), self.rows)

    def count_features(self) -> NDArray[np.uint32]:
        """(n_members, n_features)"""
        return count_draws(self._seeds(_FEATURES), self.features)

    def fitting_seeds(self) -> NDArray[np.uint64]:
        return self._seeds(_FITTING)

    def _seeds(self, purpose: int) -> NDArray[np.uint64]:
        return draw_seeds(self.seed, 3 * self.members.start, 3 * len(self.members))[purpose::3].copy()
