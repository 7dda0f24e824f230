"""The bars of OTLP's histograms, as records."""

from typing import Any

import numpy as np

from streamforest.jit import inline, kernel_in_place
from streamforest.records.buffers import Bytes, load_word
from streamforest.records.formats.otlp_layout import (
    BAR_COUNTS,
    BOUNDS,
    FINE,
    LOOSE_BAR_COUNT,
    LOOSE_BOUND,
    NEGATIVE,
    OFFSET,
    POSITIVE,
    SCALE,
    SIDE_COUNTS,
    UNUSUAL,
    WRONG_BARS,
    WRONG_BOUNDS,
    WRONG_SCALE,
    ZERO_COUNT,
    Scan,
)
from streamforest.records.formats.otlp_wire import (
    MALFORMED,
    TYPE_BITS,
    read_double,
    read_field,
    read_signed,
    read_varint,
)

_LEAST_SCALE = -10
_GREATEST_SCALE = 20
_LARGEST_EXPONENT = 1_000.0  # Of two. It keeps bounds and widths finite.
_LARGEST_BOUND = 2.0**_LARGEST_EXPONENT


@inline
def add_record(scan: Scan, value: float, weight: Any, width: float) -> None:
    """For the point that is being read."""
    tally = scan.tally[0]
    record = scan.records[min(tally["records"], len(scan.records) - 1)]
    record["point"] = tally["points"]
    record["value"] = value
    record["weight"] = weight
    record["width"] = width
    tally["records"] += 1


@kernel_in_place
def add_bars(data: Bytes, place: int, end: int, keeps_empty: bool, scan: Scan) -> int:
    """As in Prometheus, the first bar starts at zero if it ends above that, and an open end stands at its one bound.

    The first bar is kept even if empty, since it shows that its entity is alive.
    """
    counts = bounds = (0, 0)
    while place < end:
        tag, start, place = read_field(data, place, end)
        if tag == BAR_COUNTS and counts[1] == 0:
            counts = (start, place)
        elif tag == BOUNDS and bounds[1] == 0:
            bounds = (start, place)
        elif tag in (BAR_COUNTS, BOUNDS, LOOSE_BAR_COUNT, LOOSE_BOUND):
            return UNUSUAL
    n_bytes = bounds[1] - bounds[0]
    if counts[0] == counts[1]:
        return FINE
    if n_bytes % 8 or counts[1] - counts[0] != n_bytes + 8:
        return WRONG_BARS
    if n_bytes == 0:
        return FINE
    low = min(_read_bound(data, bounds[0], 0.0), 0.0)
    previous = -np.inf
    for offset in range(0, n_bytes + 8, 8):
        high = low
        if offset < n_bytes:
            if not read_double(data, bounds[0] + offset) >= previous:
                return WRONG_BOUNDS
            previous = read_double(data, bounds[0] + offset)
            high = _read_bound(data, bounds[0] + offset, low)
        count = load_word(data, counts[0] + offset)
        is_void = offset == n_bytes and previous == np.inf  # Nothing lies beyond a bound that is itself open.
        if (count or keeps_empty or offset == 0) and not is_void:
            add_record(scan, low, count, high - low)
        low = high
    return FINE


@inline
def _read_bound(data: Bytes, start: int, if_open: float) -> float:
    bound: float = read_double(data, start)
    return bound if abs(bound) < _LARGEST_BOUND else if_open


@kernel_in_place
def add_exponential_bars(data: Bytes, place: int, end: int, keeps_empty: bool, scan: Scan) -> int:
    """The bar of zeros comes first, even if empty."""
    positive = negative = (0, 0)
    scale = 0
    n_zeros = np.uint64(0)
    while place < end:
        tag, start, place = read_field(data, place, end)
        if tag == SCALE:
            scale = read_signed(data, start, place)
        elif tag == ZERO_COUNT:
            n_zeros = load_word(data, start)
        elif tag == POSITIVE:
            positive = (start, place)
        elif tag == NEGATIVE:
            negative = (start, place)
    if not _LEAST_SCALE <= scale <= _GREATEST_SCALE:
        return WRONG_SCALE
    add_record(scan, 0.0, n_zeros, 0.0)
    for sign, (start, stop) in ((1, positive), (-1, negative)):
        if not _add_side(data, start, stop, 0.5**scale, sign, keeps_empty, scan):
            return UNUSUAL
    return FINE


@inline
def _add_side(data: Bytes, place: int, end: int, step: float, sign: int, keeps_empty: bool, scan: Scan) -> bool:
    """Whether it could be read. Bar `index` runs from 2 to the power of `index * step`."""
    index = 0
    counts = (0, 0)
    while place < end:
        tag, start, place = read_field(data, place, end)
        if tag == OFFSET:
            index = read_signed(data, start, place)
        elif tag == SIDE_COUNTS and counts[1] == 0:
            counts = (start, place)
        elif tag == MALFORMED or tag >> TYPE_BITS == SIDE_COUNTS >> TYPE_BITS:
            return False
    place, end = counts
    inner = _find_edge(index * step)
    while place < end:
        count, place = read_varint(data, place, end)
        index += 1
        outer = _find_edge(index * step)
        if count or keeps_empty:
            add_record(scan, inner if sign > 0 else -outer, count, outer - inner)
        inner = outer
    return place == end


@inline
def _find_edge(exponent: float) -> float:
    return float(np.exp2(max(-_LARGEST_EXPONENT, min(exponent, _LARGEST_EXPONENT))))
