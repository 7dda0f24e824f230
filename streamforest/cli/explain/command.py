"""What `streamforest explain` does."""

from contextlib import ExitStack, closing
from itertools import takewhile

import click

from streamforest.cli.explain.account import give_account
from streamforest.cli.replays import Source, doing_without, open_past
from streamforest.errors import InputError, JobError
from streamforest.job import Job
from streamforest.online.processor import Processor
from streamforest.online.series.times import DAY
from streamforest.online.wording import printable
from streamforest.runtime.offline.replay import replay_batches
from streamforest.runtime.oncall.entity_trace import EntityTrace
from streamforest.runtime.oncall.incidents import Subject, suggest_names
from streamforest.runtime.phrases import phrase_incident, phrase_time

_SECONDS_BEFORE = 14 * DAY  # Of the topic, so that a weekly routine is seen.


def show_explanation(job: Job, entity: str | None, moment: float, source: Source) -> None:
    if source.file and not job.has_times:
        raise JobError("--at needs `time` in the job, since a file's records have no time otherwise")
    if source.since is None:
        source = source._replace(since=max(moment - _SECONDS_BEFORE, 0))
    processor = Processor(job)
    trace = EntityTrace(processor, _find_subject(job, entity), moment)
    with ExitStack() as stack:
        batches = takewhile(lambda _: not trace.is_done, open_past(processor, source, stack))
        replay_batches(processor, batches, None, trace.observe)
    _check_seen(trace)
    for line in give_account(trace):
        click.echo(line)
    if source.file is None:
        with doing_without("the live job's incidents"):
            click.echo(f"\n{_compare_with_live_job(job, trace)}")


def _find_subject(job: Job, entity: str | None) -> Subject:
    if job.has_entities:
        if entity is None:
            raise click.UsageError("the job has entities, so name one with --entity")
        return entity
    if entity is not None and not entity.isdecimal():
        raise click.UsageError("the job has no `entity`, so --entity can only be a partition's number")
    return int(entity or 0)


def _check_seen(trace: EntityTrace) -> None:
    if trace.first_time is None or trace.last_time is None:
        raise InputError("there is no readable record in the file, or in that stretch of the topic")
    if not (trace.before or trace.after):
        start = phrase_time(trace.first_time, True)
        end = phrase_time(trace.last_time, True)
        near = suggest_names(str(trace.subject), map(str, trace.others))
        raise InputError(f"no record from {start} to {end} belongs to {trace.subject!r}.{near}")


def _compare_with_live_job(job: Job, trace: EntityTrace) -> str:
    """It may have known more than the replay, have had other settings, or have been down."""
    from streamforest.runtime.oncall.kafka_desk import KafkaDesk  # The Kafka client is slow to import.

    with closing(KafkaDesk(job)) as desk:
        desk.refresh_incidents()
    lines = [f"This is a replay of the topic from {phrase_time(trace.first_time or 0, True)}."]
    for story in desk.stories.find_overlapping(trace.subject, trace.moment, trace.moment):
        lines.append(f"The live job had the incident {printable(story.id)}: {phrase_incident(story.latest, job)}")
    if len(lines) == 1:
        lines.append(f"{job.incident_topic} holds no incident of it at that time.")
    return "\n".join(lines)
