"""The incidents that are open. Other stages decide when they open and close, and this one keeps the record."""

import hashlib
import heapq
import math
from collections import Counter
from functools import partial
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamforest.job import Job
from streamforest.online.entities.clock import Clock
from streamforest.online.entities.names import NO_SLOT
from streamforest.online.entities.registry import Registry
from streamforest.online.entities.silence import EXPIRES, FALLS_SILENT, LEAVES, RETURNS
from streamforest.online.entities.tags import Tags
from streamforest.online.features.columns import find_numeric_fields
from streamforest.online.incidents.events import Hold, Incident, Kind, Notice, make_event
from streamforest.online.incidents.followed import FollowedRows
from streamforest.online.incidents.rule import IS_MUTED, IS_RELEARNT, RECOVERS, find_openings
from streamforest.online.incidents.signs import choose_reasons, find_move, is_still_wrong, list_grave
from streamforest.online.incidents.trends import TimeLeft
from streamforest.online.rows import Indices
from streamforest.online.stage import Part, Share, Stage
from streamforest.online.step import Explain, Reason, Step
from streamforest.online.verdicts.book import Book
from streamforest.online.verdicts.holds import find_hold, find_release
from streamforest.online.wording import phrase_reason
from streamforest.records.layout import Layout
from streamforest.trees.tables import LARGEST_FLOAT, Floats

_CAUSES = {RECOVERS: "recovered", IS_RELEARNT: "new_normal", IS_MUTED: "muted"}
_ABSENCES, _CHANGE, _RELEASE = range(3)  # What can be due at a row, in order.


