"""The fields that an entity has paged for: whether each is back, and what evidence is still news meanwhile."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamforest.detectors.reasons import NO_FIELD
from streamforest.jit import inline
from streamforest.online.series.excursions import NOTABLE_EVIDENCE
from streamforest.online.series.findings import FALLING, HIGH, LOW, MISSED, NOTHING, RISING, STUCK

CALM_ROWS = 10  # A field is back after this many, and evidence that comes closer together is one event.

_SECOND_JUMP_WEIGHT = 3.0  # In a field that is at fault already, a jump stands for all the views that it would move.
_CLEAR_JUMP = 1.0
_ROUNDING = 1.2e-7  # Of a float32.
_LEAST_SHARE = 0.1  # Of the leading field's evidence, for another to be at fault too.

FAULT = np.dtype(
    [
        ("limit", "f4"),
        ("kind", "u1"),  # NOTHING if the field is not at fault.
        ("calm_rows", "u1"),
        ("steady_rows", "u1"),  # Since it last jumped, or was back.
        ("is_over", "?"),  # Whether it is back or the new normal. Until its views have caught up, they are no news.
    ]
)


class News(NamedTuple):
    """The evidence of a row that no page has told of. Fields add up as logarithms, so many can outweigh one."""

    total: float
    lasting: float
    lead: int  # The field with the most.


@inline
def find_news(faults: NDArray[Any], findings: NDArray[Any]) -> News:
    total = lasting = most = 0.0
    lead = NO_FIELD
    for field in range(len(faults)):
        if findings[field].evidence > 0:
            weight = _weigh(faults[field], findings[field])
            total += weight
            lasting += math.log1p(findings[field].lasting) if faults[field].kind == NOTHING else weight
            if weight > most:
                most = weight
                lead = field
    return News(total, lasting, lead)


@inline
def blame(faults: NDArray[Any], findings: NDArray[Any], lead: int) -> None:
    least = _LEAST_SHARE * _weigh(faults[lead], findings[lead])
    for field in range(len(faults)):
        fault = faults[field]
        finding = findings[field]
        if finding.evidence > 0 and _weigh(fault, finding) > least:
            if fault.kind == NOTHING or fault.is_over:
                fault.kind = finding.kind
                fault.limit = finding.limit
            fault.is_over = False
            fault.calm_rows = fault.steady_rows = 0


@inline
def follow_fault(fault: Any, finding: Any, value: float) -> None:
    """A value that is absent says nothing either way."""
    if math.isnan(finding.low) and not (math.isfinite(value) and fault.kind != STUCK):
        return
    is_evident = finding.evidence > NOTABLE_EVIDENCE
    if fault.is_over:
        is_away = is_evident
    elif fault.kind == MISSED:
        is_away = is_evident and finding.is_overdue
    else:
        is_away = find_distance(fault, value) >= 0 or (not math.isnan(finding.low) and finding.is_rough)
    has_jumped = is_evident and abs(finding.sudden) > _CLEAR_JUMP
    is_back = not (is_away or fault.is_over)
    fault.steady_rows = 0 if has_jumped or is_back else min(fault.steady_rows + 1, CALM_ROWS)
    fault.calm_rows = 0 if is_away else fault.calm_rows + 1
    if fault.calm_rows < CALM_ROWS:
        return
    if fault.is_over or not is_evident:
        fault.kind = NOTHING
    fault.is_over = True
    fault.calm_rows = 0
    fault.steady_rows = CALM_ROWS


@inline
def find_distance(fault: Any, value: float) -> float:
    """How far the value is past the fault's limit. Negative once it is back."""
    if fault.kind == STUCK:
        return 0.0 if abs(value - fault.limit) <= _ROUNDING * abs(value) else -1.0
    direction = _find_direction(fault)
    return float(direction * (value - fault.limit)) if direction else -1.0


@inline
def _weigh(fault: Any, finding: Any) -> float:
    if fault.kind == NOTHING:
        return math.log1p(finding.evidence)
    is_returning = finding.sudden * _find_direction(fault) < 0
    if fault.steady_rows < CALM_ROWS or is_returning:
        return 0.0
    return math.log1p(_SECOND_JUMP_WEIGHT * abs(finding.sudden))


@inline
def _find_direction(fault: Any) -> int:
    if fault.kind in (HIGH, RISING):
        return 1
    return -1 if fault.kind in (LOW, FALLING) else 0
