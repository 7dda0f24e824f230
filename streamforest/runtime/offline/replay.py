"""A job running on the past: a file, or a stretch of its topic."""

from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import chain
from threading import Event as Flag
from typing import IO

from streamforest.errors import InputError, JobError
from streamforest.job import Job
from streamforest.online.processor import Processor
from streamforest.online.results import Outcome
from streamforest.records.batch import Batch
from streamforest.records.inputs import as_batch
from streamforest.records.selection import Selector
from streamforest.runtime.loop import Observer, run_loop
from streamforest.runtime.offline.files.opening import read_batches
from streamforest.runtime.offline.files.sorting import sort_by_time


class _Past:
    """The source and the sink. The commands report dead letters and incidents themselves."""

    is_live = False

    def __init__(self, batches: Iterator[Batch], results: IO[bytes] | None) -> None:
        self._batches = batches
        self._results = results

    def poll(self) -> Batch | None:
        return next(self._batches, None)

    def commit(self, positions: Mapping[int, int]) -> None:
        """The past is always replayed from its start."""

    def finish(self, deadline: float) -> None:
        """Nothing waits to be stored."""

    def send(self, outcome: Outcome) -> "_Past":
        if self._results:
            self._results.write(outcome.encode("json").data)  # JSON results already lie in their buffer as lines.
        return self

    def acknowledged(self, timeout: float) -> bool:
        return True


def read_records(job: Job, file: IO[bytes], *, keeps_order: bool = False) -> Iterator[Batch]:
    batches = read_batches(file, job.input.topic or job.name, job.paths)
    if not keeps_order:
        batches = put_in_order(job, batches)
    numbers = [path for path, field in Selector(job).sources.items() if field.type == "number"]

    def read_next() -> Batch | None:
        batch = next(batches, None)
        if batch is not None and batch.table:
            batch.table.read_numbers(numbers, {})
        return batch

    batch = read_next()
    with ThreadPoolExecutor(1) as reader:  # pyarrow releases the GIL, so a table is read while the last is scored.
        while batch is not None:
            upcoming = reader.submit(read_next).result if batch.table else read_next
            yield batch
            batch = upcoming()


def put_in_order(job: Job, batches: Iterator[Batch]) -> Iterator[Batch]:
    has_labels_by_id = bool(job.labels and job.labels.topic and not job.labels.on)  # Sorting would change the ids.
    return sort_by_time(job, batches) if (job.time or job.every) and not has_labels_by_id else batches


def read_labels(job: Job, file: IO[bytes]) -> Iterator[Batch]:
    return read_batches(file, "labels", list_label_paths(job))


def list_label_paths(job: Job) -> list[str]:
    """What a label holds when it does not come from the topic."""
    if not (job.labels and job.labels.topic):
        raise JobError("a file of labels stands in for `labels.topic`, which the job does not set")
    return [job.labels.field, job.labels.on or "id", job.time or "time"]


def schedule_labels(processor: Processor, batches: Iterable[Batch]) -> None:
    """Each is held back until the stream reaches the time at which it came. A file must hold no bad one."""
    for batch in filter(len, batches):
        bad = processor.receive_labels(batch)
        if bad and batch.lines is not None:
            raise InputError(f"{batch.locate(bad[0].offset)} of the labels: {bad[0].reason}")


def replay_batches(
    processor: Processor, batches: Iterator[Batch], results: IO[bytes] | None, observe: Observer
) -> None:
    """Results are JSON Lines, whatever the format of the job's topic. Rebuilds run inline."""
    batches = chain(batches, [replace(as_batch([], processor.job.name, 0, []), positions={}, is_end=True)])
    past = _Past(batches, results)
    run_loop(past, processor, past, observe, Flag())


def replay(
    job: Job, records: IO[bytes], results: IO[bytes] | None, observe: Observer, labels: IO[bytes] | None = None
) -> Processor:
    processor = Processor(job)
    if labels:
        schedule_labels(processor, read_labels(job, labels))
    replay_batches(processor, read_records(job, records), results, observe)
    return processor
