"""Comparing rows by the leaves that they have in common."""

import numpy as np

from streamforest.jit import kernel
from streamforest.trees.leaves import Leaves
from streamforest.trees.tables import Floats


def share_in_common(leaves: Leaves, others: Leaves) -> Floats:
    """(len(leaves), len(others)), from two results of one embedding's `apply`."""
    shares = np.empty((len(leaves), len(others)))
    _compare(leaves, others, shares)
    return shares


@kernel
def _compare(leaves: Leaves, others: Leaves, shares: Floats) -> None:
    for row in range(len(leaves)):
        for other in range(len(others)):
            count = np.int32(0)
            for tree in range(leaves.shape[1]):
                count = np.int32(count + (leaves[row, tree] == others[other, tree]))
            shares[row, other] = count / leaves.shape[1]
