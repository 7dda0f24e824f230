"""Files of columns: CSV and its kin, and Parquet."""

import re
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from streamforest.errors import InputError
from streamforest.records.arrow import ArrowTable, choose_columns
from streamforest.records.batch import Batch
from streamforest.records.numbers import NumberReader
from streamforest.runtime.offline.files.header import HeaderRow, find_header
from streamforest.runtime.offline.files.records import MAX_BATCH_ROWS

_BLOCK_BYTES = 2 << 20
# In one block, which holds so many only if they are a few bytes each. Each takes a call into Python.
_MOST_MISFITS = 250_000
_MOST_REPEATS = 1_000  # That Arrow's regular expressions allow.
# A batch of Parquet has about so many values, within the limits on its rows.
_PARQUET_BATCH_VALUES = 1 << 18
_PARQUET_LEAST_ROWS = 256
_PARQUET_MOST_ROWS = 32_768
_PARQUET_BUFFER_BYTES = 1 << 20
# In place of a line's row in the table that Arrow read.
_MISFIT = -1
_EMPTY = -2


class _CsvBatches:
    """Arrow leaves out misfits, the rows with too few or too many cells. They are put back, to be reported by line."""

    def __init__(self, header: HeaderRow, topic: str) -> None:
        self.next_line = header.n_lines + 1
        self._header = header
        self._topic = topic
        self._numbers = NumberReader(expects_commas=header.delimiter == ";")
        self._n_records = 0
        self._misfits: deque[tuple[int, str | None]] = deque()  # Each one's line, and its fault unless it is empty.

    @property
    def has_too_many_misfits(self) -> bool:
        return len(self._misfits) >= _MOST_MISFITS

    def note_misfit(self, row: Any) -> str:
        """Tells Arrow what to do with it."""
        if self.has_too_many_misfits:
            return "error"
        has_open_quote = row.text.count('"') % 2 == 1
        if has_open_quote and "\n" in row.text.strip():
            return "error"
        is_empty = not row.text.strip(f'{self._header.delimiter}" \t')
        fault = None if is_empty else f"expected {row.expected_columns} cells, but found {row.actual_columns}"
        self._misfits.append((row.number, fault))
        return "skip"

    def make_batches(self, table: pa.Table) -> Iterator[Batch]:
        """Of the table's rows, and of the misfits among them and right after them. Empty rows are not records."""
        misfits = self._take_misfits(len(table))
        sources = np.empty(len(table) + len(misfits), np.int64)  # For each line.
        fitting = np.delete(np.arange(len(sources)), list(misfits))
        sources[fitting] = np.where(_find_empty(table), _EMPTY, np.arange(len(table)))
        sources[list(misfits)] = [_MISFIT if fault else _EMPTY for fault in misfits.values()]
        kept = np.flatnonzero(sources != _EMPTY)
        if misfits or len(kept) < len(table):
            table = table.take(pa.array(sources[kept], mask=sources[kept] == _MISFIT))
        table = table.rename_columns(self._header.names)

        # A table without records still makes a batch, so that a missing column is noticed.
        for first in range(0, max(len(kept), 1), MAX_BATCH_ROWS):
            places = kept[first : first + MAX_BATCH_ROWS]
            faulty = np.flatnonzero(sources[places] == _MISFIT).tolist()
            faults = {row: misfits[places[row]] or "" for row in faulty}
            records = ArrowTable(table.slice(first, len(places)), self._numbers, faults)
            yield Batch.of_file(self._topic, self._n_records, self.next_line + places, table=records)
            self._n_records += len(places)
        self.next_line += len(sources)

    def _take_misfits(self, n_rows: int) -> dict[int, str | None]:
        """By how many lines they lie after `next_line`. Arrow may have read ahead, and found later ones too."""
        taken: dict[int, str | None] = {}
        while self._misfits and self._misfits[0][0] <= self.next_line + n_rows + len(taken):
            line, fault = self._misfits.popleft()
            taken[line - self.next_line] = fault
        return taken


