"""Chooses each record's output partition."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from streamforest.jit import inline, kernel
from streamforest.records.batch import NULL
from streamforest.records.buffers import Bytes, byte_at
from streamforest.runtime.kafka.wire.writer import Column

# Of MurmurHash2, as Kafka's Java client has it.
_SEED = 0x9747_B28C
_MULTIPLIER = 0x5BD1_E995
_LOW_32_BITS = 0xFFFF_FFFF


def rows_by_partition(
    origins: NDArray[np.int32], keys: Column, input_count: int, output_count: int
) -> Iterator[tuple[int, NDArray[np.intp]]]:
    """Each output partition that gets any records, with their rows in order.

    Records keep their partition's number where the topics have equally many. Otherwise keys go where Kafka's Java
    client would put them, and records without a key stay together by their input partition.
    """
    if len(origins) != len(keys.starts):
        raise ValueError("expected one partition for each key")
    targets = origins.astype(np.int32)
    if input_count != output_count:
        _hash_keys(keys, targets)
    rows = np.empty(len(targets), np.intp)
    ends = np.zeros(output_count, np.intp)
    _sort_rows(targets, rows, ends)
    start = 0
    for partition, end in enumerate(ends.tolist()):
        if end > start:
            yield partition, rows[start:end]
        start = end


@kernel
def _sort_rows(targets: NDArray[np.int32], rows: NDArray[np.intp], ends: NDArray[np.intp]) -> None:
    """A stable counting sort by target, modulo the number of partitions. `ends` starts as zeros."""
    for row in range(len(targets)):
        if not 0 <= targets[row] < len(ends):
            targets[row] %= len(ends)
        ends[targets[row]] += 1
    start = 0
    for partition in range(len(ends)):
        count = ends[partition]
        ends[partition] = start
        start += count
    for row in range(len(targets)):
        rows[ends[targets[row]]] = row
        ends[targets[row]] += 1


@kernel
def _hash_keys(keys: Column, targets: NDArray[np.int32]) -> None:
    for row in range(len(targets)):
        if keys.lengths[row] != NULL:
            targets[row] = _murmur2(keys.data, keys.starts[row], keys.lengths[row]) & 0x7FFF_FFFF


@inline
def _murmur2(data: Bytes, start: int, length: int) -> int:
    state = _SEED ^ length
    tail = length % 4
    for position in range(start, start + length - tail, 4):
        word = _scramble(_little_endian(data, position, 4))
        state = _scramble(state) ^ _scramble(word ^ word >> 24)
    if tail:
        state = _scramble(state ^ _little_endian(data, start + length - tail, tail))
    state = _scramble(state ^ state >> 13)
    return state ^ state >> 15


@inline
def _scramble(value: int) -> int:
    return value * _MULTIPLIER & _LOW_32_BITS


@inline
def _little_endian(data: Bytes, position: int, size: int) -> int:
    value = 0
    for index in range(size):
        value |= byte_at(data, position + index) << 8 * index
    return value
