"""A node's targets, laid out once for all the features that are tried on it."""

import math
from typing import NamedTuple

import numpy as np

from streamforest.jit import as_int, inline
from streamforest.trees.cart.rules import ABSOLUTE, ENTROPY, POISSON, SQUARES
from streamforest.trees.cart.simd import (
    SIMD_WIDTH,
    count_vectors,
    fill_floats,
    fill_ints,
    gather,
    keep_first,
    load_floats,
    load_from,
    load_ints,
    store_floats,
    store_ints,
)
from streamforest.trees.cart.workspace import Targets, Workspace
from streamforest.trees.sampling import Rows
from streamforest.trees.tables import Floats
from streamforest.trees.vector_math import (
    add,
    greatest,
    maximum,
    multiply,
    subtract,
    total,
    where_at_most,
)
from streamforest.trees.vectors import store_at

# Gains that differ by less than this share of a node's impurity are a tie, which the first wins. Otherwise rounding
# would decide, and a sparse table is rounded differently from the same one dense.
_TIE_SHARE = 1e-12


class Node(NamedTuple):
    start: int  # In the tree's sample.
    rows: Rows  # These two are padded past their ends.
    weights: Floats
    n_outputs: int
    n_columns: int  # 0 if the node is pure, and 2 if its target is a single number, centred on zero.
    n_runs: int  # Of rows of one class, if the node has one output and a column for each class. Otherwise 0.
    least_weight: float  # Of a child.
    tie: float  # The most by which two gains differ and still count as equal.
    most_gain: float  # That of a split into two pure sides, or infinity where that is not worked out.


@inline
def load_node(
    targets: Targets, start: int, rows: Rows, weights: Floats, least_weight: float, criterion: int, work: Workspace
) -> Node:
    """`rows` and `weights` are read up to a vector past their ends."""
    weight = work.totals[0] = _copy_padded(rows, weights, work)
    rows = work.rows[: len(rows)]
    weights = work.weights[: len(rows)]
    n_outputs = targets.values.shape[1]
    n_runs = 0
    most_gain = np.inf
    if targets.n_classes == 0:
        n_columns, impurity = _load_numbers(targets.values, rows, weights, criterion, work)
        if criterion == SQUARES:
            most_gain = impurity
        return Node(start, rows, weights, n_outputs, n_columns, n_runs, least_weight, _TIE_SHARE * impurity, most_gain)
    n_columns, n_runs = _load_classes(targets.values, rows, weights, work)
    if n_columns <= 1 + n_outputs:
        n_columns = 0
    elif n_outputs > 1:
        n_runs = 0
    elif n_columns == 3 and criterion != ENTROPY:
        most_gain = _turn_into_number(len(rows), work)
        n_columns = 2
        n_runs = 0
    return Node(start, rows, weights, n_outputs, n_columns, n_runs, least_weight, _TIE_SHARE * weight, most_gain)


@inline
def _copy_padded(rows: Rows, weights: Floats, work: Workspace) -> float:
    """Gives the total weight."""
    zero = sums = fill_floats(0)
    for index in range(count_vectors(len(rows))):
        n_left = len(rows) - index * SIMD_WIDTH
        store_ints(work.rows, index, keep_first(n_left, load_ints(rows, index), fill_ints(rows[0])))
        kept = keep_first(n_left, load_floats(weights, index), zero)
        store_floats(work.weights, index, kept)
        sums = add(sums, kept)
    return float(total(sums))


@inline
def _turn_into_number(n_rows: int, work: Workspace) -> float:
    """Gini on two classes is twice the squared error of being in the first. Gives that impurity."""
    weight = work.totals[0]
    share = work.totals[1] / weight
    work.totals[1] = 0
    if_first = fill_floats((1 - share) * math.sqrt(2))
    if_second = fill_floats(-share * math.sqrt(2))
    for index in range(count_vectors(n_rows)):
        numbers = where_at_most(load_ints(work.columns, index), fill_ints(1), if_first, if_second)
        store_floats(work.amounts, index, multiply(load_floats(work.weights, index), numbers))
    return float(2 * weight * share * (1 - share))


