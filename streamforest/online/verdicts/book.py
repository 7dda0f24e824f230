"""The verdicts that are in force, and the rows that they bear on.

Each takes effect when the stream reaches the time at which it was given, or has nothing more to read. So a backtest
applies it where the live job did. Verdicts are not part of a checkpoint: every replica reads all of them from Kafka.
"""

import math
from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache

import numpy as np

from streamforest.jit import inline
from streamforest.online.entities.tags import Tags
from streamforest.online.rows import Bools, Indices
from streamforest.online.stage import Part, Share, Stage, Table
from streamforest.online.step import Step, StepTable
from streamforest.online.verdicts.verdict import Verdict

# What has happened to an entity since its last row. After either of the last two, its fault is news again.
NO_ANSWER, ACCEPTED, UNACCEPTED, INTERRUPTED = range(4)
_CACHED_ENTITIES = 1 << 18


class Book(Stage):
    name = "verdicts"

    def __init__(self, tags: Tags) -> None:
        """It only reads the tags."""
        super().__init__()
        self.given: dict[str, Verdict] = {}  # All that it knows of, by id.
        self.next_change = math.inf  # The stream's time at which `advance` has something to do.
        self._tags = tags
        self._answers = self.by_entity["answers"] = Table(np.int8)  # For the entity's next row.
        self._waiting: list[Verdict] = []
        self._in_force: dict[str, Verdict] = {}
        self._mutes: list[Verdict] = []  # That are under way.
        self._dismissals: dict[str | None, list[Verdict]] = {}  # By entity.
        self._is_muted = lru_cache(_CACHED_ENTITIES)(self._look_up_mute)
        self._has_answers = True

    @property
    def is_waiting(self) -> bool:
        return bool(self._waiting)

    def receive(self, verdicts: Iterable[Verdict]) -> None:
        """Reading one again changes nothing."""
        for verdict in verdicts:
            if verdict.id not in self.given:
                self.given[verdict.id] = verdict
                self._waiting.append(verdict)
                self.next_change = min(self.next_change, verdict.time.timestamp())

    def reconsider(self) -> None:
        """Have those in force applied again, to incidents that have been restored."""
        if self._in_force:
            self._waiting = list(
                {verdict.id: verdict for verdict in (*self._in_force.values(), *self._waiting)}.values()
            )
            self.next_change = -math.inf

    def advance(self, now: float, given_by: float) -> tuple[list[Verdict], list[Verdict]]:
        """Put in force all that were given by then. Gives those that are new, and those that have been undone."""
        due = [verdict for verdict in self._waiting if verdict.time.timestamp() <= given_by]
        self._waiting = [verdict for verdict in self._waiting if verdict.time.timestamp() > given_by]
        undone = [self._in_force[each.undoes] for each in due if each.undoes and each.undoes in self._in_force]
        self._in_force |= {verdict.id: verdict for verdict in due}
        for verdict in list(self._in_force.values()):  # An undo may come first, if its giver's clock was slow.
            self._in_force.pop(verdict.undoes or "", None)
        self._index(now)
        return [verdict for verdict in due if verdict.id in self._in_force], undone

    def answer(self, slots: Indices, answer: int) -> None:
        self._answers.array[slots] = answer
        self._has_answers = True

    def is_in_force(self, verdict_id: str) -> bool:
        verdict = self._in_force.get(verdict_id)
        return verdict is not None and (verdict.kind != "mute" or verdict in self._mutes)

    def find_mute(self, entity: str | None, tags: dict[str, str]) -> Verdict | None:
        return next((mute for mute in self._mutes if mute.covers(entity, tags)), None)

    def find_dismissals(self, entity: str | None) -> list[Verdict]:
        return self._dismissals.get(entity, [])

    def process(self, step: Step) -> None:
        if self._has_answers:
            self._hand_out_answers(step)
            step.is_reset |= step.answers >= UNACCEPTED
        if self._mutes:
            step.is_muted = step.is_unlearnt = self._find_muted(step)
            step.is_reset |= step.is_muted
        if self._dismissals:
            step.has_dismissal = list(map(self._dismissals.__contains__, _list_entities(step)))

    def restore(self, share: Share, part: Part) -> None:
        super().restore(share, part)
        self._has_answers = True

    def _hand_out_answers(self, step: Step) -> None:
        answers = self._answers.array
        rows = np.flatnonzero(answers[step.slots])
        slots, firsts = np.unique(step.slots[rows], return_index=True)
        step.answers[rows[firsts]] = answers[slots]
        answers[slots] = NO_ANSWER
        self._has_answers = bool(answers.any())

    def _find_muted(self, step: Step) -> Bools:
        return np.fromiter(map(self._is_muted, _list_entities(step), step.tags.tolist()), np.bool_, len(step))

    def _look_up_mute(self, entity: str | None, tags: float) -> bool:
        return self.find_mute(entity, self._tags.read(tags)) is not None

    def _index(self, now: float) -> None:
        self._mutes = []
        self._dismissals = defaultdict(list)
        self._is_muted.cache_clear()
        changes = [verdict.time.timestamp() for verdict in self._waiting]
        for verdict in self._in_force.values():
            if verdict.kind == "dismiss":
                for entity in verdict.entities:
                    self._dismissals[entity].append(verdict)
            elif verdict.kind == "mute" and verdict.until:
                start = verdict.starts.timestamp() if verdict.starts else -math.inf
                changes += [time for time in (start, verdict.until.timestamp()) if time > now]
                if start <= now < verdict.until.timestamp():
                    self._mutes.append(verdict)
        self.next_change = min(changes, default=math.inf)


def _list_entities(step: Step) -> list[str | None]:
    return [None] * len(step) if step.rows.entities is None else step.rows.entities.tolist()


@inline
def is_closed(step: StepTable, row: int) -> bool:
    """Whether any incident of the entity's has been closed since its last row, for whatever cause."""
    return bool(step.is_reset[row] or step.answers[row] == ACCEPTED)
