"""Above which probability of yes a head may flag a record, or page. It earns that on rows that its trees left out."""

import math
from typing import NamedTuple

from streamforest.online.labels.codes import YES
from streamforest.online.labels.window import Labelled
from streamforest.trees.tables import Floats

MOST_YES_SHARE = 0.1  # A commoner yes is a class to predict, and no anomaly.


class _Test(NamedTuple):
    """Of the rows that get more than this probability, so many must be yes, and so large a share."""

    probability: float
    n_hits: int
    precision: float


_FOR_FLAGS = _Test(0.5, n_hits=5, precision=0.5)
_FOR_PAGES = _Test(0.9, n_hits=10, precision=0.75)


def find_thresholds(rows: Labelled, probabilities: Floats) -> tuple[float, float]:
    """For a flag and for a page, or infinity. The labels are yes or no, and the probabilities out of bag or NaN."""
    if rows.weights[rows.y == YES].sum() > MOST_YES_SHARE * rows.weights.sum():
        return math.inf, math.inf
    page_threshold = _take_test(_FOR_PAGES, rows, probabilities)
    flag_threshold = min(_take_test(_FOR_FLAGS, rows, probabilities), page_threshold)
    return flag_threshold, page_threshold


def _take_test(test: _Test, rows: Labelled, probabilities: Floats) -> float:
    is_chosen = probabilities > test.probability
    is_hit = is_chosen & (rows.y == YES)
    is_precise = rows.weights[is_hit].sum() >= test.precision * rows.weights[is_chosen].sum()
    return test.probability if is_precise and is_hit.sum() >= test.n_hits else math.inf
