"""How good a head is: ROC-AUC for rare events, accuracy for classes, and R² for regression."""

import math
from collections import deque

import numpy as np

from streamforest.job import Task
from streamforest.trees.tables import Floats

MEASURES = {"rare": "roc_auc", "classes": "accuracy", "regression": "r2"}
_RECENT_LABELS = 2_048


def measure_quality(task: Task, y: Floats, guesses: Floats, weights: Floats | None = None) -> float:
    """A guess is a probability, a class or a number, as the task has it; or NaN, which is left out."""
    is_guessed = ~np.isnan(guesses)
    y, guesses, weights = y[is_guessed], guesses[is_guessed], None if weights is None else weights[is_guessed]
    if task == "classes":
        return (
            float(np.average(y == guesses, weights=weights))
            if len(y) and (weights is None or weights.any())
            else math.nan
        )
    if not len(y) or y.min() == y.max():
        return math.nan
    if task == "regression":
        return float(1 - np.mean((y - guesses) ** 2) / y.var())
    others = np.sort(guesses[y == 0])
    return float(np.mean([np.searchsorted(others, guesses[y == 1], side) for side in ("left", "right")]) / len(others))


class LiveQuality:
    """From the latest predictions that were made before their labels came."""

    def __init__(self, task: Task) -> None:
        self._task = task
        self._recent: list[deque[list[float]]] = [deque(maxlen=_RECENT_LABELS) for _ in ("most", "rare")]

    def add(self, y: Floats, guesses: Floats) -> None:
        for is_rare, recent in enumerate(self._recent):
            rows = np.flatnonzero((((y == 1) & (self._task == "rare")) == is_rare) & ~np.isnan(guesses))[
                -_RECENT_LABELS // 8 :
            ]
            recent.extend(np.column_stack([y[rows], guesses[rows]]).tolist())

    def measure(self) -> float:
        y, guesses = np.array([pair for recent in self._recent for pair in recent.copy()]).reshape(-1, 2).T
        return measure_quality(self._task, y, guesses)
