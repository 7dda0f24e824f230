"""Between our layout of trees and scikit-learn's `Tree`, and between the estimators that hold them.

scikit-learn's subpackages are slow to import, so they are reached through `sklearn`, which loads each on first use.
"""

from collections.abc import Sequence
from copy import deepcopy
from inspect import signature
from typing import Any, NamedTuple

import numpy as np
import sklearn
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils.validation import check_is_fitted

from streamforest.errors import ModelError
from streamforest.trees.forest import Forest, Splits, find_leaf_depths
from streamforest.trees.nodes import Numbers, number_nodes, sum_subtrees
from streamforest.trees.tables import Floats

_NO_CHILD = -1  # As scikit-learn marks a leaf.
_UNDEFINED = -2  # A leaf's feature and threshold.


class NodeContents(NamedTuple):
    """By node, in pre-order."""

    n_rows: Floats
    weight: Floats
    impurity: Floats
    value: Floats  # (n_nodes, n_outputs, the most classes of any output, or 1)


def write_tree(forest: Forest, contents: NodeContents, n_classes: Sequence[int]) -> Any:
    """A forest of one tree as a `Tree`. `n_classes` has an item for each output, which is 1 for numbers."""
    numbers = forest.derive(number_nodes)
    nodes = np.zeros(len(numbers.parent), sklearn.tree._tree.NODE_DTYPE)
    nodes["left_child"] = nodes["right_child"] = _NO_CHILD
    nodes["feature"] = nodes["threshold"] = _UNDEFINED
    nodes["left_child"][numbers.of_split] = numbers.left
    nodes["right_child"][numbers.of_split] = numbers.right
    nodes["feature"][numbers.of_split] = forest.splits.feature
    nodes["threshold"][numbers.of_split] = forest.splits.threshold
    nodes["missing_go_to_left"][numbers.of_split] = ~forest.splits.missing_right
    nodes["n_node_samples"] = contents.n_rows
    nodes["weighted_n_node_samples"] = contents.weight
    nodes["impurity"] = contents.impurity
    tree = sklearn.tree._tree.Tree(forest.n_features, np.array(n_classes, np.intp), len(n_classes))
    depth = int(find_leaf_depths(forest).max())
    tree.__setstate__({"max_depth": depth, "node_count": len(nodes), "nodes": nodes, "values": contents.value})
    return tree


def write_random_tree(forest: Forest, leaf_sizes: NDArray[Any], **parameters: Any) -> Any:
    """A forest of one tree, grown without labels, as the `ExtraTreeRegressor` that scikit-learn uses for such trees."""
    sizes = sum_subtrees(forest.derive(number_nodes), leaf_sizes)
    contents = NodeContents(sizes, sizes, np.zeros(len(sizes)), np.zeros((len(sizes), 1, 1)))
    member = sklearn.tree.ExtraTreeRegressor(max_features=1, **parameters)
    member.tree_ = write_tree(forest, contents, [1])
    member.n_features_in_ = forest.n_features
    member.n_outputs_ = 1
    member.max_features_ = 1
    return member


class ReadTree(NamedTuple):
    splits: Splits
    split_nodes: Numbers  # scikit-learn's number for each of our splits.
    leaf_nodes: Numbers


def read_tree(tree: Any, columns: NDArray[np.intp]) -> ReadTree:
    """A `Tree` whose features are those `columns` of the table."""
    order = _list_in_pre_order(tree)
    place = order.argsort()
    is_leaf = tree.children_left[order] == _NO_CHILD
    split_nodes = order[~is_leaf]
    left_nodes = place[tree.children_right[split_nodes]] - place[split_nodes] - 1
    splits = Splits(
        tree_start=np.array([0, len(split_nodes)]),
        feature=columns[tree.feature[split_nodes]].astype(np.int32),
        threshold=undo_rounding(tree.threshold[split_nodes]),
        missing_right=tree.missing_go_to_left[split_nodes] == 0,
        left_splits=(left_nodes // 2).astype(np.int32),
    )
    return ReadTree(splits, split_nodes, order[is_leaf])


def _list_in_pre_order(tree: Any) -> Numbers:
    """A tree that was grown best first, under `max_leaf_nodes`, is numbered in another order."""
    parents = np.flatnonzero(tree.children_left != _NO_CHILD)
    children = np.append(tree.children_left[parents], tree.children_right[parents])
    graph = sparse.csr_matrix((np.ones(len(children)), (np.tile(parents, 2), children)), (tree.node_count,) * 2)
    # A left child has the lower number, so it is visited first.
    order: Numbers = sparse.csgraph.depth_first_order(graph, 0, return_predecessors=False).astype(np.int64)
    return order


def undo_rounding(thresholds: Floats) -> Floats:
    """scikit-learn asks whether `float32(x) <= threshold`. This gives the greatest float64 x for which that holds."""
    with np.errstate(over="ignore", invalid="ignore"):
        nearest = thresholds.astype(np.float32)
        below = np.where(nearest > thresholds, np.nextafter(nearest, -np.inf), nearest)
        halfway = below.astype(np.float64) / 2 + np.nextafter(below, np.inf).astype(np.float64) / 2
        greatest = np.where(halfway.astype(np.float32) == below, halfway, np.nextafter(halfway, -np.inf))
    return np.where(np.isnan(thresholds), -np.inf, greatest)  # Random splits of infinite values can give NaN.


def export(ours: Any, package: Any, **changes: Any) -> Any:
    """`make_twin` of the class in scikit-learn's `package` that is named as ours is."""
    check_is_fitted(ours)
    name = next(kind.__name__ for kind in type(ours).__mro__ if kind.__module__.startswith("streamforest."))
    if encoded := sorted([*ours._time_columns, *(category.column for category in ours._categories)]):
        names = getattr(ours, "feature_names_in_", np.arange(ours.n_features_in_))[encoded].tolist()
        raise ModelError(
            f"scikit-learn's {name} cannot read the text, categories or times in the columns {names}: "
            "turn them into numbers before fitting"
        )
    return make_twin(ours, getattr(package, name), **changes)


def make_twin(source: Any, kind: type, **changes: Any) -> Any:
    """An estimator of the other library, with the parameters that `kind` shares, the columns, and no trees yet."""
    parameters = source.get_params(deep=False) | changes
    twin = kind(**{name: deepcopy(parameters[name]) for name in signature(kind).parameters if name in parameters})
    copy_attributes(source, twin, "n_features_in_", "feature_names_in_")
    return twin


def copy_attributes(source: Any, target: Any, *names: str) -> None:
    """Those of `names` that the source has."""
    for name in names:
        if hasattr(source, name):
            setattr(target, name, deepcopy(getattr(source, name)))
