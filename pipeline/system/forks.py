"""Processes by fork, as on Linux. They start at once, with all that their parent has loaded."""

import os
import signal
import threading
import warnings
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from pathlib import Path
from typing import NoReturn

from wakeline.pipeline.system import FORKS

_turns = threading.Condition()
_loading: list[int] = []


class Fork:
    """Runs `main`, with none of its parent's files but `keep`. It is watched and ended as a `subprocess.Popen` is."""

    def __init__(self, main: Callable[[], NoReturn], keep: Collection[int]) -> None:
        self.returncode: int | None = None
        with _turns:
            _turns.wait_for(lambda: set(_loading) <= {threading.get_ident()})
            with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # the caller may have threads
                self.pid = os.fork()
        if self.pid == 0:
            try:
                _let_go_of_files(keep)
                main()
            finally:
                os._exit(1)

    def poll(self) -> int | None:
        return self._reap(os.WNOHANG)

    def wait(self) -> int:
        return self._reap(0) or 0

    def kill(self) -> None:
        if self.poll() is None:
            os.kill(self.pid, signal.SIGKILL)

    def _reap(self, options: int) -> int | None:
        if self.returncode is None:
            try:
                pid, status = os.waitpid(self.pid, options)
            except ChildProcessError:  # the caller's program has all its children reaped
                pid, status = self.pid, 0
            self.returncode = os.waitstatus_to_exitcode(status) if pid else None
        return self.returncode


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


def at_fork(forget: Callable[[], object]) -> None:
    """Have each fork call `forget`, for what it inherits and cannot use."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=forget)


def preload(modules: Iterable[str]) -> None:
    """Import once what the next workers would each import. Fresh processes gain nothing by that."""
    with without_forks():
        for name in sorted(modules) if FORKS else ():
            with suppress(ImportError):  # the node says what is missing
                import_module(name)


def _let_go_of_files(keep: Collection[int]) -> None:
    """As exec would."""
    null = os.open(os.devnull, os.O_RDWR)
    for entry in list(Path("/dev/fd").iterdir()):
        # The parent's objects still know these numbers, so each stays taken.
        with suppress(OSError):
            if (number := int(entry.name)) > 2 and number not in (null, *keep) and not os.get_inheritable(number):
                os.dup2(null, number, inheritable=False)
    os.close(null)
