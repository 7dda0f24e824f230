import os

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError
from sklearn.neighbors import KNeighborsClassifier

import streamforest as sf
from streamforest.errors import ModelError
from tests.estimators import NAMES, answers, make, make_data


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.sf"


@pytest.mark.parametrize("name", NAMES)
def test_a_loaded_estimator_is_the_saved_one(name, path):
    X, y = make_data()
    frame = pd.DataFrame(X, columns=["a", "é", "c", "d"])
    labels = pd.Series(y).map({0: "no", 1: "yes"}) if name.endswith("Classifier") else y
    saved = make(name, n_estimators=np.int64(30), bootstrap=True, oob_score=True, class_weight={"yes": 2})
    sf.save(saved.fit(frame, labels), path)
    loaded = sf.load(path)
    assert (type(loaded), loaded.get_params()) == (type(saved), saved.get_params())
    np.testing.assert_array_equal(answers(loaded, frame), answers(saved, frame))
    for attribute in dir(saved):
        is_object = attribute in ("estimators_", "estimator_", "tree_")
        if attribute.endswith("_") and not attribute.startswith("_") and not is_object:
            np.testing.assert_equal(getattr(loaded, attribute), getattr(saved, attribute))


def test_nested_parameters_are_kept(path):
    X, y = make_data()
    saved = sf.BaggingRegressor(sf.DecisionTreeRegressor(max_depth=2), random_state=np.random.RandomState(0)).fit(X, y)
    sf.save(saved, path)
    np.testing.assert_array_equal(sf.load(path).fit(X, y).predict(X), saved.fit(X, y).predict(X))


def test_what_cannot_be_saved_says_so_and_leaves_the_old_file(path, monkeypatch):
    path.write_bytes(b"old")
    with pytest.raises(ModelError, match=r"KNeighborsClassifier.*cannot be saved this way"):
        sf.save(sf.BaggingClassifier(KNeighborsClassifier(1)).fit([[0], [1]], [0, 1]), path)
    with pytest.raises(NotFittedError):
        sf.save(sf.IsolationForest(), path)

    def fill_disk(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", fill_disk)
    with pytest.raises(OSError, match="No space"):
        sf.save(sf.IsolationForest().fit([[0]]), path)
    assert [file.read_bytes() for file in path.parent.iterdir()] == [b"old"]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: b"", "empty"),
        (lambda data: data[:10], "truncated"),
        (lambda data: data[:-1], "truncated"),
        (lambda data: data + b"\n", "altered"),
        (lambda data: data[:500] + bytes([data[500] ^ 1]) + data[501:], "altered"),
        (lambda data: data[:19] + b"\x7f" + data[20:], "newer"),
        (lambda data: b"\x80\x04" + data, "not saved by streamforest"),
    ],
)
def test_a_damaged_file_gets_a_clear_error(path, damage, message):
    sf.save(make("IsolationForest").fit(make_data()[0]), path)
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(ModelError, match=f"model.sf: .*{message}"):
        sf.load(path)


def test_an_embedding_keeps_its_choice_of_output(path):
    X = make_data()[0]
    sf.save(make("RandomTreesEmbedding", sparse_output=False).set_output(transform="pandas").fit(X), path)
    assert sf.load(path).transform(X).columns[0] == "randomtreesembedding_0_0"
