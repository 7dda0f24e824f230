"""A forest's splits and leaves as one list of nodes, each tree in pre-order, which is how scikit-learn numbers them."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamforest.jit import kernel
from streamforest.trees.forest import Forest, find_leaf_ranges
from streamforest.trees.leaves import Leaves
from streamforest.trees.tables import Floats

Numbers = NDArray[np.int64]
NO_NODE = -1


class Nodes(NamedTuple):
    """Numbers run on from one tree to the next."""

    tree_start: Numbers  # (n_trees + 1,)
    of_split: Numbers  # (n_splits,)
    of_leaf: Numbers  # (n_leaves,)
    left: Numbers  # (n_splits,): each split's children.
    right: Numbers
    parent: Numbers  # (n_nodes,), with `NO_NODE` for a root.


def number_nodes(forest: Forest) -> Nodes:
    splits = forest.splits
    tree_start = splits.tree_start + forest.leaf_start
    leaves_before = find_leaf_ranges(forest)[:, 0] + forest.leaf_start[:-1].repeat(np.diff(splits.tree_start))
    of_split = np.arange(len(splits.feature)) + leaves_before
    of_leaf = np.delete(np.arange(tree_start[-1]), of_split)
    left = of_split + 1
    right = left + 2 * splits.left_splits + 1  # A subtree of k splits has 2k + 1 nodes.
    parent = np.full(tree_start[-1], NO_NODE)
    parent[left] = of_split
    parent[right] = of_split
    return Nodes(tree_start, of_split, of_leaf, left, right, parent)


def list_paths(forest: Forest, leaves: Leaves) -> tuple[Numbers, Numbers]:
    """A row and a node for each node on the way to each of `leaves`, which is (n_rows, n_trees)."""
    nodes = forest.derive(number_nodes)
    rows = [np.arange(len(leaves)).repeat(forest.n_trees)]
    passed = [nodes.of_leaf[leaves + forest.leaf_start[:-1]].ravel()]
    while len(passed[-1]):
        parents = nodes.parent[passed[-1]]
        rows.append(rows[-1][parents != NO_NODE])
        passed.append(parents[parents != NO_NODE])
    return np.concatenate(rows), np.concatenate(passed)


def sum_subtrees(nodes: Nodes, by_leaf: Floats, by_split: Floats | float = 0.0) -> Floats:
    """(n_nodes, ...): the total of the leaves and splits under each node, itself included."""
    totals = np.empty((len(nodes.parent), *by_leaf.shape[1:]))
    totals[nodes.of_leaf] = by_leaf
    totals[nodes.of_split] = by_split
    _add_to_parents(nodes.parent, totals.reshape(len(totals), -1))
    return totals


@kernel
def _add_to_parents(parent: Numbers, totals: Floats) -> None:
    for node in range(len(parent) - 1, 0, -1):
        if parent[node] != NO_NODE:
            for column in range(totals.shape[1]):
                totals[parent[node], column] += totals[node, column]
