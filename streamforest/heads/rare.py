"""Learning from a few confirmed cases: balanced bags of trees, with the anomaly score as a prior."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from streamforest.errors import ModelError
from streamforest.heads.bags import Bags
from streamforest.heads.ensemble import TreeEnsemble
from streamforest.heads.out_of_bag import predict_out_of_bag
from streamforest.trees.cart.rules import GrowthRules
from streamforest.trees.sampling import Draws
from streamforest.trees.tables import Floats

_OTHERS_PER_CASE = 6
_LEAST_CASES, _MOST_CASES = 4, 256  # Drawn for each bag.
_PRIOR_CASES = 0.5  # What the anomaly score is worth, beside the square root of the number of cases.
_LEAST_CHECKED_CASES = 5


@dataclass(frozen=True, eq=False)
class RareModel:
    """Its tables end with a column of anomaly scores."""

    ensemble: TreeEnsemble
    prior_weight: float
    slope: float  # These two turn the bags' log odds into those of the stream.
    intercept: float

    def __post_init__(self) -> None:
        if (
            self.ensemble.values.n_columns != 2
            or not np.isfinite([self.prior_weight, self.slope, self.intercept]).all()
        ):
            raise ModelError("a rare-event model needs two classes and finite weights")

    @classmethod
    def fit(
        cls, X: Floats, y: Floats, odds: float, rules: GrowthRules, n_trees: int, seed: int, n_threads: int = 1
    ) -> tuple[Self, Floats]:
        """`y` is 1 or 0, and `odds` are those of a 1 in the stream. Also gives the out-of-bag probabilities."""
        n_cases = int(y.sum())
        shares = np.where(y, 1 / n_cases, 1 / (len(y) - n_cases))
        n_drawn = min(max(n_cases, _LEAST_CASES), _MOST_CASES)
        ratio = min(_OTHERS_PER_CASE, (len(y) - n_cases) / n_drawn)
        rows = Draws(len(y), round(n_drawn * (1 + ratio)), True, shares * np.where(y, 1, ratio))
        bags = Bags(seed, range(n_trees), rows, Draws(X.shape[1], X.shape[1]))
        ensemble = TreeEnsemble.fit(X, y[:, None], (2,), bags, rules, n_threads=n_threads)
        model = cls(ensemble, _PRIOR_CASES / (_PRIOR_CASES + math.sqrt(n_cases)), 1.0, math.log(odds * ratio))
        log_odds = model._blend(predict_out_of_bag(ensemble, [bags], X, n_threads)[:, 1], X)
        if n_cases >= _LEAST_CHECKED_CASES:
            judged, weights = ~np.isnan(log_odds), n_cases * shares / np.where(y, 1, odds)
            model = model._corrected(log_odds[judged], y[judged], weights[judged])
        return model, model._as_probability(log_odds)

    def predict(self, X: Floats, n_threads: int = 1) -> Floats:
        """(n_rows,): the probability of a 1."""
        return self._as_probability(self._blend(self.ensemble.predict(X, n_threads)[:, 1], X))

    def _blend(self, shares: Floats, X: Floats) -> Floats:
        prior = (X[:, -1] + 0.01) / (X[:, -1] + 2)
        mixed = (1 - self.prior_weight) * shares + self.prior_weight * prior
        log_odds: Floats = np.log(mixed / (1 - mixed))
        return log_odds

    def _as_probability(self, log_odds: Floats) -> Floats:
        probabilities: Floats = 1 / (1 + np.exp(-np.maximum(self.slope * log_odds + self.intercept, -500)))
        return probabilities

    def _corrected(self, log_odds: Floats, y: Floats, weights: Floats) -> Self:
        """Averages of trees are too timid. So a logistic regression follows, held near the sampling's correction."""
        design, start = np.column_stack([log_odds, np.ones(len(y))]), np.array([self.slope, self.intercept])
        model, pull = self, np.diag([1.0, 0.25])
        for _ in range(30):
            now, predicted = np.array([model.slope, model.intercept]), model._as_probability(log_odds)
            gradient = design.T @ (weights * (predicted - y)) + pull @ (now - start)
            step = np.linalg.solve(design.T * (weights * predicted * (1 - predicted)) @ design + pull, gradient)
            slope, intercept = now - step / max(1, np.abs(step).max())
            model = replace(model, slope=max(float(slope), 0.1), intercept=float(intercept))
            if np.abs(step).max() < 1e-4:
                break
        return model
