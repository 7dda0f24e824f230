"""Rows as the leaves that they reach in trees that are grown without labels."""

from typing import Any, ClassVar, Self

import numpy as np
import sklearn
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import csr_array, csr_matrix
from sklearn import get_config
from sklearn.base import TransformerMixin
from sklearn.utils._param_validation import StrOptions
from sklearn.utils.validation import _check_feature_names_in, check_is_fitted

from streamforest.categories import encode_ranks
from streamforest.docstrings import CATEGORY_ATTRIBUTES, UNSUPPORTED, Entry, document
from streamforest.embed.growth import MOST_DEPTH, MOST_FEATURES, grow_neighbour_forest
from streamforest.embed.reasons import explain_leaves, sample_typical
from streamforest.embed.similarity import nearest, similarity
from streamforest.estimator import CategoryEstimator, Constraints, check_weights, iterate_chunks, resolve_size
from streamforest.members import Ensemble, mark_paths
from streamforest.sklearn_trees import copy_attributes, export, write_random_tree
from streamforest.trees.forest import Forest
from streamforest.trees.leaves import Leaves, find_leaves
from streamforest.trees.random_splits import grow_random_forest
from streamforest.trees.tables import Floats, Table

_EXPLAINED_ROWS = 1_024  # At a time, since they are made dense.

_PARAMETERS = {
    "splitter": Entry(
        '{"auto", "random"}',
        '"auto" chooses splits that keep neighbours together. "random" draws them as scikit-learn does, which is'
        f' quicker to fit. So does "auto" with a `max_depth` over {MOST_DEPTH} or None, with any other limit on growth,'
        f" or with more than {MOST_FEATURES:,} features.",
    ),
    "sparse_output": Entry("bool", "Whether `transform` gives a CSR matrix, or a dense array."),
    "min_weight_fraction_leaf": Entry("float", UNSUPPORTED),
    "max_leaf_nodes": Entry("None", UNSUPPORTED),
    "min_impurity_decrease": Entry("float", UNSUPPORTED),
}
_ATTRIBUTES = {
    "estimators_": Entry(
        "tuple", "Copies of the trees, as scikit-learn's `ExtraTreeRegressor`, with no counts of rows."
    )
}


