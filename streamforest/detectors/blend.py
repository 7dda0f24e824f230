"""Putting the whole row, its worst field and its rarest event on one scale, each with its share of false alarms."""

import math
from typing import NamedTuple, Self

import numpy as np

from streamforest.detectors.calibration import measure_tail
from streamforest.detectors.distances import CLIPPED_NORM, MAHALANOBIS, MEAN_NEAREST, NEAREST, NORM, WORST_RESIDUAL
from streamforest.detectors.scales import TAIL_SHARE
from streamforest.detectors.simd import Floats32
from streamforest.errors import ModelError
from streamforest.jit import kernel
from streamforest.trees.tables import Floats

# The whole row's term is log(distance * isolation_score ** _DEPTH_POWER), where the distance is a square too.
_DEPTH_POWER = 2
_MAHALANOBIS_WEIGHT = 0.1  # Beside the nearest distance's 1. It sees broken correlations, but is blind to clusters.
_NOISE = 1e-3  # Squares below this are float32's rounding.
_LEAST_RATIO = 0.01  # Of the nearest square of all to the mean one, so that an exact copy cannot excuse a row.
_LEAST_TAIL_SCALE = 0.02  # Where normal rows nearly tie, a slight excess must not become a great surprise.

# The default threshold flags one normal row in 1,000. However heavy their tails, the worst field may take half of
# those flags and events a quarter. Each is lowered until the first row past its share is under the threshold: that
# row's surprise is what its rank would give, less a handicap.
_ROWS_PER_FIELD_FLAG = 2_000
_FIELD_HANDICAP = 0.7
_ROWS_PER_EVENT_FLAG = 4_000
_EVENT_HANDICAP = 2.5
# A squared residual this many times that at which the tail starts is a glitch, which no heavy tail explains. Glitches
# have a share of their own, or a few would hide every lesser fault.
_GLITCH_RATIO = 1e8
# Surprise for each factor of e in a squared residual. It follows the tail where that is light, as among many fields.
_RESIDUAL_SLOPES = (4.0, 8.0)

_LARGEST_WEIGHT = 1e30  # No fit reaches it, and no stored model can make a score overflow.


class Blend(NamedTuple):
    """What puts the terms on one scale, the surprise: see `TAIL_SHARE`. Models of format 1 have the defaults."""

    nearest_weight: float
    mahalanobis_weight: float
    slope: float  # These two turn the whole row's term into a surprise.
    offset: float
    residual_offset: float
    residual_slope: float = 4.0  # Surprise for each factor of e in a squared residual.
    least_residual: float = 1.0  # Up to this it has no say: among ordinary rows it ranks worse than distance does.
    event_offset: float = 0.0
    least_ratio: float = 1.0  # See `_LEAST_RATIO`.

    @classmethod
    def fit(cls, squares: Floats32, events: Floats, exponents: Floats) -> Self:
        """From the squared distances, the events' surprises and the depth exponents of normal rows."""
        n_rows = len(exponents)
        nearest_weight = 1 / (float(np.median(squares[MEAN_NEAREST])) + _NOISE)
        mahalanobis_weight = _MAHALANOBIS_WEIGHT / (float(np.median(squares[MAHALANOBIS])) + _NOISE)

        whole_row_only = cls(
            nearest_weight,
            mahalanobis_weight,
            slope=1.0,
            offset=0.0,
            residual_offset=-np.inf,
            event_offset=-np.inf,
            least_ratio=_LEAST_RATIO,
        )
        terms = exponents.copy()
        blend_scores(tuple(whole_row_only), squares, events, terms)
        terms.sort()
        n_tail, tail_scale = measure_tail(terms, TAIL_SHARE)
        slope = 1 / max(tail_scale, _LEAST_TAIL_SCALE)
        offset = float(math.log(TAIL_SHARE * n_rows / n_tail) - slope * terms[-n_tail])

        residual_offset, residual_slope, least_residual = _fit_residual_line(squares[WORST_RESIDUAL])
        high_event, rank_surprise = _find_first_past_share(events, _ROWS_PER_EVENT_FLAG)
        event_offset = min(rank_surprise - _EVENT_HANDICAP - high_event, 0.0)
        return whole_row_only._replace(
            slope=slope,
            offset=offset,
            residual_offset=residual_offset,
            residual_slope=residual_slope,
            least_residual=least_residual,
            event_offset=event_offset,
        )

    def check(self) -> None:
        weights = self.nearest_weight, self.mahalanobis_weight, self.slope, self.residual_slope
        floors = self.least_residual, self.least_ratio
        if not (np.abs(self).max() < _LARGEST_WEIGHT and min(*weights, *floors) > 0):
            raise ModelError("a detector's weights must be finite and positive")


