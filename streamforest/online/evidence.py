"""When an entity's records amount to an incident, and when that is over.

A spike fades, and an incident holds. So evidence grows, by up to 1, with each high record that is nearly as high as
the one before it. How often that happens by chance is measured, and a stream whose noise lingers needs more or higher
records. An incident opens when the evidence passes a bar, or when an episode has gathered many scattered flags.
"""

import math
from typing import Any

import numpy as np

from streamforest.jit import inline
from streamforest.trees.tables import Floats

OPENS, CLOSES = 1, 2
NOTABLE = 1.5  # A lower score is no evidence.
_HIGH = 2.0
SCALES_PER_HEIGHT = 2.5  # A record's height is its score or, if more, how far its worst field is from its baseline.
CALM_SCATTERED_ROWS = 100
_CALM_ROWS, _CALM_SECONDS = 8, 60.0
_HOLDING = 0.75
_NO_HEIGHT, _FULL_HEIGHT = 1.8, 2.5
_USUAL_PERSISTENCE, _REMEMBERED_HIGHS = 0.25, 4_096
_USUAL_BAR, _USUAL_POPULATION, _BAR_PER_DECADE = 2.9, 400_000, 0.75
_SCATTERED_FLAGS = 24
_RELEARNING_LEVEL = 2.5


def make_persistence() -> Floats:
    """How many high records there were, and how many of those held."""
    return np.array([32.0, 8.0])


def find_bar(population: float, sensitivity: float) -> float:
    """The more records there are, the rarer a run must be, so that false pages come at about the same pace."""
    decades = math.log10(max(population / _USUAL_POPULATION, 1)) - sensitivity
    return max(_USUAL_BAR + _BAR_PER_DECADE * decades, 0.5)


@inline
def weigh_evidence(state: Any, persistence: Floats, height: float, is_flag: bool, now: float, bar: float) -> int:
    """Take one more record, and give OPENS, CLOSES or 0. `is_flag` says that it is one of a sustained episode's."""
    if state.height >= _HIGH:
        _gather(state, persistence, height)
    state.height = height
    if state.patience == 0:
        is_scattered = is_flag and state.striking >= _SCATTERED_FLAGS * bar / _USUAL_BAR
        if not (state.evidence >= bar or is_scattered) or state.level > _RELEARNING_LEVEL:
            return 0
        state.patience = _CALM_ROWS if state.evidence >= bar else CALM_SCATTERED_ROWS
        state.calm, state.alarmed_at = 0, now
        return OPENS
    if is_flag or state.evidence >= 0.6 * bar:
        state.calm, state.alarmed_at = 0, now
        return 0
    state.calm += 1
    return CLOSES if state.calm >= state.patience and now - state.alarmed_at >= _CALM_SECONDS else 0


@inline
def disregard(state: Any, height: float) -> None:
    """Let a run of high records that is under way open nothing. Evidence counts again after a calm one."""
    state.height, state.evidence = height, -1e9 if height >= _HIGH else 0.0


@inline
def _gather(state: Any, persistence: Floats, height: float) -> None:
    holds = height >= max(_HIGH, _HOLDING * state.height)
    if state.patience == 0:
        keep = 1 - 1 / _REMEMBERED_HIGHS
        persistence[0], persistence[1] = keep * persistence[0] + 1, keep * persistence[1] + holds
    if holds:
        worth = min(math.log(persistence[1] / persistence[0]) / math.log(_USUAL_PERSISTENCE), 1.0)
        state.evidence += min(
            max(worth, 0.03) * (min(height, state.height) - _NO_HEIGHT) / (_FULL_HEIGHT - _NO_HEIGHT), 1.0
        )
    elif not height >= _HIGH:
        state.evidence = 0
