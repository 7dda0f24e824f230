"""Taking out of a bucket's value what chance does to small counts, before it is judged.

Two errors in a minute that has never had one are no incident, and nor is one failure in the three requests of a night.
"""

import math
from typing import Any

import numpy as np

from streamforest.jit import inline, kernel
from streamforest.online.shaping.takes import COUNT, DISTINCT, MEAN, PERCENTILE, SHARE
from streamforest.trees.sampling import scramble

# A count is judged with a little noise added, as in randomised quantile residuals. Its range is then never so narrow
# that an event or two stand out, and a run of zeros does not look stuck.
_LEAST_NOISE = -1.0  # In events.
_MOST_NOISE = 2.0
_AMPLE_COUNT = 8.0  # Counts that are usually this large have noise enough of their own.

_THIN = 0.5  # Of the usual number of records. A bucket with fewer is thin.
_MOST_GROWTH = 4.0  # A flood counts as this many usual buckets, or else all later ones would be thin.
_LEAST_EXPECTED = 0.1  # Events. However rare they have been, the first is no great surprise.
_CERTAIN_DEVIATIONS = 5.0  # Chance does not go further.
_LEARNT_DEVIATIONS = 3.0  # An incident's shares are learnt only up to this.
_CERTAIN_MISSED = 20.0  # Events that were expected, and have not come.
_LONGEST_GAP = 64  # Empty buckets. A longer gap counts as this many, so that one outage does not hide the next.
_EMPTY_DEPTH = 4.0  # In usual counts.
_ENOUGH_RECORDS = 32  # A percentile of fewer is one record's value, and a mean of fewer may be that of a gauge.
_MOST_RISE = 2.0  # So that one huge value does not draw the next buckets up.
_RECENT_BUCKETS = 4  # Of the usual size, that a mean's or a percentile's centre covers.

USUAL = np.dtype(
    [
        ("records", "f8"),  # In a bucket, where busy ones count most. For a count, in its last few that had any.
        ("weight", "f8"),  # The records that this rests on.
        ("centre", "f8"),
        ("n_empty", "i8"),  # Buckets in a row in which a count has been 0,
        ("usual_empty", "f8"),  # and how many came before each of its last few that had any records.
    ]
)


@inline
def steady(usual: Any, kind: int, value: float, n_records: float, seed: int, keep: float) -> float:
    """The value to judge. `seed` sets the noise, and `keep` is the share of the past that one bucket leaves."""
    noise = _LEAST_NOISE + (_MOST_NOISE - _LEAST_NOISE) * (0.5 + scramble(seed) / 2.0**64)
    if kind not in (COUNT, DISTINCT, SHARE, MEAN, PERCENTILE) or not math.isfinite(value):
        return value
    if usual.weight == 0:
        usual.records = n_records
        usual.centre = value
        usual.n_empty = 0
        usual.usual_empty = 0
    if kind in (COUNT, DISTINCT):
        return _steady_count(usual, value, keep) + noise * _find_smallness(usual.centre)
    counted = min(n_records, _MOST_GROWTH * usual.records)
    usual.weight = keep * usual.weight + counted
    if kind == SHARE:
        judged = _steady_share(usual, value, n_records) + noise / max(n_records, usual.records)
        reach = _LEARNT_DEVIATIONS * _find_spread(usual.centre, n_records)
        usual.centre += min(max(value - usual.centre, -reach), reach) * counted / usual.weight
    else:
        judged = _steady_level(usual, kind, value, n_records)
        learnt = min(judged, _MOST_RISE * usual.centre) if usual.centre > 0 else judged
        usual.centre += (learnt - usual.centre) * min(n_records / usual.records, 1.0) / _RECENT_BUCKETS
    usual.records += (counted - usual.records) * counted / usual.weight
    return judged


def remove_noise(reason: dict[str, Any], take: str | None) -> None:
    """Gives a reason's expectations in the terms of the true values."""
    if reason.get("kind") in ("limit", "peers"):  # Which are found from the true values.
        return
    is_count = take in ("count", "distinct")
    smallness = _find_smallness(float(reason["typical"] or 0)) if is_count else 0.0
    shifts = {"low": _LEAST_NOISE, "high": _MOST_NOISE, "typical": (_LEAST_NOISE + _MOST_NOISE) / 2}
    for name, shift in shifts.items():
        if reason.get(name) is None:
            continue
        if is_count:
            reason[name] = float(max(0, np.rint(reason[name] - smallness * shift)))
        elif take == "share":
            reason[name] = min(max(reason[name], 0.0), 1.0)
    if "low" in reason:
        reason["low"] = min(reason["low"], reason["high"])


@kernel  # Python calls it too, and only kernels are cached.
def _find_smallness(count: float) -> float:
    return min(max(1 - count / _AMPLE_COUNT, 0.0), 1.0)


@inline
def _steady_count(usual: Any, count: float, keep: float) -> float:
    """A count cannot fall below 0, however surprising that is. So a run of zeros that is no chance is judged lower."""
    usual.weight = keep * usual.weight + 1
    usual.centre += min(count - usual.centre, _AMPLE_COUNT) / usual.weight
    if count > 0:
        usual.records += (count - usual.records) / _RECENT_BUCKETS
        usual.usual_empty += (min(usual.n_empty, _LONGEST_GAP) - usual.usual_empty) / _RECENT_BUCKETS
        usual.n_empty = 0
        return count
    usual.n_empty += 1
    recent_rate = usual.records / (1 + usual.usual_empty)
    expected = min(recent_rate, usual.centre)  # Traffic may have dwindled, and errors may have been a burst.
    is_chance = usual.n_empty == 1 or usual.n_empty * expected < _CERTAIN_MISSED
    return 0.0 if is_chance else float(-_EMPTY_DEPTH * expected)


@inline
def _steady_share(usual: Any, share: float, n_records: float) -> float:
    """A thin bucket's share becomes one that would be as surprising in a bucket of the usual size."""
    if n_records >= _THIN * usual.records:
        return share
    expected = _keep_off_ends(usual.centre, n_records)
    deviance = 2 * n_records * (_weigh_ratio(share, expected) + _weigh_ratio(1 - share, 1 - expected))
    deviations = math.sqrt(max(deviance, 0.0))
    if deviations >= _CERTAIN_DEVIATIONS:
        return share
    reach = deviations * _find_spread(usual.centre, usual.records)
    return float(usual.centre + min(max(share - usual.centre, -reach), reach))


@inline
def _steady_level(usual: Any, kind: int, value: float, n_records: float) -> float:
    """A thin bucket's value is drawn towards the recent ones: by ratio if it can be, since latencies are skewed."""
    enough = max(_THIN * usual.records, _ENOUGH_RECORDS)
    if n_records >= enough or (kind == MEAN and usual.records < _ENOUGH_RECORDS):
        return value
    trust = math.sqrt(n_records / enough)
    if value > 0 and usual.centre > 0:
        return float(usual.centre * (value / usual.centre) ** trust)
    return float(usual.centre + trust * (value - usual.centre))


@inline
def _find_spread(share: float, n_records: float) -> float:
    """The binomial standard deviation."""
    expected = _keep_off_ends(share, n_records)
    return math.sqrt(expected * (1 - expected) / n_records)


@inline
def _keep_off_ends(share: float, n_records: float) -> float:
    least = min(_LEAST_EXPECTED / n_records, 0.5)
    return min(max(share, least), 1 - least)


@inline
def _weigh_ratio(observed: float, expected: float) -> float:
    return observed * math.log(observed / expected) if observed > 0 else 0.0
