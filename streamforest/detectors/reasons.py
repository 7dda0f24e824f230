"""Which fields make a row unusual, and what they usually are."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamforest.detectors.distances import Distances
from streamforest.detectors.neighbours import N_NEIGHBOURS
from streamforest.detectors.precision import impute_row, own_precisions
from streamforest.detectors.scales import Mask, Scales, event_surprise, standardise
from streamforest.detectors.simd import SIMD_WIDTH, Floats32, fill, load, multiply_add, store
from streamforest.jit import as_int, inline, kernel
from streamforest.trees.tables import LARGEST_FLOAT, Floats
from streamforest.trees.vector_math import Vector, subtract

MOST_REASONS = 3
NO_FIELD = -1
_LEAST_FIRST_WEIGHT = 1e-6  # Less is rounding.
_LEAST_FURTHER_WEIGHT = 24.0  # That of a field which lies about 3.5 scales out.
# A linear prediction is steadier than one neighbour, so it gives the typical value unless the neighbour finds the
# field over twice as far out. This compares squares.
_LINEAR_PREFERENCE = 4
_INDEX_BITS = N_NEIGHBOURS - 1


class Reasons(NamedTuple):
    """Each array is (n_rows, MOST_REASONS), with the weightiest reason first."""

    fields: NDArray[np.intp]  # NO_FIELD past a row's last reason.
    values: Floats
    typical: Floats

    @classmethod
    def find(cls, scales: Scales, distances: Distances, X: Floats, is_unknown: Mask) -> "Reasons":
        """X is C-ordered."""
        order = distances.order
        Z, surprises = standardise(scales.table, X, is_unknown)
        centred = Z.take(order, axis=1) - distances.mean
        ranges = scales.standard_range.astype(np.float32).take(order, axis=1) - distances.mean  # Rounded as Z is.
        chosen = np.full((len(X), MOST_REASONS), NO_FIELD)
        expected = np.full((len(X), MOST_REASONS), np.nan)
        _choose_fields(
            X,
            is_unknown,
            centred,
            surprises,
            scales.table,
            order,
            ranges,
            distances.neighbours_by_field,
            distances.precision,
            own_precisions(distances.precision),
            chosen,
            expected,
        )
        fields = np.append(order.astype(np.intp), NO_FIELD)[chosen]
        values = X[np.arange(len(X))[:, None], fields]
        scales_from_median = np.where(np.isnan(expected), 0, expected + distances.mean[chosen])
        typical = scales.typical[fields] + scales_from_median * scales.scale[fields]
        return cls(fields, values, typical)

    def describe(self, names: Sequence[str]) -> list[list[dict[str, Any]]]:
        """For JSON, a missing value is None, and an infinite one the largest number."""
        given = self.fields != NO_FIELD
        numbers = np.array([self.values[given], self.typical[given]])
        if not np.isfinite(numbers).all():
            numbers = np.where(np.isnan(numbers), np.array(None), numbers.clip(-LARGEST_FLOAT, LARGEST_FLOAT))
        columns = zip(self.fields[given].tolist(), *numbers.tolist(), strict=True)
        reasons = [{"field": names[field], "value": value, "typical": typical} for field, value, typical in columns]
        ends = given.sum(axis=1).cumsum().tolist()
        return [reasons[start:end] for start, end in pairwise([0, *ends])]


@kernel
def _choose_fields(
    X: Floats,
    is_unknown: Mask,
    centred: Floats32,
    surprises: Floats,
    scales: Floats,
    order: NDArray[np.uint32],
    ranges: Floats32,
    neighbours: Floats32,
    precision: Floats32,
    own: Floats32,
    chosen: NDArray[np.intp],
    expected: Floats,
) -> None:
    """Fills `chosen` with rare events, then the heaviest fields; and `expected`, where the median is not typical.

    All but X, `is_unknown` and `scales` have the fields in `order`, less their mean.
    """
    n_fields = len(order)
    z = np.empty(n_fields, np.float32)  # The row, with its missing values imputed.
    residuals = np.empty(n_fields, np.float32)
    events = np.empty(n_fields)
    missing = np.empty(n_fields, np.intp)
    squares = np.empty(neighbours.shape[1], np.float32)
    for row in range(len(centred)):
        n_events = 0
        if surprises[row] > 0:
            for field in range(n_fields):
                events[field] = event_surprise(scales, X, is_unknown, row, order[field])
            n_events = _choose_events(events, chosen[row])
        known = centred[row]
        is_stale = True
        nearest = 0
        for place in range(n_events, MOST_REASONS):
            if is_stale:
                for field in range(n_fields):
                    z[field] = known[field]
                impute_row(z, precision, missing)
                _fill_residuals(z, precision, residuals)
                nearest = _find_nearest(z, neighbours, squares)
                is_stale = False
            least_weight = _LEAST_FURTHER_WEIGHT if place else _LEAST_FIRST_WEIGHT
            best = _find_heaviest(known, z, residuals, own, neighbours[:, nearest], chosen[row], least_weight)
            if best == NO_FIELD:
                break
            chosen[row, place] = best
            low = ranges[0, best]
            high = ranges[1, best]
            if low <= z[best] <= high:
                # The value is ordinary in itself, so what is typical is what goes with the other fields.
                predicted = _predict_field(z[best], residuals[best], own[best], neighbours[best, nearest])
                expected[row, place] = min(max(predicted, low), high)
            else:  # Set it aside, or all the fields that usually follow it would look wrong too.
                known[best] = math.nan
                is_stale = True


@inline
def _choose_events(events: Floats, chosen: NDArray[np.intp]) -> int:
    """The rarest first. Gives how many it chose."""
    for place in range(MOST_REASONS):
        rarest = np.argmax(events)
        if not events[rarest] > 0:
            return place
        chosen[place] = rarest
        events[rarest] = -math.inf
    return MOST_REASONS


@inline
def _find_heaviest(
    known: Floats32,
    z: Floats32,
    residuals: Floats32,
    own: Floats32,
    neighbour: Floats32,
    chosen: NDArray[np.intp],
    least_weight: float,
) -> int:
    """A field weighs by its parts of the Mahalanobis and the nearest distance."""
    best = NO_FIELD
    heaviest = least_weight
    for field in range(len(z)):
        weight = residuals[field] ** 2 / own[field] + (z[field] - neighbour[field]) ** 2
        if weight > heaviest and not math.isnan(known[field]) and field != chosen[0] and field != chosen[1]:
            best = field
            heaviest = weight
    return best


@inline
def _predict_field(value: float, residual: float, own_precision: float, neighbours_value: float) -> float:
    linear_gap = residual / own_precision
    neighbour_gap = value - neighbours_value
    is_linear = _LINEAR_PREFERENCE * linear_gap * residual >= neighbour_gap**2
    return value - (linear_gap if is_linear else neighbour_gap)


@inline
def _add_square(others: Vector, value: float, total: Vector) -> Vector:
    gap = subtract(fill(value), others)
    return multiply_add(gap, gap, total)


@inline
def _fill_residuals(z: Floats32, precision: Floats32, residuals: Floats32) -> None:
    residuals[:] = 0
    for first in range(0, len(z), precision.shape[1]):
        group = residuals[first : first + precision.shape[1]]
        for field in range(first, first + len(group)):
            value = z[field]
            weights = precision[field]
            for other in range(len(group)):
                group[other] += weights[other] * value


@inline
def _find_nearest(z: Floats32, neighbours: Floats32, squares: Floats32) -> int:
    """`neighbours` is (n_fields, n_neighbours), and `squares` is room for their squared distances."""
    for part in range(0, len(squares) // SIMD_WIDTH, 2):
        first_total = second_total = fill(0)
        for field in range(len(z)):
            first_total = _add_square(load(neighbours[field], part), z[field], first_total)
            second_total = _add_square(load(neighbours[field], part + 1), z[field], second_total)
        store(squares, part, first_total)
        store(squares, part + 1, second_total)
    # Squares are in the order of their bits. With the index in place of the last few, the search needs no branch.
    bits = squares.view(np.uint32)
    least = np.uint32(0xFFFF_FFFF)
    for index in range(len(squares)):
        least = min(least, np.uint32(bits[index] & ~_INDEX_BITS | index))
    return as_int(least & _INDEX_BITS)
