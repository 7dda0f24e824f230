"""Settings for a process that is ours alone. The Python API never touches them."""

import atexit
import ctypes
import gc
import os
import platform
import sys

_OBJECTS_BETWEEN_COLLECTIONS = 100_000
# The parameters of glibc's mallopt, as malloc.h numbers them.
_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3
_M_ARENA_MAX = -8
_MALLOC_SETTINGS = {
    _M_MMAP_THRESHOLD: 32 << 20,  # The most that glibc allows. Smaller buffers come from the heap, and are reused.
    _M_TRIM_THRESHOLD: 96 << 20,  # So much free heap is kept, which is room for a batch's buffers.
    _M_ARENA_MAX: 1,  # Or else each thread would keep that much.
}


def tune_process() -> None:
    sys.unraisablehook = _report_unraisable
    # Matrices here are small, and idle BLAS threads spin.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Imports make a million objects that never die, and searching them for cycles takes a sixth of a short command.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)
    # Each batch takes a few buffers of some megabytes. glibc would hand them back, and fault every page in again.
    if platform.libc_ver()[0] == "glibc":
        for setting, value in _MALLOC_SETTINGS.items():
            ctypes.CDLL(None).mallopt(setting, value)


def _report_unraisable(unraisable: "sys.UnraisableHookArgs") -> None:
    """pyarrow reports a CSV row that is both ragged and not UTF-8 in this way, before it fails with a clear error."""
    if unraisable.exc_type is not UnicodeDecodeError:
        sys.__unraisablehook__(unraisable)
