"""An ensemble as a sequence of its members, and the paths of rows through trees."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.sparse import csr_array, csr_matrix
from sklearn import get_config
from sklearn.utils.validation import check_is_fitted

from streamforest.estimator import TreeEstimator
from streamforest.trees.forest import Forest
from streamforest.trees.leaves import Leaves
from streamforest.trees.nodes import Numbers, list_paths, number_nodes


class Ensemble(TreeEstimator):
    """Subclasses give `_extract_member`, which makes an estimator of one member."""

    @property
    def estimators_(self) -> tuple[Any, ...]:
        """The members. They are made on first use, and a warm start keeps them."""
        check_is_fitted(self)
        members: tuple[Any, ...] = self.__dict__.get("_members", ())
        if len(members) < len(self):
            members += tuple(map(self._extract_member, range(len(members), len(self))))
            self._members = members
        return members

    def __len__(self) -> int:
        check_is_fitted(self)
        return self._count_members()

    def __getitem__(self, index: int | slice) -> Any:
        return self.estimators_[index]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.estimators_)

    def __bool__(self) -> bool:
        """Or else `if model:` would ask for the length, which needs a fit."""
        return True


def mark_paths(forest: Forest, leaves: Leaves) -> tuple[Any, Numbers]:
    """A sparse (n_rows, n_nodes) matrix with a one at each node passed, and each tree's first column."""
    tree_start = forest.derive(number_nodes).tree_start
    rows, nodes = list_paths(forest, leaves)
    kind = csr_array if get_config().get("sparse_interface") == "sparray" else csr_matrix
    return kind((np.ones(len(rows), np.intp), (rows, nodes)), (len(leaves), tree_start[-1])), tree_start.copy()
