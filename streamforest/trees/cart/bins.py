"""Ways to put a feature's items in ordered bins, between which a node may be cut. Each gives the number of bins.

Ranks come padded to whole vectors, and bins are left so.
"""

import numpy as np
from numpy.typing import NDArray

from streamforest.jit import as_int, inline
from streamforest.trees.cart.simd import (
    count_vectors,
    fill_floats,
    fill_ints,
    gather,
    load_ints,
    pad,
    store_ints,
)
from streamforest.trees.cart.sorting import Ranks
from streamforest.trees.cart.workspace import SMALL_NODE, Workspace
from streamforest.trees.tables import Floats
from streamforest.trees.vector_math import (
    add,
    greatest,
    maximum,
    minimum,
    shift_right,
    subtract,
    where_at_most,
)

_DIGIT_BITS = 8
_DIGITS = 1 << _DIGIT_BITS


@inline
def bin_by_grid(ranks: Ranks, low: int, high: int, shift: int, bins: NDArray[np.uint32]) -> int:
    """Ranks outside [low, high] join the first or the last bin."""
    for index in range(count_vectors(len(ranks))):
        clipped = minimum(maximum(load_ints(ranks, index), fill_ints(low)), fill_ints(high))
        store_ints(bins, index, shift_right(subtract(clipped, fill_ints(low)), fill_ints(shift)))
    return ((high - low) >> shift) + 1


@inline
def bin_by_threshold(
    ranks: Ranks, low: int, high: int, levels: Floats, threshold: float, bins: NDArray[np.uint32]
) -> int:
    """Rank `low` is at most the threshold, and rank `high` is above it."""
    left = fill_ints(0)
    right = fill_ints(1)
    if len(ranks) <= SMALL_NODE:
        for index in range(count_vectors(len(ranks))):
            store_ints(bins, index, where_at_most(gather(levels, ranks, index), fill_floats(threshold), left, right))
        return 2
    span = high - low
    while span > 1:
        low += span // 2 * (levels[np.uint64(low + span // 2)] <= threshold)
        span -= span // 2
    for index in range(count_vectors(len(ranks))):
        store_ints(bins, index, where_at_most(load_ints(ranks, index), fill_ints(low), left, right))
    return 2


@inline
def bin_by_counting(ranks: Ranks, bins: NDArray[np.uint32]) -> int:
    """For at most `SMALL_NODE` items, comparing all pairs in vectors is faster than any sort."""
    zero = last = fill_ints(0)
    for index in range(count_vectors(len(ranks))):
        own = load_ints(ranks, index)
        n_below = zero
        for other in range(len(ranks)):
            n_below = add(n_below, where_at_most(own, fill_ints(ranks[other]), zero, fill_ints(1)))
        store_ints(bins, index, n_below)
        last = maximum(last, n_below)
    return as_int(greatest(last)) + 1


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
    pad(work.bins, len(ranks))
    return last + 1
