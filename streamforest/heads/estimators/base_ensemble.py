"""What forests and bagging share: drawing bags, fitting members, and judging them on the rows that they left out."""

from typing import Any, Self
from warnings import warn

import numpy as np
import sklearn
from numpy.typing import ArrayLike, NDArray
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted, column_or_1d

from streamforest.estimator import check_weights, resolve_size
from streamforest.heads.bags import Bags
from streamforest.heads.ensemble import TreeEnsemble, balance_classes
from streamforest.heads.estimators.decision_trees import is_our_tree
from streamforest.heads.estimators.supervised import Supervised
from streamforest.heads.out_of_bag import predict_out_of_bag
from streamforest.heads.permutation_importance import measure_permutation_losses
from streamforest.heads.sklearn_ensemble import SklearnEnsemble
from streamforest.members import Ensemble
from streamforest.sklearn_trees import copy_attributes
from streamforest.trees.cart.rules import EXACT
from streamforest.trees.sampling import Draws
from streamforest.trees.tables import Floats, Table, is_sparse

_REMEDY = 'use more estimators, or class_weight="balanced_subsample" in place of weights'
_UNKNOWN_BAGS = "a model from from_sklearn does not know which rows its members drew"
_SUSPICIOUSLY_FEW_DRAWS = 10  # As when the weights were scaled to add up to one.
_TOO_MANY_DRAWS = 2**31  # Counts of draws have 32 bits.


