"""Finding leaves in small trees, by applying every split to a block of rows at once, at one bit a row."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamforest.jit import inline, kernel
from streamforest.trees.forest import Forest, find_leaf_ranges
from streamforest.trees.masks import BLOCK_ROWS, Tests, collect_tests, fill_masks
from streamforest.trees.tables import FlatTable
from streamforest.trees.vectors import LINE_BYTES, allocate_lines, fill_line, load_line, store_line

MOST_LEAVES = 256


def _plan(forest):
    tests, masks = collect_tests(forest.splits)
    return tests, np.column_stack([find_leaf_ranges(forest), masks]).astype(np.uint32)


def sweep(forest, table, start, stop):
    tests, steps = forest.derive(_plan)
    n_blocks = -((start - stop) // BLOCK_ROWS)
    leaves = allocate_lines(forest.n_trees * n_blocks * 8).reshape(forest.n_trees, -1)
    _sweep(
        tests,
        steps,
        forest.splits.tree_start,
        table,
        start,
        stop,
        allocate_lines(len(tests.missing_right)),
        allocate_lines(257),
        allocate_lines(8),
        leaves,
    )
    return leaves


@kernel
def _sweep(tests, steps, tree_start, table, start, stop, masks, beyond, planes, leaves):
    for block in range(leaves.shape[1] // BLOCK_ROWS):
        first_row = start + block * BLOCK_ROWS
        fill_masks(tests, table, first_row, min(BLOCK_ROWS, stop - first_row), masks)
        _trees(steps, tree_start, masks, beyond, planes, leaves, block)


@kernel
def _trees(steps, tree_start, masks, beyond, planes, leaves, block):
    store_line(beyond, 0, fill_line(-1))
    for tree in range(len(leaves)):
        n_leaves = tree_start[tree + 1] - tree_start[tree] + 1
        store_line(beyond, n_leaves, fill_line(0))
        for split in range(np.uint64(tree_start[tree]), np.uint64(tree_start[tree + 1])):
            passing = load_line(beyond, steps[split, 0]) & load_line(masks, steps[split, 3])
            store_line(beyond, steps[split, 1], passing | load_line(beyond, steps[split, 2]))
        plane = fill_line(0)
        for bit in range(7, -1, -1):
            leaf = 1 << bit
            while leaf < n_leaves:
                plane = plane ^ load_line(beyond, leaf)
                leaf += 2 << bit
            store_line(planes, bit, plane)
        for part in range(8):
            ids = fill_line(0)
            for bit in range(8):
                ids = ids | (((load_line(planes, bit) >> part) & fill_line(0x0101010101010101)) << bit)
            store_line(leaves, tree * (leaves.shape[1] // LINE_BYTES) + block * 8 + part, ids)
