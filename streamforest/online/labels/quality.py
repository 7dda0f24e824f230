"""How good a head is: ROC-AUC for rare events, accuracy for classes, and R² for regression."""

import math

import numpy as np

from streamforest.job import Task
from streamforest.online.labels.codes import NO, YES
from streamforest.trees.tables import Floats

MEASURES = {"rare": "roc_auc", "classes": "accuracy", "regression": "r2"}
_RECENT_LABELS = 2_048
# A head is failing while most of its last so many yeses were wrong, once the labels of a few are known.
_RECENT_YESES = 32
_LEAST_YESES = 8


def measure_quality(task: Task, y: Floats, guesses: Floats, weights: Floats | None = None) -> float:
    """A guess is a probability, a class or a number, as the task has it; or NaN, which is left out."""
    is_guessed = ~np.isnan(guesses)
    y = y[is_guessed]
    guesses = guesses[is_guessed]
    if task == "classes":
        counted = np.ones(len(y)) if weights is None else weights[is_guessed]
        return float(np.average(y == guesses, weights=counted)) if counted.any() else math.nan
    if not len(y) or y.min() == y.max():
        return math.nan
    if task == "regression":
        return float(1 - np.mean((y - guesses) ** 2) / y.var())
    negatives = np.sort(guesses[y == NO])
    n_beaten = [np.searchsorted(negatives, guesses[y == YES], side) for side in ("left", "right")]  # A tie is half.
    return float(np.mean(n_beaten) / len(negatives))


class LiveQuality:
    """From the latest predictions that were made before their labels came."""

    def __init__(self, task: Task) -> None:
        self._task = task
        # Pairs of label and guess. Rare positives are kept apart, or the latest labels would seldom hold any.
        self._common = np.empty((0, 2))
        self._rare = np.empty((0, 2))
        self.yeses = np.empty(0, np.bool_)  # Whether each of the latest predictions of yes was right.

    @property
    def is_failing(self) -> bool:
        return len(self.yeses) >= _LEAST_YESES and bool(self.yeses.mean() < 1 / 2)

    def add(self, y: Floats, guesses: Floats) -> None:
        pairs = np.column_stack([y, guesses])[~np.isnan(guesses)]
        is_rare = (pairs[:, 0] == YES) & (self._task == "rare")
        self._common = np.vstack([self._common, pairs[~is_rare]])[-_RECENT_LABELS:]
        self._rare = np.vstack([self._rare, pairs[is_rare]])[-_RECENT_LABELS:]
        said_yes = guesses > 1 / 2 if self._task == "rare" else guesses == YES
        self.yeses = np.append(self.yeses, y[said_yes] == YES)[-_RECENT_YESES:]

    def measure(self) -> float:
        y, guesses = np.vstack([self._common, self._rare]).T
        return measure_quality(self._task, y, guesses)
