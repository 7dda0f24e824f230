"""What forests and bagging share: drawing bags, fitting members, and judging them on the rows that they left out."""

from typing import Any, Self
from warnings import warn

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from streamforest.estimator import check_weights, resolve_size
from streamforest.heads.bags import Bags
from streamforest.heads.ensemble import TreeEnsemble, balance_classes
from streamforest.heads.foreign import ForeignEnsemble
from streamforest.heads.importance import measure_permutation_losses
from streamforest.heads.out_of_bag import predict_out_of_bag
from streamforest.heads.tasks import Supervised
from streamforest.heads.trees import DecisionTree
from streamforest.trees.cart.rules import EXACT
from streamforest.trees.sampling import Draws
from streamforest.trees.tables import Floats, Table, is_sparse

_REMEDY = 'use more estimators, or class_weight="balanced_subsample" in place of weights'


class Bagged(Supervised):
    """Subclasses give `_make_member`, an unfitted estimator to copy, and `_draw_features`."""

    _model: TreeEnsemble | ForeignEnsemble
    _bags: list[Bags]  # One for each warm start.
    _best_thresholds = EXACT

    def fit(self, X: Table, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """X is (n_rows, n_features), and y is (n_rows,) or (n_rows, n_outputs).

        Where rows are drawn, weights are their relative chances, as in scikit-learn.
        """
        X, targets = self._check_table_and_targets(X, y)
        if targets.shape[1:] == (1,):
            targets = column_or_1d(targets, warn=True)
        targets = targets.reshape(X.shape[0], -1)
        if self.oob_score and not self.bootstrap and self.max_samples is None:
            raise ValueError("Out of bag estimation needs bootstrap=True, or else no row is left out")
        self._learn_targets(targets)
        if members := self._new_members(len(self._model) if self._is_warm() else 0):
            model, bags = self._fit_members(X, targets, check_weights(sample_weight, X), members)
            self._model = type(model).join([self._model, model]) if members.start else model
            self._bags = [*self._bags, bags] if members.start else [bags]
        for name in ("oob_score_", self._out_of_bag_name, "_trees"):
            self.__dict__.pop(name, None)
        if self.oob_score:
            self._judge_out_of_bag(X, targets)
        return self

    def oob_importances(self, X: Table, y: ArrayLike) -> Floats:
        """(n_features,): how much a member's error on the rows that it left out grows when a feature is shuffled.

        X and y are the training data. The error is the share misclassified, or the mean squared error. Unlike
        `feature_importances_`, this does not favour features with many values.
        """
        check_is_fitted(self)
        X, targets = validate_data(self, X, y, reset=False, multi_output=True, **self._table_rules)
        targets, X = targets.reshape(X.shape[0], -1), X.tocsr() if is_sparse(X) else X
        random, total, n_members = np.random.default_rng(self._bags[0].seed), np.zeros(X.shape[1]), 0
        judged = np.zeros(X.shape[0], np.bool_)
        for bag in (bag for bags in self._check_bags(X.shape[0]) for bag in bags.split(1)):
            if len(rows := np.flatnonzero(bag.count_rows()[0] == 0)):
                member = self._model.take(bag.members)
                total += measure_permutation_losses(member, X[rows], targets[rows], self._measure_loss, random)
                n_members, judged[rows] = n_members + 1, True
        if not n_members:
            raise ValueError("no row is out of bag: fit with bootstrap=True")
        if self._has_unjudged_class(targets, judged):
            raise ValueError(f"the rows of one class were all in every bag: {_REMEDY}")
        return total / n_members

    @property
    def feature_importances_(self) -> Floats:
        """(n_features,): shares of the fall in impurity."""
        check_is_fitted(self)
        if isinstance(self._model, ForeignEnsemble):
            raise AttributeError("only trees have importances by impurity: use oob_importances")
        return self._model.measure_importances()

    @property
    def estimators_(self) -> tuple[Any, ...]:
        """The members. Our trees among them take all the columns of X, and give the ensemble's classes."""
        if isinstance(self._model, ForeignEnsemble):
            return tuple(self._model.estimators)
        if "_trees" not in self.__dict__:
            shared = {
                name: vars(self)[name] for name in ("n_features_in_", "n_outputs_", "classes_") if name in vars(self)
            }
            self._trees = [clone(self._make_member()) for _ in range(len(self._model))]
            for index, tree in enumerate(self._trees):
                vars(tree).update(shared, _model=self._model.take(range(index, index + 1)))
        return tuple(self._trees)

    @property
    def estimators_samples_(self) -> list[NDArray[np.intp]]:
        """The rows that each member drew, with repeats."""
        return [np.arange(len(counts)).repeat(counts) for bags in self._bags for counts in bags.count_rows()]

    def _fit_members(self, X: Table, y: NDArray[Any], weights: Floats | None, members: range) -> tuple[Any, Bags]:
        member, n_rows, n_threads = self._make_member(), X.shape[0], self._count_threads()
        class_weight = getattr(self, "class_weight", None)
        balances_bags = class_weight == "balanced_subsample" and self.bootstrap
        codes, n_classes = self._encode(y), self._count_classes()
        if isinstance(class_weight, str) and not balances_bags:
            weights = balance_classes(np.ones(n_rows) if weights is None else weights, codes)
        elif class_weight is not None and not balances_bags:
            weights = self._weigh_classes(class_weight, y, weights)
        rows = Draws(n_rows, self._count_draws(n_rows, weights), bool(self.bootstrap), weights)
        bags = Bags(self._draw_seed(), members, rows, self._draw_features(X.shape[1]))
        weights = None if self.bootstrap or rows.n_draws < n_rows else weights  # Unless they were used as chances.
        if not isinstance(member, DecisionTree):
            return ForeignEnsemble.fit(member, X, codes, sum(n_classes), bags, weights, n_threads), bags

        member._check_parameters()
        rules = member._make_rules(n_rows, bags.features.n_draws)
        rules = rules._replace(thresholds=self._best_thresholds) if rules.thresholds == EXACT else rules
        if getattr(member, "class_weight", None) is not None:
            weights = self._weigh_classes(member.class_weight, y, weights)
        return TreeEnsemble.fit(
            X, codes, n_classes, bags, rules, weights=weights, balance=balances_bags, n_threads=n_threads
        ), bags

    def _count_draws(self, n_rows: int, weights: Floats | None) -> int:
        n_draws = resolve_size(self.max_samples or n_rows, n_rows if weights is None else weights.sum())
        if n_draws > n_rows and not self.bootstrap:
            raise ValueError(f"max_samples asks for {n_draws} of {n_rows} rows, without replacement")
        if weights is not None and isinstance(self.max_samples, float):
            outcome = f"max_samples is a share of the total weight, so each member draws {n_draws:,} of {n_rows:,} rows"
            if n_draws >= 2**31:
                raise ValueError(f"{outcome}: give a count instead")
            if n_draws < min(10, self.max_samples * n_rows / 2):
                warn(f"{outcome}: give a count instead", stacklevel=4)
        return n_draws

    def _has_unjudged_class(self, y: NDArray[Any], judged: NDArray[np.bool_]) -> bool:
        """Figures that leave out a whole class would flatter the model."""
        return bool(self._count_classes()) and any(len(np.setdiff1d(column, column[judged])) for column in y.T)

    def _check_bags(self, n_rows: int) -> list[Bags]:
        for bags in self._bags:
            if bags.rows.n_items != n_rows:
                raise ValueError(f"out-of-bag figures need the {bags.rows.n_items} training rows, but got {n_rows}")
        return self._bags

    def _judge_out_of_bag(self, X: Table, y: NDArray[Any]) -> None:
        X = X.tocsr() if is_sparse(X) else X
        columns = predict_out_of_bag(self._model, self._check_bags(len(y)), X, self._count_threads(), self._votes)
        judged = ~np.isnan(columns[:, 0])
        if not judged.all():
            warn(f"Some rows were in every bag, so their out-of-bag predictions are NaN: {_REMEDY}", stacklevel=3)
        setattr(self, self._out_of_bag_name, self._present(columns))
        if not judged.any() or self._has_unjudged_class(y, judged):
            self.oob_score_ = np.nan
        elif callable(self.oob_score):
            answers = self._answer(columns[judged])
            self.oob_score_ = self.oob_score(y[judged].reshape(answers.shape), answers)
        else:
            self.oob_score_ = self._measure_score(y[judged], columns[judged])
