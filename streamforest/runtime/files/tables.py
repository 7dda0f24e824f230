"""Files of columns: CSV and its kin, and Parquet."""

import csv
import re
from collections.abc import Iterator, Sequence
from functools import reduce
from io import StringIO
from itertools import islice
from typing import IO, Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from streamforest.errors import InputError
from streamforest.records.arrow import ArrowTable, choose_columns, plain_name
from streamforest.records.batch import Batch
from streamforest.records.numbers import NumberReader

_DELIMITERS = ";\t,|"  # Of two that fit, the first wins: commas may be decimal.
_SEARCHED_ROWS = 30
_BLOCK_BYTES, _BLOCK_VALUES = 2 << 20, 1 << 18


class _Header(NamedTuple):
    fit: tuple[int, ...]
    n_lines: int  # To its end.
    delimiter: str
    names: list[str]


def read_csv(head: bytes, file: IO[bytes], topic: str, paths: Sequence[str]) -> Iterator[Batch]:
    header, misfits = _find_header(head.decode("utf-8-sig", "replace"), paths), {}
    numbers, line, n_records = NumberReader(expects_commas=header.delimiter == ";"), header.n_lines + 1, 0

    def set_aside(row: Any) -> str:
        is_empty = not row.text.strip(f'{header.delimiter}" \t')
        if row.text.count('"') % 2 and "\n" in row.text.strip():
            return "error"
        misfits[row.number] = (
            "" if is_empty else f"expected {row.expected_columns} cells, but found {row.actual_columns}"
        )
        return "skip"

    def with_misfits(table: pa.Table, is_last: bool) -> Batch:
        """The reader leaves them out, so they are put back as rows of nulls. Empty rows are not records."""
        nonlocal line, n_records
        own: dict[int, str] = {}
        for number in sorted(misfits.copy()):
            if is_last or number < line + len(table) + len(own):
                own[number - line] = misfits.pop(number)
        places = np.full(len(table) + len(own), -1)
        places[np.delete(np.arange(len(places)), list(own))] = np.where(_find_empty(table), -2, np.arange(len(table)))
        places[[row for row, fault in own.items() if not fault]] = -2
        rows = np.flatnonzero(places > -2)
        faults = {int(np.searchsorted(rows, row)): fault for row, fault in own.items() if fault}
        if own or len(rows) < len(table):
            table = table.take(pa.array(places[rows], mask=places[rows] < 0))
        batch = Batch.of_file(
            topic, n_records, line + rows, table=ArrowTable(table.rename_columns(header.names), numbers, faults)
        )
        line, n_records = line + len(places), n_records + len(rows)
        return batch

    names = list(map(str, range(len(header.names))))
    try:
        reader = pyarrow.csv.open_csv(
            file,
            pyarrow.csv.ReadOptions(
                use_threads=False, block_size=_BLOCK_BYTES, skip_rows=header.n_lines, column_names=names
            ),
            pyarrow.csv.ParseOptions(
                delimiter=header.delimiter,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=set_aside,
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.binary()), null_values=[""], strings_can_be_null=True
            ),
        )
        for block in reader:
            _refuse_swallowed_rows(block, header, line)
            yield with_misfits(pa.table(block), False)
        yield with_misfits(reader.schema.empty_table(), True)
    except pa.ArrowInvalid as error:
        if "Expected" in str(error):
            raise InputError(f"after line {line - 1} a quote is not closed, or a row's text is not UTF-8") from None
        if "Empty CSV" not in str(error) and "Could not skip" not in str(error):
            raise InputError(
                f"after line {line - 1} a quote is not closed, or a row is over {_BLOCK_BYTES >> 20} MiB"
            ) from None


def _refuse_swallowed_rows(block: pa.RecordBatch, header: _Header, line: int) -> None:
    """The reader lets a quote that is never closed in a row's last cell run on over the rows after it."""
    delimiter = re.escape(header.delimiter)
    row = rf"[^\n{delimiter}]*({delimiter}[^\n{delimiter}]*){{{min(len(header.names) - 1, 1_000)}}}"
    cells = block.columns[-1]
    if (data := cells.buffers()[2]) and b"\n" in data.to_pybytes():
        swallowing = np.flatnonzero(pc.match_substring_regex(cells, rf"\n{row}\n({row}|$)").fill_null(False))
        if len(swallowing):
            raise InputError(f"near line {line + swallowing[0]:,} a quote is not closed")


def _find_empty(table: pa.Table) -> Any:
    if not len(table) or any(column.null_count == 0 for column in table.columns[1:]):
        return np.zeros(len(table), bool)
    return reduce(
        pc.and_, (pc.match_substring_regex(column, r"^\s*$").fill_null(True) for column in table.columns)
    ).to_numpy()


def _find_header(text: str, paths: Sequence[str]) -> _Header:
    """The first row with the most wanted names; or without any, the first that is as full as those after it."""
    wanted, candidates = set(map(plain_name, paths)), []
    for delimiter in _DELIMITERS:
        try:
            reader = csv.reader(StringIO(text, newline=""), delimiter=delimiter)
            rows = [(row, reader.line_num) for row in islice(reader, 2 * _SEARCHED_ROWS)]
        except csv.Error:
            continue
        for index, (row, n_lines) in enumerate(rows[:_SEARCHED_ROWS]):
            names, later = [name.strip() for name in row], [len(each) for each, _ in rows[index + 1 :] if any(each)]
            is_full = 2 * later.count(len(row)) >= len(later) and 2 * sum(map(bool, names)) > len(row)
            is_worded = any(name[:1].isalpha() for name in names)
            fit = (
                len(wanted.intersection(map(plain_name, names))),
                is_full and is_worded and len(row) > 1,
                is_full,
                -index,
            )
            candidates.append(_Header(fit, n_lines, delimiter, names))
    best = max(candidates, key=lambda header: header.fit, default=None)
    if best is None or (wanted and not best.fit[0]):
        raise InputError(
            "the file is not JSON Lines, Parquet or MessagePack, nor has it a header with the job's fields"
        )
    return best


def read_parquet(file: IO[bytes], topic: str, paths: Sequence[str]) -> Iterator[Batch]:
    try:
        parquet, numbers, n_records = (
            pyarrow.parquet.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False),
            NumberReader(),
            0,
        )
        names = choose_columns(parquet.schema_arrow.names, paths) if paths else parquet.schema_arrow.names
        for block in parquet.iter_batches(max(256, _BLOCK_VALUES // max(len(names), 8)), columns=names):
            yield Batch.of_file(
                topic, n_records, n_records + 1 + np.arange(len(block)), table=ArrowTable(pa.table(block), numbers)
            )
            n_records += len(block)
    except (pa.ArrowException, OSError):
        raise InputError("the Parquet file is truncated or damaged") from None
