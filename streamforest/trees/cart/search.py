"""Finding a node's best split."""

from typing import NamedTuple

import numpy as np

from streamforest.jit import as_int, inline
from streamforest.trees.cart.bins import bin_by_counting, bin_by_grid, bin_by_sorting, bin_by_threshold
from streamforest.trees.cart.gains import FORBIDDEN, fill_gains
from streamforest.trees.cart.nodes import Node
from streamforest.trees.cart.ranks import RankedTable, read_ranks
from streamforest.trees.cart.rules import EXACT, RANDOM, GrowthRules
from streamforest.trees.cart.simd import (
    count_vectors,
    fill_ints,
    load_ints,
    pad,
    store_ints,
)
from streamforest.trees.cart.sorting import MISSING, Ranks
from streamforest.trees.cart.workspace import SMALL_NODE, Workspace
from streamforest.trees.sampling import RandomState, draw_below, draw_fraction, draw_threshold
from streamforest.trees.tables import Floats
from streamforest.trees.vector_math import (
    greatest,
    least,
    maximum,
    minimum,
    where_at_most,
)

NONE_MISSING, MISSING_LEFT, MISSING_RIGHT = range(3)
_TOP_RANK = (1 << 31) - 1
_ROWS_PER_BIN = 2  # A finer grid would take longer to scan than to fill.
_GRID_BINS = 256  # At most, in the first look at a feature. The histogram then stays in the cache.


class Split(NamedTuple):
    gain: float
    feature: int
    threshold: float  # While the search lasts, NaN stands for halfway from `below` to `above`.
    below: int  # The highest rank that goes left.
    above: int  # The lowest that goes right, unless the threshold is random.
    missing: int
    bin_span: int  # From the first rank of a bin to its last, so 0 if every threshold was tried.


_NO_DISTANCE = 1 / 16  # Of that from the middle to the next value.


@inline
def find_split(
    table: RankedTable, node: Node, n_features: int, state: RandomState, rules: GrowthRules, work: Workspace
) -> Split:
    """The best among `max_features` of the tree's `n_features`, and more while all were constant."""
    best = Split(FORBIDDEN, 0, 0.0, 0, 0, NONE_MISSING, 0)
    features = work.features
    n_drawn = 0
    any_varies = False
    is_zooming = False
    is_pure = node.n_columns == 0
    while not (is_pure or is_zooming) and best.gain < node.most_gain - node.tie:  # Nothing beats a perfect split.
        is_zooming = n_drawn == n_features or (any_varies and n_drawn >= rules.max_features)
        if is_zooming and best.bin_span == 0:
            break
        if is_zooming:  # Look closely at the bins on either side of the best cut.
            feature = best.feature
            low = best.below - best.bin_span - 1
            high = best.below + 2 * best.bin_span + 2
        else:
            drawn = n_drawn + draw_below(state, n_features - n_drawn)
            feature = features[drawn]
            low = 0
            high = _TOP_RANK
            features[drawn] = features[n_drawn]
            features[n_drawn] = feature
            n_drawn += 1
        # Nodes are grown from left to right, so one that starts before a finished node's end lies inside it.
        if work.constant_until[feature] <= node.start:
            best, varies = _try_feature(table, node, feature, low, high, best, state, rules, work)
            any_varies |= varies
            work.constant_until[feature] = 0 if varies else node.start + len(node.rows)
    if np.isnan(best.threshold):
        threshold = _midpoint(table.levels[table.level_start[best.feature] :], best.below, best.above)
        return Split(best.gain, best.feature, threshold, best.below, best.above, best.missing, best.bin_span)
    return best


