import numpy as np
import pytest
from sklearn.cluster import KMeans
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score

from streamforest import RandomTreesEmbedding
from streamforest.embed.affinity import measure_affinities
from streamforest.embed.growth import _scan, grow_neighbour_forest
from streamforest.trees.leaves import find_leaves
from tests import naive


@pytest.mark.parametrize("seed", range(5))
def test_a_scan_finds_the_cut_with_the_least_attraction_across_it(seed):
    random = np.random.default_rng(seed)
    values = random.choice([-np.inf, -1, 0, 1e-300, 2, 3, 1e308, np.inf, np.nan], 40)
    attractions = np.triu(random.standard_normal((40, 40), np.float32), 1)
    attractions += attractions.T

    def across(threshold):
        return attractions[values <= threshold][:, ~(values <= threshold)].sum()

    least = min(across(value) for value in values if 0 < (values <= value).sum() < len(values))
    cut = _scan(values, attractions, 0)
    assert [cut.attraction, across(cut.threshold)] == pytest.approx([least, least], abs=1e-3)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("n_rows", [1, 2, 11, 200])
def test_awkward_rows_have_finite_affinities_and_leave_no_leaf_empty(n_rows):
    X = naive.awkward_table(0, 200, 6)[:n_rows]
    affinities = measure_affinities(X)
    assert 0 <= affinities.min() <= affinities.max() <= 1
    forest = grow_neighbour_forest(X, n_trees=5, max_depth=4, seed=0)
    assert [len(set(leaves)) for leaves in find_leaves(forest, X).T] == np.diff(forest.leaf_start).tolist()
    assert forest.most_leaves <= 16


def test_a_forest_grown_in_two_parts_is_the_same():
    X = np.random.default_rng(0).standard_normal((300, 4))
    warm = RandomTreesEmbedding(3, warm_start=True, random_state=0).fit(X).set_params(n_estimators=8).fit(X)
    np.testing.assert_array_equal(warm.apply(X), RandomTreesEmbedding(8, random_state=0).fit(X).apply(X))


def test_groups_are_found_under_heavy_tails_and_among_columns_of_noise():
    X, y = make_blobs(600, 6, centers=4, cluster_std=1.5, random_state=0)
    X = np.column_stack([np.exp(X), np.random.default_rng(0).standard_normal((600, 12))])

    def judge(splitter):
        embedding = RandomTreesEmbedding(32, splitter=splitter, random_state=0).fit(X[:300])
        _, places = embedding.nearest(X[300:], X[:300])
        clusters = KMeans(4, n_init=3, random_state=0).fit_predict(embedding.transform(X[300:]))
        return np.mean(y[places] == y[300:, None]), adjusted_rand_score(y[300:], clusters)

    assert min(judge("auto")) > 0.95
    assert max(judge("random")) < 0.9
