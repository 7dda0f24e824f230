"""What a plugin must do. None of these needs to be inherited from.

For a detector or a head, the job names a class, or a function that makes an object. That is called with the plugin's
`settings` for each new model, and with a `random_state` or a `seed` if it has such a parameter. The object is fitted
once, and is never called by two threads at a time.

X is float64 of shape (n_rows, n_columns), with a column for each field, in the job's order. Each column is centred on
its median and divided by its spread. A missing value is 0, or NaN if the class has `allow_nan = True`.
"""

from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray


class Detector(Protocol):
    """Finds unusual rows. In place of `anomaly_score`, it may be PyOD's, or have scikit-learn's `score_samples`.

    Examples
    --------
    >>> class Farthest:
    ...     def fit(self, X):
    ...         self.centre = X.mean(axis=0)
    ...
    ...     def anomaly_score(self, X):
    ...         return np.abs(X - self.centre).max(axis=1)
    """

    def fit(self, X: NDArray[np.float64], /) -> object:
        """Learn from 192 to 4,096 rows, in random order, of which nearly all are normal."""

    def anomaly_score(self, X: NDArray[np.float64], /) -> ArrayLike:
        """(n_rows,) finite numbers on any scale, higher for more unusual rows. It must learn nothing from them."""


class Classifier(Protocol):
    """A head for the tasks `classes` and `rare`, such as any of scikit-learn's classifiers that gives probabilities.

    Examples
    --------
    >>> class NearestMean:
    ...     def fit(self, X, y):
    ...         self.means = np.array([X[y == label].mean(axis=0) for label in np.unique(y)])
    ...
    ...     def predict_proba(self, X):
    ...         closeness = 1 / (1 + np.square(X[:, None] - self.means).sum(axis=2))
    ...         return closeness / closeness.sum(axis=1, keepdims=True)
    >>> head = NearestMean()
    >>> head.fit(np.array([[0.0], [2.0]]), np.array([0, 1]))
    >>> head.predict_proba(np.array([[2.0]])).round(2).tolist()
    [[0.17, 0.83]]
    """

    def fit(self, X: NDArray[np.float64], y: NDArray[np.intp], /) -> object:
        """y holds each of 0 to n_classes - 1, and there are two at least. For yes or no, 1 is yes."""

    def predict_proba(self, X: NDArray[np.float64], /) -> ArrayLike:
        """(n_rows, n_classes), with rows that add up to 1."""


class Regressor(Protocol):
    """A head for the task `regression`, such as any of scikit-learn's regressors.

    Examples
    --------
    >>> class Line:
    ...     def fit(self, X, y):
    ...         self.slope, self.intercept = np.polyfit(X[:, 0], y, 1)
    ...
    ...     def predict(self, X):
    ...         return self.intercept + self.slope * X[:, 0]
    >>> head = Line()
    >>> head.fit(np.array([[0.0], [1.0]]), np.array([10.0, 12.0]))
    >>> head.predict(np.array([[2.0]])).round(2).tolist()
    [14.0]
    """

    def fit(self, X: NDArray[np.float64], y: NDArray[np.float64], /) -> object:
        """y is (n_rows,), in the labels' own units."""

    def predict(self, X: NDArray[np.float64], /) -> ArrayLike:
        """(n_rows,) finite numbers."""


class FeatureFunction(Protocol):
    """Works out a field from others. It keeps no state, and no row's result depends on another row.

    Examples
    --------
    >>> def percent(used, total):
    ...     return 100 * used / total
    """

    def __call__(self, *fields: NDArray[np.float64], **settings: Any) -> ArrayLike:
        """Each field, and the result, is (n_rows,), or (n_rows, size) for a vector.

        They are in the user's own units, and NaN is a missing value.
        """
