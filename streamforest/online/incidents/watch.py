"""Weighing a series' findings against the budget, and following the fields that it has paged for."""

import math
from typing import Any

import numpy as np

from streamforest.detectors.reasons import NO_FIELD
from streamforest.jit import inline
from streamforest.online.incidents.budget import (
    ANY,
    LASTING,
    N_MEASURES,
    find_boost,
    find_needed,
    find_youth,
    note_near_miss,
    pass_time,
)
from streamforest.online.incidents.faults import CALM_ROWS, blame, find_distance, find_news, follow_fault
from streamforest.online.incidents.inputs import Fields, Settings, Tables
from streamforest.online.series.excursions import NOTABLE_EVIDENCE
from streamforest.online.series.findings import NOTHING
from streamforest.online.step import StepTable
from streamforest.online.verdicts.book import UNACCEPTED

_STALE_ROWS = 10  # A score that has been high for longer has another cause, and says nothing of new evidence.
_LEAST_INTERVAL = 1.0  # Faster rows are not that many more chances of a false page.
_WORSENING = 1.1  # A fault that has grown by this factor
_SETTLED_SHARE = 0.5  # within this last share of its incident is not yet a new normal. So a leak stays open.

# While several entities have just paged, an incident may be one of a group, and not have paged by itself. A second
# fault so soon after is then no part of the same event. The same goes for one that a dismissal may be holding back.
CROWD = 3
_CROWD_SECONDS = 900.0
_LEAP = 4.0  # Times as far past its limit as the leading field has been.
_FIRST_LEAP = 16.0  # In the row after a page, when a fault may still be on its way up.

WATCH = np.dtype(
    [
        ("worsened_at", "f8"),
        ("worst", "f4"),  # The distance of the leading field past its limit.
        ("peaks", "f4", (N_MEASURES,)),  # Of the near miss that is under way.
        ("lead", "i4"),
        ("peak_rows", "u1"),  # 1 + the rows since that was last notable, or 0 if there is none.
        ("event_rows", "u1"),  # For this many more, evidence belongs to the last page.
        ("has_faults", "?"),
        ("is_counted", "?"),  # Among the job's series.
    ]
)


@inline
def weigh_findings(tables: Tables, settings: Settings, step: StepTable, row: int, fields: Fields) -> bool:
    """Gives whether they call for a page."""
    watch = tables.watches[fields.place]
    faults = tables.faults[fields.place]
    if not watch.is_counted:
        watch.is_counted = True
        tables.n_series[0] += 1
    is_same_event = watch.event_rows > 0
    watch.event_rows -= is_same_event
    if watch.peak_rows:
        _follow_near_miss(tables, watch, step.nows[row], is_same_event)
    if not step.has_evidence[row]:
        return False
    is_in_crowd = step.nows[row] - tables.openings[0] <= _CROWD_SECONDS
    if is_in_crowd or step.has_dismissal[row]:
        is_same_event = is_same_event and not watch.has_faults
        if watch.event_rows > 0 and _has_leapt(tables, settings, fields):
            step.leads[row] = watch.lead
            return True
    news = find_news(faults, fields.findings)
    if news.lead == NO_FIELD:
        return False

    interval = max(step.intervals[row], _LEAST_INTERVAL)
    boost = find_boost(step.model_scores[row], tables.n_series[0]) if step.sustained_rows[row] <= _STALE_ROWS else 1.0
    youth = find_youth(step.ages[row], interval)
    total = boost * news.total - youth
    lasting = news.lasting - youth
    pass_time(tables.near_misses, step.nows[row])
    needed_total, needed_lasting = find_needed(tables.near_misses, tables.n_series[0], len(faults), interval)
    step.urgencies[row] = max(total / needed_total, lasting / needed_lasting) / settings.sensitivity_factor

    has_paged_before = step.answers[row] == UNACCEPTED and fields.findings[news.lead].evidence > NOTABLE_EVIDENCE
    is_enough = (step.urgencies[row] >= 1 or has_paged_before) and step.is_mature[row]
    explains_a_run = is_same_event and not watch.has_faults  # The model has just paged, and named no field.
    if not (is_enough or explains_a_run):
        _extend_near_miss(tables, watch, total, lasting)
        return False
    is_page = is_enough and not (is_same_event and tables.incidents[step.slots[row]].is_open)
    if is_page or not watch.has_faults:
        step.leads[row] = watch.lead = news.lead
        watch.worst = 0
        watch.worsened_at = step.nows[row]
    blame(faults, fields.findings, news.lead)
    watch.has_faults = True
    watch.event_rows = CALM_ROWS
    return bool(is_page)


@inline
def note_opening(tables: Tables, now: float) -> None:
    for place in range(CROWD - 1):
        tables.openings[place] = tables.openings[place + 1]
    tables.openings[CROWD - 1] = now


@inline
def _has_leapt(tables: Tables, settings: Settings, fields: Fields) -> bool:
    watch = tables.watches[fields.place]
    fault = tables.faults[fields.place, watch.lead]
    leap = _FIRST_LEAP if watch.event_rows == CALM_ROWS - 1 else _LEAP
    is_at_fault = watch.has_faults and watch.worst > 0 and fields.findings[watch.lead].evidence > 0
    return bool(is_at_fault and find_distance(fault, fields.values[settings.columns[watch.lead]]) > leap * watch.worst)


@inline
def follow_faults(tables: Tables, settings: Settings, now: float, fields: Fields) -> bool:
    """Gives whether a field is not yet back."""
    watch = tables.watches[fields.place]
    if not watch.has_faults:
        return False
    watch.has_faults = is_at_fault = False
    for field in range(len(settings.columns)):
        fault = tables.faults[fields.place, field]
        if fault.kind == NOTHING:
            continue
        value = fields.values[settings.columns[field]]
        if field == watch.lead and math.isfinite(value) and find_distance(fault, value) > _WORSENING * watch.worst:
            watch.worst = find_distance(fault, value)
            watch.worsened_at = now
        follow_fault(fault, fields.findings[field], value)
        watch.has_faults |= fault.kind != NOTHING
        is_at_fault |= fault.kind != NOTHING and not fault.is_over
    return is_at_fault


@inline
def has_settled(tables: Tables, settings: Settings, place: int, now: float, length: float) -> bool:
    """Whether the leading fault of an incident of this length is neither worsening nor on its way back."""
    watch = tables.watches[place]
    fault = tables.faults[place, watch.lead]
    if fault.calm_rows > 0 and not fault.is_over:
        return False
    return bool(now - watch.worsened_at >= min(_SETTLED_SHARE * length, settings.relearn_seconds))


@inline
def _extend_near_miss(tables: Tables, watch: Any, total: float, lasting: float) -> None:
    """It goes on while it is notable. Counted piece by piece, a leak would take the threshold up with it."""
    watch.peaks[ANY] = max(watch.peaks[ANY], total)
    watch.peaks[LASTING] = max(watch.peaks[LASTING], lasting)
    is_notable = total > tables.near_misses[ANY].level or lasting > tables.near_misses[LASTING].level
    if is_notable or watch.peak_rows == 0:
        watch.peak_rows = 1


@inline
def _follow_near_miss(tables: Tables, watch: Any, now: float, has_paged: bool) -> None:
    watch.peak_rows += 1
    if watch.peak_rows <= CALM_ROWS and not has_paged:
        return
    pass_time(tables.near_misses, now)
    for measure in range(N_MEASURES):
        if not has_paged:
            note_near_miss(tables.near_misses[measure], watch.peaks[measure])
        watch.peaks[measure] = 0
    watch.peak_rows = 0
