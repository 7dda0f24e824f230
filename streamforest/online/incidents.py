"""The incidents that are open, and the events that tell of them."""

import hashlib
from collections import Counter
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any, Literal

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamforest.job import Job
from streamforest.online.entities import Slots
from streamforest.online.episodes import NEW_NORMAL, Verdicts
from streamforest.online.evidence import NOTABLE, OPENS
from streamforest.online.features import Features, Step
from streamforest.online.rhythm import find_silent
from streamforest.records.encode import RecordIds
from streamforest.trees.tables import Floats

Kind = Literal["anomaly", "silent"]
Reason = dict[str, Any]
Explain = Callable[[NDArray[np.intp]], list[list[Reason]]]


class Incident(msgspec.Struct):
    id: str
    kind: Kind
    entity: str | None
    partition: int
    started: float  # When it opened or, for a silence, when the entity was last seen.
    opened: float
    record: str | None = None  # The id of the result that opened it.
    score: float | None = None  # The highest so far.
    reasons: list[Reason] = []  # Those at its opening, whose first names it for life.
    latest: Reason | None = None  # That first reason, as it last was.
    is_live: bool = False  # Whether it has been open in the present, rather than only in a backlog.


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


def tell(incident: Incident, now: float, cause: str | None) -> Event:
    """With a cause, that it has closed."""
    same = {
        name: getattr(incident, name) for name in ("id", "kind", "entity", "partition", "record", "score", "reasons")
    }
    time, started = (datetime.fromtimestamp(seconds, UTC) for seconds in (max(now, incident.opened), incident.started))
    return Event(
        event="close" if cause else "open",
        time=time,
        started=started,
        backlog=not incident.is_live,
        cause=cause,
        **same,
    )


