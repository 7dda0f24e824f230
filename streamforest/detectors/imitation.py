"""Rows like those that an isolation forest was fitted on, made up from its trees alone.

Reasons need normal rows to be measured against, and a saved forest holds none. But its leaves tell where rows lay,
and how many. So a row starts as a box around everything, and each of some trees narrows it to one leaf.
"""

import numpy as np
from numpy.typing import NDArray

from streamforest.detectors.calibrated import CalibratedDetector
from streamforest.detectors.calibration import Calibration
from streamforest.detectors.depth import DepthModel
from streamforest.detectors.distances import Distances
from streamforest.detectors.scales import Scales
from streamforest.jit import inline, kernel
from streamforest.trees.forest import Splits, find_leaf_ranges
from streamforest.trees.sampling import RandomState, draw_below, draw_fraction, draw_seeds, draw_threshold
from streamforest.trees.tables import Floats

_TREES_PER_COLUMN = 1  # With more, rows crowd towards the middle, and real ones then score too high.
_N_ROWS = 2_048


def calibrate_forest(model: DepthModel, reference: Floats | None) -> CalibratedDetector:
    """`reference` holds the raw scores of training rows. Made-up ones can put a score off by 1 or so."""
    rows = imitate_rows(model, _N_ROWS, seed=0)
    scales = Scales.fit(rows)
    distances = Distances.fit(scales.standardise_clipped(rows), 0)
    calibration = Calibration.fit(model.raw_score(rows) if reference is None else reference)
    return CalibratedDetector(model, calibration, scales, distances)


def imitate_rows(model: DepthModel, n_rows: int, seed: int) -> Floats:
    """(n_rows, n_columns). A column that no tree splits is 0."""
    forest = model.forest
    splits = forest.splits
    before = np.append(0, np.cumsum(model.leaf_sizes))
    first_leaves = forest.leaf_start[:-1].repeat(np.diff(splits.tree_start))
    first, middle, end = before[find_leaf_ranges(forest).T + first_leaves]
    left_shares = (middle - first) / (end - first)

    bounds = np.zeros((2, forest.n_features))
    bounds[:, splits.feature] = splits.threshold
    np.minimum.at(bounds[0], splits.feature, splits.threshold)
    np.maximum.at(bounds[1], splits.feature, splits.threshold)
    rows = np.empty((n_rows, forest.n_features))
    _fill(splits, left_shares, bounds, _TREES_PER_COLUMN * forest.n_features, draw_seeds(seed, 0, 1), rows)
    return rows


@kernel
def _fill(splits: Splits, left_shares: Floats, bounds: Floats, n_trees: int, state: RandomState, rows: Floats) -> None:
    for row in rows:
        box = bounds.copy()
        for _ in range(n_trees):
            _narrow(splits, left_shares, draw_below(state, len(splits.tree_start) - 1), state, box)
        for column in range(len(row)):
            row[column] = draw_threshold(state, box[0, column], box[1, column])


@inline
def _narrow(splits: Splits, left_shares: Floats, tree: int, state: RandomState, box: NDArray[np.float64]) -> None:
    split = splits.tree_start[tree]
    end = splits.tree_start[tree + 1]
    while split < end:
        column = splits.feature[split]
        threshold = splits.threshold[split]
        goes_left = box[1, column] <= threshold
        if box[0, column] < threshold < box[1, column]:
            goes_left = draw_fraction(state) < left_shares[split]
            box[1 if goes_left else 0, column] = threshold
        right = split + 1 + splits.left_splits[split]
        end = right if goes_left else end
        split = split + 1 if goes_left else right
