"""How far a number is from its entity's usual.

Amounts and sizes vary by factors, so their logarithms are compared, and units do not matter. Whether a number is
positive is judged apart, which covers refunds and yes-or-no fields. An entity with few values borrows from the rest.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from streamforest.jit import inline

_MEMORY = 64  # Values.
_POPULATION_MEMORY = 4_096
_YOUNG_VALUES = 16  # Only an entity's first teach the population, so that a busy one does not speak for all.
_LEAST_POPULATION = 32  # Values, to judge by.
_PRIOR_VALUES = 16.0  # The population's spread, and its share of positive values, count as so many of the entity's own.
_LEAST_VARIANCE = 0.02**2  # A move of a few percent is no news here. The model still sees it.
_LEAST_BETWEEN_SHARE = 1 / 16  # Entities that seem all alike may differ by this share of their own variance.
_LEARNT_DEVIATIONS = 3.0  # A value that is further out is learnt as if it were there.
_UNCLIPPED_VALUES = 2  # An entity's first are learnt as they are, since it may well be unlike the rest.
_MOST_TAUGHT_SQUARE = 25.0  # A factor of 150. One wild value among a job's first must not spoil all that follow.
_ROUNDING_DEVIATION = 0.29  # Of an error that is spread evenly over one step.
_RUN_DEVIATIONS = 2.5  # Values in a row that are this far out, on one side, add up.
_RUN_STEP = 0.25
_MOST_RUN_STEPS = 127

NUMBER = np.dtype(
    [
        ("mean", "f4"),  # Of the logarithms of the sizes, as is the next.
        ("variance", "f4"),
        ("nonpositive", "f4"),  # The share of its values.
        ("run", "i1"),  # How far out its latest values are together, if they are far. In steps of a deviation.
        ("n_sizes", "u1"),
        ("n_signs", "u1"),
    ]
)
POPULATION_NUMBER = np.dtype(
    [
        ("n_sizes", "f8"),
        ("mean", "f8"),
        ("variance", "f8"),  # Of all values,
        ("n_within", "f8"),
        ("within", "f8"),  # and of one entity's.
        ("n_signs", "f8"),
        ("nonpositive", "f8"),
    ]
)


class Expected(NamedTuple):
    """Of the logarithm of the next value's size. The deviation is NaN while there is nothing to go by."""

    mean: float
    deviation: float


@inline
def expect_size(number: Any, population: Any) -> Expected:
    """The posterior of a normal model whose prior is the population."""
    if population.n_within < _LEAST_POPULATION:
        return Expected(0.0, math.nan)
    within = max(population.within, _LEAST_VARIANCE)
    prior_values = within / max(population.variance - within, _LEAST_BETWEEN_SHARE * within)
    n_values = number.n_sizes + prior_values
    mean = (number.n_sizes * number.mean + prior_values * population.mean) / n_values
    n_own = max(number.n_sizes - 1.0, 0.0)
    variance = (n_own * number.variance + _PRIOR_VALUES * within) / (n_own + _PRIOR_VALUES)
    return Expected(mean, math.sqrt(max(variance, _LEAST_VARIANCE) * (1 + 1 / n_values)))


@inline
def allow_for_rounding(expected: Expected) -> Expected:
    """For a whole number. A count that has always been 1 is not far out at 2."""
    rounding = _ROUNDING_DEVIATION * math.exp(-max(expected.mean, 0.0))
    return Expected(expected.mean, math.hypot(expected.deviation, rounding))


@inline
def extend_run(number: Any, deviations: float) -> float:
    """Gives how many deviations out a value is, together with the far ones just before it."""
    if not abs(deviations) >= _RUN_DEVIATIONS:
        number.run = 0
        return deviations
    if number.run * deviations > 0:
        deviations = math.copysign(math.hypot(number.run * _RUN_STEP, deviations), deviations)
    number.run = int(min(max(deviations / _RUN_STEP, -_MOST_RUN_STEPS), _MOST_RUN_STEPS))
    return deviations


@inline
def expect_nonpositive(number: Any, population: Any) -> float:
    """The chance that the next value is zero or negative."""
    everyone = (population.n_signs * population.nonpositive + 1) / (population.n_signs + 2)
    return float((number.n_signs * number.nonpositive + _PRIOR_VALUES * everyone) / (number.n_signs + _PRIOR_VALUES))


@inline
def learn_sign(number: Any, population: Any, is_nonpositive: bool) -> None:
    if number.n_signs < _YOUNG_VALUES:
        population.n_signs = min(population.n_signs + 1, _POPULATION_MEMORY)
        population.nonpositive += (is_nonpositive - population.nonpositive) / population.n_signs
    number.n_signs = min(number.n_signs + 1, _MEMORY)
    number.nonpositive += (is_nonpositive - number.nonpositive) / number.n_signs


@inline
def learn_size(number: Any, population: Any, size: float, expected: Expected, is_trusted: bool) -> None:
    """`size` is a logarithm. Unless it `is_trusted`, a far one counts only within limits."""
    if number.n_sizes < _YOUNG_VALUES:
        _learn_from_peer(population, number, _clip(size, expected))
    if number.n_sizes >= _UNCLIPPED_VALUES and not is_trusted:
        size = _clip(size, expected)
    if number.n_sizes > 0:
        number.variance += (_find_square(number, size) - number.variance) / number.n_sizes
    number.n_sizes = min(number.n_sizes + 1, _MEMORY)
    number.mean += (size - number.mean) / number.n_sizes


@inline
def _learn_from_peer(population: Any, number: Any, size: float) -> None:
    population.n_sizes = min(population.n_sizes + 1, _POPULATION_MEMORY)
    gap = size - population.mean
    population.mean += gap / population.n_sizes
    population.variance += (gap * (size - population.mean) - population.variance) / population.n_sizes
    if number.n_sizes > 0:
        square = min(_find_square(number, size), _MOST_TAUGHT_SQUARE)
        population.n_within = min(population.n_within + 1, _POPULATION_MEMORY)
        population.within += (square - population.within) / population.n_within


@inline
def _find_square(number: Any, size: float) -> float:
    """What one more value says of the entity's variance, given that its mean is uncertain too."""
    return float((size - number.mean) ** 2 * number.n_sizes / (number.n_sizes + 1))


@inline
def _clip(size: float, expected: Expected) -> float:
    if math.isnan(expected.deviation):
        return size
    reach = _LEARNT_DEVIATIONS * expected.deviation
    return min(max(size, expected.mean - reach), expected.mean + reach)
