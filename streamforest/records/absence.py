"""Telling a field that a record lacks from one that is null. Outside this package both are a plain NaN."""

import logging

import numpy as np
from numpy.typing import NDArray

from streamforest.records.layout import Layout
from streamforest.trees.tables import Floats

# A NaN that arithmetic never gives. As a field's default, it lets records be decoded straight into floats.
_ABSENT_BITS = np.uint64(0x7FF8_0000_AB5E_0000)
ABSENT = float(_ABSENT_BITS.view(np.float64))
# Another, for something else in place of a number. It goes no further than `FieldReader`.
_UNREADABLE_BITS = _ABSENT_BITS + np.uint64(1)
UNREADABLE = float(_UNREADABLE_BITS.view(np.float64))

_ROWS_BEFORE_WARNING = 1_000  # Enough that a field which only some records have will have been seen.
_MIXED_ROWS_BEFORE_WARNING = 20_000  # The same where each kind of record gives its own fields.
_NAMES_SHOWN = 5

log = logging.getLogger(__name__)


def is_absent(numbers: Floats) -> NDArray[np.bool_]:
    absent: NDArray[np.bool_] = numbers.view(np.uint64) == _ABSENT_BITS
    return absent


def take_unreadable(numbers: Floats) -> NDArray[np.bool_] | None:
    """Where they are UNREADABLE, if anywhere. Those become ABSENT."""
    is_unreadable: NDArray[np.bool_] = numbers.view(np.uint64) == _UNREADABLE_BITS
    if not is_unreadable.any():
        return None
    numbers[is_unreadable] = ABSENT
    return is_unreadable


def find_empty_records(numbers: Floats) -> NDArray[np.intp]:
    """The rows that lack every field."""
    empty = np.flatnonzero(is_absent(numbers[:, 0]))
    for column in range(1, numbers.shape[1]):
        if not len(empty):
            break
        empty = empty[is_absent(numbers[:, column].take(empty))]
    return empty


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
