"""Each partition's own time, which wrong timestamps cannot move."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamforest.jit import inline, kernel_in_place
from streamforest.online.rows import count_partitions
from streamforest.online.stage import Part, Share, Stage, Table, check_times
from streamforest.online.step import Step, StepTable
from streamforest.trees.tables import Floats

_WITNESSES = 32  # Rows in a row that it takes to believe a jump.
_BACKWARD_WITNESSES = 1_024  # Many, since a producer may flush its late records all at once.
_LEAST_JUMP = 300.0  # Seconds. Producers' clocks and delays differ by less.
_JUMP_STRIDES = 10  # In a slow stream, a jump is this many of its usual advances.
_STRIDE_MEMORY = 8  # Advances.
_STRIDE_GROWTH = 4  # A jump may be a pause, so it widens the stride only to this many of the least jump.
_PRESENT_SECONDS = 900.0  # A time this close to the wall clock needs no other witness.
_ABSURD_SECONDS = 30 * 86_400.0  # A time this far from the clock is a mistake, such as 1970 or 2099.
_MOST_UNWATCHED_SECONDS = 10.0  # In a longer gap the broker may have been away, for producers too.

CLOCK = np.dtype(
    [
        ("now", "f8"),
        ("stride", "f8"),  # How far it usually advances at once.
        ("doubts", "i8"),  # Rows in a row whose times were far from it.
        ("doubted_from", "f8"),  # The time of the first of those.
        ("is_set", "?"),
        ("was_present", "?"),  # Whether it was near the wall clock at its last row.
    ],
    align=True,
)


class Clock(Stage):
    name = "clock"

    def __init__(self) -> None:
        super().__init__()
        self._clocks = self.by_partition["clocks"] = Table(CLOCK)

    @property
    def latest(self) -> float:
        """The time of the partition that is furthest on, or 0 before the first row."""
        return _find_latest(self._clocks.array)

    def read(self, partition: int) -> float:
        return float(self._clocks.array[partition]["now"])

    def process(self, step: Step) -> None:
        _stamp(self._clocks.array, step.rows.partitions, step.rows.times, _as_latest(step.wall), step.table)

    def advance(self, partitions: NDArray[np.int32], times: Floats, wall: float | None) -> tuple[Floats, Floats]:
        """Each row's credible time, and its partition's clock after it. Neither is past `wall`."""
        self._clocks.reserve(count_partitions(partitions))
        credible = np.empty(len(times))
        nows = np.empty(len(times))
        _advance(self._clocks.array, partitions, times, _as_latest(wall), credible, nows)
        return credible, nows

    def restore(self, share: Share, part: Part) -> None:
        check_times(part["clocks"], "now", "stride", "doubted_from")
        super().restore(share, part)


def count_idle(seconds: Floats | float) -> Any:
    """How much of the time between two signs that a partition is empty is known to have been idle."""
    return np.clip(seconds, 0, _MOST_UNWATCHED_SECONDS)


def _as_latest(wall: float | None) -> float:
    return math.inf if wall is None else float(wall)


@kernel_in_place
def _find_latest(clocks: NDArray[Any]) -> float:
    latest = 0.0
    for clock in clocks:
        latest = max(latest, clock.now)
    return latest


@kernel_in_place
def _stamp(clocks: NDArray[Any], partitions: NDArray[np.int32], times: Floats, latest: float, step: StepTable) -> None:
    for row in range(len(step)):
        clock = clocks[partitions[row]]
        step.partitions[row] = partitions[row]
        step.times[row] = _take_time(clock, times[row], latest)
        step.nows[row] = clock.now
        step.past_times[row] = min(step.times[row], clock.now)


@kernel_in_place
def _advance(
    clocks: NDArray[Any], partitions: NDArray[np.int32], times: Floats, latest: float, credible: Floats, nows: Floats
) -> None:
    for row in range(len(times)):
        clock = clocks[partitions[row]]
        credible[row] = _take_time(clock, times[row], latest)
        nows[row] = clock.now


@inline
def _take_time(clock: Any, time: float, latest: float) -> float:
    """Gives the time, or the clock's if it is missing or absurd."""
    if not math.isnan(time):
        time = min(time, latest)
        _tick(clock, time, latest - _PRESENT_SECONDS)
    return time if abs(time - clock.now) < _ABSURD_SECONDS else clock.now


@inline
def _tick(clock: Any, time: float, present: float) -> None:
    if not clock.is_set:
        clock.now = time
        clock.is_set = True
    advance = time - clock.now
    least_jump = max(_JUMP_STRIDES * clock.stride, _LEAST_JUMP)
    if abs(advance) > least_jump:
        _doubt(clock, time, least_jump, present)
    else:
        clock.doubts = 0
        if advance > 0:
            clock.now = time
            clock.stride += (advance - clock.stride) / _STRIDE_MEMORY
    clock.was_present = clock.now >= present


@inline
def _doubt(clock: Any, time: float, least_jump: float, present: float) -> None:
    """Follow a jump only once enough rows have made it."""
    if clock.doubts == 0:
        clock.doubted_from = time
    clock.doubts += 1
    advance = time - clock.now
    needed = _BACKWARD_WITNESSES if -_ABSURD_SECONDS < advance < 0 else _WITNESSES
    resumes_live = advance > 0 and clock.was_present and time >= present
    if clock.doubts >= needed or resumes_live:
        # The witnesses' own pace shows how slow the stream is.
        pace = min((time - clock.doubted_from) / clock.doubts, _ABSURD_SECONDS / _JUMP_STRIDES)
        clock.stride = max(clock.stride, pace, min(advance / _STRIDE_MEMORY, _STRIDE_GROWTH * least_jump))
        clock.now = time
        clock.doubts = 0
