"""Reasons and incidents in words."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

from streamforest.job import Job
from streamforest.online.incidents.events import Event
from streamforest.online.labels.flags import find_thresholds_in_force
from streamforest.online.scoring.confidence import MOST_YES_SHARE
from streamforest.online.scoring.head import Head
from streamforest.online.verdicts.verdict import Verdict
from streamforest.online.wording import phrase_reason, phrase_seconds, printable
from streamforest.runtime.oncall.incidents import Story

QUALITY_NAMES = {"rare": "ROC-AUC", "classes": "Accuracy", "regression": "R²"}
_NAMES_SHOWN = 3
_CAUSES = {
    "recovered": "recovered",
    "superseded": "a second fault took its place",
    "new_normal": "it lasted, and was learnt as the new normal",
    "silent": "the entity fell silent",
    "expired": "the entity stayed away",
    "left": "the entity left",
    "reset": "the job was changed",
    "evicted": "the entity was forgotten, for lack of memory",
    "accepted": "accepted as the new normal",
    "dismissed": "dismissed as harmless",
    "muted": "muted",
}


def phrase(reasons: Iterable[Mapping[str, Any]], job: Job) -> str:
    """What is wrong with each field.

    >>> job = Job.from_dict({"name": "a", "fields": {"errors": {"type": "counter"}, "rx": None}})
    >>> errors = {"field": "errors", "value": 41.04, "typical": 0.2}
    >>> rx = {"field": "rx", "value": None, "typical": 1e4}
    >>> phrase([errors, rx], job)
    'errors 41/s, usually 0.2; rx missing, usually 10,000'
    """
    units = job.units
    return "; ".join(phrase_reason(reason, units.get(reason["field"], "")) for reason in reasons)


def phrase_alerts(head: Head, job: Job) -> str:
    """What a head with yes-or-no labels may raise, and why no more."""
    flag_threshold, page_threshold = find_thresholds_in_force(job, head)
    alerts = job.labels.alerts if job.labels else "none"
    flags = f"it flags above a probability of {flag_threshold:.0%}"
    if page_threshold <= 1:
        return f"{flags}, and pages above {page_threshold:.0%}"
    if flag_threshold <= 1:
        cause = "`labels.alerts` is flag" if alerts == "flag" else "too few of its confident yeses have proved right"
        return f"{flags}, and does not page: {cause}"
    if alerts == "none":
        return "it flags nothing: `labels.alerts` is none"
    if head.is_failing:
        return "it flags nothing: most of its latest yeses were wrong"
    return f"it flags nothing: over {MOST_YES_SHARE:.0%} of labels are yes, or too few of its yeses have proved right"


def phrase_time(seconds: float, is_timed: bool) -> str:
    """Where records have no time, each counts as a second."""
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M:%S}Z" if is_timed else f"record {seconds:,.0f}"


def phrase_problem(event: Event, job: Job) -> str:
    return "silent" if event.kind == "silent" else event.text or phrase(event.reasons, job)


def phrase_incident(event: Event, job: Job, is_timed: bool = True) -> str:
    """With its length, if the event closes it."""
    subject = f"{printable(event.entity)}: " if event.entity else ""
    what = phrase_problem(event, job)
    if not event.cause:
        return subject + what
    seconds = (event.time - event.started).total_seconds()
    length = phrase_seconds(seconds) if is_timed else f"{seconds:,.0f} records"
    return f"{subject}{what}, for {length}"


def phrase_cause(cause: str | None) -> str:
    """Why an incident closed."""
    return "still open" if cause is None else _CAUSES.get(cause, printable(cause))


def phrase_subject(subject: str | int) -> str:
    return printable(subject) if isinstance(subject, str) else f"partition {subject}"


def phrase_names(names: Sequence[str | None]) -> str:
    """The first few.

    >>> phrase_names(["a", "b", "c", "d", "e"])
    'a, b, c and 2 more'
    """
    shown = [printable(name or "the job") for name in names[:_NAMES_SHOWN]]
    n_more = len(names) - len(shown)
    return ", ".join(shown) + (f" and {n_more:,} more" if n_more > 0 else "")


def phrase_members(fleet: Story) -> str:
    """Those that came before their group was known have paged too."""
    members = fleet.members.values()
    names = phrase_names([member.latest.entity for member in members])
    early = [member.latest.entity for member in members if member.has_paged]
    return f"{names}; {phrase_names(early)} paged first" if early else names


def phrase_verdict(verdict: Verdict) -> str:
    if verdict.kind == "undo":
        return f"undo {printable(verdict.undoes or '')}"
    if verdict.kind == "accept":
        return f"accept {phrase_names(verdict.entities)} as the new normal"
    if verdict.kind == "dismiss":
        return f"dismiss {printable(', '.join(verdict.signs))} on {phrase_names(verdict.entities)}"
    words = ["mute", printable(verdict.pattern)]
    if verdict.tags:
        words += ["with", ", ".join(printable(f"{name}={value}") for name, value in verdict.tags.items())]
    for word, time in (("from", verdict.starts), ("until", verdict.until)):
        if time:
            words += [word, phrase_time(time.timestamp(), True)]
    return " ".join(words)
