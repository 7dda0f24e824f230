"""Telling an entity that has left, as pods do, from one that has gone silent.

Entities are of one kind if their names have the same words. Once several of a kind have come and gone, the next to
stop has left too, unless it has lived far longer than they did.
"""

import math
import re
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamforest.online.entities.registry import Registry
from streamforest.online.entities.silence import EXPIRES, FALLS_SILENT, LEAVES, RETURNS, STOPS
from streamforest.online.fleet.empty_buckets import ACTIVITY, blank, find_absences, find_empty, spread_departures
from streamforest.online.rows import Indices
from streamforest.online.series.times import DAY, HOUR
from streamforest.online.stage import Part, Stage, Table
from streamforest.online.step import Step

_ENOUGH_DEPARTURES = 2.5  # Three, of late.
_HALF_LIFE = 14 * DAY  # Long enough for a weekly rollout to be remembered.
_TOGETHER_SECONDS = 600.0  # Departures this close together may be one outage,
_MOST_TOGETHER = 2  # so only this many of them count.
_LONGER_LIFE = 2.0
_FORGOTTEN_AFTER = HOUR  # Seconds. One that is back sooner keeps its baselines.
_MOST_KINDS = 1_000

_WORD = re.compile(r"[a-z\d]+")
_HASH = re.compile(r"[^aeiou]{5,}|[a-f]{4,}|(?=.*\d[a-z]).{5,}")  # Kubernetes leaves vowels out of its own.
_SUFFIX = re.compile(r"-[a-z]{4}$")  # As instance groups add. It may as well be a word.

DEPARTURE = np.dtype([("left_at", "f8"), ("is_counted", "?")])


class _Kind(msgspec.Struct):
    departures: float = 0.0  # Of entities that also came while the job was watching.
    last_at: float = 0.0
    n_together: int = 0
    longest_life: float = 0.0


def find_kind(name: str) -> str:
    """A name's words, without serial numbers and hashes.

    >>> [find_kind(name) for name in ("api-7d9f8b6c5-x2k4q", "agent-jshd6", "eu1-db", "web-3/nginx", "3fa85f64")]
    ['api', 'agent', 'eu-db', 'web-nginx', '']
    """
    first, *others = _WORD.findall(name.lower()) or [""]
    is_hash = _HASH.fullmatch(first) and not first.isalpha()
    words = [] if is_hash else [re.sub(r"\d", "", first)]
    words += [word for word in others if word.isalpha() and not _HASH.fullmatch(word)]
    return "-".join(words)


