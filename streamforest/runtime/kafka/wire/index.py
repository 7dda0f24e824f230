"""Finds the record batches in one partition's fetched bytes, checks them, and keeps those that hold records to read."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamforest.jit import kernel
from streamforest.records.buffers import Bytes, as_array
from streamforest.runtime.kafka.wire.checksum import first_mismatch
from streamforest.runtime.kafka.wire.layout import (
    ATTRIBUTES,
    BASE_OFFSET,
    BASE_TIMESTAMP,
    CHECKSUM,
    CONTROL,
    HEADER_BYTES,
    LAST_OFFSET_DELTA,
    LEADER_EPOCH,
    LENGTH,
    MAGIC,
    MAX_TIMESTAMP,
    PRODUCER_ID,
    RECORD_COUNT,
    TRANSACTIONAL,
    VERSION,
    read_integer,
)

# One row for each batch. Its records lie between `start` and `end`.
_POSITIONS = ["start", "end", "base_offset", "next_offset", "base_timestamp", "max_timestamp", "producer_id"]
HEADER = np.dtype(
    [(name, np.int64) for name in _POSITIONS]
    + [("records", np.int32), ("leader_epoch", np.int32), ("attributes", np.int32), ("checksum", np.uint32)]
)
Headers = NDArray[np.void]

_SOUND, _OLD_FORMAT, _BAD_HEADER, _BAD_LENGTH, _BAD_CHECKSUM = range(5)
_DAMAGE = {
    _SOUND: None,
    _OLD_FORMAT: "is in the v0 or v1 format of Kafka before 0.11, and only v2 is supported",
    _BAD_HEADER: "has a damaged header",
    _BAD_LENGTH: "has a wrong length",
    _BAD_CHECKSUM: "fails its CRC check",
}
_MAX_OFFSET = 1 << 62  # Far beyond any log, and low enough that adding a delta cannot overflow.


class AbortedTransaction(NamedTuple):
    first_offset: int
    producer_id: int


class Index(NamedTuple):
    headers: Headers
    next_offset: int  # After the last sound batch, whether or not that one is to be read.
    leader_epoch: int | None  # Of that same batch.
    damage: str | None  # What is wrong with the batch at `next_offset`.


def index_batches(data: bytes, offset: int, aborted: Iterable[AbortedTransaction]) -> Index:
    """Index what a fetch from `offset` returned, up to the first damaged batch. A partial last batch is left out."""
    headers = np.empty(len(data) // HEADER_BYTES, HEADER)
    count, damage = _walk(as_array(data), headers)
    headers = headers[:count]
    checked_from = headers["start"] - (HEADER_BYTES - ATTRIBUTES)
    sound = first_mismatch(data, checked_from, headers["end"], headers["checksum"])
    if sound < count:
        headers = headers[:sound]
        damage = _BAD_CHECKSUM
    if not sound:
        return Index(headers, offset, None, _DAMAGE[damage])
    last = headers[-1]
    wanted = (headers["attributes"] & CONTROL == 0) & (headers["records"] > 0)
    if transactions := sorted(aborted, reverse=True):
        wanted[_aborted_rows(headers, transactions)] = False
    next_offset = max(offset, int(last["next_offset"]))
    if not wanted.all():
        headers = headers[wanted]
    return Index(headers, next_offset, int(last["leader_epoch"]), _DAMAGE[damage])


def _aborted_rows(headers: Headers, latest_first: list[AbortedTransaction]) -> list[int]:
    """A producer has one transaction open at a time, so an aborted one lasts until that producer's next marker."""
    rows = np.flatnonzero(headers["attributes"] & TRANSACTIONAL)
    fields = headers[["next_offset", "producer_id", "attributes"]][rows]
    aborting = set()
    aborted = []
    for row, (next_offset, producer_id, attributes) in zip(rows.tolist(), fields.tolist(), strict=True):
        while latest_first and latest_first[-1].first_offset < next_offset:
            aborting.add(latest_first.pop().producer_id)
        if attributes & CONTROL:
            aborting.discard(producer_id)
        elif producer_id in aborting:
            aborted.append(row)
    return aborted


@kernel
def _walk(data: Bytes, headers: Headers) -> tuple[int, int]:
    """Fill in a row for each whole batch. Returns their number, and what is wrong with the one after them."""
    count = position = next_offset = 0
    while position + MAGIC < len(data):
        version = data[position + MAGIC]
        if version != VERSION:
            return count, _OLD_FORMAT if version < VERSION else _BAD_HEADER
        end = position + LEADER_EPOCH + read_integer(data, position + LENGTH, 4)
        if end < position + HEADER_BYTES:
            return count, _BAD_LENGTH
        if end > len(data):
            break
        header = headers[count]
        _read_header(data, position, end, header)
        if not next_offset <= header["base_offset"] < header["next_offset"] < _MAX_OFFSET or header["records"] < 0:
            return count, _BAD_HEADER
        count += 1
        position = end
        next_offset = header["next_offset"]
    # A broker cuts the last batch at the fetch's size limit, but never the first.
    if len(data) and not count:
        return count, _BAD_LENGTH
    return count, _SOUND


@kernel
def _read_header(data: Bytes, position: int, end: int, header: np.void) -> None:
    base_offset = min(read_integer(data, position + BASE_OFFSET, 8), _MAX_OFFSET)
    header["start"] = position + HEADER_BYTES
    header["end"] = end
    header["base_offset"] = base_offset
    header["next_offset"] = base_offset + read_integer(data, position + LAST_OFFSET_DELTA, 4) + 1
    header["base_timestamp"] = read_integer(data, position + BASE_TIMESTAMP, 8)
    header["max_timestamp"] = read_integer(data, position + MAX_TIMESTAMP, 8)
    header["producer_id"] = read_integer(data, position + PRODUCER_ID, 8)
    header["records"] = read_integer(data, position + RECORD_COUNT, 4)
    header["leader_epoch"] = read_integer(data, position + LEADER_EPOCH, 4)
    header["attributes"] = read_integer(data, position + ATTRIBUTES, 2)
    header["checksum"] = read_integer(data, position + CHECKSUM, 4)
