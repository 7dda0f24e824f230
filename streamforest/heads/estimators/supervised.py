"""What makes a supervised estimator a classifier or a regressor: how targets become columns, and columns answers."""

from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils import Tags
from sklearn.utils._param_validation import Interval, RealNotInt, StrOptions
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import assert_all_finite

from streamforest.estimator import COUNT, SHARE, Constraints, TreeEstimator
from streamforest.sklearn_trees import copy_attributes, export
from streamforest.trees.cart.rules import ABSOLUTE, ENTROPY, POISSON, SQUARES
from streamforest.trees.tables import Floats, Table, is_sparse

_CLASS_CRITERIA = {"gini": SQUARES, "entropy": ENTROPY, "log_loss": ENTROPY}
# Friedman's measure of a split is the fall in squared error, written another way.
_NUMBER_CRITERIA = {"squared_error": SQUARES, "friedman_mse": SQUARES, "absolute_error": ABSOLUTE, "poisson": POISSON}
CRITERIA = _CLASS_CRITERIA | _NUMBER_CRITERIA


class Supervised(TreeEstimator):
    """`_model.predict` gives a column for each class of each output, or for each numeric output."""

    _parameter_constraints: ClassVar[Constraints] = TreeEstimator._parameter_constraints | {
        "max_features": [COUNT, SHARE, StrOptions({"sqrt", "log2"}), None],
        "min_weight_fraction_leaf": [Interval(Real, 0, 0.5, closed="both")],
        "max_leaf_nodes": [Interval(Integral, 2, None, closed="left"), None],
        "min_impurity_decrease": [Interval(Real, 0, None, closed="left")],
        "ccp_alpha": [Interval(Real, 0, None, closed="left")],
        "splitter": [StrOptions({"best", "random"})],
        "max_samples": [COUNT, Interval(RealNotInt, 0, None, closed="neither"), None],
        "bootstrap_features": ["boolean"],
        "oob_score": ["boolean", callable],
    }
    _unsupported: ClassVar[dict[str, Any]] = {"monotonic_cst": None}
    _stored = (
        *TreeEstimator._stored,
        "_model",
        "_bags",
        "_converted_features",
        "n_outputs_",
        "classes_",
        "oob_score_",
        "oob_decision_function_",
        "oob_prediction_",
    )

    def _check_table_and_targets(self, X: Table, y: Any) -> tuple[Table, NDArray[Any]]:
        if is_sparse(y):
            raise ValueError("y cannot be sparse: pass y.toarray()")
        multi_output = self.__sklearn_tags__().target_tags.multi_output
        X, targets = self._check_training(X, y, multi_output=multi_output)
        return X, targets

    def _predict_columns(self, X: Table) -> Floats:
        rows = self._check_rows(X)
        columns: Floats = self._model.predict(rows, self._count_threads(), self._uses_hard_voting)
        return columns

    def _export(self, package: Any, **changes: Any) -> Any:
        """The estimator in scikit-learn's `package` that is named as ours is, fitted but for its trees."""
        if getattr(self, "criterion", None) == "friedman_mse":
            changes["criterion"] = "squared_error"  # scikit-learn is giving up the other name.
        twin = export(self, package, **changes)
        copy_attributes(self, twin, "n_outputs_", "classes_", "n_classes_", "oob_score_")
        return twin

    def _is_consistent(self) -> bool:
        n_columns = sum(self._count_classes()) or self.n_outputs_
        return super()._is_consistent() and self._model.values.n_columns == n_columns

    @property
    def _uses_hard_voting(self) -> bool:
        return getattr(self, "voting", None) == "hard"

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


