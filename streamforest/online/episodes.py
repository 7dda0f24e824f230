"""Recognising sustained episodes, whose rows must not be learnt.

A row is striking if it scores high, and well above its key's recent level. So an abrupt change strikes, while drift and
the slow swings of a steady stream raise the level first, and are learnt. A striking row starts an episode, and the
key's rows wait for its verdict. All of them wait, not only the high ones, so that the window's tail is not trimmed.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamforest.jit import kernel

Floats = NDArray[np.float64]

BRIEF, INCIDENT, NEW_NORMAL = range(3)
SUSTAINED_ROWS = 12  # Striking rows, from which an episode is not brief.
_QUIET_ROWS = 100  # In a row, to end an episode. An incident may be one host's, among many in a partition.
_LEVEL_ROWS = 20
_NORMAL_LEVEL = 1 / math.log(10)
_LEAST_HISTORY = 256
_LONGEST_SHARE = 1 / 6
_LONGEST_SECONDS = 86_400.0

STATE = np.dtype(
    [
        ("level", "f8"),  # The mean of recent scores outside episodes, over that of normal rows.
        ("history", "i8"),  # Rows before the episode.
        ("episode", "f8"),  # Its id, which is not 0.
        ("started", "f8"),
        ("length", "i8"),
        ("striking", "i8"),
        ("quiet", "i8"),
    ]
)


class Verdicts(NamedTuple):
    """For each row of a step."""

    episodes: Floats  # Its episode's id, or 0.
    is_sustained: NDArray[np.bool_]
    verdicts: NDArray[np.int8]  # If its episode ends with it, else -1.

    def of_kind(self, verdict: int) -> Floats:
        """The episodes that ended so."""
        return self.episodes.compress(self.verdicts == verdict)


def follow_episodes(
    states: NDArray[Any], keys: NDArray[np.intp], scores: Floats, times: Floats, hashes: Floats, span: float | None
) -> Verdicts:
    """Advance `states[keys]` row by row. An episode becomes the new normal after `span` seconds.

    Without a span, that is after a day, or once it is a sixth as long as the history before it.
    """
    found = Verdicts(np.zeros(len(keys)), np.zeros(len(keys), np.bool_), np.full(len(keys), -1, np.int8))
    _follow(
        states,
        keys,
        scores,
        times,
        hashes,
        float(span or _LONGEST_SECONDS),
        math.inf if span else _LONGEST_SHARE,
        *found,
    )
    return found


@kernel
def _follow(
    states: NDArray[Any],
    keys: NDArray[np.intp],
    scores: Floats,
    times: Floats,
    hashes: Floats,
    span: float,
    longest_share: float,
    episodes: Floats,
    is_sustained: NDArray[np.bool_],
    verdicts: NDArray[np.int8],
) -> None:
    for row in range(len(keys)):
        state, excess = states[keys[row]], 0.0 if math.isnan(scores[row]) else scores[row] - _NORMAL_LEVEL
        is_striking = scores[row] >= 3 + 1.2 * max(state.level, 0.0) and state.history >= _LEAST_HISTORY
        if state.episode == 0:
            if not is_striking:
                state.level += (excess - state.level) / _LEVEL_ROWS
                state.history += 1
                continue
            state.episode, state.started, state.length, state.striking = 1 + hashes[row], times[row], 0, 0
        state.length += 1
        state.striking += is_striking
        state.quiet = 0 if is_striking else state.quiet + 1
        episodes[row], is_sustained[row] = state.episode, state.striking >= SUSTAINED_ROWS
        is_old = times[row] - state.started >= span or state.length > longest_share * state.history
        if is_striking and is_sustained[row] and is_old:
            verdicts[row], state.level = NEW_NORMAL, scores[row]  # So nothing strikes until the model has caught up.
        elif state.quiet >= _QUIET_ROWS:
            verdicts[row] = INCIDENT if is_sustained[row] else BRIEF
        else:
            continue
        state.episode, state.history = 0, state.history + state.length
