"""Gains in absolute error, which need each side's median and so cannot be read from a histogram.

Rows are added bin by bin to a Fenwick tree over the targets' ranks, in which a median is found in logarithmic time.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamforest.jit import inline, kernel_in_place
from streamforest.trees.sampling import Rows
from streamforest.trees.tables import Floats

_END = -1  # Of a bin's list of rows.
_WEIGHT, _AMOUNT = range(2)  # The columns of `Medians.sums`.


class Medians(NamedTuple):
    ranks: NDArray[np.int64]  # (n_outputs, n_table_rows): each target's place in `levels`.
    levels: Floats  # (n_outputs, n_table_rows): the targets, sorted.
    sums: Floats  # (n_table_rows + 1, 2): the Fenwick tree, which is zero between passes.
    row_bins: NDArray[np.int64]
    first_in_bin: NDArray[np.int64]
    next_in_bin: NDArray[np.int64]

    @staticmethod
    def allocate(targets: Floats, n_bins: int) -> "Medians":
        """`targets` is (n_table_rows, n_outputs)."""
        by_output = np.ascontiguousarray(targets.T)
        return Medians(
            ranks=by_output.argsort(kind="stable").argsort(),
            levels=np.sort(by_output),
            sums=np.zeros((len(targets) + 1, 2)),
            row_bins=np.empty(len(targets), np.int64),
            first_in_bin=np.empty(n_bins, np.int64),
            next_in_bin=np.empty(len(targets), np.int64),
        )


@kernel_in_place
def fill_absolute_gains(
    rows: Rows, weights: Floats, means: Floats, members: Rows, bins: Rows, gains: Floats, medians: Medians
) -> float:
    """Gives the highest. `gains` has an item for each bin. Rows that are not among `members` are in the last of `bins`.

    `means` are those of the node's outputs. Targets are measured from them, so that sums stay small.
    """
    _list_rows_by_bin(len(rows), members, bins, len(gains), medians)
    for cut in range(len(gains)):
        gains[cut] = 0
    for output in range(len(means)):
        for from_left in (True, False):
            error = _subtract_side(rows, weights, output, means[output], from_left, gains, medians)
            for cut in range(len(gains)):
                gains[cut] += error / 2  # Each of the two passes ends with the whole node's error.
            _clear(rows, medians.ranks[output], medians.sums)
    highest = 0.0
    for cut in range(len(gains) - 1):
        gains[cut] = max(gains[cut], 0.0)
        highest = max(highest, gains[cut])
    return highest


@inline
def _list_rows_by_bin(n_rows: int, members: Rows, bins: Rows, n_bins: int, medians: Medians) -> None:
    for index in range(n_rows):
        medians.row_bins[index] = bins[len(bins) - 1]
    for entry in range(len(members)):
        medians.row_bins[members[entry]] = bins[entry]
    for each_bin in range(n_bins):
        medians.first_in_bin[each_bin] = _END
    for index in range(n_rows):
        medians.next_in_bin[index] = medians.first_in_bin[medians.row_bins[index]]
        medians.first_in_bin[medians.row_bins[index]] = index


@inline
def _subtract_side(
    rows: Rows, weights: Floats, output: int, mean: float, from_left: bool, gains: Floats, medians: Medians
) -> float:
    """Takes one side's error from the gain of each cut, and gives the error of all rows."""
    levels = medians.levels[output]
    weight = amount = error = 0.0
    for step in range(len(gains)):
        each_bin = step if from_left else len(gains) - 1 - step
        index = medians.first_in_bin[each_bin]
        is_empty = index == _END
        while index != _END:
            rank = medians.ranks[output, rows[index]]
            own_amount = weights[index] * (levels[rank] - mean)
            _add(medians.sums, rank, weights[index], own_amount)
            weight += weights[index]
            amount += own_amount
            index = medians.next_in_bin[index]
        if not is_empty:
            error = _measure_error(medians.sums, levels, mean, weight, amount)
        cut = each_bin if from_left else each_bin - 1
        if cut >= 0:
            gains[cut] -= error
    return error


@inline
def _add(sums: Floats, rank: int, weight: float, amount: float) -> None:
    place = rank + 1
    while place < len(sums):
        sums[place, _WEIGHT] += weight
        sums[place, _AMOUNT] += amount
        place += place & -place


@inline
def _clear(rows: Rows, ranks: NDArray[np.int64], sums: Floats) -> None:
    for index in range(len(rows)):
        place = ranks[rows[index]] + 1
        while place < len(sums) and sums[place, _WEIGHT] != 0:
            sums[place, _WEIGHT] = sums[place, _AMOUNT] = 0
            place += place & -place


@inline
def _measure_error(sums: Floats, levels: Floats, mean: float, weight: float, amount: float) -> float:
    """The weighted sum of distances from the median, of the rows in `sums`, whose totals are given."""
    span = 1
    while 2 * span < len(levels):
        span *= 2
    rank = 0
    weight_below = amount_below = 0.0
    while span:
        if rank + span < len(levels) and weight_below + sums[rank + span, _WEIGHT] < weight / 2:
            rank += span
            weight_below += sums[rank, _WEIGHT]
            amount_below += sums[rank, _AMOUNT]
        span //= 2
    median: float = levels[rank] - mean
    return median * (2 * weight_below - weight) + amount - 2 * amount_below
