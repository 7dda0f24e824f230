"""Several ways to look at a field, and how far each is outside its envelope."""

import math
from typing import NamedTuple

import numpy as np

from streamforest.jit import inline
from streamforest.online.series.envelopes import begin, clamp, find_width, measure_fall, observe
from streamforest.online.series.profile import clear_profile
from streamforest.online.series.state import (
    DRIFT,
    HOUR_GAP,
    JUMP,
    LEVEL,
    MEAN_HOUR_GAP,
    ROUGHNESS,
    VALUE,
    Field,
    Moment,
)
from streamforest.online.series.times import wrap

N_SEEDS = 13  # Values from whose quartiles a field starts, so that up to three glitches among them do no harm.
LEARNING_VALUES = 48  # Until a view has had this many, it only learns.
DRIFT_LEARNING_VALUES = 256
HELD_ROWS = 4  # A gross excursion of this many rows is no spike.
ABSURD_WIDTHS = 100.0  # A value this far outside its envelope is taken for a sentinel.
LARGEST = 1e36  # Sums of such values still fit a float32.

# The number of values that each mean covers.
_LEVEL_SPAN = 5
_RECENT_SPAN = 10
_DRIFT_SPAN = 64
_ROUGHNESS_SPAN = 20
_FAST_ROUGHNESS_SPAN = 5
HOUR_GAP_SPAN = 4
_NOISE_SPAN = 512

# The most that one spike can count for in a mean.
_SPIKE_WIDTHS = 0.4  # Outside the values' envelope.
_MOST_STEP = 4.0  # In roughnesses.
_FARTHEST_NOISES = 4.0
_SPIKE_ROWS = 2  # A jump that has held for longer is no spike.

# A view is no evidence until it is this many noises outside its envelope. Without that, plain noise would page each
# time that it set a record. Means have less noise.
_MARGIN_NOISES = 1.5
_MEAN_MARGIN_SHARE = 0.3
# These keep an excess finite where an envelope has hardly any width.
_SLACK_NOISES = 0.3
_SLACK_QUANTA = 0.25
_RESOLUTION = 1e-6  # As a share of the value: a few units in the last place of a float32.
_SMALLEST = 1e-30

_JOB_ROWS = 32  # Of an excursion. In a longer one, the recent mean has caught up.
_HOUR_WIDTH_NOISES = 6.0  # About the width of an hour's range, if it holds nothing but noise.
_STUCK_SLACK = 3  # A field that never repeats itself has an excess of 1 after this many repeats.
_MOST_NEW_REPEATS = 8  # By which one run can raise what is usual, beyond doubling it.
_MOST_REPEATS = 65_535


class Excesses(NamedTuple):
    """Of one value in each view. See `observe`."""

    value: float
    jump: float
    level: float
    drift: float
    roughness: float
    hour_gap: float
    mean_hour_gap: float
    repeats: float


