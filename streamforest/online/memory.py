"""What a job remembers of its stream: the window, and the quarantine where episodes await their verdict."""

import numpy as np
from numpy.typing import NDArray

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
        self._recent = np.empty((0, n_fields))

    def add(self, rows: Sample, scores: Floats, verdicts: Verdicts) -> None:
        is_free, is_flagged = verdicts.episodes == 0, scores >= FLAGGED
        waiting = (~is_free).nonzero()[0]
        is_free[waiting] = verdicts.look_up(verdicts.episodes[waiting]) == BRIEF
        is_entering = rows.priorities < self.window.cutoff
        entering = (is_free & is_entering).nonzero()[0]
        self.window.add(rows.take(entering))
        self.surprises += int(np.count_nonzero(is_flagged[entering]))
        self._remember(rows.values, (is_free & ~is_flagged).nonzero()[0][-_RECENT_ROWS:])

        if len(held := (~is_free & (is_entering | verdicts.is_sustained)).nonzero()[0]):
            self.quarantine.add(rows.take(held).with_column(verdicts.episodes[held]))
        if self.quarantine.size and np.count_nonzero(verdicts.verdicts):
            self._settle(verdicts)

    def snapshot(self) -> tuple[Sample, Floats]:
        """The window, and the latest rows that looked normal."""
        self.surprises = 0
        return self.window.snapshot(), self._recent

    def _settle(self, verdicts: Verdicts) -> None:
        found = verdicts.look_up(self.quarantine.rows.values[:, -1])
        settled, found = self.quarantine.remove(found != GOES_ON).split_column()[0], found[found != GOES_ON]
        self.window.add(settled.take(found == BRIEF))
        promoted = settled.take(found == NEW_NORMAL)
        if promoted.size and self._promotes:
            # After a long history few of these rows would enter by their own weight, and they would stay unusual.
            last = np.sort(promoted.priorities)[: self.window.capacity // 4][-1]
            boost = max(0.0, last - self.window.cutoff + 0.5)
            self.window.add(promoted._replace(priorities=promoted.priorities - boost))
            self.surprises += promoted.size

    def _remember(self, values: Floats, rows: NDArray[np.intp]) -> None:
        latest, room = values.take(rows, axis=0), _RECENT_ROWS - len(rows)
        self._recent = np.concatenate([self._recent[-room:], latest]) if room else latest