class Classifier(ClassifierMixin, Supervised):  # type: ignore[misc]
    _parameter_constraints: ClassVar[Constraints] = Supervised._parameter_constraints | {
        "criterion": [StrOptions(set(_CLASS_CRITERIA))],
        "class_weight": [StrOptions({"balanced", "balanced_subsample"}), dict, list, None],
        "voting": [StrOptions({"soft", "hard"})],
    }
    _oob_attribute = "oob_decision_function_"

    def predict(self, X: Table) -> NDArray[Any]:
        """The likeliest class, as (n_rows,) or (n_rows, n_outputs)."""
        return self._to_predictions(self._predict_columns(X))

    def predict_proba(self, X: Table) -> Any:
        """(n_rows, n_classes) in the order of `classes_`, or a list of those for several outputs."""
        return self._split_by_output(self._predict_columns(X))

    def predict_log_proba(self, X: Table) -> Any:
        """The natural logarithm of `predict_proba`."""
        with np.errstate(divide="ignore"):
            return self._split_by_output(np.log(self._predict_columns(X)))

    @property
    def n_classes_(self) -> Any:
        return len(self.classes_) if self.n_outputs_ == 1 else self._count_classes()

    def _learn_targets(self, y: NDArray[Any]) -> None:
        check_classification_targets(y)
        if not self._is_warm():
            classes = [np.unique(column) for column in y.T]
            self.n_outputs_ = len(classes)
            self.classes_ = classes if len(classes) > 1 else classes[0]

    def _encode(self, y: NDArray[Any]) -> NDArray[Any]:
        codes = np.empty(y.shape, np.intp)
        for classes, column, out in zip(self._list_classes(), y.T, codes.T, strict=True):
            out[:] = np.searchsorted(classes, column).clip(max=len(classes) - 1)
            if (classes[out] != column).any():
                raise ValueError("y has a class that the estimator was not fitted with")
        return codes

    def _weigh_classes(self, class_weight: Any, y: NDArray[Any], weights: Floats | None) -> Floats:
        product: Floats = compute_sample_weight(class_weight, y) * (1 if weights is None else weights)
        if not (np.isfinite(product).all() and product.min() >= 0 and product.any()):
            raise ValueError("class_weight must be finite, not negative, and leave some row a weight")
        return product

    def _list_classes(self) -> list[Any]:
        return [self.classes_] if self.n_outputs_ == 1 else list(self.classes_)

    def _count_classes(self) -> list[int]:
        return [len(classes) for classes in self._list_classes()]

    def _split_by_output(self, columns: Floats) -> Any:
        if self.n_outputs_ == 1:
            return columns
        ends = np.cumsum(self._count_classes())
        return np.split(columns, ends[:-1], axis=1)

    def _to_predictions(self, columns: Floats) -> NDArray[Any]:
        if self.n_outputs_ == 1:
            answers: NDArray[Any] = self._list_classes()[0][columns.argmax(axis=1)]
            return answers
        outputs = zip(self.classes_, self._split_by_output(columns), strict=True)
        return np.column_stack([classes[shares.argmax(axis=1)] for classes, shares in outputs])

    def _measure_loss(self, y: NDArray[Any], columns: Floats) -> float:
        is_wrong = self._to_predictions(columns).reshape(y.shape) != y
        return float(is_wrong.any(axis=1).mean())

    def _measure_score(self, y: NDArray[Any], columns: Floats) -> float:
        return 1 - self._measure_loss(y, columns)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


class Regressor(RegressorMixin, Supervised):  # type: ignore[misc]
    _parameter_constraints: ClassVar[Constraints] = Supervised._parameter_constraints | {
        "criterion": [StrOptions(set(_NUMBER_CRITERIA))]
    }
    _oob_attribute = "oob_prediction_"

    def predict(self, X: Table) -> Floats:
        """The predicted numbers, as (n_rows,) or (n_rows, n_outputs)."""
        return self._to_predictions(self._predict_columns(X))

    def _learn_targets(self, y: NDArray[Any]) -> None:
        if not self._is_warm():
            self.n_outputs_ = y.shape[1]

    def _encode(self, y: NDArray[Any]) -> Floats:
        if y.shape[1] != self.n_outputs_:
            raise ValueError(f"y has {y.shape[1]} outputs, but the estimator was fitted with {self.n_outputs_}")
        numbers = y.astype(np.float64)
        assert_all_finite(numbers, input_name="y")
        return numbers

    def _count_classes(self) -> list[int]:
        return []

    def _to_predictions(self, columns: Floats) -> Floats:
        return columns[:, 0] if self.n_outputs_ == 1 else columns

    def _split_by_output(self, columns: Floats) -> Floats:
        return self._to_predictions(columns)

    def _measure_loss(self, y: NDArray[Any], columns: Floats) -> float:
        return float(np.mean((columns - self._encode(y)) ** 2))

    def _measure_score(self, y: NDArray[Any], columns: Floats) -> float:
        return float(r2_score(y, columns))
