"""Random draws that depend only on a tree's own seed, so that threads and batches cannot change a forest."""

import numpy as np
from numpy.typing import NDArray

from streamforest.jit import inline, kernel

Rows = NDArray[np.uint32]
RandomState = NDArray[np.uint64]  # (1,), advanced in place.


def draw_seeds(seed: int, first_tree: int, n_trees: int) -> NDArray[np.uint64]:
    """One seed a tree. Those of a smaller forest are the first of a larger one's."""
    return np.random.PCG64(seed).random_raw(first_tree + n_trees)[first_tree:]


@inline
def draw_fraction(state: RandomState) -> float:
    """Uniform in [0, 1), by SplitMix64: seeding one of NumPy's generators takes longer than growing a small tree."""
    state[0] += np.uint64(0x9E3779B97F4A7C15)
    bits = (state[0] ^ (state[0] >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return float(np.int64((bits ^ (bits >> np.uint64(31))) >> np.uint64(11))) * 2.0**-53


@inline
def draw_below(state: RandomState, limit: int) -> int:
    return int(draw_fraction(state) * limit)


def draw_samples(
    states: NDArray[np.uint64], n_rows: int, sample_size: int, bootstrap: bool, weights: NDArray[np.float64] | None
) -> tuple[Rows, NDArray[np.int64]]:
    """The distinct rows of each tree's sample, end to end, and where each sample starts: (n_trees + 1,)."""
    if weights is None and not bootstrap:
        rows = np.empty((len(states), sample_size), np.uint32)
        _draw_distinct(states, n_rows, np.zeros(n_rows // 8 + 1, np.uint8), rows)
        return rows.ravel(), np.arange(len(states) + 1) * sample_size
    shares = None if weights is None else weights / weights.sum()
    samples = [np.unique(np.random.default_rng(seed).choice(n_rows, sample_size, bootstrap, shares)) for seed in states]
    return np.concatenate(samples).astype(np.uint32), np.cumsum([0, *map(len, samples)])


@kernel
def _draw_distinct(states: NDArray[np.uint64], n_rows: int, taken_bits: NDArray[np.uint8], rows: Rows) -> None:
    """Floyd's algorithm, whose time does not depend on `n_rows`."""
    n_trees, sample_size = rows.shape
    for tree in range(n_trees):
        state = states[tree : tree + 1]
        for index in range(sample_size):
            last = n_rows - sample_size + index
            row = draw_below(state, last + 1) if sample_size < n_rows else last
            if taken_bits[row >> 3] & (1 << (row & 7)):
                row = last
            taken_bits[row >> 3] |= 1 << (row & 7)
            rows[tree, index] = row
        for row in rows[tree]:
            taken_bits[row >> 3] = 0
