"""The `streamforest` command. Each command imports what it needs when it runs, so that --help answers at once."""

import signal
import sys
from pathlib import Path
from threading import Event
from types import FrameType
from typing import Any

import click

from streamforest.cli.arguments import (
    FILE,
    INPUT,
    NEW_FILE,
    PORT,
    VERDICTS,
    read_job,
    read_moment,
    refuse_overwriting,
)
from streamforest.cli.incident_commands import incidents
from streamforest.cli.logs import log_json, log_lines
from streamforest.cli.model_commands import models
from streamforest.cli.process import tune_process
from streamforest.errors import JobError, StreamforestError

_EXIT_FAILED = 1
_EXIT_WRONG_USE = 2  # As click has it.
_EXIT_INTERRUPTED = 128 + signal.SIGINT  # As shells have it.


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            ctx.exit(_EXIT_INTERRUPTED)
        except BrokenPipeError:
            raise  # click ends quietly.
        except (StreamforestError, OSError) as error:
            failure = click.ClickException(" ".join(str(error).splitlines()))
            failure.exit_code = _EXIT_WRONG_USE if isinstance(error, JobError) else _EXIT_FAILED  # type: ignore[misc]
            raise failure from None


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="streamforest")
def main() -> None:
    """Streaming anomaly detection and feature embedding for Kafka.

    \b
    The first hour:
      streamforest init last-month.csv > job.yaml
      streamforest backtest job.yaml last-month.csv --report report.html
      streamforest run job.yaml
    """
    tune_process()
    log_lines()


@main.command()
@click.option("--console", is_flag=True, help="Then open the console on those incidents.")
@PORT
def demo(console: bool, port: int) -> None:
    """Catch incidents in a generated fleet. Needs no broker."""
    from streamforest.cli.demo.command import show_demo

    show_demo(port if console else None)


@main.command()
@click.argument("file", type=INPUT, required=False)
@click.option("--bootstrap-servers", help="With --topic, sample that instead of a file.")
@click.option("--topic")
@click.option("--job", type=FILE, help="Sample the topic with this file's `kafka` and `input`: a login, a registry.")
def init(file: str | None, bootstrap_servers: str | None, topic: str | None, job: Path | None) -> None:
    """Look at a FILE or a topic, and print a job for it.

    \b
    Examples:
      streamforest init last-month.csv > job.yaml
      streamforest init --bootstrap-servers 127.0.0.1:9092 --topic host.metrics > job.yaml
      streamforest init --job connection.yaml > job.yaml
    """
    names_topic = bool(job or (bootstrap_servers and topic))
    if any([job, bootstrap_servers, topic]) if file else not names_topic:
        raise click.UsageError("give either a FILE, or --bootstrap-servers and --topic, or --job")
    from streamforest.cli.init import init_from_file, init_from_topic

    if file:
        init_from_file(file)
    else:
        init_from_topic(job, bootstrap_servers, topic)


@main.command()
@click.argument("job", type=FILE)
@click.argument("file", type=INPUT, required=False)
@click.option("--since", callback=read_moment, metavar="TIME", help="Where to start in the topic: 30d, or a UTC time.")
@click.option("--until", callback=read_moment, metavar="TIME", help="Where to stop in the topic.")
@click.option("--labels", type=FILE, help="Late labels, each with the time at which it came.")
@VERDICTS
@click.option("--output", "-o", type=NEW_FILE, help="Write every result here, as JSON Lines.")
@click.option("--incidents", type=NEW_FILE, help="Write incident events here, as JSON Lines.")
@click.option("--report", type=NEW_FILE, help="Write an HTML page here.")
@click.option("--pages-per-week", type=click.FloatRange(0), help="Pick the sensitivity for this budget.")
def backtest(job: Path, **options: Any) -> None:
    """Show what a JOB would have paged for, in a FILE or else in its topic. Nothing is committed or published.

    FILE is CSV, TSV, JSON Lines, line protocol, Parquet or MessagePack, perhaps gzipped; or - for standard input.

    \b
    Examples:
      streamforest backtest job.yaml last-month.csv --report report.html
      streamforest backtest job.yaml --since 30d --pages-per-week 2
    """
    settings = read_job(job)
    if options["file"] and (options["since"] is not None or options["until"] is not None):
        raise click.UsageError("--since and --until are for the topic, so leave out FILE")
    inputs = [job, options["file"], options["labels"], options["verdicts"]]
    refuse_overwriting(inputs, options["output"], options["incidents"], options["report"])
    from streamforest.cli.backtest import Options, show_backtest

    show_backtest(settings, Options(**options))


