"""Reasons and incidents in words."""

from collections.abc import Iterable, Mapping
from typing import Any

from streamforest.job import Job
from streamforest.online.incidents import Event


def phrase(reasons: Iterable[Mapping[str, Any]], job: Job) -> str:
    """
    >>> job = Job.from_dict({"name": "a", "fields": {"errors": {"type": "counter"}, "rx": None}})
    >>> errors, rx = {"field": "errors", "value": 41.04, "typical": 0.2}, {"field": "rx", "value": None, "typical": 1e4}
    >>> phrase([errors, rx], job)
    'errors 41/s, usually 0.2; rx missing, usually 10,000'
    """
    units = job.units
    return "; ".join(
        f"{each['field']} {_show(each['value'], units.get(each['field'], ''))}, usually {_show(each['typical'])}"
        for each in reasons
    )


def phrase_incident(event: Event, job: Job) -> str:
    """With its length, if the event closes it."""
    subject = f"{_printable(event.entity)}: " if event.entity else ""
    length = f", for {_phrase_seconds((event.time - event.started).total_seconds())}" if event.cause else ""
    return subject + ("silent" if event.kind == "silent" else phrase(event.reasons, job)) + length


def _phrase_seconds(seconds: float) -> str:
    sizes = {86_400: "days", 3_600: "hours", 60: "minutes"}
    size, unit = next((each for each in sizes.items() if seconds >= 2 * each[0]), (1, "seconds"))
    return f"{seconds / size:.0f} {unit}"


def _show(value: float | str | None, unit: str = "") -> str:
    if value is None:
        return "missing"
    if isinstance(value, str):
        return _printable(value)
    return (f"{value:,.0f}" if 100 <= abs(value) < 1e12 else f"{value:.3g}") + unit


def _printable(text: str) -> str:
    """A record's text must not steer the terminal."""
    return text if text.isprintable() else repr(text)
