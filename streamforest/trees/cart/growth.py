"""Growing supervised trees on given samples."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamforest.jit import inline, kernel
from streamforest.trees.cart.nodes import Node, load_targets
from streamforest.trees.cart.ranks import RankedTable, read_ranks
from streamforest.trees.cart.rules import GrowthRules
from streamforest.trees.cart.search import MISSING_RIGHT, NONE_MISSING, Split, find_split
from streamforest.trees.cart.sorting import MISSING
from streamforest.trees.cart.workspace import Targets, Workspace
from streamforest.trees.forest import Splits
from streamforest.trees.sampling import RandomState, Rows
from streamforest.trees.tables import Floats

_END, _DEPTH, _PARENT = range(3)  # The columns of `Workspace.pending`.


class Samples(NamedTuple):
    """Each tree's distinct rows, end to end. No sample is empty, and every weight is positive."""

    start: NDArray[np.int64]  # (n_trees + 1,)
    rows: Rows
    weights: Floats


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
    n_outputs = targets.values.shape[1]
    rows = samples.rows[offset : samples.start[tree + 1]]
    weights = samples.weights[offset : samples.start[tree + 1]]
    weight = 0.0
    if len(table.zero_rank):  # A sparse table.
        for row in range(len(work.places)):
            work.places[row] = len(rows)
    for index in range(len(rows)):
        work.places[rows[index]] = index
        weight += weights[index]
    split = splits.tree_start[tree]
    leaf = splits.tree_start[tree] + tree
    start = depth = n_pending = 0
    end = len(rows)
    while True:
        n_columns = 0
        tie = most_gain = 0.0
        if depth < rules.max_depth and end - start >= rules.min_samples_split:
            n_columns, tie, most_gain = load_targets(
                targets, rows[start:end], weights[start:end], rules.criterion, work
            )
        if n_columns:
            least_weight = rules.min_weight_fraction_leaf * weight
            node = Node(start, rows[start:end], weights[start:end], n_outputs, n_columns, least_weight, tie, most_gain)
            best = find_split(table, node, n_features, state, rules, work)
            decrease = best.gain * targets.gain_scale / weight
            if best.gain >= 0 and decrease >= rules.min_impurity_decrease:
                n_left = _partition(table, node, best, work)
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
def _partition(table: RankedTable, node: Node, split: Split, work: Workspace) -> int:
    """Keeps the order on each side. Each row is written to both sides and kept on one, to spare a branch."""
    rows = node.rows
    weights = node.weights
    ranks = work.ranks
    is_sparse = len(table.zero_rank) > 0
    n_entries = read_ranks(table, split.feature, rows, node.start, work.places, ranks, work.members)
    if is_sparse:
        for index in range(len(rows)):
            work.bins[index] = table.zero_rank[split.feature]
        for index in range(n_entries):
            work.bins[work.members[index]] = ranks[index]
        ranks = work.bins
    n_left = 0
    first_left = MISSING + (split.missing == MISSING_RIGHT)
    for index in range(len(rows)):
        left = np.uint64(n_left)
        right = np.uint64(index - n_left)
        rows[left] = work.spare_rows[right] = rows[index]
        weights[left] = work.spare_weights[right] = weights[index]
        n_left += (ranks[index] >= first_left) & (ranks[index] <= split.below)
    for index in range(len(rows) - n_left):
        left = np.uint64(n_left + index)
        rows[left] = work.spare_rows[index]
        weights[left] = work.spare_weights[index]
    if is_sparse:
        for index in range(len(rows)):
            work.places[rows[index]] = node.start + index
    return n_left
