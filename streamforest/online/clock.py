"""The stream's own time, which a few wrong timestamps cannot move."""

import numpy as np
from numpy.typing import NDArray

_RECENT = 255


class Clock:
    """Event time in seconds. Where records have no time, each one counts as a second."""

    def __init__(self) -> None:
        self.watermark = 0.0  # The median of the latest records' times.
        self._recent = np.empty(0)

    def advance(self, count: int, timestamps: NDArray[np.int64] | None, now: float | None) -> NDArray[np.float64]:
        """The times of the next `count` records, none later than the watermark. `timestamps` are in milliseconds."""
        if timestamps is None:
            self.watermark += count
            return np.arange(self.watermark - count, self.watermark) + 1
        unknown = self.watermark if now is None else now
        times = np.minimum(np.where(timestamps < 0, unknown, timestamps / 1000), np.inf if now is None else now)
        self._recent = np.concatenate([self._recent, times[-_RECENT:]])[-_RECENT:]
        middle = (len(self._recent) - 1) // 2
        self.watermark = float(np.partition(self._recent, middle)[middle])
        clamped: NDArray[np.float64] = np.minimum(times, self.watermark)
        return clamped
