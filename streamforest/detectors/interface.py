"""What a detector must do. Calibration, typical values and reasons are added to any detector by `calibrated.py`."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

from streamforest.detectors.distances import Distances
from streamforest.detectors.scales import Mask, Scales
from streamforest.detectors.simd import Floats32
from streamforest.trees.tables import Floats, Table


class Detector(Protocol):
    """A fitted model of normal rows. It never changes, so threads may share it."""

    @property
    def n_columns(self) -> int: ...

    def raw_score(self, X: Table, is_unknown: Mask | None = None, n_threads: int = 1) -> Floats:
        """A new (n_rows,) array on any scale, higher for more unusual rows. No row's score depends on another row.

        X is (n_rows, n_columns), with NaN for a missing value. `is_unknown`, shaped like X, marks the NaNs that are no
        news, such as a counter's rate after a reset.
        """

    def prepare(self) -> None:
        """Do now whatever would make the first call of `raw_score` slow."""


class Training(NamedTuple):
    """What a detector is fitted from."""

    rows: Floats  # (n_rows, n_columns), mostly normal.
    standardised: Floats32  # The same rows, from `Scales.standardise_clipped`.
    held_out: Floats  # More of the same. Their raw scores calibrate the detector, so it must not memorise them.
    held_out_is_unknown: Mask | None
    scales: Scales  # These two describe `rows`. Reasons need them anyway, and a detector may use them too.
    distances: Distances
    seed: int
    n_trees: int
    sample_size: int  # The rows for each tree.


# Gives the detector, and its raw scores of the held-out rows.
FitDetector = Callable[[Training], tuple[Detector, Floats]]
