"""The one way that kernels are compiled."""

import os
import sys
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from numbers import Number
from pathlib import Path
from types import FunctionType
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
_LANES_CHECKSUM = zlib.crc32(Path(__file__).with_name("lanes.py").read_bytes())
_INNER: set[Callable[..., Any]] = set()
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
    on_save: Callable[[tuple[Any, ...]], None] | None = None

    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        super().save_overload(signature, compiled)
        if self.on_save:
            self.on_save(signature)


# One byte that the workers share, so that only the first of them speaks.
_TURN, _filler = os.pipe()
os.set_inheritable(_TURN, True)
os.write(_filler, b"!")
os.close(_filler)


def kernel(function: Function) -> Function:
    """Compile on first call, and keep the result on disk where there is a folder to write to.

    Numba's cache notices a change only in the kernel's own file. So its name there has a checksum of what it may have
    imported: constants, `lanes`, and the files of `inner` functions. It must call no other file's `kernel`.
    """
    function.__qualname__ += f"_{_checksum(function.__globals__):08x}"
    compiled = numba.njit(nogil=True, **_OPTIONS)(function)
    with suppress(RuntimeError):  # a read-only install, and a read-only home
        compiled._cache = _Cache(function)
    return cast(Function, compiled)


def sample_kernel(function: Function) -> Function:
    """A `kernel` whose first argument is a recorder's samples, of any type.

    Whenever it is compiled, it is also compiled for 16 bits. Those are the commonest, and then cause no second wait.
    """
    compiled: Any = kernel(function)

    def add_16_bits(signature: tuple[Any, ...]) -> None:
        if signature[0].dtype != numba.int16:
            compiled.compile((signature[0].copy(dtype=numba.int16), *signature[1:]))

    compiled._cache.on_save = add_16_bits
    return cast(Function, compiled)


def inner(function: Function, *, allocates: bool = False) -> Function:
    """A step of a kernel, which is compiled into it. Called from Python, it runs as plain Python.

    Unless it `allocates`, it may neither make an array nor return one. That spares it all counting of references.
    """
    _INNER.add(function)
    return cast(Function, register_jitable(**_OPTIONS, _nrt=allocates)(function))


def allocating_inner(function: Function) -> Function:
    """An `inner` step that makes arrays."""
    return inner(function, allocates=True)


def _checksum(names: dict[str, Any]) -> int:
    constants = (value for name, value in names.items() if name.isupper() and isinstance(value, Number | np.ndarray))
    steps = (value for value in names.values() if isinstance(value, FunctionType) and value in _INNER)
    modules = sorted({step.__module__ for step in steps} - {names["__name__"]})
    imported = np.array([_module_checksum(name) for name in modules])
    return zlib.crc32(b"".join(np.array(it).tobytes() for it in (*constants, imported)), _LANES_CHECKSUM)


@cache
def _module_checksum(name: str) -> int:
    names = vars(sys.modules[name])
    return zlib.crc32(Path(names["__file__"]).read_bytes(), _checksum(names))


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
