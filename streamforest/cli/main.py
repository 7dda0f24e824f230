"""The `streamforest` command. Each command imports what it needs when it runs, so that --help answers at once."""

import logging
import signal
from pathlib import Path
from threading import Event
from types import FrameType
from typing import Any

import click

from streamforest.cli.process import tune_process
from streamforest.errors import JobError, StreamforestError

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click ends quietly.
        except (StreamforestError, OSError) as error:
            failure = click.ClickException(" ".join(str(error).splitlines()))
            failure.exit_code = 2 if isinstance(error, JobError) else 1  # type: ignore[misc]
            raise failure from None


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="streamforest")
def main() -> None:
    """Streaming anomaly detection and feature embedding for Kafka."""
    tune_process()
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("streamforest").setLevel(logging.INFO)


@main.command()
def demo() -> None:
    """Catch incidents in a generated fleet. Needs no broker."""
    from streamforest.cli.demo import show_demo

    show_demo()


@main.command()
@click.argument("job", type=_FILE)
@click.argument("file", type=_FILE)
@click.option("--output", "-o", type=click.Path(dir_okay=False, path_type=Path), help="Write every result here.")
@click.option("--labels", type=_FILE, help="Late labels, each with the time at which it came.")
def backtest(job: Path, file: Path, output: Path | None, labels: Path | None) -> None:
    """Replay a JSON Lines FILE through a JOB, as if it came from Kafka.

    \b
    Example:
      streamforest backtest job.yaml last-month.jsonl --output results.jsonl
    """
    from streamforest.job import Job

    settings = Job.from_file(job)
    if output and output.exists() and any(each and output.samefile(each) for each in (job, file, labels)):
        raise click.BadParameter("it would overwrite an input", param_hint="--output")

    from streamforest.cli.backtest import show_backtest

    show_backtest(settings, file, output, labels)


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

    from streamforest.job import Job

    settings = Job.from_file(job)

    from streamforest.runtime.service import serve

    serve(settings, stop)
