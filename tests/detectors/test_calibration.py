import numpy as np
import pytest

from streamforest.detectors.calibration import Calibration
from streamforest.errors import ModelError


@pytest.mark.parametrize("shape", ["normal", "exponential", "random"])
def test_the_score_follows_the_share_of_rows_at_least_as_high(shape):
    reference, fresh = getattr(np.random.default_rng(0), shape)(size=(2, 12_000))
    fresh = fresh[fresh < np.sort(reference)[-20]][:500]
    obvious = [-np.log10(((reference >= value).sum() + 1) / (len(reference) + 1)) for value in fresh]
    np.testing.assert_allclose(Calibration.fit(reference).score(fresh), obvious, atol=0.03)


def test_the_score_keeps_growing_but_stays_finite():
    calibration = Calibration.fit(np.random.default_rng(0).normal(size=200))
    scores = calibration.score(np.concatenate([np.linspace(-10, 10, 1_000), np.geomspace(11, 1e300, 50)]))
    assert scores[0] == 0
    assert np.isfinite(scores).all()
    assert (np.diff(scores) >= 0).all()
    assert (np.diff(scores[-50:]) > 0).all()


def test_ties_count_as_normal():
    calibration = Calibration.fit(np.repeat([0.0, 1.0], [9_000, 1_000]))
    np.testing.assert_allclose(calibration.score(np.array([0.0, 1.0])), [0, 1], atol=0.001)
    assert calibration.score(np.array([1.01]))[0] > 4


def test_unordered_knots_are_refused():
    with pytest.raises(ModelError):
        Calibration(np.array([2.0, 1.0]), np.array([0.0, 1.0]), 2.0, 1.0)
