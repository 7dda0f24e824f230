"""What all of our scikit-learn estimators share: checking input, seeds and threads."""

from numbers import Integral
from typing import Any, ClassVar

import numpy as np
from joblib import effective_n_jobs
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import _check_sample_weight, check_is_fitted, validate_data

from streamforest.trees.tables import Table

_TABLE_RULES = {"accept_sparse": ("csr", "csc"), "dtype": (np.float64, np.float32), "ensure_all_finite": False}


class TreeEstimator(BaseEstimator):  # type: ignore[misc]
    """Takes real numbers, NaN and infinities, in arrays, frames or sparse matrices. Nothing is rounded to float32."""

    n_jobs: int | None = None
    random_state: int | np.random.RandomState | None

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "n_jobs": [Integral, None],
        "random_state": ["random_state"],
    }

    def _check_training(self, X: Table, y: Any = "no_validation", *, reset: bool = True, **rules: Any) -> Any:
        """Checks the parameters too. Gives X, or (X, y) if y is passed; `rules` are `validate_data`'s."""
        self._validate_params()
        return validate_data(self, X, y, reset=reset, **(_TABLE_RULES | rules))

    def _check_rows(self, X: Table) -> Table:
        """X as an array or sparse matrix with the fitted columns.

        scikit-learn's checks take far longer than scoring a row, so they only see input that is not plainly right.
        """
        fitted = self.__dict__
        rows = _as_plain_array(X, fitted.get("feature_names_in_"))
        if rows is not None and len(rows) and rows.shape[1] == fitted.get("n_features_in_"):
            return rows
        check_is_fitted(self)
        return validate_data(self, X, reset=False, **_TABLE_RULES)

    def _draw_seed(self) -> int:
        if isinstance(self.random_state, Integral):  # Seeding a RandomState is a tenth of a small forest's fit.
            return int(self.random_state)
        return int(check_random_state(self.random_state).randint(2**32, dtype=np.uint32))

    def _count_threads(self) -> int:
        return 1 if self.n_jobs in (None, 1) else int(effective_n_jobs(self.n_jobs))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags


def check_weights(sample_weight: ArrayLike | None, X: Table) -> NDArray[np.float64] | None:
    """Finite, not negative and not all zero, as (n_rows,)."""
    if sample_weight is None:
        return None
    weights: NDArray[np.float64] = _check_sample_weight(sample_weight, X, dtype=np.float64, ensure_non_negative=True)
    if not weights.any():
        raise ValueError("Sample weights must contain at least one non-zero number.")
    return weights


def _as_plain_array(X: Table, fitted_names: NDArray[np.object_] | None) -> NDArray[Any] | None:
    """X as a two-dimensional array of real numbers, if it is one, or is a frame of them under the fitted names."""
    if fitted_names is not None:
        if not hasattr(X, "to_numpy") or list(getattr(X, "columns", ())) != fitted_names.tolist():
            return None
        X = X.to_numpy()
    return X if type(X) is np.ndarray and X.ndim == 2 and X.dtype.kind in "fiub" else None
