"""Bagged supervised trees, without an estimator's parameters and input checks. One tree is an ensemble of one."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from streamforest.errors import ModelError
from streamforest.heads.bags import Bags
from streamforest.heads.leaf_statistics import LeafStatistics
from streamforest.heads.leaf_values import LeafValues
from streamforest.trees.cart.growth import Samples, grow_trees
from streamforest.trees.cart.pruning import prune
from streamforest.trees.cart.ranks import rank_table
from streamforest.trees.cart.rules import ABSOLUTE, ENTROPY, POISSON, GrowthRules
from streamforest.trees.cart.workspace import Targets
from streamforest.trees.forest import Forest, Splits, join_splits
from streamforest.trees.tables import Floats, Table
from streamforest.trees.threads import map_on_threads

_ITEMS_PER_TASK = 1 << 18  # Bounds the memory that a thread's samples take.
_MOST_EXPONENT = 400  # Four to this power, or to its negative, is still a normal float.


@dataclass(frozen=True, eq=False)
class TreeEnsemble:
    """The trees, with what their leaves predict."""

    forest: Forest
    values: LeafValues
    decrease: Floats  # (n_splits,): each split's fall in impurity.
    statistics: LeafStatistics | None = None  # The stream's heads have none, nor have models of stored format 1.

    def __post_init__(self) -> None:
        if len(self.values) != self.forest.n_leaves or self.decrease.shape != self.forest.splits.feature.shape:
            raise ModelError("an ensemble needs values for each leaf, and a decrease for each split")
        if self.statistics is not None and len(self.statistics.n_rows) != self.forest.n_leaves:
            raise ModelError("an ensemble's statistics do not match its leaves")

    @classmethod
    def fit(
        cls,
        X: Table,
        y: NDArray[Any],
        n_classes: Sequence[int],
        bags: Bags,
        rules: GrowthRules,
        *,
        weights: Floats | None = None,
        balance: bool = False,
        with_statistics: bool = False,
        n_threads: int = 1,
    ) -> Self:
        """`y` is (n_rows, n_outputs): finite numbers if `n_classes` is empty, and otherwise each output's class.

        `weights` multiply the draws. With `balance`, the classes in each bag are given equal weight.
        """
        if (bags.rows.n_items, bags.features.n_items) != X.shape or y.ndim != 2 or len(y) != X.shape[0]:
            raise ValueError("X, y and the bags differ in shape")
        if not np.isfinite(y).all() or (n_classes and not ((y >= 0) & (y < n_classes)).all()):
            raise ValueError("y must hold finite numbers, or the numbers of classes")
        if rules.criterion == POISSON and (y.min() < 0 or not y.any()):
            raise ValueError("Poisson regression needs a y that is never negative, and not all zero")
        table = rank_table(X, n_threads)
        rules = rules.normalise()
        first_classes = np.cumsum([0, *n_classes[:-1]])  # Classes are numbered on from one output to the next.
        outcomes = np.array(y + first_classes, np.float64, order="C")
        targets = _as_targets(outcomes, sum(n_classes), rules.criterion)
        order = np.argsort(y[:, 0], kind="stable") if targets.n_classes else np.arange(len(y))
        unit_weight = 1.0 if weights is None else weights.max()  # Samples weigh in multiples of this.

        def grow(part: Bags) -> Any:
            samples = _draw_samples(part, order, weights, y if balance else None)
            features = np.where(part.count_features(), np.arange(X.shape[1]), -1)
            grown = grow_trees(table, targets, samples, features, part.fitting_seeds(), rules)
            grown = prune(grown, X.shape[1], rules)
            if rules.criterion == ABSOLUTE:
                values = LeafValues.of_medians(samples, grown.leaf_end, outcomes)
            else:
                values = LeafValues.of(samples, grown.leaf_end, outcomes, sum(n_classes))
            statistics = describe(samples, grown.leaf_end, values) if with_statistics else None
            return join_splits([grown.splits]), values, grown.decrease.copy(), statistics  # Without the spare room.

        def describe(samples: Samples, leaf_end: NDArray[np.int64], values: LeafValues) -> LeafStatistics:
            n_numbers = 0 if n_classes else y.shape[1]
            predicted = values.value[: len(values) * n_numbers].reshape(len(values), n_numbers)
            return LeafStatistics.measure(samples, leaf_end, outcomes, predicted, rules.criterion, unit_weight)

        trees_per_thread = math.ceil(len(bags.members) / n_threads)
        trees_per_task = max(1, min(_ITEMS_PER_TASK // max(X.shape), trees_per_thread))
        parts = map_on_threads(grow, bags.split(trees_per_task), n_threads)
        return cls._assemble(X.shape[1], *zip(*parts, strict=True))

    @classmethod
    def _assemble(
        cls,
        n_features: int,
        splits: Sequence[Splits],
        values: Sequence[LeafValues],
        decreases: Sequence[Floats],
        statistics: Sequence[LeafStatistics | None],
    ) -> Self:
        known = [each for each in statistics if each is not None]
        joined = LeafStatistics.join(known) if len(known) == len(statistics) else None
        return cls(Forest(join_splits(splits), n_features), LeafValues.join(values), np.hstack(decreases), joined)

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        if len(parts) == 1:
            return parts[0]
        pieces = [(part.forest.splits, part.values, part.decrease, part.statistics) for part in parts]
        return cls._assemble(parts[0].forest.n_features, *zip(*pieces, strict=True))

    def __len__(self) -> int:
        return self.forest.n_trees

    def take(self, trees: range) -> Self:
        if len(trees) == len(self):
            return self
        ends = [trees.start, trees.stop]
        leaves = self.forest.leaf_start[ends]
        splits = self.forest.splits.tree_start[ends]
        statistics = None if self.statistics is None else self.statistics.take(*leaves)
        return type(self)(self.forest.take(*ends), self.values.take(*leaves), self.decrease[slice(*splits)], statistics)

    def on_columns(self, columns: NDArray[np.intp]) -> Self:
        """The same trees for `X[:, columns]`, which must hold all that they read."""
        places = np.zeros(self.forest.n_features, np.int32)
        places[columns] = np.arange(len(columns))
        splits = self.forest.splits
        return replace(self, forest=Forest(splits._replace(feature=places[splits.feature]), len(columns)))

    def predict(self, X: Table, n_threads: int = 1, vote: bool = False) -> Floats:
        """(n_rows, n_columns): the trees' mean target or class shares, or with `vote`, the shares of their votes."""
        values = self._votes if vote else self.values
        return values.sum(self.forest, X, n_threads) / len(self)

    def sum_chosen(self, X: Table, chosen: NDArray[np.bool_], n_threads: int, vote: bool) -> Floats:
        """As `predict`, but a sum, over the trees that `chosen` (n_trees, n_rows) marks for each row."""
        values = self._votes if vote else self.values
        return values.sum_chosen(self.forest, X, chosen, n_threads)

    def used_features(self) -> NDArray[Any]:
        return np.unique(self.forest.splits.feature)

    def measure_importances(self) -> Floats:
        """(n_features,): each feature's share of the fall in impurity, with every tree counting the same."""
        splits = self.forest.splits
        tree_of_split = np.arange(len(self)).repeat(np.diff(splits.tree_start))
        tree_totals = np.bincount(tree_of_split, self.decrease)[tree_of_split]
        share_of_tree = self.decrease / np.where(tree_totals, tree_totals, 1)
        importances = np.bincount(splits.feature, share_of_tree, self.forest.n_features)
        shares: Floats = importances / (importances.sum() or 1.0)
        return shares

    @cached_property
    def _votes(self) -> LeafValues:
        return self.values.as_votes()


