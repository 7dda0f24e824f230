"""Arguments and options that several commands take, and reading their values."""

import time
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from streamforest.job import Job


INPUT = click.Path(exists=True, dir_okay=False, allow_dash=True)
NEW_FILE = click.Path(dir_okay=False, path_type=Path)
FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
PORT = click.option("--port", type=click.IntRange(0, 65_535), default=9465, show_default=True, help="The console's.")
VERDICTS = click.option("--verdicts", type=FILE, help="Replay these, as `incidents verdicts --json` writes them.")
NOTE = click.option("--note", default="", help="Why, for whoever is on call next.")


def read_moment(_: click.Context, __: click.Parameter, text: str | None) -> float | None:
    from streamforest.job import Duration

    if text is None:
        return None
    with suppress(ValueError):
        return parse_date(text).timestamp()
    with suppress(ValueError):
        return max(0, time.time() - Duration.parse(text))
    raise click.BadParameter("expected a time such as 2026-12-01T08:00, or how long ago, such as 30d")


def parse_date(text: str) -> datetime:
    moment = datetime.fromisoformat(text)
    return moment.replace(tzinfo=moment.tzinfo or UTC)


def read_date(_: click.Context, __: click.Parameter, text: str | None) -> datetime | None:
    try:
        return None if text is None else parse_date(text)
    except ValueError:
        raise click.BadParameter("expected a UTC time such as 2026-12-01T22:00") from None


def read_duration(_: click.Context, __: click.Parameter, text: str) -> float:
    from streamforest.job import Duration

    try:
        return Duration.parse(text)
    except ValueError as error:
        raise click.BadParameter(str(error)) from None


def read_tags(_: click.Context, __: click.Parameter, texts: tuple[str, ...]) -> dict[str, str]:
    tags = {name: value for name, _, value in (text.partition("=") for text in texts)}
    if len(tags) < len(texts) or not all(tags.values()):
        raise click.BadParameter("expected NAME=VALUE, such as team=shop, and each name once")
    return tags


def refuse_overwriting(inputs: list[Path | str | None], *outputs: Path | None) -> None:
    input_files = [path for path in inputs if path and path != "-"]
    for output in filter(None, outputs):
        is_an_input = output.exists() and any(map(output.samefile, input_files))
        if is_an_input or outputs.count(output) > 1:
            raise click.UsageError(f"{output} would overwrite another of the files")


def read_job(path: Path) -> "Job":
    from streamforest.job import Job

    return Job.from_file(path)
