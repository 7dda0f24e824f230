"""When an entity's rows amount to an incident, and when that is over.

A series pages when its fields go well past what they have shown before. Any entity pages for a run of high scores,
unless its series can excuse it, and for one event that is very unlike it. An incident recovers only when its fields
are back.
"""

import math
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamforest.detectors.reasons import NO_FIELD
from streamforest.jit import inline, kernel_in_place
from streamforest.job import Job
from streamforest.online.features.columns import find_numeric_fields
from streamforest.online.incidents.budget import (
    N_MEASURES,
    NEAR_MISSES,
    find_needed_behaviour,
    find_needed_flags,
    find_needed_run,
    find_sensitivity_factor,
)
from streamforest.online.incidents.excuses import EXCUSES, excuse_all_hours, is_run_excused, note_score
from streamforest.online.incidents.faults import CALM_ROWS, FAULT
from streamforest.online.incidents.inputs import Fields, Settings, Tables
from streamforest.online.incidents.runs import RUN, extend_run, ignore_run, make_persistence
from streamforest.online.incidents.watch import CROWD, WATCH, follow_faults, has_settled, note_opening, weigh_findings
from streamforest.online.learning.episodes import FLAGGED, NEW_NORMAL
from streamforest.online.prefetch import prefetch
from streamforest.online.rows import Bools, Indices
from streamforest.online.series.findings import NOTHING
from streamforest.online.series.times import DAY
from streamforest.online.stage import NO_PLACE, Part, Pool, Share, Stage, Table, check_range, find_place
from streamforest.online.step import Step, StepTable
from streamforest.online.verdicts.book import ACCEPTED
from streamforest.trees.tables import Floats

NO_CHANGE, OPENS, SUPERSEDES, RECOVERS, IS_RELEARNT, IS_MUTED = range(6)  # The third closes one and opens the next.
LEAST_MODEL_ROWS = 2_048  # For a model's scores alone to page.

# The length of a series' run, as a multiple of the usual, if a field has left its range too, and if none has moved.
_SUPPORTED_RUNS = 0.75
_UNSUPPORTED_RUNS = 2.0
_STAYING_RUNS = 0.6  # A shorter run keeps an incident open than opens one, so that it does not flap.
_CALM_SCATTERED_ROWS = 100  # That close an incident which scattered flags opened.
_CALM_SECONDS = 60.0  # No incident recovers sooner.
_CALM_EVENT_SECONDS = 3_600.0  # Events may be few, so one ordinary one after this long will do.

INCIDENT = np.dtype(
    [
        ("opened_at", "f8"),
        ("alarmed_at", "f8"),
        ("breach", "i2"),  # 1 + the last column that it has paged for as past its limit, or 0.
        ("calm_rows", "u1"),
        ("is_open", "?"),
        ("is_scattered", "?"),  # Whether scattered flags opened it.
        ("can_page", "?"),
    ]
)


def find_openings(changes: NDArray[np.int8]) -> Bools:
    is_opening: Bools = (changes == OPENS) | (changes == SUPERSEDES)
    return is_opening


class IncidentRule(Stage):
    """It changes no other stage's results, so a backtest can run several, each at its own sensitivity."""

    name = "rule"
    is_local = True

    def __init__(self, job: Job, sensitivity: float) -> None:
        super().__init__()
        self._window = job.window
        self._least_model_rows = min(LEAST_MODEL_ROWS, job.window.size)
        self._relearn_seconds = float(job.window.relearn_seconds)
        self._sensitivity = sensitivity
        self._columns = find_numeric_fields(job)
        self._incidents = self.by_entity["incidents"] = Table(INCIDENT)
        self._runs = self.by_entity["runs"] = Table(RUN)
        tables = {"watches": Table(WATCH), "faults": Table(FAULT, (len(self._columns),)), "excuses": Table(EXCUSES)}
        self._pool = self.by_entity["pool"] = Pool(tables, job.entity_memory_mb)
        self.shared["persistence"] = make_persistence()
        self.shared["openings"] = np.zeros(CROWD)
        self.shared["near_misses"] = np.zeros(N_MEASURES, NEAR_MISSES).view(np.float64)

    def count_able(self) -> int:
        """How many entities could page at their last row."""
        return int(np.count_nonzero(self._incidents.array["can_page"]))

    def process(self, step: Step) -> None:
        pool = self._pool
        n_series = np.array([len(pool)])
        if _has_new_series(pool.array, step.table):
            pool.admit(step.slots[step.is_series], math.inf)
        tables = (  # In the order of `Tables`.
            self._incidents.array,
            self._runs.array,
            pool.array,
            *pool.arrays,
            self.shared["persistence"],
            self.shared["near_misses"].view(NEAR_MISSES),
            self.shared["openings"],
            n_series,
        )
        rows_a_day = step.model.population * DAY / self._window.half_life if step.model else math.inf
        is_trusted = step.model is not None and step.model.n_rows >= self._least_model_rows
        thresholds = _find_thresholds(rows_a_day, is_trusted, self._sensitivity)
        settings = self._columns, *thresholds, self._relearn_seconds
        _follow(tables, settings, step.table, step.judged, step.findings)

    def restore(self, share: Share, part: Part) -> None:
        if "pool" in part:
            check_range(part["pool"]["watches"]["lead"], len(self._columns), "lead")
        super().restore(share, part)

    def expect_moves(self, slots: Indices) -> None:
        self.forget(slots)


