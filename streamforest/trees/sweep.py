"""Finding leaves in small trees, by applying every split to a block of rows at once, at one bit a row.

`reached[k]` holds the rows whose leaf is k or later. A split over the leaves [first, end), whose right child starts at
`middle`, sets `reached[middle]` to the rows of `reached[first]` that pass its test, with those of `reached[end]`. In
pre-order both are known by then. A row's leaf number is how many of these lines it is in.
"""

import math

import numpy as np
from numpy.typing import NDArray

from streamforest.jit import as_int, inline, kernel
from streamforest.trees.forest import Forest, find_leaf_ranges
from streamforest.trees.masks import BLOCK_ROWS, Room, collect_tests, fill_masks
from streamforest.trees.quantised import quantise
from streamforest.trees.tables import Floats
from streamforest.trees.transposing import store_transposed, swap_blocks
from streamforest.trees.vectors import (
    LINE_BYTES,
    Lines,
    allocate_lines,
    fill_line,
    load_line,
    prefetch_address,
    store_line,
)

MOST_LEAVES = 256  # So that a leaf's number fits in a byte.
_BITS = 8
_STEPS_AHEAD = 24  # Masks are read out of order, so each is asked for in time for the last cache to answer.
_FIRST, _MIDDLE, _END, _MASK = range(4)


class Sweeper:
    """For a forest of at most `MOST_LEAVES` leaves a tree."""

    def __init__(self, forest: Forest) -> None:
        self._tree_start = forest.splits.tree_start
        self._tests, masks = collect_tests(forest)
        self._steps = np.column_stack([find_leaf_ranges(forest), masks]).astype(np.uint32)

    def find(self, X: Floats) -> NDArray[np.uint8]:
        """The leaves of C-ordered rows, as (n_trees, n_rows rounded up to whole blocks). The padding is leaves too."""
        n_trees = len(self._tree_start) - 1
        n_blocks = math.ceil(len(X) / BLOCK_ROWS)
        # The odd line keeps the trees' rows from all falling in the same few sets of the cache.
        leaves = allocate_lines(n_trees * (n_blocks * _BITS + 1)).reshape(n_trees, -1)
        masks = allocate_lines(len(self._tests.threshold))
        room = Room.allocate(X.shape[1])
        reached = allocate_lines(MOST_LEAVES + 1)
        for block in range(n_blocks):
            rows = X[block * BLOCK_ROWS : (block + 1) * BLOCK_ROWS]
            quantise(self._tests.grid, rows, room.keys)
            fill_masks(self._tests, rows, room, masks)
            _sweep(self._steps, self._tree_start, masks, reached, leaves, block)
        return leaves


@kernel
def _sweep(
    steps: NDArray[np.uint32], tree_start: NDArray[np.int64], masks: Lines, reached: Lines, leaves: Lines, block: int
) -> None:
    for tree in range(len(leaves)):
        n_leaves = tree_start[tree + 1] - tree_start[tree] + 1
        store_line(reached, 0, fill_line(-1))
        store_line(reached, n_leaves, fill_line(0))
        for split in range(np.uint64(tree_start[tree]), np.uint64(tree_start[tree + 1])):
            later = min(split + np.uint64(_STEPS_AHEAD), np.uint64(len(steps) - 1))
            prefetch_address(as_int(masks.ctypes.data) + LINE_BYTES * as_int(steps[later, _MASK]))
            passing = load_line(reached, steps[split, _FIRST]) & load_line(masks, steps[split, _MASK])
            store_line(reached, steps[split, _MIDDLE], passing | load_line(reached, steps[split, _END]))
        _count_lines(reached, n_leaves, leaves, tree * (leaves.shape[1] // LINE_BYTES) + block * _BITS)


@inline
def _count_lines(reached: Lines, n_leaves: int, leaves: Lines, first_line: int) -> None:
    """Bit b of a row's leaf number is the parity of the lines that it is in, among those at multiples of 2^b."""
    parity = fill_line(0)
    for bit in range(_BITS - 1, -1, -1):
        leaf = 1 << bit
        while leaf < n_leaves:
            parity = parity ^ load_line(reached, leaf)
            leaf += 2 << bit
        store_line(reached, 1 << bit, parity)  # This line has been counted, so its place is free.
    # So far a line has one bit of every row's number. Transposing each 8 by 8 square makes the numbers bytes.
    a, e = swap_blocks(load_line(reached, 1), load_line(reached, 16), 4)
    b, f = swap_blocks(load_line(reached, 2), load_line(reached, 32), 4)
    c, g = swap_blocks(load_line(reached, 4), load_line(reached, 64), 4)
    d, h = swap_blocks(load_line(reached, 8), load_line(reached, 128), 4)
    store_transposed(leaves, first_line, a, b, c, d, 1)
    store_transposed(leaves, first_line + 4, e, f, g, h, 1)
