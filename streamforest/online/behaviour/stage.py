"""The stage that adds up each event's surprises, and learns its entity's habits from those that are not suspect."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamforest.jit import kernel_in_place
from streamforest.job import Job
from streamforest.online.behaviour.bursts import RHYTHM, adopt_long_burst
from streamforest.online.behaviour.categories import CATEGORY
from streamforest.online.behaviour.conduct import CONDUCT, HABIT_STRIKES, RETURNING_STRIKES, note_conduct
from streamforest.online.behaviour.findings import BURST, ODDITY
from streamforest.online.behaviour.inputs import (
    FIRST_NUMBER,
    POPULATION_TYPES,
    SUMS,
    Event,
    Own,
    Population,
    Settings,
)
from streamforest.online.behaviour.judging import add_up, judge_categories, judge_numbers, judge_pace
from streamforest.online.behaviour.learning import (
    UNLEARNT_BURST,
    count_event,
    learn_categories,
    learn_numbers,
    take_weight,
)
from streamforest.online.behaviour.numbers import NUMBER
from streamforest.online.behaviour.tails import measure_rarity
from streamforest.online.features.columns import find_numeric_fields
from streamforest.online.features.harmless import find_harmless_moves
from streamforest.online.prefetch import prefetch
from streamforest.online.stage import Part, Stage, Table
from streamforest.online.step import Step, StepTable
from streamforest.online.verdicts.book import ACCEPTED
from streamforest.records.layout import Layout
from streamforest.trees.tables import Floats

_SUSPECT = 4.0  # An event with this score teaches nothing, and nor does the rest of its visit.
_LEAST_SUMS = 512  # That have been counted, before any is judged.


class Behaviour(Stage):
    """An entity that may yet prove to be a series is followed too, but not judged."""

    name = "behaviour"
    is_local = True

    def __init__(self, job: Job) -> None:
        super().__init__()
        self._is_used = job.has_entities and not job.every
        layout = Layout.of(job)
        numbers = find_numeric_fields(job)
        categories = layout.find("category")
        self._settings = Settings(numbers, categories, *find_harmless_moves(job))
        if not self._is_used:
            return
        # In the order of `Own`.
        self.by_entity["conducts"] = Table(CONDUCT)
        self.by_entity["rhythms"] = Table(RHYTHM)
        self.by_entity["numbers"] = Table(NUMBER, (len(numbers),))
        self.by_entity["categories"] = Table(CATEGORY, (len(categories),))
        sizes = 1, len(numbers), len(categories), FIRST_NUMBER + 2 * len(numbers), 1
        for name, dtype, size in zip(Population._fields, POPULATION_TYPES, sizes, strict=True):
            self.shared[f"population_{name}"] = np.zeros(size, dtype).view(np.uint8)

    def process(self, step: Step) -> None:
        step.bursts = np.empty(len(step), BURST)
        step.oddities = np.empty(step.judged.shape, ODDITY)
        if not self._is_used or np.count_nonzero(step.is_steady) == len(step):
            return
        own = tuple(table.array for table in self.by_entity.values())
        population = tuple(_view_population(self.shared))
        found = step.bursts, step.oddities
        _follow(own, population, tuple(self._settings), step.rows.has_times, step.table, step.judged, *found)

    def merge_shared(self, part: Part) -> None:
        if self._is_used and _count_events(part) > 2 * _count_events(self.shared):
            self.restore_shared(part)


def _count_events(arrays: Part) -> int:
    return int(_view_population(arrays).totals["n_events"][0])


def _view_population(arrays: Part) -> Population:
    stored = (arrays[f"population_{name}"] for name in Population._fields)
    return Population(*(array.view(dtype) for array, dtype in zip(stored, POPULATION_TYPES, strict=True)))


@kernel_in_place
def _follow(
    own_arrays: tuple[Any, ...],
    population_arrays: tuple[Any, ...],
    given_settings: tuple[Any, ...],
    has_times: bool,
    step: StepTable,
    values: Floats,
    bursts: NDArray[Any],
    oddities: NDArray[Any],
) -> None:
    own = Own(*own_arrays)
    population = Population(*population_arrays)
    settings = Settings(*given_settings)
    for row in range(len(step)):
        prefetch(own.conducts, step.slots, row)
        prefetch(own.rhythms, step.slots, row)
        prefetch(own.numbers, step.slots, row)
        prefetch(own.categories, step.slots, row)
        if step.is_steady[row]:
            continue
        conduct = own.conducts[step.slots[row]]
        burst = bursts[row]
        event = Event(step.slots[row], step.times[row] if has_times else math.nan, values[row], burst, oddities[row])
        judge_pace(own, population, event)
        judge_numbers(own, population, settings, event)
        judge_categories(own, population, settings, event)

        sums = population.tails[SUMS]
        score = math.nan
        if step.is_event[row] and sums.n_rows >= _LEAST_SUMS:
            score = measure_rarity(sums, add_up(burst, event.oddities, math.inf), 1.0)
        step.behaviour_scores[row] = score
        if step.is_muted[row]:
            continue

        is_suspect = score >= _SUSPECT
        if step.is_event[row]:
            weight = take_weight(population.totals[0], conduct, is_suspect)
            count_event(population, settings, burst, event.oddities, weight)
        note_conduct(conduct, is_suspect, step.answers[row] == ACCEPTED)
        is_habit = conduct.strikes >= HABIT_STRIKES
        if is_habit or not conduct.is_suspect:
            learn_numbers(own, population, settings, event, is_habit)
        if conduct.strikes >= RETURNING_STRIKES or not conduct.is_suspect:
            learn_categories(own, population, settings, event)
        if is_habit and conduct.is_suspect:
            conduct.habit = max(conduct.habit, burst.full_surprise)
        step.is_unlearnt[row] |= is_suspect and burst.surprise >= _SUSPECT
        if burst.surprise >= UNLEARNT_BURST:
            adopt_long_burst(own.rhythms[step.slots[row]])
