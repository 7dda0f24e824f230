"""Counting what became of records."""

from collections import Counter

import numpy as np

from streamforest.online.results import Outcome
from streamforest.records.batch import DeadLetter

_UNJUDGED = "tombstone", "skipped", "bucketed", "late", "overflow"  # With `every`, it is buckets that are scored.


class Tally:
    def __init__(self) -> None:
        self.by_status = dict.fromkeys(("scored", "warming_up", "dead_letter", *_UNJUDGED), 0)
        self.ignored_values = dict.fromkeys(("unreadable", "mixed"), 0)
        self.anomalies = 0
        self.head_flags = 0  # Some of those.
        self.model_seconds = 0.0

    def add(self, outcome: Outcome) -> None:
        unscored = sum(len(step) for step in outcome.steps if step.model is None and not step.pushed)
        self.by_status["scored"] += len(outcome.scores) - unscored
        self.by_status["warming_up"] += unscored
        self.add_unjudged(outcome.dead_letters, outcome.counts)
        for step in outcome.steps:
            self.anomalies += int(np.count_nonzero(step.is_flagged))
            self.head_flags += int(np.count_nonzero(step.is_head_flagged))
        self.model_seconds += outcome.model_seconds

    def add_unjudged(self, dead_letters: list[DeadLetter], counts: Counter[str]) -> None:
        self.by_status["dead_letter"] += len(dead_letters)
        for status in _UNJUDGED:
            self.by_status[status] += counts[status]
        for cause in self.ignored_values:
            self.ignored_values[cause] += counts[cause]
