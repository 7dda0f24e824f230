"""The stream's supervised head: bagged trees that read a record's fields and its embedding."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from streamforest.errors import ModelError
from streamforest.heads.bags import Bags
from streamforest.heads.ensemble import TreeEnsemble
from streamforest.heads.out_of_bag import predict_out_of_bag
from streamforest.heads.rare import RareModel
from streamforest.job import Labels, Task
from streamforest.online.labelled import Labelled
from streamforest.online.labels import NO, YES
from streamforest.online.quality import measure_quality
from streamforest.records.values import Label
from streamforest.trees.cart.rules import RANDOM, ZOOMED, GrowthRules
from streamforest.trees.tables import Floats

LEAST_LABELS = 16
_TREES, _RARE_TREES = 32, 64


@dataclass(frozen=True, eq=False)
class Head:
    """For rare events, the last column of its tables is the anomaly score."""

    task: Task
    model: TreeEnsemble | RareModel
    classes: Floats  # Their codes, in the order of the model's columns.
    names: tuple[Label, ...]
    corrections: Floats  # For each class, since the window holds more than their share of the rare ones.
    quality: float  # Out of bag.

    def __post_init__(self) -> None:
        n_columns = 2 if isinstance(self.model, RareModel) else self.model.values.n_columns
        if (
            not np.shape(self.classes) == np.shape(self.corrections) == (len(self.names),)
            or len(self.names) > n_columns
        ):
            raise ModelError("a head needs a name and a correction for each class")

    @classmethod
    def fit(cls, settings: Labels, rows: Labelled, names: Mapping[float, Label], seed: int) -> Self | None:
        """None if there are too few labels."""
        X, y, weights, _ = rows
        task, rules = settings.task, _make_rules(settings, X.shape[1])
        classes, codes = np.unique(y[: 0 if task == "regression" else None], return_inverse=True)
        spelt = tuple(names.get(code, bool(code)) for code in classes.tolist())
        if task == "rare":
            if len(classes) < 2:
                return None
            odds = max(weights[y == YES].sum(), 1e-9 * weights.sum()) / max(
                weights[y == NO].sum(), 1e-9 * weights.sum()
            )
            rare, guesses = RareModel.fit(X, y, odds, rules, _RARE_TREES, seed)
            return cls(task, rare, classes, spelt, np.ones(2), measure_quality(task, y, guesses))
        if len(y) < LEAST_LABELS:
            return None
        bags = Bags.bootstrap(*X.shape, n_members=_TREES, seed=seed)
        n_classes = (max(2, len(classes)),) if len(classes) else ()
        ensemble = TreeEnsemble.fit(X, (codes if n_classes else y)[:, None], n_classes, bags, rules)
        corrections = np.maximum(np.bincount(codes, weights[: len(codes)]) / np.bincount(codes), 1e-9)
        head = cls(task, ensemble, classes, spelt, corrections, np.nan)
        columns = predict_out_of_bag(ensemble, [bags], X)
        guesses = np.where(np.isnan(columns[:, 0]), np.nan, head._answer(np.nan_to_num(columns, nan=1))[0])
        return cls(task, ensemble, classes, spelt, corrections, measure_quality(task, y, guesses, weights))

    def predict(self, X: Floats) -> tuple[Floats, dict[str, Iterable[Any]]]:
        """The guesses, as `measure_quality` takes them, and the members of the results."""
        return self._answer(self.model.predict(X))

    def measure_importances(self) -> Floats:
        return (self.model.ensemble if isinstance(self.model, RareModel) else self.model).measure_importances()

    def _answer(self, columns: Floats) -> tuple[Floats, dict[str, Iterable[Any]]]:
        if self.task == "regression":
            return columns[:, 0], {"prediction": columns[:, 0].tolist()}
        if self.task == "rare":
            guesses, best, probabilities = columns, (columns > 0.5).astype(np.intp), columns
        else:
            shares = columns[:, : len(self.classes)] * self.corrections
            best = shares.argmax(axis=1)
            chosen = shares[:, self.classes == YES].sum(axis=1) if self.classes[-1] <= YES else shares.max(axis=1)
            guesses, probabilities = self.classes[best], chosen / shares.sum(axis=1)
        return guesses, {
            "prediction": list(map(self.names.__getitem__, best.tolist())),
            "probability": probabilities.tolist(),
        }


def _make_rules(settings: Labels, n_features: int) -> GrowthRules:
    estimator = settings.estimator or ("extra_trees" if settings.task == "rare" else "random_forest")
    some = n_features // 3 if settings.task == "regression" else int(np.sqrt(n_features))
    return GrowthRules(
        max_features=n_features if estimator == "bagging" else some + 1,
        thresholds=RANDOM if estimator == "extra_trees" else ZOOMED,
        max_depth=16,
    )
