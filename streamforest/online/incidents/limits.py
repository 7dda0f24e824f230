"""`limit`: a value that pages whenever it is reached, whatever the entity's past."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamforest.detectors.reasons import NO_FIELD
from streamforest.jit import kernel_in_place
from streamforest.job import Job
from streamforest.online.incidents.faults import CALM_ROWS
from streamforest.online.stage import Stage, Table
from streamforest.online.step import Step, StepTable
from streamforest.online.verdicts.book import is_closed
from streamforest.records.layout import Layout
from streamforest.trees.tables import Floats

LIMIT = np.dtype([("column", "i8"), ("value", "f8"), ("sign", "f8")])  # The sign is -1 for a floor.


def find_limits(job: Job) -> NDArray[Any]:
    limits = [
        (column, field.limit, -1 if field.direction == "down" else 1)
        for column, field in enumerate(Layout.of(job).fields)
        if field.limit is not None
    ]
    return np.array(limits, LIMIT)


class Limits(Stage):
    name = "limits"

    def __init__(self, job: Job) -> None:
        super().__init__()
        self._limits = find_limits(job)
        self._n_columns = len(Layout.of(job).fields) if len(self._limits) else 0
        # By column, so that a limit can be added without forgetting anything: rows until the field counts as back.
        self._countdowns = Table(np.uint8, (self._n_columns,))
        if len(self._limits):
            self.by_entity["countdowns"] = self._countdowns

    def process(self, step: Step) -> None:
        if len(self._limits):
            _follow(self._countdowns.array, self._limits, step.table, step.values)


@kernel_in_place
def _follow(countdowns: NDArray[np.uint8], limits: NDArray[Any], step: StepTable, values: Floats) -> None:
    for row in range(len(step)):
        own = countdowns[step.slots[row]]
        for limit in limits:
            if is_closed(step, row):
                own[limit.column] = 0
            value = values[row, limit.column]
            if not step.is_muted[row] and limit.sign * value >= limit.sign * limit.value:
                if own[limit.column] == 0 and not step.is_new_breach[row]:
                    step.is_new_breach[row] = True
                    step.breaches[row] = limit.column
                own[limit.column] = CALM_ROWS
            elif own[limit.column] and not math.isnan(value):
                own[limit.column] -= 1
            if own[limit.column] and step.breaches[row] == NO_FIELD:
                step.breaches[row] = limit.column
