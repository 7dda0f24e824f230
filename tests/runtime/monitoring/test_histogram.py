import numpy as np
import pytest
from prometheus_client import Histogram as TheirHistogram

from streamforest.runtime.monitoring.histogram import Histogram


def test_it_counts_as_prometheus_client_does_and_leaves_out_nan():
    bounds = 0.5, 1, 2
    values = np.random.default_rng(0).exponential(size=500).round(1)  # So that some are on a bound.
    ours = Histogram(bounds)
    ours.add(np.append(values[:100], np.nan))
    ours.add(values[100:])
    theirs = TheirHistogram("streamforest_score", "", buckets=bounds, registry=None)
    for value in values:
        theirs.observe(value)

    def read(family):
        return {(each.name, each.labels.get("le")): each.value for each in family.samples if "created" not in each.name}

    assert read(ours.family("score", "", "job")) == pytest.approx(read(theirs.collect()[0]))
