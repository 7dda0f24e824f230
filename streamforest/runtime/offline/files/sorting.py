"""Putting a file in order of time, if it holds one series after another or has its newest records first."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from streamforest.errors import InputError
from streamforest.job import Job
from streamforest.records.batch import Batch, Spans
from streamforest.records.fields import FieldReader
from streamforest.records.times import TimeReader
from streamforest.runtime.offline.files.records import MAX_BATCH_ROWS
from streamforest.trees.tables import Floats

MAX_SORTED_BYTES = 512 << 20  # Sorting takes up to three times as much memory.
_PROBED_BATCHES = 16  # About 32 MiB of text, which is held back to tell whether the file is in order.
_PROBES_PER_BATCH = 256
_SMOOTHING = 5  # The median of so many probes hides a host whose clock is wrong.
_LATE_SECONDS = 300.0
_LATE_SHARE_OF_SPAN = 0.2  # For a file that spans only minutes.
_LEAST_LATE_SHARE = 0.1

log = logging.getLogger(__name__)


def sort_by_time(job: Job, batches: Iterator[Batch]) -> Iterator[Batch]:
    """A file that starts in order is streamed as it is. Offsets count the records in the order that they are given."""
    probe = _Clock(job)
    head = []
    times = [np.empty(0)]
    for batch in batches:
        head.append(batch)
        times.append(probe.read(_take(batch, np.arange(0, len(batch), len(batch) // _PROBES_PER_BATCH + 1))))
        if len(head) == _PROBED_BATCHES:
            break
    batches = chain(_give_away(head), batches)
    if _is_in_order(np.concatenate(times)):
        yield from batches
        return
    log.warning("the input is not in order of time, so it is sorted first: ids follow the new order")
    yield from _sort(batches, _Clock(job, probe.day_first))


def cut_batch(batch: Batch) -> Iterator[Batch]:
    """Into batches of the size that a file gives."""
    for first in range(0, len(batch), MAX_BATCH_ROWS):
        yield _take(batch, np.arange(first, min(first + MAX_BATCH_ROWS, len(batch))), first)


class _Clock:
    def __init__(self, job: Job, day_first: bool | None = None) -> None:
        self._job = job
        self._reader = FieldReader({}, [job.time] if job.time else [], job.zone, settings=job.input)
        self._times = TimeReader(job.zone, job.day_first if day_first is None else day_first)

    @property
    def day_first(self) -> bool | None:
        return self._times.day_first

    def read(self, batch: Batch) -> Floats:
        """For each message, the time of one of its records, or NaN."""
        fields = self._reader.read(batch, batch.format or self._job.input.format)
        times = np.full(len(batch), np.nan)
        if self._job.time:
            times[fields.rows] = self._times.read(fields.scalars[self._job.time])
        elif fields.times is not None:
            times[fields.rows] = fields.times
        return times


def _give_away(batches: list[Batch]) -> Iterator[Batch]:
    """So that each is freed once it has been used."""
    while batches:
        yield batches.pop(0)


def _is_in_order(times: Floats) -> bool:
    times = times[~np.isnan(times)]
    if len(times) < _SMOOTHING:
        return True
    smooth = np.median(sliding_window_view(times, _SMOOTHING), axis=1)
    tolerance = min(_LATE_SECONDS, _LATE_SHARE_OF_SPAN * np.ptp(smooth))
    return bool(np.mean(smooth < np.maximum.accumulate(smooth) - tolerance) < _LEAST_LATE_SHARE)


def _sort(batches: Iterator[Batch], clock: _Clock) -> Iterator[Batch]:
    parts = []
    times = []
    n_bytes = 0
    for batch in batches:
        table: Any = batch.table
        n_bytes += table.n_bytes if table else int(batch.values.lengths.sum())
        if n_bytes > MAX_SORTED_BYTES:
            raise InputError(
                f"the input is not in order of time, and is over {MAX_SORTED_BYTES >> 20} MiB: sort it, oldest first"
            )
        parts.append(batch)
        times.append(clock.read(batch))
    whole = _join(parts)
    batch_rows = min(max(map(len, parts)), MAX_BATCH_ROWS)
    parts.clear()
    order = np.argsort(np.concatenate(times), kind="stable")  # Records without a time come last.
    for first in range(0, len(order), batch_rows):
        yield _take(whole, order[first : first + batch_rows], first)


def _join(parts: Sequence[Batch]) -> Batch:
    first = parts[0]
    lines = np.concatenate([part.lines for part in parts if part.lines is not None])
    values = Spans.join([part.values for part in parts])
    joined = Batch.of_file(first.topic, 0, lines, values, format=first.format, schemas=first.schemas)
    table: Any = first.table  # An ArrowTable, which is slow to import.
    return replace(joined, table=table.join([part.table for part in parts])) if table else joined


def _take(batch: Batch, rows: NDArray[np.intp], first_offset: int = 0) -> Batch:
    assert batch.lines is not None
    table: Any = batch.table
    values = batch.values.take(rows)
    return Batch.of_file(
        batch.topic,
        first_offset,
        batch.lines[rows],
        values,
        format=batch.format,
        table=table and table.take(rows),
        schemas=batch.schemas,
    )
