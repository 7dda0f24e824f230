import numpy as np

from streamforest.runtime.backtest import traces
from streamforest.runtime.offline.points import HIGH, LOW, VALUE, Points
from streamforest.runtime.oncall.incidents import Stories
from tests.streams import Fleet, on


def test_thinning_keeps_the_extremes_of_each_owner_and_stretch():
    random = np.random.default_rng(0)
    points = Points(random.integers(3, size=900), random.uniform(0, 100, 900), random.standard_normal((900, 3, 2)))
    points.cells[::7] = np.nan
    thinned = points.thin(5).thin(10)
    assert len(thinned.times) == 3 * 10 * 2
    for owner in range(3):
        for stretch in range(10):
            old, new = (
                each.cells[(each.owners == owner) & (each.times // 10 == stretch)] for each in (points, thinned)
            )
            assert np.array_equal(np.nanmax(old, axis=0)[[VALUE, HIGH]], new.max(axis=0)[[VALUE, HIGH]])
            assert np.array_equal(np.nanmin(old, axis=0)[[VALUE, LOW]], new.min(axis=0)[[VALUE, LOW]])


def test_a_large_fleets_histories_are_bounded_and_take_in_who_pages(monkeypatch):
    monkeypatch.setattr(traces, "_HISTORY_CELLS", 12_000)  # Two entities' worth.
    fleet = Fleet(8)
    stories = Stories()
    gathered = traces.Traces(fleet.processor.job, stories, lambda step: np.zeros(len(step), bool))
    for minutes, change in [(1_000, on("none")), (1, on("web-6", cpu=900)), *3 * [(1_000, on("none"))]]:
        outcome = fleet.feed(fleet.records(minutes, change))
        stories.add(outcome.events)
        gathered.observe(outcome)
    assert list(gathered.followed)[:2] == ["web-0", "web-1"]
    assert len(gathered.followed) <= 4
    history = gathered.read_history("web-6")
    assert (len(history.times) <= 1_000, history.cells[:, VALUE, 0].max()) == (True, 900)
    assert np.ptp(history.times) == 4_000 * 60
