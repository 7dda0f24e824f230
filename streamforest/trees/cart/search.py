"""Finding a node's best split."""

from typing import NamedTuple

import numpy as np

from streamforest.jit import as_int, inline
from streamforest.trees.cart.bins import bin_by_counting, bin_by_grid, bin_by_sorting, bin_by_threshold
from streamforest.trees.cart.gains import FORBIDDEN, fill_gains
from streamforest.trees.cart.nodes import Node
from streamforest.trees.cart.ranks import RankedTable, read_ranks
from streamforest.trees.cart.rules import EXACT, RANDOM, GrowthRules
from streamforest.trees.cart.sorting import MISSING, Ranks
from streamforest.trees.cart.workspace import SMALL_NODE, Workspace
from streamforest.trees.sampling import RandomState, draw_below, draw_fraction, draw_threshold
from streamforest.trees.tables import Floats

NONE_MISSING, MISSING_LEFT, MISSING_RIGHT = range(3)
_TOP_RANK = (1 << 31) - 1
_ROWS_PER_BIN = 2
_GRID_BINS = 256


class Split(NamedTuple):
    gain: float
    feature: int
    threshold: float
    below: int  # The highest rank that goes left.
    missing: int
    blur: int  # How many ranks each bin spanned, less one.


@inline
def find_split(
    table: RankedTable, node: Node, n_features: int, state: RandomState, rules: GrowthRules, work: Workspace
) -> Split:
    """The best among `max_features` of the tree's `n_features`, and more while all were constant."""
    best, features = Split(FORBIDDEN, 0, 0.0, 0, NONE_MISSING, 0), work.features
    n_drawn, any_varies, is_zooming = 0, False, False
    while not is_zooming:
        is_zooming = n_drawn == n_features or (any_varies and n_drawn >= rules.max_features)
        if is_zooming and best.blur == 0:
            break
        feature, low, high = best.feature, best.below - best.blur - 1, best.below + 2 * best.blur + 2
        if not is_zooming:
            drawn = n_drawn + draw_below(state, n_features - n_drawn)
            feature, low, high = features[drawn], 0, _TOP_RANK
            features[drawn], features[n_drawn], n_drawn = features[n_drawn], feature, n_drawn + 1
        # Nodes are grown from left to right, so one that starts before a finished node's end lies inside it.
        if work.constant_until[feature] <= node.start:
            best, varies = _try_feature(table, node, feature, low, high, best, state, rules, work)
            any_varies |= varies
            work.constant_until[feature] = 0 if varies else node.start + len(node.rows)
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
    levels, side = table.levels[table.level_start[feature] :], MISSING_LEFT
    while True:
        n_items = n_entries = read_ranks(table, feature, node.rows, node.start, work.places, work.ranks, work.members)
        if n_entries < len(node.rows):
            work.ranks[n_entries], n_items = table.zero_rank[feature], n_entries + 1
        ranks = work.ranks[:n_items]
        low, high = _find_range(ranks)
        if low == high:
            return best, False
        top = high
        if low == MISSING:
            low = _lowest_above(ranks, MISSING)
            if low == high or (rules.thresholds == RANDOM and draw_fraction(state) < 0.5):
                side = MISSING_RIGHT
            high += side == MISSING_RIGHT
            for index in range(n_items):
                ranks[index] = ranks[index] or (high if side == MISSING_RIGHT else low)
        else:
            side = NONE_MISSING

        threshold, shift = np.nan, 0
        if rules.thresholds == RANDOM:
            threshold = draw_threshold(state, levels[low], levels[top])
            n_bins = bin_by_threshold(ranks, low, high, levels, threshold, work.bins)
        else:
            most_bins = len(work.gains) if rules.thresholds == EXACT or zoom_high < _TOP_RANK else _GRID_BINS
            low, high = max(low, zoom_low), min(high, zoom_high)
            n_bins, shift = _bin(n_items, low, high, most_bins, rules.thresholds == EXACT, work)
        gain = fill_gains(node, n_entries, n_bins, len(table.zero_rank) > 0, rules, work)
        if gain > best.gain:
            below = _highest_left(ranks, gain, work)
            if rules.thresholds != RANDOM:
                above = _lowest_above(ranks, below)
                threshold = np.inf if above > top else _midpoint(levels, below, above)
            best = Split(gain, feature, threshold, below, side, (1 << shift) - 1)
        if side != MISSING_LEFT or rules.thresholds == RANDOM:
            return best, True
        side = MISSING_RIGHT


@inline
def _bin(n_items: int, low: int, high: int, most_bins: int, exact: bool, work: Workspace) -> tuple[int, int]:
    """Gives the number of bins, and the log of their width in ranks."""
    if high - low >= n_items and n_items <= SMALL_NODE:
        return bin_by_counting(n_items, work), 0
    if high - low >= min(2 * n_items, len(work.gains)) and exact and n_items <= len(work.gains):
        return bin_by_sorting(work.ranks[:n_items], low, high, work), 0
    most_bins, shift = most_bins if exact else min(most_bins, max(SMALL_NODE, n_items // _ROWS_PER_BIN)), 0
    while (high - low) >> shift >= most_bins:
        shift += 1
    return bin_by_grid(work.ranks[:n_items], low, high, shift, work.bins), shift


@inline
def _find_range(ranks: Ranks) -> tuple[int, int]:
    low = high = ranks[0]
    for index in range(len(ranks)):
        low, high = min(low, ranks[index]), max(high, ranks[index])
    return as_int(low), as_int(high)


@inline
def _lowest_above(ranks: Ranks, rank: int) -> int:
    """Lower ranks wrap around to the top, which needs no branch."""
    floor, lowest = np.uint32(rank + 1), np.uint32(_TOP_RANK)
    for index in range(len(ranks)):
        lowest = min(lowest, np.uint32(ranks[index] - floor))
    return rank + 1 + as_int(lowest)


@inline
def _highest_left(ranks: Ranks, gain: float, work: Workspace) -> int:
    """The highest rank to the left of the first cut that has this gain."""
    cut, highest = 0, np.uint32(0)
    while work.gains[cut] < gain:
        cut += 1
    for index in range(len(ranks)):
        highest = max(highest, np.uint32(ranks[index] & (np.int32(work.bins[index] - cut - 1) >> 31)))
    return as_int(highest)


@inline
def _midpoint(levels: Floats, below: int, above: int) -> float:
    middle: float = levels[below] / 2 + levels[above] / 2
    return middle if levels[below] <= middle < levels[above] else float(levels[below])
