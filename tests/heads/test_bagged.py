import tracemalloc

import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import make_classification, make_friedman1
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

import streamforest as sf
from tests.estimators import make, make_data

CLASSIFIERS = ["BaggingClassifier", "RandomForestClassifier", "ExtraTreesClassifier"]
REGRESSORS = ["BaggingRegressor", "RandomForestRegressor", "ExtraTreesRegressor"]


@pytest.mark.parametrize("name", CLASSIFIERS + REGRESSORS)
def test_out_of_bag_figures_are_those_of_the_members_that_left_a_row_out(name):
    X, y = make_friedman1(2_000, random_state=0)
    y = np.where(y > 14, "high", "low") if name in CLASSIFIERS else y
    model = make(name, n_estimators=40, bootstrap=True, oob_score=True).fit(X[:1_000], y[:1_000])
    left_out = np.array([~np.isin(np.arange(1_000), rows) for rows in model.estimators_samples_])
    assert left_out.mean() == pytest.approx(0.368, abs=0.01)
    is_classifier = name in CLASSIFIERS
    each = np.array([tree.predict_proba(X)[:, 0] if is_classifier else tree.predict(X) for tree in model.estimators_])
    np.testing.assert_allclose(model.predict_proba(X)[:, 0] if is_classifier else model.predict(X), each.mean(axis=0))
    found = model.oob_decision_function_[:, 0] if is_classifier else model.oob_prediction_
    np.testing.assert_allclose(found, np.average(each[:, :1_000], axis=0, weights=left_out))
    assert model.oob_score_ == pytest.approx(model.score(X[1_000:], y[1_000:]), abs=0.04)
    assert model.oob_score_ > 0.75


def test_rows_in_every_bag_are_left_out_of_the_score():
    X = np.arange(100.0)[:, None]
    with pytest.warns(UserWarning, match="every bag"):
        model = sf.RandomForestRegressor(2, oob_score=True, random_state=0).fit(X, X[:, 0] + 1e6)
    assert np.isnan(model.oob_prediction_).any()
    assert model.oob_score_ > 0.99


@pytest.mark.parametrize("table", [np.asarray, sparse.csr_array])
def test_permutation_importance_does_not_favour_many_values(table):
    random = np.random.default_rng(0)
    X = np.column_stack([random.integers(2, size=1_000), random.random(1_000)])
    y = X[:, 0] != (random.random(1_000) < 0.25)
    model = sf.RandomForestClassifier(20, random_state=0).fit(table(X), y)
    assert model.feature_importances_.argmax() == 1
    signal, noise = model.oob_importances(table(X), y)
    assert signal > 0.08 > 0.02 > abs(noise)
    with pytest.raises(ValueError, match="1000 training rows"):
        model.oob_importances(X[:10], y[:10])


@pytest.mark.parametrize(
    "member", [None, sf.DecisionTreeClassifier(max_depth=2), LogisticRegression(), RidgeClassifier()]
)
def test_a_hard_vote_counts_the_members_predictions(member):
    X, y = make_classification(300, n_classes=3, n_informative=5, random_state=0)
    model = sf.BaggingClassifier(member, 7, voting="hard", max_features=0.5, random_state=0).fit(X, y)
    votes = [
        each.predict(X[:, columns]) for each, columns in zip(model.estimators_, model.estimators_features_, strict=True)
    ]
    np.testing.assert_allclose(model.predict_proba(X), np.eye(3)[votes].mean(axis=0))


@pytest.mark.parametrize("replace", [False, True])
@pytest.mark.parametrize("member", [None, KNeighborsRegressor()])
def test_rows_and_features_are_subsampled(member, replace):
    X, y = make_friedman1(200, random_state=0)
    sizes = {"max_samples": 0.5, "max_features": 6, "bootstrap": replace, "bootstrap_features": replace}
    model = sf.BaggingRegressor(member, random_state=0, **sizes).fit(X, y)
    assert {(len(rows), len(set(rows)) < 100) for rows in model.estimators_samples_} == {(100, replace)}
    used = [len(model._model.take(range(index, index + 1)).used_features()) for index in range(10)]
    assert max(used) <= 6
    assert (min(used) < 6) == replace


def test_a_class_that_a_bag_missed_keeps_its_column():
    X, y = np.arange(60.0)[:, None], np.array(["a"] + ["b"] * 29 + ["c"] * 30)
    model = sf.BaggingClassifier(KNeighborsClassifier(1), 30, n_jobs=2, random_state=0).fit(X, y)
    assert model.predict([[0], [10], [50]]).tolist() == ["a", "b", "c"]
    assert 0.4 < model.predict_proba([[0]])[0, 0] < 0.9


@pytest.mark.filterwarnings("ignore")
def test_bagging_a_foreign_estimator_passes_scikit_learns_checks():
    expected = {f"check_sample_weight_equivalence_on_{kind}_data": "random draws" for kind in ("dense", "sparse")}
    check_estimator(sf.BaggingClassifier(LogisticRegression(), 3), expected_failed_checks=expected)


