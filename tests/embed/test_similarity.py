import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy.sparse import csr_matrix

from streamforest import RandomTreesEmbedding, nearest, similarity

LEAVES = np.random.default_rng(0).integers(3, size=(60, 7))
HOLDERS = {
    "lists": np.ndarray.tolist,
    "int64": np.copy,
    "uint8": lambda leaves: leaves.astype(np.uint8),
    "big-endian": lambda leaves: leaves.astype(">i8"),
    "strided": lambda leaves: leaves.repeat(2, axis=1)[:, ::2],
    "by column": np.asfortranarray,
    "frame": pd.DataFrame,
    "pandas column": lambda leaves: pd.Series(leaves.tolist()),
    "polars column": lambda leaves: pl.Series([[9], *leaves.tolist()])[1:],
    "polars array": pl.Series,
    "arrow chunks": lambda leaves: pa.chunked_array([leaves[:2].tolist(), leaves[2:].tolist()]),
}


@pytest.mark.parametrize("hold", HOLDERS.values(), ids=HOLDERS)
def test_leaves_are_compared_however_they_are_held(hold):
    obvious = (LEAVES[:5, None] == LEAVES).mean(axis=2)
    np.testing.assert_allclose(similarity(hold(LEAVES[:5]), hold(LEAVES)), obvious)
    similarities, places = nearest(LEAVES[0].tolist(), hold(LEAVES), 9)
    np.testing.assert_array_equal(places, np.argsort(-obvious[:1], kind="stable")[:, :9])
    np.testing.assert_allclose(similarities, obvious[0, places])


@pytest.mark.parametrize("hold", [np.ndarray.tolist, np.copy])
@pytest.mark.parametrize("step", [1, 256, -1])
def test_many_queries_are_right_whether_or_not_leaves_fit_in_a_byte(hold, step):
    np.testing.assert_allclose(similarity(hold(LEAVES * step)), (LEAVES[:, None] == LEAVES).mean(axis=2))


def test_a_leaf_too_large_for_the_stored_type_matches_nothing():
    assert similarity([257, 2], np.array([[1, 2]], np.uint8)).tolist() == [[0.5]]


@pytest.mark.parametrize(
    ("among", "message"),
    [
        (LEAVES.T, "`leaves` has 7 leaves a row, and `among` has 60"),
        (LEAVES[None], r"has shape \(1, 60, 7\)"),
        ([], r"has shape \(0,\)"),
        (LEAVES / 2, "integers, not float64"),
        ([{"embedding": [1] * 7}], "from a result's `embedding`"),
        (csr_matrix(LEAVES), "use `apply`"),
        ([[1] * 7, None], "results that have no embedding"),
        (pd.Series([[1] * 7, np.nan]), "results that have no embedding"),
        (pl.Series([[1] * 7, None]), "results that have no embedding"),
        (pl.Series([[1] * 6, [1] * 8]), "as many leaves"),
        (LEAVES[:4], "n_neighbors must be from 1 to 4"),
    ],
)
def test_what_is_not_a_table_of_such_leaves_is_refused(among, message):
    with pytest.raises(ValueError, match=message):
        nearest(LEAVES[0], among)


def test_an_estimator_takes_rows_or_their_leaves():
    X = np.random.default_rng(0).standard_normal((100, 3))
    embedding = RandomTreesEmbedding(7, random_state=0).fit(X)
    leaves = embedding.apply(X)
    np.testing.assert_array_equal(embedding.nearest(X[:4], leaves.tolist()), embedding.nearest(X[:4], X))
    np.testing.assert_array_equal(embedding.similarity(leaves), embedding.similarity(X))
    with pytest.raises(ValueError, match="integers, not float64"):
        embedding.similarity(leaves / 2)
