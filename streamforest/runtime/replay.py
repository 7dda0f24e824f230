"""A job running on a file."""

from threading import Event
from typing import IO

from msgspec.structs import replace

from streamforest.errors import InputError, JobError
from streamforest.job import Input, Job
from streamforest.online.processor import Processor
from streamforest.runtime.files import LineSink, LineSource
from streamforest.runtime.loop import Observer, run_loop


def replay(
    job: Job, records: IO[bytes], results: IO[bytes] | None, observe: Observer, labels: IO[bytes] | None = None
) -> Processor:
    """Score JSON Lines into JSON Lines, whatever the formats of the job's topics. Rebuilds run inline."""
    job = replace(job, input=Input(job.input.topic), output=replace(job.output, format="json"))
    processor = Processor(job)
    if labels:
        if not (processor.teacher and job.labels and job.labels.topic):
            raise JobError("a file of labels stands in for `labels.topic`, which the job does not set")
        for batch in iter(LineSource(labels, job.labels.topic).poll, None):
            for letter in processor.teacher.receive(batch):
                raise InputError(f"line {letter.offset + 1} of the labels: {letter.reason}")
    run_loop(LineSource(records, job.input.topic or job.name), processor, LineSink(results), observe, Event())
    return processor
