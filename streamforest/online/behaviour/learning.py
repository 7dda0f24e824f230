"""What one event teaches of its entity, and of how rare its surprises are."""

import math
from typing import Any

from numpy.typing import NDArray

from streamforest.jit import inline
from streamforest.online.behaviour.bursts import learn_gap, weigh_entity
from streamforest.online.behaviour.categories import find_code, learn_code, make_code
from streamforest.online.behaviour.inputs import BURSTS, SUMS, Event, Own, Population, Settings, find_tail
from streamforest.online.behaviour.judging import add_up
from streamforest.online.behaviour.numbers import Expected, learn_sign, learn_size
from streamforest.online.behaviour.tails import count_statistic

UNLEARNT_BURST = 2.0  # From this surprise on, or a long burst would become the usual pace before it was suspect.

# Rarer things are extrapolated: a burst or a number that under this share of the events reach,
_LEAST_TERM_SHARE = 1 / 300
# and a sum that under this share do.
_LEAST_SUM_SHARE = 1 / 1_000
# In the sums that are counted, no burst or number is more surprising than this. So one kind of attack cannot raise the
# threshold for another.
_MOST_COUNTED = 3.0
_SUSPECT_WEIGHT = 0.5  # Of a suspect event, in all counts. So what is suspect but common is soon no longer so.
_FOLLOWING_WEIGHT = 0.05  # Of the rest of its visit.
# All such weights come out of an allowance, so that no attack is so long or so wide that it becomes usual at once.
_ALLOWANCE_PER_EVENT = 1 / 500
_MOST_ALLOWANCE = 4.0
_SETTLING_ROWS = 512  # Events, before their sums are counted.


@inline
def take_weight(totals: Any, conduct: Any, is_suspect: bool) -> float:
    totals.n_events += 1
    totals.allowance = min(totals.allowance + _ALLOWANCE_PER_EVENT, _MOST_ALLOWANCE)
    if not (is_suspect or conduct.is_suspect):
        return 1.0
    weight = min(_FOLLOWING_WEIGHT if conduct.is_suspect else _SUSPECT_WEIGHT, totals.allowance)
    totals.allowance -= weight
    return float(weight)


@inline
def count_event(population: Population, settings: Settings, burst: Any, oddities: NDArray[Any], weight: float) -> None:
    is_habitual = burst.surprise < burst.full_surprise
    burst_weight = 0.0 if is_habitual else weight * weigh_entity(burst.usual_gap, population.rhythm[0])
    count_statistic(population.tails[BURSTS], burst.evidence, burst_weight, _LEAST_TERM_SHARE)
    for field, column in enumerate(settings.numbers):
        oddity = oddities[column]
        if not math.isnan(oddity.deviations):
            tail = population.tails[find_tail(field, oddity)]
            count_statistic(tail, abs(oddity.deviations), weight, _LEAST_TERM_SHARE)
    if population.totals[0].n_events > _SETTLING_ROWS:
        count_statistic(population.tails[SUMS], add_up(burst, oddities, _MOST_COUNTED), weight, _LEAST_SUM_SHARE)


@inline
def learn_numbers(own: Own, population: Population, settings: Settings, event: Event, is_habit: bool) -> None:
    slot = event.slot
    burst = event.burst
    if not math.isnan(burst.gap) and (is_habit or burst.surprise < UNLEARNT_BURST):
        learn_gap(own.rhythms[slot], population.rhythm[0], burst.gap, burst.usual_gap)
    for field, column in enumerate(settings.numbers):
        value = event.values[column]
        if math.isfinite(value):
            learn_sign(own.numbers[slot, field], population.numbers[field], value <= 0)
        if math.isfinite(value) and value != 0:
            oddity = event.oddities[column]
            expected = Expected(oddity.mean, oddity.deviation)
            learn_size(own.numbers[slot, field], population.numbers[field], oddity.size, expected, is_habit)


@inline
def learn_categories(own: Own, population: Population, settings: Settings, event: Event) -> None:
    slot = event.slot
    for field, column in enumerate(settings.categories):
        if not math.isnan(event.values[column]):
            category = own.categories[slot, field]
            code = make_code(event.values[column])
            learn_code(category, population.categories[field], code, find_code(category, code))
