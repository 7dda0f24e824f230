"""A few seeds of each target, without bounds checks."""

import numpy as np
import pytest

from tests.fuzz.targets import TARGETS

_LEAST_INPUTS = 150


@pytest.mark.filterwarnings("ignore:.*note_misfit")  # See `cli/process.py`.
@pytest.mark.parametrize("name", TARGETS)
def test_damaged_inputs_are_refused_or_usable_and_some_are_each(name):
    attempt = TARGETS[name]()
    refusals = []
    while len(refusals) < _LEAST_INPUTS:
        refusals += list(attempt(np.random.default_rng(len(refusals))))
    assert 0.02 < np.mean(refusals) < 0.99
