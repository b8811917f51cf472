"""NMEA lines from a live receiver, over TCP or UDP."""

import socket
import time
from collections.abc import Callable, Iterator

from wakeline.formats.network import LARGEST_DATAGRAM, TICK_S, Address, Lost, silent
from wakeline.nodes.ais.nmea import LONGEST_LINE

# A source must speak every second, so a server gets no longer than this to answer.
CONNECT_S = 0.9


def lines(
    address: Address, listener: socket.socket | None, patience_s: float, refused: Callable[[str], None]
) -> Iterator[list[bytes]]:
    """The whole lines of each read from one connection, or none after a tick. Ends by raising `Lost` or OSError."""
    if listener is None:
        connection = socket.create_connection((address.host, address.port), CONNECT_S)
    elif address.udp:
        connection = listener.dup()
    else:
        while not (caller := address.accept(listener, refused)):
            yield []
        connection = caller
    with connection:
        connection.settimeout(TICK_S)
        rest, heard = b"", time.monotonic()
        while time.monotonic() - heard < patience_s:
            try:
                data, sender = connection.recvfrom(LARGEST_DATAGRAM)
            except TimeoutError:
                yield []
                continue
            if address.udp and not address.admits(sender[0]):
                refused(sender[0])
                yield []
                continue
            if not data and not address.udp:
                raise Lost("the sender closed the connection")
            heard = time.monotonic()
            *whole, rest = (rest + data).split(b"\n")
            # Some forwarders put a sentence in each datagram, with no line end.
            if len(rest) > LONGEST_LINE or (address.udp and rest.rstrip()[-3:-2] == b"*"):
                whole, rest = [*whole, rest], b""
            yield whole
    raise silent(patience_s)
