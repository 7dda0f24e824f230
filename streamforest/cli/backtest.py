"""What `streamforest backtest` prints."""

import heapq
import json
from contextlib import nullcontext
from pathlib import Path

import click
import numpy as np
from rich.console import Console
from rich.progress import Progress

from streamforest.cli.phrases import phrase, phrase_incident
from streamforest.errors import InputError
from streamforest.job import Job
from streamforest.online.incidents import Event
from streamforest.online.learner import FIRST_MODEL_ROWS
from streamforest.online.processor import Outcome
from streamforest.records.batch import Batch
from streamforest.runtime.replay import replay
from streamforest.runtime.tally import Tally

_BAD_LINES_SHOWN = 20
_HIGHEST_SHOWN = 5


class _Summary:
    def __init__(self, job: Job) -> None:
        self.tally = Tally(job.threshold)
        self.highest: list[tuple[float, int, bytes]] = []  # Score, line and result.
        self.incidents: dict[str, Event] = {}  # The latest event of each.
        self._threshold = job.threshold

    def observe(self, batch: Batch, outcome: Outcome) -> None:
        room = max(0, _BAD_LINES_SHOWN - self.tally.by_status["dead_letter"])
        for letter in outcome.dead_letters[:room]:
            click.echo(f"line {letter.offset + 1}: {letter.reason}", err=True)
        self.tally.add(outcome)
        self.incidents |= {event.id: event for event in outcome.events}
        flagged = np.flatnonzero(outcome.scores >= self._threshold)
        found = [
            (outcome.scores[index], batch.offsets[outcome.rows[index]] + 1, outcome.results.values.item(index) or b"")
            for index in flagged[np.argsort(-outcome.scores[flagged], kind="stable")[:_HIGHEST_SHOWN]]
        ]
        self.highest = heapq.nlargest(_HIGHEST_SHOWN, [*self.highest, *found], key=lambda pair: pair[0])


def show_backtest(job: Job, file: Path, output: Path | None, labels: Path | None) -> None:
    summary, console = _Summary(job), Console(stderr=True)
    with (
        Progress(console=console, transient=True, disable=not console.is_terminal) as progress,
        progress.open(file, "rb", description="Replaying") as records,
        output.open("wb") if output else nullcontext() as results,
        labels.open("rb") if labels else nullcontext() as late,
    ):
        models = replay(job, records, results, summary.observe, late).learner.swaps

    counts, anomalies = summary.tally.by_status, summary.tally.anomalies
    if counts["dead_letter"] > _BAD_LINES_SHOWN:
        click.echo(f"... and {counts['dead_letter'] - _BAD_LINES_SHOWN:,} more lines that cannot be read", err=True)
    if counts["scored"] + counts["warming_up"] == 0:
        raise InputError(f"{file} holds no readable record; expected one JSON object a line, with the job's fields")
    click.echo(f"records      {sum(counts.values()):,}")
    click.echo(f"unreadable   {counts['dead_letter']:,}")
    click.echo(f"warming up   {counts['warming_up']:,} (the first model needs {FIRST_MODEL_ROWS})")
    click.echo(f"scored       {counts['scored']:,}, by {models:,} models in turn")
    click.echo(
        f"flagged      {anomalies:,} ({anomalies / max(1, counts['scored']):.2%}) at threshold {job.threshold:g}"
    )
    for score, line, result in summary.highest:
        click.echo(f"  line {line:,} scored {score:.1f}: {phrase(json.loads(result)['reasons'], job)}")
    click.echo(f"incidents    {len(summary.incidents):,}")
    for event in summary.incidents.values():
        start = f"{event.started:%Y-%m-%d %H:%M:%S}" if job.time else f"line {event.started.timestamp():,.0f}"
        click.echo(f"  {start}  {phrase_incident(event, job)}")
