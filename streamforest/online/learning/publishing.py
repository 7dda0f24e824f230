"""Keeping the embedding that a job publishes the same, through every change of model."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from streamforest.errors import ModelError
from streamforest.job import Job
from streamforest.online.features.columns import ModelColumns
from streamforest.online.scoring.embedding import Embedding
from streamforest.online.scoring.generation import Generation, Training

_ENOUGH_ROWS = 192  # Most of a first model's. With five times as many, neighbours are only a little better.


class PublishedEmbedding:
    """It is in each checkpoint as well as in each model, since offsets may be committed before a model is stored."""

    def __init__(self, job: Job) -> None:
        self.current: Embedding | None = None
        self.may_grow = True  # Only on the replica that leads, or each would publish its own.
        self._job = job

    @property
    def is_due(self) -> bool:
        """It does not wait for a rebuild, of which a pushed or pinned model may have none."""
        return self._job.output.embedding and self.current is None and self.may_grow

    def add_new(self, model: Generation, training: Training) -> Generation:
        """The model with a new embedding, or as it is if the window has too few whole rows and can still gain some.

        It would never split on a field that its rows lack, as a fleet's first rows lack their counters' rates.
        """
        window = training.window
        rows = window[~(training.is_unknown & np.isnan(window)).any(axis=1)]
        if len(rows) < _ENOUGH_ROWS:
            if len(window) < self._job.window.size:
                return model
            rows = window
        return replace(model, output_embedding=Embedding.grow(training.fit_categories(self._job), rows))

    def extend(self, build: Callable[[], Generation], training: Training) -> Callable[[], Generation]:
        """With `output.rebuild_embedding`, a rebuild gives a new embedding too."""
        output = self._job.output
        return (lambda: self.add_new(build(), training)) if output.embedding and output.rebuild_embedding else build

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
