"""Bagging (Breiman, 1996) of our trees or of any scikit-learn estimator."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn import get_config
from sklearn.base import clone, is_classifier
from sklearn.utils import Tags, get_tags
from sklearn.utils._param_validation import HasMethods
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from streamforest.docstrings import document
from streamforest.errors import ModelError
from streamforest.estimator import COUNT, SHARE, Constraints, resolve_size
from streamforest.heads.estimators.base_ensemble import BaseEnsemble
from streamforest.heads.estimators.decision_trees import (
    BaseDecisionTree,
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    is_our_tree,
)
from streamforest.heads.estimators.docstrings import (
    BAGGING_ATTRIBUTES,
    BAGGING_PARAMETERS,
    ENSEMBLE_CLASSIFIER_ATTRIBUTES,
    ENSEMBLE_REGRESSOR_ATTRIBUTES,
)
from streamforest.heads.estimators.supervised import Classifier, Regressor
from streamforest.heads.sklearn_ensemble import SklearnEnsemble
from streamforest.trees.sampling import Draws
from streamforest.trees.tables import Floats, Table

_CONSTRAINTS: Constraints = {"estimator": [HasMethods(["fit", "predict"]), None], "max_features": [COUNT, SHARE]}


class BaseBagging(BaseEnsemble):
    """An ensemble of copies of `estimator`, which may each see only some of the columns."""

    _converted_features: Sequence[NDArray[np.intp]] = ()  # Of the members from `from_sklearn`, which have no bags.

    def fit(self, X: Table, y: ArrayLike, sample_weight: ArrayLike | None = None, **metadata: Any) -> Self:
        """Fit each member on its own sample.

        Parameters
        ----------
        X : array, frame or sparse matrix of shape (n_rows, n_features)
            What the members take. Our trees take real numbers, with NaN for a missing value.
        y : array of shape (n_rows,) or (n_rows, n_outputs)
            Classes or numbers.
        sample_weight : array of shape (n_rows,), optional
            Where rows are drawn, their relative chances, as in scikit-learn. Otherwise, how much each row counts.
        **metadata
            For the members' `fit`, under scikit-learn's metadata routing.
        """
        return self._fit(X, y, sample_weight, self._route("fit", metadata))

    @property
    def estimators_features_(self) -> list[NDArray[np.intp]]:
        """The columns of X that each of `estimators_` drew, and takes."""
        check_is_fitted(self)
        return [*self._converted_features, *(columns for bags in self._bags for columns in bags.list_features())]

    def get_metadata_routing(self) -> Any:
        """Which of the members' methods gets the metadata that is passed to each of ours."""
        mapping = MethodMapping()
        for caller, callee in self._map_methods().items():
            mapping.add(caller=caller, callee=callee)
        router = MetadataRouter(owner=type(self).__name__).add_self_request(self)
        return router.add(estimator=self._make_member(), method_mapping=mapping)

    def _map_methods(self) -> dict[str, str]:
        return {"fit": "fit", "predict": "predict"}

    def _route(self, method: str, metadata: dict[str, Any]) -> dict[str, Any]:
        """What the members have asked for, under their names for it."""
        if not metadata:
            return {}
        if not get_config()["enable_metadata_routing"]:
            raise ValueError(f"to pass {sorted(metadata)} on, call sklearn.set_config(enable_metadata_routing=True)")
        routed: dict[str, Any] = process_routing(self, method, **metadata).estimator[self._map_methods()[method]]
        return routed

    def _predict_with(self, method: str, X: Table, metadata: dict[str, Any]) -> Floats:
        routed = self._route(method, metadata)
        if not routed:
            return self._predict_columns(X)
        rows = self._check_rows(X)
        assert isinstance(self._model, SklearnEnsemble)  # Our trees ask for no metadata.
        return self._model.predict(rows, self._count_threads(), self._uses_hard_voting, routed)

    def _extract_member(self, index: int) -> Any:
        if isinstance(self._model, SklearnEnsemble):
            return self._model.estimators[index]
        tree = super()._extract_member(index)
        columns = self._list_own_features(index)
        if len(columns) != self.n_features_in_:
            tree._model = tree._model.on_columns(columns)
            tree._drawn = (columns, self.n_features_in_)
            tree.n_features_in_ = len(columns)
        return tree

    def _list_own_features(self, index: int) -> NDArray[np.intp]:
        if index < len(self._converted_features):
            return self._converted_features[index]
        bags = next(bags for bags in self._bags if index in bags.members)
        return replace(bags, members=range(index, index + 1)).list_features()[0]

    def _export(self, package: Any, **changes: Any) -> Any:
        twin = super()._export(package, **changes)
        twin.estimator = clone(twin.estimator_)
        twin.estimators_features_ = self.estimators_features_
        return twin

    def _export_member(self, index: int) -> Any:
        if not isinstance(self._model, SklearnEnsemble):
            return super()._export_member(index)
        member = self._model.estimators[index]
        if self._uses_hard_voting and hasattr(member, "predict_proba"):
            raise ModelError(f"scikit-learn's bagging cannot take a hard vote of {type(member).__name__}")
        return deepcopy(member)

    def _make_member(self) -> Any:
        if self.estimator is None:
            return DecisionTreeClassifier() if isinstance(self, Classifier) else DecisionTreeRegressor()
        if isinstance(self.estimator, BaseDecisionTree) and is_classifier(self.estimator) != isinstance(
            self, Classifier
        ):
            raise ValueError(f"{type(self).__name__} cannot bag a {type(self.estimator).__name__}")
        return self.estimator

    def _plan_feature_draws(self, n_features: int) -> Draws:
        n_draws = resolve_size(self.max_features, n_features)
        if n_draws > n_features:
            raise ValueError(f"max_features asks for {n_draws} of {n_features} features")
        return Draws(n_features, n_draws, bool(self.bootstrap_features))

    @property
    def _validation_options(self) -> dict[str, Any]:
        options = super()._validation_options
        if not (self.estimator is None or is_our_tree(self.estimator)):
            options["dtype"] = None  # Other estimators may take more than numbers.
        return options

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if hasattr(self.estimator, "__sklearn_tags__"):
            member = get_tags(self.estimator).input_tags
            tags.input_tags.allow_nan = member.allow_nan
            tags.input_tags.sparse = member.sparse
        return tags