def read_csv(head: bytes, file: IO[bytes], topic: str, paths: Sequence[str]) -> Iterator[Batch]:
    header = find_header(head, paths)
    batches = _CsvBatches(header, topic)
    try:
        reader = _open_csv(file, header, batches.note_misfit)
        for block in reader:
            _refuse_swallowed_rows(block, header, batches.next_line)
            yield from batches.make_batches(pa.table(block))
        yield from batches.make_batches(reader.schema.empty_table())
    except pa.ArrowInvalid as error:
        if "Empty CSV" in str(error) or "Could not skip" in str(error):
            return  # There is only a header.
        if batches.has_too_many_misfits:
            cause = f"over {_MOST_MISFITS:,} rows have too few or too many cells"
        elif "Expected" in str(error):
            cause = "a quote is not closed, or a row's text is not UTF-8"
        else:
            cause = f"a quote is not closed, or a row is over {_BLOCK_BYTES >> 20} MiB"
        raise InputError(f"after line {batches.next_line - 1} {cause}") from None


def _open_csv(file: IO[bytes], header: HeaderRow, on_misfit: Callable[[Any], str]) -> pyarrow.csv.CSVStreamingReader:
    """Every cell is read as bytes. Columns go by their numbers, since names may repeat."""
    names = list(map(str, range(len(header.names))))
    reading = pyarrow.csv.ReadOptions(
        use_threads=False, block_size=_BLOCK_BYTES, skip_rows=header.n_lines, column_names=names
    )
    parsing = pyarrow.csv.ParseOptions(
        delimiter=header.delimiter, newlines_in_values=True, ignore_empty_lines=False, invalid_row_handler=on_misfit
    )
    converting = pyarrow.csv.ConvertOptions(
        column_types=dict.fromkeys(names, pa.binary()), null_values=[""], strings_can_be_null=True
    )
    return pyarrow.csv.open_csv(file, reading, parsing, converting)


def _refuse_swallowed_rows(block: pa.RecordBatch, header: HeaderRow, line: int) -> None:
    """The reader lets a quote that is never closed in a row's last cell run on over the rows after it."""
    delimiter = re.escape(header.delimiter)
    cell = rf"[^\n{delimiter}]*"
    row = rf"{cell}({delimiter}{cell}){{{min(len(header.names) - 1, _MOST_REPEATS)}}}"
    cells = block.columns[-1]
    _, _, text = cells.buffers()
    if text and b"\n" in text.to_pybytes():
        swallowing = np.flatnonzero(pc.match_substring_regex(cells, rf"\n{row}\n({row}|$)").fill_null(False))
        if len(swallowing):
            raise InputError(f"near line {line + swallowing[0]:,} a quote is not closed")


def _find_empty(table: pa.Table) -> Any:
    if not len(table) or any(column.null_count == 0 for column in table.columns[1:]):
        return np.zeros(len(table), bool)
    are_blank = [pc.match_substring_regex(column, r"^\s*$").fill_null(True) for column in table.columns]
    return reduce(pc.and_, are_blank).to_numpy()


def read_parquet(file: IO[bytes], topic: str, paths: Sequence[str]) -> Iterator[Batch]:
    numbers = NumberReader()
    n_records = 0
    try:
        parquet = pyarrow.parquet.ParquetFile(file, buffer_size=_PARQUET_BUFFER_BYTES, pre_buffer=False)
        names = choose_columns(parquet.schema_arrow.names, paths) if paths else parquet.schema_arrow.names
        batch_rows = _PARQUET_BATCH_VALUES // max(len(names), 1)
        batch_rows = min(max(batch_rows, _PARQUET_LEAST_ROWS), _PARQUET_MOST_ROWS)
        for block in parquet.iter_batches(batch_rows, columns=names):
            block.validate(full=True)  # The reader does not check that texts are UTF-8.
            lines = n_records + 1 + np.arange(len(block))
            yield Batch.of_file(topic, n_records, lines, table=ArrowTable(pa.table(block), numbers, trims=False))
            n_records += len(block)
    except (pa.ArrowException, OSError, UnicodeError):
        raise InputError("the Parquet file is truncated or damaged") from None
