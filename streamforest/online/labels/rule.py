"""When a head's predictions amount to an incident.

It comes after the detector's rule, which knows nothing of it. So each of the detector's incidents opens and closes as
it would without labels, and takes the place of a head's.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamforest.jit import kernel_in_place
from streamforest.job import Job
from streamforest.online.incidents.rule import IS_MUTED, NO_CHANGE, OPENS, RECOVERS, SUPERSEDES
from streamforest.online.rows import Indices
from streamforest.online.stage import Stage, Table
from streamforest.online.step import Step, StepTable
from streamforest.online.verdicts.book import is_closed

_CALM_SECONDS = 600.0  # Without a confident yes, for an incident to recover. Those that come closer are one page.
_NOBODY, _DETECTOR, _HEAD = range(3)

_INCIDENT = np.dtype([("alarmed_at", "f8"), ("opened_by", "u1")])


class HeadRule(Stage):
    name = "head_rule"

    def __init__(self, job: Job) -> None:
        super().__init__()
        self._incidents = Table(_INCIDENT)
        # Whatever `labels.alerts` is, so that an incident still closes after that has changed.
        self._has_head = bool(job.labels and job.labels.task != "regression")
        if self._has_head:
            self.by_entity["incidents"] = self._incidents

    def process(self, step: Step) -> None:
        if self._has_head:
            _follow(self._incidents.array, step.table)

    def expect_moves(self, slots: Indices) -> None:
        self.forget(slots)


@kernel_in_place
def _follow(incidents: NDArray[Any], step: StepTable) -> None:
    changes = step.changes
    for row in range(len(step)):
        step.is_head_opening[row] = False  # A backtest gives it the same step again.
        incident = incidents[step.slots[row]]
        if step.is_muted[row] and incident.opened_by == _HEAD:
            changes[row] = IS_MUTED
        if is_closed(step, row):
            incident.opened_by = _NOBODY
        if changes[row] in (OPENS, SUPERSEDES):
            if incident.opened_by == _HEAD:
                changes[row] = SUPERSEDES
            incident.opened_by = _DETECTOR
        elif changes[row] != NO_CHANGE:
            incident.opened_by = _NOBODY
        elif incident.opened_by == _DETECTOR or step.is_muted[row]:
            continue
        elif step.is_head_paging[row]:
            if incident.opened_by == _NOBODY:
                changes[row] = OPENS
                step.is_head_opening[row] = True
            incident.opened_by = _HEAD
            incident.alarmed_at = step.nows[row]
        elif incident.opened_by == _HEAD and step.nows[row] - incident.alarmed_at >= _CALM_SECONDS:
            changes[row] = RECOVERS
            incident.opened_by = _NOBODY