@document(BAGGING_PARAMETERS, ENSEMBLE_CLASSIFIER_ATTRIBUTES | BAGGING_ATTRIBUTES)
class BaggingClassifier(Classifier, BaseBagging):
    """Copies of a classifier, each fitted on a random sample. Takes scikit-learn's parameters, and `voting`.

    Examples
    --------
    >>> import numpy as np
    >>> X = np.random.default_rng(0).standard_normal((1_000, 3))
    >>> model = BaggingClassifier(voting="hard", random_state=0).fit(X, X[:, 0] > 1)
    >>> model.predict([[0, 0, 0], [2, 0, 0]]).tolist()
    [False, True]
    """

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

    def predict(self, X: Table, **metadata: Any) -> NDArray[Any]:
        """The likeliest class, as (n_rows,). `metadata` is for the members, as in `fit`."""
        return self._to_predictions(self._predict_with("predict", X, metadata))

    def predict_proba(self, X: Table, **metadata: Any) -> Floats:
        """(n_rows, n_classes) in the order of `classes_`."""
        return self._predict_with("predict_proba", X, metadata)

    def predict_log_proba(self, X: Table, **metadata: Any) -> Floats:
        """The natural logarithm of `predict_proba`."""
        with np.errstate(divide="ignore"):
            return np.log(self._predict_with("predict_log_proba", X, metadata))

    @available_if(lambda self: hasattr(self.estimator, "decision_function"))  # type: ignore[untyped-decorator]
    def decision_function(self, X: Table, **metadata: Any) -> Floats:
        """The mean of the members' `decision_function`, where they have one."""
        rows = self._check_rows(X)
        assert isinstance(self._model, SklearnEnsemble)
        return self._model.decide(rows, self._count_threads(), self._route("decision_function", metadata))

    def _map_methods(self) -> dict[str, str]:
        averages = hasattr(self._make_member(), "predict_proba") and not self._uses_hard_voting
        callee = "predict_proba" if averages else "predict"
        predictions = dict.fromkeys(["predict", "predict_proba", "predict_log_proba"], callee)
        return {"fit": "fit", "decision_function": "decision_function", **predictions}

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = tags.classifier_tags.multi_label = False
        return tags


@document(BAGGING_PARAMETERS, ENSEMBLE_REGRESSOR_ATTRIBUTES | BAGGING_ATTRIBUTES)
class BaggingRegressor(Regressor, BaseBagging):
    """The mean of copies of a regressor, each fitted on a random sample. Takes scikit-learn's parameters.

    Examples
    --------
    >>> import numpy as np
    >>> X = np.random.default_rng(0).standard_normal((1_000, 3))
    >>> model = BaggingRegressor(random_state=0).fit(X, 5 + X[:, 0])
    >>> model.predict([[0, 0, 0], [1, 0, 0]]).round().tolist()
    [5.0, 6.0]
    """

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

    def predict(self, X: Table, **metadata: Any) -> Floats:
        """The members' mean, as (n_rows,) or (n_rows, n_outputs). `metadata` is for the members, as in `fit`."""
        return self._to_predictions(self._predict_with("predict", X, metadata))
