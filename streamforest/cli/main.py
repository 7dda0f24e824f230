"""The `streamforest` command. Each command imports what it needs when it runs, so that --help answers at once."""

import signal
import sys
import time
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from threading import Event
from types import FrameType
from typing import TYPE_CHECKING, Any

import click

from streamforest.cli.logs import log_json, log_lines
from streamforest.cli.process import tune_process
from streamforest.errors import JobError, StreamforestError

if TYPE_CHECKING:
    from streamforest.job import Job

_INPUT = click.Path(exists=True, dir_okay=False, allow_dash=True)
_NEW_FILE = click.Path(dir_okay=False, path_type=Path)
_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
_PORT = click.option("--port", type=click.IntRange(0, 65_535), default=9465, show_default=True, help="The console's.")
_VERDICTS = click.option("--verdicts", type=_FILE, help="Replay these, as `incidents verdicts --json` writes them.")
_NOTE = click.option("--note", default="", help="Why, for whoever is on call next.")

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
@_PORT
def demo(console: bool, port: int) -> None:
    """Catch incidents in a generated fleet. Needs no broker."""
    from streamforest.cli.demo.command import show_demo

    show_demo(port if console else None)


@main.command()
@click.argument("file", type=_INPUT, required=False)
@click.option("--bootstrap-servers", help="With --topic, sample that instead of a file.")
@click.option("--topic")
@click.option("--job", type=_FILE, help="Sample the topic with this file's `kafka` and `input`: a login, a registry.")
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


def _read_moment(_: click.Context, __: click.Parameter, text: str | None) -> float | None:
    from streamforest.job import Duration

    if text is None:
        return None
    with suppress(ValueError):
        return _parse_date(text).timestamp()
    with suppress(ValueError):
        return max(0, time.time() - Duration.parse(text))
    raise click.BadParameter("expected a time such as 2026-12-01T08:00, or how long ago, such as 30d")


def _parse_date(text: str) -> datetime:
    moment = datetime.fromisoformat(text)
    return moment.replace(tzinfo=moment.tzinfo or UTC)


def _read_date(_: click.Context, __: click.Parameter, text: str | None) -> datetime | None:
    try:
        return None if text is None else _parse_date(text)
    except ValueError:
        raise click.BadParameter("expected a UTC time such as 2026-12-01T22:00") from None


def _read_duration(_: click.Context, __: click.Parameter, text: str) -> float:
    from streamforest.job import Duration

    try:
        return Duration.parse(text)
    except ValueError as error:
        raise click.BadParameter(str(error)) from None


def _read_tags(_: click.Context, __: click.Parameter, texts: tuple[str, ...]) -> dict[str, str]:
    tags = {name: value for name, _, value in (text.partition("=") for text in texts)}
    if len(tags) < len(texts) or not all(tags.values()):
        raise click.BadParameter("expected NAME=VALUE, such as team=shop, and each name once")
    return tags


@main.command()
@click.argument("job", type=_FILE)
@click.argument("file", type=_INPUT, required=False)
@click.option("--since", callback=_read_moment, metavar="TIME", help="Where to start in the topic: 30d, or a UTC time.")
@click.option("--until", callback=_read_moment, metavar="TIME", help="Where to stop in the topic.")
@click.option("--labels", type=_FILE, help="Late labels, each with the time at which it came.")
@_VERDICTS
@click.option("--output", "-o", type=_NEW_FILE, help="Write every result here, as JSON Lines.")
@click.option("--incidents", type=_NEW_FILE, help="Write incident events here, as JSON Lines.")
@click.option("--report", type=_NEW_FILE, help="Write an HTML page here.")
@click.option("--pages-per-week", type=click.FloatRange(0), help="Pick the sensitivity for this budget.")
def backtest(job: Path, **options: Any) -> None:
    """Show what a JOB would have paged for, in a FILE or else in its topic. Nothing is committed or published.

    FILE is CSV, TSV, JSON Lines, line protocol, Parquet or MessagePack, perhaps gzipped; or - for standard input.

    \b
    Examples:
      streamforest backtest job.yaml last-month.csv --report report.html
      streamforest backtest job.yaml --since 30d --pages-per-week 2
    """
    settings = _read_job(job)
    if options["file"] and (options["since"] is not None or options["until"] is not None):
        raise click.UsageError("--since and --until are for the topic, so leave out FILE")
    inputs = [job, options["file"], options["labels"], options["verdicts"]]
    _refuse_overwriting(inputs, options["output"], options["incidents"], options["report"])
    from streamforest.cli.backtest import Options, show_backtest

    show_backtest(settings, Options(**options))


