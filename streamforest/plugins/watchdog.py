"""Ending the process when native code hangs while it holds the GIL, which stops a `Guard` too."""

import faulthandler
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Event, Thread

from streamforest.job import Job

_BEAT_SECONDS = 1.0
_SPARE_SECONDS = 10.0  # Past a plugin's `timeout`. Our own code holds the GIL too, though never for so long.


@contextmanager
def exiting_if_frozen(job: Job) -> Iterator[None]:
    """It prints where each thread is, and exits with 1. That is as safe as a crash, but only for our own process."""
    if not job.plugins:
        yield
        return
    patience = max(plugin.timeout for plugin in job.plugins) + _SPARE_SECONDS
    is_over = Event()

    def postpone() -> None:
        while not is_over.wait(_BEAT_SECONDS):
            faulthandler.dump_traceback_later(patience, exit=True)  # Its timer needs no GIL.

    faulthandler.dump_traceback_later(patience, exit=True)
    thread = Thread(target=postpone, name="watchdog", daemon=True)
    thread.start()
    try:
        yield
    finally:
        is_over.set()
        thread.join()
        faulthandler.cancel_dump_traceback_later()
