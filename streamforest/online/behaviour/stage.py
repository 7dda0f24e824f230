"""The stage that adds up each event's surprises, and learns its entity's habits from those that are not suspect."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamforest.jit import inline, kernel_in_place
from streamforest.job import Job
from streamforest.online.behaviour.bursts import (
    POPULATION_RHYTHM,
    RHYTHM,
    adopt_long_burst,
    expect_gap,
    extend_burst,
    learn_gap,
    starts_visit,
    take_gap,
    weigh_entity,
)
from streamforest.online.behaviour.categories import (
    CATEGORY,
    POPULATION_CATEGORY,
    find_code,
    is_new,
    learn_code,
    make_code,
    measure_overall_rarity,
    measure_surprise,
)
from streamforest.online.behaviour.findings import BURST, FAR, NEW, ODDITY, RARE
from streamforest.online.behaviour.numbers import (
    NUMBER,
    POPULATION_NUMBER,
    Expected,
    expect_nonpositive,
    expect_size,
    extend_run,
    learn_sign,
    learn_size,
)
from streamforest.online.behaviour.tails import TAIL, count_statistic, measure_rarity
from streamforest.online.features.harmless import find_harmless_moves
from streamforest.online.rows import Bools, Indices
from streamforest.online.stage import Part, Stage, Table
from streamforest.online.step import Step
from streamforest.online.verdicts.book import ACCEPTED
from streamforest.records.layout import Layout
from streamforest.trees.tables import LARGEST_FLOAT, Floats

_SUSPECT = 4.0  # An event with this score teaches nothing, and nor does the rest of its visit.
_UNLEARNT_BURST = 2.0  # From this surprise on, or a long burst would become the usual pace before it was suspect.
_ORDINARY = 0.9  # Of each surprise, this much is not added, so that many ordinary fields do not drown one that is not.
_SURPRISE_PER_DEVIATION = 1.5  # At the most. A normal distribution has that at 7 deviations.
_TEMPERED_SURPRISE = 4.5  # Past this a number's grows slowly, since its far tail may be heavier than its near one.

# Rarer things are extrapolated: a burst or a number that under this share of the events reach,
_LEAST_TERM_SHARE = 1 / 300
# and a sum that under this share do.
_LEAST_SUM_SHARE = 1 / 1_000
# In the sums that are counted, no burst or number is more surprising than this. So one kind of attack cannot raise the
# bar for another.
_MOST_COUNTED = 3.0
_SUSPECT_WEIGHT = 0.5  # Of a suspect event, in all counts. So what is suspect but common is soon no longer so.
_FOLLOWING_WEIGHT = 0.05  # Of the rest of its visit.
# All such weights come out of an allowance, so that no attack is so long or so wide that it becomes usual at once.
_ALLOWANCE_PER_EVENT = 1 / 500
_MOST_ALLOWANCE = 4.0
_SETTLING_ROWS = 512  # Events, before sums are counted,
_LEAST_SUMS = 512  # and sums, before they are judged.

# Suspect events are learnt once they have come in about four visits, with few others between.
_STRIKES_PER_VISIT = 8
_HABIT_STRIKES = 28
_RETURNING_STRIKES = 12  # Their categories are learnt in the second, or a traveller would be flagged for days.
_MOST_STRIKES = 40
_HABITUAL_SURPRISE = 1.5  # Of a burst as large as those that have become the entity's habit.
_HABIT_KEEP = 1 - 1 / 64  # For each visit without such a burst.

CONDUCT = np.dtype(
    [
        ("habit", "f4"),  # The surprise of its largest recent burst that was learnt though suspect.
        ("strikes", "u1"),
        ("is_suspect", "?"),  # Whether its latest visit is,
        ("has_burst", "?"),  # and whether that has had a burst of its habit.
    ]
)
TOTALS = np.dtype([("n_events", "i8"), ("allowance", "f8")])
_SUMS, _BURSTS, _FIRST_NUMBER = range(3)  # Places in `tails`. Each number has one for either side.


class _Own(NamedTuple):
    """By slot, and then by field."""

    conducts: NDArray[Any]
    rhythms: NDArray[Any]
    numbers: NDArray[Any]
    categories: NDArray[Any]


class _Population(NamedTuple):
    rhythm: NDArray[Any]  # (1,)
    numbers: NDArray[Any]
    categories: NDArray[Any]
    tails: NDArray[Any]
    totals: NDArray[Any]  # (1,)


_POPULATION_TYPES = POPULATION_RHYTHM, POPULATION_NUMBER, POPULATION_CATEGORY, TAIL, TOTALS


class _Settings(NamedTuple):
    numbers: Indices  # Columns, as are the next.
    categories: Indices
    least_harmless: Floats  # By column, as is the next.
    most_harmless: Floats


class _Rows(NamedTuple):
    has_times: bool
    slots: Indices
    times: Floats
    is_steady: Bools
    is_event: Bools
    is_muted: Bools
    answers: NDArray[np.int8]
    judged: Floats


class _Found(NamedTuple):
    behaviour_scores: Floats
    is_in_burst: Bools
    bursts: NDArray[Any]
    oddities: NDArray[Any]


class Behaviour(Stage):
    """An entity that may yet prove to be a series is followed too, but not judged."""

    name = "behaviour"

    def __init__(self, job: Job) -> None:
        super().__init__()
        self._is_used = job.has_entities and not job.every
        layout = Layout.of(job)
        numbers = layout.find("number", "counter", "vector")
        categories = layout.find("category")
        self._settings = _Settings(numbers, categories, *find_harmless_moves(job))
        if not self._is_used:
            return
        self.by_entity["conducts"] = Table(CONDUCT)
        self.by_entity["rhythms"] = Table(RHYTHM)
        self.by_entity["numbers"] = Table(NUMBER, (len(numbers),))
        self.by_entity["categories"] = Table(CATEGORY, (len(categories),))
        sizes = 1, len(numbers), len(categories), _FIRST_NUMBER + 2 * len(numbers), 1
        for name, dtype, size in zip(_Population._fields, _POPULATION_TYPES, sizes, strict=True):
            self.shared[f"population_{name}"] = np.zeros(size, dtype).view(np.uint8)

    def process(self, step: Step) -> None:
        step.behaviour_scores = np.full(len(step), np.nan)
        step.is_in_burst = np.zeros(len(step), np.bool_)
        step.bursts = np.empty(len(step), BURST)
        step.oddities = np.empty(step.judged.shape, ODDITY)
        if not self._is_used or step.is_steady.all():
            return
        own = _Own(**{name: table.array for name, table in self.by_entity.items()})
        rows = _Rows(step.rows.has_times, *(getattr(step, name) for name in _Rows._fields[1:]))
        found = _Found(*(getattr(step, name) for name in _Found._fields))
        _follow(own, _view_population(self.shared), self._settings, rows, found)

    def merge_shared(self, part: Part) -> None:
        if self._is_used and _count_events(part) > 2 * _count_events(self.shared):
            self.restore_shared(part)


def _count_events(arrays: Part) -> int:
    return int(_view_population(arrays).totals["n_events"][0])


def _view_population(arrays: Part) -> _Population:
    stored = (arrays[f"population_{name}"] for name in _Population._fields)
    return _Population(*(array.view(dtype) for array, dtype in zip(stored, _POPULATION_TYPES, strict=True)))


@kernel_in_place
def _follow(own: _Own, population: _Population, settings: _Settings, rows: _Rows, found: _Found) -> None:
    for row in range(len(rows.slots)):
        if rows.is_steady[row]:
            continue
        conduct = own.conducts[rows.slots[row]]
        burst = found.bursts[row]
        _judge_pace(own, population, rows, row, burst)
        _judge_numbers(own, population, settings, rows, row, found.oddities[row])
        _judge_categories(own, population, settings, rows, row, found.oddities[row])

        sums = population.tails[_SUMS]
        score = math.nan
        if rows.is_event[row] and sums.n_rows >= _LEAST_SUMS:
            score = measure_rarity(sums, _add_up(burst, found.oddities[row], math.inf), 1.0)
        found.behaviour_scores[row] = score
        if rows.is_muted[row]:
            continue

        is_suspect = score >= _SUSPECT
        if rows.is_event[row]:
            weight = _take_weight(population.totals[0], conduct, is_suspect)
            _count(population, settings, burst, found.oddities[row], weight)
        _note_conduct(conduct, is_suspect, rows.answers[row] == ACCEPTED)
        is_habit = conduct.strikes >= _HABIT_STRIKES
        if is_habit or not conduct.is_suspect:
            _learn_numbers(own, population, settings, rows, row, burst, found.oddities[row], is_habit)
        if conduct.strikes >= _RETURNING_STRIKES or not conduct.is_suspect:
            _learn_categories(own, population, settings, rows, row)
        if is_habit and conduct.is_suspect:
            conduct.habit = max(conduct.habit, burst.full_surprise)
        found.is_in_burst[row] = is_suspect and burst.surprise >= _SUSPECT
        if burst.surprise >= _UNLEARNT_BURST:
            adopt_long_burst(own.rhythms[rows.slots[row]])


@inline
def _judge_pace(own: _Own, population: _Population, rows: _Rows, row: int, burst: Any) -> None:
    slot = rows.slots[row]
    rhythm = own.rhythms[slot]
    burst.gap = take_gap(rhythm, rows.times[row]) if rows.has_times else math.nan
    burst.usual_gap = expect_gap(rhythm, population.rhythm[0])
    if starts_visit(burst.gap, burst.usual_gap):
        _start_visit(own.conducts[slot], own.categories[slot])
    burst.evidence = 0.0 if math.isnan(burst.gap) else extend_burst(rhythm, burst.gap, burst.usual_gap)
    burst.n_records = rhythm.burst_gaps + 1
    burst.seconds = rhythm.burst_seconds
    burst.surprise = measure_rarity(population.tails[_BURSTS], burst.evidence, 1.0)
    burst.full_surprise = burst.surprise
    if own.conducts[slot].habit > _HABITUAL_SURPRISE:
        burst.surprise *= _HABITUAL_SURPRISE / own.conducts[slot].habit
        own.conducts[slot].has_burst |= burst.surprise >= _HABITUAL_SURPRISE / 2


@inline
def _start_visit(conduct: Any, categories: NDArray[Any]) -> None:
    if conduct.strikes > 0 and not conduct.is_suspect:
        conduct.strikes -= 1
    conduct.is_suspect = False
    if not conduct.has_burst:
        conduct.habit *= _HABIT_KEEP
    conduct.has_burst = False
    for category in categories:
        category.is_fresh = False


@inline
def _judge_numbers(
    own: _Own, population: _Population, settings: _Settings, rows: _Rows, row: int, oddities: NDArray[Any]
) -> None:
    for field, column in enumerate(settings.numbers):
        value = rows.judged[row, column]
        oddity = oddities[column]
        oddity.surprise = 0.0
        oddity.deviations = math.nan
        if math.isnan(value):
            continue
        number = own.numbers[rows.slots[row], field]
        expected = expect_size(number, population.numbers[field])
        oddity.mean = expected.mean
        oddity.deviation = expected.deviation
        oddity.kind = FAR
        if value != 0:
            oddity.size = math.log(min(abs(value), LARGEST_FLOAT))
            oddity.deviations = extend_run(number, (oddity.size - expected.mean) / expected.deviation)
            tail = population.tails[_find_tail(field, oddity)]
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
def _temper(surprise: float) -> float:
    excess = surprise - _TEMPERED_SURPRISE
    return _TEMPERED_SURPRISE + math.log1p(excess) if excess > 0 else surprise


@inline
def _find_typical(oddity: Any, value: float) -> float:
    if oddity.kind == FAR:
        return math.copysign(math.exp(oddity.mean), value)
    return 0.0 if value > 0 else math.exp(oddity.mean)


@inline
def _find_tail(field: int, oddity: Any) -> int:
    return _FIRST_NUMBER + 2 * field + int(oddity.deviations > 0)


@inline
def _judge_categories(
    own: _Own, population: _Population, settings: _Settings, rows: _Rows, row: int, oddities: NDArray[Any]
) -> None:
    for field, column in enumerate(settings.categories):
        oddity = oddities[column]
        oddity.surprise = 0.0
        if math.isnan(rows.judged[row, column]):
            continue
        category = own.categories[rows.slots[row], field]
        code = make_code(rows.judged[row, column])
        place = find_code(category, code)
        oddity.surprise = measure_surprise(category, population.categories[field], place)
        if is_new(category, place):
            oddity.surprise += measure_overall_rarity(population.categories[field], code)
        oddity.kind = NEW if is_new(category, place) and not category.has_forgotten else RARE


@inline
def _add_up(burst: Any, oddities: NDArray[Any], most: float) -> float:
    """`most` bounds each surprise that may have been extrapolated."""
    total = max(min(burst.surprise, most) - _ORDINARY, 0.0)
    for oddity in oddities:
        surprise = min(oddity.surprise, most) if oddity.kind == FAR else oddity.surprise
        total += max(surprise - _ORDINARY, 0.0)
    return float(total)


@inline
def _take_weight(totals: Any, conduct: Any, is_suspect: bool) -> float:
    totals.n_events += 1
    totals.allowance = min(totals.allowance + _ALLOWANCE_PER_EVENT, _MOST_ALLOWANCE)
    if not (is_suspect or conduct.is_suspect):
        return 1.0
    weight = min(_FOLLOWING_WEIGHT if conduct.is_suspect else _SUSPECT_WEIGHT, totals.allowance)
    totals.allowance -= weight
    return float(weight)


@inline
def _count(population: _Population, settings: _Settings, burst: Any, oddities: NDArray[Any], weight: float) -> None:
    is_habitual = burst.surprise < burst.full_surprise
    burst_weight = 0.0 if is_habitual else weight * weigh_entity(burst.usual_gap, population.rhythm[0])
    count_statistic(population.tails[_BURSTS], burst.evidence, burst_weight, _LEAST_TERM_SHARE)
    for field, column in enumerate(settings.numbers):
        oddity = oddities[column]
        if not math.isnan(oddity.deviations):
            tail = population.tails[_find_tail(field, oddity)]
            count_statistic(tail, abs(oddity.deviations), weight, _LEAST_TERM_SHARE)
    if population.totals[0].n_events > _SETTLING_ROWS:
        count_statistic(population.tails[_SUMS], _add_up(burst, oddities, _MOST_COUNTED), weight, _LEAST_SUM_SHARE)


@inline
def _note_conduct(conduct: Any, is_suspect: bool, is_accepted: bool) -> None:
    if is_accepted:
        conduct.strikes = _MOST_STRIKES
    if is_suspect and not conduct.is_suspect:
        conduct.is_suspect = True
        conduct.strikes = min(conduct.strikes + _STRIKES_PER_VISIT, _MOST_STRIKES)


@inline
def _learn_numbers(
    own: _Own,
    population: _Population,
    settings: _Settings,
    rows: _Rows,
    row: int,
    burst: Any,
    oddities: NDArray[Any],
    is_habit: bool,
) -> None:
    slot = rows.slots[row]
    if not math.isnan(burst.gap) and (is_habit or burst.surprise < _UNLEARNT_BURST):
        learn_gap(own.rhythms[slot], population.rhythm[0], burst.gap, burst.usual_gap)
    for field, column in enumerate(settings.numbers):
        value = rows.judged[row, column]
        if math.isfinite(value):
            learn_sign(own.numbers[slot, field], population.numbers[field], value <= 0)
        if math.isfinite(value) and value != 0:
            oddity = oddities[column]
            expected = Expected(oddity.mean, oddity.deviation)
            learn_size(own.numbers[slot, field], population.numbers[field], oddity.size, expected, is_habit)


@inline
def _learn_categories(own: _Own, population: _Population, settings: _Settings, rows: _Rows, row: int) -> None:
    slot = rows.slots[row]
    for field, column in enumerate(settings.categories):
        if not math.isnan(rows.judged[row, column]):
            category = own.categories[slot, field]
            code = make_code(rows.judged[row, column])
            learn_code(category, population.categories[field], code, find_code(category, code))
