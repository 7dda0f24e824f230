"""Each entity's own level and scale in each field, so that one model can judge a whole fleet.

A baseline decides for itself what not to learn. If it waited for the model's verdict, it would run ahead of that by
as many rows as a batch happens to hold.
"""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamforest.jit import inline, kernel_in_place
from streamforest.job import Job
from streamforest.online.features.columns import find_numeric_fields
from streamforest.online.features.moments import (
    FAR_SCALES,
    LARGEST_VALUE,
    LEAST_VALUES,
    PLAIN_MOMENTS,
    SEASONAL_MOMENTS,
    VARIANCE,
    WEIGHT,
    Forgetting,
    as_season,
    expect,
    learn,
)
from streamforest.online.features.relearning import Relearning, count_lasting, is_overdue
from streamforest.online.features.seasons import WEIGHT as PROFILE_WEIGHT
from streamforest.online.features.seasons import (
    find_week_bin,
    learn_season,
    make_profile,
    note_utc_offsets,
    read_season,
)
from streamforest.online.prefetch import prefetch
from streamforest.online.rows import Bools, Indices
from streamforest.online.series.times import DAY, WEEK
from streamforest.online.stage import Part, Stage, Table
from streamforest.online.step import Step, StepTable
from streamforest.online.verdicts.book import ACCEPTED
from streamforest.records.layout import Layout
from streamforest.trees.tables import Floats

_READY_ROWS = 32
_LEAST_MEMORY = 64  # Rows, however far apart they are.
_REMEMBERED_PERIODS = 3  # At the least, with seasons.
_NOISE_MEMORY = DAY / 2  # With seasons, the noise must soon forget the days before the profile was known.
_POPULATION_MEMORY = 4_096  # Values.
_POPULATION_STRIDE = 8  # A settled entity teaches the population one row in this many.
# A field is frozen while its count of suspect values is high. Each adds 2, and any other takes 1 away.
_SUSPECT_SCALES = 3.5
_YOUNG_SUSPECT_SCALES = 15.0  # Until a baseline is ready, only a gross fault is kept out of it.
_SUSPECT_DEBIT = 2
_CALM_CREDIT = 1
_FREEZING_SUSPICION = 5
_MOST_SUSPICION = 12

BASELINE = np.dtype(
    [
        ("born_at", "f8"),
        ("n_rows", "i8"),
        ("frozen_since", "f8"),
        ("frozen_rows", "i4"),  # In a row, with any field frozen.
        ("was_far", "?"),  # Whether its last row had a field far out.
    ],
    align=True,
)


class _Own(NamedTuple):
    """By slot."""

    baselines: NDArray[Any]
    moments: Floats  # (n_slots, n_fields, n_moments)
    suspicions: NDArray[np.int8]  # (n_slots, n_fields)


class _Shared(NamedTuple):
    """What all entities have in common."""

    population: Floats  # (n_fields, n_moments)
    resolution: Floats  # (n_fields,): the smallest step seen, such as 1 for a count, or 0.
    profile: Floats
    began: Floats  # (1,): when the first baseline did, or 0.


class _Settings(NamedTuple):
    columns: Indices  # Those that have baselines.
    period: float  # 0 without seasons.
    memory: float  # The time constant, in seconds.


class _Row(NamedTuple):
    """One row of a step, and where its findings go."""

    slot: int
    now: float
    week_bin: int
    is_ready: bool
    is_unlearnt: bool
    forgetting: Forgetting
    features: Floats  # At first, its values.
    is_unknown: Bools
    levels: Floats
    scales: Floats


def find_baselined(job: Job) -> Indices:
    """The columns that are judged against a baseline. The model takes any others as they are."""
    if job.has_entities or job.seasons:
        return find_numeric_fields(job)
    return np.empty(0, np.intp)


