"""How much evidence a page needs, so that false pages come at about the same pace in any job.

A job with more values a day has more chances of a false page, and one with heavy tails has many near misses. Either
raises the threshold, and `incidents.sensitivity` moves it. A series' evidence is a sum of logarithms: 2.5 is about
one field that is three times as far out as it has ever been.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamforest.jit import inline
from streamforest.online.series.times import DAY

# The two measures of a series' evidence. Spikes count only in the first, so however spiky a job is, it can page for
# a fault that lasts.
ANY, LASTING = range(2)
N_MEASURES = 2

# What one field of one series needs if it comes every five minutes,
_USUAL_ANY = 2.5
_USUAL_LASTING = 0.8
_USUAL_INTERVAL = 300.0
# how that grows with more fields and more rows,
_FIELDS_POWER = 0.25
_PACE_POWER = 0.4
# up to a limit, so that one field which is grossly wrong pages however wide and fast the job,
_MOST_ANY = 12.0
_MOST_LASTING = 2.2
# and what is added for each tenfold number of series.
_ANY_PER_DECADE = 2.5
_LASTING_PER_DECADE = 0.3

# The job tracks the level of evidence that it sees this often without a page. A multiple of it is needed on top.
_NEAR_MISSES_A_DAY = 1.2
_ANY_LEVELS_PER_DECADE = 1.2  # The multiple is 1 for one series. A fleet's worst spike is further past the level.
_LASTING_LEVELS = 2.0
_STEP = 0.1  # By which one near miss raises the logarithm of the level.
_LEVEL_OFFSET = 0.1  # Lets the level leave 0.

# A series sets records often until it has had this many rows, and a day.
_GROWN_ROWS = 500
_PER_YOUNG_DECADE = 2.0

# Evidence is multiplied by up to 10 where the model finds the row unusual too. Few false pages have both.
_UNUSUAL_SCORE = 2.0  # For one series. A fleet sees such a score more often, and needs a higher one.
_BOOST_PER_SCORE = 3.0
_MOST_BOOST = 10.0

_SENSITIVITY_PER_HALVING = 3.0

_USUAL_RUN = 2.9  # The evidence of a run of high scores: three rows that hold.
_USUAL_ROWS_A_DAY = 400_000
_RUN_PER_DECADE = 0.75  # More for each tenfold number of rows, since each row that holds is that much rarer.
_LEAST_RUN = 0.5
_USUAL_SCATTERED_FLAGS = 24  # Close together but not in a row, these are as good as the usual run.

# An event pages at a score that chance reaches once in so many days, and that is never under the next.
_DAYS_PER_FALSE_PAGE = 7
_LEAST_EVENT_SCORE = 4.5

NEAR_MISSES = np.dtype([("level", "f8"), ("time", "f8")])


@inline
def find_needed(near_misses: NDArray[Any], n_series: int, n_fields: int, interval: float) -> tuple[float, float]:
    """Of any evidence, and of lasting evidence."""
    chances = n_fields**_FIELDS_POWER * (_USUAL_INTERVAL / interval) ** _PACE_POWER
    decades = math.log10(n_series)
    total = min(_USUAL_ANY * chances, _MOST_ANY) + _ANY_PER_DECADE * decades
    total += (1 + _ANY_LEVELS_PER_DECADE * decades) * near_misses[ANY].level
    lasting = min(_USUAL_LASTING * chances, _MOST_LASTING) + _LASTING_PER_DECADE * decades
    lasting += _LASTING_LEVELS * near_misses[LASTING].level
    return total, lasting


@inline
def find_boost(score: float, n_series: int) -> float:
    """The factor on a series' evidence, for the model's score."""
    over = score - _UNUSUAL_SCORE - math.log10(n_series)
    return min(1 + _BOOST_PER_SCORE * over, _MOST_BOOST) if over > 0 else 1.0


@inline
def find_youth(age: float, interval: float) -> float:
    """What is taken off the evidence of a series of this age, in seconds."""
    grown_age = max(_GROWN_ROWS * interval, DAY)
    return _PER_YOUNG_DECADE * math.log10(max(grown_age / age, 1.0))


def find_sensitivity_factor(sensitivity: float) -> float:
    return float(2 ** (-sensitivity / _SENSITIVITY_PER_HALVING))


@inline
def pass_time(near_misses: NDArray[Any], now: float) -> None:
    for tracker in near_misses:
        if now > tracker.time:
            fall = math.exp(-_STEP * _NEAR_MISSES_A_DAY * (now - tracker.time) / DAY)
            tracker.level = max((tracker.level + _LEVEL_OFFSET) * fall - _LEVEL_OFFSET, 0.0)
        if now > tracker.time or now < tracker.time - DAY:  # The second is a clock that was wrong.
            tracker.time = now


@inline
def note_near_miss(tracker: Any, peak: float) -> None:
    """Pages are never noted, so real incidents cannot make a job deaf."""
    if peak > tracker.level:
        tracker.level = (tracker.level + _LEVEL_OFFSET) * math.exp(_STEP) - _LEVEL_OFFSET


def find_needed_run(rows_a_day: float, sensitivity: float) -> float:
    decades = math.log10(max(rows_a_day / _USUAL_ROWS_A_DAY, 1)) - sensitivity
    return max(_USUAL_RUN + _RUN_PER_DECADE * decades, _LEAST_RUN)


def find_needed_behaviour(rows_a_day: float, sensitivity: float) -> float:
    return max(math.log10(max(rows_a_day * _DAYS_PER_FALSE_PAGE, 1)), _LEAST_EVENT_SCORE) - sensitivity / 2


@inline
def find_needed_flags(needed_run: float) -> float:
    return _USUAL_SCATTERED_FLAGS * needed_run / _USUAL_RUN
