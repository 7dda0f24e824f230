import numpy as np
import pytest
import sklearn.tree
from scipy import sparse

from streamforest import DecisionTreeClassifier, DecisionTreeRegressor, RandomForestRegressor
from tests import naive
from tests.estimators import answers, make


def make_case(seed, criterion, n_rows):
    random = np.random.default_rng(seed)
    X = naive.awkward_table(seed, n_rows, 4)
    y = random.standard_normal((n_rows, 1 + (seed % 3 == 2))) + (X[:, :1] > 0)
    kind = DecisionTreeClassifier if criterion in ("gini", "entropy") else DecisionTreeRegressor
    if criterion == "poisson":
        y = abs(y)
    return kind, X, y if kind is DecisionTreeRegressor else y.round() % (2 + seed % 3), random.uniform(0.5, 2, n_rows)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("criterion", ["gini", "entropy", "squared_error", "absolute_error", "poisson"])
@pytest.mark.parametrize("table", [np.asarray, sparse.csr_array])
def test_every_split_is_the_best_one(seed, criterion, table):
    kind, X, y, weights = make_case(seed, criterion, 25 if criterion == "absolute_error" else 90)  # Its check is slow.
    least_rows = 1 + 2 * (seed % 2)
    tree = kind(criterion=criterion, min_samples_leaf=least_rows, random_state=seed).fit(table(X), y, weights)
    decreases = iter(tree._model.decrease)
    for _, rows, goes_right in naive.nodes(naive.nest(tree._model.forest, 0), X, np.arange(len(X))):
        best = naive.best_gain(X[rows], y[rows], weights[rows], criterion, least_rows)
        if goes_right is None:
            assert best is None or (y[rows] == y[rows[0]]).all()
        else:
            assert naive.gain(y[rows], weights[rows], goes_right, criterion) == pytest.approx(best, abs=1e-9)
            assert next(decreases) * weights.sum() == pytest.approx(best, abs=1e-9)


@pytest.mark.parametrize("table", [np.asarray, sparse.csc_array])
@pytest.mark.parametrize(
    "limits",
    [
        {"max_depth": 6, "min_samples_leaf": 20},
        {"max_leaf_nodes": 25},
        {"ccp_alpha": 0.004},
        {"min_impurity_decrease": 0.003},
        {"min_weight_fraction_leaf": 0.02},
        {"min_samples_split": 0.1},
    ],
    ids=str,
)
def test_limits_mean_what_they_do_in_scikit_learn(limits, table):
    random = np.random.default_rng(0)
    X = (random.standard_normal((3_000, 5)) * (random.random((3_000, 5)) < [1, 1, 0.5, 0.1, 1])).astype(np.float32)
    y = X[:, 0] * X[:, 1] + X[:, 2] + X[:, 3] + 0.3 * random.standard_normal(3_000)
    weights = random.random(3_000)
    ours = DecisionTreeRegressor(**limits).fit(table(X), y, weights)
    theirs = sklearn.tree.DecisionTreeRegressor(**limits).fit(X, y, weights)
    assert (ours.get_n_leaves(), ours.get_depth()) == (theirs.get_n_leaves(), theirs.get_depth())
    np.testing.assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-9)


def test_a_forest_finds_a_step_exactly_in_a_large_node():
    X = np.random.default_rng(0).standard_cauchy((20_000, 3))
    y = X[:, 1] > 0.123
    assert RandomForestRegressor(1, max_depth=1, bootstrap=False).fit(X, y).score(X, y) == 1


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("splitter", ["best", "random"])
@pytest.mark.parametrize("table", [np.asarray, sparse.csr_array])
def test_a_full_tree_separates_all_distinct_rows(seed, splitter, table):
    X = naive.awkward_table(seed, 700, 2)
    y = np.unique([np.unique(column, return_inverse=True)[1] for column in X.T], axis=1, return_inverse=True)[1].ravel()
    tree = DecisionTreeRegressor(splitter=splitter, max_features=1, random_state=seed).fit(table(X), y)
    np.testing.assert_array_equal(tree.predict(X), y)


def make_counts(n_rows):
    """Columns from full to nearly empty, counts that are often zero, and weights."""
    random = np.random.default_rng(0)
    X = (random.standard_normal((n_rows, 5)) * (random.random((n_rows, 5)) < [1, 1, 0.5, 0.1, 0.02])).astype(np.float32)
    return X, random.poisson(np.exp(X[:, 0] + X[:, 2] + X[:, 4])), random.random(n_rows)


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("criterion", ["friedman_mse", "absolute_error", "poisson"])
def test_each_criterion_gives_scikit_learns_tree(criterion, is_weighted):
    X, y, weights = make_counts(600)
    y = y * (1 + X[:, 1] ** 2)
    weights = weights if is_weighted else None
    limits = {"criterion": criterion, "max_depth": 3, "min_samples_leaf": 10, "min_impurity_decrease": 0.01}
    ours = DecisionTreeRegressor(**limits).fit(X, y, weights)
    limits["criterion"] = criterion.replace("friedman_mse", "squared_error")
    theirs = sklearn.tree.DecisionTreeRegressor(**limits).fit(X, y, weights)
    np.testing.assert_allclose(ours.predict(X), theirs.predict(X))


def test_a_poisson_tree_never_predicts_zero_and_takes_no_negative_count():
    X, y, weights = make_counts(600)
    tree = DecisionTreeRegressor(criterion="poisson")
    assert tree.fit(X, y, weights).predict(X).min() > 0
    for wrong in (y - 1, 0 * y):
        with pytest.raises(ValueError, match="never negative, and not all zero"):
            tree.fit(X, wrong)


@pytest.mark.parametrize("name", ["DecisionTree", "RandomForest", "ExtraTrees"])
@pytest.mark.parametrize("criterion", ["gini", "entropy", "squared_error", "absolute_error", "poisson"])
def test_a_sparse_table_gives_the_trees_of_the_same_one_dense(name, criterion):
    X, y, weights = make_counts(1_500)
    X[::11, 1:4] = np.nan
    kind = "Classifier" if criterion in ("gini", "entropy") else "Regressor"
    model = make(name + kind, n_estimators=3, criterion=criterion)
    y = y.clip(max=2) if kind == "Classifier" else y
    for sample_weight in (None, weights):
        expected = answers(model.fit(X, y, sample_weight), X + 0.1)
        np.testing.assert_array_equal(answers(model.fit(sparse.csr_array(X), y, sample_weight), X + 0.1), expected)


def test_the_pruning_path_is_scikit_learns():
    X, y, weights = make_counts(600)
    ours, theirs = (
        kind(max_depth=3, min_samples_leaf=10).cost_complexity_pruning_path(X, y, weights)
        for kind in (DecisionTreeRegressor, sklearn.tree.DecisionTreeRegressor)
    )
    np.testing.assert_allclose([ours.ccp_alphas, ours.impurities], [theirs.ccp_alphas, theirs.impurities])
