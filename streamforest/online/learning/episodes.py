"""Recognising sustained episodes, whose rows must not be learnt.

A row is an outlier if it scores high, and well above its entity's recent level. So an abrupt change makes outliers,
while drift and the slow swings of a steady stream raise the level first, and are learnt. An outlier starts an episode,
and the entity's rows wait for its verdict. All of them wait, not only the high ones, so that the window keeps its tail.
"""

import logging
import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamforest.jit import inline, kernel
from streamforest.job import Job
from streamforest.online.features.relearning import Relearning, count_lasting, is_overdue
from streamforest.online.prefetch import prefetch
from streamforest.online.rows import Bools, Indices
from streamforest.online.stage import Stage, Table
from streamforest.online.step import Step
from streamforest.trees.tables import Floats

GOES_ON, BRIEF, INCIDENT, NEW_NORMAL = range(4)
FLAGGED = 3.0  # For learning. It is not the job's threshold, so that changing that changes no model.

SUSTAINED_OUTLIERS = 12  # An episode with this many is not chance,
_SUSTAINED_RUN = 4  # nor is one with this many in a row.
_QUIET_ROWS = 100  # Without an outlier, these end an episode.
_STRAY_OUTLIERS = 3  # The first few may be chance, long before the rest, so they do not date the episode.
_LEAST_PARTITION_HISTORY = 256  # Without entities there is no baseline to say when a partition has been seen enough.
_LEVEL_ROWS = 20
_NORMAL_SCORE = 1 / math.log(10)  # The mean of a calibrated score.
_LEVEL_MARGIN = 1.2  # A little over 1, so that drift never outruns the level.
_RELEARNING_LEVEL = 2.5
_ID_MASK = 2**52 - 1  # A float holds an integer of this size exactly.

EPISODE = np.dtype(
    [
        ("id", "f8"),  # 0 if there is none.
        ("started_at", "f8"),
        ("history", "i8"),  # Rows before the episode.
        ("length", "i4"),
        ("level", "f4"),  # The mean of recent scores outside episodes, over that of normal rows.
        ("n_outliers", "i4"),
        ("run", "i2"),  # Outliers in a row.
        ("quiet_rows", "i1"),
        ("is_sustained", "?"),
    ],
    align=True,
)

log = logging.getLogger(__name__)


class _Rows(NamedTuple):
    slots: Indices
    identities: NDArray[np.int64]
    nows: Floats
    is_event: Bools
    is_ready: Bools
    is_relearnt: Bools
    is_unlearnt: Bools
    scores: Floats
    raw_scores: Floats  # A harmless shift must not page, but nor is it learnt at once.


class _Found(NamedTuple):
    episodes: Floats
    n_outliers: NDArray[np.int32]
    sustained_rows: NDArray[np.int32]
    is_relearning: Bools
    score_levels: Floats
    endings: NDArray[np.int8]


class Episodes(Stage):
    name = "episodes"

    def __init__(self, job: Job) -> None:
        super().__init__()
        self.new_normals = 0
        self._episodes = self.by_entity["episodes"] = Table(EPISODE)
        self._least_history = 0 if job.has_entities else _LEAST_PARTITION_HISTORY
        self._relearning = Relearning.of(job)

    def process(self, step: Step) -> None:
        count = len(step)
        step.episodes = np.zeros(count)
        step.n_outliers = np.zeros(count, np.int32)
        step.sustained_rows = np.zeros(count, np.int32)
        step.is_relearning = np.zeros(count, np.bool_)
        step.score_levels = np.zeros(count)
        step.endings = np.zeros(count, np.int8)
        rows = _Rows(
            step.slots,
            step.identities,
            step.nows,
            step.is_event,
            step.is_ready,
            step.is_relearnt,
            step.is_unlearnt,
            step.model_scores,
            step.raw_scores,
        )
        found = _Found(*(getattr(step, name) for name in _Found._fields))
        _follow(self._episodes.array, rows, self._least_history, self._relearning, found)
        for row in np.flatnonzero((step.endings == NEW_NORMAL) & (step.sustained_rows > 0)).tolist():
            self.new_normals += 1
            log.warning("the shift at %s is now the new normal", step.rows.ids[row])


@kernel
def _follow(states: NDArray[Any], rows: _Rows, least_history: int, relearning: Relearning, found: _Found) -> None:
    for row in range(len(rows.slots)):
        prefetch(states, rows.slots, row)
        state = states[rows.slots[row]]
        score = math.nan if rows.is_unlearnt[row] else rows.raw_scores[row]
        outlier_score = FLAGGED + _LEVEL_MARGIN * max(state.level, 0.0)
        is_outlier = rows.is_ready[row] and state.history >= least_history and score >= outlier_score
        if is_outlier and state.id == 0:
            state.id = 1 + (rows.identities[row] & _ID_MASK)

        if state.id:
            _extend(state, is_outlier, rows.nows[row])
            found.episodes[row] = state.id
            found.sustained_rows[row] = state.length if state.is_sustained else 0
            if is_outlier and state.is_sustained and rows.scores[row] >= outlier_score:
                found.n_outliers[row] = state.n_outliers
            found.endings[row] = _judge(state, rows, row, relearning)
        else:
            state.history += 1
            if not math.isnan(score):
                state.level += (score - _NORMAL_SCORE - state.level) / _LEVEL_ROWS
            found.endings[row] = NEW_NORMAL if rows.is_relearnt[row] else GOES_ON
        found.score_levels[row] = state.level
        found.is_relearning[row] = state.level > _RELEARNING_LEVEL or state.history < least_history


@inline
def _extend(state: Any, is_outlier: bool, now: float) -> None:
    state.length += 1
    if not is_outlier:
        state.run = 0
        state.quiet_rows += 1
        return
    if state.n_outliers < _STRAY_OUTLIERS:
        state.started_at = now
    state.n_outliers += 1
    state.run = min(state.run + 1, _SUSTAINED_RUN)
    state.quiet_rows = 0
    state.is_sustained |= state.n_outliers >= SUSTAINED_OUTLIERS or state.run == _SUSTAINED_RUN


@inline
def _judge(state: Any, rows: _Rows, row: int, relearning: Relearning) -> int:
    """Ends the episode, unless the verdict is that it goes on."""
    is_under_way = state.is_sustained and state.quiet_rows == 0
    seconds = count_lasting(rows.nows[row] - state.started_at, state.n_outliers, rows.is_event[row])
    is_old = is_overdue(relearning, seconds, state.length, state.history)
    if rows.is_relearnt[row] or (is_under_way and is_old):
        verdict = NEW_NORMAL
        state.level = rows.raw_scores[row]  # So that no row is an outlier until the model has caught up.
    elif state.quiet_rows >= _QUIET_ROWS:
        verdict = INCIDENT if state.is_sustained else BRIEF
    else:
        return GOES_ON
    state.history += state.length
    state.id = 0
    state.length = 0
    state.n_outliers = 0
    state.run = 0
    state.is_sustained = False
    return verdict
