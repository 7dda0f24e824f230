"""The answer of `explain`: first whether it paged and why, and then the values."""

from collections.abc import Iterator
from datetime import UTC, datetime

from streamforest.cli.explain.causes import find_mute, list_causes, list_dismissals, phrase_given
from streamforest.cli.explain.tables import tabulate_fields, tabulate_rows
from streamforest.online.entities.silence import LEAVES
from streamforest.online.wording import phrase_seconds
from streamforest.runtime.oncall.entity_trace import SECONDS_AFTER, EntityTrace, Observation
from streamforest.runtime.oncall.incidents import Story
from streamforest.runtime.phrases import phrase_cause, phrase_problem, phrase_subject, phrase_time

_NEAR_INTERVALS = 2  # A row that is further from the moment says nothing of it,
_LEAST_NEAR_SECONDS = 60.0  # unless it is this close.
_NOTABLE_URGENCY = 0.1


def give_account(trace: EntityTrace) -> Iterator[str]:
    observations = [*trace.before, *trace.after]
    nearest = min(observations, key=lambda each: abs(each.time - trace.moment))
    reach = max(_NEAR_INTERVALS * nearest.read("intervals"), _LEAST_NEAR_SECONDS)
    is_near = abs(nearest.time - trace.moment) <= reach
    moment = nearest.time if is_near else trace.moment
    stories = trace.stories.find_overlapping(trace.subject, moment, moment)
    # A silence starts with the entity's last row, at which nothing was wrong yet.
    current = [story for story in stories if story.latest.kind != "silent" or not is_near]

    yield f"{phrase_subject(trace.subject)} at {_phrase(trace.moment)}\n"
    if current:
        yield from _tell_of_incident(trace, current[-1], moment)
    else:
        yield "It did not page."
        causes = list_causes(trace, nearest) if is_near else _tell_of_absence(trace)
        yield from (f"  {cause}" for cause in causes)
        yield from _tell_of_neighbours(trace, moment, nearest, observations)
    yield f"\nIts nearest record, at {_phrase(nearest.time)}:"
    yield from tabulate_fields(trace, nearest)
    yield "\nAround it:"
    yield from tabulate_rows(trace, nearest, observations)


def _tell_of_incident(trace: EntityTrace, story: Story, moment: float) -> Iterator[str]:
    job = trace.processor.job
    fleet = trace.stories.by_id.get(story.group or "")
    if fleet and not story.has_paged:
        yield f"It did not page alone: it is a member of a group, which paged at {_phrase(fleet.opened)}."
    elif story.opened < moment - _LEAST_NEAR_SECONDS / 2:
        yield f"It had paged already, at {_phrase(story.opened)}, and that incident was still open."
    else:
        yield f"It paged at {_phrase(story.opened)}."
    if story.latest.kind == "silent":
        yield f"  It was silent: its last record had come at {_phrase(story.started)}."
    else:
        yield f"  {phrase_problem(story.latest, job)}"
    if fleet:
        yield f"  Its group: {phrase_problem(fleet.summarise(), job)}"
    if not story.is_open:
        yield f"  It closed at {_phrase(story.ended)}: {phrase_cause(story.latest.cause)}."


def _tell_of_absence(trace: EntityTrace) -> Iterator[str]:
    if not trace.before:
        yield f"It had no record yet: its first came at {_phrase(trace.after[0].time)}."
        return
    last = trace.before[-1]
    gap = phrase_seconds(trace.moment - last.time)
    yield f"It had no record at that time: its last came {gap} before, at {_phrase(last.time)}."
    absence = trace.absence
    if absence is not None and absence["change"] == LEAVES:
        yield "It had left, and was not silent: entities with names like its own come and go."
    elif mute := find_mute(trace, last, datetime.fromtimestamp(trace.moment, UTC)):
        yield f"It was muted. {phrase_given(mute)}"
    elif absence is not None and (dismissals := list_dismissals(trace, "silent")):
        yield f"It was silent, but such a silence had been dismissed. {phrase_given(dismissals[-1])}"
    elif not trace.processor.job.incidents.silence:
        yield "The job has `incidents: {silence: false}`, so a silence does not page."
    elif (trace.last_time or 0) < trace.moment:
        yield f"The replay ends before that time, at {_phrase(trace.last_time or 0)}."
    elif last.read("timeouts") == float("inf"):
        yield "It had not reported at a regular pace for long enough to be missed."
    elif absence is not None:
        yield "Its silence had closed by then, or had been accepted."
    else:
        needed = phrase_seconds(last.read("timeouts"))
        yield f"A silence pages after {needed} in which the rest of the stream goes on, and that had not passed."


def _tell_of_neighbours(
    trace: EntityTrace, moment: float, nearest: Observation, observations: list[Observation]
) -> Iterator[str]:
    """The time that was asked about is often a little off."""
    job = trace.processor.job
    stories = trace.stories.find_overlapping(trace.subject, moment - SECONDS_AFTER, moment + SECONDS_AFTER)
    for story in stories:
        problem = phrase_problem(story.latest, job)
        if story.ended < moment:
            cause = phrase_cause(story.latest.cause)
            yield f"\nAn earlier incident had closed at {_phrase(story.ended)} ({cause}): {problem}"
        else:
            yield f"\nAn incident opened later, at {_phrase(story.opened)}: {problem}"
    strongest = max(observations, key=lambda each: each.read("urgencies"))
    if not stories and strongest.read("urgencies") > max(nearest.read("urgencies"), _NOTABLE_URGENCY):
        yield f"\nIt came closer at {_phrase(strongest.time)}."
        yield from (f"  {cause}" for cause in list_causes(trace, strongest))


def _phrase(time: float) -> str:
    return phrase_time(time, True)