class Incidents:
    def __init__(self, job: Job, features: Features) -> None:
        self.open: dict[tuple[int, Kind], Incident] = {}  # By the entity's slot.
        self.opened: Counter[str] = Counter(anomaly=0, silent=0)
        self.wall: float | None = None  # Only a live job has one.
        self._job, self._entities, self._clocks = job, features.entities, features.clocks
        self.events: list[Event] = []
        self._watches_silence = bool(job.entity and job.incidents.silence)
        self._rows_since_search = 0

    def take_events(self) -> list[Event]:
        events, self.events = self.events, []
        return events

    def follow(self, step: Step, ids: RecordIds, scores: Floats, verdicts: Verdicts, explain: Explain) -> None:
        ends_silence = ~np.isnan(step.silences[:, 0]) & self._watches_silence
        opening = np.flatnonzero(verdicts.changes == OPENS)
        reasons = dict(zip(opening.tolist(), explain(opening), strict=True)) if len(opening) else {}
        opened_at: dict[int, int] = {}
        for row in np.flatnonzero(verdicts.changes | ends_silence).tolist():
            slot, now = int(step.slots[row]), float(step.nows[row])
            if ends_silence[row]:
                self._end_silence(slot, step.silences[row, 0].item(), step.silences[row, 1].item(), now)
            if row in reasons:
                details = {"record": ids[row], "score": float(scores[row]), "latest": next(iter(reasons[row]), None)}
                self._open(slot, "anomaly", now, now, reasons=reasons[row], **details)
                opened_at[slot] = row
            elif verdicts.changes[row] and (incident := self.open.get((slot, "anomaly"))):
                during = slice(opened_at.get(slot, 0), row + 1)
                incident.score = max(incident.score or 0, float(scores[during][step.slots[during] == slot].max()))
                self._close(slot, "anomaly", now, "new_normal" if verdicts.verdicts[row] == NEW_NORMAL else "recovered")
        if self.open:
            self._update(step, scores, explain, opened_at)
        self._rows_since_search += len(ids)
        if 4 * self._rows_since_search >= len(self._entities):
            self.search_silence()

    def search_silence(self) -> None:
        self._rows_since_search, states, clocks = 0, self._entities.used, self._clocks.states
        since = np.full(len(states), np.nan)
        if self._watches_silence:
            find_silent(states, clocks, since)
        for slot in np.flatnonzero(~np.isnan(since)).tolist():
            self._close(slot, "anomaly", float(since[slot]), "silent")
            self._open(slot, "silent", float(states[slot]["seen_at"]), float(since[slot]))
        span, nows = self._job.window.relearn_seconds, (clocks["now"] + clocks["idle"]).tolist()
        for (slot, kind), incident in list(self.open.items()):
            end = span + (incident.opened if kind == "silent" else float(states[slot]["seen_at"]))
            if nows[incident.partition] >= end:
                self._close(slot, kind, end, "expired")  # It has been retired, it seems.
                states[slot]["is_silent"] = states[slot]["intervals"] = 0
            elif kind == "silent":
                incident.is_live |= self._is_present(nows[incident.partition])

    def find_open(self, slots: Slots) -> list[tuple[int, Kind]]:
        wanted = set(slots.tolist())
        return [key for key in self.open if key[0] in wanted]

    def close_all(self, slots: Slots, cause: str) -> None:
        for slot, kind in self.find_open(slots):
            self._close(slot, kind, float(self._clocks.states[self.open[slot, kind].partition]["now"]), cause)

    def _update(self, step: Step, scores: Floats, explain: Explain, opened_at: dict[int, int]) -> None:
        """Bring open incidents up to their entities' latest high scores."""
        rows = np.flatnonzero((self._entities.states["patience"][step.slots] > 0) & (scores >= NOTABLE))
        slots, places = np.unique(step.slots[rows], return_inverse=True)
        is_since = rows >= np.array([opened_at.get(slot, 0) for slot in slots.tolist()])[places]
        peaks, lasts = np.zeros(len(slots)), np.full(len(slots), -1)
        np.maximum.at(peaks, places[is_since], scores[rows[is_since]])
        np.maximum.at(lasts, places[is_since], rows[is_since])
        latest: dict[int, int] = {}
        for slot, peak, row in zip(slots.tolist(), peaks.tolist(), lasts.tolist(), strict=True):
            if row >= 0 and (incident := self.open.get((slot, "anomaly"))):
                incident.score, latest[slot] = max(incident.score or 0, peak), row
        explained = explain(np.array(list(latest.values()), np.intp)) if latest else []
        for (slot, row), reasons in zip(latest.items(), explained, strict=True):
            incident = self.open[slot, "anomaly"]
            incident.is_live |= self._is_present(float(step.nows[row]))
            field = incident.latest and incident.latest["field"]
            incident.latest = next((reason for reason in reasons if reason["field"] == field), incident.latest)

    def _end_silence(self, slot: int, seen_at: float, since: float, now: float) -> None:
        if (slot, "silent") not in self.open:  # It began and ended between two searches.
            self._open(slot, "silent", seen_at, since)
        self._close(slot, "silent", now, "recovered")

    def _open(self, slot: int, kind: Kind, started: float, now: float, **details: Any) -> None:
        partition = int(self._entities.states[slot]["partition"])
        entity = self._entities.names[slot] if self._job.entity else None
        origin = repr((self._job.name, entity, details.get("record") or started)).encode()
        name = hashlib.blake2b(origin, digest_size=8).hexdigest()
        incident = Incident(name, kind, entity, partition, started, now, is_live=self._is_present(now), **details)
        self.open[slot, kind] = incident
        self.opened[kind] += 1
        self.events.append(tell(incident, now, None))

    def _close(self, slot: int, kind: Kind, now: float, cause: str) -> None:
        if incident := self.open.pop((slot, kind), None):
            self.events.append(tell(incident, now, cause))
            if kind == "anomaly" and cause not in ("recovered", "new_normal"):
                self._entities.states[slot]["patience"] = self._entities.states[slot]["evidence"] = 0

    def _is_present(self, time: float) -> bool:
        return self.wall is None or self.wall - time <= self._job.incidents.max_delay
