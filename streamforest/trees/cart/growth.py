"""Growing supervised trees on given samples."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamforest.jit import as_int, inline, kernel
from streamforest.trees.cart.nodes import Node, load_node
from streamforest.trees.cart.ranks import RankedTable, read_ranks
from streamforest.trees.cart.rules import GrowthRules
from streamforest.trees.cart.search import MISSING_RIGHT, NONE_MISSING, Split, find_split
from streamforest.trees.cart.simd import (
    SIMD_WIDTH,
    count_vectors,
    fill_ints,
    keep_first,
    load_ints,
    store_ints,
)
from streamforest.trees.cart.sorting import MISSING
from streamforest.trees.cart.workspace import Targets, Workspace
from streamforest.trees.forest import Splits
from streamforest.trees.sampling import RandomState, Rows
from streamforest.trees.tables import Floats
from streamforest.trees.vector_math import (
    add,
    total,
    where_at_most,
)

_END, _DEPTH, _PARENT = range(3)  # The columns of `Workspace.pending`.


class Samples(NamedTuple):
    """Each tree's distinct rows, end to end. No sample is empty, and every weight is positive.

    Trees of three or more classes grow fastest from rows that are sorted by class.
    """

    start: NDArray[np.int64]  # (n_trees + 1,)
    rows: Rows  # These two have a vector or more of room after the last sample.
    weights: Floats

    @staticmethod
    def of(drawn: Floats, order: NDArray[np.intp]) -> "Samples":
        """From each tree's weight for each row, as (n_trees, n_rows). The rows are listed in `order`."""
        start = np.zeros(len(drawn) + 1, np.int64)
        rows = np.empty(drawn.size + SIMD_WIDTH, np.uint32)
        weights = np.empty(len(rows))
        _list_drawn(drawn, order, start, rows, weights)
        return Samples(start, rows, weights)


@kernel
def _list_drawn(drawn: Floats, order: NDArray[np.intp], start: NDArray[np.int64], rows: Rows, weights: Floats) -> None:
    count = np.uint64(0)
    for tree in range(len(drawn)):
        for row in order:
            rows[count] = row
            weights[count] = drawn[tree, row]
            count += np.uint64(drawn[tree, row] > 0)
        start[tree + 1] = count


class Grown(NamedTuple):
    splits: Splits
    decrease: Floats  # (n_splits,): the fall in the tree's impurity.
    leaf_end: NDArray[np.int64]  # (n_leaves,): growing sorts the samples by leaf, and this is where each leaf ends.


def grow_trees(
    table: RankedTable,
    targets: Targets,
    samples: Samples,
    features: NDArray[np.int64],
    states: NDArray[np.uint64],
    rules: GrowthRules,
) -> Grown:
    """`features` is (n_trees, k): the distinct columns that each tree may use, padded with -1."""
    sizes = np.diff(samples.start)
    room = int(np.minimum(sizes, 2 ** min(rules.max_depth, 32)).sum())
    grown = Grown(Splits.allocate(len(states), room), np.empty(room), np.empty(room, np.int64))
    work = Workspace.allocate(targets, len(table.level_start), int(sizes.max()), rules)
    _grow_each(table, targets, samples, features, states, rules, work, grown)
    n_splits = grown.splits.tree_start[-1]
    return Grown(grown.splits.trim(), grown.decrease[:n_splits], grown.leaf_end[: n_splits + len(states)])


@kernel
def _grow_each(
    table: RankedTable,
    targets: Targets,
    samples: Samples,
    features: NDArray[np.int64],
    states: NDArray[np.uint64],
    rules: GrowthRules,
    work: Workspace,
    grown: Grown,
) -> None:
    for tree in range(len(states)):
        n_features = 0
        for feature in features[tree]:
            if feature >= 0:
                work.features[n_features] = feature
                work.constant_until[feature] = 0
                n_features += 1
        _grow(table, targets, samples, tree, n_features, states[tree : tree + 1], rules, work, grown)


