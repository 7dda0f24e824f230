"""What a field's value should be, given the others: the inverse of their covariance, called the precision.

Many fields are put in groups that move together, and each group has its own precision. The cost of a row is then linear
in its fields, and a few thousand rows still suffice to fit. A precision is (n_fields, width): a field's row holds its
weights for the fields of its own group, which lie side by side.
"""

import math

import numpy as np
from numpy.typing import DTypeLike, NDArray

from streamforest.detectors.simd import SIMD_WIDTH, Floats32
from streamforest.errors import ModelError
from streamforest.jit import inline, kernel

_WIDEST = 128  # A wider group sees more correlations, but costs more for each field and needs more rows.
_NARROWEST = 16  # Between the two, groups shrink as fields are added, so that a row's cost stays the same.
_ORDERING_ROWS = 512  # Enough to find strong correlations, which are the ones that matter.
_LEAST_NORM = 1e-9  # For a constant field.
_RIDGE = 0.01  # Added to each variance, so that fields which are copies of each other still have a precision.
# More of these two bring imputed values closer to their limit, and cost time in proportion.
_IMPUTING_SWEEPS = 4
_FITTING_ROUNDS = 4


def adopt_array(owner: object, name: str, shape: tuple[int, ...], dtype: DTypeLike = np.float32) -> None:
    """Check a frozen object's array, and replace it by a copy of the type that kernels take."""
    values = getattr(owner, name)
    if np.shape(values) != shape or not np.isfinite(values).all():
        raise ModelError(f"a detector's {name} must be finite, and fit its number of fields")
    object.__setattr__(owner, name, np.array(values, dtype, order="C"))


def group_fields(Z: Floats32) -> tuple[NDArray[np.uint32], int]:
    """An order of the fields in which the next is the most correlated with any before it, and its groups' width."""
    n_fields = Z.shape[1]
    order = np.arange(n_fields, dtype=np.uint32)
    if n_fields <= _WIDEST:
        return order, n_fields
    width = max(_NARROWEST, SIMD_WIDTH * (_WIDEST**2 // n_fields // SIMD_WIDTH))
    correlations = _correlate(Z[:_ORDERING_ROWS])
    strongest = correlations.max(axis=0)
    strongest_with_placed = np.zeros(n_fields, np.float32)
    penalty = np.zeros(n_fields, np.float32)
    for place in range(1, n_fields):
        previous = order[place - 1]
        strongest_with_placed = np.maximum(strongest_with_placed, correlations[previous])
        penalty[previous] = np.inf  # No field is placed twice.
        is_last_of_group = (place + 1) % width == 0
        # A group's last place goes to a field that leaves no closer partner behind.
        cost = penalty + strongest - strongest_with_placed if is_last_of_group else penalty
        order[place] = (strongest_with_placed - cost).argmax()
    return order, width


def _correlate(Z: Floats32) -> Floats32:
    """(n_fields, n_fields): the size of each correlation, with zeros on the diagonal."""
    rows = np.nan_to_num(Z)
    rows -= rows.mean(axis=0)
    rows /= np.linalg.norm(rows, axis=0) + _LEAST_NORM
    correlations: Floats32 = rows.T @ rows
    np.abs(correlations, out=correlations)
    np.fill_diagonal(correlations, 0)
    return correlations


def fit_precision(Z: Floats32, width: int) -> tuple[Floats32, Floats32, Floats32]:
    """The mean, the precision, and the rows less the mean, with each NaN replaced by what the others predict."""
    has_missing = np.isnan(Z).any()
    filled = np.nan_to_num(Z) if has_missing else Z
    n_rounds = _FITTING_ROUNDS if has_missing else 1
    for _ in range(n_rounds):
        mean = np.ones(len(Z), np.float32) @ filled / len(Z)
        centred = filled - mean
        precision = _invert_covariances(centred, width)
        if has_missing:
            centred = Z - mean
        impute(centred, precision)  # Always, so that the first missing value has nothing to compile.
        if has_missing:
            filled = centred + mean
    return mean, precision, centred


def _invert_covariances(centred: Floats32, width: int) -> Floats32:
    n_rows, n_fields = centred.shape
    precision = np.zeros((n_fields, width), np.float32)
    for first in range(0, n_fields, width):
        group = centred[:, first : first + width].astype(np.float64)
        covariance = group.T @ group / n_rows + _RIDGE * np.eye(group.shape[1])
        precision[first : first + width, : group.shape[1]] = np.linalg.inv(covariance)
    return precision


def find_residuals(centred: Floats32, precision: Floats32) -> Floats32:
    """(n_fields, n_rows): how far each value lies from what the others predict, times its own precision."""
    n_fields, width = precision.shape
    groups = (slice(first, first + width) for first in range(0, n_fields, width))
    return np.vstack([precision[group, : n_fields - group.start] @ centred[:, group].T for group in groups])


def own_precisions(precision: Floats32) -> Floats32:
    """(n_fields,): the diagonal."""
    fields = np.arange(len(precision))
    own: Floats32 = precision[fields, fields % precision.shape[1]]
    return own


def find_inflations(centred: Floats32, precision: Floats32) -> Floats32:
    """(n_fields,): each field's variance over that of its residual, which is 1 if the others say nothing of it."""
    variances = np.einsum("ij,ij->j", centred, centred) / len(centred)
    inflations: Floats32 = (variances + _RIDGE) * own_precisions(precision)
    return inflations


@inline
def impute_row(centred: Floats32, precision: Floats32, missing: NDArray[np.intp]) -> None:
    """Gauss-Seidel sweeps, of which the first is exact if one value is missing."""
    n_missing = 0
    width = precision.shape[1]
    for field in range(len(centred)):
        if math.isnan(centred[field]):
            centred[field] = 0
            missing[n_missing] = field
            n_missing += 1
    n_sweeps = _IMPUTING_SWEEPS if n_missing > 1 else n_missing
    for _ in range(n_sweeps):
        for field in missing[:n_missing]:
            first = field - field % width
            residual = np.float32(0)
            for other, value in enumerate(centred[first : first + width]):
                residual += precision[field, other] * value
            centred[field] -= residual / precision[field, field - first]


@kernel
def impute(centred: Floats32, precision: Floats32) -> None:
    missing = np.empty(len(precision), np.intp)
    for row in range(len(centred)):
        impute_row(centred[row], precision, missing)
