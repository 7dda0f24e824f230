"""The path of a record: decode, score, learn, encode. It does no I/O, and the time is passed in."""

import logging
from collections.abc import Iterable
from itertools import repeat
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamforest.job import Job
from streamforest.online.clock import Clock
from streamforest.online.episodes import NEW_NORMAL, STATE, Floats, follow_episodes
from streamforest.online.learner import Learner, Rebuilder
from streamforest.online.window import Sample
from streamforest.records.batch import Batch, DeadLetter, Results
from streamforest.records.decode import Decoder
from streamforest.records.encode import encode_results, make_results, record_ids

_WARMING_UP: dict[str, Iterable[Any]] = {
    "status": repeat("warming_up"),
    "score": repeat(None),
    "anomaly": repeat(False),
    "model": repeat(None),
}

log = logging.getLogger(__name__)


class Outcome(NamedTuple):
    """What became of one batch."""

    results: Results
    dead_letters: list[DeadLetter]
    rows: NDArray[np.intp]  # Each result's place in the batch.
    scores: NDArray[np.float64]  # Each result's score, or NaN.
    tombstones: int
    model_seconds: float


class Processor:
    """One job's state and model. Each record is scored before anything is learnt from it."""

    def __init__(self, job: Job, rebuilder: Rebuilder | None = None) -> None:
        self.job = job
        self.learner = Learner(job, rebuilder or Rebuilder())
        self._decoder = Decoder(job)
        self._clock = Clock()
        self._episodes = np.zeros(1, STATE)  # For each partition.
        self.new_normals = 0

    def process_batch(self, batch: Batch, now: float | None = None) -> Outcome:
        """`now` is the wall clock in epoch seconds, which no record's time can be after."""
        rows, X, labels, dead_letters = self._decoder.decode(batch)
        partitions, offsets = batch.partitions[rows], batch.offsets[rows]
        ids = record_ids(batch.topic, partitions, offsets)
        scores, results = np.full(len(rows), np.nan), []
        model_seconds, done = 0.0, 0
        self._refresh(batch)
        while done < len(rows):
            step = slice(done, done := min(done + self.learner.step_size(), len(rows)))
            members, started = _WARMING_UP, perf_counter()
            if self.learner.generation:
                scores[step], members = self.learner.generation.judge(self.job, X[step])
            model_seconds += perf_counter() - started
            results += make_results({"id": ids[step], **members})

            timestamps = None if batch.timestamps is None else batch.timestamps[rows[step]]
            times = self._clock.advance(step.stop - step.start, timestamps, now)
            sample = Sample.of(X[step], partitions[step], offsets[step], times / self.job.window.half_life)
            self._learn(sample, partitions[step].astype(np.intp), scores[step], times, labels and labels[step])
            self._refresh(batch)

        encoded = Results(partitions, batch.keys.take(rows), encode_results(results, self.job.output.format))
        return Outcome(encoded, dead_letters, rows, scores, len(batch) - len(rows) - len(dead_letters), model_seconds)

    def _learn(self, rows: Sample, keys: NDArray[np.intp], scores: Floats, times: Floats, labels: Any) -> None:
        if keys.max() >= len(self._episodes):
            self._episodes = np.append(self._episodes, np.zeros(keys.max() + 1 - len(self._episodes), STATE))
        verdicts = follow_episodes(self._episodes, keys, scores, times, rows.hashes, self.job.window.relearn_after)
        for key in keys[verdicts.verdicts == NEW_NORMAL].tolist():
            self.new_normals += 1
            log.warning("a shift in partition %d has lasted so long that it is now learnt as the new normal", key)
        self.learner.learn(rows, scores, verdicts, labels)

    def _refresh(self, batch: Batch) -> None:
        self.learner.refresh(None if batch.timestamps is None else self._clock.watermark)
