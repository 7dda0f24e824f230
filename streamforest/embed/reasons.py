"""What places a row: the columns whose typical value, in place of its own, would move it to other leaves."""

import numpy as np

from streamforest.categories import Category, encode_ranks
from streamforest.detectors.reasons import Reasons
from streamforest.heads.reasons import find_reasons
from streamforest.trees.forest import Forest
from streamforest.trees.leaves import find_leaves
from streamforest.trees.tables import Floats, Table, take_rows

_SAMPLED_ROWS = 255  # Enough for a rough median, and few enough not to slow a small fit.
_MOST_SAMPLED_CELLS = 1 << 20  # The sample is dense, however wide X is.


def sample_typical(X: Table, categories: tuple[Category, ...]) -> Floats:
    """Each column's median in evenly spaced rows, or the hash of its commonest category."""
    n_rows, n_columns = X.shape
    n_sampled = min(n_rows, _SAMPLED_ROWS, _MOST_SAMPLED_CELLS // n_columns + 1)
    ordered = np.sort(take_rows(X, np.arange(n_sampled) * n_rows // n_sampled), axis=0)  # NaNs come last.
    n_present = np.count_nonzero(~np.isnan(ordered), axis=0)
    typical: Floats = ordered[n_present // 2, np.arange(n_columns)]
    for category in categories:
        typical[category.column] = category.commonest_hash
    return typical


def explain_leaves(forest: Forest, categories: tuple[Category, ...], rows: Floats, typical: Floats) -> Reasons:
    own_leaves = find_leaves(forest, encode_ranks(categories, rows))

    def share_unmoved(changed: Floats) -> Floats:
        shares: Floats = (find_leaves(forest, encode_ranks(categories, changed)) == own_leaves).mean(axis=1)
        return shares

    n_splits = np.bincount(forest.splits.feature, minlength=forest.n_features).astype(np.float64)
    return find_reasons(share_unmoved, n_splits, rows, typical)
