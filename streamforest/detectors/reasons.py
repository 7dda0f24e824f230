"""Which fields make a row unusual, and what they usually are."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamforest.detectors.distances import Singles, impute_row
from streamforest.detectors.joint import JointModel
from streamforest.detectors.scales import Floats
from streamforest.jit import inline, kernel

MOST_REASONS = 3
NO_FIELD = -1
_NOTABLE = 24.0  # The weight of a field that lies about 3.5 scales out. Only the first reason may weigh less.
_LARGEST = np.finfo(np.float64).max


class Reasons(NamedTuple):
    """Each array is (n_rows, MOST_REASONS), with the weightiest reason first."""

    fields: NDArray[np.intp]  # NO_FIELD past a row's last reason.
    values: Floats
    typical: Floats

    @classmethod
    def find(cls, model: JointModel, X: Floats) -> "Reasons":
        """X is C-ordered."""
        scales, distances = model.scales, model.distances
        events, Z = scales.find_events(X), scales.standardise(X)[0]
        fields, expected = np.full((len(X), MOST_REASONS), NO_FIELD), np.zeros((len(X), MOST_REASONS))
        neighbours = np.ascontiguousarray(distances.neighbours.T)
        _choose(Z, events, *scales.standard_range(), neighbours, distances.mean, distances.precision, fields, expected)
        typical = scales.typical[fields] + expected * scales.scale[fields]
        return cls(fields, np.take_along_axis(X, fields, axis=1), typical)

    def describe(self, names: Sequence[str]) -> list[list[dict[str, Any]]]:
        """For JSON, a missing value is None, and an infinite one the largest number."""
        given = self.fields != NO_FIELD
        numbers = np.clip([self.values[given], self.typical[given]], -_LARGEST, _LARGEST)
        nullable = numbers.astype(object)
        nullable[np.isnan(numbers)] = None
        columns = zip(self.fields[given].tolist(), *nullable.tolist(), strict=True)
        reasons = [{"field": names[field], "value": value, "typical": typical} for field, value, typical in columns]
        ends = given.sum(axis=1).cumsum().tolist()
        return [reasons[start:end] for start, end in zip([0, *ends], ends, strict=False)]


@kernel
def _choose(
    Z: Singles,
    events: Floats,
    low: Floats,
    high: Floats,
    neighbours: Singles,
    mean: Singles,
    precision: Singles,
    fields: NDArray[np.intp],
    expected: Floats,
) -> None:
    """Rare events come first. Then a field weighs by its parts of the Mahalanobis and the nearest distance."""
    n_fields = Z.shape[1]
    residuals, squares = np.empty(n_fields, np.float32), np.empty(neighbours.shape[1], np.float32)
    z, missing = np.empty(n_fields, np.float32), np.empty(n_fields, np.intp)
    for row in range(len(Z)):
        known, chosen, is_stale, nearest = Z[row], fields[row], True, 0
        for place in range(MOST_REASONS):
            rarest = np.argmax(events[row])
            if events[row, rarest] > 0:
                chosen[place], events[row, rarest] = rarest, -math.inf
                continue
            if is_stale:
                for field in range(n_fields):
                    z[field] = known[field]
                impute_row(z, mean, precision, missing)
                nearest, is_stale = _compare(z, neighbours, mean, precision, residuals, squares), False
            best, heaviest = NO_FIELD, _NOTABLE if place else 1e-6
            for field in range(n_fields):
                weight = residuals[field] ** 2 / precision[field, field] + (z[field] - neighbours[field, nearest]) ** 2
                if weight > heaviest and not math.isnan(known[field]) and field != chosen[0] and field != chosen[1]:
                    best, heaviest = field, weight
            if best == NO_FIELD:
                break
            chosen[place] = best
            if low[best] <= z[best] <= high[best]:
                # The value is ordinary in itself, so what is typical is what goes with the other fields.
                gap, nearest_gap = residuals[best] / precision[best, best], z[best] - neighbours[best, nearest]
                is_linear = 4 * gap * residuals[best] >= nearest_gap**2
                expected[row, place] = min(max(z[best] - (gap if is_linear else nearest_gap), low[best]), high[best])
            else:  # Set it aside, or all the fields that usually follow it would look wrong too.
                known[best], is_stale = math.nan, True


@inline
def _compare(
    z: Singles, neighbours: Singles, mean: Singles, precision: Singles, residuals: Singles, squares: Singles
) -> int:
    """Fills `residuals`, and gives the nearest of `neighbours`, which is (n_fields, n_neighbours)."""
    residuals[:] = 0
    squares[:] = 0
    for field in range(len(z)):
        value, centred = z[field], z[field] - mean[field]
        for other in range(len(z)):
            residuals[other] += precision[field, other] * centred
        for index in range(len(squares)):
            squares[index] += (value - neighbours[field, index]) ** 2
    nearest, least = 0, math.inf
    for index in range(len(squares)):
        if squares[index] < least:
            nearest, least = index, squares[index]
    return nearest