class BaseEnsemble(Supervised, Ensemble):
    """Subclasses give `_make_member`, an unfitted estimator to copy, and `_plan_feature_draws`."""

    _model: TreeEnsemble | SklearnEnsemble
    _bags: list[Bags]  # One for each warm start.
    _best_thresholds = EXACT  # How members with splitter="best" look for a threshold.

    def fit(self, X: Table, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit each member on its own sample.

        Parameters
        ----------
        X : array, frame or sparse matrix of shape (n_rows, n_features)
            Real numbers, with NaN for a missing value.
        y : array of shape (n_rows,) or (n_rows, n_outputs)
            Classes or numbers.
        sample_weight : array of shape (n_rows,), optional
            Where rows are drawn, their relative chances, as in scikit-learn. Otherwise, how much each row counts.
        """
        return self._fit(X, y, sample_weight, {})

    def _fit(self, X: Table, y: ArrayLike, sample_weight: ArrayLike | None, metadata: dict[str, Any]) -> Self:
        """`metadata` is for the `fit` of members that are not our trees."""
        X, targets = self._check_table_and_targets(X, y)
        if targets.shape[1:] == (1,):
            targets = column_or_1d(targets, warn=True)
        targets = targets.reshape(X.shape[0], -1)
        if self.oob_score and not self.bootstrap and self.max_samples is None:
            raise ValueError("Out of bag estimation needs bootstrap=True, or else no row is left out")
        self._learn_targets(targets)
        if members := self._new_members():
            model, bags = self._fit_members(X, targets, check_weights(sample_weight, X), members, metadata)
            self._model = type(model).join([self._model, model]) if members.start else model
            self._bags = [*self._bags, bags] if members.start else [bags]
        for name in ("oob_score_", self._oob_attribute):
            self.__dict__.pop(name, None)
        if self.oob_score:
            self._set_oob_score(X, targets)
        return self

    def oob_importances(self, X: Table, y: ArrayLike) -> Floats:
        """(n_features,): how much a member's error on the rows that it left out grows when a feature is shuffled.

        X and y are the training data. The error is the share misclassified, or the mean squared error. Unlike
        `feature_importances_`, this does not favour features with many values.
        """
        check_is_fitted(self)
        X, targets = self._validate(X, y, reset=False, multi_output=True)
        n_rows, n_features = X.shape
        targets = targets.reshape(n_rows, -1)
        X = X.tocsr() if is_sparse(X) else X
        single_bags = [bag for bags in self._check_bags(n_rows) for bag in bags.split(1)]
        random = np.random.default_rng(self._bags[0].seed)
        total = np.zeros(n_features)
        n_members = 0
        has_oob = np.zeros(n_rows, np.bool_)
        for bag in single_bags:
            left_out = np.flatnonzero(bag.count_rows()[0] == 0)
            if not len(left_out):
                continue
            member = self._model.take(bag.members)
            total += measure_permutation_losses(member, X[left_out], targets[left_out], self._measure_loss, random)
            n_members += 1
            has_oob[left_out] = True
        if not n_members:
            raise ValueError("no row is out of bag: fit with bootstrap=True")
        if self._lacks_a_class(targets, has_oob):
            raise ValueError(f"the rows of one class were all in every bag: {_REMEDY}")
        return total / n_members

    @property
    def feature_importances_(self) -> Floats:
        """(n_features,): shares of the fall in impurity."""
        check_is_fitted(self)
        if isinstance(self._model, SklearnEnsemble):
            raise AttributeError("only trees have importances by impurity: use oob_importances")
        return self._model.measure_importances()

    @property
    def estimator_(self) -> Any:
        """The unfitted estimator that the members are copies of."""
        check_is_fitted(self)
        return clone(self._make_member())

    @property
    def estimators_samples_(self) -> list[NDArray[np.int32]]:
        """The rows that each member drew, with repeats."""
        if not self._knows_its_bags():
            raise AttributeError(_UNKNOWN_BAGS)
        return [rows for bags in self._bags for rows in bags.list_rows()]

    def to_sklearn(self) -> Any:
        """An equal ensemble of scikit-learn's, for shap, skl2onnx or `plot_tree`. It rounds X to float32."""
        return self._export(sklearn.ensemble)

    def _export(self, package: Any, **changes: Any) -> Any:
        twin = super()._export(package, **changes)
        twin.estimators_ = [self._export_member(index) for index in range(len(self))]
        twin.estimator_ = clone(twin.estimators_[0])
        twin.n_estimators = len(self)
        return twin

    def _export_member(self, index: int) -> Any:
        return self._extract_member(index)._export_as_member(self._uses_hard_voting)

    def _count_members(self) -> int:
        return len(self._model)

    def _knows_its_bags(self) -> bool:
        return sum(len(bags.members) for bags in self._bags) == len(self)

    def _extract_member(self, index: int) -> Any:
        """One of our trees, as a fitted estimator that gives the ensemble's classes."""
        tree = clone(self._make_member())
        tree._model = self._model.take(range(index, index + 1))
        copy_attributes(self, tree, "n_features_in_", "n_outputs_", "classes_")
        return tree

    def _fit_members(
        self, X: Table, y: NDArray[Any], weights: Floats | None, members: range, metadata: dict[str, Any]
    ) -> tuple[Any, Bags]:
        n_rows, n_features = X.shape
        member = self._make_member()
        codes = self._encode(y)
        n_classes = self._count_classes()
        n_threads = self._count_threads()

        balances_each_bag = getattr(self, "class_weight", None) == "balanced_subsample" and self.bootstrap
        if not balances_each_bag:
            weights = self._apply_class_weight(y, codes, weights)
        rows = Draws(n_rows, self._count_draws(n_rows, weights), bool(self.bootstrap), weights)
        bags = Bags(self._draw_seed(), members, rows, self._plan_feature_draws(n_features))
        if self.bootstrap or rows.n_draws < n_rows:
            weights = None  # They have served as the rows' chances, and must not count twice.
        if not is_our_tree(member):
            return SklearnEnsemble.fit(member, X, codes, sum(n_classes), bags, weights, n_threads, metadata), bags

        member._check_parameters()
        rules = member._make_rules(n_rows, bags.features.n_draws)
        if rules.thresholds == EXACT:
            rules = rules._replace(thresholds=self._best_thresholds)
        if getattr(member, "class_weight", None) is not None:
            weights = self._weigh_classes(member.class_weight, y, weights)
        trees = TreeEnsemble.fit(
            X,
            codes,
            n_classes,
            bags,
            rules,
            weights=weights,
            balance=balances_each_bag,
            with_statistics=True,
            n_threads=n_threads,
        )
        return trees, bags

    def _apply_class_weight(self, y: NDArray[Any], codes: NDArray[Any], weights: Floats | None) -> Floats | None:
        class_weight = getattr(self, "class_weight", None)
        if class_weight is None:
            return weights
        if isinstance(class_weight, str):
            return balance_classes(np.ones(len(y)) if weights is None else weights, codes)
        weighted: Floats = self._weigh_classes(class_weight, y, weights)
        return weighted

    def _count_draws(self, n_rows: int, weights: Floats | None) -> int:
        total_weight = n_rows if weights is None else weights.sum()
        n_draws = resolve_size(self.max_samples or n_rows, total_weight)
        if n_draws > n_rows and not self.bootstrap:
            raise ValueError(f"max_samples asks for {n_draws} of {n_rows} rows, without replacement")
        if weights is not None and isinstance(self.max_samples, float):
            outcome = f"max_samples is a share of the total weight, so each member draws {n_draws:,} of {n_rows:,} rows"
            if n_draws >= _TOO_MANY_DRAWS:
                raise ValueError(f"{outcome}: give a count instead")
            if n_draws < min(_SUSPICIOUSLY_FEW_DRAWS, self.max_samples * n_rows / 2):
                warn(f"{outcome}: give a count instead", stacklevel=5)
        return n_draws

    def _lacks_a_class(self, y: NDArray[Any], has_oob: NDArray[np.bool_]) -> bool:
        """Figures that leave out a whole class would flatter the model."""
        if not self._count_classes():
            return False
        return any(len(np.setdiff1d(column, column[has_oob])) > 0 for column in y.T)

    def _check_bags(self, n_rows: int) -> list[Bags]:
        if not self._knows_its_bags():
            raise ValueError(f"out-of-bag figures need a new fit: {_UNKNOWN_BAGS}")
        for bags in self._bags:
            if bags.rows.n_items != n_rows:
                raise ValueError(f"out-of-bag figures need the {bags.rows.n_items} training rows, but got {n_rows}")
        return self._bags

    def _set_oob_score(self, X: Table, y: NDArray[Any]) -> None:
        X = X.tocsr() if is_sparse(X) else X
        bags = self._check_bags(len(y))
        columns = predict_out_of_bag(self._model, bags, X, self._count_threads(), self._uses_hard_voting)
        has_oob = ~np.isnan(columns[:, 0])
        if not has_oob.all():
            # It starts as scikit-learn's does, so that programs' filters of warnings go on working.
            warn(
                f"Some inputs do not have OOB scores. They were in every bag, so theirs are NaN: {_REMEDY}",
                stacklevel=4,
            )
        setattr(self, self._oob_attribute, self._split_by_output(columns))
        if not has_oob.any() or self._lacks_a_class(y, has_oob):
            self.oob_score_ = np.nan
        elif callable(self.oob_score):
            answers = self._to_predictions(columns[has_oob])
            self.oob_score_ = self.oob_score(y[has_oob].reshape(answers.shape), answers)
        else:
            self.oob_score_ = self._measure_score(y[has_oob], columns[has_oob])
