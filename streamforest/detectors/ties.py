"""What a field's value should be, given the others: the inverse of their covariance, called the precision.

Many fields are put in groups that move together, and each group has its own precision. The cost of a row is then linear
in its fields, and a few thousand rows still suffice to fit. A precision is (n_fields, width): a field's row holds its
weights for the fields of its own group, which lie side by side.
"""

import math

import numpy as np
from numpy.typing import NDArray

from streamforest.jit import inline, kernel

Singles = NDArray[np.float32]

WIDTH_STEP = 4  # With several groups, the width is a multiple of this.
_WIDEST = 128
_ORDERING_ROWS = 512
_RIDGE = 0.01
_IMPUTING_SWEEPS = 4
_FITTING_ROUNDS = 4


def group_fields(Z: Singles) -> tuple[NDArray[np.uint32], int]:
    """An order of the fields in which the next is the most tied to any before it, and the width of its groups."""
    n_fields = Z.shape[1]
    order = np.arange(n_fields, dtype=np.uint32)
    if n_fields <= _WIDEST:
        return order, n_fields
    width = WIDTH_STEP * math.ceil(n_fields / math.ceil(n_fields / _WIDEST) / WIDTH_STEP)
    rows = np.nan_to_num(Z[:_ORDERING_ROWS])
    rows -= rows.mean(axis=0)
    rows /= np.linalg.norm(rows, axis=0) + 1e-9
    ties, (pull, taken) = rows.T @ rows, np.zeros((2, n_fields), np.float32)
    np.fill_diagonal(np.abs(ties, out=ties), 0)
    strongest = ties.max(axis=0)
    for place in range(1, n_fields):
        pull, taken[order[place - 1]] = np.maximum(pull, ties[order[place - 1]]), np.inf
        # A group's last place goes to a field that leaves no closer partner behind.
        order[place] = (pull - (taken if (place + 1) % width else taken + strongest - pull)).argmax()
    return order, width


def fit_precision(Z: Singles, width: int) -> tuple[Singles, Singles, Singles]:
    """The mean, the precision, and the rows less the mean, with each NaN replaced by what the others predict."""
    has_missing, precision = np.isnan(Z).any(), np.zeros((Z.shape[1], width), np.float32)
    filled = np.nan_to_num(Z) if has_missing else Z
    for _ in range(_FITTING_ROUNDS if has_missing else 1):
        mean = np.ones(len(Z), np.float32) @ filled / len(Z)
        centred = filled - mean
        for first in range(0, Z.shape[1], width):
            group = centred[:, first : first + width].astype(np.float64)
            covariance = group.T @ group / len(Z) + _RIDGE * np.eye(group.shape[1])
            precision[first : first + width, : group.shape[1]] = np.linalg.inv(covariance)
        centred = Z - mean if has_missing else centred
        _impute(centred, precision)  # Always, so that the first missing value has nothing to compile.
        filled = centred + mean if has_missing else Z
    return mean, precision, centred


def find_residuals(centred: Singles, precision: Singles) -> Singles:
    """(n_fields, n_rows): how far each value lies from what the others predict, times its own precision."""
    n_fields, width = precision.shape
    groups = (slice(first, first + width) for first in range(0, n_fields, width))
    return np.vstack([precision[group, : n_fields - group.start] @ centred[:, group].T for group in groups])


def own_precisions(precision: Singles) -> Singles:
    fields = np.arange(len(precision))
    own: Singles = precision[fields, fields % precision.shape[1]]
    return own


@inline
def impute_row(centred: Singles, precision: Singles, missing: NDArray[np.intp]) -> None:
    """Gauss-Seidel sweeps, of which the first is exact if one value is missing."""
    n_missing, width = 0, precision.shape[1]
    for field in range(len(centred)):
        if math.isnan(centred[field]):
            centred[field], missing[n_missing] = 0, field
            n_missing += 1
    for _ in range(_IMPUTING_SWEEPS if n_missing > 1 else n_missing):
        for field in missing[:n_missing]:
            first, residual = field - field % width, np.float32(0)
            for other, value in enumerate(centred[first : first + width]):
                residual += precision[field, other] * value
            centred[field] -= residual / precision[field, field - first]


@kernel
def _impute(centred: Singles, precision: Singles) -> None:
    missing = np.empty(len(precision), np.intp)
    for row in range(len(centred)):
        impute_row(centred[row], precision, missing)
