"""The stage that follows every series, and gives later stages its findings."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamforest.jit import inline, kernel_in_place
from streamforest.job import Job
from streamforest.online.features.columns import find_numeric_fields
from streamforest.online.features.harmless import find_harmless_moves
from streamforest.online.features.seasons import note_utc_offsets
from streamforest.online.rows import Indices
from streamforest.online.series.accepting import accept_shift, undo_shift
from streamforest.online.series.envelopes import ENVELOPE
from streamforest.online.series.excursions import is_routine
from streamforest.online.series.findings import FINDING
from streamforest.online.series.judging import Harmless, judge
from streamforest.online.series.profile import N_BINS, find_bin, turn_hour
from streamforest.online.series.routines import N_ROUTINES, ROUTINE, is_daily
from streamforest.online.series.state import FIELD, N_VIEWS, SERIES, VALUE, Field, Moment
from streamforest.online.series.surprise import measure_surprise, vote_on_dependence
from streamforest.online.series.times import DAY, HOUR
from streamforest.online.series.views import LARGEST, N_SEEDS, add_seed, find_resolution
from streamforest.online.stage import NO_PLACE, Part, Pool, Share, Stage, Table, check_range, find_place
from streamforest.online.step import Step, StepTable
from streamforest.online.verdicts.book import ACCEPTED, UNACCEPTED
from streamforest.trees.tables import Floats

PAGING_VALUES = 72  # A series needs 20 rows to prove steady, so it can page from about its 92nd.

_SLOW_INTERVAL = 30.0  # Without `entity`, a stream this slow is a series even if its pace is uneven.
_LEAST_INTERVAL = 0.05  # Faster rows are events.
_MOST_QUANTUM = 1.0  # A larger step is a move, and not the unit of a count.
_DEPENDENCE_ROWS = 4_096
_DEPENDENCE_PRIOR_ROWS = 256  # Of no dependence.
_LEAST_DEPENDENCE = 0.06
_EVIDENCE_WEIGHT = 0.3  # In the temporal term, beside the mean of the logarithms of the fields' surprises.
_EVIDENCE_SCALE = 10.0
_MOST_PRODUCT = 1e200
_MOST_COUNT = 2**30


class _Tables(NamedTuple):
    """By place, and then by field."""

    series: NDArray[Any]
    fields: NDArray[Any]
    envelopes: NDArray[Any]
    profiles: NDArray[np.uint16]
    routines: NDArray[Any]
    quanta: Floats  # By field alone.
    hurried_at: Floats  # (1,): when the job last found a daily routine missing without waiting for an hour.


class _Settings(NamedTuple):
    columns: Indices
    least_harmless: Floats
    most_harmless: Floats
    relearn_seconds: float


class Series(Stage):
    """Its state is large, so only an entity that has proved to report at a steady pace gets any."""

    name = "series"
    is_local = True

    def __init__(self, job: Job) -> None:
        super().__init__()
        columns = find_numeric_fields(job)
        least, most = find_harmless_moves(job)
        self._settings = _Settings(columns, least[columns], most[columns], float(job.window.relearn_seconds))
        self._has_entities = job.has_entities
        self._zone = job.zone
        self.slots_each = 1.0  # The memory that a series takes, counted in entities. The pipeline sets it.
        count = len(columns)
        tables = {  # In the order of `_Tables`.
            "series": Table(SERIES),
            "fields": Table(FIELD, (count,)),
            "envelopes": Table(ENVELOPE, (count, N_VIEWS)),
            "profiles": Table(np.uint16, (count, N_BINS, 2)),
            "routines": Table(ROUTINE, (count, N_ROUTINES)),
        }
        self.pool = self.by_entity["pool"] = Pool(tables, job.entity_memory_mb)
        self.shared["quanta"] = np.zeros(count)
        self.shared["hurried_at"] = np.zeros(1)

    @property
    def slots_taken(self) -> float:
        return len(self.pool) * self.slots_each

    def restore(self, share: Share, part: Part) -> None:
        for name, end in (("count", _MOST_COUNT + 1), ("routine", N_ROUTINES), ("awaited", N_ROUTINES + 1)):
            check_range(part["pool"]["fields"][name], end, name)
        super().restore(share, part)

    def process(self, step: Step) -> None:
        step.findings = np.empty((len(step), len(self._settings.columns)), FINDING)
        if not len(self._settings.columns):
            return
        pool = self.pool
        if _check_paces(pool.array, self._has_entities, step.table):
            pool.admit(step.slots[step.has_series_pace], (step.spare_slots - self.slots_taken) / self.slots_each)
        if len(pool):
            note_utc_offsets(step, self._zone)
            tables = *pool.arrays, self.shared["quanta"], self.shared["hurried_at"]
            _follow(pool.array, tables, tuple(self._settings), step.table, step.judged, step.findings)


@kernel_in_place
def _check_paces(pool: NDArray[np.int32], has_entities: bool, step: StepTable) -> bool:
    """Gives whether an entity that has no place in the pool reports as a series does."""
    lacks_place = False
    for row in range(len(step)):
        is_slow = not has_entities and step.knows_pace[row] and step.intervals[row] >= _SLOW_INTERVAL
        step.has_series_pace[row] = is_slow or (step.is_steady[row] and step.intervals[row] >= _LEAST_INTERVAL)
        lacks_place |= step.has_series_pace[row] and find_place(pool, step.slots[row]) == NO_PLACE
    return lacks_place


@kernel_in_place
def _follow(
    pool: NDArray[np.int32],
    arrays: tuple[Any, ...],
    given_settings: tuple[Any, ...],
    step: StepTable,
    values: Floats,
    findings: NDArray[Any],
) -> None:
    tables = _Tables(*arrays)
    settings = _Settings(*given_settings)
    for row in range(len(step)):
        place = find_place(pool, step.slots[row])
        if place == NO_PLACE or step.is_unlearnt[row]:
            continue
        series = tables.series[place]
        if series.n_rows == 0 and not step.has_series_pace[row]:  # Its place was taken for a later row of this step.
            continue
        step.is_series[row] = True
        time = int(step.times[row] + step.utc_offsets[row])
        hour = time // HOUR
        last_hour = series.hour
        if hour != series.hour and hour != series.hour - 1:  # A late row does not turn the hour back.
            series.hour = hour
        series.n_rows = min(series.n_rows + 1, _MOST_COUNT)
        if step.intervals[row] > 0:
            series.interval = max(step.intervals[row], _LEAST_INTERVAL)
        series.age += series.interval
        step.ages[row] = series.age
        # Only one entity a day is missed at once. If the clocks have gone back, the others' routines come in time.
        may_hurry = abs(time - tables.hurried_at[0]) > DAY
        moment = Moment(
            time,
            float(series.interval),
            series.hour,
            last_hour,
            find_bin(series.hour, False),
            settings.relearn_seconds,
            series.n_rows,
            float(series.age),
            may_hurry,
        )
        _follow_row(tables, settings, step, row, moment, place, values[row], findings[row])


@inline
def _follow_row(
    tables: _Tables,
    settings: _Settings,
    step: StepTable,
    row: int,
    moment: Moment,
    place: int,
    values: Floats,
    findings: NDArray[Any],
) -> None:
    n_judged = votes = 0
    product = 1.0  # Of surprises. One logarithm for the row is far cheaper than one for each field.
    log_product = evidence = 0.0
    is_mature = False
    for index in range(len(settings.columns)):
        own = tables.fields[place, index]
        envelopes = tables.envelopes[place, index]
        field = Field(
            own, envelopes, tables.profiles[place, index], tables.routines[place, index], tables.quanta[index]
        )
        if moment.hour != moment.last_hour and own.count >= N_SEEDS:
            turn_hour(field, moment.last_hour, moment.hour)
        if step.answers[row] == ACCEPTED:
            accept_shift(field)
        elif step.answers[row] == UNACCEPTED:
            undo_shift(field)
        finding = findings[index]
        finding.low = finding.high = math.nan
        finding.evidence = 0
        is_mature |= own.count >= PAGING_VALUES
        raw = values[settings.columns[index]]
        if not math.isfinite(raw):
            continue
        raw = min(max(raw, -LARGEST), LARGEST)
        if own.count < N_SEEDS:
            add_seed(field, raw, moment)
            continue
        if own.count == _MOST_COUNT:
            own.count //= 2

        value = raw - own.origin
        harmless = Harmless(settings.least_harmless[index], settings.most_harmless[index])
        move = value - field.envelopes[VALUE].centre
        change = min(abs(value - own.previous), _MOST_QUANTUM)
        if change > find_resolution(field) and not 0 < field.quantum <= change:
            tables.quanta[index] = change
        votes += vote_on_dependence(field, value)
        was_overdue = own.is_overdue
        judge(field, moment, value, harmless, finding)
        if own.is_overdue and not was_overdue and moment.may_hurry and is_daily(field.routines[own.awaited - 1]):
            tables.hurried_at[0] = moment.time
        if own.count < N_SEEDS or math.isnan(finding.low):
            continue
        factor = measure_surprise(field, moment, value)
        n_judged += 1
        if own.excursion_rows:
            step.is_in_routine[row] |= is_routine(field)
            step.is_in_excursion[row] |= not is_routine(field) and own.calm_rows == 0
        if finding.evidence > 0:
            step.has_evidence[row] = True
            evidence += 0.0 if own.is_overdue else math.log1p(finding.evidence)
        if not harmless.least < move < harmless.most:
            product *= factor
        if product > _MOST_PRODUCT:
            log_product += math.log(product)
            product = 1.0

    step.is_mature[row] = is_mature
    if n_judged and _follow_dependence(tables.series[place], votes / n_judged) and is_mature:
        step.surprises[row] = (log_product + math.log(product)) / n_judged
        if evidence > 0:
            step.surprises[row] += _EVIDENCE_WEIGHT * math.log1p(_EVIDENCE_SCALE * evidence / n_judged)


@inline
def _follow_dependence(series: Any, vote: float) -> bool:
    """Whether a row has to do with the one before it. If not, its neighbours must not colour its score."""
    series.dependence += (vote - series.dependence) / min(series.n_rows + _DEPENDENCE_PRIOR_ROWS, _DEPENDENCE_ROWS)
    return bool(series.dependence > _LEAST_DEPENDENCE)
