"""What cutting a node after each bin would gain: the fall in impurity, times the node's weight.

For squared error and Gini alike, that is the sum over columns of (left total - its fair share)^2, times
weight / (left weight * right weight).
"""

import numpy as np

from streamforest.jit import as_int, inline, kernel_in_place
from streamforest.trees.cart.medians import fill_absolute_gains
from streamforest.trees.cart.nodes import Node
from streamforest.trees.cart.rules import ENTROPY, GrowthRules
from streamforest.trees.cart.simd import (
    SIMD_WIDTH,
    count_vectors,
    fill_floats,
    fill_ints,
    keep_first,
    load_floats,
    load_from,
    load_ints,
    store_floats,
)
from streamforest.trees.cart.workspace import OtherCriteria, Workspace
from streamforest.trees.tables import Floats
from streamforest.trees.vector_math import (
    add,
    multiply,
    subtract,
    total,
    where_at_most,
)
from streamforest.trees.vectors import add_pair

FORBIDDEN = -1.0
# Additions to one cell wait for each other, so where bins are few, the rows take turns among copies of the histogram.
_FEW_BINS = 8
_COPIES = 4  # A power of two.
_LEAST_PRODUCT = 1e-16  # Rounding can leave a side no weight at all, when weights differ enormously.
_LEAST_POISSON_SHARE = 1e-10  # A side's total is zero but for rounding, if it is under this share of the node's.


@inline
def fill_gains(node: Node, n_entries: int, n_bins: int, is_sparse: bool, rules: GrowthRules, work: Workspace) -> float:
    """Gives the highest. The first `n_entries` items are rows; one more stands for all the node's others, if any."""
    highest = _measure_cuts(node, n_entries, n_bins, is_sparse, rules.criterion == ENTROPY, work, work.other)
    if rules.min_samples_leaf > 1 or node.least_weight > 0:
        return _forbid_small_sides(node, n_entries, n_bins, rules.min_samples_leaf, work)
    return highest


@inline
def _measure_cuts(
    node: Node,
    n_entries: int,
    n_bins: int,
    is_sparse: bool,
    entropy: bool,
    work: Workspace,
    other: OtherCriteria | None,
) -> float:
    """`other` is an argument because numba drops a branch only by the type of an argument."""
    if other is None:
        _sum_by_bin(node, n_entries, n_bins, is_sparse, work)
        if node.n_columns == 2:
            return _scan_numbers(n_bins, work)
        if entropy:
            return _scan_entropy(n_bins, node.n_columns, node.n_outputs, work)
        return _scan_columns(n_bins, node.n_columns, work)
    gains = work.gains[:n_bins]
    if other.is_absolute:
        bins = work.bins[: min(n_entries + 1, len(node.rows))]
        members = work.members[:n_entries]
        return fill_absolute_gains(node.rows, node.weights, work.means, members, bins, gains, other.medians)
    _sum_by_bin(node, n_entries, n_bins, is_sparse, work)
    return _scan_poisson(work.histogram, work.totals[0], work.means, work.running, gains)


@inline
def _sum_by_bin(node: Node, n_entries: int, n_bins: int, is_sparse: bool, work: Workspace) -> None:
    if n_bins == node.n_columns == 2 and not is_sparse:
        _fill_halves(node, work)
    elif n_bins == 2 and node.n_runs and not is_sparse:
        _fill_halves_by_run(node, work)
    else:
        _fill_histogram(node, n_entries, n_bins, is_sparse, work)
    if n_entries < len(node.rows):
        _add_remainder(work.histogram, n_bins, work.totals[: node.n_columns], work.bins[n_entries])


@inline
def _fill_halves(node: Node, work: Workspace) -> None:
    """One cut, as in extra trees and on flags, needs only the sums of its left side."""
    zero = weights = amounts = fill_floats(0)
    for index in range(count_vectors(len(node.rows))):
        bins = load_ints(work.bins, index)
        weights = add(weights, where_at_most(bins, fill_ints(0), load_floats(node.weights, index), zero))
        amounts = add(amounts, where_at_most(bins, fill_ints(0), load_floats(work.amounts, index), zero))
    work.histogram[0] = total(weights)
    work.histogram[1] = total(amounts)


