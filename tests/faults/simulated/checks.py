"""Holding what a job has published against what its load should give. Each finding is a kind and a detail."""

import json
from collections import defaultdict
from datetime import datetime

from streamforest.records.headers import read_headers
from tests.faults.simulated.load import BUCKET_SECONDS, GRACE_SECONDS, HEALING_SECONDS

_FINDING_SECONDS = 3 * BUCKET_SECONDS  # From an illness's start to its first record, or the end of that one's bucket.


class Totals:
    """Checks each row as it is judged. Even a zombie's must be right, since it started from a checkpoint."""

    def __init__(self, job, load):
        self._has_buckets = bool(job.every)
        self._load = load
        self._totals = {}  # By the result's id.
        self._judged = defaultdict(list)  # By host.

    def check(self, outcome):
        for step in outcome.steps:
            for name, total in zip(step.rows.ids, step.values[:, 0].tolist(), strict=True):
                if total != self._find_total(name):
                    yield "wrong total", f"{name} has {total:.0f}, not {self._find_total(name)}"

    def _find_total(self, name):
        own = self._load.expected.get(name)
        if self._has_buckets:
            return own.amount if own else 0
        if name not in self._totals:  # Regrouping decides a host's order, and a record counts only those before it.
            judged = self._judged[own.host]
            judged.append(own)
            self._totals[name] = sum(each.amount for each in judged if each.time <= own.time)
        return self._totals[name]


def check_results(job, broker, load, wall):
    published = {json.loads(record.value)["id"] for record in broker.list_records(job.output_topic)}
    closed_before = wall - 2 * GRACE_SECONDS if job.every else wall
    for name, expected in load.expected.items():
        if expected.time < closed_before and name not in published:
            yield "lost result", name
    letters = {read_headers(record.headers)[b"id"].decode() for record in broker.list_records(job.dead_letter_topic)}
    for name in sorted(load.junk ^ letters):
        yield "lost or wrong dead letter", name


def check_incidents(job, broker, load, wall):
    by_id = defaultdict(list)
    for record in broker.list_records(job.incident_topic):
        event = json.loads(record.value)
        event["time"] = datetime.fromisoformat(event["time"]).timestamp()
        by_id[event["id"]].append(event)
    for name, events in by_id.items():
        yield from _check_story(name, events, wall)
        if events[0]["kind"] == "fleet":
            yield from _check_fleet(name, by_id)
    for illness in load.illnesses:
        yield from _check_illness(illness, by_id)


def _check_story(name, events, wall):
    """Their order is not checked: nothing keeps a frozen leader from repeating an opening after the closing."""
    kinds = [event["event"] for event in events]
    if "open" not in kinds:
        yield "incident never opened", name
    if "close" not in kinds and events[0]["time"] < wall - HEALING_SECONDS:
        yield "incident left open", name


def _check_fleet(name, by_id):
    members = {member for member, events in by_id.items() if any(each.get("group") == name for each in events)}
    for event in by_id[name]:
        if event["event"] == "close" and event["members"] != len(members):
            yield "fleet miscounted", f"{name} has {len(members)} members, not {event['members']}"


def _check_illness(illness, by_id):
    def opens_it(event):
        is_timely = 0 <= event["time"] - illness.start <= _FINDING_SECONDS
        return event["event"] == "open" and event["entity"] == illness.host and is_timely

    stories = [events for events in by_id.values() if any(map(opens_it, events))]
    if illness.is_hidden:
        if stories:
            yield "mute ignored", str(illness)
    elif len(stories) > 1:
        yield "incident counted twice", str(illness)
    elif not stories:
        if not illness.is_muted_later:  # Or else the mute may have come before any checkpoint held the opening.
            yield "lost incident", str(illness)
    elif illness.is_muted_later and {event.get("cause") for event in stories[0]} != {None, "muted"}:
        yield "mute ignored", str(illness)
