import numpy as np
import pytest
from sklearn.exceptions import NotFittedError

from tests.estimators import WITH_TWINS, make, make_data

ENSEMBLES = [name for name in WITH_TWINS if not name.startswith("DecisionTree")]


@pytest.mark.parametrize("name", ENSEMBLES)
def test_an_ensemble_is_a_sequence_of_its_members(name):
    X, y = make_data()
    model = make(name, n_estimators=3, warm_start=True)
    assert model
    with pytest.raises(NotFittedError):
        len(model)
    first = model.fit(X, y)[0]
    model.set_params(n_estimators=5).fit(X, y)
    assert len(model) == 5
    assert list(model) == [first, *model[1:4], model[-1]] == list(model.estimators_)
    assert model.set_params(warm_start=False).fit(X[:3], y[:3])[0].tree_.node_count <= 5 < first.tree_.node_count


@pytest.mark.parametrize("name", ["RandomForestClassifier", "ExtraTreesRegressor", "RandomTreesEmbedding"])
def test_paths_are_those_of_the_same_trees_in_scikit_learn(name):
    X, y = make_data()
    model = make(name).fit(X, y)
    paths, tree_start = model.decision_path(X)
    their_paths, their_start = model.to_sklearn().decision_path(X)
    np.testing.assert_array_equal(tree_start, their_start)
    np.testing.assert_array_equal(paths.toarray(), their_paths.toarray())
