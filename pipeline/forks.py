"""Child processes by fork: they start with the caller's imports, and a user's script needs no `__main__` guard."""

import ctypes
import gc
import os
import signal
import sys
import threading
import traceback
import warnings
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_THREAD_LIMITS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS")
# glibc's M_TRIM_THRESHOLD and M_MMAP_THRESHOLD. By default it hands large blocks back to the kernel, which then clears
# every page of the next one.
_MALLOC_OPTIONS = {-1: 128 << 20, -3: 32 << 20}
# Objects. At Python's 700, the collector walks through every batch of small messages several times.
_COLLECT_AFTER = 10_000
_turns = threading.Condition()
_loading: list[int] = []


def usable_cores() -> int:
    """How many this process may run on."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def fork(main: Callable[[], int]) -> int:
    """Run `main` in a child, which exits with its result and runs none of the caller's clean-up. Returns its id."""
    # Until the child has its own handlers, a Ctrl-C must not raise there.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, (signal.SIGINT, signal.SIGTERM))
    try:
        with _turns:
            _turns.wait_for(lambda: set(_loading) <= {threading.get_ident()})
            with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # the caller may have threads
                pid = os.fork()
        if pid == 0:
            _child(main)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    return pid


def cause_of_death(status: int) -> str:
    """In words, from a child's exit code, which is negative for a signal."""
    if status == -signal.SIGKILL:
        return "was killed"
    return f"died of {signal.strsignal(-status)}".lower() if status < 0 else f"exited with status {status}"


@contextmanager
def without_forks() -> Iterator[None]:
    """Other threads' forks wait for this. Their children would inherit its locks on modules and kernels, and hang."""
    with _turns:
        _loading.append(threading.get_ident())
    try:
        yield
    finally:
        with _turns:
            _loading.remove(threading.get_ident())
            _turns.notify_all()


def detach(keep: Collection[int | None]) -> None:
    """Let go of the caller's files, as exec would, except `keep`; and fit libraries to one of many workers."""
    gc.freeze()
    gc.set_threshold(_COLLECT_AFTER)
    null = os.open(os.devnull, os.O_RDWR)
    for entry in list(Path("/dev/fd").iterdir()):
        # Objects of the caller still know these numbers, so each stays taken.
        with suppress(OSError):
            if (number := int(entry.name)) > 2 and number not in (null, *keep) and not os.get_inheritable(number):
                os.dup2(null, number, inheritable=False)
    os.close(null)
    os.dup2(2, 1)  # standard output is the caller's alone
    sys.stdout = sys.stderr = open(2, "w", buffering=1, errors="backslashreplace", closefd=False)  # noqa: SIM115
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        for option, value in _MALLOC_OPTIONS.items():
            mallopt(option, value)
    keep_to_one_thread()


def keep_to_one_thread() -> None:
    """Libraries' threads spin while they wait, so several processes with a pool each are slower than with none."""
    if os.environ.get("OPENBLAS_NUM_THREADS") != "1" or "sklearn" in sys.modules:
        from threadpoolctl import threadpool_limits

        threadpool_limits(1)
    if "torch" in sys.modules:
        sys.modules["torch"].set_num_threads(1)  # its pool of threads did not come along
    # Numba refuses a change once it has read this.
    os.environ.update(
        {name: "1" for name in _THREAD_LIMITS if not (name.startswith("NUMBA") and "numba" in sys.modules)}
    )


def _child(main: Callable[[], int]) -> None:
    status = 1
    try:
        # A terminal signals the whole group; the caller hears it too, and drains the graph. Unlike SIG_IGN, a handler
        # does not pass to the programs that a node starts.
        signal.set_wakeup_fd(-1)
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: None)
            signal.siginterrupt(number, False)
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_SETMASK, ())
        status = main()
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(status)
