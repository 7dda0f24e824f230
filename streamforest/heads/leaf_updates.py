"""Following drift without growing trees: each leaf's values move towards the latest labels that reach it."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from streamforest.heads.ensemble import TreeEnsemble
from streamforest.heads.leaf_values import LeafValues
from streamforest.trees.leaves import find_leaves
from streamforest.trees.tables import Floats

_LEAF_LABELS = 4.0  # A leaf's values count as this many labels. Fewer follow a change sooner, and noise more.
# In standard errors of one tree's evidence. The trees' mean varies less than that, so chance seldom reaches it.
_LEAST_EVIDENCE = 1.25


def update_leaves(ensemble: TreeEnsemble, X: Floats, targets: Floats, weights: Floats) -> TreeEnsemble | None:
    """The same trees with new values, or None if their errors on these rows look like noise.

    `targets` is (n_rows, n_columns): numbers, or classes as one-hot rows. A weight of 1 is one label.
    """
    forest = ensemble.forest
    values = ensemble.values.as_dense()
    leaves = find_leaves(forest, X) + forest.leaf_start[:-1]
    errors = (targets - values.take(leaves.T, axis=0).mean(axis=0)) * weights[:, None]
    totals = np.column_stack([_sum_by_leaf(leaves, column, len(values)) for column in errors.T])
    if _measure_evidence(leaves, errors, totals) < _LEAST_EVIDENCE:
        return None
    n_labels = _sum_by_leaf(leaves, weights, len(values))
    values += totals / (n_labels + _LEAF_LABELS)[:, None]
    return replace(ensemble, values=LeafValues.from_dense(values))


def _measure_evidence(leaves: NDArray[np.int64], errors: Floats, totals: Floats) -> float:
    """How far rows that share a leaf err the same way: the sum of their errors' products, in standard errors."""
    scale = np.abs(errors).max() or 1.0  # So that fourth powers stay finite.
    squares = ((errors / scale) ** 2).sum(axis=1)
    counts = np.maximum(np.bincount(leaves.ravel(), minlength=len(totals)), 1)
    own = _sum_by_leaf(leaves, squares, len(totals))
    products = ((totals / scale) ** 2).sum(axis=1) - own
    variances = 2 * (own**2 - _sum_by_leaf(leaves, squares**2, len(totals)))
    n_trees = leaves.shape[1]
    variance = (variances / counts**2).sum() / n_trees
    return float((products / counts).sum() / n_trees / np.sqrt(variance)) if variance > 0 else 0.0


def _sum_by_leaf(leaves: NDArray[np.int64], by_row: Floats, n_leaves: int) -> Floats:
    return np.bincount(leaves.ravel(), by_row.repeat(leaves.shape[1]), n_leaves).astype(np.float64, copy=False)
