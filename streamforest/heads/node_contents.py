"""The weight, impurity and value of every node of a supervised tree, from those of its leaves."""

from collections.abc import Sequence

import numpy as np
from scipy.special import entr

from streamforest.errors import ModelError
from streamforest.heads.ensemble import TreeEnsemble
from streamforest.sklearn_trees import NodeContents
from streamforest.trees.cart.rules import ENTROPY
from streamforest.trees.nodes import number_nodes, sum_subtrees
from streamforest.trees.tables import Floats


def describe_nodes(tree: TreeEnsemble, n_classes: Sequence[int], criterion: int) -> NodeContents:
    """Of an ensemble of one. `n_classes` is empty for numbers."""
    if tree.statistics is None:
        raise ModelError(
            "this model was saved in format 1, without the weights of its leaves, which scikit-learn's trees need: "
            "fit it again"
        )
    nodes = tree.forest.derive(number_nodes)
    leaf_weight = tree.statistics.weight.astype(np.float64)
    leaf_values = tree.values.as_dense()
    n_rows = sum_subtrees(nodes, tree.statistics.n_rows)
    weight = sum_subtrees(nodes, leaf_weight)
    values = sum_subtrees(nodes, leaf_values * leaf_weight[:, None]) / weight[:, None]
    values[nodes.of_leaf] = leaf_values  # Unrounded, so that predictions are equal to the last bit.
    if n_classes:
        shares = _separate_outputs(values, n_classes)
        return NodeContents(n_rows, weight, _measure_impurity(shares, criterion), shares)
    # A node's error is what is left in its leaves, and what the splits on the way to them took away.
    errors = sum_subtrees(nodes, tree.statistics.impurity * leaf_weight, tree.decrease * weight[0])
    return NodeContents(n_rows, weight, errors / weight, values[:, :, None].copy())


def _separate_outputs(values: Floats, n_classes: Sequence[int]) -> Floats:
    """(n_nodes, n_outputs, the most classes), padded with zeros."""
    is_class = np.arange(max(n_classes)) < np.array(n_classes)[:, None]
    shares = np.zeros((len(values), *is_class.shape))
    shares[:, is_class] = values
    return shares


def _measure_impurity(shares: Floats, criterion: int) -> Floats:
    terms = entr(shares) / np.log(2) if criterion == ENTROPY else shares * (1 - shares)
    impurity: Floats = terms.sum(axis=2).mean(axis=1)
    return impurity
