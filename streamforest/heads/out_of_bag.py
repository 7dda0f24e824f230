"""Predictions for the training rows, each by the members that did not see it."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamforest.heads.bags import Bags
from streamforest.trees.tables import Floats, Table

LeftOut = tuple[Any, NDArray[np.intp]]


def leave_out(ensemble: Any, bags: Bags) -> Iterator[LeftOut]:
    """Each member that left any rows out, with those rows."""
    for bag in bags.split(1):
        if len(rows := np.flatnonzero(bag.count_rows()[0] == 0)):
            yield ensemble.member(bag.members.start), rows


def predict_out_of_bag(
    members: Iterable[LeftOut], X: Table, n_columns: int, n_threads: int = 1, vote: bool = False
) -> Floats:
    """(n_rows, n_columns), with NaN for a row that was in every bag."""
    totals, counts = np.zeros((X.shape[0], n_columns)), np.zeros((X.shape[0], 1))
    for member, rows in members:
        totals[rows] += member.predict(X[rows], n_threads, vote)
        counts[rows] += 1
    return totals / np.where(counts, counts, np.nan)
