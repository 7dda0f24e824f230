"""Rebuilding off the polling thread, and compiling everything before the first record."""

import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import replace

from streamforest.job import Input, Job, Labels
from streamforest.online.generation import Generation
from streamforest.online.learner import FIRST_MODEL_ROWS, Rebuilder
from streamforest.online.processor import Processor
from streamforest.records.batch import Batch, Spans
from streamforest.records.values import hash_texts
from streamforest.trees.leaves import LEAST_SWEPT_ROWS

_REST_PER_WORK = 19  # Once the window is full, rebuilds take at most a twentieth of a core.


class RebuildThread(Rebuilder):
    def __init__(self, record_duration: Callable[[float], None]) -> None:
        self._record_duration = record_duration
        self._executor = ThreadPoolExecutor(1, "rebuild")
        self._rested_at = 0.0

    def is_rested(self) -> bool:
        return time.monotonic() >= self._rested_at

    def start(self, build: Callable[[], Generation]) -> Future[Generation]:
        return self._executor.submit(self._timed, build)

    def close(self) -> None:
        self._executor.shutdown(wait=False)

    def _timed(self, build: Callable[[], Generation]) -> Generation:
        started = time.monotonic()
        try:
            return build()
        finally:
            seconds = time.monotonic() - started
            self._rested_at = time.monotonic() + seconds * _REST_PER_WORK
            self._record_duration(seconds)


def rehearse(job: Job) -> None:
    """Run made-up records through a job like this one, so that no rebuild or batch has to compile a kernel."""
    few, many = FIRST_MODEL_ROWS + 1, 8 * LEAST_SWEPT_ROWS + FIRST_MODEL_ROWS
    random, records = np.random.default_rng(0), []
    for index in range(many):
        record: dict[str | None, Any] = {name: random.random(field.size) for name, field in job.field_settings.items()}
        record |= {"rehearsed label": index % 3, job.entity: index % 4, job.time: index}
        records.append({path: np.asarray(value).tolist() for path, value in record.items() if path})
    values = Spans.of(list(map(msgspec.json.encode, records)))
    # Late labels are stood in for by the records' own.
    labels = job.labels and Labels("rehearsed label", job.labels.task, job.labels.estimator, job.labels.embedding)
    processor = Processor(replace(job, threshold=0.1, input=Input(), labels=labels or None))
    hash_texts([""])
    for offsets in (np.arange(few), np.arange(few, many)):
        partitions, keys = np.zeros(len(offsets), np.int32), Spans.nulls(len(offsets))
        processor.process_batch(Batch("", partitions, offsets, offsets, keys, values.take(offsets), {}))
