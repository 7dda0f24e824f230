"""Plugins that keep their contracts, and ones that break them in one way each."""

import ctypes
import sys
import threading
import time
from pathlib import Path

import numpy as np

SECRET = 987_654.25  # A record's value, at which the troubled plugins misbehave.
NOT_CALLABLE = 3
fault = {"fit": None, "score": None}  # A test sets these.
release = threading.Event()


def misbehave(how, result=None):
    if how == "raise":
        raise ValueError(f"cannot take {SECRET}")
    if how == "exit":
        sys.exit(0)
    if how == "hang":
        release.wait()
    if how == "freeze":
        ctypes.PyDLL(None).sleep(600)  # Without giving up the GIL.
    while how == "spin":
        time.monotonic()
    if how == "shape":
        return result[:, None]
    if how == "text":
        return result.astype(str)
    return result * np.nan if how == "nan" else result


def percent(part, whole, of=100):
    return of * part / whole


def both_signs(value):
    return np.column_stack([value, -value])


def row_sum(vector, extra):
    return vector.sum(axis=1) + extra


def troubled(value, how):
    return misbehave(how if (value == SECRET).any() else None, value)


def centred(value):
    return value - value.mean()


def fills_gaps(value):
    return np.zeros(len(value)) if np.isnan(value).any() else value


class Projections:
    """Its scores depend on its seed."""

    n_fits = 0

    def __init__(self, seed, scale=1):
        self.random = np.random.default_rng(seed)
        self.scale = scale

    def fit(self, X):
        Projections.n_fits += 1
        misbehave(fault["fit"])
        self.axes = self.random.standard_normal((X.shape[1], 8))

    def anomaly_score(self, X):
        return misbehave(fault["score"], self.scale * np.abs(X @ self.axes).mean(axis=1))


class OnSignal(Projections):
    """It misbehaves as a file says, so that a test can steer another process."""

    def __init__(self, seed, signal):
        super().__init__(seed)
        self.signal = Path(signal)

    def fit(self, X):
        misbehave("hang" if self.signal.read_text() == "hang in fit" else None)
        super().fit(X)

    def anomaly_score(self, X):
        return misbehave(self.signal.read_text(), super().anomaly_score(X))


class Picky(Projections):
    def fit(self, X):
        misbehave("raise" if len(X) > 200 else None)
        super().fit(X)


class CountsMissing(Projections):
    def anomaly_score(self, X):
        return super().anomaly_score(np.nan_to_num(X)) + 100 * np.isnan(X).sum(axis=1)


class TakesMissing(CountsMissing):
    allow_nan = True


class ClaimsMissing(Projections):
    allow_nan = True


class Ambiguous:
    def fit(self, X):
        pass

    def decision_function(self, X):
        return X[:, 0]


class Misshapen(Projections):
    def anomaly_score(self, X):
        return X


class Learning(Projections):
    def anomaly_score(self, X):
        self.scale += len(X) > 1
        return super().anomaly_score(X)


class Relative(Projections):
    def anomaly_score(self, X):
        return super().anomaly_score(X) + len(X)


class Overwriting(Projections):
    def fit(self, X):
        X[0] = 0
        super().fit(X)


class Unseeded(Projections):
    def __init__(self):
        super().__init__(None)


class Dividing(Projections):
    def fit(self, X):
        self.weights = [1 / spread for spread in X.std(axis=0).tolist()]
        super().fit(X)


class Overflowing(Projections):
    def anomaly_score(self, X):
        with np.errstate(over="ignore"):
            return np.exp(super().anomaly_score(X))


class Inverted(Projections):
    def anomaly_score(self, X):
        return -super().anomaly_score(X)


class NearestMean:
    def fit(self, X, y):
        misbehave(fault["fit"])
        self.means = np.array([X[y == each].mean(axis=0) for each in range(y.max() + 1)])

    def predict_proba(self, X):
        closeness = 1 / (1 + ((X[:, None] - self.means) ** 2).sum(axis=2))
        return closeness / closeness.sum(axis=1, keepdims=True)


class Unnormalised(NearestMean):
    def predict_proba(self, X):
        return 2 * super().predict_proba(X)


class Backwards(NearestMean):
    def predict_proba(self, X):
        return super().predict_proba(X)[:, ::-1]


class Demanding(NearestMean):
    def fit(self, X, y):
        if len(X) < 50:
            raise ValueError("too few rows")
        super().fit(X, y)
