import numpy as np
import pytest
from sklearn.metrics import average_precision_score, roc_auc_score

from streamforest import RandomForestClassifier, RareEventClassifier
from tests.streams import normal_rows


@pytest.mark.parametrize("n_cases", [1, 10, 200])
def test_few_cases_rank_their_kind_first_with_the_probability_of_being_marked(n_cases):
    X = normal_rows(40_000, 6)
    y = np.arange(40_000) % 100 == 0
    X[y, :2] += 3
    marks = y[:20_000] & (np.arange(20_000) < 100 * n_cases)
    probabilities = RareEventClassifier(random_state=0).fit(X[:20_000], marks).predict_proba(X[20_000:])[:, 1]
    assert roc_auc_score(y[20_000:], probabilities) > 0.95
    assert 0.4 < probabilities.mean() / marks.mean() < 2.5


def test_with_many_cases_it_is_as_good_as_a_forest_at_a_sharp_boundary():
    X = normal_rows(40_000, 8)
    y = (np.abs(X[:, 0] - 0.5) < 0.1) & (np.abs(X[:, 1]) < 0.3)
    precisions = [
        average_precision_score(y[10_000:], model.fit(X[:10_000], y[:10_000]).predict_proba(X[10_000:])[:, 1])
        for model in (RareEventClassifier(64, random_state=0), RandomForestClassifier(64, random_state=0))
    ]
    assert precisions[0] > precisions[1] - 0.01


def test_no_case_is_an_error():
    with pytest.raises(ValueError, match="needs a 1 and a 0"):
        RareEventClassifier().fit(normal_rows(100), np.zeros(100))
