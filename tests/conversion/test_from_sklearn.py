import numpy as np
import pandas as pd
import pytest
from sklearn import ensemble, tree
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression

import streamforest as sf
from streamforest.errors import ModelError
from streamforest.sklearn_trees import undo_rounding
from tests.estimators import make_data, twin_answers

MODELS = [
    tree.DecisionTreeClassifier(class_weight={"yes": 3}),
    tree.DecisionTreeRegressor(max_leaf_nodes=20),
    tree.DecisionTreeRegressor(min_samples_split=1_000),
    tree.ExtraTreeClassifier(),
    ensemble.RandomForestClassifier(5, criterion="entropy", max_leaf_nodes=30),
    ensemble.RandomForestRegressor(5, ccp_alpha=0.001),
    ensemble.ExtraTreesClassifier(5),
    ensemble.ExtraTreesRegressor(5),
    ensemble.BaggingClassifier(n_estimators=5, bootstrap_features=True),
    ensemble.BaggingRegressor(tree.ExtraTreeRegressor(max_depth=4), 5, max_features=3),
    ensemble.IsolationForest(n_estimators=5, contamination=0.1),
    ensemble.IsolationForest(n_estimators=5, max_features=2, bootstrap=True),
    ensemble.RandomTreesEmbedding(5),
]


def crowd_thresholds(model, X):
    """X, with values that lie closer to the first tree's thresholds than float32 can tell."""
    thresholds = getattr(model, "estimators_", [model])[0].tree_.threshold
    random = np.random.default_rng(0)
    near = random.choice(thresholds[np.isfinite(thresholds)], X.shape) * (1 + 1e-7 * random.standard_normal(X.shape))
    return np.where(random.random(X.shape) < 0.1, np.nan, near)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("theirs", MODELS, ids=lambda model: type(model).__name__)
def test_answers_are_equal_after_saving_and_on_the_way_back(theirs, tmp_path):
    X, y = make_data()
    labels = np.array(["no", "yes"])[y] if type(theirs).__name__.endswith("Classifier") else y + X[:, 3]
    theirs.set_params(random_state=0).fit(pd.DataFrame(X, columns=list("abcd")), labels)
    sf.save(sf.from_sklearn(theirs), tmp_path / "model.sf")
    ours = sf.load(tmp_path / "model.sf")
    assert ours.feature_names_in_.tolist() == list("abcd")
    frame = pd.DataFrame(np.vstack([X, crowd_thresholds(theirs, X)]), columns=list("abcd"))
    for model in (ours, ours.to_sklearn()):
        np.testing.assert_allclose(twin_answers(model, frame), twin_answers(theirs, frame), atol=1e-12)
    if hasattr(theirs, "classes_"):
        np.testing.assert_array_equal(ours.predict(frame), theirs.predict(frame))
    if hasattr(ours, "feature_importances_") and hasattr(theirs, "feature_importances_"):
        np.testing.assert_allclose(ours.feature_importances_, theirs.feature_importances_)


def test_several_outputs_keep_their_classes():
    X, y = make_data()
    theirs = ensemble.RandomForestClassifier(3, max_depth=4).fit(X, np.column_stack([y, np.arange(300) % 3 + 5]))
    ours = sf.from_sklearn(theirs)
    for model in (ours, ours.to_sklearn()):
        np.testing.assert_array_equal(model.predict(X), theirs.predict(X))


def test_a_moved_threshold_is_the_last_value_that_goes_left():
    random = np.random.default_rng(0)
    thresholds = random.standard_normal(2_000) * 10.0 ** random.integers(-46, 37, 2_000)
    thresholds = np.concatenate([thresholds, thresholds.astype(np.float32), [0, 1, -1]])
    moved = undo_rounding(thresholds)
    assert (moved.astype(np.float32) <= thresholds).all()
    assert (np.nextafter(moved, np.inf).astype(np.float32) > thresholds).all()


def test_a_converted_forest_says_that_it_does_not_know_its_bags():
    X, y = make_data()
    ours = sf.from_sklearn(ensemble.RandomForestClassifier(3).fit(X, y))
    with pytest.raises(ValueError, match="which rows"):
        ours.set_params(warm_start=True, n_estimators=5).fit(X, y).oob_importances(X, y)
    assert len(ours) == 5


class Subclass(ensemble.RandomForestClassifier):
    pass


@pytest.mark.parametrize(
    ("theirs", "named"),
    [
        (ensemble.GradientBoostingClassifier(n_estimators=1), "sklearn.GradientBoostingClassifier"),
        (Subclass(1), "Subclass"),
        (ensemble.BaggingClassifier(LogisticRegression(), 1), "of sklearn.LogisticRegression"),
        (ensemble.RandomTreesEmbedding(3, max_leaf_nodes=12, random_state=0), "max_leaf_nodes"),
    ],
)
def test_what_cannot_be_converted_is_named(theirs, named):
    X, y = make_data()
    with pytest.raises(ModelError, match=named):
        sf.from_sklearn(theirs.fit(np.nan_to_num(X), y))


def test_an_unfitted_forest_is_refused():
    with pytest.raises(NotFittedError):
        sf.from_sklearn(ensemble.IsolationForest())