@inline
def add_seed(field: Field, value: float, moment: Moment) -> None:
    """The first values wait in the envelopes' memory, in rising order."""
    own = field.own
    seeds = field.envelopes.view(np.float32)
    place = own.count
    while place > 0 and seeds[place - 1] > value:
        seeds[place] = seeds[place - 1]
        place -= 1
    seeds[place] = value
    own.count += 1
    if own.count == N_SEEDS:
        own.origin = seeds[N_SEEDS // 2]
        _begin(field, seeds[N_SEEDS // 4] - own.origin, seeds[3 * N_SEEDS // 4] - own.origin, moment)


@inline
def _begin(field: Field, low: float, high: float, moment: Moment) -> None:
    """`low` and `high` are the quartiles."""
    own = field.own
    quartile_range = high - low
    for envelope in field.envelopes:
        begin(envelope, low, 0.0, high)
    begin(field.envelopes[JUMP], -quartile_range, 0.0, quartile_range)
    begin(field.envelopes[ROUGHNESS], 0.0, quartile_range, quartile_range)
    own.previous = own.level = own.recent = own.drift = own.sample = own.steady_value = 0
    own.mean_hour_gap = own.own_hour_gap = own.usual_hour_gap = own.usual_roughness_gap = 0
    own.roughness = own.fast_roughness = quartile_range
    own.noise = quartile_range / 2
    own.steady_at = wrap(moment.time)
    own.hourly_count = own.repeats = own.usual_repeats = 0
    own.excursion_rows = own.gross_rows = own.shifted_rows = own.n_precedents = 0
    own.is_away = False
    clear_profile(field)


@inline
def find_resolution(field: Field) -> float:
    """Smaller changes are rounding."""
    return float(_RESOLUTION * (abs(field.own.origin) + abs(field.own.recent)) + _SMALLEST)


@inline
def find_extent(field: Field) -> float:
    """The width of the values' envelope. A count that has not moved yet can still move by a step either way."""
    return max(find_width(field.envelopes[VALUE]), 2 * field.quantum)


@inline
def is_absurd(field: Field, value: float) -> bool:
    envelope = field.envelopes[VALUE]
    width = find_extent(field)
    return width > find_resolution(field) and value != clamp(envelope, value, ABSURD_WIDTHS * width)


@inline
def look(field: Field, value: float) -> Excesses:
    """Move the views on by one value."""
    own = field.own
    envelopes = field.envelopes
    own.count += 1
    resolution = find_resolution(field)
    slack = _SLACK_NOISES * own.noise + _SLACK_QUANTA * field.quantum + resolution
    margin = max(_MARGIN_NOISES * min(own.noise, envelopes[ROUGHNESS].centre), field.quantum) + resolution
    mean_margin = _MEAN_MARGIN_SHARE * margin
    jump = value - own.recent
    winsorized = winsorize(field, value)
    steady = _remove_spike(field, winsorized)
    _follow_means(field, winsorized)

    hour_gap = mean_hour_gap = 0.0
    if not math.isnan(own.hour_low):
        own.hourly_count = min(own.hourly_count + 1, _MOST_REPEATS)
        weight = find_hour_weight(field, own.hour_low, own.hour_high)
        gap = find_gap(winsorized, own.hour_low, own.hour_high)
        steady_gap = find_gap(steady, own.hour_low, own.hour_high)
        gap = weight * min(max(gap, min(steady_gap, 0.0)), max(steady_gap, 0.0))  # A jump back to normal is no spike.
        own.mean_hour_gap += (gap - own.mean_hour_gap) / HOUR_GAP_SPAN
        hour_gap = observe(envelopes[HOUR_GAP], weight * find_gap(value, own.hour_low, own.hour_high), margin, slack)
        mean_hour_gap = observe(envelopes[MEAN_HOUR_GAP], own.mean_hour_gap, mean_margin, slack)
    knows_hours = own.hourly_count > LEARNING_VALUES
    drift = observe(envelopes[DRIFT], own.drift, mean_margin, slack)
    excesses = Excesses(
        _observe_level(field, VALUE, value, margin, slack),
        observe(envelopes[JUMP], jump, margin, slack),
        _observe_level(field, LEVEL, own.level, mean_margin, slack),
        drift if own.count > DRIFT_LEARNING_VALUES else 0.0,
        max(observe(envelopes[ROUGHNESS], own.roughness, mean_margin, slack), 0.0),
        hour_gap if knows_hours else 0.0,
        mean_hour_gap if knows_hours else 0.0,
        _count_repeats(field, value),
    )
    farthest = _FARTHEST_NOISES * own.noise if own.noise > resolution else math.inf
    size = min(abs(jump), farthest, abs(winsorized - own.recent) + resolution)
    if not (own.n_precedents and own.excursion_rows <= _JOB_ROWS):  # A job that comes on schedule is not noise.
        own.noise += (size - own.noise) / min(own.count, _NOISE_SPAN)
    own.previous = value
    return excesses


@inline
def find_gap(value: float, low: float, high: float) -> float:
    return value - min(max(value, low), high)


@inline
def find_hour_weight(field: Field, low: float, high: float) -> float:
    """A gap counts for less at an hour whose range is wide."""
    noise = field.own.noise + _SMALLEST
    return float(2 * noise / (noise + (high - low) / _HOUR_WIDTH_NOISES))


@inline
def settle_means(field: Field) -> None:
    """After a gross excursion, the means would otherwise echo it for hundreds of rows."""
    own = field.own
    own.recent = own.before
    own.level = clamp(field.envelopes[LEVEL], own.before, 0.0)
    own.drift = clamp(field.envelopes[DRIFT], own.before, 0.0)
    own.previous = own.before
    own.roughness = own.fast_roughness = field.envelopes[ROUGHNESS].centre
    own.mean_hour_gap = own.own_hour_gap = 0


@inline
def winsorize(field: Field, value: float) -> float:
    """The value as means take it. Only once it has held do they follow it all the way."""
    envelope = field.envelopes[VALUE]
    widths = ABSURD_WIDTHS if field.own.gross_rows >= 2 * HELD_ROWS else _SPIKE_WIDTHS
    return clamp(envelope, value, widths * find_extent(field))


@inline
def _remove_spike(field: Field, winsorized: float) -> float:
    """An hour's range can be far narrower than the day's, so that even a winsorized spike would seem to last there."""
    own = field.own
    if abs(own.shifted_rows) >= _SPIKE_ROWS:
        return winsorized
    farthest = _FARTHEST_NOISES * own.noise + field.quantum
    return float(min(max(winsorized, own.recent - farthest), own.recent + farthest))


@inline
def _follow_means(field: Field, winsorized: float) -> None:
    own = field.own
    step = abs(winsorized - winsorize(field, own.previous))
    most_step = _MOST_STEP * (own.roughness + own.noise) + field.quantum
    own.roughness += (min(step, most_step) - own.roughness) / _ROUGHNESS_SPAN
    own.fast_roughness += (step - own.fast_roughness) / _FAST_ROUGHNESS_SPAN
    own.level += (winsorized - own.level) / _LEVEL_SPAN
    own.recent += (winsorized - own.recent) / _RECENT_SPAN
    own.drift += (winsorized - own.drift) / _DRIFT_SPAN


@inline
def _observe_level(field: Field, view: int, value: float, margin: float, slack: float) -> float:
    excess = observe(field.envelopes[view], value, margin, slack)
    fall = measure_fall(field.envelopes[view], value, field.own.origin, field.quantum)
    return min(excess, fall) if fall < 0 else excess


@inline
def _count_repeats(field: Field, value: float) -> float:
    own = field.own
    if np.float32(value) != own.previous:
        own.usual_repeats = max(own.usual_repeats, min(own.repeats, 2 * own.usual_repeats + _MOST_NEW_REPEATS))
        own.repeats = 0
        return 0.0
    own.repeats = min(own.repeats + 1, _MOST_REPEATS)
    if own.count <= 2 * LEARNING_VALUES or find_width(field.envelopes[VALUE]) <= find_resolution(field):
        own.usual_repeats = max(own.usual_repeats, own.repeats)
    usual = float(own.usual_repeats)
    return max(own.repeats - usual, 0.0) / (usual + _STUCK_SLACK)
