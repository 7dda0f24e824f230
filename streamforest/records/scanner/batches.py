"""Scanning all the messages of a batch into columns."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamforest.jit import kernel
from streamforest.records.batch import Spans
from streamforest.records.buffers import Bytes, as_array
from streamforest.records.faults import NOT_UTF8
from streamforest.records.formats.bits import WINDOW_BYTES
from streamforest.records.parsed import MAX_RECORDS, TOO_MANY_RECORDS
from streamforest.records.scanner.cells import (
    KNOWN_KEY,
    KNOWN_KEYS,
    MALFORMED,
    MAX_DEPTH,
    NO_OBJECT,
    TOO_DEEP,
    TOO_MANY,
    Cells,
    open_record,
)
from streamforest.records.scanner.json_records import BATCH_KEY, scan_json
from streamforest.records.scanner.messagepack import scan_messagepack
from streamforest.records.scanner.paths import Path, PathTree, split_path
from streamforest.trees.tables import Floats

_PADDING = 2 * WINDOW_BYTES  # Zeros after a message. A window may start a few bytes past its end.
_SPARE_ROOM = 1.25  # For records, over what the last batch needed. With too little, a batch is scanned twice.
_MAX_SPARE_CELLS = 1 << 24  # So that one odd batch does not make the next ask for much memory.
_REASONS = {
    TOO_DEEP: f"the record is nested too deeply: over {MAX_DEPTH:,} levels",
    NO_OBJECT: "wrong type in the record: expected an object",
    TOO_MANY: TOO_MANY_RECORDS,
}


class Scanned(NamedTuple):
    """A message or a line that cannot be read has one record, which is empty."""

    messages: NDArray[np.intp]  # Each record's.
    numbers: Floats  # As in `Cells`. UNREADABLE stands for a container, and UNPARSED for a token that may be a number.
    tokens: NDArray[np.int64]  # As in `Cells`. An absent value's is empty.
    reasons: dict[int, str]  # By record.
    n_empty: int  # Messages that hold no record.


class Scanner:
    """Gives a number for each path, and a token too for `token_paths` and, with `gives_records`, for the whole."""

    def __init__(self, number_paths: Sequence[str], token_paths: Sequence[str], *, gives_records: bool = False) -> None:
        with_tokens: dict[Path, None] = dict.fromkeys(map(split_path, token_paths))
        if gives_records:
            with_tokens[()] = None
        without_tokens = dict.fromkeys(path for path in map(split_path, number_paths) if path not in with_tokens)
        self._columns = {path: column for column, path in enumerate(without_tokens | with_tokens)}
        self._first_token_column = len(without_tokens)
        self._tree = PathTree(list(self._columns), [*number_paths, *token_paths])
        # A job that names a path into it has its own use for that member.
        self._opens_batches = not any(path[:1] == (BATCH_KEY,) for path in self._columns)
        self._records_per_message = 1.0

    def find_column(self, path: str) -> int:
        return self._columns[split_path(path)]

    def scan(self, messages: Spans, format: str) -> Scanned:
        """None of them may be null."""
        scanned = self._scan_whole(messages, format)
        if format != "json" or not scanned.reasons:
            return scanned
        split = _split_into_lines(messages, scanned.messages[list(scanned.reasons)])
        if split is None:
            return scanned
        lines, owners = split
        scanned = self._scan_whole(lines, format)
        return scanned._replace(messages=owners[scanned.messages])

    def _scan_whole(self, messages: Spans, format: str) -> Scanned:
        n_messages = len(messages.starts)
        n_spare = math.ceil(n_messages * (self._records_per_message - 1) * _SPARE_ROOM)
        room = n_messages + min(n_spare, _MAX_SPARE_CELLS // (len(self._columns) + 1))
        data = as_array(messages.data)
        tree = self._tree
        while True:
            numbers = np.empty((room, len(self._columns)))
            tokens = np.empty((len(self._columns), 2, room), np.int64)
            owners = np.empty(room, np.intp)
            n_records, n_empty, problems = _scan_messages(
                data,
                messages.starts,
                messages.lengths,
                format == "json",
                self._opens_batches,
                tree.steps,
                tree.root,
                self._first_token_column,
                numbers,
                tokens,
                owners,
            )
            if n_records <= room:
                break
            room = n_records
        if n_messages:
            self._records_per_message = max(1.0, n_records / n_messages)
        reasons = {
            record: _describe(messages.item(owners[record]) or b"", format, problem, place)
            for record, problem, place in problems.tolist()
        }
        return Scanned(owners[:n_records], numbers[:n_records], tokens[:, :, :n_records], reasons, n_empty)


@kernel
def _scan_messages(
    data: Bytes,
    starts: NDArray[np.int64],
    lengths: NDArray[np.int64],
    is_json: bool,
    opens_batches: bool,
    steps: NDArray[Any],
    root: int,
    first_token_column: int,
    numbers: Floats,
    tokens: NDArray[np.int64],
    owners: NDArray[np.intp],
) -> tuple[int, int, NDArray[np.int64]]:
    """The counts of records and of empty messages, and each problem's record, kind and place."""
    longest = 0
    for length in lengths:
        longest = max(longest, length)
    text = np.empty(longest + _PADDING, np.uint8)
    stack = np.empty((MAX_DEPTH, 3), np.int64)
    plain_key = np.empty(len(text), np.uint8)
    known_keys = np.zeros(KNOWN_KEYS, KNOWN_KEY)
    cells = Cells(data, steps, root, first_token_column, numbers, tokens, stack, plain_key, known_keys)
    problems = np.empty((len(starts), 3), np.int64)
    n_records, n_empty, n_problems = 0, 0, 0
    for message in range(len(starts)):
        origin = starts[message]
        length = max(lengths[message], 0)
        for index in range(np.uint64(length)):
            text[index] = data[np.uint64(origin) + index]
        for index in range(np.uint64(_PADDING)):
            text[np.uint64(length) + index] = 0
        if is_json:
            place, problem, count = scan_json(text, length, origin, cells, n_records, opens_batches)
        else:
            place, problem, count = scan_messagepack(text, length, origin, cells, n_records)
        if problem or count > MAX_RECORDS:
            problems[n_problems, 0] = n_records
            problems[n_problems, 1] = problem or TOO_MANY
            problems[n_problems, 2] = place
            n_problems += 1
            open_record(cells, n_records)
            count = 1
        for record in range(n_records, min(n_records + count, len(owners))):
            owners[record] = message
        n_records += count
        n_empty += count == 0
    return n_records, n_empty, problems[:n_problems]


