"""Small, seeded instances of every estimator."""

import numpy as np

import streamforest

NAMES = [name for name in streamforest.__all__ if name.endswith(("Forest", "Embedding", "Classifier", "Regressor"))]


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
