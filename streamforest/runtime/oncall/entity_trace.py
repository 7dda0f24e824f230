"""Following one entity through a replay, and keeping what bears on one moment."""

from collections import deque
from typing import Any, NamedTuple

import numpy as np

from streamforest.online.entities.silence import FALLS_SILENT, LEAVES
from streamforest.online.incidents.rule import IS_MUTED, IS_RELEARNT, OPENS, RECOVERS, SUPERSEDES
from streamforest.online.processor import Processor
from streamforest.online.results import Outcome
from streamforest.online.rows import Bools, Indices
from streamforest.online.step import Reason, Step
from streamforest.online.verdicts.book import ACCEPTED
from streamforest.records.batch import Batch
from streamforest.runtime.offline.points import PointReader, Points, find_subjects
from streamforest.runtime.oncall.incidents import Stories, Subject

SECONDS_AFTER = 1_800.0  # The replay goes on for this long, since a page may have come a little later.
_ROWS_AROUND = 5  # That are kept on either side of the moment.
_MOST_NAMES = 100_000  # From which a misspelt one is guessed.


class Observation(NamedTuple):
    """One row of the entity's."""

    step: Step
    row: int
    point: Points
    reasons: list[Reason]
    is_alarmed: bool  # Whether the rule had an incident open, be it published or held back by a verdict.

    @property
    def time(self) -> float:
        return float(self.step.times[self.row])

    @property
    def is_outside(self) -> Bools:
        """For each numeric field, whether it is outside what was expected."""
        values, lows, highs = self.point.cells[0]
        is_outside: Bools = (values < lows) | (values > highs)
        return is_outside

    def read(self, name: str) -> Any:
        """One of the step's attributes, for this row."""
        return getattr(self.step, name)[self.row]


class EntityTrace:
    def __init__(self, processor: Processor, subject: Subject, moment: float) -> None:
        self.processor = processor
        self.subject = subject
        self.moment = moment
        self.reader = PointReader(processor.job)
        self.stories = Stories()
        self.before: deque[Observation] = deque(maxlen=_ROWS_AROUND + 1)  # Up to the moment.
        self.after: list[Observation] = []
        self.n_rows = 0  # Up to the moment.
        self.absence: Any = None  # The silence or departure that followed the last of those, if any did.
        self.others: set[Subject] = set()
        self.first_time: float | None = None  # Of the stream.
        self.last_time: float | None = None
        self.is_done = False
        self._is_alarmed = False

    @property
    def entity(self) -> str | None:
        """None if the subject is a partition."""
        return self.subject if isinstance(self.subject, str) else None

    def observe(self, _: Batch, outcome: Outcome) -> None:
        self.stories.add(outcome.events)
        for step in outcome.steps:
            if not self.is_done:
                self._follow(step, outcome)

    def _follow(self, step: Step, outcome: Outcome) -> None:
        subjects = find_subjects(step)
        self.first_time = float(step.nows[0]) if self.first_time is None else self.first_time
        self.last_time = float(step.nows[-1])
        self.is_done = bool(step.model and step.nows.min() > self.moment + SECONDS_AFTER)
        rows = np.flatnonzero(subjects == self.subject)
        if not (self.before or self.after or len(rows)) and len(self.others) < _MOST_NAMES:
            self.others.update(subjects.tolist())
        alarms = self._follow_alarm(step, rows)
        is_early = step.times[rows] <= self.moment
        self.n_rows += int(is_early.sum())

        def observe_row(place: int) -> Observation:
            own = rows[place : place + 1]
            return Observation(
                step, int(own[0]), self.reader.read(step, own), outcome.explain(step, own)[0], alarms[place]
            )

        if is_early.any():
            self.absence = None
        self.before += map(observe_row, np.flatnonzero(is_early)[-_ROWS_AROUND - 1 :].tolist())
        self.after += map(observe_row, np.flatnonzero(~is_early)[: _ROWS_AROUND - len(self.after)].tolist())
        self._note_absence(step)

    def _follow_alarm(self, step: Step, rows: Indices) -> list[bool]:
        alarms = []
        is_cleared = step.is_reset[rows] | (step.answers[rows] == ACCEPTED)
        for change, cleared in zip(step.changes[rows].tolist(), is_cleared.tolist(), strict=True):
            if change in (OPENS, SUPERSEDES):
                self._is_alarmed = True
            elif cleared or change in (RECOVERS, IS_RELEARNT, IS_MUTED):
                self._is_alarmed = False
            alarms.append(self._is_alarmed)
        return alarms

    def _note_absence(self, step: Step) -> None:
        if self.absence is not None or not self.before:
            return
        last = self.before[-1]
        absences = step.silences
        is_own = (absences["slot"] == last.read("slots")) & np.isin(absences["change"], (FALLS_SILENT, LEAVES))
        is_own &= absences["time"] > last.time
        if self.after:
            is_own &= absences["seen_at"] < self.after[0].time
        self.absence = next(iter(absences[is_own]), None)
