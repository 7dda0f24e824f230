"""The labelled window: a recent sample like any other, plus enough rows of each rare class."""

import math
from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from streamforest.online.labels.codes import NO
from streamforest.online.labels.inputs import add_unknown_behaviour
from streamforest.online.labels.latest import LatestLabels
from streamforest.online.learning.window import Sample
from streamforest.online.stage import Part
from streamforest.records.values import Label
from streamforest.trees.tables import Floats

# The columns after a row's features: its time in half-lives, its label, and when that was given.
AGE, LABEL, LABELLED_AT = -3, -2, -1
N_OWN_COLUMNS = 3

_RARE_SHARE = 1 / 4  # Of the capacity, which the classes share equally on top of their own shares.
_LEAST_QUOTA = 16
_STALE_SHARE = 1 / 2  # New rows are sorted in at a review once they are this share of the capacity.
_MOST_LOG_COUNT = 50


class Labelled(NamedTuple):
    """What a head is fitted on."""

    X: Floats
    y: Floats
    weights: Floats  # Under which classes have their shares of the stream.
    window_counts: Floats  # How many rows of the detector's window each stands for.
    class_names: Mapping[float, Label]
    latest: Floats  # The rows that were labelled last, with all their columns.

    def with_negatives(self, X: Floats) -> "Labelled":
        """With the rows of the detector's window, taken not to be rare events."""
        counts = np.append(self.window_counts, np.ones(len(X)))
        y = np.append(self.y, np.full(len(X), NO))
        return self._replace(X=np.vstack([self.X, X]), y=y, weights=counts, window_counts=counts)


