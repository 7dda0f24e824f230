"""The contract that every estimator keeps."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn.ensemble
import sklearn.tree
from scipy import sparse
from sklearn.base import clone
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, check_estimator

import streamforest
from tests.estimators import NAMES, answers, make, make_data

pytestmark = pytest.mark.parametrize("name", NAMES)
# Drawing a row twice is not the same draw as drawing one of two copies of it.
WEIGHT_CHECKS = [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")]


@pytest.mark.filterwarnings("ignore")
def test_scikit_learns_checks_pass(name):
    expected = {} if name.startswith("DecisionTree") else dict.fromkeys(WEIGHT_CHECKS, "rows are drawn at random")
    check_estimator(make(name), expected_failed_checks=expected)
    check_dataframe_column_names_consistency(name, make(name))


def test_parameters_and_defaults_are_scikit_learns(name):
    if theirs := getattr(sklearn.ensemble, name, None) or getattr(sklearn.tree, name, None):
        assert theirs().get_params().items() <= getattr(streamforest, name)().get_params().items()
    with pytest.raises(TypeError, match="n_trees"):
        getattr(streamforest, name)(n_trees=1)
    for parameter, value in {"monotonic_cst": [1] * 4, "criterion": "huber"}.items():
        if parameter in make(name).get_params():
            with pytest.raises(ValueError, match=parameter):
                make(name, **{parameter: value}).fit(*make_data())


def test_results_are_the_same_for_every_kind_of_table_and_number_of_threads(name):
    X, y = make_data(1_500)
    expected = answers(make(name).fit(X, y), X)
    frames = pd.DataFrame(X, columns=list("abcd")), pl.DataFrame(X, list("abcd"))
    for table in (*frames, frames[0].astype("Float64"), frames[1].fill_nan(None), np.asfortranarray(X), X.astype("f4")):
        np.testing.assert_array_equal(answers(make(name, n_jobs=2).fit(table, y), table), expected)
    estimator = pickle.loads(pickle.dumps(make(name).fit(X, y)))
    np.testing.assert_array_equal(answers(estimator, sparse.csr_array(X)), expected)
    np.testing.assert_array_equal(np.concatenate([answers(estimator, row[None]) for row in X[:50]]), expected[:50])


@pytest.mark.parametrize(("scale", "shift"), [(2.0**-40, 0), (2.0**600, 0), (1, 1.7e9)])
def test_units_make_no_difference(name, scale, shift):
    X, y = make_data()
    X = (X * 10).round()
    moved = X * scale + shift
    np.testing.assert_allclose(answers(make(name).fit(moved, y), moved), answers(make(name).fit(X, y), X), rtol=1e-5)


def test_a_warm_start_gives_the_same_model_as_one_fit(name):
    X, y = make_data()
    whole = make(name)
    if "warm_start" in whole.get_params():
        stepwise = clone(whole).set_params(n_estimators=3, warm_start=True).fit(X, y)
        stepwise.set_params(n_estimators=whole.n_estimators).fit(X, y)
        np.testing.assert_array_equal(answers(stepwise, X), answers(whole.fit(X, y), X))
        with pytest.raises(ValueError, match="n_estimators"):
            stepwise.set_params(n_estimators=2).fit(X, y)


def test_columns_in_another_order_are_refused(name):
    X, y = make_data()
    frame = pd.DataFrame(X, columns=list("abcd"))
    with pytest.raises(ValueError, match="feature names"):
        answers(make(name).fit(frame, y), frame[list("bacd")])
