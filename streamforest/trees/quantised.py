"""Values as 16-bit keys. A key never falls as its value rises, so two values with unequal keys are in their order."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamforest.jit import as_int, inline, kernel
from streamforest.trees.tables import Floats
from streamforest.trees.vectors import LINE_BYTES, LINE_WORDS, allocate_lines, prefetch_address

KEY_BITS = 16
_KEYS_PER_WORD = 4
MISSING_KEY = 0
_HIGHEST_KEY = (1 << KEY_BITS) - 1
_MARGIN = 16  # Thresholds keep this far from both ends, so that the values beyond them all do not tie.
_ROUNDER = 2.0**52  # Adding it to a small number rounds that to a whole one, and leaves it in the float's last bits.
_ROUNDER_BITS = int(np.float64(_ROUNDER).view(np.int64))
_LEAST_RELATIVE_SPAN = 2.0**-20  # For a lone threshold. With much less, the offset would be rounded by whole keys.
_LEAST_SPAN = 1e-200  # These two keep the grid finite.
_LARGEST_THRESHOLD = 1e200
_MOST_PREFETCHED_FEATURES = 256  # Longer rows would leave the cache before their turn.

# (KEY_BITS, n_features, LINE_WORDS): the keys of a block of rows, four to a word. They are placed so that when each key
# is cut down to one bit, and line k gives bit k of each 16, every row has its bit of a mask.
Keys = NDArray[np.int64]


class Grid(NamedTuple):
    """A value's key is `value * scale + offset`, less `_ROUNDER`. Both are (n_features,)."""

    scale: Floats
    offset: Floats
    # As variables, these compile to single instructions for the minimum and maximum. As constants they do not.
    limits: tuple[float, float, float] = (_ROUNDER + MISSING_KEY, _ROUNDER + MISSING_KEY + 1, _ROUNDER + _HIGHEST_KEY)

    @staticmethod
    def fit(n_features: int, features: NDArray[np.int32], thresholds: Floats) -> "Grid":
        """The keys span each feature's thresholds."""
        is_usable = np.abs(thresholds) < _LARGEST_THRESHOLD
        features = features[is_usable]
        thresholds = thresholds[is_usable]
        low = np.zeros(n_features)
        low[features] = thresholds
        high = low.copy()
        np.minimum.at(low, features, thresholds)
        np.maximum.at(high, features, thresholds)
        span = np.maximum(high - low, _LEAST_RELATIVE_SPAN * np.abs(low) + _LEAST_SPAN)
        scale = (_HIGHEST_KEY - 2 * _MARGIN) / span
        return Grid(scale, _ROUNDER + _MARGIN - low * scale)


def allocate_keys(n_features: int) -> Keys:
    """For an odd number of features, so that one feature's lines do not all fall in the same set of the cache."""
    return allocate_lines(KEY_BITS * (n_features | 1)).view(np.int64).reshape(KEY_BITS, -1, LINE_WORDS)


@kernel
def quantise(grid: Grid, X: Floats, keys: Keys) -> None:
    """For a block of rows. In a short one, the rest repeat the last row or are missing."""
    n_features = len(grid.scale)
    last = len(X) - 1
    words = np.empty((LINE_WORDS, n_features), np.int64)
    for index in range(KEY_BITS):
        bit, byte = divmod(index, 2)  # In this order, neighbouring rows are read together.
        line = 8 * byte + bit
        if bit * LINE_BYTES > last:
            keys[line] = MISSING_KEY
            continue
        for word in range(LINE_WORDS):
            first = bit * LINE_BYTES + 8 * word + byte
            a = min(first, last)
            b = min(first + 2, last)
            c = min(first + 4, last)
            d = min(first + 6, last)
            _prefetch_rows(X, (bit + 1) * LINE_BYTES + _KEYS_PER_WORD * (byte * LINE_WORDS + word))
            for feature in range(n_features):
                packed = _find_key(grid, feature, X[a, feature]) ^ _ROUNDER_BITS
                packed |= _find_key(grid, feature, X[b, feature]) << KEY_BITS
                packed |= _find_key(grid, feature, X[c, feature]) << 2 * KEY_BITS
                packed |= _find_key(grid, feature, X[d, feature]) << 3 * KEY_BITS
                words[word, feature] = packed
        for feature in range(n_features):
            for word in range(LINE_WORDS):
                keys[line, feature, word] = words[word, feature]


@inline
def _prefetch_rows(X: Floats, first: int) -> None:
    """A word's worth. The processor does not foresee reads that skip between short rows."""
    if X.shape[1] <= _MOST_PREFETCHED_FEATURES:
        start = as_int(X.ctypes.data) + first * X.strides[0]
        for offset in range(0, _KEYS_PER_WORD * X.strides[0], LINE_BYTES):
            prefetch_address(start + offset)


@inline
def _find_key(grid: Grid, feature: int, value: float) -> int:
    """In the last 16 bits. Above them is the exponent of `_ROUNDER`."""
    missing, lowest, highest = grid.limits
    key = value * grid.scale[feature] + grid.offset[feature]
    key = highest if key > highest else key
    key = lowest if key < lowest else key
    key = key if key > missing else missing  # Only a NaN fails this.
    return as_int(np.float64(key).view(np.int64))


@kernel
def quantise_thresholds(grid: Grid, features: NDArray[np.int32], thresholds: Floats) -> NDArray[np.uint16]:
    keys = np.empty(len(thresholds), np.uint16)
    for index, feature in enumerate(features):
        keys[index] = _find_key(grid, feature, thresholds[index])
    return keys
