import numpy as np
import onnxruntime
import pandas as pd
import pytest
import shap
import sklearn.ensemble
import sklearn.tree
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from skl2onnx import to_onnx
from sklearn.linear_model import LogisticRegression

import streamforest as sf
from streamforest.errors import ModelError
from tests import naive
from tests.estimators import WITH_TWINS, make, make_data, twin_answers
from tests.stored.test_formats import FOLDERS

TREES_AND_FORESTS = [name for name in WITH_TWINS if not name.startswith("Bagging") and "Embedding" not in name]


def fit(name, X, y, **parameters):
    """Regressors get numbers, and bagging draws only some columns."""
    if name.startswith("Bagging"):
        parameters = {"max_features": 3, "bootstrap_features": True, **parameters}
    return make(name, **parameters).fit(X, y + np.asarray(X)[:, 3] if name.endswith("Regressor") else y)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", WITH_TWINS)
def test_the_twin_of_a_saved_model_gives_the_same_answers(name, tmp_path):
    X, y = make_data(600)
    X[300::7, 0] = np.nan  # Never missing at fit.
    frame = pd.DataFrame(X, columns=list("abcd"))
    labels = np.array(["no", "yes"])[y] if name.endswith("Classifier") else y
    sf.save(fit(name, frame[:300], labels[:300], contamination=0.1), tmp_path / "model.sf")
    ours = sf.load(tmp_path / "model.sf")
    theirs = ours.to_sklearn()
    assert type(theirs) is (getattr(sklearn.ensemble, name, None) or getattr(sklearn.tree, name))
    np.testing.assert_allclose(twin_answers(theirs, frame), twin_answers(ours, frame), atol=1e-12)
    if hasattr(ours, "predict") and not name.endswith("Regressor"):
        np.testing.assert_array_equal(theirs.predict(frame), ours.predict(frame))
    if name in TREES_AND_FORESTS and name != "IsolationForest":
        np.testing.assert_allclose(theirs.feature_importances_, ours.feature_importances_)


@pytest.mark.parametrize("member", [None, LogisticRegression()])
def test_a_hard_vote_is_kept_or_refused(member):
    X, y = make_data()
    X = np.nan_to_num(X)
    bagging = sf.BaggingClassifier(member or sf.DecisionTreeClassifier(max_depth=2), voting="hard").fit(X, y)
    if member is not None:
        with pytest.raises(ModelError, match="hard vote of LogisticRegression"):
            bagging.to_sklearn()
        bagging.set_params(voting="soft")
    np.testing.assert_allclose(bagging.to_sklearn().predict_proba(X), bagging.predict_proba(X))


@pytest.mark.parametrize("criterion", ["gini", "entropy", "squared_error", "absolute_error", "poisson"])
def test_each_node_describes_the_rows_that_reach_it(criterion):
    X, classes = make_data()
    random = np.random.default_rng(0)
    y = np.column_stack([classes, random.integers(1, 4, len(X))])
    weights = random.uniform(1, 5, len(X))
    is_classes = criterion in ("gini", "entropy")
    ours = make("DecisionTreeClassifier" if is_classes else "DecisionTreeRegressor", criterion=criterion, max_depth=3)
    tree = ours.fit(X, y, weights).tree_
    paths = ours.decision_path(X).toarray()
    np.testing.assert_array_equal(paths, ours.to_sklearn().decision_path(X).toarray())
    for node, rows in enumerate(paths.T.astype(bool)):
        assert tree.n_node_samples[node] == rows.sum()
        assert tree.weighted_n_node_samples[node] == pytest.approx(weights[rows].sum())
        impurity = naive.impurity(y[rows], weights[rows], criterion) / weights[rows].sum()
        assert tree.impurity[node] == pytest.approx(impurity)
        predicted = ours.predict_proba(X[rows])[0] if is_classes else ours.predict(X[rows])
        value = tree.value[node, 0, :2] if is_classes else tree.value[node, :, 0]
        assert value == pytest.approx(np.average(predicted, axis=0, weights=weights[rows]))


