"""The `levels` node, which measures each second."""

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from wakeline.formats.sensors import Sensor, find_sensor
from wakeline.nodes.messages.acoustic import ENVELOPE_S, Audio
from wakeline.nodes.messages.levels import BANDS, Powers
from wakeline.nodes.messages.samples import SampleRun, joined
from wakeline.pipeline.messages import Gap, Message
from wakeline.pipeline.node import Node, Settings

if TYPE_CHECKING:
    from wakeline.nodes.levels.curved import CurvedMeter
    from wakeline.nodes.levels.meter import Meter


class LevelsStream(SampleRun):
    """One sensor's unbroken run of samples."""

    rest: NDArray[Any]
    """The last few samples, which fill no step of the meter."""
    memory: NDArray[np.float64]
    times: list[float]
    """When each second began that is not yet sent."""
    power: NDArray[np.float32]
    """Those of them that are measured."""


class LevelsSettings(Settings):
    sensors: dict[str, Sensor] = Field(default_factory=dict)
    """The same as for `loudness`. It is needed here only where a hydrophone's `calibration` is a curve."""


class Levels(Node):
    """Measures each second of each channel. A second depends on its own samples and on the second before."""

    accepts = (Audio, Gap)
    emits = (Powers, Gap)
    preload = ("wakeline.nodes.levels.meter",)
    settings: LevelsSettings
    state: dict[str, LevelsStream]

    def __init__(self, settings: LevelsSettings) -> None:
        super().__init__(settings)
        self.state = {}
        self._meter = lru_cache(maxsize=64)(self._new_meter)

    @classmethod
    def memory_s(cls, settings: LevelsSettings) -> float:
        return 2 * ENVELOPE_S  # the seconds that are not yet sent, and the one before them

    def step(self, message: Audio | Gap) -> Iterator[Message]:
        if isinstance(message, Gap):
            yield from self._end(message.sensor)
            yield message
            return
        stream = self.state.get(message.sensor)
        if stream is None or not stream.continues_with(message):
            yield from self._end(message.sensor)
            # A stream whose start was left out begins within a second, and is measured from the next.
            if (skip := -message.first % message.rate_hz) >= len(message.samples):
                return
            time = message.time + skip / message.rate_hz
            message = replace(message, time=time, samples=message.samples[skip:], first=message.first + skip)
            stream = self.state[message.sensor] = LevelsStream(
                rate_hz=message.rate_hz,
                channels=tuple(message.channels),
                clock=message.clock,
                next=message.first,
                rest=message.samples[:0].copy(),
                memory=self._meter(message.sensor, message.rate_hz, tuple(message.channels)).new_memory(
                    len(message.channels)
                ),
                times=[],
                power=np.empty((len(message.channels), 0, len(BANDS)), np.float32),
            )
        self._feed(stream, message)
        while stream.power.shape[1] >= ENVELOPE_S:
            yield self._take(message.sensor, stream)

    def finish(self) -> Iterator[Message]:
        for sensor in list(self.state):
            yield from self._end(sensor)

    def _end(self, sensor: str) -> list[Powers]:
        stream = self.state.pop(sensor, None)
        return [self._take(sensor, stream)] if stream and stream.power.size else []

    def _new_meter(self, name: str, rate_hz: int, channels: tuple[int, ...]) -> "Meter | CurvedMeter":
        from wakeline.nodes.levels.curved import CurvedMeter
        from wakeline.nodes.levels.meter import meter_for

        sensor = find_sensor(self.settings.sensors, name)
        return CurvedMeter(rate_hz, channels, sensor) if sensor and sensor.calibration else meter_for(rate_hz)

    def _feed(self, stream: LevelsStream, audio: Audio) -> None:
        from wakeline.nodes.levels.meter import without_holes
        from wakeline.nodes.messages.planes import as_planes, planes

        meter, samples = self._meter(audio.sensor, stream.rate_hz, stream.channels), audio.samples
        starts = range(-audio.first % audio.rate_hz, len(samples), audio.rate_hz)
        stream.times += [round(audio.time + start / audio.rate_hz, 3) for start in starts]
        first, stream.next = audio.first - len(stream.rest), audio.first + len(samples)

        def step_for(*parts: NDArray[Any]) -> int:
            """Only floats can have holes, and those are mended a whole second at a time."""
            return audio.rate_hz if any(part.dtype.kind == "f" for part in parts) else meter.step

        parts = [samples]
        if len(stream.rest):
            owed = -audio.first % step_for(stream.rest, samples)
            parts = [joined(stream.rest, samples[:owed]), samples[owed:]]
        for part in filter(len, parts):
            whole = part[: max(len(part) - (first + len(part)) % step_for(part), 0)]
            if len(whole):
                sound = planes(audio) if part is samples and len(whole) == len(samples) else as_planes(whole)
                sound = without_holes(sound, first, audio.rate_hz) if whole.dtype.kind == "f" else sound
                if (power := meter.measure(sound, first, stream.memory)).size:
                    stream.power = np.concatenate([stream.power, power], axis=1)
            first, stream.rest = first + len(whole), part[len(whole) :].copy()

    def _take(self, name: str, stream: LevelsStream) -> Powers:
        power, stream.power = stream.power[:, :ENVELOPE_S], stream.power[:, ENVELOPE_S:]
        times, stream.times = np.array(stream.times[: power.shape[1]]), stream.times[power.shape[1] :]
        sensor = find_sensor(self.settings.sensors, name)
        return Powers(
            time=float(times[0]),
            sensor=name,
            channels=stream.channels,
            clock=stream.clock,
            times=times,
            power=power,
            uncalibrated=not (sensor and sensor.calibration),
        )
