"""Recognising sustained episodes, whose rows must not be learnt.

A row is striking if it scores high, and well above its key's recent level. So an abrupt change strikes, while drift and
the slow swings of a steady stream raise the level first, and are learnt. A striking row starts an episode, and the
key's rows wait for its verdict. All of them wait, not only the high ones, so that the window's tail is not trimmed.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamforest.jit import inline, kernel
from streamforest.online.entities import Slots
from streamforest.online.evidence import CALM_SCATTERED_ROWS, CLOSES, OPENS, disregard, weigh_evidence
from streamforest.trees.tables import Floats

GOES_ON, BRIEF, INCIDENT, NEW_NORMAL = range(4)
SUSTAINED_ROWS = 12  # Striking rows, from which an episode is not brief.
LONGEST_SHARE, LEAST_RELEARNT_ROWS = 1 / 6, 256
_LEVEL_ROWS = 20
_NORMAL_LEVEL = 1 / math.log(10)


class Rules(NamedTuple):
    least_history: int  # Rows that a key must have had for any to strike.
    span: float  # Seconds after which an episode becomes the new normal,
    longest_share: float  # or its length as a share of the history before it.
    bar: float  # For opening an incident.


class Scored(NamedTuple):
    slots: Slots
    nows: Floats
    hashes: Floats
    is_ready: NDArray[np.bool_]
    scores: Floats  # As published.
    heights: Floats
    unexcused: Floats  # A harmless shift must not page, nor be learnt at once.


class Verdicts(NamedTuple):
    """For each row of a step."""

    episodes: Floats  # Its episode's id, or 0.
    is_sustained: NDArray[np.bool_]
    verdicts: NDArray[np.int8]  # GOES_ON, unless its episode ends with it.
    changes: NDArray[np.int8]  # Whether it opens or closes an incident.

    def look_up(self, episodes: Floats) -> NDArray[np.int8]:
        """The verdict that each of these episodes has had in this step."""
        ends = self.verdicts.nonzero()[0]
        ends = ends[self.episodes[ends].argsort()]
        if not len(ends):
            return np.full(len(episodes), GOES_ON, np.int8)
        found = ends.take(self.episodes[ends].searchsorted(episodes), mode="clip")
        return np.where(self.episodes[found] == episodes, self.verdicts[found], GOES_ON)


def follow_episodes(states: NDArray[Any], persistence: Floats, rows: Scored, rules: Rules) -> Verdicts:
    """Advance `states[rows.slots]`, row by row."""
    count = len(rows.slots)
    found = Verdicts(np.zeros(count), np.zeros(count, np.bool_), np.zeros(count, np.int8), np.zeros(count, np.int8))
    _follow(states, persistence, rows, rules, found)
    _restart_baselines(states, rows.slots, found.verdicts)
    return found


@kernel
def _follow(states: NDArray[Any], persistence: Floats, rows: Scored, rules: Rules, out: Verdicts) -> None:
    for row in range(len(rows.slots)):
        state, score, now = states[rows.slots[row]], rows.unexcused[row], rows.nows[row]
        is_ready, height = rows.is_ready[row] and state.history >= rules.least_history, 3 + 1.2 * max(state.level, 0.0)
        is_striking = is_ready and score >= height
        if is_striking and state.episode == 0:
            state.episode = 1 + rows.hashes[row]
        if is_striking and state.striking < 3:  # The first may be a stray flag, long before the rest.
            state.started = now
        if state.episode:
            state.length += 1
            state.striking += is_striking
            state.quiet = 0 if is_striking else state.quiet + 1
        else:
            state.level += (0.0 if math.isnan(score) else score - _NORMAL_LEVEL - state.level) / _LEVEL_ROWS
            state.history += 1
        is_flag = is_striking and state.striking >= SUSTAINED_ROWS and rows.scores[row] >= height
        change = 0
        if is_ready or state.patience:
            change = weigh_evidence(state, persistence, rows.heights[row], is_flag, now, rules.bar)
        else:  # An entity that has been unusual from its start has not changed.
            disregard(state, rows.heights[row])
        if change == OPENS and not state.episode:
            state.started = now
        if state.patience and not state.episode and now - state.started >= rules.span:  # Too mild for an episode.
            out.verdicts[row], change = NEW_NORMAL, CLOSES
        if state.episode:
            if state.patience:
                state.striking = max(state.striking, SUSTAINED_ROWS)  # What has paged is never brief.
            out.episodes[row], out.is_sustained[row] = state.episode, state.striking >= SUSTAINED_ROWS
            out.verdicts[row] = _judge(state, rules, score, now, change == CLOSES)
            change = CLOSES * (state.patience > 0) if out.verdicts[row] == NEW_NORMAL else change
        if change == CLOSES:
            state.patience = 0
            disregard(state, rows.heights[row])
        out.changes[row] = change


@kernel
def _restart_baselines(states: NDArray[Any], slots: Slots, verdicts: NDArray[np.int8]) -> None:
    """After a new normal, or where a field has moved for good without being flagged."""
    for row in range(len(slots)):
        state = states[slots[row]]
        has_moved = state.odd > max(LEAST_RELEARNT_ROWS, LONGEST_SHARE * state.learnt)
        if verdicts[row] == NEW_NORMAL or (has_moved and state.striking < SUSTAINED_ROWS):
            state.learnt = 0


@inline
def _judge(state: Any, rules: Rules, score: float, now: float, is_over: bool) -> int:
    is_sustained = state.striking >= SUSTAINED_ROWS
    is_long = state.length > max(rules.longest_share * state.history, LEAST_RELEARNT_ROWS)
    if is_sustained and state.quiet == 0 and (is_long or now - state.started >= rules.span):
        verdict, state.level = NEW_NORMAL, score  # So that nothing strikes until the model has caught up.
    elif is_over or state.quiet >= CALM_SCATTERED_ROWS:
        verdict = INCIDENT if is_sustained else BRIEF
    else:
        return GOES_ON
    state.history += state.length
    state.episode = state.length = state.striking = 0
    return verdict
