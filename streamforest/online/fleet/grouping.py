"""One page for one event: entities that go wrong together in the same way make one incident of kind `fleet`.

The first to move pages at once. Those like it are held back for about one of their reports, to see how many follow.
One replica does this for the whole job, and the others send it their notices.
"""

import hashlib
import math
from collections import Counter
from collections.abc import Sequence
from statistics import median

import msgspec
from msgspec.structs import replace

from streamforest.online.incidents.events import Event, Notice
from streamforest.online.incidents.signs import find_move, find_sign, list_grave, list_moved
from streamforest.online.stage import Part
from streamforest.online.step import Reason
from streamforest.online.wording import phrase_fleet
from streamforest.trees.tables import Floats

_LEAST_MEMBERS = 3
# An incident belongs with the last like it if it opens this soon after, so a rolling deploy is one event.
_TOGETHER_SECONDS = 900.0
_TOGETHER_INTERVALS = 6
# A mild case takes many reports to be found, so a group that is known waits longer for more.
_JOINING_INTERVALS = 20
_MOST_JOINING_SECONDS = 7_200.0
_HELD_INTERVALS = 1.25  # So that the next report of each entity is in.
_LEAST_HOLD = 5.0  # Seconds.
_MOST_HOLD = 150.0
_OUTSIZED = 3.0  # A move that is so many times the members' usual one, in units and in ratio, is a fault of its own.
_NAMES_SHOWN = 20
_STORED_CLOSINGS = 1_024  # Each costs a checkpoint about 9 bytes.


class _Size(msgspec.Struct):
    move: float
    ratio: float


class _Wave(msgspec.Struct):
    """Incidents that are alike, and are not a fleet's yet."""

    signs: set[str]
    last_at: float
    together_seconds: float
    paged: dict[str, Event]  # Those that are still open, by id.
    held: list[Event] = []  # Closings too.
    due_at: float = math.inf
    hold: float = 0.0  # Seconds.
    due_by_wall: float = math.inf


class _Fleet(msgspec.Struct):
    event: Event  # Its opening, with the members so far.
    sizes: dict[str, _Size]  # By sign.
    last_at: float
    together_seconds: float
    first_tags: dict[str, str] = {}
    open_members: set[str] = set()  # Their ids.
    causes: dict[str, int] = {}  # Of those that have closed.


class _State(msgspec.Struct):
    waves: list[_Wave] = []
    fleets: list[_Fleet] = []
    closed: list[str] = []  # The ids of the latest incidents to have closed.


