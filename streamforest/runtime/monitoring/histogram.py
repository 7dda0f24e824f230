"""A Prometheus histogram that takes a batch of values at once."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from prometheus_client import Metric
from prometheus_client.core import HistogramMetricFamily
from prometheus_client.utils import floatToGoString

from streamforest.jit import kernel_in_place
from streamforest.trees.tables import Floats


class Histogram:
    """prometheus-client's own takes one value a call, which costs more than scoring the record."""

    def __init__(self, bounds: Sequence[float]) -> None:
        self._bounds = np.array([*bounds, np.inf])
        self._counts = np.zeros(len(self._bounds), np.int64)
        self._total = 0.0

    def add(self, values: Floats) -> None:
        """NaN is left out."""
        self._total += _count(values, self._bounds, self._counts)

    def family(self, name: str, documentation: str, job_name: str) -> Metric:
        family = HistogramMetricFamily(f"streamforest_{name}", documentation, labels=["name"])
        buckets = list(zip(map(floatToGoString, self._bounds), self._counts.cumsum().tolist(), strict=True))
        family.add_metric([job_name], buckets, self._total)
        return family


@kernel_in_place
def _count(values: Floats, bounds: Floats, counts: NDArray[np.int64]) -> float:
    """Gives their sum. The last bound is infinite."""
    total = 0.0
    for value in values:
        if not math.isnan(value):
            bucket = 0
            for bound in bounds:  # Without branches, this is quicker than a search.
                bucket += value > bound
            counts[bucket] += 1
            total += value
    return total
