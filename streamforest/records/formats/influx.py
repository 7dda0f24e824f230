"""Influx line protocol, as Telegraf writes it. A line is a record.

A tag's path is its key, a field's is `measurement.field`, and `measurement` is the line's own name.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby
from operator import itemgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamforest.records.absence import ABSENT
from streamforest.records.batch import Batch
from streamforest.records.buffers import as_array
from streamforest.records.faults import NOT_UTF8, Faults
from streamforest.records.formats.hashing import index_paths
from streamforest.records.formats.influx_lines import FIELD, MEASUREMENT, PROBLEMS, TAG, scan
from streamforest.records.formats.words import factorize_words, parse_decimals
from streamforest.records.marks import MARK
from streamforest.records.parsed import MAX_RECORDS, TOO_MANY_RECORDS, Fields, Sample, fill_times
from streamforest.records.times import as_epoch_seconds
from streamforest.records.values import Coded, as_numbers
from streamforest.trees.tables import Floats

MEASUREMENT_PATH = "measurement"
_BOOLEANS = dict.fromkeys(["t", "T", "true", "True", "TRUE"], True) | dict.fromkeys(
    ["f", "F", "false", "False", "FALSE"], False
)
_INTEGER = re.compile(r"-?[0-9]{1,20}[iu]")
_FLOAT = re.compile(r"-?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?")
_NAME_ESCAPE = re.compile(r"\\([, =])")
_STRING_ESCAPE = re.compile(r'\\(["\\])')


class InfluxReader:
    def __init__(self, number_paths: Sequence[str], scalar_paths: Sequence[str]) -> None:
        self._n_numbers = len(number_paths)
        self._scalar_paths = scalar_paths
        self._slots = index_paths([*number_paths, *scalar_paths])

    def read(self, batch: Batch, rows: NDArray[np.intp]) -> Fields:
        data = batch.values.data
        lines, hits = _scan(batch, rows, self._slots)
        counts = np.bincount(lines["message"], minlength=len(rows))
        faults = Faults()
        if counts.max(initial=0) > MAX_RECORDS:
            lines, hits = _refuse(counts > MAX_RECORDS, lines, hits, faults)
        for line in np.flatnonzero(lines["problem"]).tolist():
            faults.add([line], f"not valid line protocol: {PROBLEMS[lines['problem'][line]]}")

        columns = np.ascontiguousarray(hits["column"])
        number_hits = hits.compress((columns >= 0) & (columns < self._n_numbers))
        numbers = self._read_numbers(data, number_hits, len(lines))
        scalars = {}
        for column, path in enumerate(self._scalar_paths, self._n_numbers):
            is_own = hits["kind"] == MEASUREMENT if path == MEASUREMENT_PATH else columns == column
            scalars[path] = _read_scalars(data, hits.compress(is_own), len(lines), faults)
        marks = np.zeros(len(lines), MARK)
        marks["series"] = lines["series"] | 1  # Never NO_SERIES.
        marks["weight"] = 1
        own_rows = rows[lines["message"]]
        times = fill_times(as_epoch_seconds(lines["timestamp"]), batch, own_rows)
        n_empty = int(np.count_nonzero(counts == 0))
        return Fields(own_rows, numbers, dict(scalars), faults, None, times, marks, n_empty)

    def _read_numbers(self, data: bytes, hits: NDArray[Any], n_lines: int) -> Floats:
        starts = np.ascontiguousarray(hits["start"])
        ends = np.ascontiguousarray(hits["end"])
        values = parse_decimals(as_array(data), starts, ends, hits["kind"] == FIELD)
        unusual = np.flatnonzero(np.isnan(values))
        if len(unusual):
            codes, distinct = _decode(data, hits[unusual])
            values[unusual] = as_numbers(["" if value is None else value for value in distinct])[codes]
        numbers = np.full((n_lines, self._n_numbers), ABSENT)
        numbers[hits["line"], hits["column"]] = values
        return numbers


def read_influx_samples(batch: Batch, rows: NDArray[np.intp]) -> Iterator[Sample]:
    """Of the lines that can be read."""
    data = batch.values.data
    lines, hits = _scan(batch, rows, index_paths([]), wants_all=True)
    own_rows = rows[lines["message"]]
    times = fill_times(as_epoch_seconds(lines["timestamp"]), batch, own_rows)
    codes, distinct = _decode(data, hits)
    key_hits = hits.copy()
    key_hits["kind"] = TAG
    key_hits["start"] = hits["key_start"]
    key_hits["end"] = np.maximum(hits["start"] - 1, hits["key_start"])
    key_codes, keys = _decode(data, key_hits)
    parts = zip(hits["line"].tolist(), hits["kind"].tolist(), key_codes.tolist(), codes.tolist(), strict=True)
    for line, own in groupby(parts, itemgetter(0)):
        (*_, first_code), *pairs = own
        measurement = distinct[first_code]
        tags = {}
        fields = {}
        for _, kind, key, code in pairs:
            if kind == TAG:
                tags[str(keys[key])] = distinct[code]
            else:
                fields[f"{measurement}.{keys[key]}"] = distinct[code]
        tags[MEASUREMENT_PATH] = measurement
        yield Sample(
            int(own_rows[line]), tags | fields, tuple(tags), None if np.isnan(times[line]) else float(times[line])
        )


def is_line_protocol(message: bytes) -> bool:
    """Whether it has a line, and most of its lines can be read."""
    lengths = np.array([len(message)])
    lines, hits = scan(as_array(message), np.zeros(1, np.int64), lengths, index_paths([]), wants_all=True)
    fields = hits[hits["kind"] == FIELD]
    codes, distinct = _decode(message, fields)
    is_value = np.array([value is not None and not isinstance(value, _Word) for value in distinct], np.bool_)
    return 2 * len(np.unique(fields["line"][is_value[codes]])) > len(lines)


def _scan(
    batch: Batch, rows: NDArray[np.intp], slots: NDArray[Any], *, wants_all: bool = False
) -> tuple[NDArray[Any], NDArray[Any]]:
    values = batch.values.take(rows)
    return scan(as_array(values.data), values.starts, values.lengths, slots, wants_all=wants_all)


def _refuse(
    is_refused: NDArray[np.bool_], lines: NDArray[Any], hits: NDArray[Any], faults: Faults
) -> tuple[NDArray[Any], NDArray[Any]]:
    """Of each refused message only the first line stays, to bear the fault."""
    is_good = ~is_refused[lines["message"]]
    is_kept = is_good | (np.diff(lines["message"], prepend=-1) > 0)
    faults.add_where(~is_good[is_kept], TOO_MANY_RECORDS)
    hits = hits[is_good[hits["line"]]]
    hits["line"] = np.cumsum(is_kept)[hits["line"]] - 1
    return lines[is_kept], hits


def _read_scalars(data: bytes, hits: NDArray[Any], n_lines: int, faults: Faults) -> Coded:
    own_codes, distinct = _decode(data, hits)
    if None in distinct:
        is_garbled = np.array([value is None for value in distinct])
        faults.add(hits["line"][is_garbled[own_codes]].tolist(), NOT_UTF8)
    codes = np.full(n_lines, len(distinct))
    codes[hits["line"]] = own_codes
    return Coded(codes, [*distinct, None], is_compact=True)


def _decode(data: bytes, hits: NDArray[Any]) -> tuple[NDArray[np.intp], list[Any]]:
    """Each hit's place among the distinct values, and those, with None for one that is not UTF-8."""
    codes = np.empty(len(hits), np.intp)
    distinct: list[Any] = []
    is_field = hits["kind"] == FIELD
    for is_own, convert in ((is_field, _as_field), (~is_field, _as_name)):
        if not is_own.any():
            continue
        starts = hits["start"][is_own]
        ends = hits["end"][is_own]
        own_codes, firsts = factorize_words(as_array(data), starts, ends)
        codes[is_own] = own_codes + len(distinct)
        for start, end in zip(starts[firsts].tolist(), ends[firsts].tolist(), strict=True):
            try:
                distinct.append(convert(data[start:end].decode()))
            except UnicodeError:
                distinct.append(None)
    return codes, distinct


class _Word(str):
    """A field's value that is neither a number, a boolean nor in quotes."""


def _as_name(text: str) -> str:
    return _NAME_ESCAPE.sub(r"\1", text) if "\\" in text else text


def _as_field(text: str) -> str | float | bool:
    if text.startswith('"'):
        return _STRING_ESCAPE.sub(r"\1", text[1:-1])
    if _INTEGER.fullmatch(text):
        return int(text[:-1])
    if _FLOAT.fullmatch(text):
        return float(text)
    return _BOOLEANS.get(text, _Word(text))