class Baselines(Stage):
    name = "baselines"
    is_local = True

    def __init__(self, job: Job) -> None:
        super().__init__()
        period = float({"day": DAY, "week": WEEK}[job.seasons.period]) if job.seasons else 0.0
        memory = max(job.window.half_life / math.log(2), _REMEMBERED_PERIODS * period)
        self._settings = _Settings(find_baselined(job), period, memory)
        self._relearning = tuple(Relearning.of(job))
        self._zone = job.zone
        self._categories = Layout.of(job).find("category").tolist()

        n_fields = len(self._settings.columns)
        n_moments = SEASONAL_MOMENTS if period else PLAIN_MOMENTS
        # In the order of `_Own` and `_Shared`.
        self.by_entity["baselines"] = Table(BASELINE)
        self.by_entity["moments"] = Table(np.float64, (n_fields, n_moments))
        self.by_entity["suspicions"] = Table(np.int8, (n_fields,))
        self.shared["population"] = np.zeros((n_fields, PLAIN_MOMENTS))
        self.shared["resolution"] = np.zeros(n_fields)
        self.shared["profile"] = make_profile(period, n_fields)
        self.shared["began"] = np.zeros(1)

    def process(self, step: Step) -> None:
        self._judge_and_learn(step, [table.array for table in self.by_entity.values()], self.shared)

    def peek(self, step: Step) -> None:
        """Judge rows from outside the stream by today's baselines, and learn nothing. A stranger's slot is -1."""
        own = _Own(**{name: table.array[step.slots] for name, table in self.by_entity.items()})
        own.baselines[step.slots < 0] = 0
        step.slots = np.arange(len(step))
        self._judge_and_learn(step, own, self.snapshot_shared())

    def merge_shared(self, part: Part) -> None:
        if part["profile"][..., PROFILE_WEIGHT].sum() > self.shared["profile"][..., PROFILE_WEIGHT].sum():
            self.restore_shared(part)

    def _judge_and_learn(self, step: Step, own: Sequence[NDArray[Any]], shared: Part) -> None:
        shape = step.judged.shape
        step.is_unknown = step.is_unjudged.copy()
        for column in self._categories:  # An event's have been judged already, by its entity's habits.
            step.is_unknown[:, column] |= step.is_event & ~np.isnan(step.judged[:, column])
        if not len(self._settings.columns):
            step.features = step.judged
            step.levels, step.scales = _make_no_baselines(shape)
            return
        step.features = step.judged.copy()
        step.levels = np.empty(shape)
        step.scales = np.empty(shape)
        note_utc_offsets(step, self._zone)
        found = step.features, step.is_unknown, step.levels, step.scales
        _follow(tuple(own), tuple(shared.values()), tuple(self._settings), self._relearning, step.table, *found)


@lru_cache(16)
def _make_no_baselines(shape: tuple[int, int]) -> tuple[Floats, Floats]:
    """The levels and scales with which features are the values themselves."""
    return np.broadcast_to(0.0, shape), np.broadcast_to(1.0, shape)


@kernel_in_place
def _follow(
    own_arrays: tuple[Any, ...],
    shared_arrays: tuple[Any, ...],
    given_settings: tuple[Any, ...],
    relearning: tuple[Any, ...],
    step: StepTable,
    features: Floats,
    is_unknown: Bools,
    levels: Floats,
    scales: Floats,
) -> None:
    own = _Own(*own_arrays)
    shared = _Shared(*shared_arrays)
    settings = _Settings(*given_settings)
    levels[:] = 0.0
    scales[:] = 1.0
    for row in range(len(step)):
        prefetch(own.baselines, step.slots, row)
        prefetch(own.moments, step.slots, row)
        prefetch(own.suspicions, step.slots, row)
        slot = step.slots[row]
        baseline = own.baselines[slot]
        now = step.nows[row]
        if step.answers[row] == ACCEPTED:
            baseline.n_rows = 0
        if baseline.n_rows == 0:
            _begin(own, shared, slot, now)
        knows_seasons = now - baseline.born_at >= DAY and now - shared.began[0] >= 2 * settings.period
        step.is_ready[row] = baseline.n_rows >= _READY_ROWS and (settings.period == 0 or knows_seasons)

        one = _Row(
            slot,
            now,
            find_week_bin(step.times[row] + step.utc_offsets[row]) if settings.period else 0,
            step.is_ready[row],
            step.is_unlearnt[row],
            _choose_forgetting(step.intervals[row], settings),
            features[row],
            is_unknown[row],
            levels[row],
            scales[row],
        )
        has_far = has_frozen = False
        for field in range(len(settings.columns)):
            is_far = _follow_field(own, shared, settings, one, field)
            has_far |= is_far
            has_frozen |= own.suspicions[slot, field] >= _FREEZING_SUSPICION

        if step.is_unlearnt[row]:
            continue
        baseline.n_rows += 1
        baseline.was_far = has_far
        if baseline.frozen_rows == 0:
            baseline.frozen_since = now
        baseline.frozen_rows = baseline.frozen_rows + 1 if has_frozen else 0
        history = baseline.n_rows - baseline.frozen_rows
        seconds = count_lasting(now - baseline.frozen_since, baseline.frozen_rows, step.is_event[row])
        if has_frozen and is_overdue(Relearning(*relearning), seconds, baseline.frozen_rows, history):
            step.is_relearnt[row] = True
            baseline.n_rows = 0


