"""Array work on all cores. NumPy and the kernels release the interpreter's lock, so threads are enough."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

from threadpoolctl import ThreadpoolController

from wakeline.pipeline.system.resources import usable_cores

Part = TypeVar("Part")
Result = TypeVar("Result")

# With more, the threads only wait for the interpreter's lock.
MOST_THREADS = 8

_libraries = cache(ThreadpoolController)


def in_threads(function: Callable[[Part], Result], parts: Sequence[Part]) -> list[Result]:
    """`function` of each part, in order. A part gets one thread, so its result does not depend on the core count."""
    with _libraries().limit(limits=1, user_api="blas"):
        if len(parts) <= 1:
            return list(map(function, parts))
        with ThreadPoolExecutor(min(usable_cores(), MOST_THREADS)) as pool:
            return list(pool.map(function, parts))


def blocks(count: int, size: int) -> list[slice]:
    """Slices that cut `count` rows into blocks of `size`. The last one may be shorter."""
    return [slice(first, first + size) for first in range(0, count, size)]
