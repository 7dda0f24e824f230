"""What the scanners of both formats fill in, and the problems that they report."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numba
import numpy as np
from numpy.typing import NDArray

from streamforest.jit import inline
from streamforest.records.absence import ABSENT, UNPARSED
from streamforest.records.formats.hashing import UNWANTED

_Function = TypeVar("_Function")

MAX_DEPTH = 1_024
NO_PROBLEM, MALFORMED, TOO_DEEP, NO_OBJECT, TOO_MANY = range(5)
KNOWN_KEYS = 256  # A record with more keys is scanned a little more slowly.
KNOWN_KEY = np.dtype([("parent", "i8"), ("start", "i8"), ("length", "i8"), ("node", "i8")])


# For a large helper with one caller. It is never compiled by itself, so it is not optimised twice.
expand_in_caller: Callable[[_Function], _Function] = numba.njit(inline="always")


class Cells(NamedTuple):
    """A row for each record, and a column for each wanted path. A *token* is the bytes of one value."""

    data: NDArray[np.uint8]  # The batch's buffer.
    steps: NDArray[Any]  # Of the `PathTree`.
    root: int
    first_token_column: int  # From this column on, each value's token is wanted too.
    numbers: NDArray[np.float64]  # (n_records, n_columns)
    tokens: NDArray[np.int64]  # (n_columns, 2, n_records): starts and ends, in the batch's buffer.
    stack: NDArray[np.int64]  # (MAX_DEPTH, 3): room for what a scanner must remember of each open container.
    plain_key: NDArray[np.uint8]  # Room for a key without its escapes.
    known_keys: NDArray[Any]  # Of KNOWN_KEY.


@inline
def open_record(cells: Cells, record: int) -> int:
    """Empties its row, and gives the node to scan it with. A record for which there is no room is only counted."""
    if record >= len(cells.numbers):
        return UNWANTED
    n_columns = cells.numbers.shape[1]
    for column in range(n_columns):
        cells.numbers[np.uint64(record), np.uint64(column)] = ABSENT
    for column in range(cells.first_token_column, n_columns):
        _store_token(cells, record, column, 0, 0)
    return cells.root


@inline
def is_column(cells: Cells, node: int) -> bool:
    return bool(np.uint64(node) < np.uint64(cells.numbers.shape[1]))


@inline
def store(cells: Cells, record: int, column: int, number: float, start: int, end: int) -> None:
    cells.numbers[np.uint64(record), np.uint64(column)] = number
    if column >= cells.first_token_column or np.float64(number).view(np.int64) == np.float64(UNPARSED).view(np.int64):
        _store_token(cells, record, column, start, end)


@inline
def _store_token(cells: Cells, record: int, column: int, start: int, end: int) -> None:
    cells.tokens[np.uint64(column), 0, np.uint64(record)] = start
    cells.tokens[np.uint64(column), 1, np.uint64(record)] = end


@inline
def push(cells: Cells, depth: int, node: int, start: int, count: int) -> None:
    cells.stack[np.uint64(depth), 0] = node
    cells.stack[np.uint64(depth), 1] = start
    cells.stack[np.uint64(depth), 2] = count


@inline
def pop(cells: Cells, depth: int) -> tuple[int, int, int]:
    level = np.uint64(depth)
    return cells.stack[level, 0], cells.stack[level, 1], cells.stack[level, 2]
