"""When an entity's scores amount to an incident, and when that is over.

A run of n records that all score at least s has about the surprise s + (n - 1) * gain, where the gain is -log10 of the
chance that a high score is followed by another. That chance is measured, so a stream whose noise lingers needs longer
or higher runs. An incident opens when some run passes the bar, or when an episode has gathered many flags.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamforest.jit import inline
from streamforest.online.entities import N_RUNS, Floats

OPENS, CLOSES = 1, 2
_LOWEST, _SPACING = 2.0, 0.25  # Of the scores whose runs are followed.
_LEAST_RUN = 3
_HYSTERESIS = 2.0
_SCATTERED_FLAGS = 24
_CALM_ROWS, CALM_SCATTERED_ROWS, _CALM_SECONDS = 8, 100, 60.0
_REMEMBERED_HIGHS = 4_096
_RELEARNING_LEVEL = 2.5


def make_persistence() -> Floats:
    """How many high scores there were, and how many of those were followed by another."""
    return np.array([32.0, 12.0])


def find_bar(population: float, sensitivity: float) -> float:
    """The more records there are, the rarer a run must be, so that false pages come at about the same pace."""
    return math.log10(max(population, 1e5)) + 0.7 - sensitivity


@inline
def weigh_evidence(state: Any, persistence: Floats, score: float, is_flag: bool, now: float, bar: float) -> int:
    """Take one more score, and give OPENS, CLOSES or 0. `is_flag` says that it is one of a sustained episode's."""
    surprise = _extend_runs(state, persistence, score) if score >= _LOWEST or state.runs[0] else 0.0
    if state.patience == 0:
        is_scattered = is_flag and state.striking >= _SCATTERED_FLAGS and bar < math.inf
        if not (surprise >= bar or is_scattered) or state.level > _RELEARNING_LEVEL:
            return 0
        state.patience, state.calm, state.alarmed_at = _CALM_ROWS if surprise >= bar else CALM_SCATTERED_ROWS, 0, now
        return OPENS
    if is_flag or surprise >= bar - _HYSTERESIS:
        state.calm, state.alarmed_at = 0, now
        return 0
    state.calm += 1
    return CLOSES if state.calm >= state.patience and now - state.alarmed_at >= _CALM_SECONDS else 0


@inline
def _extend_runs(state: Any, persistence: NDArray[np.float64], score: float) -> float:
    if state.runs[0] and state.patience == 0:
        keep = 1 - 1 / _REMEMBERED_HIGHS
        persistence[0], persistence[1] = keep * persistence[0] + 1, keep * persistence[1] + (score >= _LOWEST)
    gain, surprise = max(math.log10(persistence[0] / persistence[1]), 0.02), 0.0
    for index in range(N_RUNS):
        height = _LOWEST + _SPACING * index
        state.runs[index] = min(state.runs[index] + 1, 255) if score >= height else 0
        if state.runs[index] >= _LEAST_RUN:  # Higher scores linger less.
            surprise = max(surprise, height + (state.runs[index] - 1) * min(gain * min(height, 4) / _LOWEST, 1.25))
    return surprise