def test_a_forests_nodes_count_the_draws():
    X, y = make_data()
    forest = make("RandomForestRegressor", n_estimators=2, max_depth=3).fit(X, y)
    for member, rows in zip(forest.to_sklearn(), forest.estimators_samples_, strict=True):
        np.testing.assert_array_equal(member.tree_.weighted_n_node_samples, member.decision_path(X[rows]).sum(0).A1)


def test_an_isolation_trees_nodes_count_its_rows():
    X = make_data(200)[0]
    for member in make("IsolationForest").fit(X):
        np.testing.assert_array_equal(member.tree_.n_node_samples, member.decision_path(X).sum(0).A1)


@pytest.mark.parametrize("name", TREES_AND_FORESTS)
def test_shap_values_add_up_to_our_answers(name):
    X, y = make_data(200)
    ours = fit(name, X, y, max_depth=5, bootstrap=False)
    explainer = shap.TreeExplainer(ours.to_sklearn())
    totals = explainer.shap_values(X).sum(axis=1) + explainer.expected_value
    expected = twin_answers(ours, X)
    if name == "IsolationForest":  # It explains the mean path length.
        expected = -np.log2(-ours.score_samples(X)) * naive.average_path_length(200)
    np.testing.assert_allclose(totals, expected, atol=1e-6)
    np.testing.assert_allclose(explainer.expected_value, expected.mean(axis=0), atol=1e-6)


@pytest.mark.parametrize("name", WITH_TWINS)
def test_onnx_gives_our_answers(name):
    X, y = make_data()
    ours = fit(name, X, y, n_estimators=3, max_depth=4, sparse_output=False)
    X = np.nan_to_num(X)  # skl2onnx does not read which way a tree sends missing values.
    options = {"zipmap": False} if name.endswith("Classifier") else None
    model = to_onnx(ours.to_sklearn(), X[:1].astype("f4"), options=options, target_opset={"": 17, "ai.onnx.ml": 3})
    answers = onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"X": X.astype("f4")})[-1]
    np.testing.assert_allclose(answers.squeeze(), twin_answers(ours, X), atol=1e-5)


@pytest.mark.parametrize("name", ["RandomForestClassifier", "BaggingRegressor", "IsolationForest"])
def test_a_member_is_plotted(name):
    X, y = make_data(12)
    member = fit(name, X, y, bootstrap=False).to_sklearn()[0]
    boxes = sklearn.tree.plot_tree(member, max_depth=1, ax=FigureCanvasAgg(Figure()).figure.subplots())
    assert f"x[{member.tree_.feature[0]}] <= " in boxes[0].get_text()
    assert "samples = 12" in boxes[0].get_text()


def test_values_that_float32_cannot_tell_apart_go_the_same_way():
    X = [[1.7e9], [1.7e9 + 1]]
    ours = sf.DecisionTreeClassifier().fit(X, [0, 1])
    assert ours.predict(X).tolist() == [0, 1]
    assert ours.to_sklearn().predict(X).tolist() == [0, 0]


def test_columns_that_scikit_learn_cannot_read_are_named():
    frame = pd.DataFrame({"size": [1.0, 2.0], "shop": ["a", "b"]})
    with pytest.raises(ModelError, match=r"columns \['shop'\]"):
        sf.RandomTreesEmbedding(2).fit(frame).to_sklearn()


@pytest.mark.parametrize("name", WITH_TWINS)
def test_a_model_of_format_1_is_converted_or_says_what_it_lacks(name):
    ours = sf.load(FOLDERS[0] / f"{name}.sf")
    X = make_data()[0]
    if name.endswith(("Classifier", "Regressor")):
        with pytest.raises(ModelError, match=r"format 1.*fit it again"):
            ours.to_sklearn()
    else:
        np.testing.assert_allclose(twin_answers(ours.to_sklearn(), X), twin_answers(ours, X), atol=1e-12)


def test_a_twin_is_equal_on_rounded_data_whose_midpoints_are_values_too():
    X = np.random.default_rng(0).normal(5, 2, (600, 4)).round(1)
    model = sf.RandomForestRegressor(10, random_state=0).fit(X[:200], X[:200].sum(axis=1))
    np.testing.assert_allclose(model.to_sklearn().predict(X), model.predict(X))
