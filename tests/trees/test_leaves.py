import numpy as np
import pytest
from scipy import sparse

from streamforest.errors import ModelError
from streamforest.trees.forest import Forest, find_leaf_depths
from streamforest.trees.leaves import find_leaves, sum_leaves
from streamforest.trees.random_splits import grow_random_forest
from streamforest.trees.sweep import Sweeper
from streamforest.trees.walk import Walker
from tests import naive


def grow(X, n_trees=11, sample_size=256, max_depth=8, **options):
    return grow_random_forest(X, n_trees=n_trees, sample_size=sample_size, max_depth=max_depth, seed=0, **options)


@pytest.mark.parametrize("seed", range(12))
def test_both_methods_find_the_obvious_leaves(seed):
    X = naive.awkward_table(seed, 530, 1 + seed)
    forest = grow(X, n_trees=1 + 3 * seed, max_depth=[None, 8, 2][seed % 3]).forest
    thresholds = np.append(forest.splits.threshold, naive.AWKWARD)
    X[:200] = np.random.default_rng(seed).choice(np.append(thresholds, np.nextafter(thresholds, np.inf)), X[:200].shape)
    for method in (Sweeper, Walker):
        np.testing.assert_array_equal(method(forest).find(X)[:, : len(X)].T, naive.leaves(forest, X))


@pytest.mark.parametrize("n_rows", [1, 63, 65, 512])
@pytest.mark.parametrize(("n_features", "glitch"), [(1, 0), (40, 0), (40, 1e4), (40, 1e18), (150, 0)])
def test_the_sweep_is_exact_with_many_tests_a_feature_or_few_and_however_many_keys_tie(n_rows, n_features, glitch):
    X = np.random.default_rng(0).standard_normal((512, n_features))
    X[::37] += glitch
    X[5::11, ::2] = np.nan
    forest = grow(X, n_trees=30).forest
    np.testing.assert_array_equal(Sweeper(forest).find(X[:n_rows])[:, :n_rows], Walker(forest).find(X[:n_rows]))


def test_the_sweep_numbers_256_leaves():
    X = np.arange(256.0)[:, None]
    forest = grow(X, max_depth=None).forest
    np.testing.assert_array_equal(find_leaves(forest, X), X.repeat(11, axis=1))


def test_sums_are_identical_across_batch_sizes_threads_and_layouts():
    X = naive.awkward_table(0, 2_500, 6)
    forest = grow(X).forest
    values = np.random.default_rng(0).random(forest.n_leaves)
    whole = sum_leaves(forest, X, values)
    np.testing.assert_allclose(whole, values[forest.leaf_start[:-1] + naive.leaves(forest, X)].sum(axis=1))
    for size in (1, 7, 513):
        parts = [sum_leaves(forest, X[start : start + size], values) for start in range(0, len(X), size)]
        np.testing.assert_array_equal(np.concatenate(parts), whole)
    for table in (np.asfortranarray(X), X.repeat(2, axis=1)[:, ::2], sparse.csr_array(X), sparse.csc_matrix(X)):
        np.testing.assert_array_equal(sum_leaves(forest, table, values, n_threads=3), whole)


@pytest.mark.parametrize("seed", range(6))
def test_random_trees_split_until_rows_are_equal_or_deep(seed):
    X = naive.awkward_table(seed, 100, 3)
    grown = grow(X, max_depth=6)
    np.testing.assert_array_equal(find_leaf_depths(grown.forest), grown.leaf_depth)
    for tree, start in enumerate(grown.forest.leaf_start[:-1]):
        for node, rows, goes_right in naive.nodes(naive.nest(grown.forest, tree), X, np.arange(100)):
            if goes_right is None:
                assert grown.leaf_size[start + node] == len(rows) > 0
                assert grown.leaf_depth[start + node] == 6 or all(len(np.unique(column)) == 1 for column in X[rows].T)


def test_a_forest_depends_only_on_its_seed():
    X = naive.awkward_table(0, 70_000, 4)
    first = grow(X, 3, 70_000).forest
    second = grow(sparse.csr_array(X), 3, 70_000, n_threads=2).forest
    for ours, theirs in zip(first.splits, second.splits, strict=True):
        np.testing.assert_array_equal(ours, theirs)


def test_a_damaged_forest_is_refused_or_safe_to_follow():
    X = naive.awkward_table(0, 60, 3)
    random = np.random.default_rng(0)
    sound = grow(X, 3, 16).forest.splits
    refused = 0
    for _ in range(300):
        name = random.choice(["tree_start", "feature", "left_splits"])
        array = getattr(sound, name).copy()
        array[random.integers(len(array))] += random.choice([-100, -2, -1, 1, 2, 100])
        try:
            forest = Forest(sound._replace(**{name: array}), 3)
        except ModelError:
            refused += 1
        else:
            np.testing.assert_array_equal(find_leaves(forest, X), naive.leaves(forest, X))
    assert 150 < refused < 300
