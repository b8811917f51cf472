"""The one way that kernels are compiled."""

import os
import sys
import zlib
from collections.abc import Callable
from contextlib import suppress
from numbers import Number
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import event
from numba.core.caching import CompileResultCacheImpl, FunctionCache
from numba.core.runtime import rtsys
from numba.extending import register_jitable
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Indices = NDArray[np.int64]
Function = TypeVar("Function", bound=Callable[..., Any])

# Fast math without the promise that no value is NaN or infinite, so that kernels can still test for them.
_FAST_MATH = {"afn", "arcp", "contract", "nsz", "reassoc"}
_OPTIONS = {"fastmath": _FAST_MATH, "error_model": "numpy", "no_cfunc_wrapper": True}
# What every kernel is built with, so that a change to it renews the cache.
_SHARED_SOURCE = Path(__file__).with_name("lanes.py").read_bytes()
FIRST_RUN = "First run: compiling the kernels for this machine. That takes some seconds, once."
NOT_KEPT = "Compiling the kernels, as in every run: no folder can keep them. Set NUMBA_CACHE_DIR to a writable one."


class _Entries(CompileResultCacheImpl):  # type: ignore[misc]
    def reduce(self, compiled: Any) -> tuple[Any, ...]:
        """An entry without its empty environments. Loading one would import a part of the compiler, for nothing."""
        *entry, environments = super().reduce(compiled)
        return *entry, [environment for environment in environments if environment.consts]


class _Cache(FunctionCache):  # type: ignore[misc]
    """Numba's cache, without its compiler, which takes longer to load than a short job takes to run.

    A compiled kernel needs only Numba's runtime. The compiler loads itself when it has work to do.
    """

    _impl_class = _Entries

    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)


# One byte that the workers share, so that only the first of them speaks.
_TURN, _filler = os.pipe()
os.set_inheritable(_TURN, True)
os.write(_filler, b"!")
os.close(_filler)


def kernel(function: Function) -> Function:
    """Compile on first call, and keep the result on disk where there is a folder to write to.

    Numba's cache notices a change only in the kernel's own file. So a kernel calls no kernel of another, and its name
    in the cache has a checksum of `lanes` and of the constants that it may have imported.
    """
    constants = (value for name, value in function.__globals__.items() if name.isupper())
    numbers = b"".join(np.array(it).tobytes() for it in constants if isinstance(it, Number | np.ndarray))
    function.__qualname__ += f"_{zlib.crc32(numbers + _SHARED_SOURCE):08x}"
    compiled = numba.njit(nogil=True, **_OPTIONS)(function)
    with suppress(RuntimeError):  # a read-only install, and a read-only home
        compiled._cache = _Cache(function)
    return cast(Function, compiled)


def inner(function: Function) -> Function:
    """A step of the kernels in its file. It is compiled into them. Called from Python, it runs as plain Python."""
    return cast(Function, register_jitable(**_OPTIONS)(function))


def read_only(array: NDArray[Any]) -> NDArray[Any]:
    """A contiguous view that cannot be written to: the one kind in which a message's arrays reach a kernel."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view


def announce(slow: Any) -> None:
    """Say why there is a wait, if this kernel has to be compiled."""

    class Announcer(event.Listener):  # type: ignore[misc]
        def on_start(self, started: Any) -> None:
            if started.data["dispatcher"] is slow and os.read(_TURN, 1):
                print(FIRST_RUN if slow.stats.cache_path else NOT_KEPT, file=sys.stderr, flush=True)

        def on_end(self, ended: Any) -> None:
            pass

    event.register("numba:compile", Announcer())
