"""The default detector: isolation depth joined with distances. docs/detector.md gives the reasoning."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from numpy.typing import NDArray

from streamforest.detectors.blend import Blend, blend_scores
from streamforest.detectors.depth import DepthModel
from streamforest.detectors.distances import Distances, DistanceTables, measure_distances
from streamforest.detectors.interface import Training
from streamforest.detectors.neighbours import Neighbours, NeighbourTables
from streamforest.detectors.precision import find_inflations
from streamforest.detectors.scales import Mask, Scales, check_mask, standardise
from streamforest.errors import ModelError
from streamforest.jit import kernel
from streamforest.trees.leaves import Leaves, add_leaf_values, sum_leaves, visit_chunks
from streamforest.trees.tables import Floats, Table

# Alike anomalies would be each other's neighbours, so the rows that the forest isolates soonest are nobody's. Leaving
# out more helps where anomalies are common, and makes the outskirts of normal rows look unusual.
_TRIMMED_SHARE = 0.15
_CANDIDATE_ROWS = 1_024  # Enough to draw neighbours from.
_VALUES_AT_A_TIME = 1 << 15  # So many stay in the cache from one step to the next.
_LEAST_ROWS_AT_A_TIME = 16  # Fewer would not repay what each step prepares for its fields.


@dataclass(frozen=True, eq=False)
class JointDetector:
    """A `Detector` whose raw score is the surprise of the whole row, of its worst field or of its rarest event."""

    scales: Scales
    distances: Distances
    depth: DepthModel
    neighbours: Neighbours
    blend: Blend

    def __post_init__(self) -> None:
        by_field = self.scales.scale, self.distances.mean, self.neighbours.weights
        if any(len(values) != self.depth.n_columns for values in by_field):
            raise ModelError("a detector's parts have different numbers of fields")
        self.blend.check()

    @property
    def n_columns(self) -> int:
        return self.depth.n_columns

    def raw_score(self, X: Table, is_unknown: Mask | None = None, n_threads: int = 1) -> Floats:
        score_chunk = partial(_score_chunk, *self._tables, check_mask(is_unknown, X))
        scores = np.zeros(X.shape[0])
        visit_chunks(self.depth.forest, X, score_chunk, scores, n_threads)
        return scores

    def prepare(self) -> None:
        self.depth.prepare()
        _ = self._tables

    @cached_property
    def _tables(self) -> tuple[NDArray[np.int64], Floats, Floats, DistanceTables, NeighbourTables, tuple[float, ...]]:
        """Plain tuples, which numba recognises sooner than named ones."""
        blend = tuple(map(float, self.blend))
        leaves = self.depth.forest.leaf_start, self.depth.leaf_exponents
        return *leaves, self.scales.table, self.distances.tables, self.neighbours.tables, blend


def fit_joint_detector(training: Training) -> tuple[JointDetector, Floats]:
    depth = DepthModel.fit(training.rows, training.n_trees, training.sample_size, training.seed)
    neighbours = _fit_neighbours(training, depth)
    held_out = training.held_out
    scores = sum_leaves(depth.forest, held_out, depth.leaf_exponents)
    Z, events = standardise(training.scales.table, held_out, check_mask(training.held_out_is_unknown, held_out))
    squares = measure_distances(training.distances.tables, neighbours.tables, Z)
    blend = Blend.fit(squares, events, scores)
    blend_scores(tuple(blend), squares, events, scores)
    return JointDetector(training.scales, training.distances, depth, neighbours, blend), scores


def _fit_neighbours(training: Training, depth: DepthModel) -> Neighbours:
    isolation = depth.raw_score(training.rows[:_CANDIDATE_ROWS])
    ordinary = np.flatnonzero(isolation <= np.quantile(isolation, 1 - _TRIMMED_SHARE))
    centred = training.distances.centre(training.standardised)
    return Neighbours.fit(centred, ordinary, find_inflations(centred, training.distances.precision), training.seed)


@kernel
def _score_chunk(
    leaf_start: NDArray[np.int64],
    leaf_exponents: Floats,
    scales: Floats,
    distances: DistanceTables,
    neighbours: NeighbourTables,
    blend: tuple[float, ...],
    is_unknown: Mask,
    first_row: int,
    rows: Floats,
    leaves: Leaves,
    scores: Floats,
) -> None:
    """One kernel for all the steps, since for a single row a call costs more than a step. `scores` starts at zero."""
    add_leaf_values(leaf_start, leaf_exponents, leaves, scores)
    step = max(_LEAST_ROWS_AT_A_TIME, _VALUES_AT_A_TIME // rows.shape[1])
    for start in range(0, len(rows), step):
        Z, events = standardise(scales, rows[start : start + step], is_unknown[first_row + start :])
        blend_scores(blend, measure_distances(distances, neighbours, Z), events, scores[start : start + step])
