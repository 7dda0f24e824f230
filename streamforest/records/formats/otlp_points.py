"""Scanning OTLP's Protobuf for the data points of the wanted metrics.

Protobuf's own parser makes a Python object of each point, which alone costs more than all the rest of a job. It still
reads attributes, JSON, and any message that this scan finds UNUSUAL.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamforest.jit import inline, kernel_in_place
from streamforest.records.buffers import Bytes, as_array, load_word
from streamforest.records.formats.hashing import EMPTY_HASH, UNWANTED, add_bytes, find_column, mix
from streamforest.records.formats.otlp_bars import add_bars, add_exponential_bars, add_record
from streamforest.records.formats.otlp_layout import (
    AMOUNT,
    AS_DOUBLE,
    AS_INT,
    ATTRIBUTES,
    CHILDREN,
    COUNT,
    DELTA,
    EXPONENTIAL,
    EXPONENTIAL_ATTRIBUTES,
    FINE,
    FLAGS,
    GAUGE,
    HISTOGRAM,
    HISTOGRAM_ATTRIBUTES,
    HISTOGRAM_FLAGS,
    IS_MONOTONIC,
    NAME,
    NO_METRICS,
    NO_RECORDED_VALUE,
    OWN_COUNT,
    OWN_SUM,
    OWN_VALUE,
    OWNER,
    POINTS,
    RESOURCE_METRICS,
    START_TIME,
    SUFFIXES,
    SUMMARY,
    TEMPORALITY,
    TIME,
    TOO_MANY,
    TOTAL,
    UNIT,
    UNUSUAL,
    Scan,
)
from streamforest.records.formats.otlp_wire import MALFORMED, find_field, read_double, read_field, read_varint
from streamforest.records.marks import BAR, READING, SUM

_COUNT_SUFFIX = as_array(SUFFIXES[OWN_COUNT].encode())
_SUM_SUFFIX = as_array(SUFFIXES[OWN_SUM].encode())
_NANOSECONDS = 1e9


@kernel_in_place
def scan_messages(
    data: Bytes,
    starts: NDArray[np.int64],
    lengths: NDArray[np.int64],
    slots: NDArray[Any],
    wants_all: bool,
    most_records: int,
    scan: Scan,
) -> None:
    """A message with a problem gives nothing."""
    tally = scan.tally[0]
    run = scan.runs[-1]  # Filled in on the way down, and copied for each run.
    for message in range(len(starts)):
        before = (tally["runs"], tally["points"], tally["records"], tally["skipped"])
        run["message"] = message
        problem = _scan_message(data, starts[message], starts[message] + lengths[message], slots, wants_all, run, scan)
        if problem == FINE and tally["records"] - before[2] > most_records:
            problem = TOO_MANY
        if problem != FINE:
            tally["runs"], tally["points"], tally["records"], tally["skipped"] = before
        scan.problems[message] = problem


@inline
def _scan_message(data: Bytes, place: int, end: int, slots: NDArray[Any], wants_all: bool, run: Any, scan: Scan) -> int:
    problem = NO_METRICS if place < end else FINE
    while place < end and problem in (FINE, NO_METRICS):
        tag, start, place = read_field(data, place, end)
        if tag == RESOURCE_METRICS:
            problem = _scan_resource(data, start, place, slots, wants_all, run, scan)
        elif tag == MALFORMED:
            problem = UNUSUAL
    return problem


@inline
def _scan_resource(
    data: Bytes, place: int, end: int, slots: NDArray[Any], wants_all: bool, run: Any, scan: Scan
) -> int:
    run["resource_start"], run["resource_end"] = find_field(data, place, end, OWNER)
    problem = FINE
    while place < end and problem == FINE:
        tag, start, place = read_field(data, place, end)
        if tag == CHILDREN:
            problem = _scan_scope(data, start, place, slots, wants_all, run, scan)
        elif tag == MALFORMED:
            problem = UNUSUAL
    return problem


@inline
def _scan_scope(data: Bytes, place: int, end: int, slots: NDArray[Any], wants_all: bool, run: Any, scan: Scan) -> int:
    run["scope_start"], run["scope_end"] = find_field(data, place, end, OWNER)
    problem = FINE
    while place < end and problem == FINE:
        tag, start, place = read_field(data, place, end)
        if tag == CHILDREN:
            problem = _scan_metric(data, start, place, slots, wants_all, run, scan)
        elif tag == MALFORMED:
            problem = UNUSUAL
    return problem


@inline
def _scan_metric(data: Bytes, place: int, end: int, slots: NDArray[Any], wants_all: bool, run: Any, scan: Scan) -> int:
    run["name_start"] = run["name_end"] = run["unit_start"] = run["unit_end"] = run["form"] = 0
    contents = (0, 0)
    while place < end:
        tag, start, place = read_field(data, place, end)
        if tag == NAME:
            run["name_start"], run["name_end"] = start, place
        elif tag == UNIT:
            run["unit_start"], run["unit_end"] = start, place
        elif tag in (GAUGE, TOTAL, HISTOGRAM, EXPONENTIAL, SUMMARY):
            run["form"] = tag
            contents = (start, place)
        elif tag == MALFORMED:
            return UNUSUAL

    name = add_bytes(EMPTY_HASH, data[run["name_start"] : run["name_end"]])
    first_part = OWN_COUNT if run["form"] == SUMMARY else OWN_VALUE
    last_part = OWN_VALUE if run["form"] in (GAUGE, TOTAL) else OWN_SUM
    is_skipped = True
    for part in range(first_part, last_part + 1):
        run["part"] = part
        run["path"] = (
            name if part == OWN_VALUE else add_bytes(name, _COUNT_SUFFIX if part == OWN_COUNT else _SUM_SUFFIX)
        )
        run["column"] = find_column(slots, run["path"])
        if wants_all or run["column"] != UNWANTED:
            is_skipped = False
            problem = _scan_run(data, contents[0], contents[1], run, scan)
            if problem != FINE:
                return problem
    scan.tally[0]["skipped"] += is_skipped
    return FINE


@kernel_in_place
def _scan_run(data: Bytes, first: int, end: int, run: Any, scan: Scan) -> int:
    is_delta = False
    is_monotonic = False
    place = first
    while place < end:
        tag, start, place = read_field(data, place, end)
        if tag == TEMPORALITY:
            is_delta = read_varint(data, start, place)[0] == DELTA
        elif tag == IS_MONOTONIC:
            is_monotonic = read_varint(data, start, place)[0] != 0
        elif tag == MALFORMED:
            return UNUSUAL
    if run["form"] in (GAUGE, TOTAL):
        run["kind"] = SUM if is_monotonic and run["form"] == TOTAL else READING
    else:
        run["kind"] = BAR if run["part"] == OWN_VALUE else SUM
    run["is_cumulative"] = run["kind"] != READING and not is_delta

    tally = scan.tally[0]
    problem = FINE
    place = first
    while place < end and problem == FINE:
        tag, start, place = read_field(data, place, end)
        if tag == POINTS:
            problem = _scan_point(data, start, place, run, scan)
    scan.runs[min(tally["runs"], len(scan.runs) - 1)] = run
    tally["runs"] += 1
    return problem


@inline
def _scan_point(data: Bytes, first: int, end: int, run: Any, scan: Scan) -> int:
    tally = scan.tally[0]
    point = scan.points[min(tally["points"], len(scan.points) - 1)]
    point["run"] = tally["runs"]
    problem, has_value, value = _read_point(data, first, end, run, point)
    n_before = tally["records"]
    if problem == FINE and has_value:
        if run["kind"] == READING:
            add_record(scan, value, 1.0, 0.0)
        elif run["kind"] == SUM:
            if np.isfinite(value):
                add_record(scan, 1.0, value, 0.0)
        elif run["form"] == HISTOGRAM:
            problem = add_bars(data, first, end, run["is_cumulative"] != 0, scan)
        else:
            problem = add_exponential_bars(data, first, end, run["is_cumulative"] != 0, scan)
    tally["points"] += tally["records"] > n_before
    tally["skipped"] += tally["records"] == n_before
    return problem


@inline
def _read_point(data: Bytes, place: int, end: int, run: Any, point: Any) -> tuple[int, bool, float]:
    """Fills in `point`. Gives the problem, whether there is a value, and the value."""
    attributes_tag = ATTRIBUTES
    flags_tag = FLAGS
    if run["form"] in (HISTOGRAM, EXPONENTIAL):
        attributes_tag = HISTOGRAM_ATTRIBUTES if run["form"] == HISTOGRAM else EXPONENTIAL_ATTRIBUTES
        flags_tag = HISTOGRAM_FLAGS
    is_number = run["form"] in (GAUGE, TOTAL)
    point["attributes_start"] = point["attributes_end"] = 0
    point["time"] = np.nan
    point["start"] = 0.0
    is_recorded = True
    has_value = not is_number and (run["part"] != OWN_SUM or run["form"] == SUMMARY)  # Zeros are not written.
    value = 0.0
    while place < end:
        field_start = place
        tag, start, place = read_field(data, place, end)
        if tag == attributes_tag:
            if point["attributes_end"] == 0:
                point["attributes_start"] = field_start
            elif point["attributes_end"] != field_start:
                return UNUSUAL, False, 0.0
            point["attributes_end"] = place
        elif tag == TIME and load_word(data, start):
            point["time"] = load_word(data, start) / _NANOSECONDS
        elif tag == START_TIME and run["is_cumulative"]:  # Others may have a new start each time, yet no new series.
            point["start"] = load_word(data, start) / _NANOSECONDS
        elif (tag == AS_DOUBLE and is_number) or (tag == AMOUNT and run["part"] == OWN_SUM):
            has_value = True
            value = read_double(data, start)
        elif (tag == AS_INT and is_number) or (tag == COUNT and run["part"] == OWN_COUNT):
            has_value = True
            value = float(np.int64(load_word(data, start)))
        elif tag == flags_tag:
            is_recorded = not np.int64(read_varint(data, start, place)[0]) & NO_RECORDED_VALUE
        elif tag == MALFORMED:
            return UNUSUAL, False, 0.0
    return FINE, has_value and is_recorded, value


@kernel_in_place
def fill_marks(
    scan: Scan, run_hashes: NDArray[np.uint64], point_hashes: NDArray[np.uint64], marks: NDArray[Any]
) -> None:
    """The hashes are of each run's resource and scope, and of each point's attributes."""
    for place in range(len(marks)):
        record = scan.records[place]
        point = scan.points[record["point"]]
        run = scan.runs[point["run"]]
        series = mix(mix(run["path"] ^ run_hashes[point["run"]]) ^ point_hashes[record["point"]])
        series = _add_number(series, point["start"])
        if run["kind"] == BAR:
            series = _add_number(_add_number(series, record["value"]), record["width"])
        mark = marks[place]
        mark["series"] = series | np.uint64(1)  # Never NO_SERIES.
        mark["started_at"] = point["start"]
        mark["weight"] = record["weight"]
        mark["width"] = record["width"]
        mark["kind"] = run["kind"]
        mark["is_cumulative"] = run["is_cumulative"] != 0


@inline
def _add_number(hashed: np.uint64, number: float) -> np.uint64:
    return mix(hashed ^ np.float64(number).view(np.uint64))
