"""Categories as numbers. The encoding is part of a generation: a window holds only hashes."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from streamforest.errors import ModelError
from streamforest.trees.tables import Floats

_FEW = 3
_KEPT_TEXTS = 16_384


@dataclass(frozen=True, eq=False)
class Category:
    """How often each value of one field is in the window, which bounds its size."""

    column: int
    hashes: Floats  # Increasing, and ending with infinity.
    counts: NDArray[np.int64]
    commonest: str | None

    def __post_init__(self) -> None:
        if self.hashes.shape != self.counts.shape or self.hashes[-1] != np.inf or self.counts.min() < 0:
            raise ModelError("a category needs a count for each of its values")

    @classmethod
    def fit(cls, X: Floats, column: int, texts: Mapping[float, str]) -> Self:
        hashes, counts = np.unique(X[~np.isnan(X[:, column]), column], return_counts=True)
        commonest = texts.get(hashes[counts.argmax()]) if len(hashes) else None
        return cls(int(column), np.append(hashes, np.inf), np.append(counts, 0), commonest)

    @cached_property
    def ranks(self) -> NDArray[np.int64]:
        return np.argsort(np.argsort(-self.counts, kind="stable"))

    def look_up(self, X: Floats, table: NDArray[np.int64]) -> Floats:
        """Each row's entry in `counts` or `ranks`, whose last is for unseen values; or NaN where it is missing."""
        values = X[:, self.column]
        places = np.searchsorted(self.hashes[:-1], values)
        return np.where(np.isnan(values), values, table[np.where(self.hashes[places] == values, places, -1)])


def encode_rarity(categories: tuple[Category, ...], X: Floats, *, is_window: bool = False) -> Floats:
    """X with each category's rarity. A rare row of the window does not count itself, so it looks like a fresh one."""
    encoded = X.copy() if categories else X
    for category in categories:
        counts = category.look_up(X, category.counts)
        encoded[:, category.column] = (counts - (is_window & (counts <= _FEW)) + 0.25) ** -0.5
    return encoded


def encode_ranks(categories: tuple[Category, ...], X: Floats) -> Floats:
    """X with each category's place among the commonest, which tells values apart. An unseen one comes last."""
    encoded = X.copy() if categories else X
    for category in categories:
        encoded[:, category.column] = category.look_up(X, category.ranks)
    return encoded


class Texts:
    """The texts of recent categories by hash, for reasons. A common one is never forgotten."""

    def __init__(self) -> None:
        self._old: dict[float, str] = {}
        self._new: dict[float, str] = {}

    def add(self, texts: Mapping[float, str]) -> None:
        if len(self._new) > _KEPT_TEXTS:
            self._old, self._new = self._new, {}
        self._new.update(texts)

    def get(self, code: float) -> str | None:
        return self._new.get(code) or self._old.get(code)

    def snapshot(self) -> dict[float, str]:
        return self._old | self._new
