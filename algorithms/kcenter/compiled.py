"""The one place that turns a function into a numba kernel.

Kernels release the GIL and never allocate: the Python class that owns the state passes in all
the memory they need. That allows numba's reference counting to be switched off, which would
otherwise cost more than a distance on every inner call.

numba checks a cached kernel against its own file only, so it would keep running stale code after
a callee in another file changed. The cache therefore lives in a directory named by a hash of the
whole library. numba reads that setting when a function is decorated, so it is restored at once
and the host program's own kernels are not affected.
"""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, cast

import numba
import numpy as np
import platformdirs
from numba.core import event
from numpy.typing import DTypeLike, NDArray


def _cache_directory() -> str:
    digest = hashlib.sha256(f"boundscheck={numba.config.BOUNDSCHECK}".encode())
    for source in sorted(Path(__file__).parent.rglob("*.py")):
        digest.update(source.read_bytes())
    root = numba.config.CACHE_DIR or platformdirs.user_cache_dir("kcenter")
    return str(Path(root, digest.hexdigest()[:16]))


_CACHE_DIRECTORY = _cache_directory()


def _compile[Function: Callable[..., Any]](function: Function, **options: object) -> Function:
    host_directory = numba.config.CACHE_DIR
    numba.config.CACHE_DIR = _CACHE_DIRECTORY
    try:
        options.update(cache=True, nogil=True, _nrt=False, no_cfunc_wrapper=True)
        return cast(Function, numba.njit(error_model="numpy", **options)(function))
    finally:
        numba.config.CACHE_DIR = host_directory


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function that Python calls."""
    return _compile(function)


def inlined[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a small function into the kernels that call it."""
    return _compile(function, forceinline=True)


def choosing[Function: Callable[..., Any]](function: Function) -> Function:
    """Like `inlined`, for a function that returns one of the arrays inside its arguments.

    Without reference counting, numba allows that only if it is inlined before types are inferred.
    """
    return _compile(function, inline="always")


def summing[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a sum whose terms may be added in any order, so that it runs in SIMD lanes."""
    return _compile(function, fastmath={"reassoc"})


def for_kernels(array: NDArray[Any], dtype: DTypeLike) -> NDArray[Any]:
    """The array, copied if it is read-only or strided: either would compile a kernel again."""
    if array.flags.carray and array.dtype == dtype:
        return array
    return np.array(array, dtype, order="C")


@contextmanager
def on_first_compilation(notify: Callable[[], None]) -> Iterator[None]:
    """Call `notify` if the block has to compile, which takes seconds, instead of loading."""

    class Listener(event.Listener):  # type: ignore[misc]
        """Calls `notify` when numba first starts to compile."""

        notified = False

        def on_start(self, _: object) -> None:
            if not self.notified:
                self.notified = True
                notify()

        def on_end(self, _: object) -> None:
            pass

    with event.install_listener("numba:compile", Listener()):
        yield
