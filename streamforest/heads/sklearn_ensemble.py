"""Bagged copies of any scikit-learn estimator, behind the same methods as our own trees."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn import config_context, get_config
from sklearn.base import clone
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import _check_method_params, has_fit_parameter

from streamforest.heads.bags import Bags
from streamforest.trees.tables import Floats, Table
from streamforest.trees.threads import map_on_threads


@dataclass(frozen=True, eq=False)
class SklearnEnsemble:
    """It has the methods of `TreeEnsemble`, which says what they give."""

    estimators: list[Any]
    features: list[NDArray[np.intp]]  # The columns that each estimator takes.
    n_classes: int  # 0 for numbers.
    n_outputs: int

    @classmethod
    def fit(
        cls,
        estimator: Any,
        X: Table,
        y: NDArray[Any],
        n_classes: int,
        bags: Bags,
        weights: Floats | None,
        n_threads: int,
        metadata: dict[str, Any],
    ) -> Self:
        """`y` is (n_rows, n_outputs), as for `TreeEnsemble.fit`. `weights` multiply the draws."""
        takes_weights = _takes_weights(estimator)
        if weights is not None and not takes_weights:
            raise ValueError(f"{type(estimator).__name__} takes no weights: use bootstrap=True, which draws by them")
        n_outputs = y.shape[1]
        if n_outputs == 1:
            y = y[:, 0]

        def fit_one(bag: Bags) -> Any:
            member = _clone_with_seeds(estimator, np.random.default_rng(bag.fitting_seeds()))
            (features,) = bag.list_features()
            if takes_weights:  # Then a bag that lacks a rare class can still be fitted.
                drawn = bag.count_rows()[0] * (1.0 if weights is None else weights)
                member.fit(_take_columns(X, features), y, sample_weight=drawn, **metadata)
            else:
                (rows,) = bag.list_rows()
                member.fit(_take_columns(X[rows], features), y[rows], **_check_method_params(X, metadata, rows))
            return cls([member], [features], n_classes, n_outputs)

        return cls.join(_map_with_settings(fit_one, bags.split(1), n_threads))

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        estimators = [estimator for part in parts for estimator in part.estimators]
        features = [columns for part in parts for columns in part.features]
        return replace(parts[0], estimators=estimators, features=features)

    def __len__(self) -> int:
        return len(self.estimators)

    def take(self, members: range) -> Self:
        part = slice(members.start, members.stop)
        return replace(self, estimators=self.estimators[part], features=self.features[part])

    def used_features(self) -> NDArray[Any]:
        return np.unique(np.concatenate(self.features))

    def predict(
        self, X: Table, n_threads: int = 1, vote: bool = False, metadata: dict[str, Any] | None = None
    ) -> Floats:
        return self._average(lambda index: self._predict_one(index, X, vote, metadata or {}), n_threads)

    def decide(self, X: Table, n_threads: int, metadata: dict[str, Any]) -> Floats:
        """The mean of the members' `decision_function`."""
        if any(len(estimator.classes_) != self.n_classes for estimator in self.estimators):
            raise ValueError("a bag lacked a class, so the members' decisions cannot be averaged: raise max_samples")

        def decide_one(index: int) -> Any:
            return self.estimators[index].decision_function(_take_columns(X, self.features[index]), **metadata)

        return self._average(decide_one, n_threads)

    def _average(self, answer: Callable[[int], Floats], n_threads: int) -> Floats:
        total: Any = 0
        for first in range(0, len(self), n_threads):  # A few at a time, which bounds memory and fixes the sum's order.
            members = range(len(self))[first : first + n_threads]
            for predictions in _map_with_settings(answer, members, n_threads):
                total = total + predictions
        mean: Floats = total / len(self)
        return mean

    def sum_chosen(self, X: Table, chosen: NDArray[np.bool_], n_threads: int, vote: bool) -> Floats:
        totals = np.zeros((X.shape[0], self.n_classes or self.n_outputs))
        for index, rows in enumerate(map(np.flatnonzero, chosen)):
            if len(rows):
                totals[rows] += self._predict_one(index, X[rows], vote, {})
        return totals

    def _predict_one(self, index: int, X: Table, vote: bool, metadata: dict[str, Any]) -> Floats:
        estimator = self.estimators[index]
        X = _take_columns(X, self.features[index])
        if not self.n_classes:
            return np.asarray(estimator.predict(X, **metadata), np.float64).reshape(X.shape[0], -1)
        shares = np.zeros((X.shape[0], self.n_classes))
        if vote or not hasattr(estimator, "predict_proba"):
            shares[np.arange(len(shares)), estimator.predict(X, **metadata)] = 1
        else:
            shares[:, estimator.classes_] = estimator.predict_proba(X, **metadata)
        return shares


def _takes_weights(estimator: Any) -> bool:
    """Under metadata routing, a pipeline passes them on to the steps that ask for them."""
    if has_fit_parameter(estimator, "sample_weight"):
        return True
    is_routing = get_config()["enable_metadata_routing"]
    return bool(is_routing and get_routing_for_object(estimator).consumes("fit", ["sample_weight"]))


def _map_with_settings(function: Callable[[Any], Any], tasks: Sequence[Any], n_threads: int) -> list[Any]:
    """scikit-learn keeps its settings by thread, so other threads must be given the caller's."""
    settings = get_config()

    def call(task: Any) -> Any:
        with config_context(**settings):
            return function(task)

    return map_on_threads(call, tasks, n_threads)


def _clone_with_seeds(estimator: Any, random: np.random.Generator) -> Any:
    """Each `random_state` in it, however deeply nested, gets a seed of its own."""
    member = clone(estimator)
    names = [name for name in sorted(member.get_params()) if name.rpartition("__")[2] == "random_state"]
    seeds = random.integers(2**31, size=len(names))
    member.set_params(**dict(zip(names, seeds.tolist(), strict=True)))
    return member


def _take_columns(X: Table, features: NDArray[np.intp]) -> Table:
    return X if np.array_equal(features, np.arange(X.shape[1])) else X[:, features]
