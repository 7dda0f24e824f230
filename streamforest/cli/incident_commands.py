"""The commands under `streamforest incidents`. Each imports what it needs when it runs."""

from datetime import datetime
from pathlib import Path

import click

from streamforest.cli.arguments import FILE, NOTE, read_date, read_duration, read_job, read_tags


@click.group()
def incidents() -> None:
    """See a job's incidents, and answer them. An INCIDENT is an id, or an entity that has one open.

    \b
    Examples:
      streamforest incidents list job.yaml
      streamforest incidents accept job.yaml web-17 --note "it has a larger cache now"
      streamforest incidents mute job.yaml 'db-*' --for 2h
    """


@incidents.command("list")
@click.argument("job", type=FILE)
@click.option("--closed", type=click.IntRange(0), default=20, show_default=True, help="How many closed ones to show.")
@click.option("--members", is_flag=True, help="Show each member of a fleet's incident.")
def list_incidents(job: Path, closed: int, members: bool) -> None:
    """The open incidents, and the latest that have closed."""
    from streamforest.cli import incidents

    incidents.list_incidents(read_job(job), closed, shows_members=members)


@incidents.command()
@click.argument("job", type=FILE)
@click.argument("incident")
@NOTE
def accept(job: Path, incident: str, note: str) -> None:
    """This is the new normal: close the INCIDENT, and learn it now."""
    from streamforest.cli.incidents import give

    give(read_job(job), lambda desk: desk.accept(incident, note), reads_incidents=True)


@incidents.command()
@click.argument("job", type=FILE)
@click.argument("incident")
@NOTE
def dismiss(job: Path, incident: str, note: str) -> None:
    """That was harmless: do not page for the like of the INCIDENT again."""
    from streamforest.cli.incidents import give

    give(read_job(job), lambda desk: desk.dismiss(incident, note), reads_incidents=True)


@incidents.command()
@click.argument("job", type=FILE)
@click.argument("pattern", required=False)
@click.option("--tag", "tags", multiple=True, callback=read_tags, metavar="NAME=VALUE", help="Only those with it.")
@click.option("--for", "seconds", required=True, callback=read_duration, metavar="DURATION", help="Such as 2h.")
@click.option("--from", "starts", callback=read_date, metavar="TIME", help="A UTC time, for planned work. [now]")
@NOTE
def mute(
    job: Path, pattern: str | None, tags: dict[str, str], seconds: float, starts: datetime | None, note: str
) -> None:
    """For a time, neither page for nor learn from the entities that match a PATTERN, such as 'db-*'."""
    if pattern is None and not tags:
        raise click.UsageError("give a PATTERN or a --tag. To mute every entity, the pattern is '*'")
    from streamforest.cli.incidents import give

    give(read_job(job), lambda desk: desk.mute("*" if pattern is None else pattern, tags, seconds, note, starts))


@incidents.command()
@click.argument("job", type=FILE)
@click.option("--json", "as_json", is_flag=True, help="Write them as JSON Lines, which `backtest --verdicts` reads.")
def verdicts(job: Path, as_json: bool) -> None:
    """The verdicts that have been given, the oldest first."""
    from streamforest.cli.incidents import list_verdicts

    list_verdicts(read_job(job), as_json=as_json)


@incidents.command()
@click.argument("job", type=FILE)
@click.argument("verdict")
@NOTE
def undo(job: Path, verdict: str, note: str) -> None:
    """Take back the VERDICT with this id."""
    from streamforest.cli.incidents import give

    give(read_job(job), lambda desk: desk.undo(verdict, note))
