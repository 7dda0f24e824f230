"""The short form. `python -m benchmarks.simulated_faults` runs 10,000 faults."""

from functools import cache

import pytest

from tests.faults.simulated.bugs import BUGS
from tests.faults.simulated.simulation import N_JOBS, Simulation

_N_FAULTS = 40


@cache
def run_once(seed):
    return Simulation(seed).run(_N_FAULTS)


@pytest.mark.parametrize("seed", range(N_JOBS))
def test_nothing_is_lost_or_counted_twice(seed):
    report = run_once(seed)
    assert report.findings == []
    assert report.n_illnesses > 0


def test_the_same_seed_gives_the_same_run():
    assert Simulation(3).run(_N_FAULTS) == run_once(3)


@pytest.mark.parametrize("bug", BUGS.values(), ids=BUGS)
def test_a_planted_bug_is_found(bug):
    seeds = range(bug.first_seed, 6 * N_JOBS, N_JOBS)
    with bug.planting:
        assert any(bug.finding in dict(Simulation(seed).run(_N_FAULTS).findings) for seed in seeds)
