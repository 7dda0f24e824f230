"""The calls of each protocol, and what they must return. Plugins get these very arrays, so callers pass copies."""

from collections.abc import Callable, Sequence
from threading import Lock
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamforest.plugins.loading import Code
from streamforest.trees.tables import Floats

Predict = Callable[[Floats], Floats]  # It gives a new array.

_MOST_ROWS = 4_096  # In a call, so that one `timeout` suits a window of any size.
_SUM_TOLERANCE = 1e-3  # For probabilities, which may have been float32, or rounded.


def fit_detector(code: Code, X: Floats, seed: int) -> Predict:
    """Gives scores that are higher for more unusual rows."""
    detector = code.make(seed)
    code.call("while fitting", lambda: detector.fit(X))
    if hasattr(detector, "anomaly_score"):
        return _guard_method(code, detector, "anomaly_score", ())
    if hasattr(detector, "decision_scores_"):  # The mark of PyOD.
        return _guard_method(code, detector, "decision_function", ())
    if hasattr(detector, "score_samples"):
        score_samples = _guard_method(code, detector, "score_samples", ())
        return lambda rows: -score_samples(rows)
    raise code.blame(
        "needs a method `anomaly_score`, or scikit-learn's `score_samples`: "
        "a `decision_function` alone does not say whether high is unusual"
    )


def fit_classifier(code: Code, X: Floats, y: NDArray[np.intp], seed: int) -> Predict:
    n_classes = int(y.max()) + 1
    head = code.make(seed)
    code.call("while fitting", lambda: head.fit(X, y))
    predict_proba = _guard_method(code, head, "predict_proba", (n_classes,))

    def predict(rows: Floats) -> Floats:
        probabilities = predict_proba(rows)
        if (probabilities < 0).any() or (np.abs(probabilities.sum(axis=1) - 1) > _SUM_TOLERANCE).any():
            raise code.blame("returned probabilities that are negative, or do not add up to 1")
        return probabilities

    return predict


def fit_regressor(code: Code, X: Floats, y: Floats, seed: int) -> Predict:
    head = code.make(seed)
    code.call("while fitting", lambda: head.fit(X, y))
    return _guard_method(code, head, "predict", ())


def bind_function(code: Code, input_sizes: Sequence[int | None], size: int | None) -> Predict:
    """It takes the inputs' columns side by side. A size is that of a vector, or None for a number."""
    ends = np.cumsum([each or 1 for each in input_sizes]).tolist()

    def compute(X: Floats) -> Any:
        fields = [X[:, end - own : end] if own else X[:, end - 1] for own, end in zip(input_sizes, ends, strict=True)]
        with np.errstate(all="ignore"):  # 0 / 0 is a missing value, and no cause for a warning.
            return code.target(*fields, **code.settings)

    return lambda X: _read_result(code, "while computing", compute, X, (size,) if size else ())


def _guard_method(code: Code, fitted: Any, method: str, row_shape: tuple[int, ...]) -> Predict:
    code.require(fitted, method)
    lock = Lock()  # A rebuild may use the model that is scoring.

    def call(X: Floats) -> Any:
        with lock:
            return getattr(fitted, method)(X)

    def predict(X: Floats) -> Floats:
        result = np.empty((len(X), *row_shape))
        for start in range(0, len(X), _MOST_ROWS):
            chunk = slice(start, start + _MOST_ROWS)
            result[chunk] = _read_result(code, f"in `{method}`", call, X[chunk], row_shape)
        if not np.isfinite(result).all():
            raise code.blame(f"returned NaN or infinity in `{method}`")
        return result

    return predict


def _read_result(
    code: Code, action: str, function: Callable[[Floats], Any], X: Floats, row_shape: tuple[int, ...]
) -> Floats:
    result = code.call(action, lambda: np.ma.asarray(function(X)))
    if result.dtype.kind not in "biuf":
        raise code.blame(f"returned something other than real numbers {action}")
    shape = len(X), *row_shape
    if result.shape != shape:
        raise code.blame(f"returned the shape {result.shape} {action}, where {shape} is needed")
    numbers: Floats = np.ma.filled(result.astype(np.float64), np.nan)
    return numbers
