"""How often an entity's visits have been suspect, and so whether that is just what it does."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamforest.jit import inline

# Suspect events are learnt once they have come in about four visits, with few others between.
_STRIKES_PER_VISIT = 8
HABIT_STRIKES = 28
RETURNING_STRIKES = 12  # Their categories are learnt in the second, or a traveller would be flagged for days.
_MOST_STRIKES = 40
_HABITUAL_SURPRISE = 1.5  # Of a burst as large as those that have become the entity's habit.
_HABIT_KEEP = 1 - 1 / 64  # For each visit without such a burst.

CONDUCT = np.dtype(
    [
        ("habit", "f4"),  # The surprise of its largest recent burst that was learnt though suspect.
        ("strikes", "u1"),
        ("is_suspect", "?"),  # Whether its latest visit is,
        ("has_burst", "?"),  # and whether that has had a burst of its habit.
    ]
)


@inline
def start_visit(conduct: Any, categories: NDArray[Any]) -> None:
    if conduct.strikes > 0 and not conduct.is_suspect:
        conduct.strikes -= 1
    conduct.is_suspect = False
    if not conduct.has_burst:
        conduct.habit *= _HABIT_KEEP
    conduct.has_burst = False
    for category in categories:
        category.is_fresh = False


@inline
def note_conduct(conduct: Any, is_suspect: bool, is_accepted: bool) -> None:
    if is_accepted:
        conduct.strikes = _MOST_STRIKES
    if is_suspect and not conduct.is_suspect:
        conduct.is_suspect = True
        conduct.strikes = min(conduct.strikes + _STRIKES_PER_VISIT, _MOST_STRIKES)


@inline
def allow_for_habit(conduct: Any, surprise: float) -> float:
    """A burst's surprise, less what the entity's own earlier bursts explain."""
    if conduct.habit <= _HABITUAL_SURPRISE:
        return surprise
    share = float(surprise / conduct.habit)
    conduct.has_burst |= share >= 1 / 2
    return _HABITUAL_SURPRISE * share
