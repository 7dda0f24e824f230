"""The published score: the model's, joined with how the row follows from its entity's earlier ones.

For a series, the sum of the two is calibrated again, on the job's earlier rows. An event gets the higher of the two,
less what it costs to have looked twice. So a score means what it does in any other job.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamforest.jit import inline, kernel_in_place
from streamforest.online.histograms import count_position, interpolate_knots, refresh_knots
from streamforest.online.stage import Stage
from streamforest.online.step import Step, StepTable
from streamforest.trees.tables import Floats

_SURPRISE_WEIGHT = 3.0  # Beside the logarithm of 1 + the model's score.
_LAGGING_LEVEL = 0.6  # Scores that stay this far above normal say more of the model than of the row.
_BIN_WIDTH = 0.05
_N_BINS = 256
_LEAST_ROWS = 1_024  # Until it has counted this many, the model's score is published as it is.
_REFRESH_ROWS = 256
_MEMORY = 30_000  # Rows.
_HIGHEST_COUNTED = 3.3
_OWN_SHARE = 0.95  # A little less than calibrated, since the model alone flags some rows too.
# Past that it grows slowly. The temporal term has a heavy tail in normal rows, which must not outrank a real fault.
_TAIL_SLOPE = 0.25
# What the model alone finds keeps its score from twice this on, and loses it gradually down to this.
_MODEL_DISCOUNT = 2.0
_BEHAVIOUR_SHARE = 0.7  # Of the false flags among events. The model has the rest.
_N_COUNTED, _N_KNOTS = range(2)


class _Calibration(NamedTuple):
    counts: Floats  # (_N_BINS,): of raw scores.
    knots: Floats  # (_N_BINS,): the score at each bin's lower edge.
    sizes: NDArray[np.int64]


class TemporalScore(Stage):
    name = "temporal"

    def __init__(self) -> None:
        super().__init__()
        self.shared["counts"] = np.zeros(_N_BINS)
        self.shared["knots"] = np.zeros(_N_BINS)
        self.shared["sizes"] = np.zeros(2, np.int64)

    def process(self, step: Step) -> None:
        if step.model and step.model.is_estimator:
            step.scores = step.model_scores
        else:
            _publish(self.shared["counts"], self.shared["knots"], self.shared["sizes"], step.table)


@kernel_in_place
def _publish(counts: Floats, knots: Floats, sizes: NDArray[np.int64], step: StepTable) -> None:
    calibration = _Calibration(counts, knots, sizes)
    for row in range(len(step)):
        score = step.model_scores[row]
        if math.isnan(score):
            continue
        # After growth or a new normal the model lags, and scores high what the series knows to be ordinary.
        if step.is_mature[row] and not step.has_evidence[row] and step.score_levels[row] > _LAGGING_LEVEL:
            score = max(score - step.score_levels[row], 0.0)
        if not math.isnan(step.surprises[row]):
            score = _add_surprise(calibration, score, step.surprises[row], step.sustained_rows[row] == 0)
        if not math.isnan(step.behaviour_scores[row]):
            own = _discount(step.behaviour_scores[row], _BEHAVIOUR_SHARE)
            score = max(own, _discount(score, 1 - _BEHAVIOUR_SHARE))
        step.scores[row] = score


@inline
def _discount(score: float, share: float) -> float:
    """For a test that may raise only this share of the false flags. An ordinary score loses less, and stays over 0."""
    return score + math.log10(share) * min(score, 1.0)


@inline
def _add_surprise(calibration: _Calibration, score: float, surprise: float, is_counted: bool) -> float:
    raw = math.log1p(score) + _SURPRISE_WEIGHT * surprise
    if calibration.sizes[_N_KNOTS] > 0:
        alone = min(score, 2 * (score - _MODEL_DISCOUNT))
        score = max(_calibrate(calibration, raw), alone)
    if is_counted:
        _count(calibration, raw)
    return score


@inline
def _calibrate(calibration: _Calibration, raw: float) -> float:
    knots = calibration.knots
    last = min(calibration.sizes[_N_KNOTS], _N_BINS) - 1
    position = raw / _BIN_WIDTH
    if position >= last:
        return float(_OWN_SHARE * knots[last] + _TAIL_SLOPE * math.log1p((raw - last * _BIN_WIDTH) / _TAIL_SLOPE))
    return _OWN_SHARE * interpolate_knots(knots, position)


@inline
def _count(calibration: _Calibration, raw: float) -> None:
    count_position(calibration.counts, raw / _BIN_WIDTH, 1.0)
    calibration.sizes[_N_COUNTED] += 1
    n_counted = calibration.sizes[_N_COUNTED]
    if n_counted >= _LEAST_ROWS and n_counted % _REFRESH_ROWS == 0:
        keep = 1 - _REFRESH_ROWS / _MEMORY
        calibration.sizes[_N_KNOTS] = refresh_knots(calibration.counts, calibration.knots, 10**-_HIGHEST_COUNTED, keep)
