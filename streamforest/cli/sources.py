"""Opening what the commands read, and telling of records that cannot be read."""

import math
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

import click
import numpy as np
from rich.console import Console
from rich.progress import Progress

from streamforest.errors import InputError
from streamforest.online.processor import Processor
from streamforest.online.results import Outcome
from streamforest.online.step import Step
from streamforest.records.batch import Batch
from streamforest.runtime.monitoring.tally import Tally

_BAD_RECORDS_SHOWN = 1_000
_LATE_SECONDS = 300


def make_progress() -> Progress:
    console = Console(stderr=True)
    return Progress(console=console, transient=True, disable=not console.is_terminal, redirect_stdout=False)


@contextmanager
def open_input(path: str, activity: str) -> Iterator[IO[bytes]]:
    """`-` is standard input."""
    if path == "-" or not sys.stderr.isatty():
        with click.open_file(path, "rb") as file:
            yield file
        return
    with make_progress() as progress, progress.open(path, "rb", description=activity) as file:
        yield file


class Reporter(Tally):
    def __init__(self, processor: Processor) -> None:
        super().__init__()
        self._has_times = processor.job.has_times
        self._latest = -math.inf
        self._n_late = 0
        self._is_file = True

    def _count_late(self, step: Step) -> None:
        if self._has_times and step.model:  # By then the clock has shaken off a wrong first time.
            latest = np.maximum(np.maximum.accumulate(step.nows), self._latest)
            self._latest = latest[-1]
            self._n_late += int((np.minimum(step.rows.times, step.nows) < latest - _LATE_SECONDS).sum())

    def observe(self, batch: Batch, outcome: Outcome) -> None:
        for letter in outcome.dead_letters[: max(0, _BAD_RECORDS_SHOWN - self.by_status["dead_letter"])]:
            click.echo(f"{batch.locate(letter.offset, letter.partition)}: {letter.reason}", err=True)
        self._is_file = batch.lines is not None
        self.add(outcome)
        for step in outcome.steps:
            self._count_late(step)

    def finish(self) -> None:
        if (more := self.by_status["dead_letter"] - _BAD_RECORDS_SHOWN) > 0:
            click.echo(f"... and {more:,} more records that cannot be read", err=True)
        if self._is_file and 4 * self._n_late > self.by_status["scored"]:
            click.echo("the file is not in order of time, which spoils the results: sort it, oldest first", err=True)
        if not any(self.by_status.values()):
            raise InputError("there are no records in the file, or in that stretch of the topic")
        if self.by_status["scored"] + self.by_status["warming_up"] == 0:
            wanted = " that passes its `where`" if self.by_status["skipped"] else ""
            raise InputError(f"there is no readable record with the job's fields{wanted}")
