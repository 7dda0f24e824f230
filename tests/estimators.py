"""Small, seeded instances of every estimator."""

import numpy as np
from scipy import sparse

import streamforest

NAMES = [name for name in streamforest.__all__ if name.endswith(("Forest", "Embedding", "Classifier", "Regressor"))]
WITH_TWINS = [name for name in NAMES if name not in ("AnomalyForest", "RareEventClassifier")]  # In scikit-learn.


def make(name, **parameters):
    """Parameters that the estimator does not have are left out."""
    estimator = getattr(streamforest, name)()
    wanted = {"n_estimators": 10, "random_state": 0, "threshold": 1.0, **parameters}
    return estimator.set_params(**{key: value for key, value in wanted.items() if key in estimator.get_params()})


def make_data(n_rows=300):
    """Values that float32 holds exactly, some missing, and two classes."""
    random = np.random.default_rng(0)
    X = random.standard_normal((n_rows, 4)).astype(np.float32).astype(float)
    y = (X[:, 0] + X[:, 1] ** 2 + 0.3 * random.standard_normal(n_rows) > 1).astype(int)
    X[::9, 2] = np.nan
    return X, y


def answers(estimator, X):
    method = next(name for name in ("score_samples", "predict_proba", "predict", "apply") if hasattr(estimator, name))
    return getattr(estimator, method)(X)


def twin_answers(estimator, X):
    """Answers that the two libraries give in the same form."""
    if hasattr(estimator, "transform"):
        return sparse.csr_array(estimator.transform(X)).toarray()
    return estimator.decision_function(X) if hasattr(estimator, "offset_") else answers(estimator, X)
