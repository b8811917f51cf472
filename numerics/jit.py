"""The one way that kernels are compiled."""

import os
import sys
import zlib
from collections.abc import Callable
from numbers import Number
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import event, registry
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Function = TypeVar("Function", bound=Callable[..., Any])

# Fast math without the promise that no value is NaN or infinite, so that kernels can still test for them.
_FAST_MATH = {"afn", "arcp", "contract", "nsz", "reassoc"}
FIRST_RUN = "First run: compiling the kernels for this machine. That takes some seconds, once."
NOT_KEPT = "Compiling the kernels, as in every run: no folder can keep them. Set NUMBA_CACHE_DIR to a writable one."


def _load_numba() -> None:
    """Numba loads most of itself at the first call of a kernel. Here it does so once, before the workers fork.

    On the way it imports SciPy's linear algebra, which takes a tenth of the start-up, only to see that it is there. It
    is hidden meanwhile, so that a compiled `np.convolve` uses plain loops. Nothing else depends on that answer.
    """
    blas, modules = "scipy.linalg.cython_blas", cast(dict[str, Any], sys.modules)
    modules.setdefault(blas, None)
    try:
        registry.cpu_target.target_context.refresh()
    finally:
        if modules[blas] is None:
            del modules[blas]


_load_numba()
# One byte that the workers share, so that only the first of them speaks.
_TURN, _filler = os.pipe()
os.write(_filler, b"!")
os.close(_filler)


def kernel(function: Function) -> Function:
    """Compile on first call, and keep the result on disk where there is a folder to write to.

    Numba's cache notices a change only in the kernel's own file. So a kernel calls no kernel of another, and its name
    in the cache has a checksum of the constants that it may have imported.
    """
    constants = (value for name, value in function.__globals__.items() if name.isupper())
    numbers = b"".join(np.array(it).tobytes() for it in constants if isinstance(it, Number | np.ndarray))
    function.__qualname__ += f"_{zlib.crc32(numbers):08x}"
    compiled = numba.njit(nogil=True, fastmath=_FAST_MATH, error_model="numpy")(function)
    try:  # noqa: SIM105
        compiled.enable_caching()
    except RuntimeError:  # a read-only install, and a read-only home
        pass
    return cast(Function, compiled)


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