@lru_cache(16)
def _find_thresholds(rows_a_day: float, is_trusted: bool, sensitivity: float) -> tuple[float, ...]:
    """Those of `Settings`, which change only with the model."""
    needed_run = find_needed_run(rows_a_day, sensitivity)
    needed_behaviour = find_needed_behaviour(rows_a_day, sensitivity)
    return needed_run if is_trusted else math.inf, needed_run, needed_behaviour, find_sensitivity_factor(sensitivity)


@kernel_in_place
def _has_new_series(pool: NDArray[np.int32], step: StepTable) -> bool:
    has_new = False
    for row in range(len(step)):
        has_new |= step.is_series[row] and find_place(pool, step.slots[row]) == NO_PLACE
    return has_new


@kernel_in_place
def _follow(
    arrays: tuple[Any, ...], given_settings: tuple[Any, ...], step: StepTable, values: Floats, findings: NDArray[Any]
) -> None:
    tables = Tables(*arrays)
    settings = Settings(*given_settings)
    for row in range(len(step)):
        # A backtest gives it the same step again.
        step.changes[row] = NO_CHANGE
        step.leads[row] = NO_FIELD
        step.urgencies[row] = 0
        prefetch(tables.incidents, step.slots, row)
        prefetch(tables.runs, step.slots, row)
        incident = tables.incidents[step.slots[row]]
        run = tables.runs[step.slots[row]]
        if step.is_muted[row] and incident.is_open:
            step.changes[row] = IS_MUTED
        if step.is_reset[row]:
            _start_afresh(tables, step, row)
        if step.answers[row] == ACCEPTED:
            _accept(tables, step, row)
        incident.can_page = step.is_mature[row] or (step.is_ready[row] and settings.needed_run < math.inf)
        incident.can_page |= not math.isnan(step.behaviour_scores[row])
        step.can_page[row] = incident.can_page
        if step.is_muted[row]:
            continue

        if step.is_ready[row] or incident.is_open:
            extend_run(run, tables.persistence, step.severities[row], not incident.is_open)
        else:  # An entity that has been unusual from its start has not changed.
            ignore_run(run, step.severities[row])

        is_news = was_at_fault = is_at_fault = False
        place = _find_series_place(tables, step, row)
        if place != NO_PLACE:
            fields = Fields(place, values[row], findings[row])
            if incident.is_open:
                was_at_fault = _has_fault(tables.faults[place])
            else:
                note_score(tables.excuses[place], step.model_scores[row])
            is_news = weigh_findings(tables, settings, step, row, fields)
            is_at_fault = follow_faults(tables, settings, step.nows[row], fields)
        if is_news and settings.columns[step.leads[row]] == step.breaches[row] and incident.is_open:
            is_news = False  # Its limit has paged already.
        if not incident.is_open:
            incident.breach = 0
        is_breach = step.is_new_breach[row] and incident.breach != 1 + step.breaches[row]
        if is_breach:
            incident.breach = 1 + step.breaches[row]
        is_suspect = step.behaviour_scores[row] >= settings.needed_behaviour and not incident.is_open
        if is_news or is_breach or is_suspect or step.odd_fields[row] != NO_FIELD:
            step.changes[row] = SUPERSEDES if incident.is_open else OPENS
            _open(incident, step.nows[row], False)
        elif not incident.is_open:
            step.changes[row] = _try_opening_for_run(tables, settings, step, row, values[row])
        elif step.breaches[row] != NO_FIELD or step.is_odd[row]:
            _follow_calm(tables, settings, step, row)
        elif was_at_fault and not is_at_fault and step.nows[row] - incident.opened_at >= settings.relearn_seconds:
            # The baseline has followed so long a leak, so scores stay high after it is mended. They say nothing now.
            _accept(tables, step, row)
            step.changes[row] = RECOVERS
        else:
            step.changes[row] = _try_closing(tables, settings, step, row, is_at_fault)
        if step.changes[row] == OPENS:
            note_opening(tables, step.nows[row])


@inline
def _has_fault(faults: NDArray[Any]) -> bool:
    """Whether any of a series' fields is not yet back."""
    has_fault = False
    for fault in faults:
        has_fault |= fault.kind != NOTHING and not fault.is_over
    return has_fault


@inline
def _find_series_place(tables: Tables, step: StepTable, row: int) -> int:
    """NO_PLACE unless this very row is followed as a series."""
    return find_place(tables.pool, step.slots[row]) if step.is_series[row] else NO_PLACE


