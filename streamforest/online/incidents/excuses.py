"""Whether a series' run of high scores is news.

The model knows nothing of time, so it scores a backup, office hours and steady growth high, day after day. The series
knows better. The hours of the day in which it has had to explain high scores are remembered for a week or two.
"""

import math
from typing import Any

import numpy as np

from streamforest.jit import inline
from streamforest.online.series.times import DAY, HOUR
from streamforest.online.step import StepTable

_ERA_SECONDS = 8 * DAY  # Hours are remembered to the end of the next era, which covers a weekly routine.
_ALL_HOURS = 2**24 - 1
_RAISED_SCORE = 1.1  # Scores with this mean have been high for a while. That of calibrated ones is 0.43.
_SCORE_ROWS = 48  # That the mean covers. A run that is long enough to page hardly moves it.

EXCUSES = np.dtype(
    [
        ("mean_score", "f4"),  # Of recent rows outside incidents.
        ("hours", "i4"),  # A bit for each hour of the day, in this era
        ("earlier_hours", "i4"),  # and in the last.
        ("era", "i4"),
    ]
)


@inline
def note_score(excuses: Any, score: float) -> None:
    if not math.isnan(score):
        excuses.mean_score += (min(score, 2 * _RAISED_SCORE) - excuses.mean_score) / _SCORE_ROWS


@inline
def is_run_excused(excuses: Any, step: StepTable, row: int) -> bool:
    _follow_era(excuses, step.nows[row])
    hour = int(step.nows[row] // HOUR)
    is_old = excuses.mean_score > _RAISED_SCORE
    is_new_only_to_the_model = step.is_out_of_range[row] and not step.is_in_excursion[row]
    if is_old or is_new_only_to_the_model or step.is_in_routine[row]:
        excuses.hours |= _find_bit(hour)
    near_hours = _find_bit(hour - 1) | _find_bit(hour) | _find_bit(hour + 1)
    return bool((excuses.hours | excuses.earlier_hours) & near_hours)


@inline
def excuse_all_hours(excuses: Any, now: float) -> None:
    """After a new normal, the entity's baseline has to settle again."""
    _follow_era(excuses, now)
    excuses.earlier_hours = _ALL_HOURS


@inline
def _follow_era(excuses: Any, now: float) -> None:
    era = int(now // _ERA_SECONDS)
    if era != excuses.era:
        excuses.earlier_hours = excuses.hours if era == excuses.era + 1 else 0
        excuses.hours = 0
        excuses.era = era


@inline
def _find_bit(hour: int) -> int:
    return 1 << (hour % 24)
