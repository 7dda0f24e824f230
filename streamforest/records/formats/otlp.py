"""OpenTelemetry's metrics, as Protobuf or JSON. A data point is a record, and so is each bar of a histogram.

A value's path is its metric's name. An attribute's is its key, and a point's own attribute hides its resource's.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamforest.records.absence import ABSENT
from streamforest.records.batch import Batch, Spans
from streamforest.records.buffers import as_array
from streamforest.records.faults import Faults, describe_error
from streamforest.records.formats.hashing import UNWANTED, index_paths
from streamforest.records.formats.otlp_attributes import SetReader, Sets, parse_point, parse_resource, parse_scope
from streamforest.records.formats.otlp_layout import (
    OWN_COUNT,
    POINT,
    PROBLEMS,
    RECORD,
    RUN,
    SUFFIXES,
    TALLY,
    TOO_MANY,
    UNUSUAL,
    Scan,
)
from streamforest.records.formats.otlp_messages import normalise
from streamforest.records.formats.otlp_points import fill_marks, scan_messages
from streamforest.records.marks import BAR, MARK, READING, SUM
from streamforest.records.parsed import MAX_RECORDS, TOO_MANY_RECORDS, Fields, Sample, fill_times
from streamforest.records.values import Coded, as_numbers
from streamforest.trees.tables import Floats

Indices = NDArray[np.intp]

_NAME = "OTLP metrics"
_KIND_NAMES = {READING: "gauge", SUM: "sum", BAR: "histogram"}
_BYTES_PER_ROW = 256, 64, 32  # A generous first guess at runs, points and records. A wrong one costs a second scan.


class _Points(NamedTuple):
    data: bytes  # Which the scan's places are in.
    scan: Scan
    reasons: dict[int, str]  # By message.
    resources: Sets  # By run.
    scopes: Sets  # By run.
    attributes: Sets  # By point.


class _PointReader:
    """With `wants_all`, also of metrics that give none of `paths`."""

    def __init__(self, paths: Sequence[str], *, wants_all: bool) -> None:
        self._slots = index_paths(paths)
        self._wants_all = wants_all
        self._metrics = None if wants_all else {path.removesuffix(suffix) for path in paths for suffix in SUFFIXES}
        self._resources = SetReader(parse_resource)
        self._scopes = SetReader(parse_scope)
        self._attributes = SetReader(parse_point)

    def read(self, messages: Spans) -> _Points:
        scan = self._scan(messages)
        reasons: dict[int, str] = {}
        if (scan.problems == UNUSUAL).any():
            messages = self._normalise(messages, np.flatnonzero(scan.problems == UNUSUAL), reasons)
            scan = self._scan(messages)
        for message in np.flatnonzero(scan.problems).tolist():
            problem = scan.problems[message]
            reasons[message] = TOO_MANY_RECORDS if problem == TOO_MANY else f"not valid {_NAME}: {PROBLEMS[problem]}"
        data = messages.data
        return _Points(
            data,
            scan,
            reasons,
            self._resources.read(data, scan.runs["resource_start"], scan.runs["resource_end"]),
            self._scopes.read(data, scan.runs["scope_start"], scan.runs["scope_end"]),
            self._attributes.read(data, scan.points["attributes_start"], scan.points["attributes_end"]),
        )

    def _scan(self, messages: Spans) -> Scan:
        data = as_array(messages.data)
        sizes = [int(messages.lengths.sum()) // n_bytes for n_bytes in _BYTES_PER_ROW]
        while True:
            runs, points, records = (
                np.empty(size + 1, kind) for size, kind in zip(sizes, (RUN, POINT, RECORD), strict=True)
            )
            scan = Scan(runs, points, records, np.zeros(1, TALLY), np.empty(len(messages.starts), np.int8))
            scan_messages(data, messages.starts, messages.lengths, self._slots, self._wants_all, MAX_RECORDS, scan)
            n_runs, n_points, n_records, _ = scan.tally[0].tolist()
            if n_runs < len(runs) and n_points < len(points) and n_records < len(records):
                return scan._replace(runs=runs[:n_runs], points=points[:n_points], records=records[:n_records])
            sizes = [n_runs, n_points, n_records]

    def _normalise(self, messages: Spans, unusual: Indices, reasons: dict[int, str]) -> Spans:
        encoded = [message or b"" for message in messages.to_list()]
        for place in unusual.tolist():
            try:
                encoded[place] = normalise(encoded[place], self._metrics)
            except Exception as error:  # Of any kind, since the bytes are a stranger's.
                reasons[place] = describe_error(error, _NAME)
                encoded[place] = b""
        return Spans.of(encoded)


class OtlpReader:
    def __init__(self, number_paths: Sequence[str], scalar_paths: Sequence[str]) -> None:
        self._number_paths = number_paths
        self._scalar_paths = scalar_paths
        # Without a number, only times or attributes are wanted, which every metric has.
        self._points = _PointReader([*number_paths, *scalar_paths], wants_all=not number_paths)

    def read(self, batch: Batch, rows: Indices) -> Fields:
        points = self._points.read(batch.values.take(rows))
        scan = points.scan
        records = _Records(points)
        marks = np.empty(len(scan.records), MARK)
        owners = points.resources.find_hashes() + points.scopes.find_hashes()
        fill_marks(scan, owners, points.attributes.find_hashes(), marks)
        own_rows = rows[scan.runs["message"]][records.runs]
        times = fill_times(scan.points["time"][records.points], batch, own_rows)
        scalars: dict[str, Sequence[Any]] = {
            path: records.read_scalars(path, column)
            for column, path in enumerate(self._scalar_paths, len(self._number_paths))
        }
        faults = Faults()
        faults.add_where(records.find_malformed(), f"not valid {_NAME}: an attribute is malformed")
        numbers = records.read_numbers(self._number_paths)
        fields = Fields(own_rows, numbers, scalars, faults, None, times, marks, int(scan.tally["skipped"][0]))
        return _add_refused(fields, {int(rows[message]): reason for message, reason in sorted(points.reasons.items())})


class _Records:
    def __init__(self, points: _Points) -> None:
        self._all = points
        self.points = np.ascontiguousarray(points.scan.records["point"])
        self.runs = points.scan.points["run"][self.points]
        self._columns = points.scan.runs["column"][self.runs]
        self._values = points.scan.records["value"]

    def find_malformed(self) -> NDArray[np.bool_]:
        is_wrong_run = self._all.resources.find_malformed() | self._all.scopes.find_malformed()
        is_wrong: NDArray[np.bool_] = is_wrong_run[self.runs] | self._all.attributes.find_malformed()[self.points]
        return is_wrong

    def read_numbers(self, paths: Sequence[str]) -> Floats:
        numbers = np.full((len(self.points), len(paths)), ABSENT)
        for column, path in enumerate(paths):
            if path in self._all.attributes.keys or path in self._all.resources.keys:
                attribute = self._read_attribute(path)
                known = as_numbers([ABSENT if value is None else value for value in attribute.distinct])
                numbers[:, column] = known[attribute.codes]
        given = np.flatnonzero((self._columns != UNWANTED) & (self._columns < len(paths)))
        numbers.ravel()[given * len(paths) + self._columns[given]] = self._values[given]
        return numbers

    def read_scalars(self, path: str, column: int) -> Coded:
        attribute = self._read_attribute(path)
        if column not in self._all.scan.runs["column"]:
            return attribute
        distinct, codes = np.unique(self._values, return_inverse=True)
        codes[self._columns != column] = len(distinct)
        return Coded(codes, [*distinct.tolist(), None]).fill_from(attribute)

    def _read_attribute(self, key: str) -> Coded:
        resources = self._all.resources
        if key not in self._all.attributes.keys:
            return resources.read(key, self.runs)
        own = self._all.attributes.read(key, self.points)
        return own.fill_from(resources.read(key, self.runs)) if key in resources.keys else own


def _add_refused(fields: Fields, reasons: dict[int, str]) -> Fields:
    """With an empty record for each refused row, to bear its fault."""
    if not reasons:
        return fields
    assert fields.times is not None
    assert fields.marks is not None
    places = np.searchsorted(fields.rows, list(reasons))
    new_places = places + np.arange(len(places))
    faults = Faults()
    faults.reasons = dict(zip(new_places.tolist(), reasons.values(), strict=True))
    for place, reason in fields.faults.reasons.items():
        faults.add([place + int(np.searchsorted(places, place, "right"))], reason)
    scalars: dict[str, Sequence[Any]] = {
        path: np.insert(np.array(list(values), object), places, np.array(None)).tolist()
        for path, values in fields.scalars.items()
    }
    return fields._replace(
        rows=np.insert(fields.rows, places, list(reasons)),
        numbers=np.insert(fields.numbers, places, ABSENT, axis=0),
        scalars=scalars,
        faults=faults,
        times=np.insert(fields.times, places, np.nan),
        marks=np.insert(fields.marks, places, np.zeros(1, MARK)),
    )


def read_otlp_samples(batch: Batch, rows: Indices) -> Iterator[Sample]:
    """One for each point, whose value is a sum's own amount, or the middle of a histogram's fullest bar."""
    points = _PointReader([], wants_all=True).read(batch.values.take(rows))
    scan = points.scan
    fullest = np.lexsort((-scan.records["weight"], scan.records["point"]))
    chosen = scan.records[fullest[np.searchsorted(scan.records["point"], np.arange(len(scan.points)))]]
    runs = [dict(zip(RUN.names or (), run, strict=True)) for run in scan.runs.tolist()]
    resources = [points.resources.distinct[code].values for code in points.resources.codes.tolist()]
    parts = zip(scan.points[["run", "time"]].tolist(), points.attributes.codes.tolist(), chosen.tolist(), strict=True)
    for (run_place, time), code, (_, value, weight, width) in parts:
        run = runs[run_place]
        path = points.data[run["name_start"] : run["name_end"]].decode(errors="replace") + SUFFIXES[run["part"]]
        unit = points.data[run["unit_start"] : run["unit_end"]].decode(errors="replace")
        tags = resources[run_place] | points.attributes.distinct[code].values
        yield Sample(
            int(rows[run["message"]]),
            tags | {path: weight if run["kind"] == SUM else value + width / 2},
            tuple(tags),
            None if np.isnan(time) else time,
            _KIND_NAMES[run["kind"]],
            "1" if run["part"] == OWN_COUNT else unit,
            bool(run["is_cumulative"]),
        )


def is_otlp(message: bytes) -> bool:
    """Whether it can be read, and has a data point."""
    return len(_PointReader([], wants_all=True).read(Spans.of([message])).scan.points) > 0