@inline
def _grow(
    table: RankedTable,
    targets: Targets,
    samples: Samples,
    tree: int,
    n_features: int,
    state: RandomState,
    rules: GrowthRules,
    work: Workspace,
    grown: Grown,
) -> None:
    """Depth first and left first, which is the order that splits and leaves are stored in."""
    offset = samples.start[tree]
    splits = grown.splits
    pending = work.pending
    rows = samples.rows[offset : samples.start[tree + 1]]
    weights = samples.weights[offset : samples.start[tree + 1]]
    weight = 0.0
    if len(table.zero_rank):  # A sparse table.
        for row in range(len(work.places)):
            work.places[row] = len(rows)
    for index in range(len(rows)):
        work.places[rows[index]] = index
        weight += weights[index]
    least_weight = rules.min_weight_fraction_leaf * weight
    split = splits.tree_start[tree]
    leaf = splits.tree_start[tree] + tree
    start = depth = n_pending = 0
    end = len(rows)
    while True:
        if depth < rules.max_depth and end - start >= rules.min_samples_split:
            node = load_node(targets, start, rows[start:end], weights[start:end], least_weight, rules.criterion, work)
            best = find_split(table, node, n_features, state, rules, work)
            decrease = best.gain * targets.gain_scale / weight
            if best.gain >= 0 and decrease >= rules.min_impurity_decrease:
                n_left = _partition(table, node, best, rows[start:end], weights[start:end], work)
                if best.missing == NONE_MISSING:  # A NaN that is met later follows the majority.
                    splits.missing_right[split] = 2 * n_left <= end - start
                else:
                    splits.missing_right[split] = best.missing == MISSING_RIGHT
                splits.feature[split] = best.feature
                splits.threshold[split] = best.threshold
                grown.decrease[split] = decrease
                pending[n_pending, _END] = end
                pending[n_pending, _DEPTH] = depth + 1
                pending[n_pending, _PARENT] = split
                n_pending += 1
                end = start + n_left
                depth += 1
                split += 1
                continue
        grown.leaf_end[leaf] = offset + end
        if n_pending == 0:
            break
        leaf += 1
        n_pending -= 1
        start = end
        end, depth, parent = pending[n_pending]
        splits.left_splits[parent] = split - parent - 1
    splits.tree_start[tree + 1] = split


@inline
def _partition(table: RankedTable, node: Node, split: Split, rows: Rows, weights: Floats, work: Workspace) -> int:
    """Write the node's rows and weights back, those that go left first, and give their number. Order is kept."""
    n_left = _mark_left(table, node, split, work)
    n_placed_left = 0
    for index in range(len(rows)):
        is_left = as_int(work.bins[index])
        right_place = n_left + index - n_placed_left
        place = np.uint64(right_place + is_left * (n_placed_left - right_place))  # A branch would be a guess.
        rows[place] = node.rows[index]
        weights[place] = node.weights[index]
        n_placed_left += is_left
    if len(table.zero_rank):
        for index in range(len(rows)):
            work.places[rows[index]] = node.start + index
    return n_left


@inline
def _mark_left(table: RankedTable, node: Node, split: Split, work: Workspace) -> int:
    """Set `work.bins` to 1 for the rows that go left and 0 for the others. Gives the number of ones."""
    n_rows = len(node.rows)
    ranks = work.ranks
    n_entries = read_ranks(table, split.feature, node.rows, node.start, work.places, ranks, work.members)
    if len(table.zero_rank):
        for index in range(n_rows):
            work.bins[index] = table.zero_rank[split.feature]
        for index in range(n_entries):
            work.bins[work.members[index]] = ranks[index]
        ranks = work.bins
    lowest = fill_ints(MISSING + (split.missing == MISSING_RIGHT))
    zero = counts = fill_ints(0)
    for index in range(count_vectors(n_rows)):
        own = load_ints(ranks, index)
        is_left = where_at_most(own, fill_ints(split.below), where_at_most(lowest, own, fill_ints(1), zero), zero)
        store_ints(work.bins, index, is_left)
        counts = add(counts, keep_first(n_rows - index * SIMD_WIDTH, is_left, zero))
    return as_int(total(counts))
