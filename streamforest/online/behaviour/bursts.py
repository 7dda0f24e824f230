"""How fast an entity's records come, beside its usual pace.

A burst is the stretch of its latest gaps that is least likely at that pace, were its records to come at random.
"""

import math
from typing import Any

import numpy as np

from streamforest.jit import inline
from streamforest.online.entities.pace import LONGEST_GAP

_MEMORY = 64  # Gaps.
_PRIOR_GAPS = 1.0  # The population's usual gap counts as so many of the entity's own.
_POPULATION_MEMORY = 4_096  # Gaps.
_YOUNG_GAPS = 16  # Only an entity's first teach the population, so that a busy one does not speak for all.
_VISIT_SHARE = 1 / 4  # Of the usual gap. A longer one starts a visit.
_LEAST_GAP_SHARE = 1 / 1_000  # Of the usual gap. So one record that is sent twice is no burst.
_BUSY_FACTOR = 2.0  # Any entity has hours in which it is this much faster.
_ENDING_GAPS = 10.0  # A pause of so many of a burst's own gaps ends it.
_LONGEST_GAPS = 16.0  # A longer gap counts as so many usual ones, or all after an outage would seem a burst.
_FULL_WEIGHT_FACTOR = 4.0  # An entity that is this much busier than most still counts in full.
_LONGEST_BURST_GAPS = 256
_LONGEST_BURST_SECONDS = 3_600.0  # A young entity need not wait for this, since it has shown no other pace.
_MOST_GAPS = 2**31 - 1

RHYTHM = np.dtype(
    [
        ("last_at", "f8"),
        ("mean_gap", "f4"),  # Seconds.
        ("burst_seconds", "f4"),
        ("burst_gaps", "i4"),
        ("n_gaps", "u1"),  # That `mean_gap` covers.
        ("is_seen", "?"),
    ]
)
POPULATION_RHYTHM = np.dtype([("n_gaps", "f8"), ("mean_gap", "f8")])


@inline
def take_gap(rhythm: Any, time: float) -> float:
    """The seconds since its last record, or NaN for its first. A late record is as far away as an early one."""
    gap: float = abs(time - rhythm.last_at)
    if gap > LONGEST_GAP or not rhythm.is_seen:
        gap = math.nan
    rhythm.last_at = time
    rhythm.is_seen = True
    return gap


@inline
def expect_gap(rhythm: Any, population: Any) -> float:
    prior = _PRIOR_GAPS if rhythm.n_gaps < _YOUNG_GAPS else 0.0
    return float((rhythm.n_gaps * rhythm.mean_gap + prior * population.mean_gap) / (rhythm.n_gaps + prior))


@inline
def weigh_entity(usual_gap: float, population: Any) -> float:
    """For its bursts, among those of all entities. A busy service account's must not make everyone's usual."""
    return float(min(_FULL_WEIGHT_FACTOR * usual_gap / population.mean_gap, 1.0)) if population.mean_gap > 0 else 1.0


@inline
def starts_visit(gap: float, usual_gap: float) -> bool:
    return not gap < _VISIT_SHARE * usual_gap


@inline
def extend_burst(rhythm: Any, gap: float, usual_gap: float) -> float:
    """Add the gap to the burst, or start one with it. Gives the evidence for the burst, in powers of ten."""
    alone = _weigh(1, gap, usual_gap)
    own_gap = max(rhythm.burst_seconds / max(rhythm.burst_gaps, 1), _LEAST_GAP_SHARE * usual_gap)
    if rhythm.burst_gaps > 0 and gap <= _ENDING_GAPS * own_gap:
        together = _weigh(rhythm.burst_gaps + 1, rhythm.burst_seconds + gap, usual_gap)
        if together > alone:
            rhythm.burst_gaps = min(rhythm.burst_gaps + 1, _MOST_GAPS)
            rhythm.burst_seconds += gap
            return together
    rhythm.burst_gaps = 1 if alone > 0 else 0
    rhythm.burst_seconds = gap
    return alone


@inline
def learn_gap(rhythm: Any, population: Any, gap: float, usual_gap: float) -> None:
    if usual_gap > 0:
        gap = min(gap, _LONGEST_GAPS * usual_gap)
    if rhythm.n_gaps < _YOUNG_GAPS:
        population.n_gaps = min(population.n_gaps + 1, _POPULATION_MEMORY)
        population.mean_gap += (gap - population.mean_gap) / population.n_gaps
    rhythm.n_gaps = min(rhythm.n_gaps + 1, _MEMORY)
    rhythm.mean_gap += (gap - rhythm.mean_gap) / rhythm.n_gaps


@inline
def adopt_long_burst(rhythm: Any) -> None:
    """If it has gone on for so long that it is the entity's pace."""
    has_lasted = rhythm.burst_seconds >= _LONGEST_BURST_SECONDS or rhythm.n_gaps < _YOUNG_GAPS
    if not (has_lasted and rhythm.burst_gaps >= _LONGEST_BURST_GAPS):
        return
    rhythm.mean_gap = rhythm.burst_seconds / max(rhythm.burst_gaps, 1)
    rhythm.n_gaps = _YOUNG_GAPS
    rhythm.burst_gaps = 0


@inline
def _weigh(n_gaps: int, seconds: float, usual_gap: float) -> float:
    """The likelihood ratio of a Poisson process at their own rate, against one at the entity's busy rate."""
    if not usual_gap > 0:
        return 0.0
    expected = _BUSY_FACTOR * max(seconds / usual_gap, n_gaps * _LEAST_GAP_SHARE)
    if expected >= n_gaps:
        return 0.0
    return (n_gaps * math.log(n_gaps / expected) - n_gaps + expected) / math.log(10)
