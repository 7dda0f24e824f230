"""The answer of `explain`: first whether it paged and why, and then the values."""

from collections.abc import Iterator
from datetime import UTC, datetime

from streamforest.cli.explain.causes import find_mute, list_causes, list_dismissals, phrase_given
from streamforest.cli.explain.tables import tabulate_fields, tabulate_rows
from streamforest.online.entities.silence import LEAVES
from streamforest.online.wording import phrase_seconds
from streamforest.runtime.oncall.incidents import Story
from streamforest.runtime.oncall.witness import SECONDS_AFTER, Sighting, Witness
from streamforest.runtime.phrases import phrase_cause, phrase_problem, phrase_subject, phrase_time

_NEAR_INTERVALS = 2  # A row that is further from the moment says nothing of it,
_LEAST_NEAR_SECONDS = 60.0  # unless it is this close.
_NOTABLE_URGENCY = 0.1


def give_account(witness: Witness) -> Iterator[str]:
    sightings = [*witness.before, *witness.after]
    nearest = min(sightings, key=lambda each: abs(each.time - witness.moment))
    reach = max(_NEAR_INTERVALS * nearest.read("intervals"), _LEAST_NEAR_SECONDS)
    is_near = abs(nearest.time - witness.moment) <= reach
    moment = nearest.time if is_near else witness.moment
    stories = witness.stories.find_overlapping(witness.subject, moment, moment)
    # A silence starts with the entity's last row, at which nothing was wrong yet.
    current = [story for story in stories if story.latest.kind != "silent" or not is_near]

    yield f"{phrase_subject(witness.subject)} at {_phrase(witness.moment)}\n"
    if current:
        yield from _tell_of_incident(witness, current[-1], moment)
    else:
        yield "It did not page."
        causes = list_causes(witness, nearest) if is_near else _tell_of_absence(witness)
        yield from (f"  {cause}" for cause in causes)
        yield from _tell_of_neighbours(witness, moment, nearest, sightings)
    yield f"\nIts nearest record, at {_phrase(nearest.time)}:"
    yield from tabulate_fields(witness, nearest)
    yield "\nAround it:"
    yield from tabulate_rows(witness, nearest, sightings)


def _tell_of_incident(witness: Witness, story: Story, moment: float) -> Iterator[str]:
    job = witness.processor.job
    fleet = witness.stories.by_id.get(story.group or "")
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


def _tell_of_absence(witness: Witness) -> Iterator[str]:
    if not witness.before:
        yield f"It had no record yet: its first came at {_phrase(witness.after[0].time)}."
        return
    last = witness.before[-1]
    gap = phrase_seconds(witness.moment - last.time)
    yield f"It had no record at that time: its last came {gap} before, at {_phrase(last.time)}."
    absence = witness.absence
    if absence is not None and absence["change"] == LEAVES:
        yield "It had left, and was not silent: entities with names like its own come and go."
    elif mute := find_mute(witness, last, datetime.fromtimestamp(witness.moment, UTC)):
        yield f"It was muted. {phrase_given(mute)}"
    elif absence is not None and (dismissals := list_dismissals(witness, "silent")):
        yield f"It was silent, but such a silence had been dismissed. {phrase_given(dismissals[-1])}"
    elif not witness.processor.job.incidents.silence:
        yield "The job has `incidents: {silence: false}`, so a silence does not page."
    elif (witness.last_time or 0) < witness.moment:
        yield f"The replay ends before that time, at {_phrase(witness.last_time or 0)}."
    elif last.read("timeouts") == float("inf"):
        yield "It had not reported at a regular pace for long enough to be missed."
    elif absence is not None:
        yield "Its silence had closed by then, or had been accepted."
    else:
        needed = phrase_seconds(last.read("timeouts"))
        yield f"A silence pages after {needed} in which the rest of the stream goes on, and that had not passed."


def _tell_of_neighbours(witness: Witness, moment: float, nearest: Sighting, sightings: list[Sighting]) -> Iterator[str]:
    """The time that was asked about is often a little off."""
    job = witness.processor.job
    stories = witness.stories.find_overlapping(witness.subject, moment - SECONDS_AFTER, moment + SECONDS_AFTER)
    for story in stories:
        problem = phrase_problem(story.latest, job)
        if story.ended < moment:
            cause = phrase_cause(story.latest.cause)
            yield f"\nAn earlier incident had closed at {_phrase(story.ended)} ({cause}): {problem}"
        else:
            yield f"\nAn incident opened later, at {_phrase(story.opened)}: {problem}"
    strongest = max(sightings, key=lambda each: each.read("urgencies"))
    if not stories and strongest.read("urgencies") > max(nearest.read("urgencies"), _NOTABLE_URGENCY):
        yield f"\nIt came closer at {_phrase(strongest.time)}."
        yield from (f"  {cause}" for cause in list_causes(witness, strongest))


def _phrase(time: float) -> str:
    return phrase_time(time, True)