@inline
def _begin(own: _Own, shared: _Shared, slot: int, now: float) -> None:
    own.baselines[slot].born_at = now
    own.baselines[slot].frozen_rows = 0
    own.moments[slot] = 0
    own.suspicions[slot] = 0
    shared.began[0] = min(now, shared.began[0]) if shared.began[0] else now


@inline
def _choose_forgetting(interval: float, settings: _Settings) -> Forgetting:
    keep = 1 - min(interval / settings.memory, 1 / _LEAST_MEMORY)
    least_noise_share = min(interval / _NOISE_MEMORY, 1 / _LEAST_MEMORY) if settings.period else 0.0
    return Forgetting(keep, least_noise_share)


@inline
def _follow_field(own: _Own, shared: _Shared, settings: _Settings, row: _Row, field: int) -> bool:
    """Judge one value, and then learn it. Gives whether it is far out."""
    slot = row.slot
    baseline = own.baselines[slot]
    moments = own.moments[slot, field]
    column = settings.columns[field]
    value = row.features[column]
    if abs(value) > LARGEST_VALUE:  # As the moments hold it.
        value = math.copysign(LARGEST_VALUE, value)
    shape, noise_factor = read_season(shared.profile, row.week_bin, field)
    usual = expect(moments, shared.resolution[field], shape, noise_factor)

    judge = usual
    n_values = moments[WEIGHT]
    if n_values < LEAST_VALUES:  # A young entity is judged against the population.
        judge = expect(shared.population[field], shared.resolution[field], 0.0, 1.0)
        n_values = shared.population[field, WEIGHT]
    row.levels[column] = judge.level
    row.scales[column] = judge.scale
    if math.isnan(value):
        has_never_come = moments[WEIGHT] == 0 and baseline.n_rows >= LEAST_VALUES
        row.is_unknown[column] |= has_never_come
        return False
    row.is_unknown[column] = n_values < LEAST_VALUES
    row.features[column] = math.nan if n_values < LEAST_VALUES else (value - judge.level) / judge.scale

    if row.is_unlearnt:
        return False

    distance = abs(value - usual.level)
    is_gross = moments[WEIGHT] >= 2 * LEAST_VALUES and distance >= _YOUNG_SUSPECT_SCALES * usual.scale
    if not (row.is_ready or is_gross):
        distance = 0.0
    change = _SUSPECT_DEBIT if distance > _SUSPECT_SCALES * usual.scale else -_CALM_CREDIT
    suspicion = min(max(own.suspicions[slot, field] + change, 0), _MOST_SUSPICION)
    own.suspicions[slot, field] = suspicion
    is_far = bool(distance > FAR_SCALES * usual.scale)
    if suspicion >= _FREEZING_SUSPICION or (is_far and baseline.was_far):  # One far value is learnt, within limits.
        return is_far

    resolution = shared.resolution[field : field + 1]
    if baseline.n_rows < LEAST_VALUES or baseline.n_rows % _POPULATION_STRIDE == 0:
        everyone = expect(shared.population[field], resolution[0], 0.0, 1.0)
        learn(shared.population[field], resolution, value, everyone, Forgetting(1 - 1 / _POPULATION_MEMORY, 0.0))
    if settings.period and moments[VARIANCE] > 0 and not is_far:
        seen_shape, seen_noise = as_season(moments, value, usual)
        age = row.now - baseline.born_at
        learn_season(shared.profile, row.week_bin, field, age, row.now, seen_shape, seen_noise)
    learn(moments, resolution, value, usual, row.forgetting)
    return is_far
