"""The daily and weekly profile that a job's entities share, by local time."""

import math
from datetime import datetime
from functools import lru_cache
from zoneinfo import ZoneInfo

import numpy as np

from streamforest.jit import inline
from streamforest.online.series.times import DAY, WEEK
from streamforest.online.step import Step
from streamforest.trees.tables import Floats

_BIN_SECONDS = 600
_DAY_BINS = DAY // _BIN_SECONDS
_WEEK_BINS = WEEK // _BIN_SECONDS
_OFFSET_SECONDS = 900  # Clocks change only on the quarter hour.
_REMEMBERED_PERIODS = 4
_MOST_FORGOTTEN_PERIODS = 8  # At once, so that a long pause does not erase the profile.
_PRIOR_WEIGHT = 16  # A bin's noise counts as usual until it has had about this many values.

# What a profile holds for each bin and field. The day's bins come first, and then the week's.
WEIGHT, _UPDATED_AT, _SHAPE, _NOISE = range(4)


def make_profile(period: float, n_fields: int) -> Floats:
    n_bins = {0: 0, DAY: _DAY_BINS, WEEK: _DAY_BINS + _WEEK_BINS}[int(period)]
    return np.zeros((n_bins, n_fields, 4))


def note_utc_offsets(step: Step, zone: ZoneInfo) -> None:
    if zone.key != "UTC":
        quarters, places = np.unique(step.times // _OFFSET_SECONDS, return_inverse=True)
        step.utc_offsets = np.array([_find_offset(quarter, zone) for quarter in quarters.tolist()])[places]


@inline
def find_week_bin(local_time: float) -> int:
    return int(local_time // _BIN_SECONDS) % _WEEK_BINS


@lru_cache(1_024)
def _find_offset(quarter: float, zone: ZoneInfo) -> float:
    offset = datetime.fromtimestamp(quarter * _OFFSET_SECONDS, zone).utcoffset()
    return offset.total_seconds() if offset else 0


@inline
def read_season(profile: Floats, week_bin: int, field: int) -> tuple[float, float]:
    """The shape, in an entity's standard deviations, and the factor on its noise's variance."""
    if not len(profile):
        return 0.0, 1.0
    index = _DAY_BINS + week_bin
    if index >= len(profile) or profile[index, field, WEIGHT] == 0:
        index = week_bin % _DAY_BINS
    weight = profile[index, field, WEIGHT]
    noise_factor = (weight * profile[index, field, _NOISE] + _PRIOR_WEIGHT) / (weight + _PRIOR_WEIGHT)
    return profile[index, field, _SHAPE], noise_factor


@inline
def learn_season(
    profile: Floats, week_bin: int, field: int, age: float, now: float, shape: float, noise: float
) -> None:
    """An entity teaches a profile once it has seen a whole period, and so knows its own mean and spread."""
    for index, period in ((week_bin % _DAY_BINS, DAY), (_DAY_BINS + week_bin, WEEK)):
        if index < len(profile) and age >= period:
            entry = profile[index, field]
            elapsed = now - entry[_UPDATED_AT]
            if elapsed > _BIN_SECONDS:
                entry[WEIGHT] *= math.exp(-min(elapsed / period, _MOST_FORGOTTEN_PERIODS) / _REMEMBERED_PERIODS)
                entry[_UPDATED_AT] = now
            entry[WEIGHT] += 1
            entry[_SHAPE] += (shape - entry[_SHAPE]) / entry[WEIGHT]
            entry[_NOISE] += (noise - entry[_NOISE]) / entry[WEIGHT]
