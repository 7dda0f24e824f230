import numpy as np
import pytest

from streamforest.trees.sampling import Draws, count_draws, draw_seeds


@pytest.mark.parametrize("replace", [False, True])
@pytest.mark.parametrize("chances", [None, np.array([0, 1, 0, 2, 5, 0.0])])
def test_items_are_drawn_by_their_chances(replace, chances):
    counts = count_draws(draw_seeds(0, 0, 4_000), Draws(6, 1, replace, chances))
    np.testing.assert_allclose(counts.mean(axis=0), 1 / 6 if chances is None else chances / 8, rtol=0.1)
    counts = count_draws(draw_seeds(0, 0, 100), Draws(6, 3, replace, chances))
    assert (counts.sum(axis=1) == 3).all()
    assert (counts.max() > 1) == replace