@main.command()
@click.argument("job", type=FILE)
@click.argument("file", type=INPUT)
@click.option("--output", "-o", type=NEW_FILE, required=True, help="Write the model here.")
@click.option("--labels", type=FILE, help="Late labels, each with the time at which it came.")
def fit(job: Path, file: str, output: Path, labels: Path | None) -> None:
    """Learn a JOB's model from a FILE, for `score` or `models push`.

    \b
    Example:
      streamforest fit job.yaml last-month.parquet --output model.sf
    """
    settings = read_job(job)
    refuse_overwriting([job, file, labels], output)
    from streamforest.cli.fit import fit_model

    fit_model(settings, file, output, labels)


@main.command()
@click.argument("model", type=FILE)
@click.argument("file", type=INPUT)
@click.option("--job", type=FILE, help="Use this in place of the model's own job. A model with plugins needs it.")
def score(model: Path, file: str, job: Path | None) -> None:
    """Score a FILE with a fixed MODEL, as JSON Lines on standard output.

    \b
    Example:
      streamforest score model.sf today.csv.gz > results.jsonl
    """
    from streamforest.cli.score import score_file

    score_file(model, file, read_job(job) if job else None)


@main.command()
@click.argument("job", type=FILE)
def check(job: Path) -> None:
    """Print the memory that a JOB needs, and try its plugins on made-up rows.

    \b
    Example:
      streamforest check job.yaml
    """
    settings = read_job(job)
    from streamforest.cli.check import show_checks

    show_checks(settings)


@main.command()
@click.argument("job", type=FILE)
def run(job: Path) -> None:
    """Run a JOB on Kafka until SIGTERM or Ctrl-C, which drain and commit.

    \b
    Example:
      streamforest run job.yaml
    """
    stop = Event()

    def request_stop(number: int, _: FrameType | None) -> None:
        signal.signal(number, signal.SIG_DFL)  # A second signal ends the process at once.
        stop.set()

    signal.signal(signal.SIGTERM, request_stop)
    signal.signal(signal.SIGINT, request_stop)

    settings = read_job(job)

    if not sys.stderr.isatty():
        log_json(settings.name)

    from streamforest.plugins.watchdog import exiting_if_frozen
    from streamforest.runtime.service import serve

    with exiting_if_frozen(settings):
        serve(settings, stop)


@main.command()
@click.argument("job", type=FILE)
@click.argument("file", type=INPUT, required=False)
@click.option("--entity", metavar="NAME", help="As incidents name it. In a job without entities, a partition.")
@click.option("--at", callback=read_moment, metavar="TIME", required=True, help="A UTC time, or how long ago: 20m.")
@click.option("--since", callback=read_moment, metavar="TIME", help="Where to start in the topic. [14d before --at]")
@click.option("--labels", type=FILE, help="Late labels, each with the time at which it came.")
@VERDICTS
def explain(job: Path, entity: str | None, at: float, **source: Any) -> None:
    """Say why an entity did or did not page at a time, by replaying a FILE or else the JOB's topic.

    \b
    Examples:
      streamforest explain job.yaml --entity web-17 --at 20m
      streamforest explain job.yaml last-month.csv --entity web-17 --at 2026-12-01T03:10
    """
    settings = read_job(job)
    if source["file"] and source["since"] is not None:
        raise click.UsageError("--since is for the topic, so leave out FILE")
    from streamforest.cli.explain.command import show_explanation
    from streamforest.cli.replays import Source

    show_explanation(settings, entity, at, Source(until=None, **source))


@main.command()
@click.argument("job", type=FILE)
@click.option("--host", default="127.0.0.1", show_default=True, help="The IP address to listen on.")
@PORT
@click.option("--token-file", type=FILE, help="Holds the token. Or else set STREAMFOREST_CONSOLE_TOKEN.")
def console(job: Path, host: str, port: int, token_file: Path | None) -> None:
    """Serve a JOB's incidents, their plots and the verdicts as web pages. Beyond loopback it needs a token.

    \b
    Example:
      streamforest console job.yaml
    """
    from streamforest.cli.console.command import show_console

    show_console(read_job(job), host, port, token_file)


main.add_command(incidents)
main.add_command(models)
