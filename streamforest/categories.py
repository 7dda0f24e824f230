"""Categories as numbers. Rows hold only hashes: the encoding is part of a model."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from streamforest.errors import ModelError
from streamforest.trees.tables import Floats

_RARE_COUNT = 3  # Up to this count, a row's own part in it matters.
_UNSEEN_COUNT = 0.25  # Added to each count, so that an unseen value has a finite rarity.
_MOST_TABLE_VALUES = 65_536  # Bounds the size of a model that is fitted on a column of ids.


@dataclass(frozen=True, eq=False)
class Category:
    """How often each value of one field is in the window, which bounds its size."""

    column: int
    hashes: Floats  # Increasing, and ending with infinity, which stands for all unseen values.
    counts: NDArray[np.int64]
    commonest: str | None
    is_judged: bool = True  # Not among events: a card's own device is no news, however rare it is among all cards.

    def __post_init__(self) -> None:
        if self.hashes.shape != self.counts.shape or self.hashes[-1] != np.inf or self.counts.min() < 0:
            raise ModelError("a category needs a count for each of its values")

    @classmethod
    def fit(cls, X: Floats, is_unknown: NDArray[np.bool_], column: int, texts: Mapping[float, str]) -> Self:
        values = X[:, column]
        hashes, counts = np.unique(values[~np.isnan(values)], return_counts=True)
        commonest = texts.get(hashes[counts.argmax()]) if len(hashes) else None
        is_judged = 2 * np.count_nonzero(is_unknown[:, column] & ~np.isnan(values)) <= counts.sum()
        return cls(int(column), np.append(hashes, np.inf), np.append(counts, 0), commonest, bool(is_judged))

    @classmethod
    def fit_table(cls, X: Floats, column: int, texts: Mapping[float, str]) -> Self:
        """For an estimator, which may be asked about its own training rows, and cannot tell them from fresh ones.

        So a rare value's count leaves out one row for good. Or else every row with an id would be unlike all others.
        """
        category = cls.fit(X, np.broadcast_to(False, X.shape), column, texts)
        is_kept = category.ranks < _MOST_TABLE_VALUES
        is_kept[-1] = True
        counts = category.counts[is_kept]
        commonest = category.commonest if counts.max() > _RARE_COUNT else None  # Or it is just one person's id.
        return replace(category, hashes=category.hashes[is_kept], counts=counts - _is_rare(counts), commonest=commonest)

    @property
    def commonest_hash(self) -> float:
        return float(self.hashes[self.counts.argmax()])

    @cached_property
    def ranks(self) -> NDArray[np.int64]:
        return np.argsort(np.argsort(-self.counts, kind="stable"))

    def look_up(self, X: Floats, table: NDArray[np.int64]) -> Floats:
        """Each row's entry in `counts` or `ranks`, or NaN where its value is missing."""
        values = X[:, self.column]
        places = np.searchsorted(self.hashes[:-1], values)
        places[self.hashes[places] != values] = -1
        return np.where(np.isnan(values), np.nan, table[places])


def _is_rare(counts: NDArray[Any]) -> NDArray[np.bool_]:
    return (counts > 0) & (counts <= _RARE_COUNT)


def encode_rarity(categories: tuple[Category, ...], X: Floats, *, is_window: bool = False) -> Floats:
    """X with each category's rarity. A rare row of the window does not count itself, so it looks like a fresh one."""
    encoded = X.copy() if categories else X
    for category in categories:
        if not category.is_judged:
            encoded[:, category.column] *= 0  # A missing value stays so.
            continue
        counts = category.look_up(X, category.counts)
        if is_window:
            counts -= _is_rare(counts)
        encoded[:, category.column] = 1 / np.sqrt(counts + _UNSEEN_COUNT)
    return encoded


def encode_ranks(categories: tuple[Category, ...], X: Floats) -> Floats:
    """X with each category's place among the commonest, which tells values apart. An unseen one comes last."""
    encoded = X.copy() if categories else X
    for category in categories:
        encoded[:, category.column] = category.look_up(X, category.ranks)
    return encoded
