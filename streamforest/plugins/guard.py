"""Calling the user's code so that it can neither hold the job up for ever nor fail without being named."""

import ctypes
import math
import sys
import traceback
from collections.abc import Callable
from concurrent.futures import Future, wait
from pathlib import Path
from threading import Thread
from traceback import StackSummary
from typing import TypeVar

from streamforest.errors import StreamforestError

_Result = TypeVar("_Result")

WITHHELD = " (its message may quote a record, so it is left out; `streamforest check` shows messages)"

_SLICE_SECONDS = 1.0  # Waits are counted in these, so that time for which the process was suspended counts as one.
_MOST_STUCK_THREADS = 4  # Of one plugin and action. Each may hold a processor and a model's memory for ever.


class PluginError(StreamforestError):
    """A plugin cannot be loaded, or has raised, hung or broken its contract. What it raised is the `__cause__`."""


class Guard:
    """Python cannot break off a call, so each runs on a thread of its own, which can be left behind."""

    def __init__(self, title: str) -> None:
        self.title = title  # As in "the detector mine:Knn".
        self.own_file: str | None = None  # A place in it says more than one deep in a library.
        self._stuck: dict[Thread, str] = {}  # With their actions, since fits that hang must not stop scoring.

    def call(
        self, action: str, function: Callable[[], _Result], timeout: float, *, has_seen_records: bool = True
    ) -> _Result:
        """`action` is as in "while scoring". An exception's message is left out if it may quote a record."""
        n_stuck = sum(thread.is_alive() and own == action for thread, own in self._stuck.items())
        if n_stuck >= _MOST_STUCK_THREADS:
            raise PluginError(f"{self.title} still hangs {action} in {n_stuck} earlier calls, so it gets no more")
        future: Future[_Result] = Future()
        thread = Thread(target=_fulfil, args=(future, function), name="plugin", daemon=True)
        thread.start()
        n_slices = math.ceil(timeout / _SLICE_SECONDS)
        if not any(wait([future], timeout / n_slices).done for _ in range(n_slices)):
            place = self._abandon(thread)
            # A new dict, since another thread may be reading this one.
            self._stuck = {each: own for each, own in self._stuck.items() if each.is_alive()} | {thread: action}
            raise PluginError(f"{self.title} hung {action}{place}: no answer within its `timeout` of {timeout:g}s")
        error = future.exception()
        if error is None:
            return future.result()
        if isinstance(error, PluginError):
            raise error
        place = self._locate(traceback.extract_tb(error.__traceback__))
        message = WITHHELD if has_seen_records else f": {error}"
        raise PluginError(f"{self.title} raised {type(error).__name__} {action}{place}{message}") from error

    def _abandon(self, thread: Thread) -> str:
        """Gives where it is stuck."""
        assert thread.ident
        frame = sys._current_frames().get(thread.ident)
        if frame is None:  # It has only just finished.
            return ""
        place = self._locate(traceback.extract_stack(frame))
        # A loop in Python would go on taking the GIL from scoring. This ends it at its next line.
        ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread.ident), ctypes.py_object(SystemExit))
        return place

    def _locate(self, stack: StackSummary) -> str:
        frame = ([frame for frame in stack if frame.filename == self.own_file] or stack)[-1]
        path = Path(frame.filename)
        if path.parent == Path(__file__).parent or frame.filename.startswith("<"):
            return ""
        return f", at {path.name}:{frame.lineno} in {frame.name}"


def _fulfil(future: Future[_Result], function: Callable[[], _Result]) -> None:
    try:
        future.set_result(function())
    except BaseException as error:  # Even a call of sys.exit is only the plugin's failure.
        future.set_exception(error)


class Fuse:
    """A plugin's failure leaves a batch half learnt. Going on from there would count some of its records twice."""

    def __init__(self) -> None:
        self._failure: PluginError | None = None

    def check(self) -> None:
        if self._failure:
            raise PluginError(f"this processor has stopped, so go back to its last saved state: {self._failure}")

    def __enter__(self) -> None:
        self.check()

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if isinstance(error, PluginError):
            self._failure = self._failure or error
