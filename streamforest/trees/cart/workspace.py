"""The arrays that one thread reuses for every node."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamforest.trees.cart.medians import Medians
from streamforest.trees.cart.rules import ABSOLUTE, EXACT, POISSON, GrowthRules
from streamforest.trees.cart.simd import (
    SIMD_WIDTH,
)
from streamforest.trees.cart.sorting import Ranks
from streamforest.trees.sampling import Rows
from streamforest.trees.tables import Floats

SMALL_NODE = 64  # Up to this many rows, every threshold is tried whatever the rules.
_LEAST_BINS = 2_048  # Also the most that a closer look at a grid uses.
_MOST_HISTOGRAM_ITEMS = 1 << 25  # 256 MiB for each thread, which only very many classes reach.


class Targets(NamedTuple):
    values: Floats  # (n_rows, n_outputs): numbers, or classes numbered on from one output to the next.
    n_classes: int  # Of all outputs together, or 0 for numbers.
    gain_scale: float  # Turns a gain on these values into a decrease of the user's impurity.


class OtherCriteria(NamedTuple):
    """For the absolute and Poisson criteria. With None in its place, numba compiles a faster kernel that lacks them."""

    is_absolute: bool
    medians: Medians  # Empty unless `is_absolute`.

    @staticmethod
    def allocate(targets: Targets, n_bins: int, criterion: int) -> "OtherCriteria | None":
        if criterion == ABSOLUTE:
            return OtherCriteria(True, Medians.allocate(targets.values, n_bins))
        if criterion == POISSON:
            return OtherCriteria(False, Medians.allocate(targets.values[:0], 0))
        return None


class Workspace(NamedTuple):
    """A node has a column for its weight, then one for each class that is present or for each numeric output.

    Arrays that are read in vectors have room for padding.
    """

    rows: Rows  # A copy of the node's.
    weights: Floats
    run_ends: Rows  # Of the node's runs of rows of one class.
    run_columns: NDArray[np.uint32]
    columns: NDArray[np.uint32]  # (n_rows, n_outputs), flat: where each of the node's rows adds its amount.
    amounts: Floats
    totals: Floats  # (n_columns,)
    means: Floats  # (n_outputs,), for numbers.
    running: Floats  # (n_columns,)
    class_column: NDArray[np.uint32]  # (n_classes,), zero between nodes.
    ranks: Ranks  # The items of the feature being tried: see `read_ranks`.
    members: Rows
    bins: NDArray[np.uint32]
    histogram: Floats  # (n_bins, n_columns), flat, and zero between features.
    gains: Floats  # (n_bins,): of cutting after each bin.
    bin_sizes: Floats  # (n_bins, 2), flat: rows and weight.
    sort_keys: NDArray[np.uint64]  # (2, n_rows)
    places: Rows  # (n_table_rows,): where each row is in the sample.
    features: NDArray[np.int64]
    constant_until: NDArray[np.int64]  # (n_features,): the end of the node where a feature was last seen constant.
    spare_ints: NDArray[np.uint32]
    spare_floats: Floats
    pending: NDArray[np.int64]  # A stack of right children: end, depth, parent.
    other: OtherCriteria | None

    @staticmethod
    def allocate(targets: Targets, n_features: int, sample_size: int, rules: GrowthRules) -> "Workspace":
        n_table_rows, n_outputs = targets.values.shape
        n_items = sample_size + 2 * SIMD_WIDTH
        n_columns = 1 + min(targets.n_classes or n_outputs, sample_size * n_outputs)
        n_bins = _LEAST_BINS
        if rules.thresholds == EXACT:
            n_bins = max(n_bins, min(n_items, _MOST_HISTOGRAM_ITEMS // n_columns))
        return Workspace(
            rows=np.empty(n_items, np.uint32),
            weights=np.empty(n_items),
            run_ends=np.empty(n_items, np.uint32),
            run_columns=np.empty(n_items, np.uint32),
            columns=np.empty(n_items * n_outputs, np.uint32),
            amounts=np.empty(n_items * n_outputs),
            totals=np.zeros(n_columns + SIMD_WIDTH),
            means=np.empty(n_outputs),
            running=np.empty(n_columns),
            class_column=np.zeros(targets.n_classes, np.uint32),
            ranks=np.empty(n_items, np.uint32),
            members=np.arange(n_items, dtype=np.uint32),
            bins=np.empty(n_items, np.uint32),
            histogram=np.zeros(n_bins * n_columns + SIMD_WIDTH),
            gains=np.empty(n_bins),
            bin_sizes=np.empty(2 * n_bins),
            sort_keys=np.empty((2, n_items if rules.thresholds == EXACT else 0), np.uint64),
            places=np.empty(n_table_rows, np.uint32),
            features=np.empty(n_features, np.int64),
            constant_until=np.empty(n_features, np.int64),
            spare_ints=np.empty(n_items, np.uint32),
            spare_floats=np.empty(n_items),
            pending=np.empty((min(rules.max_depth, sample_size) + 1, 3), np.int64),
            other=OtherCriteria.allocate(targets, n_bins, rules.criterion),
        )
