"""For every distinct test in a forest, which rows of a block go right: one bit a row, one line a test.

A test compares the 16-bit keys of all rows with that of its threshold, and then the values of the few rows that tie.
Where that would be slow, the values are ranked among the feature's sorted thresholds instead: the rows that pass a test
also pass all before it, so each is marked at the last test that it passes, and one backward pass spreads the marks.
Both ways are exact.
"""

from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy.typing import NDArray

from streamforest.jit import as_int, inline, kernel_in_place
from streamforest.trees.bit_slices import INDEX_LINES, build_index, compare_key
from streamforest.trees.forest import Forest
from streamforest.trees.quantised import MISSING_KEY, Grid, Keys, allocate_keys, quantise_thresholds
from streamforest.trees.search_trees import SearchTrees, rank_values
from streamforest.trees.tables import Floats
from streamforest.trees.vector_math import is_zero
from streamforest.trees.vectors import (
    LINE_BYTES,
    LINE_WORDS,
    Lines,
    allocate_lines,
    fill_line,
    load_line,
    store_line,
)

BLOCK_ROWS = 8 * LINE_BYTES  # Row r is bit r // LINE_BYTES of byte r % LINE_BYTES.
_MOST_KEYED_TESTS = 800  # Of one feature. Ranking costs more for each row, but less for each test.
_MOST_TIES = 256  # Settling so many takes about as long as ranking a block, which is then done instead.


class Tests(NamedTuple):
    """Each used feature has a run of masks: a spare one, then one a test, in the order of their thresholds."""

    feature: NDArray[np.int64]  # (n_used,)
    mask_start: NDArray[np.int64]  # (n_used + 1,)
    threshold: Floats  # (n_masks,)
    key: NDArray[np.uint16]  # (n_masks,): the threshold's, on the grid.
    missing_right: NDArray[np.bool_]  # (n_masks,)
    search: SearchTrees  # One for each used feature.
    grid: Grid


def collect_tests(forest: Forest) -> tuple[Tests, NDArray[np.int64]]:
    """The distinct tests, and the mask of each split."""
    splits = forest.splits
    ranks = np.unique(splits.threshold, return_inverse=True)[1]
    keys = splits.feature.astype(np.int64) << 32 | ranks << 1 | splits.missing_right
    keys, test_of_split = np.unique(keys, return_inverse=True)
    distinct = np.empty(len(keys), np.intp)
    distinct[test_of_split] = np.arange(len(ranks))
    features, run, counts = np.unique(splits.feature[distinct], return_inverse=True, return_counts=True)
    mask_start = np.cumsum(np.append(0, counts + 1))
    mask_of_test = np.arange(len(distinct)) + run + 1
    threshold = np.zeros(mask_start[-1])
    threshold[mask_of_test] = splits.threshold[distinct]
    missing_right = np.zeros(mask_start[-1], np.bool_)
    missing_right[mask_of_test] = splits.missing_right[distinct]
    search = SearchTrees.build(splits.threshold[distinct], counts)
    key = np.zeros(mask_start[-1], np.uint16)
    grid = Grid.fit(forest.n_features, splits.feature, splits.threshold)
    key[mask_of_test] = quantise_thresholds(grid, splits.feature[distinct], splits.threshold[distinct])
    tests = Tests(features.astype(np.int64), mask_start, threshold, key, missing_right, search, grid)
    return tests, mask_of_test[test_of_split]


class Room(NamedTuple):
    """What `fill_masks` works in."""

    keys: Keys
    bit_index: Lines
    ties: NDArray[np.int64]  # One line.
    values: Floats  # (BLOCK_ROWS,)
    ranks: NDArray[np.int64]  # (BLOCK_ROWS,)

    @staticmethod
    def allocate(n_features: int) -> "Room":
        return Room(
            keys=allocate_keys(n_features),
            bit_index=allocate_lines(INDEX_LINES),
            ties=np.empty(LINE_WORDS, np.int64),
            values=np.empty(BLOCK_ROWS),
            ranks=np.empty(BLOCK_ROWS, np.int64),
        )


@kernel_in_place
def fill_masks(tests: Tests, X: Floats, room: Room, masks: Lines) -> None:
    """For at most `BLOCK_ROWS` rows, whose keys are in `room`."""
    for used in range(len(tests.feature)):
        first = tests.mask_start[used] + 1
        end = tests.mask_start[used + 1]
        build_index(room.keys, tests.feature[used], room.bit_index)
        if end - first > _MOST_KEYED_TESTS or not _fill_by_keys(tests, used, X, room, masks):
            _fill_by_ranks(tests, used, X, room, masks)
        _, missing = compare_key(room.bit_index, MISSING_KEY)
        if not is_zero(missing):
            for mask in range(first, end):
                going_right = missing & fill_line(-np.int64(tests.missing_right[mask]))
                store_line(masks, mask, load_line(masks, mask) | going_right)


@inline
def _fill_by_keys(tests: Tests, used: int, X: Floats, room: Room, masks: Lines) -> bool:
    """Gives up, with False, if the keys are too coarse for these rows."""
    n_ties = 0
    for mask in range(np.uint64(tests.mask_start[used] + 1), np.uint64(tests.mask_start[used + 1])):
        above, tied = compare_key(room.bit_index, as_int(tests.key[mask]))
        store_line(masks, mask, above)
        if not is_zero(tied):
            store_line(room.ties, 0, tied)
            n_ties += _settle_ties(room.ties, X[:, tests.feature[used]], tests.threshold[mask], masks, as_int(mask))
            if n_ties > _MOST_TIES:
                return False
    return True


@inline
def _settle_ties(ties: NDArray[np.int64], values: Floats, threshold: float, masks: Lines, mask: int) -> int:
    """Gives their number."""
    tied_words = 0
    for word in range(LINE_WORDS):  # Found without branches, which would be mispredicted.
        tied_words |= (ties[word] != 0) << word
    n_ties = 0
    while tied_words:
        word = trailing_zeros(tied_words)
        bits = ties[word]
        while bits:
            byte, bit = divmod(64 * word + trailing_zeros(bits), 8)
            row = bit * LINE_BYTES + byte
            if row < len(values):
                _mark(masks, mask, row, values[row] > threshold)
            bits &= bits - 1
            n_ties += 1
        tied_words &= tied_words - 1
    return n_ties


@inline
def _fill_by_ranks(tests: Tests, used: int, X: Floats, room: Room, masks: Lines) -> None:
    spare = tests.mask_start[used]  # For the rows that pass no test.
    end = tests.mask_start[used + 1]
    feature = np.uint64(tests.feature[used])
    for row in range(len(X)):
        room.values[row] = X[row, feature]
    rank_values(tests.search, used, room.values[: len(X)], room.ranks)
    for mask in range(spare, end):
        store_line(masks, mask, fill_line(0))
    for row in range(len(X)):
        _mark(masks, spare + room.ranks[row], row)
    above = fill_line(0)
    for mask in range(end - 1, spare, -1):
        above = above | load_line(masks, mask)
        store_line(masks, mask, above)


@inline
def _mark(masks: Lines, mask: int, row: int, bit: bool = True) -> None:
    masks[np.uint64(mask * LINE_BYTES + row % LINE_BYTES)] |= bit << (row // LINE_BYTES)
