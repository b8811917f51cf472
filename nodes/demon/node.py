"""The `demon` node."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from wakeline.nodes.messages.acoustic import ENVELOPE_S, Audio, Envelope
from wakeline.pipeline.messages import Gap, Message
from wakeline.pipeline.node import Node, Settings

if TYPE_CHECKING:
    from wakeline.nodes.demon.stream import DemonStream


class Demon(Node):
    """Demodulates each channel in twelve carrier bands, whitened and with outliers limited."""

    accepts = (Audio, Gap)
    emits = (Envelope, Gap)
    by_channel = True
    preload = ("wakeline.numerics.jit",)
    settings: Settings
    state: "dict[str, DemonStream]"

    def __init__(self, settings: Settings) -> None:
        from wakeline.nodes.demon.stream import DemonStream

        super().__init__(settings)
        self.state = {}
        self._begin = DemonStream.begin

    @classmethod
    def memory_s(cls, settings: Settings) -> float:
        return 2 * ENVELOPE_S  # the envelope under way, and the baseline that it began with

    def step(self, message: Audio | Gap) -> Iterator[Message]:
        if isinstance(message, Gap):
            yield from self._end(message.sensor)
            yield message
        elif len(message.samples):
            if message.sensor in self.state and not self.state[message.sensor].continues_with(message):
                yield from self._end(message.sensor)
                yield Gap(time=message.time, sensor=message.sensor, cause="broken stream")
            if message.sensor not in self.state:
                self.state[message.sensor] = self._begin(message)
            yield from self.state[message.sensor].feed(message)

    def finish(self) -> Iterator[Message]:
        for sensor in list(self.state):
            yield from self._end(sensor)

    def _end(self, sensor: str) -> list[Envelope]:
        return self.state.pop(sensor).end() if sensor in self.state else []
