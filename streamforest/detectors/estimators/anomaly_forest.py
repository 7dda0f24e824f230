"""The default detector, as a scikit-learn estimator."""

from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils._param_validation import Interval

from streamforest.categories import encode_rarity
from streamforest.detectors.calibrated import CalibratedDetector, count_useful_rows
from streamforest.detectors.depth import DEFAULT_SAMPLE_SIZE
from streamforest.detectors.estimators.outlier import OUTLIER_ATTRIBUTES, OUTLIER_PARAMETERS, OutlierEstimator
from streamforest.docstrings import CATEGORY_ATTRIBUTES, Entry, document
from streamforest.estimator import CategoryEstimator, Constraints, iterate_chunks, resolve_size
from streamforest.trees.tables import Floats, Table, take_rows

_EXPLAINED_ROWS = 1_024  # At a time, since they are made dense.

_PARAMETERS = OUTLIER_PARAMETERS | {
    "threshold": Entry(
        "float",
        "`predict` flags rows whose `anomaly_score` is at least this. 3 flags one normal row in a thousand. "
        "A new threshold needs no new fit.",
    ),
    "contamination": Entry(
        "'auto' or float", "The share of the training rows to flag, up to 0.5. 'auto' leaves it to `threshold`."
    ),
}


@document(_PARAMETERS, OUTLIER_ATTRIBUTES | CATEGORY_ATTRIBUTES)
class AnomalyForest(OutlierEstimator, CategoryEstimator):
    """Isolation depth joined with distances, with a calibrated score and reasons. This is the stream's detector.

    Anomalies that are many and alike among the training rows look normal to it. It takes up to 8,192 columns.
    A value in a column of text or categories is judged by how rare it is.

    Examples
    --------
    >>> import numpy as np
    >>> X = np.random.default_rng(0).standard_normal((5_000, 10))
    >>> forest = AnomalyForest(random_state=0).fit(X)
    >>> X[0, 7] = 50
    >>> forest.predict(X[:2]).tolist()
    [-1, 1]
    >>> [reasons] = forest.explain(X[:1])
    >>> reasons[0]["field"], reasons[0]["value"]
    ('x7', 50.0)
    """

    _model: CalibratedDetector
    _parameter_constraints: ClassVar[Constraints] = OutlierEstimator._parameter_constraints | {
        "threshold": [Interval(Real, 0, None, closed="neither")]
    }
    _stored = (*CategoryEstimator._stored, "_model", "_contaminated_offset")

    def __init__(
        self,
        *,
        n_estimators: int = 100,
        max_samples: float | str = "auto",
        threshold: float = 3.0,
        contamination: float | str = "auto",
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self._set_parameters(locals())

    def fit(self, X: Table, y: object = None) -> Self:
        """Draw up to 65,536 rows. Some fit the model, and the rest calibrate it.

        Parameters
        ----------
        X : array, frame or sparse matrix of shape (n_rows, n_features)
            Real numbers, with NaN for a missing value. A frame may also hold text, categories, booleans and durations.
        y : None
            Ignored.
        """
        X = self._check_training(X)
        X = encode_rarity(self._categories, X)
        seed = self._draw_seed()
        n_drawn = min(X.shape[0], count_useful_rows(X.shape[1]))
        drawn = np.random.default_rng(seed).choice(X.shape[0], n_drawn, replace=False)
        rows = take_rows(X, drawn)
        sample_size = DEFAULT_SAMPLE_SIZE if self.max_samples == "auto" else resolve_size(self.max_samples, X.shape[0])
        self._model = CalibratedDetector.fit(rows, seed, n_trees=self.n_estimators, sample_size=sample_size)
        self._contaminated_offset = None
        if self.contamination != "auto":
            scores = self._model.score(X, n_threads=self._count_threads())
            self._contaminated_offset = float(np.quantile(-scores, self.contamination))
        return self

    @property
    def offset_(self) -> float:
        """Follows `threshold`, with no need to fit again."""
        offset = self._contaminated_offset
        return float(np.nextafter(-self.threshold, 0)) if offset is None else offset

    def anomaly_score(self, X: Table) -> Floats:
        """-log10 of the share of normal rows that are expected to score at least as high, as (n_rows,)."""
        return -self.score_samples(X)

    def score_samples(self, X: Table) -> Floats:
        """The opposite of `anomaly_score`, as (n_rows,): low for anomalies."""
        rows = encode_rarity(self._categories, self._check_rows(X))
        return -self._model.score(rows, n_threads=self._count_threads())

    def explain(self, X: Table) -> list[list[dict[str, Any]]]:
        """Name each row's most unusual columns.

        Parameters
        ----------
        X : array, frame or sparse matrix of shape (n_rows, n_features)
            With the columns that it had at fit.

        Returns
        -------
        list of lists of dicts
            For each row up to three, the weightiest first, with `field`, `value` and `typical`. Those of a category are
            its text, and the commonest.

        Examples
        --------
        >>> import pandas as pd
        >>> forest = AnomalyForest(random_state=0).fit(pd.DataFrame({"country": ["DE", "DE", "FR"] * 100}))
        >>> forest.explain(pd.DataFrame({"country": ["AQ"]}))
        [[{'field': 'country', 'value': 'AQ', 'typical': 'DE'}]]
        """
        encoded = encode_rarity(self._categories, self._check_rows(X))
        names = self._list_names()
        reasons = []
        for rows in iterate_chunks(encoded, _EXPLAINED_ROWS):
            reasons += self._model.explain(rows).describe(names)
        return self._spell_categories(X, reasons)

    def _is_consistent(self) -> bool:
        return bool(self._model.n_columns == self.n_features_in_)
