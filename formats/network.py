"""Addresses: what may be shown of one, who may send to it, and the fault of a sender that has gone."""

import ipaddress
import socket
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from urllib.parse import SplitResult, urlsplit

from wakeline.pipeline.errors import InputError
from wakeline.pipeline.system.streams import datagram_listener

# The longest that a source waits in one call, so that it can stop, or send a watermark, in good time.
TICK_S = 0.2
# A fault that goes on for months is repeated this often.
REMINDER_S = 600.0
# The system trims this to its own limit: net.core.rmem_max on Linux.
RECEIVE_BUFFER = 8 << 20
_ESCAPES = "In a password or a path, write / as %2F, ? as %3F, # as %23, [ as %5B, ] as %5D and @ as %40"


class Lost(Exception):
    """The sender has gone, and may come back. The text says how."""

    def __init__(self, text: str, cause: str = "disconnected") -> None:
        super().__init__(text)
        self.cause = cause


def silent(timeout_s: float) -> Lost:
    """The fault of a sender that is there and says nothing."""
    return Lost(f"nothing has arrived for {timeout_s:g} s", "silent")


def split(url: str) -> SplitResult:
    """The parts of an address. Raises a ValueError that repeats none of it, since any part may be a password."""
    try:
        parts = urlsplit(url)
        port, host = parts.port, parts.hostname or ""
    except ValueError:
        raise ValueError(f"its host or port is not valid. {_ESCAPES}") from None
    # In rtsp://admin:1234#5@camera, what looks like a host and a port is a user and half a password.
    bare_name = host.isidentifier() and host != "localhost"
    if bare_name and port is not None and "@" in url and "@" not in parts.netloc:
        raise ValueError(f"it is not clear where its host is. {_ESCAPES}")
    return parts


def public(url: str) -> str:
    """The scheme, host and port of an address, or the path of a local one. All else may hold a secret."""
    try:
        parts = split(url)
    except ValueError:
        return f"{url.partition(':')[0]}://…"
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2] if parts.netloc else parts.path}"


class Tally:
    """Counts faults, so that each kind is told when it first happens and then only now and again."""

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self._told: dict[str, float] = {}

    def add(self, kind: str, text: str, now: float) -> str | None:
        """The line to show for this occurrence, if one is due."""
        self._counts[kind] += 1
        if kind in self._told and now - self._told[kind] < REMINDER_S:
            return None
        self._told[kind] = now
        return text if self._counts[kind] == 1 else f"{text} ({self._counts[kind]:,} times so far)"


@dataclass(frozen=True)
class Address:
    """`tcp://HOST:PORT` connects. With `?listen` it listens, as `udp://` and `rtp://` do. No host means loopback."""

    udp: bool
    listens: bool
    host: str
    port: int
    allow: tuple[ipaddress.IPv4Network | ipaddress.IPv6Network, ...]

    @classmethod
    def parse(cls, url: str, allow: Sequence[str] = ()) -> "Address":
        """Raises ValueError for a bad address, or for one that would listen to strangers."""
        parts = split(url)
        if (
            parts.port is None
            or "@" in parts.netloc
            or parts.path.strip("/")
            or parts.query not in ("", "listen", "listen=1")
        ):
            raise ValueError(f"write it as {parts.scheme}://HOST:PORT, with ?listen to wait for a TCP sender")
        host = "127.0.0.1" if parts.hostname in (None, "localhost") else str(parts.hostname)
        try:
            host.encode("idna")  # as connecting will
        except UnicodeError:
            raise ValueError(f"{host} is no host name or address") from None
        networks = tuple(ipaddress.ip_network(entry, strict=False) for entry in allow)
        udp = parts.scheme in ("udp", "rtp")
        address = cls(udp, udp or bool(parts.query), host, parts.port, networks)
        if address.listens and not ipaddress.ip_address(host).is_loopback and not allow:
            raise ValueError(f"other machines can reach {host}: list the senders in `allow`, such as 192.168.1.20")
        return address

    def admits(self, sender: str) -> bool:
        """Whether a listener takes data from the IP address `sender`."""
        address = ipaddress.ip_address(sender)
        address = getattr(address, "ipv4_mapped", None) or address
        return any(address in network for network in self.allow) if self.allow else address.is_loopback

    def listen(self) -> socket.socket:
        """A bound socket whose calls time out after `TICK_S`."""
        family = socket.AF_INET6 if ":" in self.host else socket.AF_INET
        try:
            if self.udp:
                listener = datagram_listener(family, self.host, self.port, RECEIVE_BUFFER)
            else:
                both = self.host == "::" and socket.has_dualstack_ipv6()
                listener = socket.create_server((self.host, self.port), family=family, dualstack_ipv6=both)
        except OSError as error:
            cause = str(error.strerror).partition(" (while")[0]
            raise InputError(f"cannot listen on {self.host} port {self.port}: {cause}") from error
        listener.settimeout(TICK_S)
        return listener