class Ledger(Stage):
    name = "incidents"

    def __init__(self, job: Job, clock: Clock, registry: Registry, tags: Tags, book: Book, explain: Explain) -> None:
        """It only reads the other stages."""
        super().__init__()
        self.open: dict[tuple[int, Kind], Incident] = {}  # By the entity's slot.
        self.opened: Counter[str] = Counter(anomaly=0, silent=0)
        self._job = job
        self._clock = clock
        self._registry = registry
        self._tags = tags
        self._book = book
        self._explain = explain
        self._time_left = TimeLeft(job)
        layout = Layout.of(job)
        self._numeric_fields = {layout.names[field]: field for field in find_numeric_fields(job)}
        self._notices: list[tuple[int, Notice]] = []
        # While a step is being taken: the row in hand, and what is to be done at later ones.
        self._step: Step | None = None
        self._row = 0
        self._agenda: list[tuple[int, int, str, int]] = []  # A row, a task, and for a release the id and the slot.

    @property
    def slots(self) -> Indices:
        """Of the entities that have an open incident."""
        return np.fromiter((slot for slot, _ in self.open), np.intp, len(self.open))

    def list_open(self) -> list[tuple[int, Incident]]:
        """Each with its entity's slot, in an order that a restart does not change."""
        return sorted(((slot, incident) for (slot, _), incident in self.open.items()), key=lambda each: each[1].id)

    def take_notices(self) -> list[tuple[int, Notice]]:
        """Each with the row of the last step at which it came, or 0."""
        notices = self._notices
        self._notices = []
        return notices

    def process(self, step: Step) -> None:
        changed = step.changes.nonzero()[0]
        if not (len(changed) or len(step.silences) or (self.open and self._concerns_open(step))):
            self._notice_present_silences(step.wall)
            return
        opening = changed[find_openings(step.changes[changed])]
        reasons = dict(zip(opening.tolist(), self._explain(step, opening), strict=True)) if len(opening) else {}
        followed = FollowedRows(step, np.append(self.slots, step.slots[opening]))
        absences = self._sort_absences(step.silences, followed.slots)
        self._step = step
        self._agenda = [(row, _ABSENCES, "", 0) for row in absences]
        self._agenda += [(row, _CHANGE, "", 0) for row in changed.tolist()]
        heapq.heapify(self._agenda)
        for (slot, _), incident in self.open.items():
            self._plan_release(slot, incident, 0)

        while self._agenda:
            self._row, task, name, slot = heapq.heappop(self._agenda)
            if task == _ABSENCES:
                self._note_absences(step, absences[self._row], followed)
            elif task == _CHANGE:
                self._note_change(step, reasons.get(self._row), followed)
            else:
                self._release_worse(step, slot, name, followed)
        for slot in followed.remaining_slots():
            self._update(slot, step, followed.take(slot, len(step)))
        self._step = None
        self._row = 0
        self._notice_present_silences(step.wall)

    def note_idle(self, partitions: list[int], absences: NDArray[Any], wall: float) -> None:
        """A silence in a partition that has nothing more to read is in the present, however long ago it began."""
        for absence in self._sort_absences(absences, self.slots).get(0, ()):
            home = int(self._registry.find_partitions(absence["slot"]))
            is_live = home in partitions or self._is_present(wall, absence["time"])
            self._note_absence(absence, home, self._tags.read_latest(int(absence["slot"])), is_live)
        for (slot, kind), incident in self.open.items():
            if kind == "silent" and incident.partition in partitions:
                incident.is_live = True
                if incident.hold and incident.hold.until is not None and wall > incident.hold.until:
                    self.hold_or_release(slot, kind, wall, None)

    def close(self, slot: int, kind: Kind, time: float, cause: str) -> None:
        if incident := self.open.pop((slot, kind), None):
            self._notify(incident, time, cause)

    def hold_back(self, slot: int, kind: Kind, time: float, cause: str, hold: Hold) -> None:
        """It closes for those who read the events, but is still followed."""
        self._notify(self.open[slot, kind], time, cause)
        self.open[slot, kind].hold = hold

    def hold_or_release(self, slot: int, kind: Kind, time: float, hold: Hold | None) -> None:
        """Without a hold, one that was held back opens as a new incident."""
        incident = self.open[slot, kind]
        incident.hold = hold
        if hold is None:
            incident.id = self._make_id(incident.entity, incident.id)
            incident.opened = max(time, incident.opened)
            self._announce(incident)

    def close_all(self, slots: Indices, cause: str) -> None:
        for key in self._find_open(slots):
            self.close(*key, self._clock.read(self.open[key].partition), cause)

    def expect_moves(self, slots: Indices) -> None:
        self.close_all(slots, "reset")

    def snapshot(self, share: Share) -> Part:
        keys = self._find_open(share.slots)
        places = np.searchsorted(share.slots, [slot for slot, _ in keys]).tolist()
        return {"open": [[place, msgspec.to_builtins(self.open[key])] for place, key in zip(places, keys, strict=True)]}

    def restore(self, share: Share, part: Part) -> None:
        for place, incident in read_incidents(part):
            make_event(incident, 0)  # Fails now, if its times are not times.
            slot = int(share.slots[place])
            if slot == NO_SLOT:
                self._notify(incident, self._clock.read(share.partition), "reset")
            else:
                self.open[slot, incident.kind] = msgspec.structs.replace(incident, partition=share.partition)

    def forget(self, slots: Indices) -> None:
        for key in self._find_open(slots):
            del self.open[key]

    def _concerns_open(self, step: Step) -> bool:
        """Whether it may have a row of an open anomaly's entity, or release an incident that is held back."""
        slots = {slot for slot, kind in self.open if kind == "anomaly"}
        return any(incident.hold for incident in self.open.values()) or not slots.isdisjoint(step.slots.tolist())

    def _find_open(self, slots: Indices) -> list[tuple[int, Kind]]:
        """In an order that a restart does not change."""
        keys = [key for key, is_wanted in zip(self.open, np.isin(self.slots, slots), strict=True) if is_wanted]
        return sorted(keys, key=lambda key: self.open[key].id)

    def _sort_absences(self, absences: NDArray[Any], open_slots: Indices) -> dict[int, list[Any]]:
        """Those that concern an incident, by row. A search finds them by slot, which a restart would change."""
        if not len(absences):
            return {}
        concerned = np.append(open_slots, absences["slot"][absences["change"] == FALLS_SILENT])
        absences = absences[np.isin(absences["slot"], concerned)]
        by_row: dict[int, list[Any]] = {}
        for absence in sorted(absences, key=lambda each: str(self._registry.names[each["slot"]])):
            by_row.setdefault(int(absence["row"]), []).append(absence)
        return by_row

    def _find_home(self, slot: int, step: Step, row: int) -> int:
        return int(step.homes[row] if step.slots[row] == slot else self._registry.find_partitions(np.array(slot)))

    def _find_tags(self, slot: int, step: Step, row: int) -> dict[str, str]:
        """As they were at that row."""
        if not self._job.tags:
            return {}
        later = np.flatnonzero(step.slots[row:] == slot)
        return self._tags.read(float(step.earlier_tags[row + later[0]])) if len(later) else self._tags.read_latest(slot)

    def _note_absences(self, step: Step, absences: list[Any], followed: FollowedRows) -> None:
        row = self._row
        for absence in absences:
            slot = int(absence["slot"])
            self._update(slot, step, followed.take(slot, row))
            is_live = self._is_present(step.wall, absence["time"])
            self._note_absence(absence, self._find_home(slot, step, row), self._find_tags(slot, step, row), is_live)

    def _note_change(self, step: Step, reasons: list[Reason] | None, followed: FollowedRows) -> None:
        """`reasons` are given if the row opens an incident."""
        row = self._row
        slot = int(step.slots[row])
        if reasons is None:
            self._update(slot, step, followed.take(slot, row + 1))
            self.close(slot, "anomaly", float(step.times[row]), _CAUSES[step.changes[row]])
            return
        self._update(slot, step, followed.take(slot, row))
        if earlier := self.open.get((slot, "anomaly")):
            reasons = self._inherit(reasons, earlier, step.values[row])
        self.close(slot, "anomaly", float(step.times[row]), "superseded")
        self._open_anomaly(step, row, reasons)

    def _inherit(self, reasons: list[Reason], earlier: Incident, values: Floats) -> list[Reason]:
        """A fault that goes on stays among the reasons, so that no group or verdict can hide it."""
        inherited = []
        for reason in list_grave(earlier.reasons):
            name = reason["field"]
            value = float(values[self._numeric_fields[name]]) if name in self._numeric_fields else math.nan
            if is_still_wrong(reason, value):
                inherited.append(reason | {"value": value})
        for reason in inherited:
            if "kind" in reason:
                reason["text"] = phrase_reason(reason, self._job.units.get(reason["field"], ""))
        return choose_reasons(list_grave(reasons), inherited, reasons)

    def _note_absence(self, absence: Any, partition: int, tags: dict[str, str], is_live: bool) -> None:
        slot = int(absence["slot"])
        time = float(absence["time"])
        if absence["change"] == FALLS_SILENT:
            self.close(slot, "anomaly", time, "silent")
            seen_at = float(absence["seen_at"])
            entity = self._registry.names[slot]
            name = self._make_id(entity, seen_at)
            interval = float(absence["interval"])
            self._open(
                slot,
                Incident(
                    name, "silent", entity, partition, seen_at, time, is_live=is_live, tags=tags, interval=interval
                ),
            )
        elif absence["change"] == LEAVES:
            self.close(slot, "anomaly", time, "left")
        elif absence["change"] == RETURNS:
            self.close(slot, "silent", time, "recovered")
        elif absence["change"] == EXPIRES:
            self.close(slot, "anomaly", time, "expired")
            self.close(slot, "silent", time, "expired")

    def _open_anomaly(self, step: Step, row: int, reasons: list[Reason]) -> None:
        slot = int(step.slots[row])
        entity = None if step.rows.entities is None else step.rows.entities[row]
        record = step.rows.ids[row]
        time = float(step.times[row])
        incident = Incident(
            id=self._make_id(entity, record),
            kind="anomaly",
            entity=entity,
            partition=int(step.homes[row]),
            started=time,
            opened=time,
            record=record,
            kept=step.rows.read_kept(row),
            score=None if step.model is None else float(step.scores[row]),
            reasons=reasons,
            latest=reasons[0] if reasons else None,
            is_live=self._is_present(step.wall, max(time, step.nows[row])),
            tags=self._tags.read(step.tags[row]),
            worst=_find_value(reasons[0] if reasons else None),
            interval=0.0 if step.is_event[row] else float(step.intervals[row]),
        )
        self._open(slot, incident)

    def _update(self, slot: int, step: Step, rows: Indices) -> None:
        """Bring the entity's anomaly, if it has one, up to these rows of its own."""
        incident = self.open.get((slot, "anomaly"))
        if incident is None or not len(rows):
            return
        last = rows[-1]
        if step.model:
            incident.score = float(np.fmax.reduce(step.scores[rows], initial=incident.score or 0))
        incident.is_live |= self._is_present(step.wall, step.nows[last])
        if incident.latest and incident.latest["field"] in self._numeric_fields:
            values = step.values[rows, self._numeric_fields[incident.latest["field"]]]
            # A record that lacks the field says nothing of it.
            is_given = ~np.isnan(values)
            values = values[is_given].clip(-LARGEST_FLOAT, LARGEST_FLOAT)
            if len(values):
                latest = incident.reasons[0] | {"value": float(values[-1])}
                incident.latest = self._time_left(latest, step, int(rows[is_given][-1]))
                extremes = [
                    float(values[0]) if incident.worst is None else incident.worst,
                    float(values.min()),
                    float(values.max()),
                ]
                incident.worst = max(extremes, key=partial(find_move, incident.latest))

    def _notice_present_silences(self, wall: float | None) -> None:
        for (_, kind), incident in self.open.items():
            if kind == "silent" and not incident.is_live:
                incident.is_live = self._is_present(wall, self._clock.read(incident.partition))

    def _open(self, slot: int, incident: Incident) -> None:
        incident.hold = find_hold(self._book, incident)
        self.open[slot, incident.kind] = incident
        self._plan_release(slot, incident, self._row + 1)
        self._announce(incident)

    def _plan_release(self, slot: int, incident: Incident, first: int) -> None:
        if incident.hold and self._step:
            column = self._numeric_fields.get(incident.reasons[0]["field"]) if incident.reasons else None
            row = find_release(incident, self._step, slot, column, first)
            if row is not None:
                heapq.heappush(self._agenda, (row, _RELEASE, incident.id, slot))

    def _release_worse(self, step: Step, slot: int, name: str, followed: FollowedRows) -> None:
        row = self._row
        for kind in ("anomaly", "silent"):
            incident = self.open.get((slot, kind))
            if incident is None or incident.id != name:
                continue
            if kind == "anomaly":
                self._update(slot, step, followed.take(slot, row + 1))
                incident.reasons = self._explain(step, np.array([row]))[0] or incident.reasons
                incident.latest = incident.reasons[0] if incident.reasons else None
                incident.worst = _find_value(incident.latest)
                incident.record = step.rows.ids[row]
                incident.kept = step.rows.read_kept(row)
            self.hold_or_release(slot, kind, float(step.nows[row]), None)

    def _announce(self, incident: Incident) -> None:
        if not incident.hold:
            self.opened[incident.kind] += 1
        self._notify(incident, incident.opened, None)

    def _notify(self, incident: Incident, time: float, cause: str | None) -> None:
        if not incident.hold:
            now = float(self._step.nows[self._row]) if self._step else max(time, self._clock.read(incident.partition))
            self._notices.append((self._row, Notice(make_event(incident, time, cause), now, incident.interval)))

    def _make_id(self, entity: str | None, origin: str | float) -> str:
        """The same in every replay."""
        return hashlib.blake2b(repr((self._job.name, entity, origin)).encode(), digest_size=8).hexdigest()

    def _is_present(self, wall: float | None, time: float) -> bool:
        return wall is None or bool(wall - time <= self._job.incidents.max_delay)


def _find_value(reason: Reason | None) -> float | None:
    value = reason["value"] if reason else None
    return value if isinstance(value, float) else None


def read_incidents(part: Part) -> list[tuple[int, Incident]]:
    """Of a ledger's snapshot: each with its entity's place among the stored ones."""
    return msgspec.convert(part["open"], list[tuple[int, Incident]])