@document(_PARAMETERS, CATEGORY_ATTRIBUTES | _ATTRIBUTES)
class RandomTreesEmbedding(TransformerMixin, CategoryEstimator, Ensemble):  # type: ignore[misc]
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
    >>> similarities, places = embedding.nearest(X[:1], among=embedding.apply(X), n_neighbors=3)
    >>> int(places[0, 0])
    0
    """

    _model: Forest
    _typical: Floats | None = None  # Not in one that was converted, or saved by 0.1.0.
    _parameter_constraints: ClassVar[Constraints] = CategoryEstimator._parameter_constraints | {
        "sparse_output": ["boolean"],
        "splitter": [StrOptions({"auto", "random"})],
    }
    _unsupported: ClassVar[dict[str, Any]] = {
        "min_weight_fraction_leaf": 0.0,
        "max_leaf_nodes": None,
        "min_impurity_decrease": 0.0,
    }
    _stored = (*CategoryEstimator._stored, "_model", "_typical", "_sklearn_output_config")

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
        splitter: str = "auto",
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
        if (weights := check_weights(sample_weight, X)) is not None:
            X = X[weights > 0]
        self._typical = sample_typical(X, self._categories)
        X = encode_ranks(self._categories, X)
        if trees := self._new_members():
            forest = self._grow_for_neighbours(X, trees) if self._chooses_splits() else self._grow_at_random(X, trees)
            self._model = self._model.join(forest) if trees.start else forest
        return self

    def _chooses_splits(self) -> bool:
        """Those are found on a sample, which cannot fill deep trees, nor say how many rows of X a node has."""
        is_shallow = self.max_depth is not None and self.max_depth <= MOST_DEPTH
        has_other_limit = self.min_samples_split != 2 or self.min_samples_leaf != 1
        is_narrow = self.n_features_in_ <= MOST_FEATURES
        return self.splitter == "auto" and is_shallow and is_narrow and not has_other_limit

    def _grow_for_neighbours(self, X: Table, trees: range) -> Forest:
        earlier = self._model if trees.start else None
        seed = self._draw_seed()
        return grow_neighbour_forest(X, n_trees=len(trees), max_depth=self.max_depth, seed=seed, earlier=earlier)

    def _grow_at_random(self, X: Table, trees: range) -> Forest:
        return grow_random_forest(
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

    def _count_members(self) -> int:
        return self._model.n_trees

    def _is_consistent(self) -> bool:
        has_sound_typical = self._typical is None or self._typical.shape == (self.n_features_in_,)
        return bool(self._model.n_features == self.n_features_in_) and has_sound_typical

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

    def explain(self, X: Table) -> list[list[dict[str, Any]]]:
        """Name the columns that most set each row's leaves apart from those that typical values would reach.

        Parameters
        ----------
        X : array, frame or sparse matrix of shape (n_rows, n_features)
            With the columns that it had at fit. The 16 that the trees split most often are tried.

        Returns
        -------
        list of lists of dicts
            For each row one to three, as from `AnomalyForest.explain`.

        Examples
        --------
        >>> import pandas as pd
        >>> X = pd.DataFrame({"amount": [1, 2, 3] * 100, "channel": ["shop"] * 200 + ["phone"] * 100})
        >>> embedding = RandomTreesEmbedding(10, random_state=0).fit(X)
        >>> embedding.explain(pd.DataFrame({"amount": [2], "channel": ["phone"]}))
        [[{'field': 'channel', 'value': 'phone', 'typical': 'shop'}]]
        """
        checked = self._check_rows(X)
        if self._typical is None:
            raise ValueError("this embedding was converted, or saved by 0.1.0, and has no typical values: fit it again")
        names = self._list_names()
        reasons = []
        for rows in iterate_chunks(checked, _EXPLAINED_ROWS):
            reasons += explain_leaves(self._model, self._categories, rows, self._typical).describe(names)
        return self._spell_categories(X, reasons)

    def similarity(self, X: Table, Y: Table | None = None) -> Floats:
        """The share of trees in which two rows reach the same leaf.

        Parameters
        ----------
        X, Y : rows as for `fit`, or their leaves from `apply`
            Y is X unless given. With as many trees as features, both are taken as rows: for leaves, call
            `streamforest.similarity`.

        Returns
        -------
        ndarray of shape (len(X), len(Y))
        """
        return similarity(self._as_leaves(X), None if Y is None else self._as_leaves(Y))

    def nearest(self, X: Table, among: Table, n_neighbors: int = 5) -> tuple[Floats, NDArray[np.intp]]:
        """For each row of X, find the rows of `among` that are most like it.

        Parameters
        ----------
        X, among : rows or leaves
            As for `similarity`. For many queries, pass `apply(among)`.
        n_neighbors : int, default=5

        Returns
        -------
        similarities : ndarray of shape (len(X), n_neighbors)
            As from `similarity`, the greatest first.
        places : ndarray of shape (len(X), n_neighbors)
            Those rows' places in `among`. Of rows that tie, the earlier comes first.
        """
        return nearest(self._as_leaves(X), self._as_leaves(among), n_neighbors)

    def _as_leaves(self, X: Table) -> Any:
        check_is_fitted(self)
        is_nested = isinstance(X, list) and len(X) > 0 and isinstance(X[0], list)
        if np.shape(X[0] if is_nested else X)[-1:] != (self._model.n_trees,):
            return self.apply(X)
        if self._model.n_trees != self.n_features_in_:
            return X
        if isinstance(X, np.ndarray) and X.dtype.kind == "u" and X.max() < self._model.most_leaves:
            raise ValueError(
                "with as many trees as features, these could be rows or leaves: "
                "give rows as floats, or leaves to `streamforest.similarity` or `streamforest.nearest`"
            )
        return self.apply(X)

    def decision_path(self, X: Table) -> tuple[Any, NDArray[np.int64]]:
        """A sparse (n_rows, n_nodes) matrix with a one at each node passed, and each tree's first column."""
        leaves = self.apply(X)
        return mark_paths(self._model, leaves)

    def to_sklearn(self) -> Any:
        """An embedding of scikit-learn's with an equal `transform`. It rounds X to float32."""
        twin = export(self, sklearn.ensemble, n_estimators=len(self))
        twin.estimators_ = [self._extract_member(index) for index in range(len(self))]
        twin.estimator_ = sklearn.clone(twin.estimators_[0])
        twin.n_outputs_ = 1
        leaves = [np.flatnonzero(member.tree_.children_left < 0) for member in twin.estimators_]
        encoder = sklearn.preprocessing.OneHotEncoder(categories=leaves, sparse_output=self.sparse_output)
        twin.one_hot_encoder_ = encoder.fit([[each[0] for each in leaves]])
        twin._n_features_out = self._model.n_leaves
        copy_attributes(self, twin, "_sklearn_output_config")
        return twin

    def _extract_member(self, index: int) -> Any:
        tree = self._model.take(index, index + 1)
        return write_random_tree(tree, np.zeros(tree.n_leaves), max_depth=self.max_depth)

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> NDArray[np.object_]:
        """A name for each column of `transform`, with its tree and its leaf."""
        check_is_fitted(self)
        _check_feature_names_in(self, input_features, generate_names=False)
        sizes = enumerate(np.diff(self._model.leaf_start))
        return np.array([f"randomtreesembedding_{tree}_{leaf}" for tree, size in sizes for leaf in range(size)], object)
