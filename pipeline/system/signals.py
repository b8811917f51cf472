"""The signals by which a terminal or a service manager says stop."""

import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

STOPS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGBREAK") if hasattr(signal, name)]
"""Ctrl-C, a service manager's word, and Windows' Ctrl-Break."""


@contextmanager
def on_stop(handler: Callable[..., object] = signal.default_int_handler) -> Iterator[None]:
    """Meanwhile each of them calls `handler`, or else is a `KeyboardInterrupt`. Only the main thread hears them."""
    with ExitStack() as stack:
        for number in STOPS if threading.current_thread() is threading.main_thread() else ():
            stack.callback(signal.signal, number, signal.signal(number, handler) or signal.SIG_DFL)
        yield


@contextmanager
def stops_held() -> Iterator[None]:
    """A process that starts meanwhile hears none of them before its `ignore_stops`."""
    if sys.platform == "win32":  # where its own process group does that
        yield
    else:
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, STOPS)
        try:
            yield
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def ignore_stops() -> None:
    """For a worker. A terminal signals the whole group, and the caller, which hears it too, drains the graph."""
    signal.set_wakeup_fd(-1)
    for number in STOPS:
        signal.signal(number, lambda *_: None)  # unlike SIG_IGN, this does not pass to the programs that a node starts
    if sys.platform != "win32":
        for number in STOPS:
            signal.siginterrupt(number, False)
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_SETMASK, ())
