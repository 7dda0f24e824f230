"""What `streamforest backtest` does."""

from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import click
import msgspec

from streamforest.cli.replays import Source, open_past
from streamforest.cli.sources import Reporter
from streamforest.errors import JobError
from streamforest.job import Job
from streamforest.online.processor import Processor
from streamforest.online.results import Outcome
from streamforest.records.batch import Batch
from streamforest.runtime.backtest.analysis import Analysis
from streamforest.runtime.backtest.summary import advise
from streamforest.runtime.offline.replay import replay_batches
from streamforest.writing import replacing


class Options(NamedTuple):
    file: str | None
    since: float | None
    until: float | None
    labels: Path | None
    verdicts: Path | None
    output: Path | None
    incidents: Path | None
    report: Path | None
    pages_per_week: float | None


def show_backtest(job: Job, options: Options) -> None:
    processor = Processor(job)
    is_timed = job.has_times or options.file is None
    if options.pages_per_week is not None and not is_timed:
        raise JobError("--pages-per-week needs `time` in the job, to tell how long a week is")
    with ExitStack() as stack:
        source = Source(options.file, options.since, options.until, options.labels, options.verdicts)
        batches = open_past(processor, source, stack)
        results = stack.enter_context(replacing(options.output)) if options.output else None
        events = stack.enter_context(replacing(options.incidents)) if options.incidents else None
        page = stack.enter_context(replacing(options.report)) if options.report else None
        reporter = Reporter(processor)
        analysis = Analysis(processor, is_timed=is_timed, has_report=page is not None)

        def observe(batch: Batch, outcome: Outcome) -> None:
            reporter.observe(batch, outcome)
            analysis.observe(batch, outcome)
            if events:
                events.write(msgspec.json.Encoder().encode_lines(outcome.events))

        replay_batches(processor, batches, results, observe)
        reporter.finish()
        if page:
            page.write(analysis.render_report().encode())
    click.echo(analysis.summarise())
    if options.pages_per_week is not None:
        click.echo(advise(analysis.review, options.pages_per_week))
