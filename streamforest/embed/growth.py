"""Growing trees without labels, so that the share of leaves that two rows have in common matches their affinity.

As in boosting, each tree corrects those before it. Two rows *attract* each other while they share fewer leaves than
they should, and repel each other while they share more. A split is the cut with the most repulsion across it, and a
node that has no such cut is a leaf.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamforest.embed.affinity import Matrix, measure_affinities
from streamforest.jit import inline, inline_sum, kernel
from streamforest.trees.forest import Forest, Splits, join_splits
from streamforest.trees.leaves import find_leaves
from streamforest.trees.sampling import RandomState, draw_below, draw_seeds
from streamforest.trees.tables import Floats, Table, take_rows

_SAMPLE_ROWS = 1_024  # Time and memory grow with its square.
_TREE_ROWS = 256  # Of those, for each tree.
MOST_DEPTH = 8  # That so many rows can fill.
MOST_FEATURES = 1_024  # The sample is dense, and every pair of its columns is compared.
_TRIED_FEATURES = 32  # In each node, of those that vary there.
_FAR_PAIR_OFFSET = 0.1  # A pair weighs the square of its affinity plus this. Far pairs are many, and matter less.
_NO_FEATURE = -1

Places = NDArray[np.int64]


class _Cut(NamedTuple):
    attraction: float  # Across it, in all.
    feature: int
    threshold: float


def grow_neighbour_forest(
    X: Table, *, n_trees: int, max_depth: int, seed: int, earlier: Forest | None = None
) -> Forest:
    """The `n_trees` that follow `earlier`. With one X and seed, a forest grown in parts equals one grown whole.

    X may hold NaN and infinities.
    """
    n_rows, n_features = X.shape
    sample = take_rows(X, np.random.default_rng(seed).choice(n_rows, min(n_rows, _SAMPLE_ROWS), replace=False))
    affinities = measure_affinities(sample)
    columns = np.ascontiguousarray(sample.T)
    n_earlier = earlier.n_trees if earlier else 0
    leaves = np.zeros((n_earlier + n_trees, len(sample)), np.uint32)
    n_shared = np.zeros(affinities.shape, np.float32)
    if earlier:
        leaves[:n_earlier] = find_leaves(earlier, sample).T
    for tree in range(n_earlier):
        _count_shared(leaves[tree], n_shared)

    trees = []
    for tree, tree_seed in enumerate(draw_seeds(seed, n_earlier, n_trees), n_earlier):
        rows = np.sort(np.random.default_rng(tree_seed).permutation(len(sample))[:_TREE_ROWS])
        attractions = _find_attractions(affinities, n_shared, rows, tree + 1)
        splits = Splits.allocate(1, len(rows))
        _grow_tree(columns.take(rows, axis=1), attractions, max_depth, np.array([tree_seed]), splits)
        trees.append(splits.trim())
        leaves[tree] = find_leaves(Forest(trees[-1], n_features), sample)[:, 0]
        _count_shared(leaves[tree], n_shared)
    return Forest(join_splits(trees), n_features)


@kernel
def _count_shared(leaves: NDArray[np.uint32], n_shared: Matrix) -> None:
    for row in range(len(leaves)):
        leaf = leaves[row]
        for other in range(len(leaves)):
            n_shared[row, other] += np.float32(leaves[other] == leaf)


@kernel
def _find_attractions(affinities: Matrix, n_shared: Matrix, rows: Places, n_trees: int) -> Matrix:
    """For each pair, half of what one more leaf in common would take off its weighted squared error."""
    attractions = np.zeros((len(rows), len(rows)), np.float32)
    for first in range(len(rows)):
        for second in range(first):
            affinity = affinities[rows[first], rows[second]]
            shortfall = n_trees * affinity - n_shared[rows[first], rows[second]]
            weight = (affinity + _FAR_PAIR_OFFSET) ** 2
            attractions[first, second] = attractions[second, first] = weight * (shortfall - 0.5)
    return attractions


@kernel
def _grow_tree(columns: Floats, attractions: Matrix, max_depth: int, state: RandomState, splits: Splits) -> None:
    """Depth first and left first, which is the order that splits are stored in."""
    features = np.arange(len(columns))
    split = 0
    pending = [(np.arange(columns.shape[1]), 0, -1)]  # A node's rows, its depth, and for a right child its parent.
    while pending:
        rows, depth, parent = pending.pop()
        if parent >= 0:
            splits.left_splits[parent] = split - parent - 1
        if depth == max_depth:
            continue
        cut = _choose_cut(columns, rows, attractions, features, state)
        if cut.feature == _NO_FEATURE:
            continue
        values = columns[cut.feature][rows]
        goes_left = values <= cut.threshold
        splits.feature[split] = cut.feature
        splits.threshold[split] = cut.threshold
        # Where the sample had no NaN, one met later follows the majority.
        splits.missing_right[split] = np.isnan(values).any() or 2 * goes_left.sum() <= len(rows)
        pending.append((rows[~goes_left], depth + 1, split))
        pending.append((rows[goes_left], depth + 1, -1))
        split += 1
    splits.tree_start[1] = split


@kernel
def _choose_cut(columns: Floats, rows: Places, attractions: Matrix, features: Places, state: RandomState) -> _Cut:
    within = np.empty((len(rows), len(rows)), np.float32)
    for first in range(len(rows)):
        for second in range(len(rows)):
            within[first, second] = attractions[rows[first], rows[second]]
    best = _Cut(0.0, _NO_FEATURE, 0.0)
    n_tried = 0
    for place in range(len(features)):
        drawn = place + draw_below(state, len(features) - place)
        features[place], features[drawn] = features[drawn], features[place]
        cut = _scan(columns[features[place]][rows], within, features[place])
        if cut.attraction < best.attraction:
            best = cut
        n_tried += cut.feature != _NO_FEATURE
        if n_tried == _TRIED_FEATURES:
            break
    return best


@kernel
def _scan(values: Floats, attractions: Matrix, feature: int) -> _Cut:
    """The cut in one feature that has the least attraction across it. NaN sorts last, and so goes right."""
    order = np.argsort(values, kind="mergesort")
    places = np.empty(len(order), np.int32)
    for place in range(len(order)):
        places[order[place]] = place
    best = _Cut(np.inf, _NO_FEATURE, 0.0)
    across = 0.0
    for place in range(len(order) - 1):
        low = values[order[place]]
        high = values[order[place + 1]]
        if np.isnan(low):
            break
        across += float(_measure_move(attractions, places, order[place]))
        if low != high and across < best.attraction:
            best = _Cut(across, feature, _find_middle(low, high))
    return best


@inline_sum
def _measure_move(attractions: Matrix, places: NDArray[np.int32], row: int) -> np.float32:
    """How the attraction across a cut changes as it passes the row, which then leaves those after it."""
    change = np.float32(0)
    for other in range(len(places)):
        attraction = attractions[row, other]
        change += attraction if places[other] > places[row] else -attraction
    return change


@inline
def _find_middle(low: float, high: float) -> float:
    """In [low, high). If `high` is NaN, only missing values are above it."""
    if np.isnan(high):
        return np.inf
    middle = low / 2 + high / 2
    return middle if low <= middle < high else low
