"""Time, threads and chance, all in the hands of one seed.

Each thread is a greenlet that runs until it waits. When all are waiting, the clock jumps ahead.
"""

import heapq
import itertools
import math
import random
import secrets
import sys
import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace
from unittest.mock import patch

from greenlet import GreenletExit, getcurrent, greenlet

EPOCH = 1_767_225_600  # The wall clock at the start.
_UPTIME = 1_000  # The monotonic clock then.
# Work takes no time, but now and then a look at the clock finds it later. That cuts a checkpoint into turns.
_HICCUP_SHARE = 0.01
_HICCUP_SECONDS = 0.03


def never():
    return False


class Process:
    """Its threads freeze and die together."""

    def __init__(self):
        self.frozen_until = 0.0
        self.is_dead = False


class _Thread(greenlet):
    def __init__(self, process, target):
        super().__init__(target)
        self.process = process
        self.deadline = 0.0
        self.is_ready = never


class World:
    def __init__(self, seed):
        self.now = 0.0
        self.random = random.Random(seed)
        self._threads = []
        self._timers = []
        self._timer_numbers = itertools.count()  # They keep timers of one moment in order.
        self._scheduler = getcurrent()

    @property
    def wall(self):
        return EPOCH + self.now

    @property
    def process(self):
        """That of the caller."""
        return getcurrent().process

    def read_monotonic(self):
        if self.random.random() < _HICCUP_SHARE:
            self.now += _HICCUP_SECONDS
        return _UPTIME + self.now

    def start_thread(self, process, target):
        thread = _Thread(process, target)
        thread.parent = self._scheduler
        self._threads.append(thread)
        return thread

    def call_later(self, seconds, function):
        heapq.heappush(self._timers, (self.now + seconds, next(self._timer_numbers), function))

    def wait(self, is_ready, seconds=None):
        """Let the other threads run. In a process that has been killed, it ends the thread."""
        thread = getcurrent()
        if not thread.process.is_dead:
            thread.is_ready = is_ready
            thread.deadline = math.inf if seconds is None else self.now + seconds
            self._scheduler.switch()
        if thread.process.is_dead:
            raise GreenletExit
        return is_ready()

    def sleep(self, seconds):
        self.wait(never, seconds)

    def run(self, seconds, until=never):
        """Gives whether `until` came true in time."""
        end = self.now + seconds
        while not until():
            if self._run_due_threads():
                continue
            if self.now >= end:
                return False
            wakings = (max(thread.deadline, thread.process.frozen_until) for thread in self._threads)
            thawings = (each.process.frozen_until for each in self._threads if each.process.frozen_until > self.now)
            self.now = max(self.now, min(end, *wakings, *thawings, self._timers[0][0] if self._timers else end))
            while self._timers and self._timers[0][0] <= self.now:
                heapq.heappop(self._timers)[-1]()
        return True

    def _run_due_threads(self):
        due = [thread for thread in self._threads if self._is_due(thread)]
        for thread in due:
            if self._is_due(thread):  # An earlier one may have frozen it.
                thread.switch()
            if thread.dead:
                self._threads.remove(thread)
        return bool(due)

    def _is_due(self, thread):
        if thread.process.is_dead:
            return True
        return thread.process.frozen_until <= self.now and (thread.deadline <= self.now or thread.is_ready())

    @contextmanager
    def in_charge(self):
        """Within this, the runtime's modules get their time, threads and tokens from the world."""
        stand_ins = {
            id(time): SimpleNamespace(
                monotonic=self.read_monotonic,
                perf_counter=lambda: self.now,
                time=lambda: self.wall,
                time_ns=lambda: int(self.wall * 1e9),
                thread_time=lambda: 0.0,
                sleep=self.sleep,
            ),
            id(secrets): SimpleNamespace(token_hex=lambda n_bytes: self.random.randbytes(n_bytes).hex()),
            id(threading.Event): lambda: Event(self),
            id(threading.Thread): lambda target, **_: Thread(self, target),
            id(ThreadPoolExecutor): InlineExecutor,
        }
        modules = [module for name, module in sys.modules.items() if name.startswith("streamforest.runtime.")]
        with ExitStack() as patches:
            for module in modules:
                for name, value in list(vars(module).items()):
                    if id(value) in stand_ins:
                        patches.enter_context(patch.object(module, name, stand_ins[id(value)]))
            try:
                yield
            finally:
                for thread in self._threads:
                    thread.process.is_dead = True
                while self._threads:
                    self._run_due_threads()


class Event:
    def __init__(self, world):
        self._world = world
        self._is_set = False

    def set(self):
        self._is_set = True

    def is_set(self):
        return self._is_set

    def wait(self, timeout=None):
        return self._world.wait(self.is_set, timeout)


class Thread:
    def __init__(self, world, target):
        self._world = world
        self._target = target

    def start(self):
        self._thread = self._world.start_thread(self._world.process, self._target)

    def join(self, timeout=None):
        self._world.wait(lambda: self._thread.dead, timeout)


class InlineExecutor:
    """Work for a pool takes no time."""

    def __init__(self, *_, **__):
        pass

    def submit(self, function, *arguments):
        future = Future()
        try:
            future.set_result(function(*arguments))
        except Exception as error:
            future.set_exception(error)
        return future

    def shutdown(self, **_):
        pass
