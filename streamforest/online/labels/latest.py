"""The latest labelled rows. The labelled window is a sample, which in a fast stream holds few of them."""

import numpy as np

from streamforest.errors import ModelError
from streamforest.online.stage import Part
from streamforest.trees.tables import Floats

LATEST_LABELS = 1_024
# New labels between two checks of the head's leaves: few after an update, and more while there is no need of one.
_LEAST_WAIT = 128
_MOST_WAIT = 256


class LatestLabels:
    """It also says when they are next worth a look."""

    def __init__(self, width: int) -> None:
        self.rows = np.empty((0, width))  # As the labelled window has them, the oldest first.
        self._n_unused = 0  # The last of them, which no leaf has learnt.
        self._wait = _LEAST_WAIT
        # Since the last check.
        self._n_labels = 0
        self._n_records = 0
        self._records_per_label = 1.0  # Before it.

    @property
    def unused(self) -> Floats:
        return self.rows[len(self.rows) - self._n_unused :]

    @property
    def is_due(self) -> bool:
        return self._n_labels >= self._wait

    def add(self, rows: Floats) -> None:
        self.rows = np.vstack([self.rows, rows[-LATEST_LABELS:]])[-LATEST_LABELS:]
        self._n_unused = min(self._n_unused + len(rows), LATEST_LABELS)
        self._n_labels += len(rows)

    def count_records(self, count: int) -> None:
        self._n_records += count

    def take_all(self) -> Floats:
        """For a new head."""
        self.note_check(is_used=True)
        return self.rows

    def note_check(self, *, is_used: bool) -> None:
        self._records_per_label = self._n_records / max(self._n_labels, 1)
        self._n_labels = 0
        self._n_records = 0
        self._n_unused = 0 if is_used else self._n_unused
        self._wait = _LEAST_WAIT if is_used else min(2 * self._wait, _MOST_WAIT)

    def estimate_wait(self) -> int:
        """In records, for as many labels as a check needs."""
        is_late = self._n_records >= self._wait * self._records_per_label
        records_per_label = self._n_records / max(self._n_labels, 1) if is_late else self._records_per_label
        return round(self._wait * max(records_per_label, 1))

    def snapshot(self) -> Part:
        counts = [self._n_unused, self._wait, self._n_labels, self._n_records]
        return {"rows": self.rows, "counts": counts, "records_per_label": self._records_per_label}

    def restore(self, part: Part) -> None:
        rows = part["rows"]
        n_unused, wait, n_labels, n_records = map(int, part["counts"])
        records_per_label = float(part["records_per_label"])
        is_shaped = rows.shape[1:] == self.rows.shape[1:] and rows.dtype == self.rows.dtype
        if not (is_shaped and 0 <= n_unused <= len(rows) and wait > 0 and np.isfinite(records_per_label)):
            raise ModelError("the stored labels do not fit the job")
        self.rows = rows
        self._n_unused = n_unused
        self._wait = wait
        self._n_labels = n_labels
        self._n_records = n_records
        self._records_per_label = records_per_label
