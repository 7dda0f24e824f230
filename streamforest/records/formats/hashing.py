"""Hashes that are the same in every process, and a table by which kernels find the wanted paths."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamforest.jit import inline, kernel
from streamforest.records.buffers import Bytes, as_array

UNWANTED = -1
EMPTY_HASH = np.uint64(0xCBF29CE484222325)  # FNV's offset basis.
_FNV_PRIME = np.uint64(0x100000001B3)
MIXER = np.uint64(0x9E3779B97F4A7C15)  # 2**64 over the golden ratio.
_SLOT = np.dtype([("hash", "u8"), ("column", "i8")])
_SLOTS_PER_PATH = 8  # So that the search for an unwanted key nearly always ends at its first slot.


def index_paths(paths: Sequence[str]) -> NDArray[Any]:
    """From each path's hash to its place. A forged hash gains a producer nothing that the path itself would not."""
    hashes = [_hash_path(as_array(path.encode())) for path in paths]
    return index_hashes(np.array(hashes, np.uint64), np.arange(len(paths)))


def index_hashes(hashes: NDArray[np.uint64], columns: NDArray[np.int64]) -> NDArray[Any]:
    slots = np.zeros(1 << (_SLOTS_PER_PATH * len(hashes)).bit_length(), _SLOT)
    slots["column"] = UNWANTED
    _enter(slots, hashes, columns)
    return slots


@kernel
def _hash_path(path: Bytes) -> np.uint64:
    return add_bytes(EMPTY_HASH, path)


@kernel
def _enter(slots: NDArray[Any], hashes: NDArray[np.uint64], columns: NDArray[np.int64]) -> None:
    for index in range(len(hashes)):
        slot = slots[_find_slot(slots, hashes[index])]
        slot["hash"] = hashes[index]
        slot["column"] = columns[index]


@inline
def find_column(slots: NDArray[Any], hashed: np.uint64) -> Any:
    return slots[_find_slot(slots, hashed)]["column"]


@inline
def _find_slot(slots: NDArray[Any], hashed: np.uint64) -> Any:
    """The one that holds the hash, or else an empty one."""
    mask = np.uint64(len(slots) - 1)
    slot = mix(hashed) & mask
    while slots[slot]["column"] != UNWANTED and slots[slot]["hash"] != hashed:
        slot = (slot + np.uint64(1)) & mask
    return slot


@inline
def add_byte(hashed: np.uint64, byte: Any) -> np.uint64:
    """A step of FNV-1a."""
    return (hashed ^ np.uint64(byte)) * _FNV_PRIME


@inline
def add_bytes(hashed: np.uint64, text: Bytes) -> np.uint64:
    for place in range(len(text)):
        hashed = add_byte(hashed, text[place])
    return hashed


@inline
def mix(hashed: np.uint64) -> np.uint64:
    mixed = (hashed ^ (hashed >> np.uint64(32))) * MIXER
    return mixed ^ (mixed >> np.uint64(32))