def _describe(message: bytes, format: str, problem: int, place: int) -> str:
    """A dead letter's reason, which quotes no value."""
    if problem != MALFORMED:
        return _REASONS[problem]
    if format == "json" and message.decode(errors="ignore").encode() != message:
        return NOT_UTF8
    cause = "it ends too early" if place >= len(message) else f"it is malformed at byte {place:,}"
    return f"not valid {'JSON' if format == 'json' else 'MessagePack'}: {cause}"


def _split_into_lines(messages: Spans, broken: NDArray[np.intp]) -> tuple[Spans, NDArray[np.intp]] | None:
    """With each broken message of JSON Lines as its lines, and each one's message."""
    lines = {row: found for row in broken.tolist() if (found := _find_lines(messages.item(row) or b""))}
    if not lines:
        return None
    counts = np.ones(len(messages.starts), np.intp)
    counts[list(lines)] = list(map(len, lines.values()))
    owners = np.repeat(np.arange(len(counts)), counts)
    split = messages.take(owners)
    is_line = counts[owners] > 1
    starts, lengths = np.concatenate(list(lines.values())).T
    split.starts[is_line] += starts
    split.lengths[is_line] = lengths
    return split, owners


def _find_lines(message: bytes) -> list[tuple[int, int]]:
    """The start and length of each that is not blank.

    There are none if a line may be a part of a record that spans several, or if together they may hold too many.
    """
    if not message.lstrip().startswith(b'{"'):
        return []
    found: list[tuple[int, int]] = []
    max_records = 0
    start = 0
    for line in message.split(b"\n"):
        if line.strip():
            if not found and not line.rstrip().endswith(b"}"):
                return []
            found.append((start, len(line)))
            max_records += max(1, line.count(b"{"))
        start += len(line) + 1
    return found if len(found) > 1 and max_records <= MAX_RECORDS else []
