"""Connections for `keep_receiving`: TCP, UDP, lines of text over either, and ZeroMQ."""

import socket
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from typing import NamedTuple

from wakeline.formats.network import TICK_S, Address, Lost, split
from wakeline.formats.receiving import Events, Note, keep_receiving, until_silent
from wakeline.pipeline.codec import LARGEST_BYTES
from wakeline.pipeline.errors import InputError
from wakeline.pipeline.system.streams import LARGEST_DATAGRAM, receive_datagram

# A source of lines has no thread of its own and must speak every second, so a server gets this long to answer.
CONNECT_S = 0.9
# ZeroMQ's own queue counts messages and not bytes, so it is kept short.
QUEUED_MESSAGES = 64


class Datagram(NamedTuple):
    data: bytes
    sender: tuple[str, int]
    overflowed: int
    """How many the system dropped before this one, for want of room."""


class Port:
    """A TCP or UDP address at work. One that listens is bound at once, and stays so between connections."""

    def __init__(self, address: Address, patience_s: float) -> None:
        self._address, self._patience_s = address, patience_s
        self._listener = address.listen() if address.listens else None
        self._greeted = False
        self._overflows = 0

    def connection(self, answer_s: float) -> Iterator[socket.socket | Note | None]:
        """Call the TCP server, or wait for an allowed caller. The socket is closed when the reader goes on."""
        if self._listener is None:
            with socket.create_connection((self._address.host, self._address.port), answer_s) as called:
                yield called
        else:
            yield from self._greeting()
            for caller in until_silent(self._callers(self._listener), self._patience_s):
                if isinstance(caller, socket.socket):
                    with caller:
                        yield caller
                    break
                yield caller
        raise Lost("the sender closed the connection")

    def datagrams(self) -> Iterator[Datagram | Note | None]:
        """Those of allowed senders, until they fall silent."""
        assert self._listener
        yield from self._greeting()
        yield from until_silent(self._datagrams(self._listener), self._patience_s)

    def pieces(self) -> Iterator[bytes | Note | None]:
        """The bytes of one TCP connection as they come, or of each datagram."""
        if self._address.udp:
            yield from (event.data if isinstance(event, Datagram) else event for event in self.datagrams())
            return
        for event in self.connection(CONNECT_S):
            yield from until_silent(_pieces(event), self._patience_s) if isinstance(event, socket.socket) else [event]

    def close(self) -> None:
        if self._listener:
            self._listener.close()

    def _greeting(self) -> Iterator[Note]:
        if self._listener and not self._greeted:
            self._greeted = True
            host, port = self._listener.getsockname()[:2]
            yield Note(f"listening on {host} port {port}", level="info")

    def _callers(self, listener: socket.socket) -> Iterator[socket.socket | Note | None]:
        while True:
            try:
                caller, (host, *_) = listener.accept()
            except TimeoutError:
                yield None
                continue
            if self._address.admits(host):
                yield caller
            else:
                caller.close()
                yield _stranger(host)

    def _datagrams(self, listener: socket.socket) -> Iterator[Datagram | Note | None]:
        admitted = None  # the last sender's host, since the check is slow beside a datagram
        while True:
            try:
                data, sender, overflows = receive_datagram(listener)
            except TimeoutError:
                yield None
                continue
            if sender[0] != admitted and not self._address.admits(sender[0]):
                yield _stranger(sender[0])
                continue
            admitted, before, self._overflows = sender[0], self._overflows, overflows
            yield Datagram(data, sender, (overflows - before) % 2**32)


def _stranger(host: str) -> Note:
    return Note(f"refused {host}, which is not an allowed sender", "stranger")


def _pieces(connection: socket.socket) -> Iterator[bytes | None]:
    connection.settimeout(TICK_S)
    while True:
        try:
            data = connection.recv(LARGEST_DATAGRAM)
        except TimeoutError:
            data = None
        if data == b"":
            return
        yield data


def nmea_lines(address: Address, patience_s: float, longest: int) -> Events[list[bytes]]:
    """The whole lines of each read, for ever. One that has passed `longest` bytes is given as far as it has come."""
    with closing(Port(address, patience_s)) as port:
        connect = partial(_lines, port, address.udp, longest)
        yield from keep_receiving(connect, backs_off=not address.listens, may_rest=True)


def _lines(port: Port, udp: bool, longest: int) -> Events[list[bytes]]:
    rest = b""
    for event in port.pieces():
        if not isinstance(event, bytes):
            yield event
            continue
        *lines, rest = (rest + event).replace(b"\r", b"\n").split(b"\n")  # some gateways end a line with CR alone
        # Some forwarders put a sentence in each datagram, with no line end.
        has_checksum = rest.rstrip()[-3:-2] == b"*"
        if len(rest) > longest or (udp and has_checksum):
            lines, rest = [*lines, rest], b""
        yield lines


def zeromq_endpoint(url: str) -> str:
    """ZeroMQ's own name for `zmq[+pull]://HOST:PORT` or `zmq[+pull]:///PATH`. Raises ValueError for any other form."""
    parts = split(url)
    if not parts.netloc and parts.path.startswith("/"):
        return f"ipc://{url.partition('://')[2]}"
    if parts.port is None or "@" in parts.netloc or parts.path.strip("/") or parts.query or parts.fragment:
        raise ValueError(f"write it as {parts.scheme}://HOST:PORT, or for ipc as {parts.scheme}:///PATH")
    return f"tcp://{parts.netloc}"


def zeromq_messages(url: str) -> Iterator[list[memoryview] | None]:
    """The frames of each message from a PUB socket (`zmq://`) or a PUSH socket (`zmq+pull://`), for ever."""
    import zmq

    subscribes = split(url).scheme == "zmq"
    with zmq.Context() as context, context.socket(zmq.SUB if subscribes else zmq.PULL) as link:
        link.rcvhwm, link.maxmsgsize, link.linger, link.ipv6 = QUEUED_MESSAGES, LARGEST_BYTES, 0, True
        if subscribes:
            link.subscribe(b"")
        try:
            link.connect(zeromq_endpoint(url))
        except zmq.ZMQError as error:
            raise InputError(f"cannot connect: {error.strerror}") from None
        while True:
            ready = link.poll(round(TICK_S * 1000))
            yield [frame.buffer for frame in link.recv_multipart(copy=False)] if ready else None
