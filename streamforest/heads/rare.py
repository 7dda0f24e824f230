"""Learning from a few confirmed cases: balanced bags of trees, with the anomaly score as a prior.

Balanced bags generalise from a few cases, but see too few other rows to tell many cases from those that look like
them. So as cases accumulate, more and more of the trees are an ordinary random forest's.
"""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from streamforest.errors import ModelError
from streamforest.heads.bags import Bags
from streamforest.heads.ensemble import TreeEnsemble
from streamforest.heads.out_of_bag import predict_out_of_bag
from streamforest.trees.cart.rules import ZOOMED, GrowthRules
from streamforest.trees.sampling import Draws
from streamforest.trees.tables import Floats

# What a balanced bag draws.
_OTHERS_PER_CASE = 6  # More outline the cases more closely, and fewer let the trees generalise from them.
_LEAST_CASES = 4  # With repeats if need be, so that nearly every bag holds a case.
_MOST_CASES = 256  # Bounds a tree's size, and the time to fit.

# The ordinary trees.
_EVEN_CASES = 30  # With this many, they are half of all,
_MOST_ORDINARY_SHARE = 0.75  # and they are never more than this, since a mix does better than either kind.
_MOST_ORDINARY_DEPTH = 16  # Bounds a tree's size.

# The anomaly score s is taken as a share of (s + _PRIOR_FLOOR) / (s + _PRIOR_MIDPOINT), and mixed with the trees'.
_PRIOR_FLOOR = 0.01  # Keeps the log odds finite at a score of 0.
_PRIOR_MIDPOINT = 2  # The score that counts as about even odds: one row in a hundred.
_PRIOR_CASES = 0.5  # What the anomaly score is worth, beside the square root of the number of cases.

# Platt scaling: a logistic regression on the out-of-bag log odds.
_LEAST_SCALING_CASES = 5  # Fewer say too little of a slope.
_SLOPE_PENALTY = 1.0  # These two are the precisions of normal priors, around the sampling's own correction.
_INTERCEPT_PENALTY = 0.25
_LEAST_SLOPE = 0.1  # The ranking must never be flattened or reversed.
_MOST_NEWTON_STEPS = 30
_NEWTON_TOLERANCE = 1e-4
_LEAST_LOG_ODDS = -500  # Keeps `exp` finite.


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
        cls,
        X: Floats,
        y: Floats,
        odds: float,
        rules: GrowthRules,
        n_trees: int,
        seed: int,
        n_threads: int = 1,
        columns: Draws | None = None,
    ) -> tuple[Self, Floats]:
        """`y` is 1 or 0, and `odds` are those of a 1 in the stream. Also gives the out-of-bag probabilities.

        Each tree reads all columns, unless `columns` says how to draw them.
        """
        n_cases = int(y.sum())
        n_others = len(y) - n_cases
        cases_per_bag = min(max(n_cases, _LEAST_CASES), _MOST_CASES)
        others_per_case = min(_OTHERS_PER_CASE, n_others / cases_per_bag)
        chances = np.where(y, 1 / n_cases, others_per_case / n_others)
        balanced = Draws(len(y), round(cases_per_bag * (1 + others_per_case)), replace=True, chances=chances)
        n_balanced = n_trees - _count_ordinary_trees(n_trees, n_cases)
        columns = columns or Draws(X.shape[1], X.shape[1])
        all_bags = [Bags(seed, range(n_balanced), balanced, columns)]
        all_rules = [rules]
        if n_balanced < n_trees:
            all_bags.append(Bags(seed, range(n_balanced, n_trees), Draws(len(y), len(y), replace=True), columns))
            all_rules.append(rules._replace(thresholds=ZOOMED, max_depth=_MOST_ORDINARY_DEPTH))
        parts = [
            TreeEnsemble.fit(X, y[:, None], (2,), bags, own_rules, n_threads=n_threads)
            for bags, own_rules in zip(all_bags, all_rules, strict=True)
        ]
        ensemble = TreeEnsemble.join(parts)

        prior_weight = _PRIOR_CASES / (_PRIOR_CASES + math.sqrt(n_cases))
        model = cls(ensemble, prior_weight, slope=1.0, intercept=math.log(odds * others_per_case))
        oob_shares = predict_out_of_bag(ensemble, all_bags, X, n_threads)[:, 1]
        log_odds = model._mix_with_prior(oob_shares, X)
        if n_cases >= _LEAST_SCALING_CASES:
            has_oob = ~np.isnan(log_odds)
            weights = np.where(y, 1, n_cases / n_others / odds)  # The rows of the stream that each stands for.
            model = model._fit_platt_scaling(log_odds[has_oob], y[has_oob], weights[has_oob])
        return model, model._as_probability(log_odds)

    def predict(self, X: Floats, n_threads: int = 1) -> Floats:
        """(n_rows,): the probability of a 1."""
        shares = self.ensemble.predict(X, n_threads)[:, 1]
        return self._as_probability(self._mix_with_prior(shares, X))

    def _mix_with_prior(self, shares: Floats, X: Floats) -> Floats:
        """Log odds, from the share of cases in the leaves and from the anomaly score."""
        scores = X[:, -1]
        prior = (scores + _PRIOR_FLOOR) / (scores + _PRIOR_MIDPOINT)
        mixed = (1 - self.prior_weight) * shares + self.prior_weight * prior
        log_odds: Floats = np.log(mixed / (1 - mixed))
        return log_odds

    def _as_probability(self, log_odds: Floats) -> Floats:
        scaled = np.maximum(self.slope * log_odds + self.intercept, _LEAST_LOG_ODDS)
        probabilities: Floats = 1 / (1 + np.exp(-scaled))
        return probabilities

    def _fit_platt_scaling(self, log_odds: Floats, y: Floats, weights: Floats) -> Self:
        """Averages of trees are too timid. So a logistic regression follows, held near the sampling's correction."""
        design = np.column_stack([log_odds, np.ones(len(y))])
        penalty = np.diag([_SLOPE_PENALTY, _INTERCEPT_PENALTY])
        start = np.array([self.slope, self.intercept])
        model = self
        for _ in range(_MOST_NEWTON_STEPS):
            current = np.array([model.slope, model.intercept])
            predicted = model._as_probability(log_odds)
            gradient = design.T @ (weights * (predicted - y)) + penalty @ (current - start)
            hessian = design.T * (weights * predicted * (1 - predicted)) @ design + penalty
            step = np.linalg.solve(hessian, gradient)
            step_size = np.abs(step).max()
            slope, intercept = current - step / max(1, step_size)  # A long step could overshoot.
            model = replace(model, slope=max(float(slope), _LEAST_SLOPE), intercept=float(intercept))
            if step_size < _NEWTON_TOLERANCE:
                break
        return model


def _count_ordinary_trees(n_trees: int, n_cases: int) -> int:
    if n_cases < _LEAST_SCALING_CASES:  # Only the scaling corrects probabilities for the mix.
        return 0
    return int(n_trees * min(n_cases / (n_cases + _EVEN_CASES), _MOST_ORDINARY_SHARE))