@inline
def _try_feature(
    table: RankedTable,
    node: Node,
    feature: int,
    zoom_low: int,
    zoom_high: int,
    best: Split,
    state: RandomState,
    rules: GrowthRules,
    work: Workspace,
) -> tuple[Split, bool]:
    """Missing values are tried on the left, as the lowest value, and on the right, as a new highest one."""
    levels = table.levels[table.level_start[feature] :]
    is_sparse = len(table.zero_rank) > 0
    side = MISSING_LEFT
    while True:
        n_items = n_entries = read_ranks(table, feature, node.rows, node.start, work.places, work.ranks, work.members)
        if n_entries < len(node.rows):
            work.ranks[n_entries] = table.zero_rank[feature]
            n_items = n_entries + 1
        if is_sparse:
            pad(work.ranks, n_items)
        ranks = work.ranks[:n_items]
        low, high = _find_range(ranks)
        if low == high:
            return best, False
        top = high
        if low == MISSING:
            low = _lowest_above(ranks, MISSING)
            if low == high or (rules.thresholds == RANDOM and draw_fraction(state) < 0.5):
                side = MISSING_RIGHT
            if side == MISSING_RIGHT:
                high += 1
            missing_rank = high if side == MISSING_RIGHT else low
            _replace_missing(ranks, missing_rank)
        else:
            side = NONE_MISSING

        threshold = np.nan
        shift = 0
        if rules.thresholds == RANDOM:
            threshold = draw_threshold(state, levels[low], levels[top])
            n_bins = bin_by_threshold(ranks, low, high, levels, threshold, work.bins)
        else:
            most_bins = len(work.gains) if rules.thresholds == EXACT or zoom_high < _TOP_RANK else _GRID_BINS
            low = max(low, zoom_low)
            high = min(high, zoom_high)
            n_bins, shift = _bin(n_items, len(node.rows), low, high, most_bins, rules.thresholds == EXACT, work)
        gain = fill_gains(node, n_entries, n_bins, is_sparse, rules, work)
        if gain > best.gain + node.tie:
            below = _highest_left(ranks, gain - node.tie, work)
            above = 0
            if rules.thresholds != RANDOM:
                above = _lowest_above(ranks, below)
                threshold = np.inf if above > top else np.nan
            best = Split(gain, feature, threshold, below, above, side, (1 << shift) - 1)
        if side != MISSING_LEFT or rules.thresholds == RANDOM:
            return best, True
        side = MISSING_RIGHT


@inline
def _bin(
    n_items: int, n_rows: int, low: int, high: int, most_bins: int, exact: bool, work: Workspace
) -> tuple[int, int]:
    """Gives the number of bins, and the log of their width in ranks.

    The width goes by the node's rows, not by its items, so that a sparse table has the cuts of the same one dense.
    """
    keys = work.ranks
    shift = 0
    if high - low < n_items or (n_items if exact else n_rows) > SMALL_NODE:
        if high - low >= min(2 * n_items, len(work.gains)) and exact and n_items <= len(work.gains):
            return bin_by_sorting(work.ranks[:n_items], low, high, work), 0
        if not exact:
            most_bins = min(most_bins, max(SMALL_NODE, n_rows // _ROWS_PER_BIN))
        while (high - low) >> shift >= most_bins:
            shift += 1
        n_bins = bin_by_grid(work.ranks[:n_items], low, high, shift, work.bins)
        if n_items > SMALL_NODE or n_bins <= n_items:
            return n_bins, shift
        keys = work.spare_ints  # A sparse column leaves most of the grid empty, so its bins are numbered afresh.
        for index in range(count_vectors(n_items)):
            store_ints(keys, index, load_ints(work.bins, index))
    return bin_by_counting(keys[:n_items], work.bins), shift


@inline
def _find_range(ranks: Ranks) -> tuple[int, int]:
    low = high = load_ints(ranks, 0)
    for index in range(1, count_vectors(len(ranks))):
        low = minimum(low, load_ints(ranks, index))
        high = maximum(high, load_ints(ranks, index))
    return as_int(least(low)), as_int(greatest(high))


@inline
def _replace_missing(ranks: Ranks, rank: int) -> None:
    for index in range(count_vectors(len(ranks))):
        own = load_ints(ranks, index)
        store_ints(ranks, index, where_at_most(own, fill_ints(MISSING), fill_ints(rank), own))


@inline
def _lowest_above(ranks: Ranks, rank: int) -> int:
    lowest = fill_ints(_TOP_RANK)
    for index in range(count_vectors(len(ranks))):
        own = load_ints(ranks, index)
        lowest = minimum(lowest, where_at_most(own, fill_ints(rank), fill_ints(_TOP_RANK), own))
    return as_int(least(lowest))


@inline
def _highest_left(ranks: Ranks, gain: float, work: Workspace) -> int:
    """The highest rank to the left of the first cut that gains this much."""
    cut = 0
    while work.gains[cut] < gain:
        cut += 1
    zero = highest = fill_ints(0)
    for index in range(count_vectors(len(ranks))):
        on_left = where_at_most(load_ints(work.bins, index), fill_ints(cut), load_ints(ranks, index), zero)
        highest = maximum(highest, on_left)
    return as_int(greatest(highest))


@inline
def _midpoint(levels: Floats, below: int, above: int) -> float:
    """In rounded data the middle is often a value itself, which rounding to float32 would send the other way.

    So it moves up to where that rounding changes, if that is no distance. A tree then equals its scikit-learn twin.
    """
    middle: float = levels[below] / 2 + levels[above] / 2
    if not levels[below] <= middle < levels[above]:
        return float(levels[below])
    rounded = np.float32(middle)
    boundary = float(np.float64(rounded) / 2 + np.float64(np.nextafter(rounded, np.float32(np.inf))) / 2)
    return boundary if abs(boundary - middle) < _NO_DISTANCE * (levels[above] - middle) else middle
