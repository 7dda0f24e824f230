"""Keeping the embedding that a job publishes the same, through every change of model."""

from dataclasses import replace

import numpy as np

from streamforest.errors import ModelError
from streamforest.job import Job
from streamforest.online.features.columns import ModelColumns
from streamforest.online.scoring.embedding import Embedding
from streamforest.online.scoring.generation import Generation, Training
from streamforest.trees.tables import Floats

_ENOUGH_ROWS = 192  # Most of a first model's. With five times as many, neighbours are only a little better.


class PublishedEmbedding:
    """It is in each checkpoint as well as in each model, since offsets may be committed before a model is stored."""

    def __init__(self, job: Job) -> None:
        self.current: Embedding | None = None
        self.may_grow = True  # Only on the replica that leads, or each would publish its own.
        self._job = job

    def choose_rows(self, training: Training) -> Floats | None:
        """The rows to grow one on, or None if it is not the time for that.

        It would never split on a field that they lack, as a fleet's first rows lack their counters' rates.
        """
        output = self._job.output
        is_due = output.rebuild_embedding or (self.current is None and self.may_grow)
        if not (output.embedding and is_due):
            return None
        window = training.window
        is_whole = ~(training.is_unknown & np.isnan(window)).any(axis=1)
        if is_whole.sum() >= _ENOUGH_ROWS:
            return window[is_whole]
        return window if len(window) >= self._job.window.size else None

    def pass_on(self, model: Generation) -> Generation:
        """A model that brings its own replaces it. Any other is given it."""
        if not self._job.output.embedding:
            return model
        self.current = model.output_embedding or self.current
        return model if model.output_embedding is self.current else replace(model, output_embedding=self.current)

    def restore(self, stored: object) -> None:
        if stored is None or self.current or not self._job.output.embedding:
            return
        if not isinstance(stored, Embedding):
            raise ModelError("the stored state's embedding is not one")
        stored.apply(np.zeros((1, ModelColumns.of(self._job).size)))  # Raises unless it fits the job.
        self.current = stored
