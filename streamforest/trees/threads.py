"""Running kernels, which release the GIL, on threads of our own."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

_Task = TypeVar("_Task")
_Result = TypeVar("_Result")


def map_on_threads(function: Callable[[_Task], _Result], tasks: Sequence[_Task], n_threads: int) -> list[_Result]:
    """The results in the tasks' order. The calling thread is one of the `n_threads`."""
    if n_threads == 1 or len(tasks) <= 1:
        return [function(task) for task in tasks]
    pool = ThreadPoolExecutor(n_threads - 1)
    try:
        futures = [pool.submit(function, task) for task in tasks[:-1]]
        last = [function(tasks[-1])]
        while futures and futures[-1].cancel():  # Until it meets the others, which work from the front.
            futures.pop()
            last.append(function(tasks[len(futures)]))
        return [*(future.result() for future in futures), *reversed(last)]
    finally:
        pool.shutdown(cancel_futures=True)
