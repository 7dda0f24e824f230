"""Making a busy entity's values fit to be judged one by one.

Its neighbouring records share nearly all of their spans. So what chance does to a value lasts for a whole span, and
would look like a shift. With fresh and larger noise in each row, only what chance cannot explain stands out.
"""

import math

from streamforest.jit import inline
from streamforest.trees.sampling import scramble

_FEW_RECORDS = 16.0  # In a span. Up to this there is no noise, so that a quiet entity's burst is seen as it is.
_NOISE_DEVIATIONS = 3.0  # Of the value's own chance variation. Less gives false pages, and more hides real moves.
_PARTS = 4  # Of a hash. Their sum is close to normal.
_PART_BITS = 16


@inline
def add_noise(value: float, variance: float, n_records: float, seed: int) -> float:
    if not (n_records > _FEW_RECORDS and 0 < variance < math.inf):
        return value
    return value + _NOISE_DEVIATIONS * math.sqrt(variance * (1 - _FEW_RECORDS / n_records)) * _draw_normal(seed)


@inline
def _draw_normal(seed: int) -> float:
    bits = scramble(seed)
    total = 0.0
    for part in range(_PARTS):
        total += (bits >> (part * _PART_BITS)) % 2**_PART_BITS / 2**_PART_BITS - 0.5
    return total * math.sqrt(12 / _PARTS)  # Each part's variance is a twelfth.
