"""The isolation forest's score, from how few random splits set a row apart (Liu, Ting and Zhou, 2008)."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from streamforest.detectors.interface import Training
from streamforest.detectors.scales import Mask
from streamforest.errors import ModelError
from streamforest.trees.forest import Forest, find_leaf_depths
from streamforest.trees.leaves import prepare, sum_leaves
from streamforest.trees.random_splits import grow_random_forest
from streamforest.trees.tables import Floats, Table

# The paper's choices. More of either costs time, and finds little more.
DEFAULT_TREES = 100
DEFAULT_SAMPLE_SIZE = 256


def average_path_length(n_rows: ArrayLike) -> Floats:
    """c(m): the depth at which a random tree on m rows is expected to isolate one."""
    count = np.asarray(n_rows, np.float64)
    others = np.maximum(count - 1, 1)
    formula: Floats = 2 * (np.log(others) + np.euler_gamma) - 2 * others / (others + 1)
    return np.where(count > 2, formula, count == 2)


def limit_depth(sample_size: int) -> int:
    """log2, rounded up: anomalies are set apart sooner."""
    return max(1, (sample_size - 1).bit_length())


@dataclass(frozen=True, eq=False)
class DepthModel:
    """A fitted isolation forest: the `Detector` that goes by depth alone, and to which every NaN is alike."""

    forest: Forest
    path_lengths: Floats  # (n_leaves,): the leaf's depth, plus c(m) of the rows left in it.
    sample_size: int

    def __post_init__(self) -> None:
        lengths = np.array(self.path_lengths, np.float64)
        if lengths.shape != (self.forest.n_leaves,) or not np.isfinite(lengths).all() or self.sample_size < 1:
            raise ModelError("an isolation forest needs a finite path length for each leaf, and a positive sample size")
        lengths.flags.writeable = False
        object.__setattr__(self, "path_lengths", lengths)

    @classmethod
    def fit(cls, X: Table, n_trees: int, sample_size: int, seed: int, **options: Any) -> Self:
        """Grow on X (n_rows, n_features), using all rows if there are too few. `options` are `grow_random_forest`'s."""
        sample_size = int(min(sample_size, X.shape[0]))
        max_depth = limit_depth(sample_size)
        grown = grow_random_forest(
            X, n_trees=n_trees, sample_size=sample_size, max_depth=max_depth, seed=seed, **options
        )
        remaining = average_path_length(np.arange(sample_size + 1))[grown.leaf_size]
        return cls(grown.forest, grown.leaf_depth + remaining, sample_size)

    def join(self, other: Self) -> Self:
        if other.sample_size != self.sample_size:
            raise ValueError(f"trees on {other.sample_size} rows each cannot join trees on {self.sample_size}")
        path_lengths = np.append(self.path_lengths, other.path_lengths)
        return type(self)(self.forest.join(other.forest), path_lengths, self.sample_size)

    @property
    def n_columns(self) -> int:
        return self.forest.n_features

    @cached_property
    def leaf_sizes(self) -> NDArray[np.intp]:
        """(n_leaves,): the rows left in each leaf. They are not stored, but the path lengths give them."""
        lengths = average_path_length(np.arange(1, self.sample_size + 1))
        remaining = self.path_lengths - find_leaf_depths(self.forest)
        return 1 + np.searchsorted((lengths[1:] + lengths[:-1]) / 2, remaining)

    def prepare(self) -> None:
        prepare(self.forest)
        _ = self.leaf_exponents

    def raw_score(self, X: Table, is_unknown: Mask | None = None, n_threads: int = 1) -> Floats:
        """2^(-E[h] / c(m)) for each row, (n_rows,): near 1 for anomalies, and 0.5 or less for most others."""
        exponent = sum_leaves(self.forest, X, self.leaf_exponents, n_threads)
        return 0.5 * np.exp2(exponent)

    @cached_property
    def leaf_exponents(self) -> Floats:
        """Measured from c(m), so that trees without a split give exactly 0.5 and rounding cannot flag every row."""
        expected = float(average_path_length(self.sample_size))
        return (expected - self.path_lengths) / (max(expected, 1) * self.forest.n_trees)


def fit_depth_detector(training: Training) -> tuple[DepthModel, Floats]:
    depth = DepthModel.fit(training.rows, training.n_trees, training.sample_size, training.seed)
    return depth, depth.raw_score(training.held_out)
