"""Joining late labels to the features that their rows had when they were scored."""

import math
from itertools import islice, repeat
from typing import NamedTuple

import numpy as np

from streamforest.job import Labels
from streamforest.online.labels.codes import NO
from streamforest.online.labels.quality import LiveQuality
from streamforest.online.labels.queue import LateLabels
from streamforest.online.labels.window import AGE, LABEL, LABELLED_AT, LabelledWindow
from streamforest.online.learning.window import Sample, as_priorities
from streamforest.online.rows import Bools, Indices
from streamforest.online.stage import Part
from streamforest.online.step import LONGEST_STEP
from streamforest.trees.tables import Floats

# The columns of a remembered row. Those of a labelled row follow.
_KEY, _PRIORITY, _PARTITION, _CLAIM, _TIME, _GUESS, _IS_TAUGHT = range(7)
_N_OWN_COLUMNS = 7

_FLAGGED_WEIGHT = 1_000  # Flagged rows are the ones that people label.
_SLACK = 1.25  # How far past `max_records` the table may grow before it is trimmed, which rebuilds its index.
_SWEEPS = 64  # Within the age at which something happens to a row.


class EarlyLabel(NamedTuple):
    """One whose row has not been seen."""

    code: float
    given_at: float
    waiting_since: float  # By the stream's clock, but not before it was given: a backlog has yet to get there.


