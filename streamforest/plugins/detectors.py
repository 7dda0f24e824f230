"""A user's detector, with our calibration and reasons. It is stored as the rows that it was fitted on."""

import logging
from dataclasses import dataclass
from functools import partial

import numpy as np

from streamforest.detectors.calibrated import CalibratedDetector
from streamforest.detectors.calibration import Calibration
from streamforest.detectors.distances import Distances
from streamforest.detectors.interface import Training
from streamforest.detectors.scales import Mask, Scales
from streamforest.errors import ModelError
from streamforest.job import Job
from streamforest.plugins.calls import Predict, fit_detector
from streamforest.plugins.inputs import standardise
from streamforest.plugins.loading import Code, load_plugin
from streamforest.trees.tables import Floats, Table

_LARGEST_SCORE = 1e100  # Differences and ratios of scores then stay finite.

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class DetectorRows:
    """All that it takes to fit and calibrate the detector again, but for its code."""

    X: Floats
    is_unknown: Mask
    seed: int
    seal: str  # Of the plugin.

    def __post_init__(self) -> None:
        is_table = isinstance(self.X, np.ndarray) and self.X.dtype == np.float64 and self.X.ndim == 2
        if not (is_table and len(self.X) > 1 and self.seed >= 0):
            raise ModelError("a plugin's detector needs a table of rows and a seed")
        if not (np.shape(self.is_unknown) == self.X.shape and self.is_unknown.dtype == np.bool_):
            raise ModelError("a plugin's rows and their mask do not fit each other")


@dataclass(frozen=True, eq=False)
class _Scorer:
    scales: Scales
    predict: Predict | None = None  # None when it has been read from stored data.
    allow_nan: bool = False
    unit: float = 1.0  # Of its scores. Calibration assumes that they do not differ by mere millionths.

    @property
    def n_columns(self) -> int:
        return len(self.scales.scale)

    def raw_score(self, X: Table, is_unknown: Mask | None = None, n_threads: int = 1) -> Floats:
        if self.predict is None:
            raise ModelError("a plugin's detector has to be fitted again before it scores")
        scores = self.predict(standardise(self.scales, X, is_unknown, allow_nan=self.allow_nan))
        scores.clip(-_LARGEST_SCORE, _LARGEST_SCORE, out=scores)
        return scores / self.unit

    def prepare(self) -> None:
        """It has scored the held-out rows already."""


@dataclass(frozen=True, eq=False)
class PluginDetector(CalibratedDetector):
    rows: DetectorRows

    @staticmethod
    def from_stored(
        rows: DetectorRows, calibration: Calibration, scales: Scales, distances: Distances
    ) -> "PluginDetector":
        """It can be stored again, but scores only after `refit_detector`."""
        if rows.X.shape[1] != len(scales.scale):
            raise ModelError("a detector's parts have different numbers of fields")
        return PluginDetector(_Scorer(scales), calibration, scales, distances, rows)

    @property
    def is_fitted(self) -> bool:
        return isinstance(self.detector, _Scorer) and self.detector.predict is not None


def fit_job_detector(job: Job, X: Floats, seed: int, is_unknown: Mask) -> CalibratedDetector:
    """Ours or the user's, as the job says."""
    plugin = job.detector_plugin
    if plugin is None:
        return CalibratedDetector.fit(X, seed, str(job.detector), is_unknown)
    fitted = CalibratedDetector.fit(X, seed, partial(_fit, load_plugin(plugin, "detector"), is_unknown), is_unknown)
    rows = DetectorRows(X.copy(), is_unknown.copy(), seed, plugin.seal)
    return PluginDetector(fitted.detector, fitted.calibration, fitted.scales, fitted.distances, rows)


def refit_detector(job: Job, stored: CalibratedDetector, in_use: CalibratedDetector | None) -> CalibratedDetector:
    """It is calibrated again too, so that scores keep their meaning even if the plugin's code has changed."""
    if not isinstance(stored, PluginDetector) or stored.is_fitted:
        return stored
    rows = stored.rows
    if isinstance(in_use, PluginDetector) and in_use.rows.seed == rows.seed:  # The seed is a hash of the rows.
        return in_use
    if job.detector_plugin is None or job.detector_plugin.seal != rows.seal:
        log.warning("the stored model had another detector or other settings, so the job's is fitted on its rows")
    return fit_job_detector(job, rows.X, rows.seed, rows.is_unknown)


def _fit(code: Code, is_unknown: Mask, training: Training) -> tuple[_Scorer, Floats]:
    allow_nan = code.allows_nan
    Z = standardise(training.scales, training.rows, is_unknown[: len(training.rows)], allow_nan=allow_nan)
    predict = fit_detector(code, Z, training.seed)
    scores = _Scorer(training.scales, predict, allow_nan).raw_score(training.held_out, training.held_out_is_unknown)
    low, high = np.percentile(scores, [1, 99]).tolist()
    unit = max(high - low, 1 / _LARGEST_SCORE) if high > low else 1.0
    return _Scorer(training.scales, predict, allow_nan, unit), scores / unit
