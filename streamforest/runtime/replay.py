"""A job running on a file."""

from threading import Event
from typing import IO

from msgspec.structs import replace

from streamforest.job import Job
from streamforest.online.processor import Processor
from streamforest.runtime.files import LineSink, LineSource
from streamforest.runtime.loop import Observer, run_loop


def replay(job: Job, records: IO[bytes], results: IO[bytes] | None, observe: Observer) -> Processor:
    """Score JSON Lines into JSON Lines, whatever the formats of the job's topics. Rebuilds run inline."""
    job = replace(job, input=replace(job.input, format="json"), output=replace(job.output, format="json"))
    processor = Processor(job)
    run_loop(LineSource(records, job.input.topic or job.name), processor, LineSink(results), observe, Event())
    return processor
