"""An incident, and the events that tell of it."""

from datetime import UTC, datetime
from typing import Any, Literal, NamedTuple

import msgspec

from streamforest.online.step import Reason

Kind = Literal["anomaly", "silent", "fleet"]


class Hold(msgspec.Struct):
    """Why an incident has not been published, and what would end that."""

    verdict: str
    allowance: float | None = None  # The largest move of its field.
    until: float | None = None


class Incident(msgspec.Struct):
    """Its members are the stored format."""

    id: str
    kind: Kind
    entity: str | None
    partition: int
    started: float  # When it opened or, for a silence, when the entity was last seen.
    opened: float
    record: str | None = None  # The id of the result that opened it.
    score: float | None = None  # The highest so far.
    reasons: list[Reason] = []  # Those at its opening, whose first names it for life.
    latest: Reason | None = None  # That first reason, with the field's latest value.
    is_live: bool = False  # Whether it has been open in the present, rather than only in a backlog.
    tags: dict[str, str] = {}
    worst: float | None = None  # The farthest that the first reason's field has gone.
    interval: float = 0.0  # The usual seconds between the entity's rows, if they come at a pace.
    hold: Hold | None = None
    kept: dict[str, Any] = {}  # What `output.keep` names, of the record that opened it.

    def __post_init__(self) -> None:
        reasons = [*self.reasons, self.latest] if self.latest else self.reasons
        if not all(isinstance(reason.get("field"), str) for reason in reasons):
            raise ValueError("a reason must name its field")


class Event(msgspec.Struct, omit_defaults=True):
    """As it is published."""

    id: str
    event: Literal["open", "close"]
    kind: Kind
    entity: str | None
    partition: int
    time: datetime
    started: datetime
    record: str | None
    score: float | None
    reasons: list[Reason]
    backlog: bool
    cause: str | None = None
    worst: float | None = None  # Only when it closes.
    kept: dict[str, Any] = {}  # Of `record`.
    tags: dict[str, str] = {}  # For a fleet, those that all members share.
    group: str | None = None  # The id of the fleet incident that it belongs to.
    # For a fleet.
    text: str | None = None
    members: int | None = None
    entities: list[str] = []  # The first of them.
    includes: list[str] = []  # The ids of members that had paged before the group was known.


class Notice(NamedTuple):
    """An event that has yet to be grouped."""

    event: Event
    now: float  # Its partition's clock.
    interval: float = 0.0


def make_event(incident: Incident, time: float, cause: str | None = None) -> Event:
    """That it has opened or, with a cause, that it has closed."""
    return Event(
        id=incident.id,
        event="close" if cause else "open",
        kind=incident.kind,
        entity=incident.entity,
        partition=incident.partition,
        time=datetime.fromtimestamp(max(time, incident.opened), UTC),
        started=datetime.fromtimestamp(incident.started, UTC),
        record=incident.record,
        score=incident.score,
        reasons=incident.reasons,
        backlog=not incident.is_live,
        cause=cause,
        worst=incident.worst if cause else None,
        kept=incident.kept,
        tags=incident.tags,
    )