class Join:
    """Past `max_records`, what is remembered is a sample. That does not bias the head, since no label decides it."""

    def __init__(self, settings: Labels, labelled: LabelledWindow, quality: LiveQuality) -> None:
        self.matched = 0
        self.expired = 0
        self.early: dict[float, EarlyLabel] = {}  # By key, the first to come first.
        self._settings = settings
        self._labelled = labelled
        self._quality = quality
        self._most_rows = int(_SLACK * settings.max_records)
        width = _N_OWN_COLUMNS + labelled.empty.values.shape[1]
        self._table = np.zeros((self._most_rows + 2 * LONGEST_STEP, width))
        self._size = 0
        self._places: dict[float, int] = {}  # By key.
        self._cutoff = math.inf  # Only rows with a lower claim are remembered.
        self._swept_at = -math.inf

    @property
    def rows(self) -> Floats:
        return self._table[: self._size]

    def remember(self, rows: Sample, keys: Floats, times: Floats, is_flagged: Bools, guesses: Floats) -> None:
        """`rows` are labelled rows that have NaN for a label."""
        claims = as_priorities(keys) - math.log(_FLAGGED_WEIGHT) * is_flagged
        awaited = self._find_awaited(keys)
        is_kept = claims < self._cutoff
        is_kept[awaited] = True
        kept = np.flatnonzero(is_kept)
        own = keys, rows.priorities, rows.partitions, claims, times, guesses, np.zeros(len(keys))
        first = self._size
        self._size += len(kept)
        self.rows[first:] = np.column_stack([*(column[kept] for column in own), rows.values[kept]])
        self._places.update(zip(keys[kept].tolist(), range(first, self._size), strict=True))
        if len(awaited):
            codes, given_at, _ = np.transpose([self.early.pop(key) for key in keys[awaited].tolist()])
            self._label(first + np.searchsorted(kept, awaited), codes, given_at)

    def match(self, labels: LateLabels) -> LateLabels:
        """They must be in order of time. Gives those whose rows are not known."""
        places = np.fromiter(map(self._places.get, labels.keys.tolist(), repeat(-1)), np.intp, labels.size)
        is_known = places >= 0
        self._label(places[is_known], labels.codes[is_known], labels.given_at[is_known])
        unknown = labels.take(~is_known)
        return unknown.take(~self._relabel(unknown))

    def keep_early(self, labels: LateLabels, now: float) -> None:
        for key, code, given_at in zip(
            labels.keys.tolist(), labels.codes.tolist(), labels.given_at.tolist(), strict=True
        ):
            if key not in self.early or self.early[key].given_at <= given_at:
                self.early[key] = EarlyLabel(code, given_at, max(now, given_at))
        surplus = len(self.early) - self._settings.max_records // 2
        self._expire(list(islice(self.early, max(surplus, 0))))

    def review(self, now: float) -> None:
        """Keep to the limits, and let rows and labels grow old. `now` is the stream's time."""
        if self._size > self._most_rows:
            self._replace(self.rows, self._most_rows)
        wait = self._settings.negative_after
        max_age = self._settings.max_age
        if abs(now - self._swept_at) < min(wait or math.inf, max_age) / _SWEEPS:
            return
        self._swept_at = now
        if wait:
            self._teach_ripe(now - wait)
        is_old = self.rows[:, _TIME] < now - max(max_age, wait or 0)
        if is_old.any():
            self._replace(self.rows[~is_old], self._most_rows)
            self._cutoff += math.log(self._settings.max_records / max(self._size, 1)) / 2  # There is room for more.
        self._expire([key for key, label in self.early.items() if label.waiting_since < now - max_age])

    def snapshot(self, partition: int) -> Floats:
        return self.rows.compress(self.rows[:, _PARTITION] == partition, axis=0)

    def restore(self, rows: Floats, shift: float) -> None:
        rows = self._labelled.widen(rows, _N_OWN_COLUMNS)
        rows[:, _PRIORITY] -= shift * math.log(2)
        rows[:, AGE] += shift
        # As many as a table has just before a review are kept, so that a restart changes nothing.
        self._replace(np.vstack([self.rows, rows]), self._most_rows + LONGEST_STEP)

    def drop(self, partition: int) -> None:
        self._replace(self.rows[self.rows[:, _PARTITION] != partition], self._most_rows)

    def snapshot_shared(self) -> Part:
        early = np.column_stack(
            [list(self.early), np.reshape(list(self.early.values()), (-1, len(EarlyLabel._fields)))]
        )
        return {"early": early, "cutoff": self._cutoff, "swept_at": self._swept_at}

    def restore_shared(self, part: Part) -> None:
        self._cutoff = float(part["cutoff"])
        self._swept_at = float(part["swept_at"])
        self.merge_shared(part)

    def merge_shared(self, part: Part) -> None:
        self.early.update({key: EarlyLabel(*label) for key, *label in part["early"].tolist()})

    def _find_awaited(self, keys: Floats) -> Indices:
        """The first row with each key that an early label has."""
        if not self.early:
            return np.empty(0, np.intp)
        awaited = np.flatnonzero(np.fromiter(map(self.early.__contains__, keys.tolist()), bool, len(keys)))
        return np.sort(awaited[np.unique(keys[awaited], return_index=True)[1]])

    def _replace(self, rows: Floats, most_rows: int) -> None:
        if len(rows) > most_rows:
            self._cutoff = float(np.partition(rows[:, _CLAIM], self._settings.max_records)[self._settings.max_records])
            rows = rows[rows[:, _CLAIM] < self._cutoff]
        self._size = len(rows)
        self._table[: self._size] = rows
        self._places = dict(zip(rows[:, _KEY].tolist(), range(self._size), strict=True))

    def _label(self, places: Indices, codes: Floats, given_at: Floats) -> None:
        table = self._table
        self.matched += len(places)
        is_latest = ~(table[places, LABELLED_AT] > given_at)
        places = places[is_latest]
        is_first = np.isnan(table[places, LABEL])
        self._quality.add(codes[is_latest][is_first], table[places[is_first], _GUESS])
        table[places, LABEL] = codes[is_latest]
        table[places, LABELLED_AT] = given_at[is_latest]
        # With positives only, a positive waits as long as a negative, or recent would come to mean positive.
        self._learn_from_peer(places[table[places, _IS_TAUGHT] > 0] if self._settings.negative_after else places)

    def _teach_ripe(self, before: float) -> None:
        """Rows that have waited long enough for a label are negative without one."""
        rows = self.rows
        ripe = np.flatnonzero((rows[:, _TIME] <= before) & (rows[:, _IS_TAUGHT] == 0))
        ripe = ripe[np.lexsort((rows[ripe, _KEY], rows[ripe, _TIME]))]  # A restart may change the table's order.
        unlabelled = ripe[np.isnan(rows[ripe, LABEL])]
        rows[unlabelled, LABEL] = NO
        self._quality.add(rows[unlabelled, LABEL], rows[unlabelled, _GUESS])
        self._learn_from_peer(ripe)

    def _learn_from_peer(self, places: Indices) -> None:
        if len(places):
            self._table[places, _IS_TAUGHT] = 1
            rows = self._table[places]
            no_mask = np.empty((len(rows), 0), np.bool_)
            partitions = rows[:, _PARTITION].astype(np.int32)
            sample = Sample(rows[:, _N_OWN_COLUMNS:], no_mask, rows[:, _KEY], rows[:, _PRIORITY], partitions)
            self._labelled.add(sample, may_replace=True)

    def _relabel(self, labels: LateLabels) -> Bools:
        """A forgotten row may still be in the labelled window. Gives which were."""
        if not labels.size or not self._labelled.size:
            return np.zeros(labels.size, np.bool_)
        rows = self._labelled.settle()
        places = np.minimum(np.searchsorted(rows.hashes, labels.keys), rows.size - 1)
        is_there: Bools = rows.hashes[places] == labels.keys
        changed = rows.take(places[is_there])
        changed.values[:, LABEL] = labels.codes[is_there]
        changed.values[:, LABELLED_AT] = labels.given_at[is_there]
        self._labelled.add(changed, may_replace=True)
        self.matched += changed.size
        return is_there

    def _expire(self, keys: list[float]) -> None:
        self.expired += len(keys)
        for key in keys:
            del self.early[key]
