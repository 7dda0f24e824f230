import numpy as np
import pytest
from scipy.linalg import block_diag

from streamforest.detectors.distances import BAG_ROWS, N_BAGS, Distances, measure
from streamforest.detectors.ties import fit_precision, group_fields
from streamforest.errors import ModelError
from tests.streams import SHAPES


def correlated(n_rows, n_fields):
    return SHAPES["correlated"](np.random.default_rng(0), (n_rows, n_fields)).astype(np.float32)


@pytest.mark.parametrize("n_fields", [1, 3, 4, 17, 131, 301])
def test_the_kernel_agrees_with_the_obvious_sums(n_fields):
    Z = correlated(1_037, n_fields)
    Z[1_001, 0] = np.nan
    distances = Distances.fit(Z[:1_000], 0)
    rows, width = Z[1_000:, distances.order].astype(float) - distances.mean, distances.precision.shape[1]
    blocks = np.split(distances.precision, range(width, n_fields, width))
    precision = block_diag(*(block[:, : len(block)] for block in blocks))
    (missing,) = np.flatnonzero(np.isnan(rows[1]))
    rows[1, missing] = -np.nansum(precision[missing] * rows[1]) / precision[missing, missing]
    nearest = ((rows[:, None] - distances.neighbours) ** 2).sum(axis=2).reshape(-1, N_BAGS, BAG_ROWS).min(axis=2)
    residuals = rows @ precision
    mahalanobis, worst = (residuals * rows).sum(axis=1), (residuals / distances.residual_limits) ** 2
    obvious = nearest.mean(axis=1), mahalanobis, worst.max(axis=1)
    np.testing.assert_allclose(measure(distances.tables, Z[1_000:])[:, :37], obvious, rtol=1e-3, atol=1e-4)


def test_a_missing_value_becomes_its_regression_on_the_others():
    Z = correlated(4_000, 5)
    gappy = Z.copy()
    gappy[::3, 0] = np.nan
    mean, _, centred = fit_precision(gappy, 5)
    obvious = Z[:, 1:] @ np.linalg.lstsq(Z[:, 1:], Z[:, 0])[0]
    np.testing.assert_allclose(centred[::3, 0] + mean[0], obvious[::3], atol=0.08)


@pytest.mark.parametrize("seed", range(3))
def test_fields_that_move_together_share_a_group(seed):
    random = np.random.default_rng(seed)
    Z = random.standard_normal((600, 900)).astype(np.float32)
    leaders, followers, _ = random.permutation(900).reshape(3, -1)
    Z[:, followers] = -Z[:, leaders] + 0.3 * Z[:, followers]
    order, width = group_fields(Z)
    group = np.argsort(order) // width
    assert width <= 128
    np.testing.assert_array_equal(group[leaders], group[followers])


def test_groups_that_would_lead_a_kernel_astray_are_refused():
    parts = vars(Distances.fit(correlated(300, 9), 0))
    for wrong in ({"order": np.arange(1, 10)}, {"precision": np.ones((9, 3))}, {"precision": np.ones((9, 12))}):
        with pytest.raises(ModelError, match="groups"):
            Distances(**parts | wrong)
