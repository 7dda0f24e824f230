"""Asking for an entity's state a few rows before it is needed.

The state of a million entities is not in the processor's cache, and a kernel would wait for each entry in turn.
"""

from typing import Any

from numpy.typing import NDArray

from streamforest.jit import as_int, inline
from streamforest.online.rows import Indices
from streamforest.trees.vectors import prefetch_address

_ROWS_AHEAD = 16  # Enough for memory to answer, and few enough for the cache to hold.


@inline
def prefetch(table: NDArray[Any], slots: Indices, row: int) -> None:
    """Both ends of the entry that a later row will use. It is only a hint, which changes no result."""
    if row + _ROWS_AHEAD < len(slots):
        start = as_int(table.ctypes.data) + slots[row + _ROWS_AHEAD] * table.strides[0]
        prefetch_address(start)
        prefetch_address(start + table.strides[0] - 1)
