"""Each partition's own time, which wrong timestamps cannot move."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamforest.jit import kernel
from streamforest.trees.tables import Floats

_WITNESSES = 32  # Records in a row that it takes to believe a jump.
_BACKWARD_WITNESSES = 1_024  # Many, since a producer may flush its late records all at once.
_LEAST_TOLERANCE, _PRESENT_SECONDS = 300.0, 900.0
_FAR_BEHIND = 30 * 86_400.0

CLOCK = np.dtype(
    [
        ("now", "f8"),
        ("stride", "f8"),  # How far it usually advances at once.
        ("jumped_at", "f8"),  # Nothing is known of the time before.
        ("idle", "f8"),  # Seconds for which the partition is known to have been empty since `now`.
        ("idle_since", "f8"),  # By the wall clock, or 0.
        ("doubts", "i8"),
        ("is_set", "?"),
        ("was_present", "?"),  # Whether it was near the wall clock at its last record.
    ]
)


class Clocks:
    def __init__(self) -> None:
        self.states: NDArray[Any] = np.zeros(1, CLOCK)  # By partition.

    def reserve(self, n_partitions: int) -> None:
        if n_partitions > len(self.states):
            self.states = np.append(self.states, np.zeros(n_partitions - len(self.states), CLOCK))

    def advance(self, partitions: NDArray[np.int32], times: Floats, wall: float | None) -> Floats:
        """The partition's time after each record. No time is past `wall`, and NaN stands for none."""
        self.reserve(int(partitions.max()) + 1)
        nows = np.minimum(times, math.inf if wall is None else wall)
        _advance(self.states, partitions, nows, math.inf if wall is None else wall - _PRESENT_SECONDS)
        return nows

    def note_idle(self, partition: int, wall: float, max_delay: float) -> None:
        """Time passes in an empty partition too, unless it ended long ago, as an old backlog does."""
        self.reserve(partition + 1)
        state = self.states[partition]
        if state["idle_since"] == 0 and wall - state["now"] <= max_delay:
            state["idle_since"] = wall
        if state["idle_since"]:
            state["idle"] = wall - state["idle_since"]

    @property
    def latest(self) -> float:
        return float(self.states["now"].max())


@kernel
def _advance(states: NDArray[Any], partitions: NDArray[np.int32], times: Floats, present: float) -> None:
    for row in range(len(times)):
        state, time = states[partitions[row]], times[row]
        if not state.is_set and not math.isnan(time):
            state.now, state.jumped_at, state.is_set = time, time, True
        step, tolerance = time - state.now, max(10 * state.stride, _LEAST_TOLERANCE)
        is_jump = abs(step) > tolerance
        state.doubts = state.doubts + 1 if is_jump else 0
        witnesses = _BACKWARD_WITNESSES if -_FAR_BEHIND < step < 0 else _WITNESSES
        # A live partition that resumes after a pause has the wall clock for its witness.
        if state.doubts >= witnesses or (is_jump and step > 0 and state.was_present and time >= present):
            state.now, state.jumped_at, state.doubts = time, time, 0
            state.stride = max(state.stride, min(step / 8, 4 * tolerance))
        elif step > 0 and not is_jump:
            # After a pause for all, no single entity is to blame for its silence.
            state.jumped_at = time if step > 3 * state.stride and step > 30 else state.jumped_at
            state.now, state.stride = time, state.stride + (step - state.stride) / 8
        state.idle = state.idle_since = 0
        state.was_present = state.now >= present
        times[row] = state.now
