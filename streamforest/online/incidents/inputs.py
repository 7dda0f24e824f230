"""What the incident rule's kernels are given."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamforest.online.rows import Indices
from streamforest.trees.tables import Floats


class Tables(NamedTuple):
    incidents: NDArray[Any]  # By slot, as are the next two.
    runs: NDArray[Any]
    pool: NDArray[np.int32]
    watches: NDArray[Any]  # By place, as are the next two. Only a series has one.
    faults: NDArray[Any]
    excuses: NDArray[Any]
    persistence: Floats
    near_misses: NDArray[Any]
    openings: Floats  # The times of the job's last few pages, the oldest first.
    n_series: NDArray[np.int64]  # (1,): up to the row in hand.


class Settings(NamedTuple):
    columns: Indices  # Of the findings.
    needed_run: float  # Infinite while the model is young.
    needed_first_day_run: float
    needed_behaviour: float
    sensitivity_factor: float
    relearn_seconds: float


class Fields(NamedTuple):
    """What a series' row has for each field."""

    place: int  # Of the series.
    values: Floats
    findings: NDArray[Any]
