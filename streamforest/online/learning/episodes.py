"""Recognising sustained episodes, whose rows must not be learnt.

A row is an outlier if it scores high, and well above its entity's recent level. So an abrupt change makes outliers,
while drift and the slow swings of a steady stream raise the level first, and are learnt. An outlier starts an episode,
and the entity's rows wait for its verdict. All of them wait, not only the high ones, so that the window keeps its tail.
"""

import logging
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamforest.jit import inline, kernel_in_place
from streamforest.job import Job
from streamforest.online.features.relearning import Relearning, count_lasting, is_overdue
from streamforest.online.prefetch import prefetch
from streamforest.online.stage import Stage, Table
from streamforest.online.step import Step, StepTable
from streamforest.online.verdicts.book import ACCEPTED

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


class Episodes(Stage):
    name = "episodes"

    def __init__(self, job: Job) -> None:
        super().__init__()
        self.new_normals = 0
        self._episodes = self.by_entity["episodes"] = Table(EPISODE)
        self._least_history = 0 if job.has_entities else _LEAST_PARTITION_HISTORY
        self._relearning = tuple(Relearning.of(job))

    def process(self, step: Step) -> None:
        if not _follow(self._episodes.array, self._least_history, self._relearning, step.table):
            return
        for row in np.flatnonzero((step.endings == NEW_NORMAL) & (step.sustained_rows > 0)).tolist():
            self.new_normals += 1
            log.warning("the shift at %s is now the new normal", step.rows.ids[row])


@kernel_in_place
def _follow(states: NDArray[Any], least_history: int, relearning: tuple[Any, ...], step: StepTable) -> bool:
    """Gives whether there is a new normal. It goes by raw scores: a harmless shift must not be learnt at once."""
    has_new_normal = False
    for row in range(len(step)):
        prefetch(states, step.slots, row)
        state = states[step.slots[row]]
        score = math.nan if step.is_unlearnt[row] else step.raw_scores[row]
        outlier_score = FLAGGED + _LEVEL_MARGIN * max(state.level, 0.0)
        is_outlier = step.is_ready[row] and state.history >= least_history and score >= outlier_score
        if is_outlier and state.id == 0:
            state.id = 1 + (step.identities[row] & _ID_MASK)

        if state.id:
            _extend(state, is_outlier, step.nows[row])
            step.episodes[row] = state.id
            step.sustained_rows[row] = state.length if state.is_sustained else 0
            if is_outlier and state.is_sustained and step.model_scores[row] >= outlier_score:
                step.n_outliers[row] = state.n_outliers
            step.endings[row] = _judge(state, step, row, Relearning(*relearning))
        else:
            state.history += 1
            if not math.isnan(score):
                state.level += (score - _NORMAL_SCORE - state.level) / _LEVEL_ROWS
            step.endings[row] = NEW_NORMAL if _is_relearnt(step, row) else GOES_ON
        step.score_levels[row] = state.level
        step.is_relearning[row] = state.level > _RELEARNING_LEVEL or state.history < least_history
        has_new_normal |= step.endings[row] == NEW_NORMAL
    return has_new_normal


@inline
def _is_relearnt(step: StepTable, row: int) -> bool:
    return bool(step.is_relearnt[row] or step.answers[row] == ACCEPTED)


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
def _judge(state: Any, step: StepTable, row: int, relearning: Relearning) -> int:
    """Ends the episode, unless the verdict is that it goes on."""
    is_under_way = state.is_sustained and state.quiet_rows == 0
    seconds = count_lasting(step.nows[row] - state.started_at, state.n_outliers, step.is_event[row])
    is_old = is_overdue(relearning, seconds, state.length, state.history)
    if _is_relearnt(step, row) or (is_under_way and is_old):
        verdict = NEW_NORMAL
        state.level = step.raw_scores[row]  # So that no row is an outlier until the model has caught up.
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
