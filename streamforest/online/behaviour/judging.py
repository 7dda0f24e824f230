"""One event's surprises, and their sum."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamforest.jit import inline
from streamforest.online.behaviour.bursts import expect_gap, extend_burst, starts_visit, take_gap
from streamforest.online.behaviour.categories import (
    find_code,
    is_new,
    make_code,
    measure_overall_rarity,
    measure_surprise,
)
from streamforest.online.behaviour.conduct import allow_for_habit, start_visit
from streamforest.online.behaviour.findings import FAR, NEW, RARE
from streamforest.online.behaviour.inputs import BURSTS, Event, Own, Population, Settings, find_tail
from streamforest.online.behaviour.numbers import allow_for_rounding, expect_nonpositive, expect_size, extend_run
from streamforest.online.behaviour.tails import measure_rarity
from streamforest.trees.tables import LARGEST_FLOAT

_ORDINARY = 0.9  # Of each surprise, this much is not added, so that many ordinary fields do not drown one that is not.
_SURPRISE_PER_DEVIATION = 1.5  # At the most. A normal distribution has that at 7 deviations.
_TEMPERED_SURPRISE = 4.5  # Past this a number's grows slowly, since its far tail may be heavier than its near one.


@inline
def judge_pace(own: Own, population: Population, event: Event) -> None:
    slot = event.slot
    burst = event.burst
    rhythm = own.rhythms[slot]
    burst.gap = math.nan if math.isnan(event.time) else take_gap(rhythm, event.time)
    burst.usual_gap = expect_gap(rhythm, population.rhythm[0])
    if starts_visit(burst.gap, burst.usual_gap):
        start_visit(own.conducts[slot], own.categories[slot])
    burst.evidence = 0.0 if math.isnan(burst.gap) else extend_burst(rhythm, burst.gap, burst.usual_gap)
    burst.n_records = rhythm.burst_gaps + 1
    burst.seconds = rhythm.burst_seconds
    burst.full_surprise = measure_rarity(population.tails[BURSTS], burst.evidence, 1.0)
    burst.surprise = allow_for_habit(own.conducts[slot], burst.full_surprise)


@inline
def judge_numbers(own: Own, population: Population, settings: Settings, event: Event) -> None:
    for field, column in enumerate(settings.numbers):
        value = event.values[column]
        oddity = event.oddities[column]
        oddity.surprise = 0.0
        oddity.deviations = math.nan
        if math.isnan(value):
            continue
        number = own.numbers[event.slot, field]
        expected = expect_size(number, population.numbers[field])
        if value == np.rint(value):
            expected = allow_for_rounding(expected)
        oddity.mean = expected.mean
        oddity.deviation = expected.deviation
        oddity.kind = FAR
        if value != 0:
            oddity.size = math.log(min(abs(value), LARGEST_FLOAT))
            oddity.deviations = extend_run(number, (oddity.size - expected.mean) / expected.deviation)
            tail = population.tails[find_tail(field, oddity)]
            oddity.surprise = _temper(measure_rarity(tail, abs(oddity.deviations), _SURPRISE_PER_DEVIATION))

        oddity.nonpositive = expect_nonpositive(number, population.numbers[field])
        chance_of_sign = oddity.nonpositive if value <= 0 else 1 - oddity.nonpositive
        if chance_of_sign < 1 / 2:
            surprise_of_sign = -math.log10(chance_of_sign)
            oddity.kind = RARE if surprise_of_sign >= oddity.surprise else FAR
            oddity.surprise += surprise_of_sign
        least = settings.least_harmless[column]
        most = settings.most_harmless[column]
        if least < most and least < value - _find_typical(oddity, value) < most:
            oddity.surprise = 0.0


@inline
def judge_categories(own: Own, population: Population, settings: Settings, event: Event) -> None:
    for field, column in enumerate(settings.categories):
        oddity = event.oddities[column]
        oddity.surprise = 0.0
        if math.isnan(event.values[column]):
            continue
        category = own.categories[event.slot, field]
        code = make_code(event.values[column])
        place = find_code(category, code)
        oddity.surprise = measure_surprise(category, population.categories[field], place)
        if is_new(category, place):
            oddity.surprise += measure_overall_rarity(population.categories[field], code)
        oddity.kind = NEW if is_new(category, place) and not category.has_forgotten else RARE


@inline
def add_up(burst: Any, oddities: NDArray[Any], most: float) -> float:
    """`most` bounds each surprise that may have been extrapolated."""
    total = max(min(burst.surprise, most) - _ORDINARY, 0.0)
    for oddity in oddities:
        surprise = min(oddity.surprise, most) if oddity.kind == FAR else oddity.surprise
        total += max(surprise - _ORDINARY, 0.0)
    return float(total)


@inline
def _temper(surprise: float) -> float:
    excess = surprise - _TEMPERED_SURPRISE
    return _TEMPERED_SURPRISE + math.log1p(excess) if excess > 0 else surprise


@inline
def _find_typical(oddity: Any, value: float) -> float:
    if oddity.kind == FAR:
        return math.copysign(math.exp(oddity.mean), value)
    return 0.0 if value > 0 else math.exp(oddity.mean)
