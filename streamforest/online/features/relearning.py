"""When a shift has lasted so long that it is the new normal. Baselines and episodes go by the same rule."""

import math
from typing import NamedTuple

from streamforest.jit import inline
from streamforest.job import Job

# A model that has seen little cannot be sure of what is normal. So by default a shift is also relearnt once it has
# this share of the rows before it, and this many.
_HISTORY_SHARE = 1 / 6
_LEAST_ROWS = 256
_LEAST_EVENTS = 32


class Relearning(NamedTuple):
    seconds: float
    history_share: float

    @classmethod
    def of(cls, job: Job) -> "Relearning":
        return cls(job.window.relearn_seconds, math.inf if job.window.relearn_after else _HISTORY_SHARE)


@inline
def count_lasting(seconds: float, n_rows: int, is_event: bool) -> float:
    """The seconds that count for a shift. A few events that are a day apart have not lasted a day."""
    return 0.0 if is_event and n_rows < _LEAST_EVENTS else seconds


@inline
def is_overdue(relearning: Relearning, seconds: float, n_rows: int, n_earlier_rows: int) -> bool:
    return seconds >= relearning.seconds or n_rows > max(relearning.history_share * max(n_earlier_rows, 1), _LEAST_ROWS)
