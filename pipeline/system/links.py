"""ZeroMQ links within a machine. Both ends know a link by a path in a private folder.

That is the socket's own file. Where links are TCP, it holds a port on loopback and a CURVE key, without which no
process can connect, or pass for the one that listens.
"""

import socket as network
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import zmq
from zmq.utils import z85

from wakeline.pipeline.disk import write_whole
from wakeline.pipeline.system import TCP_LINKS

Socket = zmq.Socket[bytes]
# Where ZeroMQ asks whether a peer may connect, by its RFC 27.
_ZAP = "inproc://zeromq.zap.01"
_IPC = "ipc://"
_LOOPBACK = "tcp://127.0.0.1"
# How soon a watcher finds a socket that has come to listen.
_LOOK_MS = 50


class Gate:
    """Binds the sockets of one context. Those that use CURVE admit only the keys that are `allowed`."""

    def __init__(self, context: zmq.Context[Any], refused: Callable[[], None] = lambda: None) -> None:
        self.allowed: set[str] = set()
        self._context, self._refused = context, refused
        self._guarding = False

    def bind(self, socket: Socket, address: str) -> None:
        """Listen at a ZeroMQ address, which may be `ipc://PATH` on every system."""
        if not _is_stand_in(address):
            socket.bind(address)
            return
        public, secret = (key.decode() for key in zmq.curve_keypair())
        self.allowed.add(public)
        self.guard(socket, secret)
        socket.bind(f"{_LOOPBACK}:*")
        card = f"{socket.getsockopt_string(zmq.LAST_ENDPOINT)} {public} {secret}"
        write_whole(Path(address.removeprefix(_IPC)), [card.encode()], durable=False)

    def guard(self, socket: Socket, secret: str) -> None:
        """Make a socket a CURVE server, before it is bound."""
        if not self._guarding:
            self._guarding = True
            # Not by way of the context, which would close it under the thread.
            requests: Socket = zmq.Socket(self._context, zmq.REP)
            requests.bind(_ZAP)
            threading.Thread(target=self._answer, args=(requests,), daemon=True).start()
        socket.curve_secretkey, socket.curve_server = secret.encode(), True

    def _answer(self, requests: Socket) -> None:
        """Say of each peer whether it may connect. On Windows, pyzmq's own authenticator needs Tornado."""
        with suppress(zmq.ContextTerminated), requests:
            while True:
                version, request, *_, key = requests.recv_multipart()
                if not (admitted := z85.encode(key).decode() in self.allowed):  # type: ignore[no-untyped-call, unused-ignore]
                    self._refused()
                requests.send_multipart([version, request, b"200" if admitted else b"400", b"", b"", b""])


class Dial:
    """Connects a socket to an address at which a `Gate` listens, or will."""

    def __init__(self, socket: Socket, address: str) -> None:
        self._socket = socket
        self._path = Path(address.removeprefix(_IPC)) if _is_stand_in(address) else None
        self._endpoint = self._card = ""
        if not self._path:
            socket.connect(address)
        self.follow()

    def follow(self) -> None:
        """Call this now and then: on TCP, a listener that starts again has another port and another key."""
        with suppress(OSError):  # it has yet to listen
            if self._path and (card := self._path.read_text("ascii")) != self._card:
                with suppress(zmq.ZMQError):  # there is none yet, or ZeroMQ has given it up
                    self._socket.disconnect(self._endpoint)
                self._card, (self._endpoint, public, secret) = card, card.split()
                self._socket.curve_serverkey = self._socket.curve_publickey = public.encode()
                self._socket.curve_secretkey = secret.encode()
                self._socket.connect(self._endpoint)


def is_socket_file(path: Path) -> bool:
    """Whether `Gate.bind` made this file."""
    if TCP_LINKS and path.is_file():
        with path.open("rb") as file:
            return file.read(len(_LOOPBACK)) == _LOOPBACK.encode()
    return path.is_socket()


def answers(path: Path) -> bool:
    """Whether a living program listens at a socket file. One that was killed leaves a file that refuses."""
    try:
        with network.socket(network.AF_INET if TCP_LINKS else network.AF_UNIX) as probe:
            probe.settimeout(1)
            port = int(path.read_text("ascii").split()[0].rpartition(":")[2]) if TCP_LINKS else 0
            probe.connect(("127.0.0.1", port) if TCP_LINKS else str(path))
    except OSError as error:
        # Windows takes two seconds to refuse.
        return not TCP_LINKS and isinstance(error, BlockingIOError | TimeoutError | PermissionError)
    return True


def received(socket: Socket, address: str) -> Iterator[list[bytes]]:
    """Connect now. The iterator gives the frames of each message that comes, for ever."""

    def messages(dial: Dial) -> Iterator[list[bytes]]:
        while True:
            if socket.poll(_LOOK_MS if TCP_LINKS else None):
                yield socket.recv_multipart()
            else:
                dial.follow()

    return messages(Dial(socket, address))


def _is_stand_in(address: str) -> bool:
    return TCP_LINKS and address.startswith(_IPC)
