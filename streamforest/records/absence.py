"""Telling a field that a record lacks from one that is null. Outside this package both are a plain NaN."""

import logging

import numpy as np
from numpy.typing import NDArray

from streamforest.jit import kernel_in_place
from streamforest.records.layout import Layout
from streamforest.trees.tables import Floats

# NaNs that arithmetic never gives.
_ABSENT_BITS = np.uint64(0x7FF8_0000_AB5E_0000)
ABSENT = float(_ABSENT_BITS.view(np.float64))
# For something else in place of a number. It goes no further than `FieldReader`.
UNREADABLE = float((_ABSENT_BITS + np.uint64(1)).view(np.float64))
# For a value that the scanner leaves to a slower reader. It goes no further than `DocumentReader`.
UNPARSED = float((_ABSENT_BITS + np.uint64(2)).view(np.float64))

_ROWS_BEFORE_WARNING = 1_000  # Enough that a field which only some records have will have been seen.
_MIXED_ROWS_BEFORE_WARNING = 20_000  # The same where each kind of record gives its own fields.
_NAMES_SHOWN = 5
_NO_PLACES = np.empty(0, np.intp)

log = logging.getLogger(__name__)


def is_absent(numbers: Floats) -> NDArray[np.bool_]:
    absent: NDArray[np.bool_] = numbers.view(np.uint64) == _ABSENT_BITS
    return absent


def has_mark(numbers: Floats, mark: float) -> NDArray[np.bool_]:
    marked: NDArray[np.bool_] = numbers.view(np.uint64) == np.float64(mark).view(np.uint64)
    return marked


def find_marked(numbers: Floats, mark: float) -> NDArray[np.intp]:
    """Their places in the flattened table."""
    return np.flatnonzero(has_mark(numbers, mark)) if _count_marked(numbers.ravel(), mark) else _NO_PLACES


@kernel_in_place
def _count_marked(cells: Floats, mark: float) -> int:
    """Most often there is none, which SIMD tells quickly."""
    bits = np.float64(mark).view(np.uint64)
    count = 0
    for place in range(len(cells)):
        count += np.float64(cells[place]).view(np.uint64) == bits
    return count


def take_unreadable(numbers: Floats) -> NDArray[np.bool_] | None:
    """Where they are UNREADABLE, if anywhere. Those become ABSENT."""
    if not len(find_marked(numbers, UNREADABLE)):
        return None
    is_unreadable = has_mark(numbers, UNREADABLE)
    numbers[is_unreadable] = ABSENT
    return is_unreadable


def find_empty_records(numbers: Floats) -> NDArray[np.intp]:
    """The rows that lack every field."""
    empty = np.empty(len(numbers), np.intp)
    return empty[: _find_empty_records(np.ascontiguousarray(numbers).view(np.uint64), empty)]


@kernel_in_place
def _find_empty_records(cells: NDArray[np.uint64], empty: NDArray[np.intp]) -> int:
    count = 0
    for row in range(len(cells)):
        column = 0
        while column < cells.shape[1] and cells[row, column] == _ABSENT_BITS:
            column += 1
        empty[count] = row
        count += column == cells.shape[1]
    return count


def remove_marks(numbers: Floats) -> Floats:
    """With every NaN the same, whether its field was absent or its bits were a producer's choice. May work in place."""
    numbers = np.ascontiguousarray(numbers)
    _remove_marks(numbers.ravel())
    return numbers


@kernel_in_place
def _remove_marks(cells: Floats) -> None:
    for place in range(len(cells)):
        cells[place] = np.nan if np.isnan(cells[place]) else cells[place]


class AbsentFields:
    """Warns once of fields that no record holds. A misspelt name would otherwise just be always missing."""

    def __init__(self, layout: Layout, *, has_kinds: bool) -> None:
        self._names = layout.names
        # It is no mistake if nothing has happened yet that a field counts. And no record holds a function's result.
        self._unseen = np.flatnonzero([not ((field.take and field.where) or field.of) for field in layout.fields])
        self._patience = _MIXED_ROWS_BEFORE_WARNING if has_kinds else _ROWS_BEFORE_WARNING
        self._n_rows = 0

    def observe(self, numbers: Floats) -> None:
        if not len(self._unseen):
            return
        self._unseen = self._unseen[is_absent(numbers[:, self._unseen]).all(axis=0)]
        self._n_rows += len(numbers)
        if len(self._unseen) and self._n_rows >= self._patience:
            names = ", ".join(repr(self._names[column]) for column in self._unseen[:_NAMES_SHOWN])
            more = " and others" if len(self._unseen) > _NAMES_SHOWN else ""
            log.warning("none of the first %d records has %s%s: check the job's spelling", self._n_rows, names, more)
            self._unseen = self._unseen[:0]
