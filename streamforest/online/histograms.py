"""Turning a statistic into -log10 of the share of earlier rows that reached it, one row at a time.

A *position* is the statistic in units of bins. A *knot* is the score at a bin's lower edge.
"""

import math
from typing import Any

from numpy.typing import NDArray

from streamforest.jit import inline

LEAST_TAIL_ROWS = 8  # A score is counted if this many rows have reached it. Callers extrapolate the rest.


@inline
def count_position(counts: NDArray[Any], position: float, weight: float) -> None:
    counts[int(min(max(position, 0), len(counts) - 1))] += weight


@inline
def refresh_knots(counts: NDArray[Any], knots: NDArray[Any], least_share: float, keep: float) -> int:
    """Gives how many knots at least `least_share` of the rows have reached. The counts then fade to `keep`."""
    total = 0.0
    for count in counts:
        total += count
    least = max(LEAST_TAIL_ROWS, total * least_share)
    reaching = total
    n_knots = 0
    for knot in range(len(counts)):
        if reaching >= least:
            knots[knot] = math.log10(total / reaching)
            n_knots = knot + 1
        reaching -= counts[knot]
        counts[knot] *= keep
    return n_knots


@inline
def interpolate_knots(knots: NDArray[Any], position: float) -> float:
    """`position` must be before the last knot."""
    knot = max(int(position), 0)
    return float(knots[knot] + (position - knot) * (knots[knot + 1] - knots[knot]))
