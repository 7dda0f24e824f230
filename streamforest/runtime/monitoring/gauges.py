"""Open incidents as Prometheus series, whose labels stay the same for an incident's life, until it joins a group."""

import heapq
import math
import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from prometheus_client.core import GaugeMetricFamily

from streamforest.job import Job
from streamforest.online.incidents.events import Event, Incident
from streamforest.online.wording import PROBLEMS

_LABELS = ["name", "incident", "kind", "entity", "partition", "field", "unit", "category", "usual_category", "problem"]
_LABELS += ["finding", "group"]
# Of reasons that are about one event, so that no later value bears on them.
_TOLD_KINDS = "burst", "new", "rare", "predicted"
# Prometheus, its operator and the alert rules set these, so a tag of such a name gets a prefix.
_OTHERS_LABELS = {"alertname", "severity", "job", "instance", "pod", "container", "endpoint", "namespace", "service"}
_GAUGES = {
    "incident_open": "1 for each open incident.",
    "incident_start_timestamp_seconds": "When the incident opened, or the silent entity was last seen.",
    "incident_value": "The latest value of the incident's field; NaN if it is missing or a category.",
    "incident_typical": "What that field usually is, or the limit that it has reached.",
    "incident_expected_low": "The lower end of the range that was expected of it; NaN if it has none.",
    "incident_expected_high": "The upper end.",
    "incident_seconds_left": "Until a rising or falling value reaches its limit, or NaN.",
    "incident_members": "The entities that a fleet incident has had; 1 for any other.",
}


class _Shown(NamedTuple):
    incident: Incident
    group: str = ""
    n_members: int = 1


class IncidentGauges:
    def __init__(self, job: Job) -> None:
        self._job = job
        self._units = job.units
        self._tag_labels = _name_labels(job.tag_names)
        self._shown: dict[str, _Shown] = {}
        self.overflow = 0

    def update(self, incidents: Iterable[Incident], groups: Mapping[str, str], fleets: Iterable[Event]) -> None:
        """`groups` has those that have been published.

        An incident that has a series keeps it, or its alert would resolve while it goes on. A group's members raise
        no alert, so they get only the room that is left.
        """
        live = [_Shown(each, groups[each.id]) for each in incidents if each.is_live and each.id in groups]
        live += [_Shown(_as_incident(fleet), n_members=fleet.members or 0) for fleet in fleets]

        def find_rank(shown: _Shown) -> tuple[bool, bool, float]:
            has_alert = shown.incident.id in self._shown and not self._shown[shown.incident.id].group
            return bool(shown.group), not has_alert, shown.incident.opened

        room = self._job.incidents.max_series
        self._shown = {each.incident.id: each for each in heapq.nsmallest(room, live, key=find_rank)}
        self.overflow = max(0, sum(not each.group for each in live) - room)

    def collect(self) -> list[GaugeMetricFamily]:
        labels = [*_LABELS, *self._tag_labels.values()]
        families = [GaugeMetricFamily(f"streamforest_{name}", text, labels=labels) for name, text in _GAUGES.items()]
        for shown in self._shown.values():
            latest = shown.incident.latest or {}
            numbers = [_as_number(latest.get(name)) for name in ("value", "typical", "low", "high", "seconds_left")]
            for family, value in zip(families, [1, shown.incident.started, *numbers, shown.n_members], strict=True):
                family.add_metric(self._find_labels(shown), value)
        return families

    def _find_labels(self, shown: _Shown) -> list[str]:
        """In the order of `_LABELS`, and then the tags."""
        incident = shown.incident
        reason = incident.reasons[0] if incident.reasons else {}
        field = reason.get("field", "")
        return [
            self._job.name,
            incident.id,
            incident.kind,
            incident.entity or "",
            str(incident.partition),
            field,
            self._units.get(field, ""),
            _as_label(reason.get("value")),
            _as_label(reason.get("typical")),
            PROBLEMS.get(reason.get("kind", ""), ""),
            reason["text"] if reason.get("kind") in _TOLD_KINDS else "",
            shown.group,
            *(incident.tags.get(tag, "") for tag in self._tag_labels),
        ]


def _name_labels(tags: Iterable[str]) -> dict[str, str]:
    labels: dict[str, str] = {}
    for tag in tags:
        label = re.sub(r"[^A-Za-z0-9_]", "_", tag)
        while label in (*_LABELS, *_OTHERS_LABELS, *labels.values()) or not label[0].isalpha():
            label = f"tag_{label}"
        labels[tag] = label
    return labels


def _as_incident(fleet: Event) -> Incident:
    return Incident(
        fleet.id,
        fleet.kind,
        fleet.entity,
        fleet.partition,
        fleet.started.timestamp(),
        fleet.time.timestamp(),
        reasons=fleet.reasons,
        latest=fleet.reasons[0] if fleet.reasons else None,
        tags=fleet.tags,
    )


def _as_label(value: Any) -> str:
    return value if isinstance(value, str) else ""


def _as_number(value: Any) -> float:
    return value if isinstance(value, float) else math.nan
