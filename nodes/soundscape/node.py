"""The nodes: `soundscape` measures each minute's spectrum, and `ship-noise` gives each matched passage its ship's."""

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from pydantic import Field

from wakeline.formats.sensors import Sensor, find_sensor
from wakeline.nodes.messages.acoustic import Audio, Passage
from wakeline.nodes.messages.soundscape import MinuteSpectrum
from wakeline.nodes.soundscape.ships import HISTORY_S, NoiseHistory
from wakeline.pipeline.messages import Gap, Message
from wakeline.pipeline.node import Node, Settings

if TYPE_CHECKING:
    from wakeline.nodes.soundscape.minutes import SoundscapeStream


class SoundscapeSettings(Settings):
    sensors: dict[str, Sensor] = Field(default_factory=dict)
    """Each hydrophone's calibration, by its name, or under `*` for all. Without one, levels are re full scale."""


class Soundscape(Node):
    """Measures each channel's hybrid millidecade spectrum in each minute of the clock."""

    accepts = (Audio, Gap)
    emits = (MinuteSpectrum,)
    by_channel = True
    preload = ("wakeline.nodes.soundscape.minutes",)
    settings: SoundscapeSettings
    state: "dict[str, SoundscapeStream]"

    def __init__(self, settings: SoundscapeSettings) -> None:
        from wakeline.nodes.soundscape.minutes import SoundscapeStream

        super().__init__(settings)
        self.state = {}
        self._begin = SoundscapeStream.begin

    @classmethod
    def memory_s(cls, settings: SoundscapeSettings) -> float:
        return 70.0  # the minute under way, and the samples that are not yet transformed

    def step(self, message: Audio | Gap) -> Iterator[Message]:
        stream = self.state.get(message.sensor)
        if stream and (isinstance(message, Gap) or not stream.continues_with(message)):
            yield from self._end(message.sensor)
        if isinstance(message, Audio):
            if message.sensor not in self.state:
                self.state[message.sensor] = self._begin(message)
            yield from self.state[message.sensor].feed(message, find_sensor(self.settings.sensors, message.sensor))

    def finish(self) -> Iterator[Message]:
        for sensor in list(self.state):
            yield from self._end(sensor)

    def _end(self, sensor: str) -> Iterator[MinuteSpectrum]:
        return self.state.pop(sensor).end(find_sensor(self.settings.sensors, sensor))


class ShipNoiseSettings(Settings):
    sensors: dict[str, Sensor] = Field(default_factory=dict)
    """Each hydrophone's `depth_m`, by its name, or under `*` for all. Without it there are no source levels."""
    farthest_m: float = Field(2000.0, gt=0)
    """A ship that came no nearer gets no level, since the seabed and refraction then decide what is received."""


class ShipNoise(Node):
    """Adds its ship's radiated noise to each ended passage. List `soundscape` first among its inputs."""

    accepts = (MinuteSpectrum, Passage)
    emits = (Passage,)
    by_channel = True
    settings: ShipNoiseSettings
    state: dict[str, dict[int, NoiseHistory]]

    def __init__(self, settings: ShipNoiseSettings) -> None:
        super().__init__(settings)
        self.state = {}

    @classmethod
    def memory_s(cls, settings: ShipNoiseSettings) -> float:
        return HISTORY_S

    def step(self, message: MinuteSpectrum | Passage) -> Iterator[Passage]:
        # Sound with no clock meets no AIS, and each such recording is a sensor of its own, so nothing is kept of it.
        channels = self.state.setdefault(message.sensor, {}) if message.clock else {}
        history = channels.setdefault(message.channel, NoiseHistory())
        if isinstance(message, MinuteSpectrum):
            history.add_minute(message)
            return
        history.add_passage(message)
        if message.state == "ended":
            sensor = find_sensor(self.settings.sensors, message.sensor)
            noise = history.ship_noise(message, sensor.depth_m if sensor else None, self.settings.farthest_m)
            message = replace(message, findings=message.findings | {"noise": noise})
        yield message
