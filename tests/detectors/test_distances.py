import numpy as np
import pytest

from streamforest.detectors.distances import BAG_ROWS, N_BAGS, Distances
from streamforest.detectors.scales import Scales
from tests.streams import SHAPES


@pytest.mark.parametrize("n_fields", [1, 3, 4, 17])
def test_the_kernel_agrees_with_the_obvious_sums(n_fields):
    Z = SHAPES["correlated"](np.random.default_rng(0), (1_037, n_fields)).astype(np.float32)
    distances, rows = Distances.fit(Z[:1_000], 0), Z[1_000:].astype(float)
    nearest = ((rows[:, None] - distances.neighbours) ** 2).sum(axis=2).reshape(-1, N_BAGS, BAG_ROWS).min(axis=2)
    residuals = (rows - distances.mean) @ distances.precision
    mahalanobis, worst = (residuals * (rows - distances.mean)).sum(axis=1), (residuals / distances.residual_limits) ** 2
    obvious = nearest.mean(axis=1), mahalanobis, worst.max(axis=1)
    np.testing.assert_allclose(distances.measure(Z[1_000:]), obvious, rtol=1e-3, atol=1e-4)


def test_a_missing_value_becomes_its_regression_on_the_others():
    Z = SHAPES["correlated"](np.random.default_rng(0), (4_000, 5)).astype(np.float32)
    gappy = Z.copy()
    gappy[::3, 0] = np.nan
    Distances.fit(gappy, 0).measure(gappy)
    np.testing.assert_allclose(gappy[::3, 0], (Z[:, 1:] @ np.linalg.lstsq(Z[:, 1:], Z[:, 0])[0])[::3], atol=0.08)


def test_standardising_agrees_with_the_obvious_way():
    X = np.column_stack([np.random.default_rng(0).normal(1.7e9, 3, (1_000, 2)), np.ones(1_000)])
    scales = Scales.fit(X)
    X[0, 0], X[1, 2], X[2] = np.nan, 5, np.inf
    Z, surprises = scales.standardise(X)
    obvious = ((X - np.median(X[3:], axis=0)) / scales.scale).clip(-1e12, 1e12)
    np.testing.assert_allclose(Z[:, :2], obvious[:, :2], rtol=1e-6, atol=0.02)
    np.testing.assert_array_equal(surprises, scales.find_events(X).max(axis=1))
    assert np.flatnonzero(surprises > 0).tolist() == [0, 1, 2]