def _fit_residual_line(squares: Floats32) -> tuple[float, float, float]:
    """The offset and slope that turn the logarithm of a square into a surprise, and the least that has a say."""
    ordered = np.sort(squares).astype(np.float64) + _NOISE
    n_tail, tail_scale = measure_tail(np.log(ordered), TAIL_SHARE)
    n_glitches = int(np.sum(ordered > _GLITCH_RATIO * ordered[-n_tail]))
    n_kept = len(ordered) - min(n_glitches, len(ordered) // _ROWS_PER_FIELD_FLAG)
    high, surprise = _find_first_past_share(ordered[:n_kept], _ROWS_PER_FIELD_FLAG)
    # The heavier the tail, the less a far value says. So the margin is that many of the tail's own scales.
    margin = math.exp(min(tail_scale**2, math.log(_GLITCH_RATIO)))
    least = float(np.clip(high * margin, 1, _LARGEST_WEIGHT / 2))  # 1 is a field's own limit.
    slope = float(np.clip(1 / (tail_scale + _NOISE), *_RESIDUAL_SLOPES))
    return surprise - _FIELD_HANDICAP - slope * math.log(least), slope, least


def _find_first_past_share(values: Floats, rows_per_flag: int) -> tuple[float, float]:
    """The highest value once one in `rows_per_flag` is set aside, and the surprise of its rank."""
    rank = 1 + len(values) // rows_per_flag
    return float(np.partition(values, -rank)[-rank]), math.log(TAIL_SHARE * len(values) / rank)


@kernel
def blend_scores(blend: tuple[float, ...], squares: Floats32, events: Floats, values: Floats) -> None:
    """Replace each row's depth exponent by the surprise of the row, its worst field or its rarest event."""
    nearest_weight, mahalanobis_weight, slope, offset = blend[:4]
    residual_offset, residual_slope, least_residual, event_offset, least_ratio = blend[4:]
    for row in range(len(values)):
        mean_nearest = squares[MEAN_NEAREST, row] + _NOISE
        # The mean is blind to fine structure, so it moves a quarter of the way, in logarithms, to the nearest of all.
        ratio = max((squares[NEAREST, row] + _NOISE) / mean_nearest, least_ratio)
        nearest = mean_nearest * math.sqrt(math.sqrt(ratio))
        # The Mahalanobis distance shrinks as the row did when it was clipped, or heavy tails would rule it.
        shrinkage = (squares[CLIPPED_NORM, row] + _NOISE) / (squares[NORM, row] + _NOISE)
        mahalanobis = (squares[MAHALANOBIS, row] + _NOISE) * shrinkage
        distance = nearest_weight * nearest + mahalanobis_weight * mahalanobis
        whole_row = math.log(distance) + _DEPTH_POWER * math.log(2) * (values[row] - 1)
        surprise = offset + slope * whole_row
        residual = squares[WORST_RESIDUAL, row]
        if residual > least_residual:
            surprise = max(surprise, residual_offset + residual_slope * math.log(residual))
        values[row] = max(surprise, event_offset + events[row])
