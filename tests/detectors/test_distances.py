import numpy as np
import pytest
from scipy.linalg import block_diag

from streamforest.detectors.distances import Distances, measure_distances
from streamforest.detectors.neighbours import N_SUBSAMPLES, SUBSAMPLE_ROWS, Neighbours, draw_subsamples
from streamforest.errors import ModelError
from tests.streams import SHAPES


def correlated(n_rows, n_fields):
    return SHAPES["correlated"](np.random.default_rng(0), (n_rows, n_fields)).astype(np.float32)


@pytest.mark.parametrize("n_fields", [1, 3, 16, 17, 70, 131, 301])
def test_the_kernel_agrees_with_the_obvious_sums(n_fields):
    Z = correlated(1_037, n_fields)
    Z[1_001, 0] = np.nan
    Z[1_002:1_006, -1] = -1e6, -6, 4.5, 30
    distances = Distances.fit(Z[:1_000], 0)
    inflations = np.linspace(1, 50, n_fields)
    neighbours = Neighbours.fit(distances.centre(Z[:1_000]), np.arange(800), inflations, 0)
    rows = Z[1_000:, distances.order].astype(float) - distances.mean
    width = distances.precision.shape[1]
    blocks = np.split(distances.precision, range(width, n_fields, width))
    precision = block_diag(*(block[:, : len(block)] for block in blocks))
    (missing,) = np.flatnonzero(np.isnan(rows[1]))
    rows[1, missing] = -np.nansum(precision[missing] * rows[1]) / precision[missing, missing]
    clipped = rows.clip(*neighbours.clips)
    novelty = 2 * (np.minimum(np.abs(rows - rows.clip(*neighbours.extremes)), 5) ** 2).sum(axis=1)
    others = neighbours.rows if neighbours.components is None else neighbours.rows @ neighbours.components
    to_each = (clipped[:, None] - others) ** 2 @ neighbours.weights + novelty[:, None]
    nearest = to_each.reshape(-1, N_SUBSAMPLES, SUBSAMPLE_ROWS).min(axis=2)
    norms = clipped**2 @ neighbours.weights, rows**2 @ neighbours.weights
    residuals = rows @ precision
    mahalanobis = (residuals * rows).sum(axis=1)
    worst = (residuals / distances.residual_limits) ** 2
    obvious = nearest.mean(axis=1), nearest.min(axis=1), *norms, mahalanobis, worst.max(axis=1)
    measured = measure_distances(distances.tables, neighbours.tables, Z[1_000:])
    np.testing.assert_allclose(measured, obvious, rtol=1e-3, atol=1e-4)


def test_many_fields_keep_their_neighbours_but_for_the_noise():
    random = np.random.default_rng(0)
    signal = 0.3 * random.standard_normal((300, 10)) @ random.standard_normal((10, 400))
    centred = (signal + 0.1 * random.standard_normal(signal.shape)).astype(np.float32)
    neighbours = Neighbours.fit(centred, np.arange(300), np.ones(400), 0)
    errors = neighbours.rows @ neighbours.components - signal[draw_subsamples(300, 0)]
    assert errors.std() < 0.07


def test_groups_that_would_lead_a_kernel_astray_are_refused():
    parts = vars(Distances.fit(correlated(300, 9), 0))
    for wrong in ({"order": np.arange(1, 10)}, {"precision": np.ones((9, 12))}):
        with pytest.raises(ModelError, match="groups"):
            Distances(**parts | wrong)
