"""Why a head says yes: the columns whose typical value, in place of the row's own, would most lower the probability."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from streamforest.categories import Category
from streamforest.detectors.calibrated import CalibratedDetector
from streamforest.detectors.reasons import MOST_REASONS, NO_FIELD, Reasons
from streamforest.trees.tables import Floats

_MOST_CANDIDATES = 16  # Columns that are tried, of those that the trees rely on most. Each costs a prediction.
_LEAST_FURTHER_SHARE = 1 / 4  # Of the first reason's effect.


def find_typical(detector: CalibratedDetector, categories: tuple[Category, ...]) -> Floats:
    """Each column's median, or the hash of its commonest category."""
    typical = detector.typical.copy()
    for category in categories:
        typical[category.column] = category.commonest_hash
    return typical


def find_reasons(predict: Callable[[Floats], Floats], importances: Floats, rows: Floats, typical: Floats) -> Reasons:
    columns = find_telling_columns(predict, importances, rows, typical)
    return Reasons(columns, np.take_along_axis(rows, columns, axis=1), typical[columns])


def find_telling_columns(
    predict: Callable[[Floats], Floats], importances: Floats, features: Floats, typical: Floats
) -> NDArray[np.intp]:
    """(n_rows, up to MOST_REASONS), the weightiest first and NO_FIELD after the last. Each row has one at least."""
    probabilities = predict(features)

    def measure_effects(column: int) -> Floats:
        changed = features.copy()
        changed[:, column] = typical[column]
        return probabilities - predict(changed)

    return choose_columns(measure_effects, importances[: len(typical)])


def choose_columns(measure_effects: Callable[[int], Floats], importances: Floats) -> NDArray[np.intp]:
    """As `find_telling_columns`, from what a column does to each row's probability."""
    candidates = np.argsort(-importances, kind="stable")[:_MOST_CANDIDATES]
    effects = np.column_stack([measure_effects(column) for column in candidates.tolist()])
    order = np.argsort(-effects, axis=1, kind="stable")[:, :MOST_REASONS]
    effects = np.take_along_axis(effects, order, axis=1)
    is_telling = (effects > 0) & (effects >= _LEAST_FURTHER_SHARE * effects[:, :1])
    is_telling[:, 0] = True
    return np.where(is_telling, candidates[order], NO_FIELD)
