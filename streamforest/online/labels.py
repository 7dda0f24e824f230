"""Labels as numbers that mean the same in every replica."""

import math
import zlib
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from streamforest.job import Task
from streamforest.records.values import Label, as_text
from streamforest.trees.tables import Floats

MAX_CLASSES = 100
YES, NO = 1.0, 0.0
_YES_NO = {"1": YES, "true": YES, "0": NO, "false": NO}
_LARGEST = 1e150


class Codes:
    """A class is YES, NO, or a hash of its text. `true`, `1`, `1.0` and `"1"` are one, published as first spelt."""

    def __init__(self, task: Task) -> None:
        self.names: dict[float, Label] = {}
        self.ignored = 0  # Labels that do not fit the task, or came when there was no room for their class.
        self._task = task

    def encode(self, labels: Sequence[Any]) -> Floats:
        """NaN where there is no label."""
        known = {label: self._code(label) for label in dict.fromkeys(labels)}
        codes = np.fromiter(map(known.__getitem__, labels), np.float64, len(labels))
        self.ignored += int(np.isinf(codes).sum())
        return np.where(np.isinf(codes), np.nan, codes)

    def _code(self, label: Any) -> float:
        if (text := as_text(label)) is None:
            return math.nan
        if self._task == "regression":
            with suppress(ValueError, OverflowError):
                return number if abs(number := float(label)) < _LARGEST else math.inf
            return math.inf
        text = text.encode(errors="replace").decode()
        code = _YES_NO.get(text.lower(), 2.0 + zlib.crc32(text.encode()))
        if code > YES and (self._task == "rare" or (code not in self.names and len(self.names) >= MAX_CLASSES)):
            return math.inf
        self.names.setdefault(
            code, text if isinstance(label, str) else int(label) if isinstance(label, float) else label
        )
        return code
