"""A process's share of the machine: its cores, threads, memory and priority."""

import ctypes
import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

THREAD_LIMITS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS")
# glibc's M_TRIM_THRESHOLD and M_MMAP_THRESHOLD. By default it hands large blocks back to the kernel, which then clears
# every page of the next one.
_MALLOC_OPTIONS = {-1: 128 << 20, -3: 32 << 20}
# Objects. At Python's 700, the collector walks through every batch of small messages several times.
_COLLECT_AFTER = 10_000
# On a busy machine, a process at the usual priority then gets ten times the share.
_NICENESS = 10
_LOAD_S = 0.5


class Usage(NamedTuple):
    memory_mb: float
    files: int
    cpu_s: float


def usable_cores() -> int:
    """How many this process may run on."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def load() -> float:
    """How many processes have lately been at work. Windows keeps no such mean, so there it is measured for a moment."""
    if sys.platform == "win32":
        import psutil

        return float(psutil.cpu_percent(_LOAD_S) / 100 * usable_cores())
    return os.getloadavg()[0]


@contextmanager
def on_cores(most: int) -> Iterator[int]:
    """Keep this process and its next children to so many cores, and give their number. macOS cannot, and uses all."""
    import psutil

    if sys.platform == "darwin":
        yield usable_cores()
    else:
        cores = (process := psutil.Process()).cpu_affinity()
        process.cpu_affinity(cores[:most])
        try:
            yield len(cores[:most])
        finally:
            process.cpu_affinity(cores)


def fit_as_worker() -> None:
    """Fit the collector, the allocator and the libraries to one of many workers."""
    gc.freeze()
    gc.set_threshold(_COLLECT_AFTER)
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        for option, value in _MALLOC_OPTIONS.items():
            mallopt(option, value)
    _keep_to_one_thread()


def lower_priority() -> None:
    """Let this process give way to the graph's workers."""
    if sys.platform == "win32":
        import psutil

        psutil.Process().nice(psutil.BELOW_NORMAL_PRIORITY_CLASS)
    else:
        os.nice(_NICENESS)


def peak_mb() -> float:
    """The most memory that this process has had resident."""
    if sys.platform == "win32":
        import psutil

        return float(psutil.Process().memory_info().peak_wset / 1e6)
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6


def usage_of(pid: int) -> Usage:
    """What a process holds and has used, or nothing where it has ended. Linux counts its share of shared pages."""
    import psutil

    with suppress(psutil.Error):
        process = psutil.Process(pid)
        memory = process.memory_full_info().pss if sys.platform == "linux" else process.memory_info().rss
        files = process.num_handles() if sys.platform == "win32" else process.num_fds()
        return Usage(memory / 1e6, files, sum(process.cpu_times()[:2]))
    return Usage(0.0, 0, 0.0)


def _keep_to_one_thread() -> None:
    """Libraries' threads spin while they wait, so several processes with a pool each are slower than with none."""
    if os.environ.get("OPENBLAS_NUM_THREADS") != "1" or "sklearn" in sys.modules:
        from threadpoolctl import threadpool_limits

        threadpool_limits(1)
    if "torch" in sys.modules:
        sys.modules["torch"].set_num_threads(1)  # its pool of threads does not come along in a fork
    # Numba refuses a change once it has read this.
    os.environ.update(
        {name: "1" for name in THREAD_LIMITS if not (name.startswith("NUMBA") and "numba" in sys.modules)}
    )
