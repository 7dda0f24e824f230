"""A node's targets, laid out once for all the features that are tried on it."""

import math
from typing import NamedTuple

import numpy as np

from streamforest.jit import inline, inline_sum
from streamforest.trees.cart.rules import ABSOLUTE, ENTROPY, POISSON, SQUARES
from streamforest.trees.cart.workspace import Targets, Workspace
from streamforest.trees.sampling import Rows
from streamforest.trees.tables import Floats

# Gains that differ by less than this share of a node's impurity are a tie, which the first wins. Otherwise rounding
# would decide, and a sparse table is rounded differently from the same one dense.
_TIE_SHARE = 1e-12


class Node(NamedTuple):
    start: int  # In the tree's sample.
    rows: Rows
    weights: Floats
    n_outputs: int
    n_columns: int  # 0 if the node is pure, and 2 if its target is a single number, centred on zero.
    least_weight: float  # Of a child.
    tie: float  # The most by which two gains differ and still count as equal.
    most_gain: float  # That of a split into two pure sides, or infinity where that is not worked out.


@inline_sum
def load_targets(
    targets: Targets, rows: Rows, weights: Floats, criterion: int, work: Workspace
) -> tuple[int, float, float]:
    """Gives the node's `n_columns`, `tie` and `most_gain`."""
    weight = 0.0
    for index in range(len(rows)):
        weight += weights[index]
    work.totals[0] = weight
    n_outputs = targets.values.shape[1]
    if targets.n_classes == 0:
        n_columns, impurity = _load_numbers(targets.values, rows, weights, criterion, work)
        return n_columns, _TIE_SHARE * impurity, impurity if criterion == SQUARES else np.inf
    n_columns = _load_classes(targets.values, rows, weights, work)
    if n_columns == 3 and n_outputs == 1 and criterion != ENTROPY:
        # Gini on two classes is twice the squared error of being in the first.
        share = work.totals[1] / weight
        for index in range(len(rows)):
            work.amounts[index] *= ((work.columns[index] == 1) - share) * np.sqrt(2)
        work.totals[1] = 0
        return 2, _TIE_SHARE * weight, 2 * weight * share * (1 - share)
    return (n_columns if n_columns > 1 + n_outputs else 0), _TIE_SHARE * weight, np.inf


@inline
def _load_numbers(values: Floats, rows: Rows, weights: Floats, criterion: int, work: Workspace) -> tuple[int, float]:
    """Gives the node's number of columns, and an estimate of its impurity."""
    n_outputs = values.shape[1]
    varies = False
    impurity = 0.0
    for output in range(n_outputs):
        first = values[rows[0], output]
        differences = work.spare_weights
        for index in range(len(rows)):
            differences[index] = values[rows[index], output] - first
        total, squares, n_different = _sum_differences(differences, weights)
        mean = total / work.totals[0]
        work.totals[1 + output] = 0
        work.means[output] = first + mean
        impurity += _estimate_impurity(squares - total * mean, first + mean, work.totals[0], criterion)
        varies = varies or n_different > 0
        if n_outputs == 1:  # Apart, so that the loop has no stride.
            for index in range(len(rows)):
                work.amounts[index] = weights[index] * (differences[index] - mean)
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


@inline_sum
def _sum_differences(differences: Floats, weights: Floats) -> tuple[float, float, int]:
    total = squares = 0.0
    n_different = 0
    for index in range(len(weights)):
        total += weights[index] * differences[index]
        squares += weights[index] * differences[index] * differences[index]
        n_different += differences[index] != 0
    return total, squares, n_different


@inline
def _load_classes(values: Floats, rows: Rows, weights: Floats, work: Workspace) -> int:
    n_outputs = values.shape[1]
    n_columns = 1
    for output in range(n_outputs):
        for index in range(len(rows)):
            code = np.uint32(values[rows[index], output])
            if work.class_column[code] == 0:
                work.class_column[code] = n_columns
                work.running[n_columns] = code
                work.totals[n_columns] = 0
                n_columns += 1
            place = np.uint64(index * n_outputs + output)
            column = work.class_column[code]
            work.columns[place] = column
            work.amounts[place] = weights[index]
            work.totals[column] += weights[index]
    for column in range(1, n_columns):
        work.class_column[np.uint32(work.running[column])] = 0
    return n_columns
