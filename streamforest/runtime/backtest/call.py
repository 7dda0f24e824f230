"""A backtest as one Python call."""

import logging
import os
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from streamforest.errors import InputError
from streamforest.job import Job
from streamforest.job.job import as_job
from streamforest.online.incidents.events import Event
from streamforest.online.processor import Processor
from streamforest.online.results import Outcome
from streamforest.records.arranged import Arranged
from streamforest.records.batch import Batch
from streamforest.records.inputs import as_batch, find_library
from streamforest.runtime.backtest.analysis import Analysis
from streamforest.runtime.backtest.findings import Backtest
from streamforest.runtime.offline.files.sorting import cut_batch
from streamforest.runtime.offline.input_check import InputCheck
from streamforest.runtime.offline.replay import (
    list_label_paths,
    put_in_order,
    read_labels,
    read_records,
    replay_batches,
    schedule_labels,
)

log = logging.getLogger(__name__)


def backtest(job: Job | Mapping[str, Any] | str | os.PathLike[str], data: Any, *, labels: Any = None) -> Backtest:
    """Replay a job on past records, as `streamforest backtest` does. Nothing is published or written.

    Parameters
    ----------
    job : Job, dict, str or path
        A job, its settings, or its YAML file.
    data : pandas or polars frame, iterable of records, str or path
        Records are dicts, or bytes in the job's format. A file is one that the command takes, such as CSV or Parquet.
        If the records hold one series after another, or the newest first, they are replayed in order of time.
    labels : frame, iterable of dicts, str or path, optional
        Late labels, in place of the job's `labels.topic`. Each has the time at which it came.

    Returns
    -------
    Backtest
        Its `incidents` and `scores` are frames if `data` is one, and otherwise lists of dicts. A notebook shows its
        plots.

    Raises
    ------
    JobError
        If the job is not valid.
    InputError
        If no record can be read, or a frame or a table lacks a column that the job names.

    Examples
    --------
    >>> records = [{"cpu": 20 + number % 7} for number in range(1_000)] + [{"cpu": 97}] * 10
    >>> found = backtest({"name": "hosts", "fields": ["cpu"]}, records)
    >>> [incident["text"] for incident in found.incidents]
    ['cpu 97, too high, expected 20 to 26']
    >>> found.scores[1_000]["anomaly"]
    True
    """
    processor = Processor(as_job(job))
    if labels is not None:
        _schedule_labels(processor, labels)
    run = _Run(processor)
    if _is_path(data):
        with Path(data).open("rb") as file:
            replay_batches(processor, read_records(processor.job, file), None, run.observe)
    else:
        replay_batches(processor, run.read_from_memory(data), None, run.observe)
    results = run.finish()
    return Backtest(run.analysis, run.events, results, find_library(data), results.find_index(data, first_offset=0))


class _Run:
    def __init__(self, processor: Processor) -> None:
        self._processor = processor
        self.analysis = Analysis(processor, is_timed=processor.job.has_times, has_report=True)
        self.events: list[Event] = []
        self._check = InputCheck(processor)
        self._results: list[Arranged] = []
        self._places: list[Any] = []  # For each batch from memory, where the caller has its records.
        self._first_fault = ""

    def read_from_memory(self, records: Any) -> Iterator[Batch]:
        if isinstance(records, Mapping | bytes):
            raise InputError("a backtest takes a frame, a list of records or a file's path")
        whole = self._processor.make_batch(records)
        numbered = replace(whole, lines=np.arange(len(whole)))
        for batch in put_in_order(self._processor.job, cut_batch(numbered)):
            self._places.append(batch.lines)
            yield replace(batch, lines=None)  # So that the summary names a record by its id, and not by a line.

    def observe(self, batch: Batch, outcome: Outcome) -> None:
        self._check.observe(batch, outcome)
        self.analysis.observe(batch, outcome)
        self.events += outcome.events
        self._results.append(outcome.arrange(batch))
        if outcome.dead_letters and not self._first_fault:
            self._first_fault = f". The first has: {outcome.dead_letters[0].reason}"

    def finish(self) -> Arranged:
        """The results. Those of records from memory are in the caller's order, with their places as offsets."""
        self._check.require_readable(self._first_fault)
        if self._check.is_out_of_order:
            log.warning("the records are not in order of time, which spoils the results: sort them, oldest first")
        results = Arranged.join(self._results)
        if not self._places or results.offsets is None:
            return results
        return Arranged(results.parts, np.concatenate(self._places)[results.offsets])


def _is_path(data: Any) -> bool:
    return isinstance(data, str | os.PathLike)


def _schedule_labels(processor: Processor, labels: Any) -> None:
    job = processor.job
    if _is_path(labels):
        with Path(labels).open("rb") as file:
            schedule_labels(processor, read_labels(job, file))
    elif bad := processor.receive_labels(as_batch(labels, "labels", 0, list_label_paths(job))):
        raise InputError(f"row {bad[0].offset:,} of the labels: {bad[0].reason}")