@inline
def _fill_halves_by_run(node: Node, work: Workspace) -> None:
    """As `_fill_halves`, for more than two classes."""
    start = 0
    left_weight = 0.0
    for run in range(node.n_runs):
        end = as_int(work.run_ends[run])
        zero = weights = fill_floats(0)
        for first in range(start, end, SIMD_WIDTH):
            own = keep_first(end - first, load_from(node.weights, first), zero)
            weights = add(weights, where_at_most(load_from(work.bins, first), fill_ints(0), own, zero))
        work.histogram[work.run_columns[run]] += total(weights)
        left_weight += total(weights)
        start = end
    work.histogram[0] = left_weight


@inline
def _fill_histogram(node: Node, n_entries: int, n_bins: int, is_sparse: bool, work: Workspace) -> None:
    histogram = work.histogram
    size = n_bins * node.n_columns
    uses_copies = n_bins <= _FEW_BINS and n_entries >= _COPIES * size
    copy_stride = np.uint64(size if uses_copies else 0)
    n_outputs = np.uint64(node.n_outputs)
    n_columns = np.uint64(node.n_columns)
    if node.n_columns == 2:
        for index in range(n_entries):
            member = work.members[index]
            place = np.uint64(2) * work.bins[index] + np.uint64(index & (_COPIES - 1)) * copy_stride
            add_pair(histogram, place, node.weights[member], work.amounts[member])
    elif node.n_runs and not is_sparse:  # The usual case of the next, which takes longer.
        for index in range(n_entries):
            place = n_columns * work.bins[index] + np.uint64(index & (_COPIES - 1)) * copy_stride
            weight = node.weights[index]
            histogram[place] += weight
            histogram[place + work.columns[index]] += weight
    else:
        for index in range(n_entries):
            member = work.members[index]
            place = n_columns * work.bins[index] + np.uint64(index & (_COPIES - 1)) * copy_stride
            histogram[place] += node.weights[member]
            item = member * n_outputs
            histogram[place + work.columns[item]] += work.amounts[item]
            if n_outputs > 1:
                for other in range(item + np.uint64(1), item + n_outputs):
                    histogram[place + work.columns[other]] += work.amounts[other]
    for cell in range(copy_stride):
        for copy in range(np.uint64(1), np.uint64(_COPIES)):
            histogram[cell] += histogram[cell + copy * copy_stride]
            histogram[cell + copy * copy_stride] = 0


@inline
def _add_remainder(histogram: Floats, n_bins: int, totals: Floats, target_bin: int) -> None:
    for column in range(len(totals)):
        remainder = totals[column]
        for each_bin in range(n_bins):
            remainder -= histogram[each_bin * len(totals) + column]
        histogram[target_bin * len(totals) + column] += remainder


@inline
def _scan_numbers(n_bins: int, work: Workspace) -> float:
    histogram = work.histogram
    weight = work.totals[0]
    left_weight = left_total = highest = 0.0
    for cut in range(n_bins - 1):
        place = np.uint64(2 * cut)
        left_weight += histogram[place]
        left_total += histogram[place + np.uint64(1)]
        histogram[place] = histogram[place + np.uint64(1)] = 0
        gain = _weigh(left_total * left_total, left_weight, weight)
        work.gains[cut] = gain
        highest = gain if gain > highest else highest
    histogram[np.uint64(2 * n_bins - 2)] = histogram[np.uint64(2 * n_bins - 1)] = 0
    return highest


@inline
def _weigh(squares: float, left_weight: float, weight: float) -> float:
    product = left_weight * (weight - left_weight)
    least = _LEAST_PRODUCT * weight * weight
    return squares * weight / (product if product > least else least)


