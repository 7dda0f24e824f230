"""Why some of a batch's records cannot be read."""

import re
from collections.abc import Iterable
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamforest.records.batch import Batch, DeadLetter

NOT_UTF8 = "the record's text is not UTF-8"


class Faults:
    """A place counts the batch's records, tombstones aside. A record keeps the first reason that it is given."""

    def __init__(self) -> None:
        self.reasons: dict[int, str] = {}  # By place.

    def add(self, places: Iterable[int], reason: str) -> None:
        for place in places:
            self.reasons.setdefault(place, reason)

    def add_where(self, is_faulty: NDArray[np.bool_], reason: str) -> None:
        self.add(is_faulty.nonzero()[0].tolist(), reason)

    def take(self, places: NDArray[np.intp]) -> "Faults":
        """`places` rise, and include every faulty one."""
        taken = Faults()
        new_places = np.searchsorted(places, list(self.reasons)).tolist()
        taken.reasons = dict(zip(new_places, self.reasons.values(), strict=True))
        return taken

    def find_good(self, n_records: int, places: NDArray[np.intp] | None) -> NDArray[np.intp] | slice:
        """Which of `places`, or else of all records, have no fault."""
        if not self.reasons:
            return slice(None)
        is_good = np.ones(n_records, np.bool_)
        is_good[list(self.reasons)] = False
        return np.flatnonzero(is_good if places is None else is_good[places])

    def drop_from_array(self, column: NDArray[Any]) -> NDArray[Any]:
        return np.delete(column, list(self.reasons), axis=0) if self.reasons else column

    def drop_from_list(self, column: list[Any]) -> list[Any]:
        if not self.reasons:
            return column
        kept = self.drop_from_array(np.arange(len(column)))
        return list(map(column.__getitem__, kept.tolist()))

    def make_dead_letters(self, batch: Batch, rows: NDArray[np.intp], *, has_headers: bool = False) -> list[DeadLetter]:
        """`rows` gives each place's message. One that holds several bad records is one letter."""
        letters = []
        last_row = -1
        for place in sorted(self.reasons):
            row = rows[place]
            if row == last_row:
                continue
            last_row = row
            letter = DeadLetter(
                batch.topic,
                int(batch.partitions[row]),
                int(batch.offsets[row]),
                batch.keys.item(row),
                batch.values.item(row) or b"",
                self.reasons[place],
                batch.headers.item(row) if has_headers and batch.headers else None,
            )
            letters.append(letter)
        return letters


def describe_error(error: Exception, format_name: str) -> str:
    """A dead letter's reason, which quotes no value."""
    if isinstance(error, UnicodeError):
        return NOT_UTF8
    if isinstance(error, RecursionError):
        return "the record is nested too deeply"
    if isinstance(error, msgspec.ValidationError):
        problem, _, place = str(error).partition(" - at ")
        problem = re.sub(r"Expected `[^`]*float \| null`", "expected a number", problem).replace("`", "")
        path = place.rpartition("$")[2].strip(".`")
        return f"wrong type in {path or 'the record'}: {problem[0].lower()}{problem[1:]}"
    cause = error if isinstance(error, msgspec.DecodeError | ValueError) else type(error).__name__
    return f"not valid {format_name}: {cause}"
