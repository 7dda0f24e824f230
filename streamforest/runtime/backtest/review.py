"""What a backtest finds: incidents, pages at other sensitivities, and how flags compare with labels."""

import heapq
import math
from collections import Counter
from copy import copy
from typing import NamedTuple

import numpy as np

from streamforest.online.fleet.grouping import Grouper
from streamforest.online.incidents.events import Event
from streamforest.online.incidents.ledger import Ledger
from streamforest.online.incidents.rule import IncidentRule, find_openings
from streamforest.online.labels.codes import YES, Codes
from streamforest.online.labels.rule import HeadRule
from streamforest.online.labels.supervisor import find_keys
from streamforest.online.processor import Processor
from streamforest.online.results import Outcome
from streamforest.online.rows import Bools
from streamforest.online.series.times import WEEK
from streamforest.online.step import Reason, Step
from streamforest.records.batch import Batch
from streamforest.runtime.monitoring.tally import Tally

SENSITIVITIES = (-12.0, -6.0, -3.0, -1.0, 0.0, 1.0, 2.0)
_HIGHEST_SHOWN = 5


class Flagged(NamedTuple):
    score: float
    place: str
    reasons: list[Reason]


class _Pager:
    """The job's last stages again, at another sensitivity."""

    def __init__(self, processor: Processor, sensitivity: float) -> None:
        job = processor.job
        pipeline = self._pipeline = processor.pipeline
        self._rule = IncidentRule(job, sensitivity)
        self._head_rule = HeadRule(job)
        self._ledger = Ledger(job, pipeline.clock, pipeline.registry, pipeline.tags, pipeline.book, pipeline.explain)
        self._grouper = Grouper(job.name)

    def process(self, step: Step) -> list[Event]:
        for rule in (self._rule, self._head_rule):
            rule.reserve_entities(self._pipeline.n_slots)
            rule.process(step)
        self._ledger.process(step)
        self._grouper.follow(self._ledger.take_notices(), step.nows)
        return self._grouper.take_events()

    def finish(self) -> list[Event]:
        self._grouper.advance(math.inf)
        return self._grouper.take_events()


class Review(Tally):
    def __init__(self, processor: Processor) -> None:
        super().__init__()
        self.processor = processor
        self.job = processor.job
        self.highest: list[Flagged] = []
        self.first_time = math.inf
        self.last_time = -math.inf
        self.n_unwatched = 0  # Rows that came before their entity could page.
        self.pages = Counter[float]()  # By sensitivity, where a fleet's members are none,
        self.true_pages = Counter[float]()  # and those that opened on a labelled record.
        self.outcomes = Counter[tuple[bool, bool]]()  # By whether a record is flagged, and is labelled yes.
        others = set(SENSITIVITIES) - {self.job.incidents.sensitivity}
        self._other_pagers = {sensitivity: _Pager(processor, sensitivity) for sensitivity in others}
        self._true_records: set[str] = set()  # Labelled ones that have opened an incident, at any sensitivity.
        self._codes = Codes("rare")
        supervisor = processor.pipeline.supervisor
        self._positives = supervisor.find_queued_positives() if supervisor else np.empty(0)

    @property
    def sensitivities(self) -> list[float]:
        return sorted([*self._other_pagers, self.job.incidents.sensitivity])

    @property
    def has_labels(self) -> bool:
        return self.outcomes[True, True] + self.outcomes[False, True] > 0

    def count_pages(self, sensitivity: float) -> int:
        return self.pages[sensitivity]

    def pages_per_week(self, sensitivity: float) -> float:
        return self.count_pages(sensitivity) * WEEK / max(self.last_time - self.first_time, 1)

    def observe(self, batch: Batch, outcome: Outcome) -> None:
        self.add(outcome)
        for step in outcome.steps:
            is_positive = self.find_positives(step)
            self._count_pages(step, is_positive)
            self.n_unwatched += int(np.count_nonzero(~step.can_page))
            # By the end of the warm-up, the clock has shaken off a wrong first time.
            judged_times = step.nows if step.model else step.nows[step.can_page]
            self.first_time = judged_times.min(initial=self.first_time)
            self.last_time = judged_times.max(initial=self.last_time)
            if step.model:
                self._count_outcomes(step, is_positive)
                self._note_highest(step, batch, outcome)
        self._add_pages(self.job.incidents.sensitivity, outcome.events)
        for sensitivity, pager in self._other_pagers.items() if batch.is_end else ():
            self._add_pages(sensitivity, pager.finish())

    def _count_pages(self, step: Step, is_positive: Bools) -> None:
        self._note_true_openings(step, is_positive)
        other = copy(step)  # One will do, since each pager overwrites all that the last has found.
        for sensitivity, pager in self._other_pagers.items():
            events = pager.process(other)
            self._note_true_openings(other, is_positive)
            self._add_pages(sensitivity, events)

    def _note_true_openings(self, step: Step, is_positive: Bools) -> None:
        rows = np.flatnonzero(find_openings(step.changes) & is_positive)
        self._true_records.update(map(step.rows.ids.__getitem__, rows.tolist()))

    def _add_pages(self, sensitivity: float, events: list[Event]) -> None:
        pages = [event for event in events if event.event == "open" and not event.group]
        self.pages[sensitivity] += len(pages)
        self.true_pages[sensitivity] += sum(page.record in self._true_records for page in pages)

    def _count_outcomes(self, step: Step, is_positive: Bools) -> None:
        for is_yes in (False, True):
            flags = step.is_flagged[is_positive == is_yes]
            self.outcomes[True, is_yes] += int(flags.sum())
            self.outcomes[False, is_yes] += int((~flags).sum())

    def _note_highest(self, step: Step, batch: Batch, outcome: Outcome) -> None:
        least = self.highest[-1].score if len(self.highest) == _HIGHEST_SHOWN else 0
        rows = np.flatnonzero(step.is_flagged & (step.scores > least))
        if not len(rows):
            return
        rows = rows[np.argsort(-step.scores[rows], kind="stable")[:_HIGHEST_SHOWN]]
        for row, reasons in zip(rows.tolist(), outcome.explain(step, rows), strict=True):
            place = step.rows.ids[row]
            if batch.lines is not None and not self.job.every:
                place = batch.locate(int(step.rows.offsets[row]))
            self.highest.append(Flagged(float(step.scores[row]), place, reasons))
        self.highest = heapq.nlargest(_HIGHEST_SHOWN, self.highest, key=lambda each: each.score)

    def find_positives(self, step: Step) -> Bools:
        labels = step.rows.labels
        if labels is not None and self.job.labels and self.job.labels.task != "regression":
            is_yes: Bools = self._codes.encode(labels.tolist()) == YES
            return is_yes
        if not len(self._positives):
            return np.zeros(len(step), np.bool_)
        return np.isin(find_keys(step), self._positives)
