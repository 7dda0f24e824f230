"""The labelled window: a recent sample like any other, plus enough rows of each rare class."""

import math
from collections import Counter
from typing import NamedTuple

import numpy as np

from streamforest.online.window import Sample
from streamforest.trees.tables import Floats

# The columns after a row's features: its record's time in half-lives, its label, and when that was given.
AGE, LABEL, LABELLED_AT = -3, -2, -1
N_EXTRA = 3


class Labelled(NamedTuple):
    X: Floats
    y: Floats
    weights: Floats  # Under which classes have their shares of the stream.
    recent_counts: Floats  # How many recent records each row stands for.


class LabelledWindow:
    def __init__(self, capacity: int, n_columns: int, *, has_classes: bool) -> None:
        self.capacity, self._has_classes = capacity, has_classes
        self._parts, self._held = [Sample.empty(n_columns + N_EXTRA)], 0
        self._cutoff = math.inf
        self._class_cutoffs: dict[float, float] = {}
        self._sizes: Counter[float] = Counter()
        self._fresh: Counter[float] = Counter()

    @property
    def rows(self) -> Sample:
        self._compact()
        return self._parts[0]

    @property
    def size(self) -> int:
        return min(self._held, self.capacity)

    def changed_share(self) -> float:
        """Of the class that has changed most since the last snapshot."""
        return max((count / max(self._sizes[code], 1) for code, count in self._fresh.items()), default=0)

    def add(self, rows: Sample, *, may_replace: bool = False) -> None:
        """Of two rows with one hash, the one that was labelled later stays."""
        classes, places = np.unique(self._classes(rows), return_inverse=True)
        cutoffs = np.array([self._class_cutoffs.get(code, math.inf) for code in classes.tolist()])
        is_entering = rows.priorities < cutoffs[places]
        self._fresh.update(dict(zip(classes.tolist(), np.bincount(places, is_entering).tolist(), strict=True)))
        if (rows := rows if may_replace else rows.take(is_entering)).size:
            self._parts.append(rows)
            self._held += rows.size
            if self._held > 2 * self.capacity or len(self._parts) > 1_024:
                self._compact()

    def absorb(self, rows: Sample) -> None:
        """Add those of another window's rows that are news here."""
        own = self.rows
        known = set(zip(own.hashes.tolist(), own.values[:, LABELLED_AT].tolist(), strict=True))
        pairs = zip(rows.hashes.tolist(), rows.values[:, LABELLED_AT].tolist(), strict=True)
        self.add(rows.take(np.flatnonzero([pair not in known for pair in pairs])), may_replace=True)

    def snapshot(self) -> Labelled:
        rows, self._fresh = self.rows, Counter()
        classes, places = np.unique(self._classes(rows), return_inverse=True)
        ages = rows.values[:, AGE] * math.log(2)
        kept = np.minimum(np.array([self._class_cutoffs[code] for code in classes.tolist()])[places] + ages, 0)
        weights = np.exp(np.minimum(self._cutoff + ages, 0) - kept)
        recent_counts = np.exp(np.minimum(ages - ages.max(initial=-np.inf) - kept, 50))
        return Labelled(np.ascontiguousarray(rows.values[:, :AGE]), rows.values[:, LABEL], weights, recent_counts)

    def _classes(self, rows: Sample) -> Floats:
        return rows.values[:, LABEL] * self._has_classes

    def _compact(self) -> None:
        if len(self._parts) == 1:
            return
        rows = Sample.join(self._parts)
        latest_first = np.argsort(rows.values[:, LABELLED_AT], kind="stable")[::-1]
        distinct = latest_first[np.unique(rows.hashes[latest_first], return_index=True)[1]]
        priorities = rows.priorities[distinct]
        classes, places = np.unique(self._classes(rows)[distinct], return_inverse=True)
        self._cutoff, quota = (
            _find_cutoff(priorities, self.capacity),
            max(16, self.capacity // 4 // max(len(classes), 1)),
        )
        cutoffs = [max(self._cutoff, _find_cutoff(priorities[places == place], quota)) for place in range(len(classes))]
        is_kept = priorities <= np.array(cutoffs)[places]
        self._parts, self._held = [rows.take(distinct[is_kept])], int(is_kept.sum())
        self._class_cutoffs = dict(zip(classes.tolist(), cutoffs, strict=True))
        self._sizes = Counter(dict(zip(classes.tolist(), np.bincount(places[is_kept]).tolist(), strict=True)))


def _find_cutoff(priorities: Floats, count: int) -> float:
    return float(np.partition(priorities, count - 1)[count - 1]) if len(priorities) >= count else math.inf
