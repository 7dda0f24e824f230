"""The textbook isolation forest, as a scikit-learn estimator."""

import math
from functools import cached_property
from typing import Any, ClassVar, Self
from warnings import warn

import numpy as np
import sklearn
from numpy.typing import ArrayLike

from streamforest.detectors.depth import DEFAULT_SAMPLE_SIZE, DepthModel, average_path_length, limit_depth
from streamforest.detectors.estimators.outlier import OUTLIER_ATTRIBUTES, OUTLIER_PARAMETERS, OutlierEstimator
from streamforest.docstrings import Entry, document
from streamforest.estimator import COUNT, SHARE, Constraints, TreeEstimator, check_weights, resolve_size
from streamforest.members import Ensemble
from streamforest.sklearn_trees import export, write_random_tree
from streamforest.trees.tables import Floats, Table

_AUTO_OFFSET = -0.5  # The paper's: a row that is isolated at the average depth scores 0.5.
# Copying so many of the training rows takes a few percent of a fit.
_REFERENCE_VALUES = 65_536
_LEAST_REFERENCE_ROWS = 1_024
_MOST_REFERENCE_ROWS = 8_192

_PARAMETERS = OUTLIER_PARAMETERS | {
    "contamination": Entry(
        "'auto' or float",
        "The share of the training rows to flag, up to 0.5. 'auto' flags rows that are isolated sooner than average.",
    ),
    "max_features": Entry("int or float", "The columns for each tree: a count, or a share."),
    "bootstrap": Entry("bool", "Whether each tree draws its rows with replacement."),
}
_ATTRIBUTES = OUTLIER_ATTRIBUTES | {
    "max_samples_": Entry("int", "The rows that each tree drew."),
    "estimators_": Entry(
        "tuple", "Copies of the trees, as scikit-learn's `ExtraTreeRegressor`. Each takes all columns."
    ),
}


@document(_PARAMETERS, _ATTRIBUTES)
class IsolationForest(OutlierEstimator, Ensemble):
    """Scores a row by how few random splits set it apart. Takes scikit-learn's parameters.

    Depth alone misses one far-out field among many, a constant that moves, and missing values: `AnomalyForest`
    catches those.

    Examples
    --------
    >>> import numpy as np
    >>> X = np.random.default_rng(0).standard_normal((1_000, 3))
    >>> IsolationForest(random_state=0).fit(X).predict([[0, 0, 0], [5, 5, 5]]).tolist()
    [1, -1]
    """

    _model: DepthModel
    _parameter_constraints: ClassVar[Constraints] = OutlierEstimator._parameter_constraints | {
        "max_features": [COUNT, SHARE]
    }
    _stored = (*TreeEstimator._stored, "_model", "offset_", "_reference_scores")

    def __init__(
        self,
        *,
        n_estimators: int = 100,
        max_samples: float | str = "auto",
        contamination: float | str = "auto",
        max_features: float = 1.0,
        bootstrap: bool = False,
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
            Real numbers, with NaN for a missing value.
        y : None
            Ignored.
        sample_weight : array of shape (n_rows,), optional
            The rows' relative chances of being drawn for a tree.
        """
        X = self._check_training(X)
        weights = check_weights(sample_weight, X)
        sample_size = self._choose_sample_size(X.shape[0], weights)
        if trees := self._new_members():
            model = DepthModel.fit(
                X,
                len(trees),
                sample_size,
                self._draw_seed(),
                max_features=resolve_size(self.max_features, X.shape[1]),
                bootstrap=self.bootstrap,
                weights=weights,
                first_tree=trees.start,
                n_threads=self._count_threads(),
            )
            self._model = self._model.join(model) if trees.start else model
        self._keep_reference(X)
        self.offset_ = _AUTO_OFFSET
        if self.contamination != "auto":
            scores = self._model.raw_score(X, n_threads=self._count_threads())
            self.offset_ = float(np.quantile(-scores, self.contamination))
        return self

    def _keep_reference(self, X: Table) -> None:
        """Scoring them now would double the time to fit."""
        count = min(max(_REFERENCE_VALUES // X.shape[1], _LEAST_REFERENCE_ROWS), _MOST_REFERENCE_ROWS)
        self._reference_rows = X[:: math.ceil(X.shape[0] / count)].copy()
        self.__dict__.pop("_reference_scores", None)

    @cached_property
    def _reference_scores(self) -> Floats:
        """What a stream calibrates it by. They are saved, and the rows are not."""
        return self._model.raw_score(self._reference_rows)

    def _choose_sample_size(self, n_rows: int, weights: Floats | None) -> int:
        if self.max_samples == "auto":
            size = min(DEFAULT_SAMPLE_SIZE, n_rows)
        else:
            size = resolve_size(self.max_samples, n_rows)
        if size > n_rows:
            # It ends as scikit-learn's does, so that programs' filters of warnings go on working.
            outcome = "max_samples will be set to n_samples for estimation"
            warn(f"max_samples ({size}) is greater than the number of rows ({n_rows}), so {outcome}", stacklevel=3)
        if weights is not None and not self.bootstrap:
            return min(size, int(np.count_nonzero(weights)))
        return size

    @property
    def max_samples_(self) -> int:
        return self._model.sample_size

    def score_samples(self, X: Table) -> Floats:
        """The opposite of the paper's score, as (n_rows,): near -1 for anomalies."""
        rows = self._check_rows(X)
        return -self._model.raw_score(rows, n_threads=self._count_threads())

    def to_sklearn(self) -> Any:
        """An equal forest of scikit-learn's, for shap, skl2onnx or `plot_tree`. It rounds X to float32."""
        twin = export(self, sklearn.ensemble, n_estimators=len(self))
        twin.estimators_ = [self._extract_member(index) for index in range(len(self))]
        twin.estimator_ = sklearn.clone(twin.estimators_[0])
        twin.estimators_features_ = [np.arange(self.n_features_in_)] * len(self)
        twin.offset_ = self.offset_
        twin.max_samples_ = self.max_samples_
        # What scikit-learn's `fit` prepares for scoring.
        twin._max_samples = self.max_samples_
        twin._max_features = self.n_features_in_
        trees = [member.tree_ for member in twin.estimators_]
        twin._average_path_length_per_tree = [average_path_length(tree.n_node_samples) for tree in trees]
        twin._decision_path_lengths = [tree.compute_node_depths() for tree in trees]
        return twin

    def _extract_member(self, index: int) -> Any:
        model = self._model
        tree = model.forest.take(index, index + 1)
        leaf_sizes = model.leaf_sizes[slice(*model.forest.leaf_start[index : index + 2])]
        return write_random_tree(tree, leaf_sizes, max_depth=limit_depth(model.sample_size))
