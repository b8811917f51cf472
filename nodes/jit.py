"""The one way that kernels are compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

# Fast math without the promise that no value is NaN or infinite, so that kernels can still test for them.
_FAST_MATH = {"afn", "arcp", "contract", "nsz", "reassoc"}


def kernel(function: Function) -> Function:
    """Compile on first call, and keep the result on disk where there is a folder to write to.

    A kernel calls only kernels of its own file: Numba's cache does not notice a change in another. Read-only arrays,
    which is what links deliver, compile a second version, so callers hand over one kind.
    """
    compiled = numba.njit(nogil=True, fastmath=_FAST_MATH, error_model="numpy")(function)
    try:  # noqa: SIM105
        compiled.enable_caching()
    except RuntimeError:  # a read-only install, and a read-only home
        pass
    return cast(Function, compiled)
