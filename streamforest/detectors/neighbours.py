"""How far a row lies from ordinary rows, by a distance in which no single field can count for much."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from streamforest.detectors.precision import Floats32, adopt_array
from streamforest.detectors.simd import (
    DOTS_AT_ONCE,
    Vector,
    add,
    dot_rows,
    fill,
    load,
    maximum,
    minimum,
    multiply,
    multiply_add,
    store,
    subtract,
)
from streamforest.errors import ModelError
from streamforest.jit import inline

# A row's distance to its nearest neighbour is averaged over small subsamples of the normal rows.
N_SUBSAMPLES = 16  # More make the average steadier, and each costs as much again.
SUBSAMPLE_ROWS = 16  # A small subsample rarely holds one of a cluster of anomalies.
N_NEIGHBOURS = N_SUBSAMPLES * SUBSAMPLE_ROWS

# Each field is clipped where its rarest values begin, so that one from a heavy tail cannot outweigh many odd fields.
_ROWS_PER_CLIPPED = (
    300  # At each end. A rate that is piled at its limit keeps its full length, and a long tail does not.
)
_CLIP_RANGE = (4.0, 9.0)  # In scales from the mean: ordinary tails are left alone, and a rare flag is still bounded.
_NO_CLIP = 1e30  # Past every standardised value, and finite in float32.
# Clipping would make a value that was never seen equal to a rare one, so its distance past the extremes is added.
_NOVELTY_WEIGHT = 2.0
_MOST_NOVELTY = 5.0  # In scales.
# A field counts for a little more if the others predict it, since one that stands alone is likelier to be noise.
_INFLATION_POWER = 0.2  # Of its variance inflation factor. One of two fields that correlate by 0.9 weighs 1.4.
_WEIGHT, _CLIP_LOW, _CLIP_HIGH, _LOWEST, _HIGHEST = range(5)  # Rows of the table by field.

NeighbourTables = tuple[Floats32, Floats32]


@dataclass(frozen=True, eq=False)
class Neighbours:
    """Its arrays have the fields as `Distances.centre` gives them."""

    rows: Floats32  # (N_NEIGHBOURS, n_fields), one subsample after another, clipped.
    weights: Floats32  # (n_fields,): of each field's squared gap.
    clips: Floats32  # (2, n_fields): the low and the high ones.
    extremes: Floats32  # (2, n_fields): the lowest and highest fitted values.

    def __post_init__(self) -> None:
        n_fields = np.size(self.weights)
        adopt_array(self, "rows", (N_NEIGHBOURS, n_fields))
        adopt_array(self, "weights", (n_fields,))
        adopt_array(self, "clips", (2, n_fields))
        adopt_array(self, "extremes", (2, n_fields))
        if self.weights.min() <= 0:
            raise ModelError("a detector's weights must be positive")

    @classmethod
    def fit(cls, centred: Floats32, ordinary: NDArray[np.intp], inflations: Floats32, seed: int) -> Self:
        """Neighbours are drawn from the `ordinary` rows of `centred`. `inflations` are variance inflation factors."""
        columns = centred.T.copy()
        columns.sort()
        n_clipped = len(centred) // _ROWS_PER_CLIPPED
        low = -np.clip(-columns[:, n_clipped], *_CLIP_RANGE)
        high = np.clip(columns[:, -1 - n_clipped], *_CLIP_RANGE)
        rows = centred[ordinary[draw_subsamples(len(ordinary), seed)]]
        weights = inflations**_INFLATION_POWER
        return cls(rows.clip(low, high), weights / weights.mean(), np.array([low, high]), columns[:, [0, -1]].T)

    @classmethod
    def euclidean(cls, rows: Floats32) -> Self:
        """With the plain distance, as in models of format 1."""
        ones = np.ones(rows.shape[1], np.float32)
        unbounded = np.array([-_NO_CLIP * ones, _NO_CLIP * ones])
        return cls(rows, ones, unbounded, unbounded)

    @cached_property
    def tables(self) -> NeighbourTables:
        """For `measure_nearest`. |z - y|² is |z|² + (|y|² - 2 y·z), so a neighbour costs one dot product."""
        weighted = self.rows * self.weights
        squared_norms = np.einsum("ij,ij->i", weighted, self.rows)
        by_field = np.array([self.weights, *self.clips, *self.extremes])
        return by_field, np.column_stack([-2 * weighted, squared_norms])


def draw_subsamples(n_rows: int, seed: int) -> NDArray[np.int64]:
    """(N_NEIGHBOURS,): the rows of each subsample, repeated where there are too few."""
    random = np.random.default_rng(seed)
    size = min(n_rows, SUBSAMPLE_ROWS)
    subsamples = np.array([random.choice(n_rows, size, replace=False) for _ in range(N_SUBSAMPLES)])
    return subsamples[:, np.arange(SUBSAMPLE_ROWS) % size].ravel()


@inline
def measure_nearest(tables: NeighbourTables, block: Floats32) -> tuple[Vector, Vector, Vector, Vector]:
    """Clips the block, and gives four squares.

    They are the distance to a subsample's nearest row, averaged over the subsamples; the distance to the nearest row
    of all; and the row's length after clipping, and before.
    """
    by_field, neighbours = tables
    clipped_norm, norm, novelty = _clip_block(by_field, block)
    mean = fill(0)
    least = fill(math.inf)
    for subsample in range(N_SUBSAMPLES):
        nearest = fill(math.inf)
        for part in range(SUBSAMPLE_ROWS // DOTS_AT_ONCE):
            a, b, c, d = dot_rows(neighbours[subsample * SUBSAMPLE_ROWS + part * DOTS_AT_ONCE :], block)
            nearest = minimum(nearest, minimum(minimum(a, b), minimum(c, d)))
        mean = multiply_add(nearest, fill(1 / N_SUBSAMPLES), mean)
        least = minimum(least, nearest)
    own_part = multiply_add(novelty, fill(_NOVELTY_WEIGHT), clipped_norm)
    mean = maximum(add(own_part, mean), fill(0))
    least = maximum(add(own_part, least), fill(0))
    return mean, least, clipped_norm, norm


@inline
def _clip_block(by_field: Floats32, block: Floats32) -> tuple[Vector, Vector, Vector]:
    """Gives the weighted squared lengths after and before, and the squared distance beyond the extremes."""
    zero = clipped_norm = norm = novelty = fill(0)
    for field in range(len(block)):
        value = load(block, field)
        weight = fill(by_field[_WEIGHT, field])
        clipped = minimum(maximum(value, fill(by_field[_CLIP_LOW, field])), fill(by_field[_CLIP_HIGH, field]))
        store(block, field, clipped)
        clipped_norm = multiply_add(multiply(weight, clipped), clipped, clipped_norm)
        norm = multiply_add(multiply(weight, value), value, norm)

        above = subtract(value, fill(by_field[_HIGHEST, field]))
        below = subtract(fill(by_field[_LOWEST, field]), value)
        beyond = minimum(maximum(maximum(above, below), zero), fill(_MOST_NOVELTY))
        novelty = multiply_add(beyond, beyond, novelty)
    return clipped_norm, norm, novelty
