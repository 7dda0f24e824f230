"""When an entity's rows amount to an incident, and when that is over.

A series pages when its fields go well past what they have shown before. Any entity pages for a run of high scores,
unless its series can excuse it, and for one event that is very unlike it. An incident recovers only when its fields
are back.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamforest.jit import inline, kernel_in_place
from streamforest.job import Job
from streamforest.online.incidents.budget import (
    N_MEASURES,
    NEAR_MISSES,
    find_needed_behaviour,
    find_needed_flags,
    find_needed_run,
    find_sensitivity_factor,
)
from streamforest.online.incidents.excuses import EXCUSES, excuse_all_hours, is_run_excused, note_score
from streamforest.online.incidents.faults import CALM_ROWS, FAULT, NO_FIELD
from streamforest.online.incidents.inputs import Found, Rows, Settings, Tables
from streamforest.online.incidents.runs import RUN, extend_run, ignore_run, make_persistence
from streamforest.online.incidents.watch import CROWD, WATCH, follow_faults, has_settled, note_opening, weigh_findings
from streamforest.online.learning.episodes import FLAGGED, NEW_NORMAL
from streamforest.online.prefetch import prefetch
from streamforest.online.rows import Bools, Indices
from streamforest.online.series.findings import NOTHING
from streamforest.online.series.stage import find_series_fields
from streamforest.online.series.times import DAY
from streamforest.online.stage import NO_PLACE, Part, Pool, Share, Stage, Table, check_range
from streamforest.online.step import Step
from streamforest.online.verdicts.book import ACCEPTED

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
        self._sensitivity = sensitivity
        self._columns = find_series_fields(job)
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
        count = len(step)
        step.changes = np.zeros(count, np.int8)
        step.leads = np.full(count, NO_FIELD)
        step.urgencies = np.zeros(count)
        step.can_page = np.zeros(count, np.bool_)
        n_series = np.array([len(self._pool)])
        self._pool.admit(step.slots[step.is_series], math.inf)
        tables = Tables(
            incidents=self._incidents.array,
            runs=self._runs.array,
            persistence=self.shared["persistence"],
            near_misses=self.shared["near_misses"].view(NEAR_MISSES),
            openings=self.shared["openings"],
            n_series=n_series,
            **self._pool.arrays,
        )
        rows_a_day = step.model.population * DAY / self._window.half_life if step.model else math.inf
        needed_run = find_needed_run(rows_a_day, self._sensitivity)
        is_trusted = step.model is not None and step.model.n_rows >= min(LEAST_MODEL_ROWS, self._window.size)
        settings = Settings(
            self._columns,
            needed_run if is_trusted else math.inf,
            needed_run,
            find_needed_behaviour(rows_a_day, self._sensitivity),
            find_sensitivity_factor(self._sensitivity),
            float(self._window.relearn_seconds),
        )
        series_places = self._pool.find(step.slots)
        places = np.where(step.is_series, series_places, NO_PLACE)
        rows = Rows(
            places, step.endings == NEW_NORMAL, series_places, *(getattr(step, name) for name in Rows._fields[3:])
        )
        _follow(tables, settings, rows, Found(step.changes, step.leads, step.urgencies, step.can_page))

    def restore(self, share: Share, part: Part) -> None:
        if "pool" in part:
            check_range(part["pool"]["watches"]["lead"], len(self._columns), "lead")
        super().restore(share, part)

    def expect_moves(self, slots: Indices) -> None:
        self.forget(slots)


@kernel_in_place
def _follow(tables: Tables, settings: Settings, rows: Rows, found: Found) -> None:
    for row in range(len(rows.slots)):
        prefetch(tables.incidents, rows.slots, row)
        prefetch(tables.runs, rows.slots, row)
        incident = tables.incidents[rows.slots[row]]
        run = tables.runs[rows.slots[row]]
        if rows.is_muted[row] and incident.is_open:
            found.changes[row] = IS_MUTED
        if rows.is_reset[row]:
            _start_afresh(tables, rows, row)
        if rows.answers[row] == ACCEPTED:
            _accept(tables, rows, row)
        incident.can_page = rows.is_mature[row] or (rows.is_ready[row] and settings.needed_run < math.inf)
        incident.can_page |= not math.isnan(rows.behaviour_scores[row])
        found.can_page[row] = incident.can_page
        if rows.is_muted[row]:
            continue

        if rows.is_ready[row] or incident.is_open:
            extend_run(run, tables.persistence, rows.severities[row], not incident.is_open)
        else:  # An entity that has been unusual from its start has not changed.
            ignore_run(run, rows.severities[row])

        is_news = is_at_fault = False
        if rows.places[row] != NO_PLACE:
            if not incident.is_open:
                note_score(tables.excuses[rows.places[row]], rows.model_scores[row])
            is_news = weigh_findings(tables, settings, rows, found, row)
            is_at_fault = follow_faults(tables, settings, rows, row)
        if is_news and settings.columns[found.leads[row]] == rows.breaches[row] and incident.is_open:
            is_news = False  # Its limit has paged already.
        if not incident.is_open:
            incident.breach = 0
        is_breach = rows.is_new_breach[row] and incident.breach != 1 + rows.breaches[row]
        if is_breach:
            incident.breach = 1 + rows.breaches[row]
        is_suspect = rows.behaviour_scores[row] >= settings.needed_behaviour and not incident.is_open
        if is_news or is_breach or is_suspect or rows.odd_fields[row] != NO_FIELD:
            found.changes[row] = SUPERSEDES if incident.is_open else OPENS
            _open(incident, rows.nows[row], False)
        elif not incident.is_open:
            found.changes[row] = _try_opening_for_run(tables, settings, rows, row)
        elif rows.breaches[row] != NO_FIELD or rows.is_odd[row]:
            _follow_calm(tables, settings, rows, row)
        else:
            found.changes[row] = _try_closing(tables, settings, rows, row, is_at_fault)
        if found.changes[row] == OPENS:
            note_opening(tables, rows.nows[row])


@inline
def _start_afresh(tables: Tables, rows: Rows, row: int) -> None:
    """Any incident has been closed from outside."""
    tables.incidents[rows.slots[row]].is_open = False
    ignore_run(tables.runs[rows.slots[row]], 0.0)
    place = rows.series_places[row]
    if place != NO_PLACE:
        tables.watches[place].event_rows = 0
        for fault in tables.faults[place]:
            fault.kind = NOTHING


@inline
def _accept(tables: Tables, rows: Rows, row: int) -> None:
    """Close the incident, and take the fields that are at fault as they are."""
    tables.incidents[rows.slots[row]].is_open = False
    ignore_run(tables.runs[rows.slots[row]], rows.severities[row])
    place = rows.series_places[row]
    if place != NO_PLACE:
        excuse_all_hours(tables.excuses[place], rows.nows[row])
        for fault in tables.faults[place]:
            fault.is_over = True


@inline
def _try_opening_for_run(tables: Tables, settings: Settings, rows: Rows, row: int) -> int:
    run = tables.runs[rows.slots[row]]
    place = rows.places[row]
    is_supported = rows.is_mature[row] and rows.is_in_excursion[row] and rows.is_out_of_range[row]
    has_run = run.evidence >= settings.needed_run * (_SUPPORTED_RUNS if is_supported else 1.0)
    # On its first day a series has evidence only for a sudden move. With that, even a young model's word will do.
    if is_supported and rows.ages[row] < DAY and rows.has_evidence[row]:
        has_run = run.evidence >= settings.needed_first_day_run * _SUPPORTED_RUNS
    has_flags = rows.n_outliers[row] >= find_needed_flags(settings.needed_run) and rows.severities[row] >= FLAGGED
    if rows.is_relearning[row] or rows.is_new_normal[row] or not (has_run or has_flags):
        return NO_CHANGE
    if rows.is_mature[row]:
        if is_run_excused(tables.excuses[place], rows, row):
            run.evidence = 0
            return NO_CHANGE
        is_long = has_flags or run.evidence >= _UNSUPPORTED_RUNS * settings.needed_run
        is_lone = rows.judged.shape[1] == 1 and math.isfinite(rows.judged[row, 0])  # It has no field to part from.
        if (is_lone and not rows.is_out_of_range[row]) or not (is_long or rows.is_in_excursion[row]):
            return NO_CHANGE
    _open(tables.incidents[rows.slots[row]], rows.nows[row], not has_run)
    if place != NO_PLACE:
        tables.watches[place].event_rows = CALM_ROWS
        tables.watches[place].worsened_at = rows.nows[row]
    return OPENS


@inline
def _open(incident: Any, now: float, is_scattered: bool) -> None:
    incident.is_open = True
    incident.is_scattered = is_scattered
    incident.opened_at = incident.alarmed_at = now
    incident.calm_rows = 0


@inline
def _try_closing(tables: Tables, settings: Settings, rows: Rows, row: int, is_at_fault: bool) -> int:
    if rows.is_adopted[row] or _is_new_normal(tables, settings, rows, row, is_at_fault):
        _accept(tables, rows, row)
        return IS_RELEARNT
    if not _follow_calm(tables, settings, rows, row) or is_at_fault:
        return NO_CHANGE
    tables.incidents[rows.slots[row]].is_open = False
    ignore_run(tables.runs[rows.slots[row]], rows.severities[row])
    return RECOVERS


@inline
def _follow_calm(tables: Tables, settings: Settings, rows: Rows, row: int) -> bool:
    """Gives whether the model's scores have been ordinary for long enough."""
    incident = tables.incidents[rows.slots[row]]
    has_run = tables.runs[rows.slots[row]].evidence >= _STAYING_RUNS * settings.needed_run
    if has_run or rows.n_outliers[row] > 0 or rows.behaviour_scores[row] >= FLAGGED:
        incident.alarmed_at = rows.nows[row]
        incident.calm_rows = 0
        return False
    incident.calm_rows = min(incident.calm_rows + 1, _CALM_SCATTERED_ROWS)
    is_calm = incident.calm_rows >= (_CALM_SCATTERED_ROWS if incident.is_scattered else CALM_ROWS)
    calm_seconds = rows.nows[row] - incident.alarmed_at
    is_calm |= rows.is_event[row] and calm_seconds >= _CALM_EVENT_SECONDS
    return bool(is_calm and calm_seconds >= _CALM_SECONDS)


@inline
def _is_new_normal(tables: Tables, settings: Settings, rows: Rows, row: int, is_at_fault: bool) -> bool:
    length = rows.nows[row] - tables.incidents[rows.slots[row]].opened_at
    is_old = length >= settings.relearn_seconds and not rows.is_event[row]
    if is_at_fault:
        is_due = rows.is_new_normal[row] or is_old
        return bool(is_due and has_settled(tables, settings, rows.places[row], rows.nows[row], length))
    return bool(rows.is_new_normal[row] or (is_old and rows.episodes[row] == 0))  # An episode gives its own verdict.
