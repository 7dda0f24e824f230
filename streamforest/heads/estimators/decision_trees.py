"""Decision trees, as scikit-learn estimators."""

import math
from dataclasses import replace
from typing import Any, Self

import numpy as np
import sklearn
from numpy.typing import ArrayLike, NDArray
from sklearn.utils import Bunch
from sklearn.utils.validation import check_is_fitted

from streamforest.docstrings import document
from streamforest.errors import ModelError
from streamforest.estimator import check_weights, resolve_size
from streamforest.heads.bags import Bags
from streamforest.heads.ensemble import TreeEnsemble
from streamforest.heads.estimators.docstrings import (
    CLASSIFIER_ATTRIBUTES,
    CLASSIFIER_PARAMETERS,
    REGRESSOR_ATTRIBUTES,
    REGRESSOR_PARAMETERS,
    TREE_ATTRIBUTES,
)
from streamforest.heads.estimators.supervised import CRITERIA, Classifier, Regressor, Supervised
from streamforest.heads.node_contents import describe_nodes
from streamforest.members import mark_paths
from streamforest.sklearn_trees import write_tree
from streamforest.trees.cart.rules import EXACT, RANDOM, UNLIMITED, GrowthRules
from streamforest.trees.forest import find_leaf_depths
from streamforest.trees.leaves import find_leaves
from streamforest.trees.sampling import Draws
from streamforest.trees.tables import Floats, Table, is_sparse