@inline
def _start_afresh(tables: Tables, step: StepTable, row: int) -> None:
    """Any incident has been closed from outside."""
    tables.incidents[step.slots[row]].is_open = False
    ignore_run(tables.runs[step.slots[row]], 0.0)
    place = find_place(tables.pool, step.slots[row])
    if place != NO_PLACE:
        tables.watches[place].event_rows = 0
        for fault in tables.faults[place]:
            fault.kind = NOTHING


@inline
def _accept(tables: Tables, step: StepTable, row: int) -> None:
    """Close the incident, and take the fields that are at fault as they are."""
    tables.incidents[step.slots[row]].is_open = False
    ignore_run(tables.runs[step.slots[row]], step.severities[row])
    place = find_place(tables.pool, step.slots[row])
    if place != NO_PLACE:
        excuse_all_hours(tables.excuses[place], step.nows[row])
        for fault in tables.faults[place]:
            fault.is_over = True


@inline
def _try_opening_for_run(tables: Tables, settings: Settings, step: StepTable, row: int, values: Floats) -> int:
    run = tables.runs[step.slots[row]]
    place = _find_series_place(tables, step, row)
    is_supported = step.is_mature[row] and step.is_in_excursion[row] and step.is_out_of_range[row]
    has_run = run.evidence >= settings.needed_run * (_SUPPORTED_RUNS if is_supported else 1.0)
    # On its first day a series has evidence only for a sudden move. With that, even a young model's word will do.
    if is_supported and step.ages[row] < DAY and step.has_evidence[row]:
        has_run = run.evidence >= settings.needed_first_day_run * _SUPPORTED_RUNS
    has_flags = step.n_outliers[row] >= find_needed_flags(settings.needed_run) and step.severities[row] >= FLAGGED
    if step.is_relearning[row] or step.endings[row] == NEW_NORMAL or not (has_run or has_flags):
        return NO_CHANGE
    if step.is_mature[row]:
        if is_run_excused(tables.excuses[place], step, row):
            run.evidence = 0
            return NO_CHANGE
        is_long = has_flags or run.evidence >= _UNSUPPORTED_RUNS * settings.needed_run
        is_lone = len(values) == 1 and math.isfinite(values[0])  # It has no field to part from.
        if (is_lone and not step.is_out_of_range[row]) or not (is_long or step.is_in_excursion[row]):
            return NO_CHANGE
    _open(tables.incidents[step.slots[row]], step.nows[row], not has_run)
    if place != NO_PLACE:
        tables.watches[place].event_rows = CALM_ROWS
        tables.watches[place].worsened_at = step.nows[row]
    return OPENS


@inline
def _open(incident: Any, now: float, is_scattered: bool) -> None:
    incident.is_open = True
    incident.is_scattered = is_scattered
    incident.opened_at = incident.alarmed_at = now
    incident.calm_rows = 0


@inline
def _try_closing(tables: Tables, settings: Settings, step: StepTable, row: int, is_at_fault: bool) -> int:
    if step.is_adopted[row] or _is_new_normal(tables, settings, step, row, is_at_fault):
        _accept(tables, step, row)
        return IS_RELEARNT
    if not _follow_calm(tables, settings, step, row) or is_at_fault:
        return NO_CHANGE
    tables.incidents[step.slots[row]].is_open = False
    ignore_run(tables.runs[step.slots[row]], step.severities[row])
    return RECOVERS


@inline
def _follow_calm(tables: Tables, settings: Settings, step: StepTable, row: int) -> bool:
    """Gives whether the model's scores have been ordinary for long enough."""
    incident = tables.incidents[step.slots[row]]
    has_run = tables.runs[step.slots[row]].evidence >= _STAYING_RUNS * settings.needed_run
    if has_run or step.n_outliers[row] > 0 or step.behaviour_scores[row] >= FLAGGED:
        incident.alarmed_at = step.nows[row]
        incident.calm_rows = 0
        return False
    incident.calm_rows = min(incident.calm_rows + 1, _CALM_SCATTERED_ROWS)
    is_calm = incident.calm_rows >= (_CALM_SCATTERED_ROWS if incident.is_scattered else CALM_ROWS)
    calm_seconds = step.nows[row] - incident.alarmed_at
    is_calm |= step.is_event[row] and calm_seconds >= _CALM_EVENT_SECONDS
    return bool(is_calm and calm_seconds >= _CALM_SECONDS)


@inline
def _is_new_normal(tables: Tables, settings: Settings, step: StepTable, row: int, is_at_fault: bool) -> bool:
    length = step.nows[row] - tables.incidents[step.slots[row]].opened_at
    is_old = length >= settings.relearn_seconds and not step.is_event[row]
    has_episode_become_normal = step.endings[row] == NEW_NORMAL
    if is_at_fault:
        is_settled = has_settled(tables, settings, _find_series_place(tables, step, row), step.nows[row], length)
        return bool((has_episode_become_normal or is_old) and is_settled)
    return bool(has_episode_become_normal or (is_old and step.episodes[row] == 0))  # An episode gives its own verdict.
