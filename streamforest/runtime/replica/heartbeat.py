"""Telling whether the input is being regrouped as it comes, by whichever replica does that."""

import math
import time

TRUSTED_SECONDS = 2.0  # For which a sign that all is read, or regrouped, says something of the present.


class Heartbeat:
    """The regrouper changes a number in its commits for as long as it keeps up. No two machines' clocks are compared.

    One thread may call `hear`, and another `find_steady_since`.
    """

    def __init__(self) -> None:
        self._beat = 0
        self._listened_at = -math.inf
        self._changed_at = -math.inf
        self._steady_since = math.inf

    def hear(self, beat: int) -> None:
        now = time.monotonic()
        if beat != self._beat and now < self._listened_at + TRUSTED_SECONDS:
            if now > self._changed_at + TRUSTED_SECONDS:
                self._steady_since = now
            self._changed_at = now
        self._beat = beat
        self._listened_at = now

    def find_steady_since(self) -> float:
        """By the monotonic clock. Infinity if regrouping has stopped, or is behind."""
        return self._steady_since if time.monotonic() < self._changed_at + TRUSTED_SECONDS else math.inf
