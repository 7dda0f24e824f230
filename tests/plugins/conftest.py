import sys
import threading

import pytest

from tests.plugins import specimens


@pytest.fixture(autouse=True)
def fault(monkeypatch):
    """Set its `fit` or `score` to make the specimens misbehave."""
    monkeypatch.setattr(specimens, "fault", {"fit": None, "score": None})
    monkeypatch.setattr(specimens, "release", threading.Event())
    monkeypatch.setattr(sys, "path", sys.path.copy())
    yield specimens.fault
    specimens.release.set()
    for thread in threading.enumerate():
        if thread.name == "plugin":
            thread.join()