class Departures(Stage):
    name = "departures"

    def __init__(self, registry: Registry, *, counts_zeros: bool) -> None:
        """It only reads the registry. With `counts_zeros`, an entity that stops goes on as empty buckets."""
        super().__init__()
        self._registry = registry
        self._departures = self.by_entity["departures"] = Table(DEPARTURE)
        self._kinds: dict[str, _Kind] = {}
        self._counts_zeros = counts_zeros and registry.has_entities
        if self._counts_zeros:
            self._activities = self.by_entity["activities"] = Table(ACTIVITY)
            self._started_at = self.shared["started_at"] = np.full(1, math.inf)

    def process(self, step: Step) -> None:
        if self._counts_zeros:
            self._follow_empty_buckets(step)
            return
        step.silences = self.mark_departures(step.absences)
        if self._kinds and np.count_nonzero(step.was_away):
            # One that has merely expired is not said to return.
            back = np.flatnonzero(step.was_away)
            departures = self._departures.array
            departures["left_at"][step.slots[back[departures["left_at"][step.slots[back]] < step.nows[back]]]] = 0

    def mark_departures(self, absences: NDArray[Any]) -> NDArray[Any]:
        """With LEAVES for each silence that is only a departure."""
        if self._counts_zeros or not (len(absences) and self._registry.has_entities):
            return absences
        has_left = np.zeros(len(absences), np.bool_)
        changes = absences["change"]
        # A card that is not used for a day has not left.
        may_have_left = ~absences["is_event"] & (bool(self._kinds) | (changes == FALLS_SILENT).any())
        notable = np.flatnonzero((changes != EXPIRES) | may_have_left)
        names = self._registry.names
        # A search finds them by slot, which a restart would change.
        for place in sorted(notable.tolist(), key=lambda at: (absences[at]["row"], names[absences[at]["slot"]])):
            has_left[place] = self._note(absences[place])
        marked = absences.copy()
        marked["change"][has_left] = LEAVES
        return marked

    def find_gone(self, now: float) -> Indices:
        """The slots of those that can be forgotten."""
        if not self._kinds:
            return np.empty(0, np.intp)
        left_at = self._departures.array["left_at"]
        return np.flatnonzero((left_at > 0) & (left_at < now - _FORGOTTEN_AFTER))

    def snapshot_shared(self) -> Part:
        return super().snapshot_shared() | {"kinds": msgspec.to_builtins(self._kinds)}

    def restore_shared(self, part: Part) -> None:
        super().restore_shared(part)
        self.merge_shared(part)

    def merge_shared(self, part: Part) -> None:
        for name, kind in msgspec.convert(part["kinds"], dict[str, _Kind]).items():
            self._kinds[name] = max(self._kinds.get(name, kind), kind, key=lambda each: each.departures)

    def _follow_empty_buckets(self, step: Step) -> None:
        """Those of an entity that has left are not judged."""
        activities = self._activities.array
        is_empty = find_empty(step.rows)
        absences = find_absences(activities, self._started_at, step, is_empty)
        has_left = np.array([self._note(absence) for absence in absences], np.bool_)
        back = absences["row"][absences["change"] == RETURNS]
        step.was_away[back] = step.is_reset[back] = True
        # One empty bucket may be chance, so only a run of them closes an incident.
        departed = absences[has_left & (absences["change"] == FALLS_SILENT)]
        departed["change"] = LEAVES
        step.silences = np.concatenate([step.absences, departed], dtype=departed.dtype)

        is_gone = np.zeros(len(step), np.bool_)
        is_gone[absences["row"][has_left]] = True
        spread_departures(activities, self._departures.array, step.table, is_empty, is_gone)
        if is_gone.any():
            step.rows = blank(step.rows, is_gone)

    def _note(self, absence: Any) -> bool:
        """Gives whether it is a silence, or a stop, that is only a departure."""
        departure = self._departures.array[absence["slot"]]
        name = find_kind(self._registry.names[absence["slot"]])
        if not absence["is_founder"] and name not in self._kinds and _SUFFIX.sub("", name) in self._kinds:
            name = _SUFFIX.sub("", name)
        kind = self._kinds.get(name)
        time = float(absence["time"])
        life = float(absence["seen_at"] - absence["first_seen_at"])
        if absence["change"] == RETURNS:
            if kind and departure["is_counted"]:  # It had not gone after all.
                kind.departures = max(kind.departures - 1, 0)
            departure["left_at"] = departure["is_counted"] = 0
            return False
        comes_and_goes = bool(kind and _count_recent(kind, time) >= _ENOUGH_DEPARTURES)
        leeway = 1.0 if absence["is_founder"] else _LONGER_LIFE  # A founder is older than it has been seen to be.
        has_left = bool(kind and comes_and_goes and life <= leeway * kind.longest_life)
        if has_left:
            departure["left_at"] = departure["left_at"] or time
        if absence["change"] != FALLS_SILENT:
            return has_left and absence["change"] == STOPS
        if not absence["is_founder"]:
            if kind is None and len(self._kinds) >= _MOST_KINDS:
                del self._kinds[min(self._kinds, key=lambda each: _count_recent(self._kinds[each], time))]
            kind = self._kinds.setdefault(name, _Kind())
            departure["is_counted"] = _count_departure(kind, time)
            if has_left or not comes_and_goes:  # The death of an old one must not excuse the next.
                kind.longest_life = max(kind.longest_life, life)
        return has_left


def _count_recent(kind: _Kind, time: float) -> float:
    return float(kind.departures * 0.5 ** (max(time - kind.last_at, 0) / _HALF_LIFE))


def _count_departure(kind: _Kind, time: float) -> bool:
    if time - kind.last_at > _TOGETHER_SECONDS:
        kind.departures = _count_recent(kind, time)
        kind.last_at = time
        kind.n_together = 0
    kind.n_together += 1
    if kind.n_together > _MOST_TOGETHER:
        return False
    kind.departures += 1
    return True
