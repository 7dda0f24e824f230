"""What the detectors share as scikit-learn estimators."""

from numbers import Real
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray
from sklearn.base import OutlierMixin
from sklearn.utils._param_validation import Interval, StrOptions

from streamforest.docstrings import Entry
from streamforest.estimator import COUNT, SHARE, Constraints, TreeEstimator
from streamforest.trees.tables import Floats, Table

OUTLIER_PARAMETERS = {
    "max_samples": Entry("'auto', int or float", "The rows for each tree: a count, a share of X, or 'auto' for 256."),
}
OUTLIER_ATTRIBUTES = {"offset_": Entry("float", "`predict` flags the rows whose `score_samples` is below this.")}


class OutlierEstimator(OutlierMixin, TreeEstimator):  # type: ignore[misc]
    """scikit-learn's signs, given `score_samples` and `offset_`."""

    _takes_dates = False
    _parameter_constraints: ClassVar[Constraints] = TreeEstimator._parameter_constraints | {
        "max_samples": [StrOptions({"auto"}), COUNT, SHARE],
        "contamination": [StrOptions({"auto"}), Interval(Real, 0, 0.5, closed="right")],
    }

    def decision_function(self, X: Table) -> Floats:
        """`score_samples` less `offset_`, as (n_rows,): negative for anomalies."""
        shifted: Floats = self.score_samples(X) - self.offset_
        return shifted

    def predict(self, X: Table) -> NDArray[np.int64]:
        """-1 for anomalies and 1 for other rows, as (n_rows,)."""
        return np.where(self.decision_function(X) < 0, -1, 1)
