"""Noticing fields that no record holds. A misspelt name would otherwise just be a value that is always missing."""

import logging

import numpy as np

from streamforest.records.schema import is_absent
from streamforest.trees.tables import Floats

_PATIENCE_ROWS = 1_000
_NAMES_SHOWN = 5

log = logging.getLogger(__name__)


class AbsentFields:
    def __init__(self, names: list[str]) -> None:
        self._names, self._unseen, self._n_rows = names, np.arange(len(names)), 0

    def observe(self, numbers: Floats) -> None:
        if not len(self._unseen):
            return
        self._unseen = self._unseen[is_absent(numbers[:, self._unseen]).all(axis=0)]
        self._n_rows += len(numbers)
        if len(self._unseen) and self._n_rows >= _PATIENCE_ROWS:
            names = ", ".join(repr(self._names[column]) for column in self._unseen[:_NAMES_SHOWN])
            more = " and others" * (len(self._unseen) > _NAMES_SHOWN)
            log.warning("none of the first %d records has %s%s: check the job's spelling", self._n_rows, names, more)
            self._unseen = self._unseen[:0]