class LabelledWindow:
    """New rows wait apart, and which may enter changes only in `settle`. So when they are added makes no difference."""

    def __init__(self, capacity: int, n_features: int, n_behaviour_columns: int, *, has_classes: bool) -> None:
        n_columns = n_features + n_behaviour_columns
        self._n_features = n_features
        self._n_behaviour_columns = n_behaviour_columns
        self.capacity = capacity
        self.empty = Sample.empty(n_columns + N_OWN_COLUMNS, 0)
        self.latest = LatestLabels(n_columns + N_OWN_COLUMNS)
        self._has_classes = has_classes
        self._settled = self.empty
        self._new: list[Sample] = []
        self._n_new = 0
        self._cutoff = math.inf
        self._class_cutoffs: dict[float, float] = {}
        self._sizes: dict[float, int] = {}
        self._fresh: Counter[float] = Counter()  # Rows of each class since the last head.

    @property
    def size(self) -> int:
        return min(self._settled.size + self._n_new, self.capacity)

    def changed_share(self) -> float:
        """Of the class that has changed most since the last head."""
        return max((count / self._sizes.get(code, 1) for code, count in self._fresh.items()), default=0)

    def add(self, rows: Sample, *, may_replace: bool = False) -> None:
        """Of two rows with one hash, the one that was labelled later stays."""
        classes, places = np.unique(self._find_classes(rows), return_inverse=True)
        cutoffs = np.array([self._class_cutoffs.get(code, math.inf) for code in classes.tolist()])
        is_entering = rows.priorities < cutoffs[places]
        self._fresh.update(self._find_classes(rows)[is_entering].tolist())
        self.latest.add(rows.values)
        self._hold(rows if may_replace else rows.take(is_entering))

    def review(self) -> None:
        if self._n_new > _STALE_SHARE * self.capacity:
            self.settle()

    def settle(self) -> Sample:
        """Sort in the new rows, and give all in the order of their hashes."""
        if self._new:
            self._keep(self._select(Sample.join([self._settled, *self._new])))
            self._new = []
            self._n_new = 0
        return self._settled

    def gather(self, class_names: Mapping[float, Label], window_cutoff: float) -> Labelled:
        """For a new head, from which changes are then counted. `window_cutoff` is that of the detector's window."""
        rows = self.settle()
        self._fresh = Counter()
        classes, places = np.unique(self._find_classes(rows), return_inverse=True)
        class_cutoffs = np.array([self._class_cutoffs[code] for code in classes.tolist()])
        log_weights = rows.values[:, AGE] * math.log(2)
        log_chances = np.minimum(class_cutoffs[places] + log_weights, 0)  # That a row like this one was kept.
        weights = np.exp(np.minimum(self._cutoff + log_weights, 0) - log_chances)
        log_counts = np.minimum(window_cutoff + log_weights, 0) - log_chances
        window_counts = np.exp(np.minimum(log_counts, _MOST_LOG_COUNT))
        X = np.ascontiguousarray(rows.values[:, :AGE])
        return Labelled(X, rows.values[:, LABEL], weights, window_counts, dict(class_names), self.latest.take_all())

    def snapshot(self, partition: int) -> Part:
        new = Sample.join([self.empty, *self._new])
        return {
            "settled": self._settled.of_partition(partition)._asdict(),
            "new": new.of_partition(partition)._asdict(),
        }

    def absorb(self, part: Part, shift: float) -> None:
        """Add those of another window's rows that are news here."""
        known = set(_identify(Sample.join([self._settled, *self._new])))
        settled, new = (self._read_news(part[name], shift, known) for name in ("settled", "new"))
        self._fresh.update(self._find_classes(Sample.join([settled, new])).tolist())
        self._keep(self._select(Sample.join([self._settled, settled])))
        self._hold(new)

    def snapshot_shared(self) -> Part:
        return {"fresh": dict(self._fresh), "latest": self.latest.snapshot()}

    def restore_shared(self, part: Part) -> None:
        self._fresh = Counter({float(code): int(count) for code, count in part["fresh"].items()})
        if "latest" in part:  # Format 1 has none.
            self.latest.restore(part["latest"])

    def widen(self, stored: Floats, n_leading: int = 0) -> Floats:
        """Rows of format 1 lack the columns of behaviour. `n_leading` columns come before the features."""
        if stored.shape[1:] != (n_leading + self._n_features + N_OWN_COLUMNS,):
            return stored
        return np.hstack([add_unknown_behaviour(stored[:, :AGE], self._n_behaviour_columns), stored[:, AGE:]])

    def _read_news(self, stored: Part, shift: float, known: set[tuple[float, float]]) -> Sample:
        rows = self.empty.read_like(stored | {"values": self.widen(stored["values"])}).later_by(shift)
        rows = rows.take(np.flatnonzero([identity not in known for identity in _identify(rows)]))
        rows.values[:, AGE] += shift
        return rows

    def _hold(self, rows: Sample) -> None:
        if rows.size:
            self._new.append(rows)
            self._n_new += rows.size

    def _find_classes(self, rows: Sample) -> Floats:
        return rows.values[:, LABEL] if self._has_classes else np.zeros(rows.size)

    def _select(self, rows: Sample) -> Sample:
        """Each row once, with its latest label."""
        latest_first = np.argsort(rows.values[:, LABELLED_AT], kind="stable")[::-1]
        return rows.take(latest_first[np.unique(rows.hashes[latest_first], return_index=True)[1]])

    def _keep(self, rows: Sample) -> None:
        classes, places = np.unique(self._find_classes(rows), return_inverse=True)
        quota = max(_LEAST_QUOTA, int(_RARE_SHARE * self.capacity) // max(len(classes), 1))
        self._cutoff = _find_cutoff(rows.priorities, self.capacity)
        own_cutoffs = [_find_cutoff(rows.priorities[places == place], quota) for place in range(len(classes))]
        cutoffs = np.maximum(own_cutoffs, self._cutoff)
        is_kept = rows.priorities <= cutoffs[places]
        self._settled = rows.take(is_kept)
        self._class_cutoffs = dict(zip(classes.tolist(), cutoffs.tolist(), strict=True))
        self._sizes = dict(zip(classes.tolist(), np.bincount(places[is_kept]).tolist(), strict=True))


def _identify(rows: Sample) -> list[tuple[float, float]]:
    return list(zip(rows.hashes.tolist(), rows.values[:, LABELLED_AT].tolist(), strict=True))


def _find_cutoff(priorities: Floats, count: int) -> float:
    return float(np.partition(priorities, count - 1)[count - 1]) if len(priorities) >= count else math.inf
