"""Slow, obvious versions of the kernels, and awkward tables to compare them on."""

import math

import numpy as np

AWKWARD = [0.0, -0.0, 5e-324, 1e-9, 1.7e9, 1.7e9 + 1, 1.7e308, -1.7e308, np.inf, -np.inf, np.nan]


def awkward_table(seed, n_rows, n_features):
    """Columns that are continuous, tied, constant, partly missing or extreme."""
    random = np.random.default_rng(seed)
    kinds = [
        lambda: random.standard_normal(n_rows),
        lambda: random.integers(4, size=n_rows),
        lambda: np.where(random.random(n_rows) < 0.2, np.nan, random.standard_normal(n_rows)),
        lambda: random.choice(AWKWARD, n_rows),
        lambda: np.full(n_rows, 7),
        lambda: random.standard_normal(n_rows) * (random.random(n_rows) < 0.1),
    ]
    return np.column_stack([kinds[(seed + column) % len(kinds)]() for column in range(n_features)]).astype(float)


def nest(forest, tree):
    """A leaf is its number, and a split is (feature, threshold, missing_right, left, right)."""
    splits = forest.splits

    def build(start, end, leaf):
        if start == end:
            return leaf
        middle = start + 1 + int(splits.left_splits[start])
        test = splits.feature[start], splits.threshold[start], splits.missing_right[start]
        return (*test, build(start + 1, middle, leaf), build(middle, end, leaf + middle - start))

    return build(int(splits.tree_start[tree]), int(splits.tree_start[tree + 1]), 0)


def descend(node, row):
    """The leaf and its depth."""
    depth = 0
    while isinstance(node, tuple):
        feature, threshold, missing_right, left, right = node
        node = right if (missing_right if math.isnan(row[feature]) else row[feature] > threshold) else left
        depth += 1
    return node, depth


def leaves(forest, X):
    trees = [nest(forest, tree) for tree in range(forest.n_trees)]
    return np.array([[descend(tree, row)[0] for tree in trees] for row in X.tolist()]).reshape(len(X), len(trees))


def nodes(node, X, rows):
    """Each node, with the rows that reach it and, for a split, which of those go right."""
    if not isinstance(node, tuple):
        yield node, rows, None
        return
    feature, threshold, missing_right, left, right = node
    goes_right = np.where(np.isnan(X[rows, feature]), missing_right, X[rows, feature] > threshold)
    yield node, rows, goes_right
    yield from nodes(left, X, rows[~goes_right])
    yield from nodes(right, X, rows[goes_right])


def average_path_length(m):
    return {1: 0, 2: 1}.get(m) if m <= 2 else 2 * (math.log(m - 1) + np.euler_gamma) - 2 * (m - 1) / m


def impurity(y, weights, criterion):
    """Times the weight. `y` is (n_rows, n_outputs)."""
    if criterion == "squared_error":
        return np.mean(weights @ (y - np.average(y, axis=0, weights=weights)) ** 2)
    if criterion == "absolute_error":
        return np.mean([min(weights @ abs(column - middle) for middle in column) for column in y.T])
    if criterion == "poisson":
        means = np.average(y, axis=0, weights=weights)
        return np.mean(weights @ (y * np.log(np.where(y, y, 1) / means))) if means.all() else np.inf
    shares = [[weights[column == label].sum() / weights.sum() for label in set(column)] for column in y.T]
    term = (lambda share: share * (1 - share)) if criterion == "gini" else (lambda share: -share * math.log2(share))
    return weights.sum() * np.mean([sum(map(term, output)) for output in shares])


def gain(y, weights, goes_right, criterion):
    sides = sum(impurity(y[side], weights[side], criterion) for side in (goes_right, ~goes_right))
    return impurity(y, weights, criterion) - sides


def best_gain(X, y, weights, criterion, least_rows=1):
    """Over every feature, threshold and side for missing values. None if nothing can be split."""
    cuts = [
        (column > value) | (np.isnan(column) & side)
        for column in X.T
        for value in set(column)
        for side in (False, True)
        if value == value
    ]
    return max(
        (gain(y, weights, cut, criterion) for cut in cuts if least_rows <= min(cut.sum(), (~cut).sum())), default=None
    )