@main.command()
@click.argument("job", type=_FILE)
@click.argument("file", type=_INPUT)
@click.option("--output", "-o", type=_NEW_FILE, required=True, help="Write the model here.")
@click.option("--labels", type=_FILE, help="Late labels, each with the time at which it came.")
def fit(job: Path, file: str, output: Path, labels: Path | None) -> None:
    """Learn a JOB's model from a FILE, for `score` or `models push`.

    \b
    Example:
      streamforest fit job.yaml last-month.parquet --output model.sf
    """
    settings = _read_job(job)
    _refuse_overwriting([job, file, labels], output)
    from streamforest.cli.fit import fit_model

    fit_model(settings, file, output, labels)


@main.command()
@click.argument("model", type=_FILE)
@click.argument("file", type=_INPUT)
@click.option("--job", type=_FILE, help="Use this in place of the model's own job. A model with plugins needs it.")
def score(model: Path, file: str, job: Path | None) -> None:
    """Score a FILE with a fixed MODEL, as JSON Lines on standard output.

    \b
    Example:
      streamforest score model.sf today.csv.gz > results.jsonl
    """
    from streamforest.cli.score import score_file

    score_file(model, file, _read_job(job) if job else None)


@main.command()
@click.argument("job", type=_FILE)
def check(job: Path) -> None:
    """Check a JOB's own detector, feature functions and head against their contracts, on made-up rows.

    \b
    Example:
      streamforest check job.yaml
    """
    settings = _read_job(job)
    from streamforest.cli.check import show_checks

    show_checks(settings)


def _refuse_overwriting(inputs: list[Path | str | None], *outputs: Path | None) -> None:
    input_files = [path for path in inputs if path and path != "-"]
    for output in filter(None, outputs):
        is_an_input = output.exists() and any(map(output.samefile, input_files))
        if is_an_input or outputs.count(output) > 1:
            raise click.UsageError(f"{output} would overwrite another of the files")


@main.command()
@click.argument("job", type=_FILE)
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

    settings = _read_job(job)

    if not sys.stderr.isatty():
        log_json(settings.name)

    from streamforest.plugins.watchdog import exiting_if_frozen
    from streamforest.runtime.service import serve

    with exiting_if_frozen(settings):
        serve(settings, stop)


def _read_job(path: Path) -> "Job":
    from streamforest.job import Job

    return Job.from_file(path)


@main.command()
@click.argument("job", type=_FILE)
@click.argument("file", type=_INPUT, required=False)
@click.option("--entity", metavar="NAME", help="As incidents name it. In a job without entities, a partition.")
@click.option("--at", callback=_read_moment, metavar="TIME", required=True, help="A UTC time, or how long ago: 20m.")
@click.option("--since", callback=_read_moment, metavar="TIME", help="Where to start in the topic. [14d before --at]")
@click.option("--labels", type=_FILE, help="Late labels, each with the time at which it came.")
@_VERDICTS
def explain(job: Path, entity: str | None, at: float, **source: Any) -> None:
    """Say why an entity did or did not page at a time, by replaying a FILE or else the JOB's topic.

    \b
    Examples:
      streamforest explain job.yaml --entity web-17 --at 20m
      streamforest explain job.yaml last-month.csv --entity web-17 --at 2026-12-01T03:10
    """
    settings = _read_job(job)
    if source["file"] and source["since"] is not None:
        raise click.UsageError("--since is for the topic, so leave out FILE")
    from streamforest.cli.explain.command import show_explanation
    from streamforest.cli.replays import Source

    show_explanation(settings, entity, at, Source(until=None, **source))


@main.command()
@click.argument("job", type=_FILE)
@click.option("--host", default="127.0.0.1", show_default=True, help="The IP address to listen on.")
@_PORT
@click.option("--token-file", type=_FILE, help="Holds the token. Or else set STREAMFOREST_CONSOLE_TOKEN.")
def console(job: Path, host: str, port: int, token_file: Path | None) -> None:
    """Serve a JOB's incidents, their plots and the verdicts as web pages. Beyond loopback it needs a token.

    \b
    Example:
      streamforest console job.yaml
    """
    from streamforest.cli.console.command import show_console

    show_console(_read_job(job), host, port, token_file)


@main.group()
def incidents() -> None:
    """See a job's incidents, and answer them. An INCIDENT is an id, or an entity that has one open.

    \b
    Examples:
      streamforest incidents list job.yaml
      streamforest incidents accept job.yaml web-17 --note "it has a larger cache now"
      streamforest incidents mute job.yaml 'db-*' --for 2h
    """