class Grouper:
    def __init__(self, job_name: str) -> None:
        self.n_received = 0
        self._job_name = job_name
        self._state = _State()
        self._events: list[Event] = []

    @property
    def open_fleets(self) -> list[Event]:
        """With the tags that each opened with, by which its alert has been routed."""
        return [replace(fleet.event, tags=fleet.first_tags) for fleet in self._state.fleets]

    @property
    def groups(self) -> dict[str, str]:
        """The fleet incident of each open member, by id."""
        return {member: fleet.event.id for fleet in self._state.fleets for member in fleet.open_members}

    @property
    def held(self) -> set[str]:
        """The ids of incidents whose opening has not been published yet."""
        return {event.id for wave in self._state.waves for event in wave.held}

    @property
    def is_waiting(self) -> bool:
        """Whether the passing of time alone could change anything."""
        return bool(self._state.waves)

    def has_lately_closed(self, incident: str) -> bool:
        return incident in self._state.closed

    def take_events(self) -> list[Event]:
        events = self._events
        self._events = []
        return events

    def receive(self, notice: Notice) -> None:
        self.n_received += 1
        self.advance(notice.now)
        if notice.event.event == "close":
            self._state.closed.append(notice.event.id)
            del self._state.closed[:-_STORED_CLOSINGS]
            self._close(notice.event)
        elif notice.event.entity is None:
            self._events.append(notice.event)
        else:
            self._open(notice)

    def advance(self, now: float) -> None:
        """Decide on all that have been held for long enough. `now` is the stream's time."""
        waves = self._state.waves
        for wave in sorted((wave for wave in waves if wave.due_at < now), key=lambda wave: wave.due_at):
            self._decide(wave)
        self._state.waves = [wave for wave in waves if wave.held or wave.paged]

    def follow(self, notices: Sequence[tuple[int, Notice]], nows: Floats) -> None:
        """A step's notices, each with its row, as if the stream's time were looked at after every row."""
        done = 0
        for row, notice in notices:
            self.advance(float(nows[done : row + 1].max(initial=-math.inf)))
            self.receive(notice)
            done = max(done, row)
        if self._state.waves:
            self.advance(float(nows[done:].max(initial=-math.inf)))

    def hurry(self, wall: float) -> None:
        """For a live job that has nothing more to read, where the stream's time may stand still."""
        for wave in self._state.waves:
            if wave.held:
                wave.due_by_wall = min(wave.due_by_wall, wall + wave.hold)
            if wave.due_by_wall < wall:
                self._decide(wave)

    def snapshot(self) -> Part:
        part: Part = msgspec.to_builtins(self._state, order="deterministic")
        return part

    def restore(self, part: Part) -> None:
        self._state = msgspec.convert(part, _State)

    def drop(self) -> None:
        self._state = _State()

    def _open(self, notice: Notice) -> None:
        event = notice.event
        time = event.time.timestamp()
        signs = _find_signs(event)
        if self._knows(event.id):  # Its replica has crashed, and sent it again.
            return
        for fleet in self._state.fleets:
            # One that shares none of its tags may be another team's, who would never hear of it.
            is_related = not fleet.first_tags or not fleet.first_tags.items().isdisjoint(event.tags.items())
            patience = max(fleet.together_seconds, min(_JOINING_INTERVALS * notice.interval, _MOST_JOINING_SECONDS))
            if is_related and abs(time - fleet.last_at) <= patience and _fits(event, fleet.sizes):
                self._enrol(fleet, event)
                self._events.append(replace(event, group=fleet.event.id))
                return
        for wave in self._state.waves:
            if abs(time - wave.last_at) <= wave.together_seconds and signs[0] in wave.signs:
                wave.hold = min(max(_HELD_INTERVALS * notice.interval, _LEAST_HOLD), _MOST_HOLD)
                wave.due_at = min(wave.due_at, notice.now + wave.hold)
                wave.last_at = time
                wave.signs.update(signs)
                wave.held.append(event)
                return
        together_seconds = max(_TOGETHER_SECONDS, _TOGETHER_INTERVALS * notice.interval)
        self._state.waves = [
            wave for wave in self._state.waves if wave.held or abs(time - wave.last_at) <= 2 * wave.together_seconds
        ]
        self._state.waves.append(_Wave(set(signs), time, together_seconds, {event.id: event}))
        self._events.append(event)

    def _knows(self, incident: str) -> bool:
        is_member = any(incident in fleet.open_members for fleet in self._state.fleets)
        return is_member or any(incident in wave.paged for wave in self._state.waves)

    def _close(self, event: Event) -> None:
        for wave in self._state.waves:
            if any(held.id == event.id for held in wave.held):
                wave.held.append(event)
                return
            wave.paged.pop(event.id, None)
        fleet = next((fleet for fleet in self._state.fleets if event.id in fleet.open_members), None)
        if fleet is None:
            self._events.append(event)
            return
        self._events.append(replace(event, group=fleet.event.id))
        fleet.open_members.remove(event.id)
        cause = event.cause or "recovered"
        fleet.causes[cause] = fleet.causes.get(cause, 0) + 1
        if not fleet.open_members:
            self._state.fleets.remove(fleet)
            commonest = max(sorted(fleet.causes), key=fleet.causes.__getitem__)
            time = max(event.time, fleet.event.time)
            self._events.append(replace(fleet.event, event="close", time=time, cause=commonest, backlog=event.backlog))

    def _decide(self, wave: _Wave) -> None:
        held = wave.held
        wave.held = []
        wave.due_at = wave.due_by_wall = math.inf
        openings = wave.paged | {event.id: event for event in held if event.event == "open"}
        sizes = _find_shared_sizes(list(openings.values()))
        members = {name: event for name, event in openings.items() if _fits(event, sizes)}
        fleet = None
        if len({event.entity for event in members.values()}) >= _LEAST_MEMBERS:
            fleet = self._found(list(members.values()), sizes, wave)
            wave.paged = {name: event for name, event in wave.paged.items() if name not in members}
        for event in held:
            if event.event == "close":
                self._close(event)
            elif fleet and event.id in members:
                self._events.append(replace(event, group=fleet.event.id))
            else:
                wave.paged[event.id] = event
                self._events.append(event)

    def _found(self, members: list[Event], sizes: dict[str, _Size], wave: _Wave) -> _Fleet:
        first = members[0]
        leads = Counter(_find_signs(member)[0] for member in members)
        typical = next(member for member in members if _find_signs(member)[0] == leads.most_common(1)[0][0])
        event = Event(
            id=hashlib.blake2b(repr((self._job_name, "fleet", first.id)).encode(), digest_size=8).hexdigest(),
            event="open",
            kind="fleet",
            entity=None,
            partition=0,
            time=max(member.time for member in members),
            started=min(member.started for member in members),
            record=typical.record,
            kept=typical.kept,
            score=None,
            reasons=typical.reasons[:1],
            backlog=all(member.backlog for member in members),
            tags=first.tags,
            members=0,
            includes=[member.id for member in members if member.id in wave.paged],
        )
        fleet = _Fleet(event, sizes, wave.last_at, wave.together_seconds)
        for member in members:
            self._enrol(fleet, member)
        fleet.first_tags = fleet.event.tags
        self._state.fleets.append(fleet)
        self._events.append(fleet.event)
        return fleet

    def _enrol(self, fleet: _Fleet, member: Event) -> None:
        event = fleet.event
        fleet.open_members.add(member.id)
        fleet.last_at = max(fleet.last_at, member.time.timestamp())
        scores = [score for score in (event.score, member.score) if score is not None]
        event = replace(
            event,
            members=(event.members or 0) + 1,
            entities=[*event.entities, member.entity or ""][:_NAMES_SHOWN],
            tags={name: value for name, value in event.tags.items() if member.tags.get(name) == value},
            score=max(scores, default=None),
        )
        reason = event.reasons[0] if event.reasons else None
        fleet.event = replace(event, text=phrase_fleet(event.members or 0, event.tags, reason))


