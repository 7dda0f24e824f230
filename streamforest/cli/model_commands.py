"""The commands under `streamforest models`. Each imports what it needs when it runs."""

from pathlib import Path

import click

from streamforest.cli.arguments import FILE, NEW_FILE, read_job, refuse_overwriting


@click.group()
def models() -> None:
    """See and choose the model that a job's replicas score with.

    \b
    Examples:
      streamforest models list job.yaml
      streamforest models pin job.yaml 5d1c09be77a2
    """


@models.command("list")
@click.argument("job", type=FILE)
def list_(job: Path) -> None:
    """The models that are kept, the newest first."""
    from streamforest.cli.models import list_models

    list_models(read_job(job))


@models.command()
@click.argument("job", type=FILE)
@click.argument("model", required=False)
@click.option("--output", "-o", type=NEW_FILE, required=True)
def pull(job: Path, model: str | None, output: Path) -> None:
    """Write the MODEL with this id, or the current one, to a file."""
    refuse_overwriting([job], output)
    from streamforest.cli.models import pull_model

    pull_model(read_job(job), model, output)


@models.command()
@click.argument("job", type=FILE)
@click.argument("file", type=FILE)
@click.option("--pin", is_flag=True, help="Keep it in use. Otherwise the job replaces it as it learns.")
def push(job: Path, file: Path, pin: bool) -> None:
    """Put a FILE from `fit`, `pull` or `streamforest.save` to use."""
    from streamforest.cli.models import push_model

    push_model(read_job(job), file, pin=pin)


@models.command()
@click.argument("job", type=FILE)
@click.argument("model")
def pin(job: Path, model: str) -> None:
    """Roll back to the MODEL with this id, and stop rebuilding."""
    from streamforest.cli.models import pin_model

    pin_model(read_job(job), model)


@models.command()
@click.argument("job", type=FILE)
def unpin(job: Path) -> None:
    """Go back to the newest model, and to rebuilding. Drop a pushed head or embedding."""
    from streamforest.cli.models import pin_model

    pin_model(read_job(job), None)
