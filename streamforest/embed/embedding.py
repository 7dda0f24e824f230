"""Rows as the leaves that they reach in random trees."""

from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import csr_array, csr_matrix
from sklearn import get_config
from sklearn.base import TransformerMixin
from sklearn.utils.validation import _check_feature_names_in, check_is_fitted

from streamforest.categories import encode_ranks
from streamforest.docstrings import CATEGORY_ATTRIBUTES, UNSUPPORTED, Entry, document
from streamforest.embed.similarity import share_in_common
from streamforest.estimator import CategoryEstimator, Constraints, check_weights, resolve_size
from streamforest.trees.forest import Forest
from streamforest.trees.leaves import Leaves, find_leaves
from streamforest.trees.random_splits import grow_random_forest
from streamforest.trees.tables import Floats, Table

_PARAMETERS = {
    "sparse_output": Entry("bool", "Whether `transform` gives a CSR matrix, or a dense array."),
    "min_weight_fraction_leaf": Entry("float", UNSUPPORTED),
    "max_leaf_nodes": Entry("None", UNSUPPORTED),
    "min_impurity_decrease": Entry("float", UNSUPPORTED),
}


@document(_PARAMETERS, CATEGORY_ATTRIBUTES)
class RandomTreesEmbedding(TransformerMixin, CategoryEstimator):  # type: ignore[misc]
    """An unsupervised, sparse embedding in which near rows share leaves. Takes scikit-learn's parameters.

    Examples
    --------
    >>> import numpy as np
    >>> X = np.random.default_rng(0).standard_normal((1_000, 3))
    >>> embedding = RandomTreesEmbedding(10, random_state=0).fit(X)
    >>> embedding.apply(X).shape
    (1000, 10)
    >>> embedding.transform(X).nnz
    10000
    """

    _model: Forest
    _parameter_constraints: ClassVar[Constraints] = CategoryEstimator._parameter_constraints | {
        "sparse_output": ["boolean"]
    }
    _unsupported: ClassVar[dict[str, Any]] = {
        "min_weight_fraction_leaf": 0.0,
        "max_leaf_nodes": None,
        "min_impurity_decrease": 0.0,
    }
    _stored = (*CategoryEstimator._stored, "_model", "_sklearn_output_config")

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        max_depth: int | None = 5,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_leaf_nodes: None = None,
        min_impurity_decrease: float = 0.0,
        sparse_output: bool = True,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        warm_start: bool = False,
    ) -> None:
        self._set_parameters(locals())

    def fit(self, X: Table, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        """Grow the trees.

        Parameters
        ----------
        X : array, frame or sparse matrix of shape (n_rows, n_features)
            Real numbers, with NaN for a missing value. A frame may also hold text, categories, booleans and times.
        y : None
            Ignored.
        sample_weight : array of shape (n_rows,), optional
            Rows of zero weight are left out. Other weights make no difference.
        """
        X = self._check_training(X)
        X = encode_ranks(self._categories, X)
        if (weights := check_weights(sample_weight, X)) is not None:
            X = X[weights > 0]
        if trees := self._new_members():
            forest = grow_random_forest(
                X,
                n_trees=len(trees),
                sample_size=X.shape[0],
                max_depth=self.max_depth,
                seed=self._draw_seed(),
                min_samples_split=resolve_size(self.min_samples_split, X.shape[0], round_up=True),
                min_samples_leaf=resolve_size(self.min_samples_leaf, X.shape[0], round_up=True),
                first_tree=trees.start,
                n_threads=self._count_threads(),
            ).forest
            self._model = self._model.join(forest) if trees.start else forest
        return self

    def _count_members(self) -> int:
        return self._model.n_trees

    def _is_consistent(self) -> bool:
        return bool(self._model.n_features == self.n_features_in_)

    def apply(self, X: Table) -> Leaves:
        """(n_rows, n_estimators): the leaf in each tree, counted from its left, in the smallest unsigned type."""
        rows = encode_ranks(self._categories, self._check_rows(X))
        return find_leaves(self._model, rows, self._count_threads())

    def transform(self, X: Table) -> Any:
        """(n_rows, n_leaves of all trees), with a one at each leaf reached."""
        leaves = self.apply(X)
        forest = self._model
        index_type = np.int32 if max(leaves.size, forest.n_leaves) < 2**31 else np.int64
        first_columns = forest.leaf_start[:-1].astype(index_type)
        columns = np.add(leaves, first_columns, dtype=index_type, casting="unsafe").ravel()
        row_start = np.arange(0, leaves.size + 1, forest.n_trees, dtype=index_type)
        kind = csr_array if get_config().get("sparse_interface") == "sparray" else csr_matrix
        one_hot = kind((np.ones(leaves.size), columns, row_start), (len(leaves), forest.n_leaves))
        return one_hot if self.sparse_output else one_hot.toarray()

    def similarity(self, X: Table, Y: Table | None = None) -> Floats:
        """(len(X), len(Y)): the share of trees in which two rows reach the same leaf. Y is X unless given."""
        leaves = self.apply(X)
        return share_in_common(leaves, leaves if Y is None else self.apply(Y))

    def nearest(self, X: Table, among: Table, n_neighbors: int = 5) -> tuple[Floats, NDArray[np.intp]]:
        """For each row of X, find the rows of `among` that are most like it.

        Returns
        -------
        similarities : ndarray of shape (len(X), n_neighbors)
            As from `similarity`, the greatest first.
        places : ndarray of shape (len(X), n_neighbors)
            Those rows' places in `among`. Of rows that tie, the earlier comes first.
        """
        leaves = self.apply(X)
        others = self.apply(among)
        if not 1 <= n_neighbors <= len(others):
            raise ValueError(f"n_neighbors must be from 1 to {len(others)}, the number of rows to search")
        similarities = np.empty((len(leaves), n_neighbors))
        places = np.empty((len(leaves), n_neighbors), np.intp)
        for row in range(len(leaves)):
            (shares,) = share_in_common(leaves[row : row + 1], others)
            least = np.partition(shares, -n_neighbors)[-n_neighbors]
            candidates = np.flatnonzero(shares >= least)
            ranking = np.argsort(-shares[candidates], kind="stable")
            places[row] = candidates[ranking[:n_neighbors]]
            similarities[row] = shares[places[row]]
        return similarities, places

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> NDArray[np.object_]:
        """A name for each column of `transform`, with its tree and its leaf."""
        check_is_fitted(self)
        _check_feature_names_in(self, input_features, generate_names=False)
        sizes = enumerate(np.diff(self._model.leaf_start))
        return np.array([f"randomtreesembedding_{tree}_{leaf}" for tree, size in sizes for leaf in range(size)], object)
