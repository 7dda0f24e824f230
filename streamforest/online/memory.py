"""What a job remembers of its stream: the window, and the quarantine where episodes await their verdict."""

import numpy as np

from streamforest.online.episodes import BRIEF, GOES_ON, NEW_NORMAL, Verdicts
from streamforest.online.window import Sample, Window
from streamforest.trees.tables import Floats

FLAGGED = 3.0  # For learning. It is not the job's threshold, so that changing that changes no model.
_RECENT_ROWS = 1_024


class Memory:
    def __init__(self, capacity: int, n_fields: int, *, promotes: bool) -> None:
        self._promotes = promotes  # Where entities have baselines, those learn a new normal instead.
        self.window = Window(capacity, n_fields)
        self.quarantine = Window(capacity, n_fields + 1)  # The last column is the episode.
        self.surprises = 0  # Flagged rows that have entered the window since the last snapshot.
        self._recent = np.empty((_RECENT_ROWS, n_fields))
        self._n_recent = 0

    def add(self, rows: Sample, scores: Floats, verdicts: Verdicts) -> None:
        has_ended = verdicts.verdicts != GOES_ON
        is_free = verdicts.episodes == 0
        if has_ended.any():
            is_free |= np.isin(verdicts.episodes, verdicts.of_kind(BRIEF))
        is_entering = rows.priorities < self.window.cutoff
        self.window.add(rows.take(np.flatnonzero(is_free & is_entering)))
        self.surprises += int(np.count_nonzero(is_free & is_entering & (scores >= FLAGGED)))
        self._remember(rows.values[np.flatnonzero(is_free & ~(scores >= FLAGGED))[-_RECENT_ROWS:]])

        if len(held := np.flatnonzero(~is_free & (is_entering | verdicts.is_sustained))):
            self.quarantine.add(rows.take(held).with_column(verdicts.episodes[held]))
        if has_ended.any():
            self._settle(verdicts, verdicts.episodes[has_ended])

    def snapshot(self) -> tuple[Sample, Floats]:
        """The window, and the latest rows that looked normal."""
        self.surprises = 0
        return self.window.snapshot(), self._recent[: self._n_recent].copy()

    def _settle(self, verdicts: Verdicts, ended: Floats) -> None:
        settled, episodes = self.quarantine.remove(np.isin(self.quarantine.rows.values[:, -1], ended)).split_column()
        self.window.add(settled.take(np.isin(episodes, verdicts.of_kind(BRIEF))))
        promoted = settled.take(np.isin(episodes, verdicts.of_kind(NEW_NORMAL)))
        if promoted.size and self._promotes:
            # After a long history few of these rows would enter by their own weight, and they would stay unusual.
            last = np.sort(promoted.priorities)[: self.window.capacity // 4][-1]
            boost = max(0.0, last - self.window.cutoff + 0.5)
            self.window.add(promoted._replace(priorities=promoted.priorities - boost))
            self.surprises += promoted.size

    def _remember(self, values: Floats) -> None:
        self._recent[(self._n_recent + np.arange(len(values))) % _RECENT_ROWS] = values
        self._n_recent += len(values)
