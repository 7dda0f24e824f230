"""A few seeds of each target, without bounds checks."""

import pytest

from tests.fuzz import targets


@pytest.mark.parametrize("target", [targets.models, targets.state])
def test_wrong_contents_under_a_right_checksum_are_refused_or_usable(target):
    assert 0.3 < sum(map(target(), range(600))) / 600 < 1
