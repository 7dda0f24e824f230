"""Bagging (Breiman, 1996) of our trees or of any scikit-learn estimator."""

from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from sklearn.base import is_classifier
from sklearn.utils import Tags, get_tags
from sklearn.utils._param_validation import HasMethods

from streamforest.estimator import COUNT, SHARE, Constraints, resolve_size
from streamforest.heads.bagged import Bagged
from streamforest.heads.foreign import ForeignEnsemble
from streamforest.heads.tasks import Classifier, Regressor
from streamforest.heads.trees import DecisionTree, DecisionTreeClassifier, DecisionTreeRegressor
from streamforest.trees.sampling import Draws

_CONSTRAINTS: Constraints = {"estimator": [HasMethods(["fit", "predict"]), None], "max_features": [COUNT, SHARE]}


class Bagging(Bagged):
    @property
    def estimators_features_(self) -> list[NDArray[np.intp]]:
        """The columns of X that each of `estimators_` takes."""
        if isinstance(self._model, ForeignEnsemble):
            return self._model.features
        return [np.arange(self.n_features_in_)] * len(self._model)

    def _make_member(self) -> Any:
        if self.estimator is None:
            return DecisionTreeClassifier() if isinstance(self, Classifier) else DecisionTreeRegressor()
        if isinstance(self.estimator, DecisionTree) and is_classifier(self.estimator) != isinstance(self, Classifier):
            raise ValueError(f"{type(self).__name__} cannot bag a {type(self.estimator).__name__}")
        return self.estimator

    def _draw_features(self, n_features: int) -> Draws:
        n_draws = resolve_size(self.max_features, n_features)
        if n_draws > n_features:
            raise ValueError(f"max_features asks for {n_draws} of {n_features} features")
        return Draws(n_features, n_draws, bool(self.bootstrap_features))

    @property
    def _table_rules(self) -> dict[str, Any]:
        is_ours = self.estimator is None or isinstance(self.estimator, DecisionTree)
        return super()._table_rules | ({} if is_ours else {"dtype": None})

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if hasattr(self.estimator, "__sklearn_tags__"):
            member = get_tags(self.estimator).input_tags
            tags.input_tags.allow_nan, tags.input_tags.sparse = member.allow_nan, member.sparse
        return tags


class BaggingClassifier(Classifier, Bagging):
    """Takes scikit-learn's parameters, and `voting`: "soft" averages probabilities, and "hard" counts votes."""

    _parameter_constraints: ClassVar[Constraints] = Classifier._parameter_constraints | _CONSTRAINTS

    def __init__(
        self,
        estimator: Any = None,
        n_estimators: int = 10,
        *,
        max_samples: float | None = None,
        max_features: float = 1.0,
        bootstrap: bool = True,
        bootstrap_features: bool = False,
        oob_score: Any = False,
        warm_start: bool = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        voting: str = "soft",
    ) -> None:
        self._set_parameters(locals())

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = tags.classifier_tags.multi_label = False
        return tags


class BaggingRegressor(Regressor, Bagging):
    """The mean of its members. Takes scikit-learn's parameters."""

    _parameter_constraints: ClassVar[Constraints] = Regressor._parameter_constraints | _CONSTRAINTS

    def __init__(
        self,
        estimator: Any = None,
        n_estimators: int = 10,
        *,
        max_samples: float | None = None,
        max_features: float = 1.0,
        bootstrap: bool = True,
        bootstrap_features: bool = False,
        oob_score: Any = False,
        warm_start: bool = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self._set_parameters(locals())
