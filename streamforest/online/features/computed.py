"""The stage that gives each field with a `function` its value."""

import numpy as np

from streamforest.job import Job
from streamforest.online.stage import Stage
from streamforest.online.step import Step
from streamforest.plugins.functions import Function


class Computed(Stage):
    """It has no state. It comes after rates and spans, so that a function reads the values that a reason would show."""

    name = "computed"

    def __init__(self, job: Job) -> None:
        super().__init__()
        self._functions = [Function.of(job, name, plugin) for name, plugin in job.function_plugins.items()]

    def process(self, step: Step) -> None:
        if not self._functions:
            return
        # They may still be those of the rows, and one and the same array.
        step.values = step.values.copy()
        step.judged = step.judged.copy()
        for inputs, outputs, compute in self._functions:
            values = compute(step.values[:, inputs]).reshape(len(step), len(outputs))
            is_unjudged = step.is_unjudged[:, inputs]
            # As for a counter's first rate, or a field of another kind of record: the result is no news either.
            values[(is_unjudged & np.isnan(step.values[:, inputs])).any(axis=1)] = np.nan
            has_unjudged = is_unjudged.any(axis=1, keepdims=True)
            step.values[:, outputs] = values
            step.judged[:, outputs] = np.where(has_unjudged, np.nan, values)
            step.is_unjudged[:, outputs] = has_unjudged
