"""What one field of one bucket holds, for each `take`."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamforest.jit import inline
from streamforest.job import Field
from streamforest.online.shaping.sketches import (
    Words,
    add_to_distinct,
    add_to_histogram,
    count_distinct,
    read_percentile,
)
from streamforest.records.marks import BAR, NO_SERIES, READING, SUM

# The first two are the last reading of what must be a single series.
ONLY, COUNTER, LAST, MEAN, TOTAL, MIN, MAX, COUNT, SHARE, DISTINCT, PERCENTILE = range(11)
_TAKES = {"last": LAST, "mean": MEAN, "sum": TOTAL, "min": MIN, "max": MAX}
_TAKES |= {"count": COUNT, "share": SHARE, "distinct": DISTINCT}
_POINTS_PER_BAR = 8  # Over which the events in a histogram's bar are spread.

TAKE = np.dtype([("kind", "i4"), ("sketch", "i4"), ("group", "i4"), ("percentile", "f8")], align=True)  # By column.

CELL = np.dtype(
    [
        ("weight", "f8"),  # The number of records, or of the events that they stand for.
        ("value", "f8"),  # Their sum, extreme or last value.
        ("time", "f8"),  # Of the newest.
        ("series", "i8"),
        ("n_keys", "i2"),  # Of its sketch, as is the next.
        ("shift", "u1"),
        ("record_kind", "u1"),
        ("is_given", "?"),
        ("is_mixed", "?"),  # Whether several series have met in it.
    ],
    align=True,
)


def find_take(field: Field) -> int:
    if field.type == "counter":
        return COUNTER
    if field.take is None:
        return LAST if field.type == "category" else ONLY
    return _TAKES.get(field.take, PERCENTILE)


@inline
def adds_up(kind: int) -> bool:
    """Whether it is 0 for an empty bucket, and too small for a part of one."""
    return kind in (COUNT, TOTAL, DISTINCT)


@inline
def add_value(cell: Any, sketches: NDArray[np.int32], take: Any, value: float, time: float, mark: Any) -> None:
    is_first = not cell.is_given
    if take.kind <= LAST and mark.kind == READING:
        _add_reading(cell, take.kind, value, time, mark.series)
        return
    cell.is_given = True
    cell.record_kind = mark.kind
    cell.time = time if is_first else max(cell.time, time)
    weight = 1.0 if mark.kind == READING else mark.weight
    width = mark.width if mark.kind == BAR and take.kind != SHARE else 0.0
    if not weight > 0:
        return
    if take.kind == PERCENTILE:
        _add_to_percentile(cell, sketches[take.sketch], value, width, weight)
    elif take.kind == DISTINCT:
        add_to_distinct(cell, sketches[take.sketch], value)
    elif take.kind == MIN:
        cell.value = min(cell.value, value) if cell.weight else value
    elif take.kind == MAX:
        cell.value = max(cell.value, value + width) if cell.weight else value + width
    else:
        cell.value += (value + width / 2) * weight
    cell.weight += weight


@inline
def read_value(cell: Any, sketches: NDArray[np.int32], take: Any) -> float:
    """NaN if it has none. A counter of OTLP sums gives what it has gained."""
    if take.kind == DISTINCT:
        return count_distinct(cell, sketches[take.sketch])
    if take.kind == COUNT:
        return float(cell.weight)
    if take.kind == TOTAL:
        return float(cell.value)
    if cell.is_mixed or not cell.is_given:
        return math.nan
    if take.kind <= LAST and cell.record_kind == READING:
        return float(cell.value)
    if take.kind == COUNTER or (take.kind <= LAST and cell.record_kind == SUM):
        return float(cell.weight)
    if cell.weight == 0:
        return math.nan
    if take.kind == PERCENTILE:
        return read_percentile(cell, sketches[take.sketch], take.percentile)
    return float(cell.value if take.kind in (MIN, MAX) else cell.value / cell.weight)


@inline
def _add_reading(cell: Any, kind: int, value: float, time: float, series: int) -> None:
    if cell.is_given and kind != LAST:
        cell.is_mixed |= series != cell.series or (series == NO_SERIES and time == cell.time and value != cell.value)
    if time >= cell.time or not cell.is_given:
        cell.value = value
        cell.time = time
        cell.series = series
    cell.is_given = True


@inline
def _add_to_percentile(cell: Any, words: Words, value: float, width: float, weight: float) -> None:
    n_points = _POINTS_PER_BAR if width > 0 else 1
    for point in range(n_points):
        add_to_histogram(cell, words, value + width * (point + 0.5) / n_points, weight / n_points)
