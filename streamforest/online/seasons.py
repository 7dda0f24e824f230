"""The daily and weekly profile that a job's entities share, by local time."""

import math
from datetime import datetime, tzinfo
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from streamforest.jit import inline
from streamforest.trees.tables import Floats

DAY, WEEK = 86_400.0, 604_800.0
_BIN_SECONDS = 600
DAY_BINS, WEEK_BINS = int(DAY) // _BIN_SECONDS, int(WEEK) // _BIN_SECONDS
_OFFSET_SECONDS = 900  # Clocks change only on the quarter hour.
_REMEMBERED_PERIODS = 4

# What a profile holds for each bin and field. The day's bins come first, and then the week's.
WEIGHT, UPDATED_AT, SHAPE, NOISE = range(4)


def make_profile(period: float, n_fields: int) -> Floats:
    return np.zeros(({0: 0, DAY: DAY_BINS, WEEK: DAY_BINS + WEEK_BINS}[period], n_fields, 4))


def find_bins(times: Floats, zone: tzinfo) -> NDArray[np.int64]:
    """Each time's bin of the local week."""
    quarters, places = np.unique(times // _OFFSET_SECONDS, return_inverse=True)
    offsets = np.array([_find_offset(quarter, zone) for quarter in quarters.tolist()])
    bins: NDArray[np.int64] = ((times + offsets[places]) // _BIN_SECONDS).astype(np.int64) % WEEK_BINS
    return bins


@lru_cache(1_024)
def _find_offset(quarter: float, zone: tzinfo) -> float:
    offset = datetime.fromtimestamp(quarter * _OFFSET_SECONDS, zone).utcoffset()
    return offset.total_seconds() if offset else 0


@inline
def read_season(profile: Floats, week_bin: int, field: int) -> tuple[float, float]:
    """The shape, in an entity's standard deviations, and the factor on its noise's variance."""
    index = DAY_BINS + week_bin
    if index >= len(profile) or profile[index, field, WEIGHT] == 0:
        index = week_bin % DAY_BINS
    weight = profile[index, field, WEIGHT]
    return profile[index, field, SHAPE], (weight * profile[index, field, NOISE] + 16) / (weight + 16)


@inline
def learn_season(
    profile: Floats, week_bin: int, field: int, age: float, now: float, shape: float, noise: float
) -> None:
    """An entity teaches a profile once it has seen a whole period, and so knows its own mean and spread."""
    for index, period in ((week_bin % DAY_BINS, DAY), (DAY_BINS + week_bin, WEEK)):
        if index < len(profile) and age >= period:
            elapsed = now - profile[index, field, UPDATED_AT]
            if elapsed > _BIN_SECONDS:
                profile[index, field, WEIGHT] *= math.exp(-min(elapsed / period, 8) / _REMEMBERED_PERIODS)
                profile[index, field, UPDATED_AT] = now
            profile[index, field, WEIGHT] += 1
            share = 1 / profile[index, field, WEIGHT]
            profile[index, field, SHAPE] += share * (shape - profile[index, field, SHAPE])
            profile[index, field, NOISE] += share * (noise - profile[index, field, NOISE])
