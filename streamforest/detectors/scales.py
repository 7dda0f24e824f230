"""Each field's centre and scale, and the two events that no distance can see: a constant moves, a value is missing."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from streamforest.errors import ModelError
from streamforest.jit import inline, kernel

Floats = NDArray[np.float64]

# A NaN for a value that cannot be judged, such as a counter's rate after a reset. Unlike a missing one, it is no news.
_UNKNOWN_BITS = np.uint64(0x7FF8_0000_0DD0_0000)
UNKNOWN = float(_UNKNOWN_BITS.view(np.float64))

TAIL_SHARE = 0.01  # A surprise of 0 is reached by this share of normal rows, and each 1 more by e times fewer.
_NEVER_SEEN = 20.0  # The surprise of an event that no fitted row had.
_ROWS_PER_OUTLIER = 400
_LARGEST = 1e300
_FARTHEST = 1e12  # In scales. Sums of squares then fit in float32.


def count_outliers(n_rows: int) -> int:
    """How many rows at each end of a field may be glitches, which must not blind it."""
    return n_rows // _ROWS_PER_OUTLIER


@dataclass(frozen=True, eq=False)
class Scales:
    """Every array is (n_fields,). A field is constant if it is so apart from its outliers, and then has no distance."""

    typical: Floats  # The median, or NaN if the field was never there.
    low: Floats  # The range, without outliers.
    high: Floats
    scale: Floats  # For a constant field, the size of a move.
    surprise_if_missing: Floats
    surprise_if_moved: Floats

    def __post_init__(self) -> None:
        for name, values in vars(self).items():
            object.__setattr__(self, name, np.array(values, np.float64))
        if (
            len({values.shape for values in vars(self).values()}) > 1
            or self.scale.ndim != 1
            or not self.scale.min() > 0
        ):
            raise ModelError("each field needs a range, a positive scale and the rarity of its events")

    @classmethod
    def fit(cls, X: Floats) -> Self:
        columns, n_unknown = np.sort(X.T).clip(-_LARGEST, _LARGEST), (X.view(np.uint64) == _UNKNOWN_BITS).sum(axis=0)
        return cls(
            *np.transpose([_describe(column[: len(X) - n]) for column, n in zip(columns, n_unknown, strict=True)])
        )

    def standardise(self, X: Floats) -> tuple[NDArray[np.float32], Floats]:
        """C-ordered rows in scales from typical, with NaN kept, and the surprise of each row's rarest event."""
        Z, surprises = np.empty(X.shape, np.float32), np.empty(len(X))
        _standardise(X, self._arrays, Z, surprises)
        return Z, surprises

    def find_events(self, X: Floats) -> Floats:
        """(n_rows, n_fields): each value's surprise, which is -inf for most."""
        surprises = np.empty(X.shape)
        _find_events(X, self._arrays, surprises)
        return surprises

    def standard_range(self, margin: float = 0) -> tuple[Floats, Floats]:
        """The range in scales from typical, widened at each end by `margin` times itself."""
        low, high = (np.nan_to_num((end - self.typical) / self.scale) for end in (self.low, self.high))
        return low - margin * (high - low), high + margin * (high - low)

    @property
    def _arrays(self) -> tuple[Floats, ...]:
        return tuple(vars(self).values())


def _describe(column: Floats) -> tuple[float, ...]:
    """One field's entries in `Scales`, from its sorted values."""
    values = column[: np.searchsorted(column, np.nan)]
    if_missing = _surprise(len(column) - len(values), len(column))
    if not len(values):
        return math.nan, 0, 0, 1, if_missing, _NEVER_SEEN if len(column) else -math.inf
    cut = count_outliers(len(values))
    low, typical, high = values[[cut, len(values) // 2, -1 - cut]]
    if low == high:
        moves = np.abs(values[values != typical] - typical)
        size = np.median(moves) if len(moves) else abs(typical) or 1
        return typical, low, high, size, if_missing, _surprise(len(moves), len(column))
    # Between the standard deviation and a sixth of the range: a field with a long tail then counts for less.
    shares = (values.clip(2 * low - high, 2 * high - low) - low) / (high - low)
    scale = (high - low) * math.sqrt(shares.std() * (shares[-1] - shares[0]) / 6)
    return typical, low, high, max(scale, 1 / _LARGEST), if_missing, -math.inf


def _surprise(count: int, n_rows: int) -> float:
    if count == 0:
        return _NEVER_SEEN
    return math.log(TAIL_SHARE * n_rows / count) if count < TAIL_SHARE * n_rows else -math.inf


@inline
def _judge_event(value: float, typical: float, scale: float, if_missing: float, if_moved: float) -> float:
    if math.isnan(value):
        return -math.inf if np.float64(value).view(np.uint64) == _UNKNOWN_BITS else if_missing
    if if_moved == -math.inf or value == typical:
        return -math.inf
    move = 0.0 if math.isnan(typical) else min(abs(value - typical) / scale, _FARTHEST)
    return if_moved + 2 * math.log((1 + move) / 2)


@kernel
def _standardise(X: Floats, arrays: tuple[Floats, ...], Z: NDArray[np.float32], surprises: Floats) -> None:
    typical, low, high, scale, if_missing, if_moved = arrays
    factors, constants = np.where(low == high, 0, 1 / scale), np.flatnonzero(low == high)
    for row in range(len(X)):
        rarest, n_missing = -math.inf, 0
        for field in range(X.shape[1]):
            z = (X[row, field] - typical[field]) * factors[field]
            Z[row, field] = _FARTHEST if z > _FARTHEST else -_FARTHEST if z < -_FARTHEST else z
            n_missing += math.isnan(z)
        for index in range(X.shape[1] if n_missing else len(constants)):
            field = index if n_missing else constants[index]
            event = _judge_event(X[row, field], typical[field], scale[field], if_missing[field], if_moved[field])
            rarest = max(rarest, event)
        surprises[row] = rarest


@kernel
def _find_events(X: Floats, arrays: tuple[Floats, ...], out: Floats) -> None:
    typical, _, _, scale, if_missing, if_moved = arrays
    for row in range(len(X)):
        for field in range(X.shape[1]):
            out[row, field] = _judge_event(
                X[row, field], typical[field], scale[field], if_missing[field], if_moved[field]
            )
