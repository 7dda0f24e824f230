"""Leaving out of listed trees what has expired and, if they still take too much memory, some of their detail."""

from bisect import bisect_right
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamforest.jit import inline, kernel, kernel_in_place
from streamforest.online.trailing.treaps import ADD, Entries, combine
from streamforest.trees.tables import Floats

_WIDEST_CELL_BITS = 62  # Two such cells hold all times.


@kernel_in_place
def drop_expired(entries: Entries, trees: NDArray[Any], horizons: Floats) -> None:
    """Keep what is later than each tree's horizon. Zeros add nothing, so they go too."""
    start = count = 0
    for index in range(len(trees)):
        tree = trees[index]
        end = start + entries.sizes[index]
        first = count
        for place in range(start, end):
            value = entries.values[place]
            time = value if tree.is_by_hash else float(entries.keys[place])
            if time > horizons[index] and (value != 0 or tree.operation != ADD or tree.is_by_hash):
                count = _move(entries, place, count)
        entries.sizes[index] = count - first
        start = end


def find_largest_size(sizes: NDArray[np.int32], most_entries: int) -> int:
    """To which the largest trees must shrink, so that all fit. A busy entity thus costs the quiet ones nothing."""
    candidates = range(1, int(sizes.max()) + 1)
    return max(bisect_right(candidates, most_entries, key=lambda size: np.minimum(sizes, size).sum()), 1)


@kernel
def shrink(entries: Entries, trees: NDArray[Any], largest_size: int) -> None:
    """In larger trees, neighbouring times are merged, and the hashes that are unseen for longest are forgotten."""
    start = count = 0
    for index in range(len(trees)):
        size = entries.sizes[index]
        own = Entries(entries.sizes, entries.keys[start : start + size], entries.values[start : start + size])
        if size > largest_size and trees[index].is_by_hash:
            entries.sizes[index] = _keep_later(own, np.sort(own.values)[size - largest_size - 1])
        elif size > largest_size:
            entries.sizes[index] = _merge_times(own, trees[index].operation, _choose_cell_bits(own.keys, largest_size))
        for place in range(start, start + entries.sizes[index]):
            count = _move(entries, place, count)
        start += size


@inline
def _keep_later(own: Entries, horizon: float) -> int:
    count = 0
    for place in range(len(own.keys)):
        if own.values[place] > horizon:
            count = _move(own, place, count)
    return count


@inline
def _choose_cell_bits(times: NDArray[np.int64], most_cells: int) -> int:
    """Cells are a power of two wide, so those of all sweeps are nested, and merging again adds no error."""
    for bits in range(1, _WIDEST_CELL_BITS):
        n_cells = 1
        for place in range(1, len(times)):
            n_cells += times[place] >> bits != times[place - 1] >> bits
        if n_cells <= most_cells:
            return bits
    return _WIDEST_CELL_BITS


@inline
def _merge_times(own: Entries, operation: int, cell_bits: int) -> int:
    """All in a cell take the time of its last."""
    count = 1
    for place in range(1, len(own.keys)):
        if own.keys[place] >> cell_bits == own.keys[count - 1] >> cell_bits:
            own.keys[count - 1] = own.keys[place]
            own.values[count - 1] = combine(operation, own.values[count - 1], own.values[place])
        else:
            count = _move(own, place, count)
    return count


@inline
def _move(entries: Entries, place: int, count: int) -> int:
    """To just after the `count` entries that are kept so far. Gives their new number."""
    entries.keys[count] = entries.keys[place]
    entries.values[count] = entries.values[place]
    return count + 1
