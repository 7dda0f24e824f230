import numpy as np
import pytest
from sklearn import config_context
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.datasets import make_classification, make_friedman1
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

import streamforest as sf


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
    X = np.arange(60.0)[:, None]
    y = np.array(["a"] + ["b"] * 29 + ["c"] * 30)
    model = sf.BaggingClassifier(KNeighborsClassifier(1), 30, n_jobs=2, random_state=0).fit(X, y)
    assert model.predict([[0], [10], [50]]).tolist() == ["a", "b", "c"]
    assert 0.4 < model.predict_proba([[0]])[0, 0] < 0.9


@pytest.mark.filterwarnings("ignore")
def test_bagging_another_estimator_passes_scikit_learns_checks():
    expected = {f"check_sample_weight_equivalence_on_{kind}_data": "random draws" for kind in ("dense", "sparse")}
    expected["check_decision_proba_consistency"] = (
        "the mean decision and the mean probability can rank rows differently"
    )
    check_estimator(sf.BaggingClassifier(LogisticRegression(), 3), expected_failed_checks=expected)


def test_a_bagged_tree_tries_every_threshold_of_a_large_node():
    for seed in range(30):
        X, y = np.random.default_rng(seed).standard_normal((2, 5_000, 1))
        stump = sf.DecisionTreeRegressor(max_depth=1)
        bagging = sf.BaggingRegressor(stump, 1, random_state=seed).fit(X, y[:, 0])
        (rows,) = bagging.estimators_samples_
        np.testing.assert_allclose(bagging.predict(X[rows]), stump.fit(X[rows], y[rows, 0]).predict(X[rows]))


def test_a_subclass_of_our_tree_is_fitted_by_its_own_method():
    class Doubling(sf.DecisionTreeRegressor):
        def fit(self, X, y):
            self.rows_ = X[:, 0]
            return super().fit(X, 2 * y)

    X = np.arange(20.0)[:, None]
    model = sf.BaggingRegressor(Doubling(), 3).fit(X, np.ones(20))
    assert (model.predict(X) == 2).all()
    np.testing.assert_array_equal([member.rows_ for member in model], model.estimators_samples_)


@pytest.mark.parametrize(("n_draws", "replace"), [(4, False), (4, True), (10, True)])
def test_the_listed_features_are_those_that_a_tree_drew(n_draws, replace):
    X, y = make_friedman1(200, random_state=0)
    model = sf.BaggingRegressor(max_features=n_draws, bootstrap_features=replace, random_state=0).fit(X, y)
    for index, (tree, columns) in enumerate(zip(model, model.estimators_features_, strict=True)):
        assert len(columns) == n_draws
        assert set(columns) == set(model._model.take(range(index, index + 1)).used_features())
        np.testing.assert_array_equal(tree.predict(X[:, columns]), tree.predict(X))
    np.testing.assert_allclose(np.mean([tree.predict(X) for tree in model], axis=0), model.predict(X))


def test_decisions_are_the_members_mean_where_they_have_any():
    X, y = make_classification(100, random_state=0)
    model = sf.BaggingClassifier(RidgeClassifier(), 3, max_features=5).fit(X, y)
    members = zip(model, model.estimators_features_, strict=True)
    expected = np.mean([member.decision_function(X[:, columns]) for member, columns in members], axis=0)
    np.testing.assert_allclose(model.decision_function(X), expected)
    assert not hasattr(sf.BaggingClassifier(), "decision_function")


class Shifted(RegressorMixin, BaseEstimator):
    def fit(self, X, y, row_numbers=None):
        self.matches_ = np.array_equal(X[:, 0], row_numbers)
        return self

    def predict(self, X, shift=0):
        return np.full(len(X), shift)


def test_metadata_reaches_the_members_that_ask_for_it_on_any_thread():
    X = np.arange(20.0)[:, None]
    with config_context(enable_metadata_routing=True):
        member = Shifted().set_fit_request(row_numbers=True).set_predict_request(shift="offset")
        model = sf.BaggingRegressor(make_pipeline(member), 4, n_jobs=2).fit(X, X[:, 0], row_numbers=np.arange(20))
        assert all(each[-1].matches_ for each in model)
        assert (model.predict(X, offset=3) == 3).all()
    with pytest.raises(ValueError, match="enable_metadata_routing"):
        model.predict(X, offset=3)


def test_a_pipeline_routes_weights_to_bagging():
    with config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(sf.BaggingRegressor().set_fit_request(sample_weight=True))
        assert pipeline.fit([[0], [1]], [3, 9], sample_weight=[1, 0]).predict([[1]]) == 3
