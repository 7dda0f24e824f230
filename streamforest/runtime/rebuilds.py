"""Rebuilding off the polling thread."""

import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

from streamforest.online.generation import Generation
from streamforest.online.learner import Rebuilder

_REST_PER_WORK = 19  # Once the window is full, rebuilds take at most a twentieth of a core.
_LEAST_REST = 1.0  # Seconds. Each model is published to all replicas.


class RebuildThread(Rebuilder):
    def __init__(self, record_duration: Callable[[float], None]) -> None:
        super().__init__()
        self._record_duration = record_duration
        self._executor = ThreadPoolExecutor(1, "rebuild")
        self._rested_at = 0.0

    def is_rested(self) -> bool:
        return time.monotonic() >= self._rested_at

    def start(self, build: Callable[[], Generation]) -> Future[Generation]:
        return self._executor.submit(self._timed, build)

    def close(self) -> None:
        self._executor.shutdown(wait=False)

    def _timed(self, build: Callable[[], Generation]) -> Generation:
        started = time.monotonic()
        try:
            return build()
        finally:
            seconds = time.monotonic() - started
            self._rested_at = time.monotonic() + max(seconds * _REST_PER_WORK, _LEAST_REST)
            self._record_duration(seconds)