def _find_signs(event: Event) -> list[str]:
    """The ways in which it is wrong, the main one first."""
    return list(map(find_sign, list_moved(event.reasons))) or [event.kind]


def _measure(reason: Reason) -> _Size:
    move = find_move(reason)
    return _Size(move, move / abs(reason["typical"]) if move and reason["typical"] else math.inf)


def _find_shared_sizes(events: list[Event]) -> dict[str, _Size]:
    """The usual size of each sign that enough of them have to make a group, or else of the commonest."""
    sizes: dict[str, list[_Size]] = {}
    for event in events:
        own = list(map(_measure, list_moved(event.reasons))) or [_Size(0, 0)]
        for sign, size in zip(_find_signs(event), own, strict=True):
            sizes.setdefault(sign, []).append(size)
    enough = min(_LEAST_MEMBERS, max(map(len, sizes.values())))
    return {
        sign: _Size(median(size.move for size in own), median(size.ratio for size in own))
        for sign, own in sizes.items()
        if len(own) >= enough
    }


def _fits(event: Event, sizes: dict[str, _Size]) -> bool:
    if not event.reasons:
        return event.kind in sizes
    return all(_is_usual(reason, sizes.get(find_sign(reason))) for reason in list_grave(event.reasons))


def _is_usual(reason: Reason, usual: _Size | None) -> bool:
    if usual is None or reason.get("kind") == "limit":  # How far past a limit it was first seen says little.
        return usual is not None
    size = _measure(reason)
    return size.move <= _OUTSIZED * usual.move or size.ratio < _OUTSIZED * usual.ratio
