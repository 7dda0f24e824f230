import numpy as np
import pytest

from streamforest.heads.bags import Bags
from streamforest.heads.ensemble import TreeEnsemble
from streamforest.heads.leaf_updates import _LEAF_LABELS, update_leaves
from streamforest.trees.cart.rules import GrowthRules
from streamforest.trees.leaves import find_leaves
from tests.streams import normal_rows


def draw(count, seed, shift=0.0):
    X = normal_rows(count, 3, seed)
    return X, X[:, :1] + shift + np.random.default_rng(seed + 1_000).standard_normal((count, 1))


def fit(X, y):
    return TreeEnsemble.fit(X, y, (), Bags.bootstrap(*X.shape, n_members=8, seed=0), GrowthRules(min_samples_leaf=20))


def test_each_leaf_moves_by_the_shrunken_mean_error_of_its_rows():
    ensemble = fit(*draw(1_000, 0))
    X, y = draw(200, 1, shift=2)
    weights = np.linspace(0.1, 1, 200)
    errors = (y - ensemble.predict(X))[:, 0]
    leaves = find_leaves(ensemble.forest, X) + ensemble.forest.leaf_start[:-1]
    expected = ensemble.values.value.copy()
    for leaf in range(len(expected)):
        rows = (leaves == leaf).any(axis=1)
        expected[leaf] += weights[rows] @ errors[rows] / (weights[rows].sum() + _LEAF_LABELS)
    assert update_leaves(ensemble, X, y, weights).values.value == pytest.approx(expected)


@pytest.mark.parametrize("scale", [1, 1e140])
def test_noise_seldom_updates_and_a_shift_always_does(scale):
    X, y = draw(4_000, 0)
    ensemble = fit(X, scale * y)

    def count_updates(shift):
        batches = [draw(256, seed, shift) for seed in range(1, 21)]
        return sum(update_leaves(ensemble, X, scale * y, np.ones(256)) is not None for X, y in batches)

    assert count_updates(0) <= 4
    assert count_updates(1) == 20
