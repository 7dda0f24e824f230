"""Joining late labels to the features that their records had when they were scored."""

import math
from collections.abc import Callable
from itertools import islice, repeat

import numpy as np
from numpy.typing import NDArray

from streamforest.job import Labels
from streamforest.online.labelled import LABEL, LABELLED_AT, N_EXTRA, LabelledWindow
from streamforest.online.labels import NO
from streamforest.online.memory import FLAGGED
from streamforest.online.quality import LiveQuality
from streamforest.online.window import Sample, as_priorities
from streamforest.trees.tables import Floats

# The columns of a remembered record. Those of a labelled row follow.
KEY, PRIORITY, PARTITION, _CLAIM, _TIME, _GUESS, _IS_TAUGHT = range(7)
_FIRST = 7
_FLAGGED_WEIGHT = 1_000
_SWEEPS = 64  # Within the age at which something happens to a record.


class Join:
    """Past `max_records`, what is remembered is a sample. That does not bias the head, since no label decides it."""

    def __init__(self, settings: Labels, n_columns: int, labelled: LabelledWindow, quality: LiveQuality) -> None:
        self.matched = self.expired = 0
        self.early: dict[float, tuple[float, float, float]] = {}  # By key: the label, its time, and the stream's then.
        self._settings, self._labelled, self._quality = settings, labelled, quality
        self._trimmed_past = settings.max_records * 5 // 4
        self._table = np.zeros((self._trimmed_past + 8_192, _FIRST + n_columns + N_EXTRA))
        self._places: dict[float, int] = {}
        self._size, self._cutoff, self._swept_at, self._now = 0, math.inf, -math.inf, math.nan

    @property
    def records(self) -> Floats:
        return self._table[: self._size]

    def replace(self, records: Floats) -> None:
        if len(records) > self._trimmed_past:
            self._cutoff = float(
                np.partition(records[:, _CLAIM], self._settings.max_records)[self._settings.max_records]
            )
            records = records[records[:, _CLAIM] < self._cutoff]
        self._size = len(records)
        self._table[: self._size] = records
        self._places = dict(zip(records[:, KEY].tolist(), range(self._size), strict=True))

    def remember(self, rows: Sample, keys: Floats, times: Floats, scores: Floats, guesses: Floats) -> None:
        """`rows` are labelled rows, with NaN for a label where there is none yet."""
        claims = as_priorities(keys) - math.log(_FLAGGED_WEIGHT) * (scores >= FLAGGED)
        is_awaited = np.fromiter(map(self.early.__contains__, keys.tolist()), bool, len(keys)) if self.early else False
        kept = np.flatnonzero((claims < self._cutoff) | is_awaited)
        own = keys, rows.priorities, rows.partitions, claims, times, guesses, np.zeros(len(keys))
        self._table[self._size : self._size + len(kept)] = np.column_stack(
            [*(column[kept] for column in own), rows.values[kept]]
        )
        self._places.update(zip(keys[kept].tolist(), range(self._size, self._size + len(kept)), strict=True))
        self._size += len(kept)
        if len(awaited := np.unique(keys[is_awaited]) if self.early else ()):
            labels, given_at, _ = np.transpose([self.early.pop(key) for key in awaited])
            self.match(np.array(awaited), labels, given_at)
        if self._size > self._trimmed_past:
            self.replace(self.records)

    def match(
        self, keys: Floats, labels: Floats, given_at: Floats, adopt: Callable[[int], bool] = lambda _: False
    ) -> None:
        """`adopt` is offered the place of each label whose record is not remembered, and says whether it took it."""
        places = np.fromiter(map(self._places.get, keys.tolist(), repeat(-1)), np.intp, len(keys))
        order = np.argsort(given_at, kind="stable")
        found, table = order[places[order] >= 0], self._table
        found = found[~(table[places[found], LABELLED_AT] > given_at[found])]
        is_first = np.isnan(table[places[found], LABEL])
        table[places[found], LABEL], table[places[found], LABELLED_AT] = labels[found], given_at[found]
        self._quality.add(labels[found[is_first]], table[places[found[is_first]], _GUESS])
        # With positives only, a positive waits as long as a negative, or recent would come to mean positive.
        self._teach(places[found][(table[places[found], _IS_TAUGHT] > 0) | (self._settings.negative_after is None)])
        unknown = order[places[order] < 0]
        missed = [
            index
            for index in unknown[~self._relabel(keys[unknown], labels[unknown], given_at[unknown])].tolist()
            if not adopt(index)
        ]
        self.matched += len(keys) - len(missed)
        for index in missed:
            if (key := float(keys[index])) not in self.early or self.early[key][1] <= given_at[index]:
                self.early[key] = float(labels[index]), float(given_at[index]), self._now
        self._expire(list(islice(self.early, max(0, len(self.early) - self._settings.max_records // 2))))

    def advance(self, now: float) -> None:
        """Let records and labels grow old. `now` is the stream's time."""
        wait, max_age, self._now = self._settings.negative_after, self._settings.max_age, now
        if abs(now - self._swept_at) < min(wait or math.inf, max_age) / _SWEEPS:
            return
        self._swept_at, records = now, self.records
        if wait:
            ripe = np.flatnonzero((records[:, _TIME] <= now - wait) & (records[:, _IS_TAUGHT] == 0))
            unlabelled = ripe[np.isnan(records[ripe, LABEL])]
            records[unlabelled, LABEL] = NO
            self._quality.add(records[unlabelled, LABEL], records[unlabelled, _GUESS])
            self._teach(ripe)
        if (is_old := records[:, _TIME] < now - max(max_age, wait or 0)).any():
            self.replace(records[~is_old])
            self._cutoff += math.log(self._settings.max_records / max(self._size, 1)) / 2
        self.early = {key: (*entry[:2], now) if math.isnan(entry[2]) else entry for key, entry in self.early.items()}
        self._expire([key for key, entry in self.early.items() if entry[2] < now - max_age])

    def _teach(self, places: NDArray[np.intp]) -> None:
        if len(places):
            self._table[places, _IS_TAUGHT] = 1
            rows = self._table[places]
            sample = Sample(rows[:, _FIRST:], rows[:, KEY], rows[:, PRIORITY], rows[:, PARTITION].astype(np.int32))
            self._labelled.add(sample, may_replace=True)

    def _relabel(self, keys: Floats, labels: Floats, given_at: Floats) -> NDArray[np.bool_]:
        """A forgotten record may still be in the labelled window. Gives which were."""
        if not len(keys) or not (rows := self._labelled.rows).size:
            return np.zeros(len(keys), bool)
        places = np.minimum(np.searchsorted(rows.hashes, keys), rows.size - 1)
        is_there: NDArray[np.bool_] = rows.hashes[places] == keys
        changed = rows.take(places[is_there])
        changed.values[:, LABEL], changed.values[:, LABELLED_AT] = labels[is_there], given_at[is_there]
        self._labelled.add(changed, may_replace=True)
        return is_there

    def _expire(self, keys: list[float]) -> None:
        self.expired += len(keys)
        for key in keys:
            del self.early[key]
