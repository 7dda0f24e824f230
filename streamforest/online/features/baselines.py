"""Each entity's own level and scale in each field, so that one model can judge a whole fleet.

A baseline decides for itself what not to learn. If it waited for the model's verdict, it would run ahead of that by
as many rows as a batch happens to hold.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamforest.jit import inline, kernel_in_place
from streamforest.job import Job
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
from streamforest.online.features.seasons import DAY, WEEK, find_bins, learn_season, make_profile, read_season
from streamforest.online.features.seasons import WEIGHT as PROFILE_WEIGHT
from streamforest.online.prefetch import prefetch
from streamforest.online.rows import Bools, Indices
from streamforest.online.stage import Part, Stage, Table
from streamforest.online.step import Step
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
    relearning: Relearning


class _Rows(NamedTuple):
    slots: Indices
    nows: Floats
    intervals: Floats
    bins: NDArray[np.int64]
    is_event: Bools
    is_unlearnt: Bools
    values: Floats


class _Found(NamedTuple):
    features: Floats
    is_unknown: Bools
    levels: Floats
    scales: Floats
    is_ready: Bools
    is_relearnt: Bools


def find_baselined(job: Job) -> Indices:
    """The columns that are judged against a baseline. The model takes any others as they are."""
    if job.has_entities or job.seasons:
        return Layout.of(job).find("number", "counter", "vector")
    return np.empty(0, np.intp)


class Baselines(Stage):
    name = "baselines"
    is_local = True

    def __init__(self, job: Job) -> None:
        super().__init__()
        period = {"day": DAY, "week": WEEK}[job.seasons.period] if job.seasons else 0.0
        memory = max(job.window.half_life / math.log(2), _REMEMBERED_PERIODS * period)
        self._settings = _Settings(find_baselined(job), period, memory, Relearning.of(job))
        self._zone = job.zone
        self._categories = Layout.of(job).find("category")

        n_fields = len(self._settings.columns)
        n_moments = SEASONAL_MOMENTS if period else PLAIN_MOMENTS
        self.by_entity["baselines"] = Table(BASELINE)
        self.by_entity["moments"] = Table(np.float64, (n_fields, n_moments))
        self.by_entity["suspicions"] = Table(np.int8, (n_fields,))
        self.shared["population"] = np.zeros((n_fields, PLAIN_MOMENTS))
        self.shared["resolution"] = np.zeros(n_fields)
        self.shared["profile"] = make_profile(period, n_fields)
        self.shared["began"] = np.zeros(1)

    def process(self, step: Step) -> None:
        own = _Own(**{name: table.array for name, table in self.by_entity.items()})
        self._judge_and_learn(step, step.slots, own, _Shared(**self.shared))

    def peek(self, step: Step) -> None:
        """Judge rows from outside the stream by today's baselines, and learn nothing. A stranger's slot is -1."""
        own = _Own(**{name: table.array[step.slots] for name, table in self.by_entity.items()})
        own.baselines[step.slots < 0] = 0
        shared = _Shared(**self.snapshot_shared())
        self._judge_and_learn(step, np.arange(len(step)), own, shared)

    def merge_shared(self, part: Part) -> None:
        if part["profile"][..., PROFILE_WEIGHT].sum() > self.shared["profile"][..., PROFILE_WEIGHT].sum():
            self.restore_shared(part)

    def _judge_and_learn(self, step: Step, slots: Indices, own: _Own, shared: _Shared) -> None:
        shape = step.judged.shape
        step.is_ready = np.ones(len(step), np.bool_)
        step.is_relearnt = step.answers == ACCEPTED
        step.is_unknown = step.is_unjudged.copy()
        for column in self._categories:  # An event's have been judged already, by its entity's habits.
            step.is_unknown[:, column] |= step.is_event & ~np.isnan(step.judged[:, column])
        if not len(self._settings.columns):
            step.features = step.judged
            step.levels = np.broadcast_to(0.0, shape)
            step.scales = np.broadcast_to(1.0, shape)
            return
        step.features = step.judged.copy()
        step.levels = np.zeros(shape)
        step.scales = np.ones(shape)
        bins = find_bins(step.times, self._zone) if self._settings.period else np.zeros(len(step), np.int64)
        rows = _Rows(slots, step.nows, step.intervals, bins, step.is_event, step.is_unlearnt, step.judged)
        found = _Found(step.features, step.is_unknown, step.levels, step.scales, step.is_ready, step.is_relearnt)
        _follow(own, shared, self._settings, rows, found)


@kernel_in_place
def _follow(own: _Own, shared: _Shared, settings: _Settings, rows: _Rows, found: _Found) -> None:
    for row in range(len(rows.slots)):
        prefetch(own.baselines, rows.slots, row)
        prefetch(own.moments, rows.slots, row)
        prefetch(own.suspicions, rows.slots, row)
        slot = rows.slots[row]
        baseline = own.baselines[slot]
        now = rows.nows[row]
        if found.is_relearnt[row]:
            baseline.n_rows = 0
        if baseline.n_rows == 0:
            _begin(own, shared, slot, now)
        knows_seasons = now - baseline.born_at >= DAY and now - shared.began[0] >= 2 * settings.period
        found.is_ready[row] = baseline.n_rows >= _READY_ROWS and (settings.period == 0 or knows_seasons)

        forgetting = _choose_forgetting(rows.intervals[row], settings)
        has_far = has_frozen = False
        for field in range(len(settings.columns)):
            is_far = _follow_field(own, shared, settings, rows, found, row, field, forgetting)
            has_far |= is_far
            has_frozen |= own.suspicions[slot, field] >= _FREEZING_SUSPICION

        if rows.is_unlearnt[row]:
            continue
        baseline.n_rows += 1
        baseline.was_far = has_far
        if baseline.frozen_rows == 0:
            baseline.frozen_since = now
        baseline.frozen_rows = baseline.frozen_rows + 1 if has_frozen else 0
        history = baseline.n_rows - baseline.frozen_rows
        seconds = count_lasting(now - baseline.frozen_since, baseline.frozen_rows, rows.is_event[row])
        if has_frozen and is_overdue(settings.relearning, seconds, baseline.frozen_rows, history):
            found.is_relearnt[row] = True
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
def _follow_field(
    own: _Own,
    shared: _Shared,
    settings: _Settings,
    rows: _Rows,
    found: _Found,
    row: int,
    field: int,
    forgetting: Forgetting,
) -> bool:
    """Judge one value, and then learn it. Gives whether it is far out."""
    slot = rows.slots[row]
    baseline = own.baselines[slot]
    moments = own.moments[slot, field]
    column = settings.columns[field]
    value = rows.values[row, column]
    if abs(value) > LARGEST_VALUE:  # As the moments hold it.
        value = math.copysign(LARGEST_VALUE, value)
    shape, noise_factor = read_season(shared.profile, rows.bins[row], field)
    usual = expect(moments, shared.resolution[field], shape, noise_factor)

    judge = usual
    n_values = moments[WEIGHT]
    if n_values < LEAST_VALUES:  # A young entity is judged against the population.
        judge = expect(shared.population[field], shared.resolution[field], 0.0, 1.0)
        n_values = shared.population[field, WEIGHT]
    found.levels[row, column] = judge.level
    found.scales[row, column] = judge.scale
    if math.isnan(value):
        has_never_come = moments[WEIGHT] == 0 and baseline.n_rows >= LEAST_VALUES
        found.is_unknown[row, column] |= has_never_come
        return False
    found.is_unknown[row, column] = n_values < LEAST_VALUES
    found.features[row, column] = math.nan if n_values < LEAST_VALUES else (value - judge.level) / judge.scale

    if rows.is_unlearnt[row]:
        return False

    distance = abs(value - usual.level)
    is_gross = moments[WEIGHT] >= 2 * LEAST_VALUES and distance >= _YOUNG_SUSPECT_SCALES * usual.scale
    if not (found.is_ready[row] or is_gross):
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
        age = rows.nows[row] - baseline.born_at
        learn_season(shared.profile, rows.bins[row], field, age, rows.nows[row], seen_shape, seen_noise)
    learn(moments, resolution, value, usual, forgetting)
    return is_far
