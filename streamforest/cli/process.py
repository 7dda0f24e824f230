"""Settings for a process that is ours alone. The Python API never touches them."""

import atexit
import ctypes
import gc
import os
import platform

_TRIM_THRESHOLD, _MMAP_THRESHOLD, _ARENA_MAX = -1, -3, -8


def tune_process() -> None:
    # Matrices here are small, and idle BLAS threads spin.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Imports make a million objects that never die, and searching them for cycles takes a sixth of a short command.
    gc.set_threshold(100_000, 10, 10)
    atexit.register(gc.freeze)
    # Each batch takes a few buffers of some megabytes. glibc would hand them back, and fault every page in again.
    if platform.libc_ver()[0] == "glibc":
        for setting, value in {_MMAP_THRESHOLD: 32 << 20, _TRIM_THRESHOLD: 96 << 20, _ARENA_MAX: 1}.items():
            ctypes.CDLL(None).mallopt(setting, value)
