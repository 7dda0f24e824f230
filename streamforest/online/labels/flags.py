"""Which records are published as anomalies: those that score high, and those that a proven head is confident of."""

import math

from streamforest.jit import kernel_in_place
from streamforest.job import Job
from streamforest.online.scoring.head import Head
from streamforest.online.scoring.pushed import FLAGGING_PROBABILITY
from streamforest.online.stage import Stage
from streamforest.online.step import Step, StepTable


def find_thresholds_in_force(job: Job, head: Head | None) -> tuple[float, float]:
    """The probabilities above which the head flags and pages now, or infinity."""
    if head is None or head.is_failing or job.labels is None or job.labels.alerts == "none":
        return math.inf, math.inf
    return head.flag_threshold, head.page_threshold if job.labels.alerts == "page" else math.inf


class Flags(Stage):
    """It has no state. A head only adds flags, and changes neither scores nor what is learnt."""

    name = "flags"

    def __init__(self, job: Job) -> None:
        super().__init__()
        self._job = job

    def process(self, step: Step) -> None:
        head = step.model.head if step.model else None
        if head and head.is_yes_or_no and step.predictions and step.predictions.probabilities is not None:
            step.yes_probabilities = step.predictions.probabilities
        flag_threshold, page_threshold = find_thresholds_in_force(self._job, head)
        for pushed in step.pushed:
            if pushed.may_flag:  # It never pages, since the job has no evidence of how often it is right.
                step.yes_probabilities = pushed.predict_yes(step)
                flag_threshold = FLAGGING_PROBABILITY
                page_threshold = math.inf
        _flag(float(self._job.threshold), flag_threshold, page_threshold, step.table)


@kernel_in_place
def _flag(threshold: float, head_flag_threshold: float, head_page_threshold: float, step: StepTable) -> None:
    for row in range(len(step)):
        step.is_head_flagged[row] = step.yes_probabilities[row] > head_flag_threshold
        step.is_head_paging[row] = step.yes_probabilities[row] > head_page_threshold
        step.is_flagged[row] = step.scores[row] >= threshold or step.is_head_flagged[row]
