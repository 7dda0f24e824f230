"""Looking for a key in many messages, at a small fraction of the cost of decoding them."""

import numpy as np
from numpy.typing import NDArray

from streamforest.jit import inline, kernel, kernel_in_place
from streamforest.records.batch import Spans
from streamforest.records.buffers import Bytes, as_array


def find_opening(values: Spans, key: bytes) -> NDArray[np.bool_]:
    """The messages that have `key` right after their first byte."""
    return _find_opening(as_array(values.data), values.starts, values.lengths, as_array(key))


def find_holding(values: Spans, key: bytes) -> NDArray[np.bool_]:
    """The messages that have `key` anywhere. It has four bytes or more."""
    if len(values.starts):
        stretch = as_array(values.data)[values.starts.min() : (values.starts + values.lengths).max()]
        if _may_hold(stretch, as_array(key)):
            return np.array([key in (message or b"") for message in values.to_list()])
    return np.zeros(len(values.starts), np.bool_)


class Prefilter:
    """A message may match if it has one of `first_bytes`, one of `openings` after its first byte, or `key`."""

    def __init__(self, first_bytes: bytes, openings: tuple[bytes, bytes], key: bytes) -> None:
        self._patterns = tuple(map(as_array, (first_bytes, *openings, key)))

    def may_be_in(self, values: Spans) -> bool:
        return _may_match(as_array(values.data), values.starts, values.lengths, *self._patterns)


@kernel_in_place
def _may_match(
    data: Bytes,
    starts: NDArray[np.int64],
    lengths: NDArray[np.int64],
    first_bytes: Bytes,
    opening: Bytes,
    other_opening: Bytes,
    key: Bytes,
) -> bool:
    first, end = len(data), 0
    for row in range(len(starts)):
        if lengths[row] <= 0:
            continue
        message = data[starts[row] : starts[row] + lengths[row]]
        for byte in first_bytes:
            if message[0] == byte:
                return True
        if _opens_with(message, opening) or _opens_with(message, other_opening):
            return True
        first = min(first, starts[row])
        end = max(end, starts[row] + lengths[row])
    return _may_hold(data[first:end], key)


@inline
def _opens_with(message: Bytes, key: Bytes) -> bool:
    size = 0
    while size < min(len(key), len(message) - 1) and message[1 + size] == key[size]:
        size += 1
    return size == len(key)


@kernel
def _find_opening(data: Bytes, starts: NDArray[np.int64], lengths: NDArray[np.int64], key: Bytes) -> NDArray[np.bool_]:
    is_opening = np.zeros(len(starts), np.bool_)
    for row in range(len(starts)):
        is_opening[row] = _opens_with(data[starts[row] : starts[row] + max(lengths[row], 0)], key)
    return is_opening


@kernel_in_place
def _may_hold(data: Bytes, key: Bytes) -> bool:
    """Compares four of the key's bytes, without a branch, so that SIMD does it many times as fast as `bytes.find`."""
    last = len(key) - 1
    seconds = data[1:]
    thirds = data[2:]
    lasts = data[last:]
    found = False
    for place in range(len(lasts)):
        is_start = (data[place] == key[0]) & (seconds[place] == key[1]) & (thirds[place] == key[2])
        found |= is_start & (lasts[place] == key[last])
    return found
