"""Running kernels, which release the GIL, on threads of our own."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

_Task = TypeVar("_Task")
_Result = TypeVar("_Result")


def map_on_threads(function: Callable[[_Task], _Result], tasks: Sequence[_Task], n_threads: int) -> list[_Result]:
    """The results in the tasks' order. A single task runs on the calling thread."""
    if n_threads == 1 or len(tasks) <= 1:
        return [function(task) for task in tasks]
    with ThreadPoolExecutor(n_threads) as pool:
        return list(pool.map(function, tasks))
