"""Child processes: starting, watching and ending them."""

import os
import selectors
import signal
import socket
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterable
from contextlib import closing, suppress
from multiprocessing.connection import Connection
from subprocess import Popen
from typing import NoReturn, Self

from wakeline.pipeline.system import FORKS
from wakeline.pipeline.system.forks import Fork
from wakeline.pipeline.system.resources import fit_as_worker
from wakeline.pipeline.system.signals import ignore_stops, stops_held

Line = Connection
"""Joins a child to its parent. Each end can be read once the other has gone, so neither has to outlive the other."""
GONE = (EOFError, OSError)
"""What a line raises then."""
_CRASHED = 70
# On Windows no signal ends a wait, so a long one is made of these.
_WAIT_S = 0.2
# On Windows, whoever ends a process picks its status: the Task Manager and taskkill, os.kill, psutil, and PowerShell.
_KILLED = (1, 9, 15, 0xFFFFFFFF) if sys.platform == "win32" else (-signal.SIGKILL,)
_Selector = getattr(selectors, "PollSelector", selectors.SelectSelector)


class Child:
    """A process that exits with the result of `main`, to which it gives its end of `line`, and then the `sockets`.

    It is deaf to Ctrl-C, and holds none of its parent's other files but the standard input and the standard error.
    One that is `fresh` gets a copy of `main`, where a fork has all of its parent's memory.
    """

    def __init__(self, name: str, main: Callable[..., int], *sockets: socket.socket, fresh: bool = not FORKS) -> None:
        self._fresh = fresh
        self._process: Fork | Popen[bytes]
        ours, theirs = socket.socketpair()  # Windows can wait for sockets, and not for pipes
        self.line, handed = _line(ours), [theirs, *sockets]
        with theirs, stops_held():
            if fresh:
                from wakeline.pipeline.system.fresh import start_fresh

                self._process = start_fresh(name, handed)
            else:
                self._process = Fork(lambda: _run(main, *handed), [each.fileno() for each in handed])
        self.pid = self._process.pid
        try:
            if fresh:
                self.send(main)
        except BaseException:
            self.end()
            raise

    def send(self, value: object) -> None:
        """For `recv` at the other end. A child that has died is no error here, since its line will tell."""
        with suppress(OSError):
            if self._fresh:
                from wakeline.pipeline.system.fresh import packed

                self.line.send_bytes(packed(value))
            else:
                self.line.send(value)

    def listen(self) -> bytes:
        """The next bytes that it sends, however long they take."""
        while not ready([self.line], _WAIT_S):
            pass
        return self.line.recv_bytes()

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def kill(self) -> None:
        self._process.kill()

    def end(self, within_s: float = 0.0) -> int:
        """Let it exit by itself `within_s`, and then kill it. Returns its exit status."""
        deadline = time.monotonic() + within_s
        with closing(self.line), suppress(*GONE):
            while (left_s := deadline - time.monotonic()) > 0 and self.alive:
                if ready([self.line], min(left_s, _WAIT_S)):
                    self.line.recv_bytes()
            self.kill()
        return self._process.wait()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.end()


def ready(lines: Iterable[Line], wait_s: float | None, event: int = selectors.EVENT_READ) -> list[Line]:
    """Those that can be read within `wait_s`. Unlike that of `multiprocessing`, it takes more than 63 on Windows."""
    with _Selector() as selector:
        for line in lines:
            selector.register(line, event, line)
        return [key.data for key, _ in selector.select(wait_s)]


def end_with_parent(line: Line, last: Callable[[], object] = lambda: None) -> None:
    """For a child that is told nothing more: whatever it is doing, do `last` and exit once its parent has gone."""

    def follow() -> None:
        with suppress(*GONE):
            line.recv_bytes()
        if not line.closed:
            last()
            os._exit(0)

    threading.Thread(target=follow, daemon=True).start()


def was_killed(status: int) -> bool:
    """Whether a child's exit status says that another process ended it."""
    return status in _KILLED


def cause_of_death(status: int) -> str:
    """In words, from a child's exit status. That is negative for a signal, and above 255 for a fault on Windows."""
    if was_killed(status):
        return "was killed"
    if status > 255:
        return f"crashed with code 0x{status:X}"
    return f"died of {signal.strsignal(-status)}".lower() if status < 0 else f"exited with status {status}"


def run_fresh(handed: str) -> NoReturn:
    """The whole life of a fresh process."""
    from wakeline.pipeline.system.fresh import handed_sockets

    _run(None, *handed_sockets(handed))


def _line(end: socket.socket) -> Line:
    end.setblocking(True)
    if end.family == socket.AF_INET:  # as on Windows, where a pair is TCP on loopback
        end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    return Line(end.detach())


def _run(main: Callable[..., int] | None, end: socket.socket, *sockets: socket.socket) -> NoReturn:
    """With no `main`, that is the first thing on the line. None of the caller's clean-up runs."""
    line = _line(end)
    status = _CRASHED
    try:
        ignore_stops()
        os.dup2(2, 1)  # standard output is the caller's alone
        sys.stdout = sys.stderr = open(2, "w", 1, "utf-8", "backslashreplace", closefd=False)  # noqa: SIM115
        main = main or line.recv()
        fit_as_worker()
        status = main(line, *sockets)
    except (EOFError, ConnectionError):
        pass  # its parent has gone
    except BaseException:
        traceback.print_exc()
    finally:
        line.close()  # were it left to the exit, Windows would drop what the parent has yet to read
        os._exit(status)
