import math
from types import SimpleNamespace

from streamforest.runtime.replica import heartbeat


def test_only_a_beat_that_has_just_changed_shows_that_regrouping_keeps_up(monkeypatch):
    own = heartbeat.Heartbeat()

    def hear(now, beat):
        monkeypatch.setattr(heartbeat, "time", SimpleNamespace(monotonic=lambda: now))
        own.hear(beat)
        return own.find_steady_since()

    assert [hear(0, 7), hear(1, 7)] == [math.inf] * 2  # Left by a regrouper that has died.
    assert [hear(2, 8), hear(3, 9), hear(4, 9)] == [2] * 3
    assert [hear(5, 9), hear(6, 10)] == [math.inf, 6]
    assert hear(60, 11) == math.inf  # This replica was frozen, and the change may be old.
