"""A field's share of the temporal term of the score, which ranks every row and not only those with evidence."""

import math

from streamforest.jit import inline
from streamforest.online.series.profile import read_bin
from streamforest.online.series.state import ROUGHNESS, Field, Moment
from streamforest.online.series.views import (
    HOUR_GAP_SPAN,
    LEARNING_VALUES,
    find_gap,
    find_hour_weight,
    find_resolution,
    winsorize,
)

_SAMPLE_ROWS = 32
_MEMORY = 20_000  # Values.
_FARTHEST_LEARNT = 5.0  # In root mean squares, as are the next two.
_FARTHEST = 30.0
_SURPRISING = 3.0
_LEAST_USUAL_NOISES = 0.02  # Gaps are mostly 0, so their root mean square alone can be tiny.


@inline
def measure_surprise(field: Field, moment: Moment, value: float) -> float:
    """A factor of 1 or more, for how rough the field is and how far it is from what this very hour has held."""
    own = field.own
    least = _LEAST_USUAL_NOISES * own.noise + find_resolution(field)
    gap = own.fast_roughness - field.envelopes[ROUGHNESS].centre
    factor = _weigh(gap, own.usual_roughness_gap + least, own.count)
    own.usual_roughness_gap = _follow_usual(own.usual_roughness_gap, gap, least, own.count)

    low, high = read_bin(field, moment.bin)
    if math.isnan(low):
        low = own.hour_low
        high = own.hour_high
    if not math.isnan(own.hour_low):
        gap = find_hour_weight(field, low, high) * find_gap(winsorize(field, value), low, high)
        own.own_hour_gap += (gap - own.own_hour_gap) / HOUR_GAP_SPAN
        factor *= _weigh(own.own_hour_gap, own.usual_hour_gap + least, own.hourly_count)
        own.usual_hour_gap = _follow_usual(own.usual_hour_gap, own.own_hour_gap, least, own.hourly_count)
    return factor


@inline
def vote_on_dependence(field: Field, value: float) -> int:
    """1 if the value is nearer to the last than to an older one, and -1 if further. Unrelated values average 0."""
    own = field.own
    to_last = abs(value - own.previous)
    to_older = abs(value - own.sample)
    if own.count % _SAMPLE_ROWS == 0:
        own.sample = own.previous
    return int(to_last < to_older) - int(to_last > to_older)


@inline
def _weigh(gap: float, usual: float, count: int) -> float:
    if count <= LEARNING_VALUES:
        return 1.0
    return 1 + (min(abs(gap) / usual, _FARTHEST) / _SURPRISING) ** 2


@inline
def _follow_usual(usual: float, gap: float, least: float, count: int) -> float:
    size = abs(gap) if count <= LEARNING_VALUES else min(abs(gap), _FARTHEST_LEARNT * (usual + least))
    square = float(usual) ** 2
    return math.sqrt(square + (size**2 - square) / min(count, _MEMORY))
