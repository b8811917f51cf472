"""The `plotter` node."""

import socket
from collections.abc import Iterator
from contextlib import suppress

from pydantic import field_validator

from wakeline.formats.network import split
from wakeline.nodes.messages.evidence import Evidence
from wakeline.pipeline.errors import InputError
from wakeline.pipeline.messages import Data, Message, Watermark
from wakeline.pipeline.node import Settings, Sink

# A target is lost once its track has not been reported for this long.
LOST_S = 30.0
# Plotters take numbers of up to three digits.
NUMBERS = 1000


class PlotterSettings(Settings):
    address: str
    """Where the plotter listens: `udp://HOST:PORT`, such as `udp://192.168.1.40:10110`."""

    @field_validator("address")
    @classmethod
    def _is_udp(cls, address: str) -> str:
        parts = split(address)
        if parts.scheme != "udp" or not parts.hostname or not parts.port:
            raise ValueError("write it as udp://HOST:PORT")
        return address


class PlottedTarget(Data):
    number: int
    name: str
    position: tuple[float, float]
    time: float


class Plotter(Sink):
    """Sends each track that has no MMSI to a chart plotter, as TLL sentences. The plotter shows AIS itself."""

    accepts = (Evidence, Watermark)
    settings: PlotterSettings
    state: dict[str, PlottedTarget]

    def __init__(self, settings: PlotterSettings) -> None:
        from wakeline.formats.arpa import tll

        super().__init__(settings)
        self.state, self._tll = {}, tll
        parts = split(settings.address)
        try:
            found = socket.getaddrinfo(parts.hostname, parts.port, type=socket.SOCK_DGRAM)
        except (OSError, UnicodeError):
            raise InputError(f"there is no host {parts.hostname}", key=["address"]) from None
        self._socket, self._address = socket.socket(found[0][0], socket.SOCK_DGRAM), found[0][-1]
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_BROADCAST, 1)

    @classmethod
    def memory_s(cls, settings: PlotterSettings) -> float:
        return LOST_S

    def step(self, message: Evidence | Watermark) -> list[Message]:
        for track in [track for track, target in self.state.items() if abs(message.time - target.time) > LOST_S]:
            self._send(self.state.pop(track), lost=True)
        if isinstance(message, Evidence) and message.kind == "track" and not message.details.get("mmsi"):
            self._show(message)
        return []

    def finish(self) -> list[Message]:
        while self.state:
            self._send(self.state.popitem()[1], lost=True)
        return []

    def commit(self, checkpoint: bytes) -> None:
        """It has no store."""

    def committed(self) -> None:
        return None

    def close(self) -> None:
        self._socket.close()

    def _show(self, report: Evidence) -> None:
        known = self.state.get(report.track)
        number = known.number if known else next(self._free_numbers(), None)
        if number is not None and report.position:
            name = f"NO AIS {report.track}" if report.details.get("dark") else report.track
            self.state[report.track] = PlottedTarget(
                number=number, name=name, position=report.position, time=report.time
            )
            self._send(self.state[report.track])

    def _free_numbers(self) -> Iterator[int]:
        taken = {target.number for target in self.state.values()}
        return (number for number in range(1, NUMBERS) if number not in taken)

    def _send(self, target: PlottedTarget, *, lost: bool = False) -> None:
        with suppress(OSError):  # the network is down, and the next report replaces this one
            self._socket.sendto(
                self._tll(target.number, *target.position, target.name, target.time, lost=lost), self._address
            )
