"""Ways to put a feature's items in ordered bins, between which a node may be cut. Each gives the number of bins."""

import numpy as np
from numpy.typing import NDArray

from streamforest.jit import as_int, inline
from streamforest.trees.cart.sorting import Ranks
from streamforest.trees.cart.workspace import SMALL_NODE, Workspace
from streamforest.trees.tables import Floats
from streamforest.trees.vectors import LINE_BYTES, count_below

_RANKS_PER_LINE = LINE_BYTES // 4
_DIGIT_BITS = 8
_DIGITS = 1 << _DIGIT_BITS


@inline
def bin_by_grid(ranks: Ranks, low: int, high: int, shift: int, bins: NDArray[np.uint32]) -> int:
    """Ranks outside [low, high] join the first or the last bin."""
    least = np.int32(low)
    most = np.int32(high)
    bits = np.uint32(shift & 31)
    for index in range(len(ranks)):
        bins[index] = np.uint32(min(max(np.int32(ranks[index]), least), most) - least) >> bits
    return ((high - low) >> shift) + 1


@inline
def bin_by_threshold(
    ranks: Ranks, low: int, high: int, levels: Floats, threshold: float, bins: NDArray[np.uint32]
) -> int:
    """Rank `low` is at most the threshold, and rank `high` is above it."""
    if len(ranks) <= SMALL_NODE:
        for index in range(len(ranks)):
            bins[index] = not levels[ranks[index]] <= threshold
        return 2
    span = high - low
    while span > 1:
        low += span // 2 * (levels[np.uint64(low + span // 2)] <= threshold)
        span -= span // 2
    for index in range(len(ranks)):
        bins[index] = ranks[index] > np.uint32(low)
    return 2


@inline
def bin_by_counting(ranks: Ranks, n_items: int, work: Workspace) -> int:
    """For at most `SMALL_NODE` items, comparing all pairs in vectors is faster than any sort."""
    last = 0
    for index in range(_RANKS_PER_LINE):
        ranks[np.uint64(n_items + index)] = 0xFFFF_FFFF
    for index in range(n_items):
        below = count_below(ranks, 0, ranks[index])
        for line in range(1, SMALL_NODE // _RANKS_PER_LINE):
            if line * _RANKS_PER_LINE < n_items:
                below += count_below(ranks, line, ranks[index])
        work.bins[index] = below
        last = max(last, below)
    return last + 1


@inline
def bin_by_sorting(ranks: Ranks, low: int, high: int, work: Workspace) -> int:
    """A radix sort, a byte of the rank at a time. There is a bin for each distinct rank."""
    keys = work.sort_keys[0]
    spare = work.sort_keys[1]
    starts = work.gains.view(np.uint64)
    for index in range(len(ranks)):
        keys[index] = (as_int(ranks[index]) - low) << 32 | index
    shift = 32
    while (high - low) >> (shift - 32):
        for digit in range(_DIGITS):
            starts[digit] = 0
        for index in range(len(ranks)):
            starts[np.uint8(keys[index] >> np.uint64(shift))] += np.uint64(1)
        start = np.uint64(0)
        for digit in range(_DIGITS):
            count = starts[digit]
            starts[digit] = start
            start += count
        for index in range(len(ranks)):
            key_digit = np.uint8(keys[index] >> np.uint64(shift))
            spare[starts[key_digit]] = keys[index]
            starts[key_digit] += np.uint64(1)
        keys, spare = spare, keys
        shift += _DIGIT_BITS
    last = 0
    previous = np.uint64(0)
    for index in range(len(ranks)):
        last += keys[index] >> np.uint64(32) != previous
        previous = keys[index] >> np.uint64(32)
        work.bins[np.uint32(keys[index])] = last
    return last + 1
