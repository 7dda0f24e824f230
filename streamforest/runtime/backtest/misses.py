"""What did not page: rows that came close, and stretches of labelled rows."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from streamforest.online.results import Outcome
from streamforest.online.rows import Bools
from streamforest.online.step import Reason, Step
from streamforest.runtime.offline.points import find_subjects
from streamforest.runtime.oncall.incidents import Stories, Subject

_NEAR_URGENCY = 0.5
_MOST_NEAR_MISSES = 16  # Twice as many as are shown, since some turn out to be the start of an incident.
_SAME_EVENT_SECONDS = 3_600.0
# Labelled rows are one incident until there is a gap of this many rows, and of so many seconds.
_GAP_ROWS = 10
_LEAST_GAP_SECONDS = 60.0
_MOST_RUNS = 100_000


class NearMiss(NamedTuple):
    subject: Subject
    time: float
    urgency: float
    reasons: list[Reason]


class NearMisses:
    def __init__(self, stories: Stories) -> None:
        self._stories = stories
        self._closest: list[NearMiss] = []

    def list_closest(self) -> list[NearMiss]:
        """The closest first."""
        return [miss for miss in self._closest if not self._has_paged(miss.subject, miss.time)]

    def observe(self, step: Step, outcome: Outcome) -> None:
        rows = np.flatnonzero((step.urgencies >= _NEAR_URGENCY) & (step.urgencies < 1) & step.can_page)
        for row, subject in zip(rows.tolist(), find_subjects(step)[rows].tolist(), strict=True):
            time = float(step.times[row])
            urgency = float(step.urgencies[row])
            own = [miss for miss in self._closest if miss.subject == subject]
            same = [miss for miss in own if abs(miss.time - time) < _SAME_EVENT_SECONDS]
            rivals = same or self._closest[_MOST_NEAR_MISSES - 1 :]
            if any(rival.urgency >= urgency for rival in rivals) or self._has_paged(subject, time):
                continue
            kept = [miss for miss in self.list_closest() if miss not in same]
            kept.append(NearMiss(subject, time, urgency, outcome.explain(step, np.array([row]))[0]))
            self._closest = sorted(kept, key=lambda miss: -miss.urgency)[:_MOST_NEAR_MISSES]

    def _has_paged(self, subject: Subject, time: float) -> bool:
        return bool(self._stories.find_overlapping(subject, time, time + _SAME_EVENT_SECONDS))


@dataclass(eq=False)
class LabelledRun:
    subject: Subject
    start: float
    end: float
    patience: float = 0.0  # Seconds after its end in which a labelled row continues it, and a page catches it.
    n_rows: int = 0
    urgency: float = 0.0  # The highest, as is the next.
    score: float = 0.0
    could_page: bool = False


class LabelledRuns:
    def __init__(self, stories: Stories) -> None:
        self.runs: list[LabelledRun] = []
        self._stories = stories
        self._latest: dict[Subject, LabelledRun] = {}

    def is_missed(self, run: LabelledRun) -> bool:
        return not self._stories.find_overlapping(run.subject, run.start, run.end + run.patience)

    def observe(self, step: Step, is_positive: Bools) -> list[LabelledRun]:
        """Gives those that start."""
        n_before = len(self.runs)
        rows = np.flatnonzero(is_positive)
        for row, subject in zip(rows.tolist(), find_subjects(step)[rows].tolist(), strict=True):
            time = float(step.times[row])
            run = self._latest.get(subject)
            if run is None or time > run.end + run.patience:
                if len(self.runs) == _MOST_RUNS:
                    continue
                run = self._latest[subject] = LabelledRun(subject, time, time)
                self.runs.append(run)
            run.end = max(run.end, time)
            run.patience = max(_GAP_ROWS * float(step.intervals[row]), _LEAST_GAP_SECONDS)
            run.n_rows += 1
            run.urgency = max(run.urgency, float(step.urgencies[row]))
            run.score = float(np.fmax(run.score, step.scores[row]))
            run.could_page |= bool(step.can_page[row])
        return self.runs[n_before:]
