"""The `streamforest` command. Each command imports what it needs when it runs, so that --help answers at once."""

import signal
import sys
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

_NEW_FILE = click.Path(dir_okay=False, path_type=Path)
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
    log_lines()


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

    if not sys.stderr.isatty():
        log_json(settings.name)

    from streamforest.runtime.service import serve

    serve(settings, stop)


def _read_job(path: Path) -> "Job":
    from streamforest.job import Job

    return Job.from_file(path)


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
    from streamforest.cli.models import pull_model

    pull_model(_read_job(job), model, output)


@models.command()
@click.argument("job", type=_FILE)
@click.argument("file", type=_FILE)
@click.option("--pin", is_flag=True, help="Keep it in use. Otherwise the job replaces it as it learns.")
def push(job: Path, file: Path, pin: bool) -> None:
    """Make a model that was fitted offline the current one."""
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
    """Go back to the newest model, and to rebuilding."""
    from streamforest.cli.models import pin_model

    pin_model(_read_job(job), None)