class BaseDecisionTree(Supervised):
    """A single tree is kept as an ensemble of one, which draws every row and column once."""

    _model: TreeEnsemble
    _drawn: tuple[NDArray[np.intp], int] | None = None  # In bagging: its columns, and how many the ensemble has.

    def fit(self, X: Table, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Grow the tree.

        Parameters
        ----------
        X : array, frame or sparse matrix of shape (n_rows, n_features)
            Real numbers, with NaN for a missing value.
        y : array of shape (n_rows,) or (n_rows, n_outputs)
            Classes or numbers.
        sample_weight : array of shape (n_rows,), optional
            How much each row counts.
        """
        X, targets = self._check_table_and_targets(X, y)
        n_rows, n_features = X.shape
        targets = targets.reshape(n_rows, -1)
        self._learn_targets(targets)
        weights = check_weights(sample_weight, X)
        if getattr(self, "class_weight", None) is not None:
            weights = self._weigh_classes(self.class_weight, targets, weights)
        bags = Bags(self._draw_seed(), range(1), Draws(n_rows, n_rows), Draws(n_features, n_features))
        rules = self._make_rules(n_rows, n_features)
        codes = self._encode(targets)
        n_classes = self._count_classes()
        self._model = TreeEnsemble.fit(X, codes, n_classes, bags, rules, weights=weights, with_statistics=True)
        return self

    def apply(self, X: Table) -> NDArray[np.intp]:
        """(n_rows,): each row's leaf, counted from the left. For its number in `tree_`, use `to_sklearn().apply`."""
        rows = self._check_rows(X)
        return find_leaves(self._model.forest, rows)[:, 0].astype(np.intp)

    def decision_path(self, X: Table) -> Any:
        """A sparse (n_rows, n_nodes) matrix, with a one at each node of `tree_` that a row passes."""
        rows = self._check_rows(X)
        return mark_paths(self._model.forest, find_leaves(self._model.forest, rows))[0]

    def cost_complexity_pruning_path(self, X: Table, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Any:
        """Grow a copy in full. Gives the `ccp_alphas` at which it would lose leaves, and its `impurities` at each."""
        unpruned = sklearn.clone(self).set_params(ccp_alpha=0.0).fit(X, y, sample_weight)
        return Bunch(**sklearn.tree._tree.ccp_pruning_path(unpruned.tree_))

    def to_sklearn(self) -> Any:
        """An equal tree of scikit-learn's, for `plot_tree`, shap or skl2onnx. It rounds X to float32."""
        return self._export(sklearn.tree)

    @property
    def tree_(self) -> Any:
        """The tree in scikit-learn's form. It is a copy: changing it changes no prediction."""
        check_is_fitted(self)
        if "_sklearn_tree" not in self.__dict__:
            try:
                self._sklearn_tree = self._write_tree(self._model)
            except ModelError as error:
                raise AttributeError(f"there is no tree_: {error}") from None
        return self._sklearn_tree

    @property
    def max_features_(self) -> int:
        check_is_fitted(self)
        return self._count_tried_features(self.n_features_in_)

    def get_depth(self) -> int:
        """The most splits on the way to a leaf."""
        check_is_fitted(self)
        return int(find_leaf_depths(self._model.forest).max())

    def get_n_leaves(self) -> int:
        """The number of leaves."""
        check_is_fitted(self)
        return self._model.forest.n_leaves

    @property
    def feature_importances_(self) -> Floats:
        """(n_features,): shares of the fall in impurity."""
        check_is_fitted(self)
        return self._model.measure_importances()

    def _check_rows(self, X: Table) -> Table:
        """A bagged tree takes either the columns that it drew or all of the ensemble's."""
        if self._drawn is not None:
            columns, n_columns = self._drawn
            if np.shape(X)[1:] == (n_columns,):
                X = (X.tocsr() if is_sparse(X) else np.asarray(X))[:, columns]
        return super()._check_rows(X)

    def _write_tree(self, model: TreeEnsemble) -> Any:
        n_classes = self._count_classes()
        contents = describe_nodes(model, n_classes, CRITERIA[self.criterion])
        return write_tree(model.forest, contents, n_classes or [1] * self.n_outputs_)

    def _export(self, package: Any, **changes: Any) -> Any:
        twin = super()._export(package, **changes)
        twin.tree_ = self._write_tree(self._model)
        twin.max_features_ = self.max_features_
        return twin

    def _export_as_member(self, votes: bool) -> Any:
        """In scikit-learn's ensembles, a member's classes are the numbers of the ensemble's."""
        twin = self.to_sklearn()
        if votes:
            twin.tree_ = self._write_tree(replace(self._model, values=self._model.values.as_votes()))
        if numbers := [np.arange(count) for count in self._count_classes()]:
            twin.classes_ = numbers if len(numbers) > 1 else numbers[0]
        return twin

    def _count_tried_features(self, n_features: int) -> int:
        if self.max_features is None:
            return n_features
        if self.max_features == "sqrt":
            return math.isqrt(n_features)
        if self.max_features == "log2":
            return max(1, int(math.log2(n_features)))
        return resolve_size(self.max_features, n_features)

    def _make_rules(self, n_rows: int, n_features: int) -> GrowthRules:
        return GrowthRules(
            max_features=self._count_tried_features(n_features),
            thresholds=RANDOM if self.splitter == "random" else EXACT,
            criterion=CRITERIA[self.criterion],
            max_depth=self.max_depth or UNLIMITED,
            min_samples_split=resolve_size(self.min_samples_split, n_rows, round_up=True),
            min_samples_leaf=resolve_size(self.min_samples_leaf, n_rows, round_up=True),
            min_weight_fraction_leaf=self.min_weight_fraction_leaf,
            min_impurity_decrease=self.min_impurity_decrease,
            max_leaf_nodes=self.max_leaf_nodes or UNLIMITED,
            ccp_alpha=self.ccp_alpha,
        )


@document(CLASSIFIER_PARAMETERS, CLASSIFIER_ATTRIBUTES | TREE_ATTRIBUTES)
class DecisionTreeClassifier(Classifier, BaseDecisionTree):
    """A decision tree (CART), by Gini impurity or entropy. Takes scikit-learn's parameters.

    Examples
    --------
    >>> DecisionTreeClassifier().fit([[0], [1e-9]], ["low", "high"]).predict([[1]]).tolist()
    ['high']
    """

    def __init__(
        self,
        *,
        criterion: str = "gini",
        splitter: str = "best",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = None,
        random_state: Any = None,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        class_weight: Any = None,
        ccp_alpha: float = 0.0,
        monotonic_cst: None = None,
    ) -> None:
        self._set_parameters(locals())


@document(REGRESSOR_PARAMETERS, REGRESSOR_ATTRIBUTES | TREE_ATTRIBUTES)
class DecisionTreeRegressor(Regressor, BaseDecisionTree):
    """A decision tree (CART), by squared error, absolute error or Poisson deviance. Takes scikit-learn's parameters.

    Examples
    --------
    >>> import numpy as np
    >>> X = np.random.default_rng(0).standard_normal((1_000, 3))
    >>> model = DecisionTreeRegressor(random_state=0).fit(X, 5 + X[:, 0])
    >>> model.predict([[0, 0, 0], [1, 0, 0]]).round().tolist()
    [5.0, 6.0]
    """

    def __init__(
        self,
        *,
        criterion: str = "squared_error",
        splitter: str = "best",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = None,
        random_state: Any = None,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        ccp_alpha: float = 0.0,
        monotonic_cst: None = None,
    ) -> None:
        self._set_parameters(locals())


def is_our_tree(estimator: Any) -> bool:
    """Ensembles grow these together, without calling their methods. A subclass may have changed those."""
    return type(estimator) in (DecisionTreeClassifier, DecisionTreeRegressor)
