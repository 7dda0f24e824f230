"""Whether a replay's input made sense: that it had records for the job, in order of time."""

import math

import numpy as np

from streamforest.errors import InputError
from streamforest.online.processor import Processor
from streamforest.online.results import Outcome
from streamforest.online.step import Step
from streamforest.records.batch import Batch
from streamforest.runtime.monitoring.tally import Tally

_LATE_SECONDS = 300
_MOST_LATE_SHARE = 1 / 4


class InputCheck(Tally):
    def __init__(self, processor: Processor) -> None:
        super().__init__()
        self._has_times = processor.job.has_times
        self._latest = -math.inf
        self._n_late = 0

    @property
    def is_out_of_order(self) -> bool:
        return self._n_late > _MOST_LATE_SHARE * self.by_status["scored"]

    def observe(self, batch: Batch, outcome: Outcome) -> None:
        self.add(outcome)
        for step in outcome.steps:
            self._count_late(step)

    def require_readable(self, hint: str = "") -> None:
        if self.by_status["scored"] + self.by_status["warming_up"] == 0:
            wanted = " that passes its `where`" if self.by_status["skipped"] else ""
            raise InputError(f"there is no readable record with the job's fields{wanted}{hint}")

    def _count_late(self, step: Step) -> None:
        if self._has_times and step.model:  # By then the clock has shaken off a wrong first time.
            latest = np.maximum(np.maximum.accumulate(step.nows), self._latest)
            self._latest = latest[-1]
            self._n_late += int((np.minimum(step.rows.times, step.nows) < latest - _LATE_SECONDS).sum())
