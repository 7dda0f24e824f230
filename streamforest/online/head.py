"""The stream's supervised head: bagged trees that read a record's fields and its embedding."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from streamforest.heads.bags import Bags
from streamforest.heads.ensemble import TreeEnsemble
from streamforest.records.decode import Label
from streamforest.trees.cart.rules import GrowthRules

LEAST_LABELS = 16
_TREES = 32


class Labelled(NamedTuple):
    X: NDArray[np.float64]
    codes: NDArray[np.intp]  # Indices into `classes`.
    classes: tuple[Label, ...]
    yes: int | None  # For yes-or-no labels, the class whose probability is published.


@dataclass(frozen=True, eq=False)
class Head:
    ensemble: TreeEnsemble
    classes: tuple[Label, ...]
    yes: int | None

    @classmethod
    def fit(cls, labelled: Labelled, leaves: NDArray[Any], seed: int) -> Self:
        features = _features(labelled.X, leaves)
        rules = GrowthRules(max_features=int(np.sqrt(features.shape[1])) + 1, max_depth=16)
        n_classes = max(2, len(labelled.classes))
        bags = Bags.bootstrap(*features.shape, n_members=_TREES, seed=seed)
        ensemble = TreeEnsemble.fit(features, labelled.codes[:, None], (n_classes,), bags, rules)
        return cls(ensemble, labelled.classes, labelled.yes)

    def predict(self, X: NDArray[np.float64], leaves: NDArray[Any]) -> tuple[list[Label], NDArray[np.float64]]:
        """The likeliest classes, and the probability of yes or, for other labels, of that class."""
        shares = self.ensemble.predict(_features(X, leaves))
        probabilities = shares.max(axis=1) if self.yes is None else shares[:, self.yes]
        return list(map(self.classes.__getitem__, shares.argmax(axis=1).tolist())), np.minimum(probabilities, 1.0)


def _features(X: NDArray[np.float64], leaves: NDArray[Any]) -> NDArray[np.float64]:
    """Leaves are numbered left to right, so a split on a leaf id cuts off whole subtrees: no one-hot is needed."""
    return np.hstack([X, leaves])
