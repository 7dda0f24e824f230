"""Reading a job's paths out of JSON or MessagePack."""

from collections.abc import Mapping, Sequence
from datetime import tzinfo
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamforest.records.absence import UNPARSED, UNREADABLE, find_marked, has_mark, is_absent
from streamforest.records.batch import Spans
from streamforest.records.buffers import as_array
from streamforest.records.faults import NOT_UTF8, Faults
from streamforest.records.formats.dates import is_utc, read_dates_at
from streamforest.records.parsed import Fields
from streamforest.records.scanner.batches import Scanned, Scanner
from streamforest.records.scanner.tokens import INVALID_UTF8, UNDECODABLE, decode_tokens
from streamforest.records.values import Coded, Numbers, as_numbers, as_scalars
from streamforest.trees.tables import Floats


class DocumentReader:
    """`number_paths` has one for each element of a vector. `vector_sizes` are by path.

    `time_path` is one of `scalar_paths` that is read only as a time, and `zone` is for times without an offset.
    """

    def __init__(
        self,
        number_paths: Sequence[str],
        vector_sizes: Mapping[str, int],
        scalar_paths: Sequence[str],
        kept_paths: Sequence[str],
        time_path: str | None,
        zone: tzinfo,
    ) -> None:
        self._is_utc = is_utc(zone)
        self._time_path = time_path
        self._number_paths = number_paths
        self._vector_sizes = vector_sizes
        # A vector has its size if it has its last element, and not the one after that.
        bounds = [path for name, size in vector_sizes.items() for path in (name, f"{name}[{size}]")]
        self._scanner = Scanner([*number_paths, *bounds], [*scalar_paths, *kept_paths])
        find_column = self._scanner.find_column
        self._number_columns = np.array(list(map(find_column, number_paths)), np.intp)
        self._is_in_order = self._number_columns.tolist() == list(range(len(number_paths)))
        self._scalar_columns = {path: find_column(path) for path in scalar_paths}
        self._kept_columns = list(map(find_column, kept_paths))

    def read(self, values: Spans, rows: NDArray[np.intp], format: str) -> Fields:
        scanned = self._scanner.scan(values if len(rows) == len(values.starts) else values.take(rows), format)
        faults = Faults()
        faults.reasons = scanned.reasons
        numbers = self._read_numbers(values.data, scanned, format, faults)
        for name, size in self._vector_sizes.items():
            self._check_vector(name, size, scanned, numbers, faults)
        scalars: dict[str, Sequence[Any]] = {}
        for path, column in self._scalar_columns.items():
            times = self._read_times(values.data, scanned, column, format) if path == self._time_path else None
            if times is not None:
                scalars[path] = Numbers(times)
                continue
            starts, ends = scanned.tokens[column]
            found = _decode(values.data, starts, ends, format, faults)
            has_containers = has_mark(scanned.numbers[:, column], UNREADABLE).any()
            distinct = as_scalars(found.distinct) if has_containers else found.distinct
            scalars[path] = Coded(found.codes, distinct, is_compact=True)
        kept = []
        for column in self._kept_columns:
            starts, ends = scanned.tokens[column]
            kept.append(list(decode_tokens(values.data, starts, ends, format)[0]))
        return Fields(rows[scanned.messages], numbers, scalars, faults, n_skipped=scanned.n_empty, kept=kept)

    def _read_numbers(self, data: bytes, scanned: Scanned, format: str, faults: Faults) -> Floats:
        if self._is_in_order:
            numbers = np.ascontiguousarray(scanned.numbers[:, : len(self._number_columns)])
        else:
            numbers = scanned.numbers.take(self._number_columns, axis=1)
        unparsed = find_marked(numbers, UNPARSED)
        if len(unparsed):
            records, places = np.divmod(unparsed, numbers.shape[1])
            starts, ends = scanned.tokens[self._number_columns[places], :, records].T
            found = _decode(data, starts, ends, format, faults, records)
            numbers[records, places] = as_numbers(found.distinct)[found.codes]
        return numbers

    def _read_times(self, data: bytes, scanned: Scanned, column: int, format: str) -> Floats | None:
        """None unless all are epoch numbers, or all are dates in a usual spelling."""
        times = scanned.numbers[:, column].copy()
        if format == "json" and not _are_epoch_numbers(times) and has_mark(times, UNPARSED).all():
            starts, ends = scanned.tokens[column]
            times = read_dates_at(as_array(data), starts + 1, ends - 1, self._is_utc)  # Without quotes.
        return times if _are_epoch_numbers(times) else None

    def _check_vector(self, name: str, size: int, scanned: Scanned, numbers: Floats, faults: Faults) -> None:
        first = self._number_paths.index(f"{name}[0]")
        elements = numbers[:, first : first + size]
        whole = scanned.numbers[:, self._scanner.find_column(name)]
        is_given = ~np.isnan(whole) | has_mark(whole, UNREADABLE) | has_mark(whole, UNPARSED)
        is_long = ~is_absent(scanned.numbers[:, self._scanner.find_column(f"{name}[{size}]")])
        is_short = is_given & is_absent(elements[:, -1])
        faults.add_where(is_long | is_short, f"wrong size in {name}: expected {size} numbers")
        wrong_records, _ = has_mark(elements, UNREADABLE).nonzero()
        faults.add(wrong_records.tolist(), f"wrong type in {name}: expected {size} numbers")


def _are_epoch_numbers(numbers: Floats) -> bool:
    """True and false have been scanned as 1 and 0, but are no times."""
    return bool(np.count_nonzero(numbers > 1) == len(numbers))


def _decode(
    data: bytes,
    starts: NDArray[np.int64],
    ends: NDArray[np.int64],
    format: str,
    faults: Faults,
    records: NDArray[np.intp] | None = None,
) -> Coded:
    """What cannot be read is an empty text. `records` are those of the tokens, unless each record has one."""
    values, is_whole = decode_tokens(data, starts, ends, format)
    if is_whole:
        return values
    is_invalid = np.array([value is INVALID_UTF8 for value in values.distinct])
    invalid = np.flatnonzero(is_invalid[values.codes])
    faults.add((invalid if records is None else records[invalid]).tolist(), NOT_UTF8)
    return Coded(values.codes, ["" if value in (INVALID_UTF8, UNDECODABLE) else value for value in values.distinct])