def _as_targets(y: Floats, n_classes: int, criterion: int) -> Targets:
    n_outputs = y.shape[1]
    if n_classes == 2 and n_outputs == 1 and criterion != ENTROPY:
        return Targets(y, 0, 2.0)  # Gini on two classes is twice the squared error, which needs no counting of classes.
    if n_classes:
        return Targets(y, n_classes, 1 / n_outputs)
    exponent = int(np.frexp(np.abs(y).max())[1])  # Scaled to about one, so that squares neither vanish nor overflow.
    unit = 2.0 ** min(max(exponent, -_MOST_EXPONENT), _MOST_EXPONENT)
    gain_scale = unit if criterion in (POISSON, ABSOLUTE) else unit * unit
    return Targets(np.ldexp(y, -exponent), 0, gain_scale / n_outputs)


def balance_classes(weights: Floats, codes: NDArray[Any]) -> Floats:
    """Weights with the same sum, under which each output's classes weigh the same."""
    balanced = weights.copy()
    for classes in codes.T:
        totals = np.bincount(classes, weights)
        fair_total = weights.sum() / max(1, np.count_nonzero(totals))
        factors = fair_total / np.where(totals, totals, 1)
        balanced *= factors[classes]
    return balanced


def _draw_samples(
    bags: Bags, order: NDArray[np.intp], weights: Floats | None, balanced_classes: NDArray[Any] | None
) -> Samples:
    """Each has its rows in `order`."""
    drawn = bags.count_rows() * (1.0 if weights is None else weights / weights.max())
    if balanced_classes is not None:
        drawn = np.array([balance_classes(bag, balanced_classes) for bag in drawn])
    samples = Samples.of(drawn, order)
    if not np.diff(samples.start).all():
        raise ValueError("a bag drew only rows of zero weight")
    return samples
