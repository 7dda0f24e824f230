"""What the behaviour stage's kernels are given."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamforest.jit import inline
from streamforest.online.behaviour.bursts import POPULATION_RHYTHM
from streamforest.online.behaviour.categories import POPULATION_CATEGORY
from streamforest.online.behaviour.numbers import POPULATION_NUMBER
from streamforest.online.behaviour.tails import TAIL
from streamforest.online.rows import Indices
from streamforest.trees.tables import Floats

TOTALS = np.dtype([("n_events", "i8"), ("allowance", "f8")])
SUMS, BURSTS, FIRST_NUMBER = range(3)  # Places in `tails`. Each number has one for either side.


class Own(NamedTuple):
    """By slot, and then by field."""

    conducts: NDArray[Any]
    rhythms: NDArray[Any]
    numbers: NDArray[Any]
    categories: NDArray[Any]


class Population(NamedTuple):
    rhythm: NDArray[Any]  # (1,)
    numbers: NDArray[Any]
    categories: NDArray[Any]
    tails: NDArray[Any]
    totals: NDArray[Any]  # (1,)


POPULATION_TYPES = POPULATION_RHYTHM, POPULATION_NUMBER, POPULATION_CATEGORY, TAIL, TOTALS


class Settings(NamedTuple):
    numbers: Indices  # Columns, as are the next.
    categories: Indices
    least_harmless: Floats  # By column, as is the next.
    most_harmless: Floats


class Event(NamedTuple):
    """One row, and where its findings go."""

    slot: int
    time: float  # NaN if the job has no times.
    values: Floats
    burst: Any
    oddities: NDArray[Any]


@inline
def find_tail(field: int, oddity: Any) -> int:
    return FIRST_NUMBER + 2 * field + int(oddity.deviations > 0)
