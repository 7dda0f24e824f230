"""Random forests (Breiman, 2001) and extra trees (Geurts, Ernst and Wehenkel, 2006).

scikit-learn reads an estimator's parameters from its constructor, so each class spells them out.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamforest.docstrings import document
from streamforest.heads.ensemble import TreeEnsemble
from streamforest.heads.estimators.base_ensemble import BaseEnsemble
from streamforest.heads.estimators.decision_trees import DecisionTreeClassifier, DecisionTreeRegressor
from streamforest.heads.estimators.docstrings import (
    CLASSIFIER_PARAMETERS,
    ENSEMBLE_CLASSIFIER_ATTRIBUTES,
    ENSEMBLE_REGRESSOR_ATTRIBUTES,
    REGRESSOR_PARAMETERS,
)
from streamforest.heads.estimators.supervised import Classifier, Regressor
from streamforest.members import mark_paths
from streamforest.trees.cart.rules import ZOOMED
from streamforest.trees.leaves import find_leaves
from streamforest.trees.sampling import Draws
from streamforest.trees.tables import Table


class BaseForest(BaseEnsemble):
    """An ensemble of our trees, which take their parameters from the forest's own."""

    _model: TreeEnsemble
    _best_thresholds = ZOOMED
    _splitter = "best"

    def apply(self, X: Table) -> NDArray[np.intp]:
        """(n_rows, n_estimators): the leaf in each tree, counted from its left."""
        rows = self._check_rows(X)
        return find_leaves(self._model.forest, rows, self._count_threads()).astype(np.intp)

    def decision_path(self, X: Table) -> tuple[Any, NDArray[np.int64]]:
        """The nodes that each row passes.

        Returns
        -------
        indicator : sparse matrix of shape (n_rows, n_nodes of all trees)
            With a one at each node passed.
        tree_start : ndarray of shape (n_estimators + 1,)
            The first column of each tree, whose nodes are numbered as in its `tree_`.
        """
        rows = self._check_rows(X)
        return mark_paths(self._model.forest, find_leaves(self._model.forest, rows, self._count_threads()))

    @property
    def estimator(self) -> Any:
        """An unfitted tree with the forest's parameters."""
        return self._make_member()

    def _check_parameters(self) -> None:
        super()._check_parameters()
        if self.max_samples is not None and not self.bootstrap:
            raise ValueError("max_samples needs bootstrap=True")

    def _make_member(self) -> Any:
        kind = DecisionTreeClassifier if isinstance(self, Classifier) else DecisionTreeRegressor
        shared = vars(kind()).keys() - {"splitter", "class_weight", "random_state"}
        return kind(splitter=self._splitter, **{name: getattr(self, name) for name in shared})

    def _plan_feature_draws(self, n_features: int) -> Draws:
        return Draws(n_features, n_features)


@document(CLASSIFIER_PARAMETERS, ENSEMBLE_CLASSIFIER_ATTRIBUTES)
class RandomForestClassifier(Classifier, BaseForest):
    """Bagged trees that take the best split among `max_features` random features. Takes scikit-learn's parameters.

    Examples
    --------
    >>> import numpy as np
    >>> X = np.random.default_rng(0).standard_normal((1_000, 3))
    >>> model = RandomForestClassifier(random_state=0).fit(X, X[:, 0] > 1)
    >>> model.predict([[0, 0, 0], [2, 0, 0]]).tolist()
    [False, True]
    """

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "gini",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = "sqrt",
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = True,
        oob_score: Any = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        warm_start: bool = False,
        class_weight: Any = None,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
        monotonic_cst: None = None,
    ) -> None:
        self._set_parameters(locals())


@document(REGRESSOR_PARAMETERS, ENSEMBLE_REGRESSOR_ATTRIBUTES)
class RandomForestRegressor(Regressor, BaseForest):
    """Bagged trees that take the best split among `max_features` random features. Takes scikit-learn's parameters.

    Examples
    --------
    >>> import numpy as np
    >>> X = np.random.default_rng(0).standard_normal((1_000, 3))
    >>> model = RandomForestRegressor(random_state=0).fit(X, 5 + X[:, 0])
    >>> model.predict([[0, 0, 0], [1, 0, 0]]).round().tolist()
    [5.0, 6.0]
    """

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "squared_error",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = 1.0,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = True,
        oob_score: Any = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        warm_start: bool = False,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
        monotonic_cst: None = None,
    ) -> None:
        self._set_parameters(locals())


@document(CLASSIFIER_PARAMETERS, ENSEMBLE_CLASSIFIER_ATTRIBUTES)
class ExtraTreesClassifier(Classifier, BaseForest):
    """Trees that try one random threshold in each of `max_features` features. Takes scikit-learn's parameters.

    Examples
    --------
    >>> import numpy as np
    >>> X = np.random.default_rng(0).standard_normal((1_000, 3))
    >>> model = ExtraTreesClassifier(random_state=0).fit(X, X[:, 0] > 1)
    >>> model.predict([[0, 0, 0], [2, 0, 0]]).tolist()
    [False, True]
    """

    _splitter = "random"

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "gini",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = "sqrt",
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = False,
        oob_score: Any = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        warm_start: bool = False,
        class_weight: Any = None,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
        monotonic_cst: None = None,
    ) -> None:
        self._set_parameters(locals())


@document(REGRESSOR_PARAMETERS, ENSEMBLE_REGRESSOR_ATTRIBUTES)
class ExtraTreesRegressor(Regressor, BaseForest):
    """Trees that try one random threshold in each of `max_features` features. Takes scikit-learn's parameters.

    Examples
    --------
    >>> import numpy as np
    >>> X = np.random.default_rng(0).standard_normal((1_000, 3))
    >>> model = ExtraTreesRegressor(random_state=0).fit(X, 5 + X[:, 0])
    >>> model.predict([[0, 0, 0], [1, 0, 0]]).round().tolist()
    [5.0, 6.0]
    """

    _splitter = "random"

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "squared_error",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = 1.0,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = False,
        oob_score: Any = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        warm_start: bool = False,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
        monotonic_cst: None = None,
    ) -> None:
        self._set_parameters(locals())
