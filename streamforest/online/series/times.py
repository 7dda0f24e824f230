"""Times in 32 bits. They wrap around, so only their differences mean anything."""

import numpy as np

from streamforest.jit import as_int, inline

MINUTE = 60
HOUR = 3_600
DAY = 86_400
WEEK = 7 * DAY


@inline
def wrap(time: int) -> int:
    return as_int(np.int32(time))


@inline
def seconds_since(then: int, now: int) -> int:
    return wrap(now - then)
