"""The `tracker` node."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from wakeline.nodes.messages.acoustic import Effort, Envelope, Passage, Spectrum
from wakeline.nodes.messages.evidence import Features
from wakeline.nodes.tracker.effort import Account, notices
from wakeline.nodes.tracker.settings import TrackerSettings
from wakeline.pipeline.messages import Gap, Message, Notice
from wakeline.pipeline.node import Node

if TYPE_CHECKING:
    from wakeline.nodes.tracker.channel import Channel

# The search looks back this far. Begun at a multiple of it, the tracker agrees with an undisturbed one once this much
# has gone by with no comb.
MEMORY_S = 120


class Tracker(Node):
    """Finds harmonic combs in each channel's envelopes, and follows those of vessels as passages."""

    accepts = (Envelope, Gap)
    emits = (Passage, Effort, Spectrum, Features, Notice)
    by_channel = True
    preload = ("wakeline.numerics.jit",)
    settings: TrackerSettings
    state: "dict[str, dict[int, tuple[Channel, Account]]]"

    def __init__(self, settings: TrackerSettings) -> None:
        from wakeline.nodes.tracker.channel import Channel

        super().__init__(settings)
        self.state = {}
        self._channel = Channel

    def step(self, message: Envelope | Gap) -> Iterator[Message]:
        if isinstance(message, Gap):
            yield from self._end(message.sensor, whole_recording=message.cause == "end")
            return
        channels = self.state.setdefault(message.sensor, {})
        if message.channel not in channels:
            channel = self._channel(sensor=message.sensor, number=message.channel, clock=message.clock)
            channels[message.channel] = channel, Account(start=message.places[0])
        channel, account = channels[message.channel]
        yield from channel.feed(message, self.settings)
        yield from account.add(message, channel.number, channel.clock)

    def finish(self) -> Iterator[Message]:
        for sensor in list(self.state):
            yield from self._end(sensor, whole_recording=False)

    def _end(self, sensor: str, *, whole_recording: bool) -> Iterator[Message]:
        channels = self.state.pop(sensor, {})
        for channel, account in channels.values():
            yield from channel.end(self.settings)
            yield from account.effort(sensor, channel.number, channel.clock)
        yield from notices(sensor, {number: account for number, (_, account) in channels.items()}, whole_recording)