@pytest.mark.parametrize("name", ["DecisionTreeClassifier", *CLASSIFIERS[1:]])
@pytest.mark.parametrize("class_weight", ["balanced", "balanced_subsample", {"rare": 9}])
def test_class_weights_set_the_shares(name, class_weight):
    model = make(name, class_weight=class_weight, n_estimators=50)
    if class_weight == "balanced_subsample" and name == "DecisionTreeClassifier":
        with pytest.raises(ValueError, match="class_weight"):
            model.fit([[0], [1]], [0, 1])
    else:
        model.fit(np.zeros((200, 1)), ["common"] * 180 + ["rare"] * 20)
        np.testing.assert_allclose(model.predict_proba([[0]]), 0.5, atol=0.02)


def test_many_classes():
    y = np.arange(3_000) % 300
    X = np.column_stack([y % 20, y // 20]) + np.random.default_rng(0).random((3_000, 2)) / 2
    assert sf.RandomForestClassifier(20, random_state=0).fit(X[:2_400], y[:2_400]).score(X[2_400:], y[2_400:]) > 0.9


@pytest.mark.parametrize(("scale", "shift"), [(1e-200, 0), (1e200, 0), (1, 1.7e9)])
def test_the_targets_units_make_no_difference(scale, shift):
    X, y = make_friedman1(300, random_state=0)
    y = y.round()
    model = make("RandomForestRegressor", max_depth=3)
    expected = model.fit(X, y).predict(X)
    np.testing.assert_allclose((model.fit(X, y * scale + shift).predict(X) - shift) / scale, expected, atol=1e-5)


def test_a_wide_sparse_table_is_never_made_dense():
    X = sparse.random_array((2_000, 200_000), density=5e-5, rng=0, format="csr")
    y = np.arange(2_000) % 2
    X = sparse.hstack([X, sparse.csr_array(y[:, None])], format="csr")
    model = sf.RandomForestClassifier(2, max_features=None, random_state=0).fit(X[:10], y[:10])
    tracemalloc.start()
    assert model.fit(X, y).score(X, y) == 1
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100e6  # As one byte a cell, it would be 400 MB.


@pytest.mark.parametrize("head", [sf.RandomForestClassifier(10), sf.BaggingClassifier(LogisticRegression(), 3)])
def test_a_grid_search_over_a_head_on_the_embedding(head):
    pipeline = make_pipeline(sf.RandomTreesEmbedding(30, random_state=0), head)
    search = GridSearchCV(pipeline, {"randomtreesembedding__max_depth": [1, 5]}, cv=2).fit(*make_data(600))
    assert search.best_score_ > 0.8


def two_classes(share=0.5):
    X = np.random.default_rng(0).standard_normal((2_000, 4))
    return X, X[:, 0] > np.quantile(X[:, 0], 1 - share)


def test_balance_counts_the_weights():
    X, y = two_classes()
    forest = sf.ExtraTreesClassifier(class_weight="balanced", min_samples_split=5_000).fit(X, y, 1 + 9 * y)
    np.testing.assert_allclose(forest.predict_proba(X[:1]), [[0.5, 0.5]])


def test_out_of_bag_figures_never_leave_out_a_whole_class():
    X, y = two_classes(0.01)
    with pytest.warns(UserWarning, match="balanced_subsample"):
        forest = sf.RandomForestClassifier(20, class_weight="balanced", oob_score=True, random_state=0).fit(X, y)
    assert np.isnan(forest.oob_score_)
    with pytest.raises(ValueError, match="one class"):
        forest.oob_importances(X, y)


def test_a_share_of_weights_that_draws_next_to_nothing_or_too_much_is_named():
    (X, y), forest = two_classes(), sf.RandomForestClassifier(2, max_samples=0.8)
    with pytest.warns(UserWarning, match="draws 1 of 2,000 rows"):
        forest.fit(X, y, np.full(2_000, 1 / 2_000))
    with pytest.raises(ValueError, match="share of the total weight"):
        forest.fit(X, y, np.full(2_000, 1e7))


def test_weights_reach_any_member_when_no_rows_are_drawn():
    (X, y), bagging = two_classes(), sf.BaggingClassifier(DummyClassifier(), bootstrap=False)
    np.testing.assert_allclose(bagging.fit(X, y, 1 + 98 * y).predict_proba(X[:1]), [[0.01, 0.99]])
    with pytest.raises(ValueError, match="takes no weights"):
        bagging.set_params(estimator=KNeighborsClassifier()).fit(X, y, 1 + y)


def test_a_bagged_tree_tries_every_threshold_of_a_large_node():
    for seed in range(30):
        X, y = np.random.default_rng(seed).standard_normal((2, 5_000, 1))
        stump = sf.DecisionTreeRegressor(max_depth=1)
        bagging = sf.BaggingRegressor(stump, 1, random_state=seed).fit(X, y[:, 0])
        (rows,) = bagging.estimators_samples_
        np.testing.assert_allclose(bagging.predict(X[rows]), stump.fit(X[rows], y[rows, 0]).predict(X[rows]))


def test_sparse_targets_are_refused():
    X, y = two_classes()
    with pytest.raises(ValueError, match="cannot be sparse"):
        sf.RandomForestClassifier().fit(X, sparse.csr_matrix(np.column_stack([y, y])))