@inline
def _scan_columns(n_bins: int, n_columns: int, work: Workspace) -> float:
    """It takes a vector of columns at a time. Until the last, `gains` holds the sums of squares so far."""
    histogram = work.histogram
    weight = work.totals[0]
    highest = 0.0
    for first in range(1, n_columns, SIMD_WIDTH):
        zero = left = fill_floats(0)
        shares = multiply(load_from(work.totals, first), fill_floats(1 / weight))
        left_weight = 0.0
        for cut in range(n_bins - 1):
            left_weight += histogram[np.uint64(cut * n_columns)]
            left = add(left, load_from(histogram, cut * n_columns + first))
            excess = keep_first(n_columns - first, subtract(left, multiply(shares, fill_floats(left_weight))), zero)
            gain = total(multiply(excess, excess))
            if first > 1:
                gain += work.gains[cut]
            if first + SIMD_WIDTH >= n_columns:
                gain = _weigh(gain, left_weight, weight)
                highest = gain if gain > highest else highest
            work.gains[cut] = gain
    for index in range(count_vectors(n_bins * n_columns)):
        store_floats(histogram, index, fill_floats(0))
    return highest


@inline
def _scan_entropy(n_bins: int, n_columns: int, n_outputs: int, work: Workspace) -> float:
    left = work.running[:n_columns]
    totals = work.totals[:n_columns]
    for column in range(n_columns):
        left[column] = 0
    highest = 0.0
    whole = _weighted_entropy(left, totals, n_outputs)
    for cut in range(n_bins):
        for column in range(n_columns):
            left[column] += work.histogram[cut * n_columns + column]
            work.histogram[cut * n_columns + column] = 0
        if cut < n_bins - 1:
            work.gains[cut] = max(whole - _weighted_entropy(left, totals, n_outputs), 0)
            highest = max(highest, work.gains[cut])
    return highest


@inline
def _weighted_entropy(left: Floats, totals: Floats, n_outputs: int) -> float:
    """The entropy of both sides in bits, each times its weight."""
    bits = 0.0
    for column in range(len(left)):
        for amount in (left[column], totals[column] - left[column]):
            if amount > 0:
                bits += amount * np.log2(amount) * (n_outputs if column == 0 else -1)
    return bits


@kernel_in_place
def _scan_poisson(histogram: Floats, weight: float, means: Floats, left: Floats, gains: Floats) -> float:
    """The fall in half the Poisson deviance. No side may predict zero, under which any count is impossible."""
    n_columns = 1 + len(means)
    for column in range(n_columns):
        left[column] = 0
    highest = FORBIDDEN
    for cut in range(len(gains)):
        for column in range(n_columns):
            left[column] += histogram[cut * n_columns + column]
            histogram[cut * n_columns + column] = 0
        gain = 0.0
        for output in range(len(means)):
            mean = means[output]
            for side_weight, excess in ((left[0], left[1 + output]), (weight - left[0], -left[1 + output])):
                total = mean * side_weight + excess
                is_allowed = side_weight > 0 and total > _LEAST_POISSON_SHARE * mean * weight
                gain += total * np.log1p(excess / (mean * side_weight)) if is_allowed else -np.inf
        gains[cut] = max(gain, 0.0) if np.isfinite(gain) else FORBIDDEN
        if cut < len(gains) - 1:
            highest = max(highest, gains[cut])
    return highest


@inline
def _forbid_small_sides(node: Node, n_entries: int, n_bins: int, least_rows: int, work: Workspace) -> float:
    sizes = work.bin_sizes
    other_weight = work.totals[0]
    for place in range(2 * n_bins):
        sizes[place] = 0
    for index in range(n_entries):
        sizes[2 * work.bins[index]] += 1
        sizes[2 * work.bins[index] + 1] += node.weights[work.members[index]]
        other_weight -= node.weights[work.members[index]]
    if n_entries < len(node.rows):
        sizes[2 * work.bins[n_entries]] += len(node.rows) - n_entries
        sizes[2 * work.bins[n_entries] + 1] += other_weight
    n_left = 0.0
    left_weight = 0.0
    highest = FORBIDDEN
    for cut in range(n_bins - 1):
        n_left += sizes[2 * cut]
        left_weight += sizes[2 * cut + 1]
        too_light = node.least_weight > 0 and min(left_weight, work.totals[0] - left_weight) < node.least_weight
        if too_light or min(n_left, len(node.rows) - n_left) < least_rows:
            work.gains[cut] = FORBIDDEN
        highest = max(highest, work.gains[cut])
    return highest
