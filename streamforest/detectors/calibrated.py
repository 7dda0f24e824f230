"""A detector with what its users need around it: a calibrated score, typical values and reasons."""

from dataclasses import dataclass
from typing import Self

from streamforest.detectors.calibration import Calibration, calibrate
from streamforest.detectors.depth import DEFAULT_SAMPLE_SIZE, DEFAULT_TREES, fit_depth_detector
from streamforest.detectors.distances import Distances
from streamforest.detectors.interface import Detector, FitDetector, Training
from streamforest.detectors.joint import fit_joint_detector
from streamforest.detectors.reasons import Reasons
from streamforest.detectors.scales import Mask, Scales, check_mask
from streamforest.errors import ModelError
from streamforest.trees.tables import Floats, Table, as_rows

DETECTORS: dict[str, FitDetector] = {"anomaly_forest": fit_joint_detector, "isolation_forest": fit_depth_detector}

MOST_FITTING_ROWS = 4_096  # More make no better model.
_ENOUGH_FITTING_ROWS = 2_048  # Past this, rows do more good in calibration.
_MOST_ROWS = 65_536  # For fitting and calibration together. Some 60 then lie past a threshold of one in a thousand.
_MOST_COLUMNS = 8_192  # The fitting rows, made dense, then take 256 MiB.


@dataclass(frozen=True, eq=False)
class CalibratedDetector:
    """Its score means the same whatever the detector, and whatever the data.

    In each method X is (n_rows, n_columns), with NaN for a missing value. A value that is seldom missing makes its row
    unusual when it is, unless `is_unknown`, which is shaped like X, marks that NaN as no news.
    """

    detector: Detector
    calibration: Calibration
    scales: Scales
    distances: Distances

    def __post_init__(self) -> None:
        if not self.detector.n_columns == len(self.scales.scale) == len(self.distances.mean):
            raise ModelError("a detector's parts have different numbers of fields")

    @classmethod
    def fit(
        cls,
        X: Floats,
        seed: int,
        kind: str | FitDetector = "anomaly_forest",
        is_unknown: Mask | None = None,
        *,
        n_trees: int = DEFAULT_TREES,
        sample_size: int = DEFAULT_SAMPLE_SIZE,
    ) -> Self:
        """The rows must be in random order: the first fit the detector, and the rest calibrate it."""
        if isinstance(kind, str) and kind not in DETECTORS:
            raise ValueError(f"the detector must be one of {', '.join(DETECTORS)}, not {kind!r}")
        X = as_rows(X)
        n_fitting = _count_fitting_rows(len(X))
        fitting = slice(max(n_fitting, 1))  # A single row has to serve for both.
        held_out = slice(n_fitting, None)
        fitting_is_unknown = held_out_is_unknown = None
        if is_unknown is not None:
            is_unknown = check_mask(is_unknown, X)
            fitting_is_unknown = is_unknown[fitting]
            held_out_is_unknown = is_unknown[held_out]

        scales = Scales.fit(X[fitting], fitting_is_unknown)
        Z = scales.standardise_clipped(X[fitting])
        distances = Distances.fit(Z, seed)
        training = Training(
            X[fitting], Z, X[held_out], held_out_is_unknown, scales, distances, seed, n_trees, sample_size
        )
        fit_detector = DETECTORS[kind] if isinstance(kind, str) else kind
        detector, held_out_scores = fit_detector(training)
        return cls(detector, Calibration.fit(held_out_scores), scales, distances)

    @property
    def n_columns(self) -> int:
        return self.detector.n_columns

    @property
    def typical(self) -> Floats:
        """(n_columns,): each column's median, or NaN if it was always missing."""
        return self.scales.typical

    def score(self, X: Table, is_unknown: Mask | None = None, n_threads: int = 1) -> Floats:
        """(n_rows,): -log10 of the share of normal rows that are expected to score at least as high."""
        scores = self.detector.raw_score(X, is_unknown, n_threads)
        calibrate(self.calibration.table, scores)
        return scores

    def explain(self, X: Floats, is_unknown: Mask | None = None) -> Reasons:
        """Each row's most unusual columns. X must be dense."""
        if X.ndim != 2 or X.shape[1] != self.n_columns:
            raise ValueError(f"expected rows of {self.n_columns} features, got shape {X.shape}")
        return Reasons.find(self.scales, self.distances, as_rows(X), check_mask(is_unknown, X))

    def prepare(self) -> None:
        """Build now the tables that the first call of `score` would have to."""
        self.detector.prepare()
        _ = self.calibration.table


def count_useful_rows(n_columns: int) -> int:
    """How many rows to draw from a table for `fit`. They are made dense, so fewer are drawn from a very wide one."""
    if n_columns > _MOST_COLUMNS:
        raise ValueError(f"X has {n_columns:,} columns, but the detector takes at most {_MOST_COLUMNS:,}")
    return min(_MOST_ROWS, _MOST_COLUMNS * MOST_FITTING_ROWS // n_columns)


def _count_fitting_rows(n_rows: int) -> int:
    """Three quarters of a small table and a quarter of a large one: a model needs few rows, and a threshold many."""
    wanted = min(max(_ENOUGH_FITTING_ROWS, n_rows // 4), MOST_FITTING_ROWS)
    return min(wanted, n_rows * 3 // 4)
