"""What the incident rule's kernels are given."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamforest.online.rows import Bools, Indices
from streamforest.trees.tables import Floats


class Tables(NamedTuple):
    incidents: NDArray[Any]  # By slot, as is the next.
    runs: NDArray[Any]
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


class Rows(NamedTuple):
    """Apart from the first three, these are the step's own."""

    places: Indices
    is_new_normal: Bools
    series_places: Indices  # Also where the row itself is not followed as a series.
    slots: Indices
    nows: Floats
    intervals: Floats
    is_event: Bools
    answers: NDArray[np.int8]
    is_muted: Bools
    has_dismissal: Bools
    is_reset: Bools
    breaches: Indices
    is_new_breach: Bools
    behaviour_scores: Floats
    is_odd: Bools
    odd_fields: Indices
    is_adopted: Bools
    judged: Floats
    is_ready: Bools
    findings: NDArray[Any]
    is_mature: Bools
    has_evidence: Bools
    is_in_routine: Bools
    is_in_excursion: Bools
    ages: Floats
    model_scores: Floats
    severities: Floats
    is_out_of_range: Bools
    episodes: Floats
    n_outliers: NDArray[np.int32]
    sustained_rows: NDArray[np.int32]
    is_relearning: Bools


class Found(NamedTuple):
    changes: NDArray[np.int8]
    leads: Indices
    urgencies: Floats
    can_page: Bools
