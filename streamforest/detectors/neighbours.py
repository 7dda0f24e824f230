"""How far a row lies from ordinary rows, by a distance in which no single field can count for much."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from streamforest.detectors.precision import adopt_array
from streamforest.detectors.simd import (
    SIMD_WIDTH,
    Floats32,
    fill,
    load,
    multiply_add,
    multiply_panel,
    pad_to_vectors,
    split_into_panels,
    store,
    store_products,
)
from streamforest.errors import ModelError
from streamforest.jit import inline
from streamforest.trees.vector_math import (
    maximum,
    minimum,
    multiply,
    subtract,
    total,
)

# A row's distance to its nearest neighbour is averaged over small subsamples of the normal rows.
N_SUBSAMPLES = SIMD_WIDTH  # More would make the average steadier, and cost twice as much.
SUBSAMPLE_ROWS = 16  # A small subsample rarely holds one of a cluster of anomalies.
N_NEIGHBOURS = N_SUBSAMPLES * SUBSAMPLE_ROWS
# Among many fields, neighbours are cut down to their principal components. What that leaves out is mostly their own
# noise, and a row needs one long dot product for each component, instead of one for each neighbour.
_MOST_PLAIN_FIELDS = 64
N_COMPONENTS = 16  # Twice as many detected no more anomalies.

# Each field is clipped where its rarest values begin, so that one from a heavy tail cannot outweigh many odd fields.
# A rate that is piled at its limit keeps its full length, and a long tail does not.
_ROWS_PER_CLIPPED = 300  # At each end.
_CLIP_RANGE = (4.0, 9.0)  # In scales from the mean: ordinary tails are left alone, and a rare flag is still bounded.
_NO_CLIP = 1e30  # Past every standardised value, and finite in float32.
# Clipping would make a value that was never seen equal to a rare one, so its distance past the extremes is added.
_NOVELTY_WEIGHT = 2.0
_MOST_NOVELTY = 5.0  # In scales.
# A field counts for a little more if the others predict it, since one that stands alone is likelier to be noise.
_INFLATION_POWER = 0.2  # Of its variance inflation factor. One of two fields that correlate by 0.9 weighs 1.4.
_WEIGHT, _CLIP_LOW, _CLIP_HIGH, _LOWEST, _HIGHEST = range(5)  # Rows of the table by field.

# The table by field; the components and the neighbours, as panels; and the neighbours' squared lengths.
NeighbourTables = tuple[Floats32, Floats32, Floats32, Floats32]


@dataclass(frozen=True, eq=False)
class Neighbours:
    """Its arrays have the fields as `Distances.centre` gives them."""

    rows: Floats32  # (N_NEIGHBOURS, n_fields), one subsample after another, clipped. See also `components`.
    weights: Floats32  # (n_fields,): of each field's squared gap.
    clips: Floats32  # (2, n_fields): the low and the high ones.
    extremes: Floats32  # (2, n_fields): the lowest and highest fitted values.
    # (N_COMPONENTS, n_fields). With these, `rows` has a column for each, and the neighbours are `rows @ components`.
    components: Floats32 | None = None

    def __post_init__(self) -> None:
        n_fields = np.size(self.weights)
        if self.components is None:
            adopt_array(self, "rows", (N_NEIGHBOURS, n_fields))
        else:
            adopt_array(self, "rows", (N_NEIGHBOURS, N_COMPONENTS))
            adopt_array(self, "components", (N_COMPONENTS, n_fields))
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
        rows = centred[ordinary[draw_subsamples(len(ordinary), seed)]].clip(low, high)
        weights = inflations**_INFLATION_POWER
        weights /= weights.mean()
        components = None
        if len(weights) > _MOST_PLAIN_FIELDS:
            rows, components = _find_components(rows, weights)
        return cls(rows, weights, np.array([low, high]), columns[:, [0, -1]].T, components)

    @classmethod
    def euclidean(cls, rows: Floats32) -> Self:
        """With the plain distance, as in models of format 1."""
        ones = np.ones(rows.shape[1], np.float32)
        unbounded = np.array([-_NO_CLIP * ones, _NO_CLIP * ones])
        return cls(rows, ones, unbounded, unbounded)

    @cached_property
    def tables(self) -> NeighbourTables:
        """For `measure_nearest`. |z - y|² is |z|² + (|y|² - 2 y·z), so a neighbour costs one dot product."""
        if self.components is None:
            neighbours = self.rows
            components = np.zeros((0, 0, SIMD_WIDTH), np.float32)
            factors = -2 * self.rows * self.weights
        else:
            neighbours = self.rows @ self.components
            components = split_into_panels((self.components * self.weights).T)
            factors = -2 * self.rows
        # A vector has one neighbour from each subsample.
        order = np.arange(N_NEIGHBOURS).reshape(N_SUBSAMPLES, SUBSAMPLE_ROWS).T.ravel()
        squared_lengths = neighbours[order] ** 2 @ self.weights
        by_field = pad_to_vectors(np.array([self.weights, *self.clips, *self.extremes]))
        return by_field, components, split_into_panels(factors[order].T), squared_lengths


def _find_components(rows: Floats32, weights: Floats32) -> tuple[Floats32, Floats32]:
    """The two factors whose product is nearest to the rows, by the weighted distance."""
    gram = (rows * weights @ rows.T).astype(np.float64)
    _, directions = np.linalg.eigh(gram)  # Several times faster than an SVD of the rows. The largest come last.
    mixtures = directions[:, -N_COMPONENTS:].astype(np.float32)
    return mixtures, mixtures.T @ rows


def draw_subsamples(n_rows: int, seed: int) -> NDArray[np.int64]:
    """(N_NEIGHBOURS,): the rows of each subsample, repeated where there are too few."""
    random = np.random.default_rng(seed)
    size = min(n_rows, SUBSAMPLE_ROWS)
    subsamples = np.array([random.choice(n_rows, size, replace=False) for _ in range(N_SUBSAMPLES)])
    return subsamples[:, np.arange(SUBSAMPLE_ROWS) % size].ravel()


@inline
def clip_row(tables: NeighbourTables, row: Floats32) -> tuple[float, float, float]:
    """Gives the weighted squared lengths after and before, and what its values beyond the extremes add."""
    by_field = tables[0]
    zero = clipped_norm = norm = novelty = fill(0)
    for index in range(by_field.shape[1] // SIMD_WIDTH):
        value = load(row, index)
        weight = load(by_field[_WEIGHT], index)
        clipped = minimum(maximum(value, load(by_field[_CLIP_LOW], index)), load(by_field[_CLIP_HIGH], index))
        store(row, index, clipped)
        clipped_norm = multiply_add(multiply(weight, clipped), clipped, clipped_norm)
        norm = multiply_add(multiply(weight, value), value, norm)

        above = subtract(value, load(by_field[_HIGHEST], index))
        below = subtract(load(by_field[_LOWEST], index), value)
        beyond = minimum(maximum(maximum(above, below), zero), fill(_MOST_NOVELTY))
        novelty = multiply_add(beyond, beyond, novelty)
    return total(clipped_norm), total(norm), _NOVELTY_WEIGHT * total(novelty)


@inline
def measure_nearest(tables: NeighbourTables, block: Floats32, projected: Floats32, nearest: Floats32) -> None:
    """For each clipped row, fill `nearest` with each subsample's least squared distance, less the row's squared length.

    `projected` is room for the rows' products with the components.
    """
    _, components, neighbours, squared_lengths = tables
    for panel in range(len(components)):
        store_products(multiply_panel(block, 0, components[panel], fill(0)), projected, panel * SIMD_WIDTH)
    rows = projected if len(components) else block
    for row in range(len(block)):
        store(nearest, row, fill(math.inf))
    for panel in range(len(neighbours)):
        a, b, c, d = multiply_panel(rows, 0, neighbours[panel], load(squared_lengths, panel))
        store(nearest, 0, minimum(a, load(nearest, 0)))
        store(nearest, 1, minimum(b, load(nearest, 1)))
        store(nearest, 2, minimum(c, load(nearest, 2)))
        store(nearest, 3, minimum(d, load(nearest, 3)))