@incidents.command("list")
@click.argument("job", type=_FILE)
@click.option("--closed", type=click.IntRange(0), default=20, show_default=True, help="How many closed ones to show.")
@click.option("--members", is_flag=True, help="Show each member of a fleet's incident.")
def list_incidents(job: Path, closed: int, members: bool) -> None:
    """The open incidents, and the latest that have closed."""
    from streamforest.cli import incidents

    incidents.list_incidents(_read_job(job), closed, shows_members=members)


@incidents.command()
@click.argument("job", type=_FILE)
@click.argument("incident")
@_NOTE
def accept(job: Path, incident: str, note: str) -> None:
    """This is the new normal: close the INCIDENT, and learn it now."""
    from streamforest.cli.incidents import give

    give(_read_job(job), lambda desk: desk.accept(incident, note), reads_incidents=True)


@incidents.command()
@click.argument("job", type=_FILE)
@click.argument("incident")
@_NOTE
def dismiss(job: Path, incident: str, note: str) -> None:
    """That was harmless: do not page for the like of the INCIDENT again."""
    from streamforest.cli.incidents import give

    give(_read_job(job), lambda desk: desk.dismiss(incident, note), reads_incidents=True)


@incidents.command()
@click.argument("job", type=_FILE)
@click.argument("pattern", required=False)
@click.option("--tag", "tags", multiple=True, callback=_read_tags, metavar="NAME=VALUE", help="Only those with it.")
@click.option("--for", "seconds", required=True, callback=_read_duration, metavar="DURATION", help="Such as 2h.")
@click.option("--from", "starts", callback=_read_date, metavar="TIME", help="A UTC time, for planned work. [now]")
@_NOTE
def mute(
    job: Path, pattern: str | None, tags: dict[str, str], seconds: float, starts: datetime | None, note: str
) -> None:
    """For a time, neither page for nor learn from the entities that match a PATTERN, such as 'db-*'."""
    if pattern is None and not tags:
        raise click.UsageError("give a PATTERN or a --tag. To mute every entity, the pattern is '*'")
    from streamforest.cli.incidents import give

    give(_read_job(job), lambda desk: desk.mute("*" if pattern is None else pattern, tags, seconds, note, starts))


@incidents.command()
@click.argument("job", type=_FILE)
@click.option("--json", "as_json", is_flag=True, help="Write them as JSON Lines, which `backtest --verdicts` reads.")
def verdicts(job: Path, as_json: bool) -> None:
    """The verdicts that have been given, the oldest first."""
    from streamforest.cli.incidents import list_verdicts

    list_verdicts(_read_job(job), as_json=as_json)


@incidents.command()
@click.argument("job", type=_FILE)
@click.argument("verdict")
@_NOTE
def undo(job: Path, verdict: str, note: str) -> None:
    """Take back the VERDICT with this id."""
    from streamforest.cli.incidents import give

    give(_read_job(job), lambda desk: desk.undo(verdict, note))


@main.group()
def models() -> None:
    """See and choose the model that a job's replicas score with.

    \b
    Examples:
      streamforest models list job.yaml
      streamforest models pin job.yaml 5d1c09be77a2
    """


@models.command("list")
@click.argument("job", type=_FILE)
def list_(job: Path) -> None:
    """The models that are kept, the newest first."""
    from streamforest.cli.models import list_models

    list_models(_read_job(job))


@models.command()
@click.argument("job", type=_FILE)
@click.argument("model", required=False)
@click.option("--output", "-o", type=_NEW_FILE, required=True)
def pull(job: Path, model: str | None, output: Path) -> None:
    """Write the MODEL with this id, or the current one, to a file."""
    _refuse_overwriting([job], output)
    from streamforest.cli.models import pull_model

    pull_model(_read_job(job), model, output)


@models.command()
@click.argument("job", type=_FILE)
@click.argument("file", type=_FILE)
@click.option("--pin", is_flag=True, help="Keep it in use. Otherwise the job replaces it as it learns.")
def push(job: Path, file: Path, pin: bool) -> None:
    """Put a FILE from `fit`, `pull` or `streamforest.save` to use."""
    from streamforest.cli.models import push_model

    push_model(_read_job(job), file, pin=pin)


@models.command()
@click.argument("job", type=_FILE)
@click.argument("model")
def pin(job: Path, model: str) -> None:
    """Roll back to the MODEL with this id, and stop rebuilding."""
    from streamforest.cli.models import pin_model

    pin_model(_read_job(job), model)


@models.command()
@click.argument("job", type=_FILE)
def unpin(job: Path) -> None:
    """Go back to the newest model, and to rebuilding. Drop a pushed head or embedding."""
    from streamforest.cli.models import pin_model

    pin_model(_read_job(job), None)
