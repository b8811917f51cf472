"""Where the console listens, and the token that it asks for."""

import ipaddress
import os
import re
import secrets
import socket
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import quote

from wakeline.console.tiles import named_tiles
from wakeline.pipeline.errors import InputError

LOOPBACK = "127.0.0.1"
USUAL_PORT = 8750
TOKEN_VARIABLE = "WAKELINE_TOKEN"
# Too many to guess over a network, even with no limit on tries.
SHORTEST_TOKEN = 16


@dataclass(frozen=True)
class Door:
    listener: socket.socket
    token: str | None

    @property
    def url(self) -> str:
        """What to open. A token that the user chose is theirs to add, so that it stays out of logs."""
        host, port = self.listener.getsockname()[:2]
        host = socket.gethostname() if ipaddress.ip_address(host).is_unspecified else host
        chosen = self.token == os.environ.get(TOKEN_VARIABLE)
        query = f"?token={quote(self.token)}" if self.token and not chosen else ""
        return f"http://{f'[{host}]' if ':' in host else host}:{port}/{query}"


def open_door(address: str | None) -> Door:
    """Listen on `PORT` or `HOST:PORT`. With no address: the usual port of loopback or, if it is taken, any."""
    named_tiles()  # a wrong one is told now, and not by a server that cannot start
    token = os.environ.get(TOKEN_VARIABLE) or None
    if token and not re.fullmatch(rf"[\w.~+/=-]{{{SHORTEST_TOKEN},}}", token, re.ASCII):
        raise InputError(f"{TOKEN_VARIABLE}: a token has {SHORTEST_TOKEN} or more letters, digits and . ~ + / = _ -")
    if address is None:
        with suppress(OSError):
            return Door(socket.create_server((LOOPBACK, USUAL_PORT)), token)
        address = "0"
    host, port = _parse(address)
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        cause = str(error.strerror).partition(" (")[0]
        raise InputError(f"the console cannot listen on {address}: {cause}") from error
    return Door(listener, token_for(listener.getsockname()[0], token))


def token_for(host: str, chosen: str | None) -> str | None:
    """The token of a console on the IP address `host`: beyond loopback there always is one."""
    return chosen or (None if ipaddress.ip_address(host).is_loopback else secrets.token_urlsafe(24))


def _parse(address: str) -> tuple[str, int]:
    found = re.fullmatch(r"(?:(?:\[([\da-fA-F:]+)\]|([\w.-]*)):)?(\d{1,5})", address.strip(), re.ASCII)
    if not found or int(found[3]) > 65535:
        raise InputError(f"{address}: the console's address is PORT or HOST:PORT, such as {USUAL_PORT}")
    return found[1] or found[2] or LOOPBACK, int(found[3])
