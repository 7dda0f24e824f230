"""What `streamforest incidents` does."""

from collections.abc import Callable
from contextlib import closing

import click
import msgspec

from streamforest.errors import InputError
from streamforest.job import Job
from streamforest.online.verdicts.verdict import Verdict
from streamforest.online.wording import printable
from streamforest.runtime.oncall.desk import Desk, find_standings
from streamforest.runtime.oncall.incidents import Story
from streamforest.runtime.oncall.kafka_desk import KafkaDesk
from streamforest.runtime.phrases import phrase_cause, phrase_incident, phrase_members, phrase_time, phrase_verdict


def list_incidents(job: Job, n_closed: int, *, shows_members: bool) -> None:
    with closing(KafkaDesk(job)) as desk:
        _read_incidents(desk)
    newest_first = desk.stories.list_leading()[::-1]
    still_open = [story for story in newest_first if story.is_open]
    closed = [story for story in newest_first if not story.is_open]
    click.echo(f"{'incident':18}{'started':22}{'state':8}what")
    for story in still_open + closed[:n_closed]:
        click.echo(_describe(story, job))
        if shows_members:
            for member in story.members.values():
                click.echo(_describe(member, job, indent="  "))
        elif story.members:
            click.echo(f"{'':50}{phrase_members(story)}")
    click.echo(f"{len(still_open):,} open, and {len(closed):,} closed", err=True)


def list_verdicts(job: Job, *, as_json: bool) -> None:
    with closing(KafkaDesk(job)) as desk:
        desk.refresh_verdicts()
    if as_json:
        click.echo(msgspec.json.Encoder().encode_lines(desk.verdicts.values()), nl=False)
        return
    click.echo(f"{'verdict':10}{'given':22}{'state':10}what")
    for verdict, standing in find_standings(desk.verdicts.values(), desk.now()):
        given = phrase_time(verdict.time.timestamp(), True)
        note = f"  # {printable(verdict.note)}" if verdict.note else ""
        click.echo(f"{printable(verdict.id):10}{given:22}{standing:10}{phrase_verdict(verdict)}{note}")


def give(job: Job, decide: Callable[[Desk], Verdict], *, reads_incidents: bool = False) -> None:
    with closing(KafkaDesk(job)) as desk:
        if reads_incidents:
            _read_incidents(desk)
        desk.refresh_verdicts()
        verdict = decide(desk)
    click.echo(f"{verdict.id}  {phrase_verdict(verdict)}")
    if verdict.kind != "undo":
        click.echo(f"To take it back: streamforest incidents undo JOB {verdict.id}", err=True)


def _read_incidents(desk: KafkaDesk) -> None:
    desk.refresh_incidents()
    if not desk.has_run:
        raise InputError(f"the topic {desk.job.incident_topic} does not exist, so the job has not run on this cluster")


def _describe(story: Story, job: Job, indent: str = "") -> str:
    state = "open" if story.is_open else "closed"
    cause = "" if story.is_open else f" ({phrase_cause(story.latest.cause)})"
    what = phrase_incident(story.summarise(), job)
    return f"{printable(story.id):18}{phrase_time(story.started, True):22}{state:8}{indent}{what}{cause}"