@inline
def _load_numbers(values: Floats, rows: Rows, weights: Floats, criterion: int, work: Workspace) -> tuple[int, float]:
    """Gives the node's number of columns, and an estimate of its impurity."""
    n_outputs = values.shape[1]
    differences = work.spare_floats
    varies = False
    impurity = 0.0
    for output in range(n_outputs):
        first = values[rows[0], output]
        excess, squares, farthest = _subtract_first(values[:, output], rows, weights, differences)
        mean = excess / work.totals[0]
        work.totals[1 + output] = 0
        work.means[output] = first + mean
        impurity += _estimate_impurity(squares - excess * mean, first + mean, work.totals[0], criterion)
        varies = varies or farthest > 0
        if n_outputs == 1:  # Apart, so that the loop has no stride.
            for index in range(count_vectors(len(rows))):
                centred = subtract(load_floats(differences, index), fill_floats(mean))
                store_floats(work.amounts, index, multiply(load_floats(weights, index), centred))
            break
        for index in range(len(rows)):
            place = np.uint64(index * n_outputs + output)
            work.columns[place] = 1 + output
            work.amounts[place] = weights[index] * (differences[index] - mean)
    return (1 + n_outputs if varies else 0), impurity


@inline
def _estimate_impurity(squared_error: float, mean: float, weight: float, criterion: int) -> float:
    """Times the weight. It is exact for squared error, and otherwise of the right order of size."""
    if squared_error <= 0:
        return 0.0
    if criterion == ABSOLUTE:
        return math.sqrt(squared_error * weight)
    return squared_error / mean if criterion == POISSON else squared_error


@inline
def _subtract_first(values: Floats, rows: Rows, weights: Floats, differences: Floats) -> tuple[float, float, float]:
    """Fills `differences`. Gives their weighted sum, that of their squares, and the largest size of any."""
    first = fill_floats(values[rows[0]])
    zero = sums = squares = farthest = fill_floats(0)
    for index in range(count_vectors(len(rows))):
        difference = subtract(gather(values, rows, index), first)
        store_floats(differences, index, difference)
        weighted = multiply(load_floats(weights, index), difference)
        sums = add(sums, weighted)
        squares = add(squares, multiply(weighted, difference))
        farthest = maximum(farthest, maximum(difference, subtract(zero, difference)))
    return total(sums), total(squares), greatest(farthest)


@inline
def _load_classes(values: Floats, rows: Rows, weights: Floats, work: Workspace) -> tuple[int, int]:
    """Gives the numbers of columns, and of the last output's runs. It is fastest on rows that are sorted by class."""
    n_outputs = values.shape[1]
    n_columns = 1
    n_runs = 0
    for output in range(n_outputs):
        n_runs = _find_runs(values[:, output], rows, work.run_ends)
        start = 0
        for run in range(n_runs):
            code = np.uint32(values[rows[start], output])
            if work.class_column[code] == 0:
                work.class_column[code] = n_columns
                work.running[n_columns] = code
                work.totals[n_columns] = 0
                n_columns += 1
            column = work.run_columns[run] = work.class_column[code]
            end = as_int(work.run_ends[run])
            work.totals[column] += _load_run(weights, start, end, column, output, n_outputs, work)
            start = end
    for column in range(1, n_columns):
        work.class_column[np.uint32(work.running[column])] = 0
    return n_columns, n_runs


@inline
def _find_runs(classes: Floats, rows: Rows, ends: Rows) -> int:
    """Gives their number."""
    run = np.uint64(0)
    previous = classes[rows[0]]
    for index in range(len(rows)):
        current = classes[rows[index]]
        ends[run] = index
        run += np.uint64(current != previous)
        previous = current
    ends[run] = len(rows)
    return as_int(run) + 1


@inline
def _load_run(
    weights: Floats, start: int, end: int, column: int, output: int, n_outputs: int, work: Workspace
) -> float:
    """Gives its weight. With one output it writes past its end, where the next run then writes its own."""
    zero = sums = fill_floats(0)
    for first in range(start, end, SIMD_WIDTH):
        own = load_from(weights, first)
        sums = add(sums, keep_first(end - first, own, zero))
        if n_outputs == 1:
            store_at(work.columns, first, fill_ints(column))
            store_at(work.amounts, first, own)
    if n_outputs > 1:
        for index in range(start, end):
            work.columns[index * n_outputs + output] = column
            work.amounts[index * n_outputs + output] = weights[index]
    return float(total(sums))
