"""What a backtest finds: incidents, pages at other sensitivities, and how flags compare with labels."""

import heapq
import math
from collections import Counter
from typing import Any

import numpy as np

from streamforest.cli.sources import Reporter
from streamforest.online.entities import STATE
from streamforest.online.episodes import follow_episodes
from streamforest.online.evidence import OPENS, make_persistence
from streamforest.online.incidents import Event
from streamforest.online.labels import YES, Codes
from streamforest.online.processor import Judged, Outcome, Processor
from streamforest.online.seasons import WEEK
from streamforest.records.batch import Batch
from streamforest.records.values import hash_texts
from streamforest.trees.tables import Floats

SENSITIVITIES = (-12.0, -6.0, -3.0, -1.0, 0.0, 1.0, 2.0)
MOST_INCIDENTS = 1_000
_HIGHEST_SHOWN = 5


class Review(Reporter):
    def __init__(self, processor: Processor) -> None:
        super().__init__(processor)
        self.processor, self.job = processor, processor.job
        self.incidents: dict[str, Event] = {}  # The latest event of each of the first.
        self.highest: list[tuple[float, str, list[dict[str, Any]]]] = []  # Score, place and reasons.
        self.first_time, self.last_time = math.inf, -math.inf
        self.pages, self.true_pages = Counter[float](), Counter[float]()  # Anomaly incidents, by sensitivity.
        self.outcomes = Counter[tuple[bool, bool]]()  # By whether a record is flagged, and is labelled yes.
        others = set(SENSITIVITIES) - {self.job.incidents.sensitivity}
        self._shadows = {
            each: (np.zeros(processor.features.entities.capacity, STATE), make_persistence()) for each in others
        }
        self._codes, self._flagged = Codes("rare"), list[tuple[float, int, int, list[dict[str, Any]]]]()
        self._positives = processor.teacher.find_scheduled_positives() if processor.teacher else np.empty(0)
        processor.watchers.append(self._watch)

    @property
    def sensitivities(self) -> list[float]:
        return sorted([*self._shadows, self.job.incidents.sensitivity])

    @property
    def has_labels(self) -> bool:
        return self.outcomes[True, True] + self.outcomes[False, True] > 0

    def count_pages(self, sensitivity: float) -> int:
        return self.pages[sensitivity] + self.processor.incidents.opened["silent"]

    def pages_per_week(self, sensitivity: float) -> float:
        return self.count_pages(sensitivity) * WEEK / max(self.last_time - self.first_time, 1)

    def observe(self, batch: Batch, outcome: Outcome) -> None:
        super().observe(batch, outcome)
        for event in outcome.events:
            if event.id in self.incidents or len(self.incidents) < MOST_INCIDENTS:
                self.incidents[event.id] = event
        found = [
            (score, batch.locate(offset, partition), reasons) for score, partition, offset, reasons in self._flagged
        ]
        self.highest, self._flagged = heapq.nlargest(_HIGHEST_SHOWN, self.highest + found, key=lambda each: each[0]), []

    def _watch(self, judged: Judged) -> None:
        """Other sensitivities follow the same scores. A run with one of them would learn a little differently."""
        step, scores, truth = judged.step, judged.scored.scores, self._find_truth(judged)
        nows = step.nows[~np.isnan(scores)]  # By the end of the warm-up, the clock has shaken off a wrong first time.
        self.first_time, self.last_time = nows.min(initial=self.first_time), nows.max(initial=self.last_time)
        changes = {self.job.incidents.sensitivity: judged.changes}
        for sensitivity, (states, persistence) in self._shadows.items():
            changes[sensitivity] = follow_episodes(
                states, persistence, judged.scored, self.processor.make_rules(sensitivity)
            ).changes
        for sensitivity, change in changes.items():
            self.pages[sensitivity] += int(np.count_nonzero(opens := change == OPENS))
            self.true_pages[sensitivity] += int(np.count_nonzero(truth[opens] == YES))
        is_flagged = scores >= self.job.threshold
        for is_yes in (False, True):
            among = is_flagged[((truth == YES) == is_yes) & ~np.isnan(scores)]
            self.outcomes.update({(True, is_yes): int(among.sum()), (False, is_yes): int((~among).sum())})
        bar = self.highest[-1][0] if len(self.highest) == _HIGHEST_SHOWN else 0
        if len(rows := np.flatnonzero(is_flagged & (scores > bar))):
            rows = rows[np.argsort(-scores[rows], kind="stable")[:_HIGHEST_SHOWN]]
            columns = scores[rows].tolist(), step.partitions[rows].tolist(), step.offsets[rows].tolist()
            self._flagged += zip(*columns, judged.explain(rows), strict=True)

    def _find_truth(self, judged: Judged) -> Floats:
        if judged.labels is not None and self.job.labels and self.job.labels.task != "regression":
            return self._codes.encode(judged.labels)
        if not len(self._positives):
            return np.zeros(len(judged.ids))
        return np.where(np.isin(hash_texts(judged.keys or list(judged.ids)), self._positives), YES, 0)
