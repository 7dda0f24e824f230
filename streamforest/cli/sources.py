"""Opening what the commands read, and telling of records that cannot be read."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

import click
from rich.console import Console
from rich.progress import Progress

from streamforest.errors import InputError
from streamforest.online.processor import Processor
from streamforest.online.results import Outcome
from streamforest.records.batch import Batch
from streamforest.runtime.offline.input_check import InputCheck

_BAD_RECORDS_SHOWN = 1_000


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


class Reporter(InputCheck):
    def __init__(self, processor: Processor) -> None:
        super().__init__(processor)
        self._is_file = True

    def observe(self, batch: Batch, outcome: Outcome) -> None:
        for letter in outcome.dead_letters[: max(0, _BAD_RECORDS_SHOWN - self.by_status["dead_letter"])]:
            click.echo(f"{batch.locate(letter.offset, letter.partition)}: {letter.reason}", err=True)
        self._is_file = batch.lines is not None
        super().observe(batch, outcome)

    def finish(self) -> None:
        if (more := self.by_status["dead_letter"] - _BAD_RECORDS_SHOWN) > 0:
            click.echo(f"... and {more:,} more records that cannot be read", err=True)
        if self._is_file and self.is_out_of_order:
            click.echo("the file is not in order of time, which spoils the results: sort it, oldest first", err=True)
        if not any(self.by_status.values()):
            raise InputError("there are no records in the file, or in that stretch of the topic")
        self.require_readable()
