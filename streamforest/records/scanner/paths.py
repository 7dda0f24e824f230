"""The wanted paths as a tree, in which kernels find a member by its parent and a hash of its key.

In `a.b.c` each dot is either a step inwards or a part of a key, so a node is reached from each of its ancestors.
`a[0]` is the same path as `a.0`, and either steps into an array too.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamforest.jit import inline, kernel
from streamforest.records.batch import Spans
from streamforest.records.buffers import Bytes, as_array, load_word
from streamforest.records.formats.bits import multiply_high
from streamforest.records.formats.hashing import MIXER, find_column, index_hashes

Path = tuple[str, ...]  # Its parts. The record itself has none.

_INDEX = re.compile(r"[0-9]{1,9}")
_BRACKETS = re.compile(r"\[([0-9]{1,9})\]")
_STEP = re.compile(r"\.|\[(?=[0-9]{1,9}\])")
_SEED = np.uint64(0xD1342543DE82EF95)  # Odd, with about as many ones as zeros.
_WORD_BYTES = 8


def split_path(path: str) -> Path:
    """
    >>> split_path("disks[0].used")
    ('disks', '0', 'used')
    """
    return tuple(_BRACKETS.sub(r".\1", path).split("."))


class PathTree:
    """The first nodes are the `columns`, in their order. `spellings` are the same paths as the job has them."""

    def __init__(self, columns: Sequence[Path], spellings: Sequence[str]) -> None:
        nodes = {path: node for node, path in enumerate(columns)}
        self.root = nodes.setdefault((), len(nodes))
        keys = {}
        elements = {}
        for spelling in spellings:
            for outer, key, inner in _list_steps(spelling):
                parent = nodes.setdefault(outer, len(nodes))
                keys[parent, key] = nodes.setdefault(inner, len(nodes))
                if _INDEX.fullmatch(key):
                    elements[parent, int(key)] = nodes[inner]
        texts = Spans.of([key.encode(errors="surrogatepass") for _, key in keys])
        padded = as_array(texts.data + bytes(_WORD_BYTES))
        parents = np.array([parent for parent, _ in keys], np.int64)
        indices = np.array(list(elements), np.int64).reshape(-1, 2)
        hashes = _hash_steps(parents, padded, texts.starts, texts.lengths, indices)
        self.steps = index_hashes(hashes, np.array([*keys.values(), *elements.values()], np.int64))


def _list_steps(spelling: str) -> Iterator[tuple[Path, str, Path]]:
    """Each key that leads from one prefix of the path to a longer one."""
    parts = split_path(spelling)
    separators = list(_STEP.finditer(spelling))
    starts = [0, *(separator.end() for separator in separators)]
    ends = [*(separator.start() for separator in separators), len(spelling)]
    for first, end in combinations(range(len(parts) + 1), 2):
        yield parts[:first], ".".join(parts[first:end]), parts[:end]
        key = spelling[starts[first] : ends[end - 1]]
        if first and separators[first - 1][0] == "[":
            key = key.replace("]", "", 1)
        yield parts[:first], key, parts[:end]


@kernel
def _hash_steps(
    parents: NDArray[np.int64],
    keys: Bytes,
    starts: NDArray[np.int64],
    lengths: NDArray[np.int64],
    indices: NDArray[np.int64],
) -> NDArray[np.uint64]:
    hashes = np.empty(len(parents) + len(indices), np.uint64)
    for step in range(len(parents)):
        hashes[step] = _hash_key(parents[step], keys, starts[step], starts[step] + lengths[step])
    for step in range(len(indices)):
        hashes[len(parents) + step] = _hash_index(indices[step, 0], indices[step, 1])
    return hashes


@inline
def find_member(steps: NDArray[Any], parent: int, text: Bytes, start: int, end: int) -> Any:
    """The node, or UNWANTED. Eight bytes must follow the key in `text`."""
    return find_column(steps, _hash_key(parent, text, start, end))


@inline
def find_element(steps: NDArray[Any], parent: int, index: int) -> Any:
    return find_column(steps, _hash_index(parent, index))


@inline
def _hash_key(parent: int, text: Bytes, start: int, end: int) -> np.uint64:
    hashed = np.uint64((parent << 32) + end - start + 1) * _SEED
    place = start
    while end - place >= _WORD_BYTES:
        hashed = _add_word(hashed, load_word(text, place))
        place += _WORD_BYTES
    rest = (np.uint64(1) << np.uint64(8 * (end - place))) - np.uint64(1)
    return _add_word(hashed, load_word(text, place) & rest)


@inline
def _hash_index(parent: int, index: int) -> np.uint64:
    return _add_word(np.uint64(parent << 32) * _SEED, np.uint64(index))


@inline
def _add_word(hashed: np.uint64, word: np.uint64) -> np.uint64:
    mixed: np.uint64 = multiply_high(hashed ^ word, MIXER) ^ ((hashed ^ word) * MIXER)
    return mixed
