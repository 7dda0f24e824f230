"""The classes that a job's labels name."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from streamforest.records.decode import Label

MAX_CLASSES = 100
_YES_NO = {"false": "0", "true": "1"}


class Classes:
    """Numbers classes as they appear. `true`, `1`, `1.0` and `"1"` are one class, published as it was first spelt."""

    def __init__(self) -> None:
        self.names: list[Label] = []
        self.ignored = 0  # Labels that came when there was no room for their class.
        self._codes: dict[str, int] = {}

    def encode(self, labels: Sequence[Label | float | None]) -> NDArray[np.float64]:
        """Each label's class, or NaN where there is none."""
        known = {label: self._code(label) for label in dict.fromkeys(labels)}
        codes = np.fromiter(map(known.__getitem__, labels), np.float64, len(labels))
        no_room = codes == MAX_CLASSES
        self.ignored += int(no_room.sum())
        return np.where(no_room, np.nan, codes)

    @property
    def yes(self) -> int | None:
        """The class that means yes (it may be yet to come), or None unless all labels are yes or no."""
        return self._codes.get("1", len(self.names)) if self._codes.keys() <= {"0", "1"} else None

    def _code(self, label: Label | float | None) -> float:
        if label is None or label != label or label == "":
            return math.nan
        name = int(label) if isinstance(label, float) else label
        key = _YES_NO.get(str(name).lower(), str(name))
        if key not in self._codes and len(self.names) < MAX_CLASSES:
            self._codes[key] = len(self.names)
            self.names.append(name)
        return self._codes.get(key, MAX_CLASSES)
