"""How every kernel is compiled: serial, without the GIL, and cached on disk where a folder is writable.

numba's parallel kernels abort the process when two threads call them, so callers bring their own threads.
"""

import hashlib
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core.caching import (
    CompileResultCacheImpl,
    FunctionCache,
    InTreeCacheLocator,
    UserProvidedCacheLocator,
    UserWideCacheLocator,
)

_Function = TypeVar("_Function", bound=Callable[..., Any])
_OWN_IMPORT = re.compile(rb"^from (streamforest\.(?!job\b)[\w.]+) import", re.MULTILINE)  # No kernel reads a job.


def kernel(function: _Function, **options: Any) -> _Function:
    """Compile `function` on first call. Nothing checks its indices, so validate whatever reaches it."""
    dispatcher = numba.njit(nogil=True, error_model="numpy", **options)(function)
    with suppress(RuntimeError):  # No folder is writable: compile in every process.
        dispatcher._cache = _ImportAwareCache(function)
    return cast(_Function, dispatcher)


def kernel_in_place(function: _Function) -> _Function:
    """A kernel that cannot allocate. It counts no references, which costs an atomic step for each view in a loop."""
    return kernel(function, _nrt=False)


def inline(function: _Function, **options: Any) -> _Function:
    """Compile a small helper of kernels into each of its callers. It counts no references, so it cannot allocate."""
    compile_inline = numba.njit(nogil=True, error_model="numpy", forceinline=True, _nrt=False, **options)
    return cast(_Function, compile_inline(function))


def inline_sum(function: _Function) -> _Function:
    """As `inline`, but additions may be reordered, so that vectors can do them."""
    return inline(function, fastmath={"reassoc", "nsz"})


@inline
def as_int(value: Any) -> int:
    """In a kernel, `int` keeps an unsigned type, and sums of signed and unsigned integers turn into floats."""
    return np.int64(value)  # type: ignore[return-value]


class _InstalledLocator(InTreeCacheLocator):  # type: ignore[misc]
    """Kernels that were compiled into a package that is now read-only, as in a container. numba would ignore them."""

    def ensure_cache_path(self) -> None:
        if not any(Path(self.get_cache_path()).glob("*.nbi")):
            raise FileNotFoundError


class _Store(CompileResultCacheImpl):  # type: ignore[misc]
    _locator_classes = (UserProvidedCacheLocator, InTreeCacheLocator, _InstalledLocator, UserWideCacheLocator)


class _ImportAwareCache(FunctionCache):  # type: ignore[misc]
    """numba notices a change to a kernel's own file, but not to the files of the kernels that it calls."""

    _impl_class = _Store

    def _index_key(self, signature: Any, codegen: Any) -> tuple[Any, ...]:
        return (*super()._index_key(signature, codegen), _fingerprint(self._py_func.__module__))

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError):
            super().save_overload(signature, compiled)


@cache
def _fingerprint(module: str) -> bytes:
    path = Path(__file__).parent.parent.joinpath(*module.split("."))
    source = (path / "__init__.py" if path.is_dir() else path.with_suffix(".py")).read_bytes()
    imported = [_fingerprint(name.decode()) for name in _OWN_IMPORT.findall(source)]
    return hashlib.sha256(b"".join([source, *imported])).digest()
