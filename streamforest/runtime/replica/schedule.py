"""When the next checkpoint is due, and whether it stores the window.

Checkpoints cost traffic and CPU, and a longer gap between them costs only a longer replay after a crash. So they are
paid for from an allowance of bytes, which grows with time and with the input. One that an incident event waits for does
not wait for the allowance, but is charged to it, so the next routine ones come later.
"""

import math
import time

from streamforest.online.pipeline import Pipeline

# Together about 1.2 GB a day at 200 records a second. A faster stream earns more, which keeps its replays short.
_BYTES_PER_SECOND = 8_000
_BYTES_PER_RECORD = 32
_MOST_SAVED_BYTES = 16_000_000  # A replica starts with this, so a young job's samples soon reach the trainer.
_MOST_OWED_BYTES = 500_000_000  # Or else a large state would never pay off what the longest interval has forced.

# Seconds from the start of one checkpoint to the start of the next.
_SHORTEST_SECONDS = 10
_SHORTEST_SAMPLE_SECONDS = 1  # While the trainer, which is another replica, lacks many rows of this one's window.
_LONGEST_SECONDS = 600  # Less than the default `incidents.max_delay`, so that replayed records are still current.
# While events keep coming, the interval follows from the size, within these bounds.
_URGENT_BYTES_PER_SECOND = 1_000_000
_SHORTEST_URGENT_SECONDS = 0.125
_LONGEST_URGENT_SECONDS = 7.5

# The most of a core that checkpoints take.
_ROUTINE_CPU_SHARE = 1 / 50
_URGENT_CPU_SHARE = 1 / 10

# The window is stored again when it is this old, or this share of it is new.
_WINDOW_AGE_SECONDS = 1_800
_WINDOW_CHANGED_SHARE = 1 / 16


class Schedule:
    def __init__(self) -> None:
        self._allowance: float = _MOST_SAVED_BYTES
        self._counted_at = time.monotonic()
        # Of the last checkpoint.
        self._started_at = -math.inf
        self._size = 0
        self._cpu_seconds = 0.0

    def note_records(self, count: int) -> None:
        self._allowance += _BYTES_PER_RECORD * count

    def note_start(self) -> None:
        self._started_at = time.monotonic()

    def note_cost(self, size: int, cpu_seconds: float) -> None:
        """Of the checkpoint that was last started."""
        self._size = size
        self._cpu_seconds = cpu_seconds
        self._allowance = max(self._count_allowance() - size, -_MOST_OWED_BYTES)

    def hurry(self) -> None:
        """The next one is due at once."""
        self._started_at = -math.inf

    def is_due(self, *, is_urgent: bool, has_awaited_samples: bool) -> bool:
        passed = time.monotonic() - self._started_at
        if passed >= _LONGEST_SECONDS:
            return True
        if is_urgent:
            by_size = min(max(self._size / _URGENT_BYTES_PER_SECOND, _SHORTEST_URGENT_SECONDS), _LONGEST_URGENT_SECONDS)
            return passed >= max(by_size, self._cpu_seconds / _URGENT_CPU_SHARE)
        shortest = _SHORTEST_SAMPLE_SECONDS if has_awaited_samples else _SHORTEST_SECONDS
        return passed >= max(shortest, self._cpu_seconds / _ROUTINE_CPU_SHARE) and self._count_allowance() >= 0

    def _count_allowance(self) -> float:
        now = time.monotonic()
        self._allowance = min(self._allowance + _BYTES_PER_SECOND * (now - self._counted_at), _MOST_SAVED_BYTES)
        self._counted_at = now
        return self._allowance


class WindowSchedule:
    """The window is large, and is still a fair sample without its latest rows. So most checkpoints leave it out."""

    def __init__(self, pipeline: Pipeline) -> None:
        self.is_behind = False  # Whether any rows have been processed since it was stored.
        self._pipeline = pipeline
        # When it was last stored.
        self._stored_at = -math.inf
        self._n_admitted = 0
        self._n_new_normals = 0

    def is_due(self) -> bool:
        memory = self._pipeline.learner.memory
        n_new_rows = memory.n_admitted - self._n_admitted
        is_old = time.monotonic() - self._stored_at > _WINDOW_AGE_SECONDS
        has_new_normal = self._pipeline.episodes.new_normals > self._n_new_normals
        has_changed_much = n_new_rows >= _WINDOW_CHANGED_SHARE * memory.window.size
        return n_new_rows > 0 and (is_old or has_new_normal or has_changed_much)

    def note_stored(self) -> None:
        self.is_behind = False
        self._stored_at = time.monotonic()
        self._n_admitted = self._pipeline.learner.memory.n_admitted
        self._n_new_normals = self._pipeline.episodes.new_normals
