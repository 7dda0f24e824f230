"""A user's classifier or regressor as a head's model. It is stored as the rows that it was fitted on."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from streamforest.detectors.scales import Scales
from streamforest.errors import ModelError
from streamforest.plugins.calls import Predict, fit_classifier, fit_regressor
from streamforest.plugins.inputs import standardise
from streamforest.plugins.loading import Code
from streamforest.trees.tables import Floats

_FOLDS = 3  # Each costs a fit. With two, a fold's model would be much worse than the whole one.
_PROBING_ROWS = 128  # For importances, each of which costs a prediction of them all.


@dataclass(frozen=True, eq=False)
class PluginModel:
    X: Floats  # The head's whole table.
    y: Floats  # Numbers, or classes from 0 on.
    columns: NDArray[np.intp]  # Those that the plugin reads.
    is_classifier: bool
    seed: int
    seal: str  # Of the plugin.
    _predict: Predict | None = None  # None until `fitted`, and never stored.

    def __post_init__(self) -> None:
        is_table = self.X.ndim == 2 and self.X.dtype == self.y.dtype == np.float64 and self.y.shape == self.X.shape[:1]
        if not (is_table and len(self.y) and np.isfinite(self.y).all() and self.seed >= 0):
            raise ModelError("a plugin's head needs a table of rows, their labels and a seed")
        has_columns = self.columns.ndim == 1 and self.columns.dtype.kind == "i" and len(self.columns) > 0
        if not (has_columns and np.isin(self.columns, np.arange(self.X.shape[1])).all()):
            raise ModelError("a plugin's head reads columns that its table lacks")
        if self.is_classifier and not np.array_equal(np.unique(self.y), np.arange(self.n_columns)):
            raise ModelError("a plugin's head needs rows of each class")

    @property
    def n_columns(self) -> int:
        """Of its predictions."""
        return len(np.unique(self.y)) if self.is_classifier else 1

    @property
    def is_fitted(self) -> bool:
        return self._predict is not None

    def fitted(self, code: Code) -> Self:
        scales = Scales.fit(self.X[:, self.columns])

        def read(X: Floats) -> Floats:
            return standardise(scales, X.take(self.columns, axis=1), None, allow_nan=code.allows_nan)

        if self.is_classifier:
            predict = fit_classifier(code, read(self.X), self.y.astype(np.intp), self.seed)
        else:
            predict = fit_regressor(code, read(self.X), self.y.copy(), self.seed)
        return replace(self, _predict=lambda X: predict(read(X)))

    def predict(self, X: Floats) -> Floats:
        """(n_rows, n_columns)"""
        if self._predict is None:
            raise ModelError("a plugin's head has to be fitted again before it predicts")
        predictions = self._predict(X)
        return predictions if self.is_classifier else predictions[:, None]

    def cross_validate(self, code: Code) -> Floats:
        """Each row's prediction by a model that has not seen it, or NaN for the only row of a class."""
        folds = np.empty(len(self.y), np.intp)
        folds[np.argsort(self.y, kind="stable")] = np.arange(len(self.y)) % _FOLDS
        if self.is_classifier:
            classes = self.y.astype(np.intp)
            folds[np.bincount(classes)[classes] == 1] = _FOLDS  # Every model must know every class.
        predictions = np.full((len(self.y), self.n_columns), np.nan)
        for fold in range(_FOLDS):
            is_held_out = folds == fold
            model = replace(self, X=self.X[~is_held_out], y=self.y[~is_held_out]).fitted(code)
            predictions[is_held_out] = model.predict(self.X[is_held_out])
        return predictions

    def measure_importances(self) -> Floats:
        """For each column of the table, its share of how far predictions move when it is shuffled."""
        random = np.random.default_rng(self.seed)
        classes = self.y.astype(np.intp) if self.is_classifier else np.zeros(len(self.y), np.intp)
        chances = 1 / np.bincount(classes)[classes]  # A rare class has to be among the rows.
        rows = self.X[random.choice(len(self.y), _PROBING_ROWS, p=chances / chances.sum())]
        predictions = self.predict(rows)
        moves = np.zeros(self.X.shape[1])
        for column in self.columns.tolist():
            shuffled = rows.copy()
            random.shuffle(shuffled[:, column])
            moves[column] = np.abs(self.predict(shuffled) - predictions).mean()
        return moves / (moves.sum() or 1)
