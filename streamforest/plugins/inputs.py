"""The table that a user's detector or head reads. Most need columns on one scale, and refuse NaN and infinity."""

import numpy as np

from streamforest.detectors.scales import Mask, Scales
from streamforest.trees.tables import Floats

FARTHEST = 1e6  # In spreads. Far enough to stand out, while sums of squares still fit in float32.


def standardise(scales: Scales, X: Floats, is_unknown: Mask | None, *, allow_nan: bool) -> Floats:
    """A new array. A NaN that is no news is made typical even with `allow_nan`."""
    with np.errstate(over="ignore"):
        Z: Floats = np.clip((X - np.nan_to_num(scales.typical)) / scales.scale, -FARTHEST, FARTHEST)
    if not allow_nan:
        Z[np.isnan(Z)] = 0
    elif is_unknown is not None:
        Z[np.isnan(Z) & is_unknown] = 0
    return Z
