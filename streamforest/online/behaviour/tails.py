"""How rare a statistic has been among the job's events.

Only its common values are counted. What is rarer may be fraud, so there the tail is taken to go on as it began.
"""

import math
from typing import Any

import numpy as np

from streamforest.jit import inline
from streamforest.online.histograms import LEAST_TAIL_ROWS, count_position, interpolate_knots, refresh_knots

N_BINS = 128
_BINS_PER_ROOT = 12.0  # Bins widen with the square root of the statistic, and end at 112.
_FIRST_REFRESH_ROWS = 128
_REFRESH_ROWS = 1_024
_MEMORY = 100_000  # Rows.
_YOUNG_MEMORY_SHARE = 0.5  # Of the rows so far. A young job's statistics change as its entities become known.
# The slope of the tail is measured between these two surprises.
_SLOPE_START = 1.0
_SLOPE_END = 2.0
_STEEPENING = 1.4  # Further out, a normal tail falls this much faster, and so does that of a sum.

TAIL = np.dtype(
    [
        ("n_rows", "i8"),
        ("n_knots", "i4"),
        ("slope", "f4"),  # Surprise for each unit of the statistic.
        ("counts", "f4", (N_BINS,)),
        ("knots", "f4", (N_BINS,)),
    ]
)


@inline
def measure_rarity(tail: Any, statistic: float, most_slope: float) -> float:
    """As a surprise, which never exceeds `most_slope` times the statistic."""
    last = min(tail.n_knots, N_BINS) - 1
    if last < 0 or not statistic > 0:
        return 0.0
    position = _BINS_PER_ROOT * math.sqrt(statistic)
    if position < last:
        return min(interpolate_knots(tail.knots, position), most_slope * statistic)
    extrapolated = tail.knots[last] + min(tail.slope, most_slope) * (statistic - _find_statistic(last))
    return float(min(extrapolated, most_slope * statistic))


@inline
def count_statistic(tail: Any, statistic: float, weight: float, least_share: float) -> None:
    """Values that under `least_share` of the rows reach are extrapolated."""
    count_position(tail.counts, _BINS_PER_ROOT * math.sqrt(statistic) if statistic > 0 else 0.0, weight)
    tail.n_rows += 1
    period = _FIRST_REFRESH_ROWS if tail.n_rows <= 2 * _REFRESH_ROWS else _REFRESH_ROWS
    if tail.n_rows % period == 0:
        memory = min(max(_YOUNG_MEMORY_SHARE * tail.n_rows, _REFRESH_ROWS), _MEMORY)
        tail.n_knots = refresh_knots(tail.counts, tail.knots, least_share, 1 - period / memory)
        tail.slope = _measure_slope(tail)


@inline
def _measure_slope(tail: Any) -> float:
    end = min(_SLOPE_END, math.log10(tail.n_rows / LEAST_TAIL_ROWS))
    return _STEEPENING * (end - _SLOPE_START) / (_find_crossing(tail, end) - _find_crossing(tail, _SLOPE_START))


@inline
def _find_crossing(tail: Any, surprise: float) -> float:
    """The statistic that is this surprising."""
    knots = tail.knots
    for knot in range(1, tail.n_knots):
        if knots[knot] > surprise:
            return _find_statistic(knot - (knots[knot] - surprise) / (knots[knot] - knots[knot - 1]))
    return _find_statistic(tail.n_knots)


@inline
def _find_statistic(position: float) -> float:
    return (position / _BINS_PER_ROOT) ** 2
