import numpy as np
import pytest
from scipy.sparse import csr_array

from streamforest import AnomalyForest
from streamforest.detectors.calibrated import CalibratedDetector
from tests.detectors.connections import connections, flood, scan
from tests.streams import SHAPES, normal_rows, shaped_rows

N_TRAINING = 16_000
N_PROBES = 400
TABLES = [*((shape, n) for shape in SHAPES for n in (5, 50)), ("correlated", 300)]
every_table = pytest.mark.parametrize(("shape", "n_fields"), TABLES)


def fit_and_probes(X):
    return AnomalyForest(random_state=0).fit(X[:N_TRAINING]), X[N_TRAINING:]


def share_caught(forest, probes, *culprits):
    """Flagged, with one of the culprits (a field, or a field for each row) as the first reason."""
    first = np.array([int(reasons[0]["field"][1:]) if reasons else -1 for reasons in forest.explain(probes)])
    return np.mean((forest.predict(probes) == -1) & np.any([first == culprit for culprit in culprits], axis=0))


@every_table
def test_one_far_field_is_caught_and_further_is_never_lower(shape, n_fields):
    X = shaped_rows(shape, N_TRAINING + N_PROBES, n_fields)
    X[:N_TRAINING:3_000, :3] = 1e30  # Earlier glitches must not blind a field.
    forest, probes = fit_and_probes(X)
    rows = np.arange(N_PROBES)
    fields = rows % n_fields
    signs = np.where(rows < N_PROBES // 2, 1, -1)
    low, high = np.quantile(X, [0.001, 0.999], axis=0)[:, fields]
    scores = []
    for ranges in (5, 20, 1e3, 1e9, 1e200, np.inf):
        probes[rows, fields] = np.where(signs > 0, high, low) + signs * ranges * (high - low)
        scores.append(forest.anomaly_score(probes))
        assert share_caught(forest, probes, fields) >= 0.95
    assert np.isfinite(scores).all()
    assert (np.diff(scores, axis=0) >= 0).all()


@every_table
@pytest.mark.parametrize("value", [7.001, -1e12, np.inf, np.nan])
def test_a_constant_that_moves_or_goes_missing_is_caught(shape, n_fields, value):
    X = shaped_rows(shape, N_TRAINING + N_PROBES, n_fields)
    X[:, 2] = 7
    forest, probes = fit_and_probes(X)
    probes[:, 2] = value
    assert share_caught(forest, probes, 2) >= 0.95


@every_table
def test_fields_that_part_are_caught(shape, n_fields):
    X = shaped_rows(shape, N_TRAINING + N_PROBES, n_fields)
    X[:, 0] = np.random.default_rng(1).normal(50, 10, len(X))
    X[:, 1] = 1e6 * (X[:, 0] + np.random.default_rng(2).normal(0, 1, len(X)))
    forest, probes = fit_and_probes(X)
    probes[:, :2] = 62, 38e6
    assert share_caught(forest, probes, 0, 1) >= 0.95


@every_table
def test_missing_values_are_news_only_where_they_are_rare(shape, n_fields):
    X = shaped_rows(shape, N_TRAINING + 8_000, n_fields)
    X[::5, 0] = np.nan
    forest, probes = fit_and_probes(X)
    assert np.mean(forest.predict(probes[::5]) == -1) < 0.005
    probes[:, 3] = np.nan
    assert share_caught(forest, probes[:N_PROBES], 3) >= 0.95
    assert forest.predict(np.full((1, n_fields), np.nan)) == -1


@pytest.mark.parametrize("shape", SHAPES)
def test_the_score_is_the_share_of_fresh_rows_that_reach_it(shape):
    X = shaped_rows(shape, 140_000, 8)
    scores = AnomalyForest(random_state=0).fit(X[:40_000]).anomaly_score(X[40_000:])
    np.testing.assert_allclose([-np.log10(np.mean(scores >= level)) for level in (1, 2, 3)], [1, 2, 3], rtol=0.07)


def test_a_new_threshold_needs_no_new_fit():
    forest, probes = fit_and_probes(normal_rows(N_TRAINING + 5_000))
    assert np.mean(forest.set_params(threshold=1).predict(probes) == -1) == pytest.approx(0.1, abs=0.02)


@pytest.mark.parametrize(
    "X", [[[1.0]], np.zeros((500, 3)), np.full((500, 2), np.nan), [[np.inf, -1.7e308], [1.7e308, 5e-324]] * 300]
)
def test_degenerate_tables_flag_none_of_their_own_rows(X):
    assert (AnomalyForest(random_state=0).fit(X).predict(X) == 1).all()


def test_too_many_columns_are_refused_at_once():
    with pytest.raises(ValueError, match="at most 8,192"):
        AnomalyForest().fit(csr_array((100_000, 50_000)))


def test_a_field_that_is_always_infinite_hides_no_other():
    X = normal_rows(4_000, 3)
    X[:, 0] = np.inf
    assert AnomalyForest(random_state=0).fit(X).predict([[np.inf, 0, 0], [np.inf, 1e3, 0]]).tolist() == [1, -1]


def test_among_many_fields_a_total_is_still_held_against_its_parts():
    first, second, noise = np.random.default_rng(0).standard_normal((3, 8_300, 100))
    X = np.hstack([first, second, first + second + 0.07 * noise])
    probes = X[8_000:] - 2 * np.diag(np.sign(X[8_000:].diagonal()))
    assert np.mean(AnomalyForest(random_state=0).fit(X[:8_000]).predict(probes) == -1) > 0.95


@pytest.mark.parametrize("attack", [flood, scan])
def test_heavy_tails_and_rare_values_do_not_hide_a_row_that_is_far_out_in_many_ways(attack):
    X = connections(60_000, 0)
    normal = connections(30_000, 1)
    attacks = connections(500, 2, attack)
    for seed in range(3):
        forest = AnomalyForest(random_state=seed).fit(X)
        assert np.mean(forest.predict(normal) == -1) == pytest.approx(0.001, abs=0.0007)
        assert np.mean(forest.predict(attacks) == -1) > 0.9
    low, high = np.quantile(normal, [0.05, 0.95], axis=0)
    typical_attack = np.median(attacks, axis=0)
    odd_fields = np.flatnonzero((typical_attack < low) | (typical_attack > high))
    assert share_caught(forest, attacks, *odd_fields) > 0.9


@pytest.mark.parametrize("nuisance", ["heavy tails", "rare values"])
def test_no_kind_of_surprise_uses_up_the_false_alarms(nuisance):
    random = np.random.default_rng(0)
    X = normal_rows(30_000, 60)
    if nuisance == "heavy tails":
        X[:, 20:] = random.pareto(0.7, (len(X), 40))
    else:
        X[:, 20:] = random.random((len(X), 40)) < 2e-4
    forest = AnomalyForest(random_state=0).fit(X[:20_000])
    probes = X[20_000:]
    assert np.mean(forest.predict(probes) == -1) < 0.002
    probes[:, :20] += 3
    assert np.mean(forest.predict(probes) == -1) > 0.85


@pytest.mark.parametrize("shape", ["normal", "correlated", "clusters"])
def test_a_young_model_flags_one_far_field_among_many(shape):
    false_shares = []
    for seed in range(3):
        X = shaped_rows(shape, 4_000, 300, seed)
        forest = AnomalyForest(random_state=seed).fit(X[:1_000])
        false_shares.append(np.mean(forest.predict(X[1_000:]) == -1))
        probes = X[-300:].copy()
        np.fill_diagonal(probes, X.mean(axis=0) + 12 * X.std(axis=0))
        assert share_caught(forest, probes, np.arange(300)) >= 0.95
    assert np.mean(false_shares) < 0.002


def test_a_young_model_is_fitted_despite_many_wild_values():
    X = normal_rows(400)
    X[-10:, 0] = 1e30  # Among the last rows, which calibrate the model.
    detector = CalibratedDetector.fit(X, 0)
    assert np.mean(detector.score(normal_rows(2_000, seed=1)) >= 3) < 0.005
