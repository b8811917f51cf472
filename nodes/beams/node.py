"""The nodes of an array: `beams` ahead of `demon`, `bearings` after `tracker`, and `hydrophone` ahead of the levels.

Each passes on, unchanged, what comes from a sensor that has no `elements_m`.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from typing import TYPE_CHECKING

from pydantic import Field

from wakeline.formats.arrays import Array
from wakeline.formats.rates import GRID_S
from wakeline.formats.sensors import Sensor, find_sensor
from wakeline.nodes.beams.course import HISTORY_S
from wakeline.nodes.beams.tracks import COMB_SEARCH_S
from wakeline.nodes.beams.vessels import REMEMBERED_S, ArrayVessels
from wakeline.nodes.messages.acoustic import Audio, Detection, Effort, Passage, Spectrum
from wakeline.nodes.messages.bearings import BEAM_MARK, Bearings
from wakeline.nodes.messages.evidence import Features
from wakeline.pipeline.errors import InputError, naming
from wakeline.pipeline.messages import Gap, Message, Notice, Record
from wakeline.pipeline.node import Node, Settings

if TYPE_CHECKING:
    from wakeline.nodes.beams.stream import ArrayStream


class ArraySettings(Settings):
    sensors: dict[str, Sensor] = Field(default_factory=dict)
    """Each array's `elements_m`, and any `heading_deg`, `sound_speed_m_s` and `reference_channel`, by name or `*`."""

    def array(self, name: str) -> Sensor | None:
        """The sensor of this name, if it is an array."""
        sensor = find_sensor(self.sensors, name)
        return sensor if sensor and sensor.elements_m else None


class Hydrophone(Node):
    """Passes on an array's reference hydrophone alone, so that its levels, tones and effort count once."""

    accepts = emits = (Audio, Gap)
    settings: ArraySettings

    @classmethod
    def memory_s(cls, settings: ArraySettings) -> float:
        return 0.0

    def step(self, message: Audio | Gap) -> Iterator[Message]:
        if isinstance(message, Audio) and (sensor := self.settings.array(message.sensor)):
            channel = _reference(sensor, message)
            message = replace(
                message, samples=message.samples.take([message.channels.index(channel)], 1), channels=(channel,)
            )
        yield message


class Beams(Node):
    """Finds and follows the bearings that an array hears, and sends a beam for each as a sensor of its own."""

    accepts = (Audio, Gap)
    emits = (Audio, Bearings, Gap, Notice)
    preload = ("wakeline.numerics.jit",)
    settings: ArraySettings
    state: "dict[str, ArrayStream]"

    def __init__(self, settings: ArraySettings) -> None:
        from wakeline.nodes.beams.stream import ArrayStream

        super().__init__(settings)
        self.state, self._stream = {}, ArrayStream
        self._array = lru_cache(maxsize=64)(self._new_array)

    @classmethod
    def memory_s(cls, settings: ArraySettings) -> float:
        return COMB_SEARCH_S + 5 * GRID_S  # with the segment and the block under way, and its margins

    def at_rest(self) -> bool:
        return not any(stream.tracks or stream.told for stream in self.state.values())

    def step(self, message: Audio | Gap) -> Iterator[Message]:
        stream, sensor = self.state.get(message.sensor), self.settings.array(message.sensor)
        if stream and (isinstance(message, Gap) or not stream.continues_with(message)):
            yield from self._end(message.sensor)
        if isinstance(message, Gap) or sensor is None:
            yield message
        elif len(message.samples):
            array = self._array(message.sensor, tuple(message.channels))
            if message.sensor not in self.state:
                self.state[message.sensor] = self._stream(reference=_reference(sensor, message), done=message.first)
            yield from self.state[message.sensor].feed(message, array)

    def finish(self) -> Iterator[Message]:
        for name in list(self.state):
            yield from self._end(name)

    def _end(self, name: str) -> Iterator[Message]:
        stream = self.state.pop(name)
        return stream.end(self._array(name, tuple(stream.held[-1].channels)))

    def _new_array(self, name: str, channels: tuple[int, ...]) -> Array:
        with naming(name):
            return Array.of(self.settings.array(name) or Sensor(), channels)


class BearingsNode(Node):
    """Makes one passage a vessel, with its bearings, from those of an array's beams. List `tracker` before `beams`."""

    accepts = (Passage, Detection, Effort, Spectrum, Features, Bearings, Gap)
    emits = (Passage, Detection, Effort, Spectrum, Features, Record, Notice)
    settings: ArraySettings
    state: dict[str, ArrayVessels]

    def __init__(self, settings: ArraySettings) -> None:
        super().__init__(settings)
        self.state = {}

    @classmethod
    def memory_s(cls, settings: ArraySettings) -> float:
        return max(HISTORY_S, REMEMBERED_S) + GRID_S

    def at_rest(self) -> bool:
        return not any(array.waiting or array.vessels for array in self.state.values())

    def step(self, message: Message) -> Iterator[Message]:
        name, in_beam, _ = message.sensor.partition(BEAM_MARK)
        if not self.settings.array(name):
            yield from () if isinstance(message, Gap) else [message]
        elif isinstance(message, Passage):
            self.state.setdefault(name, ArrayVessels()).waiting.append(message)
        elif isinstance(message, Features):
            self.state.setdefault(name, ArrayVessels()).features.append(message)
        elif isinstance(message, Bearings):
            array = self.state.setdefault(name, ArrayVessels())
            array.history.add(message, array.needed_from)
            yield from self._settle(name, message.time)
            yield _for_watchers(message)
        elif isinstance(message, Gap):
            if not in_beam and name in self.state:
                yield from self._settle(name, message.time)
                if not self.state[name].is_hearing:
                    del self.state[name]
        elif isinstance(message, Detection):
            yield replace(message, sensor=name)
        elif not in_beam:
            yield message

    def finish(self) -> Iterator[Message]:
        for name in self.state:
            yield from self._settle(name, 0.0)

    def _settle(self, name: str, now: float) -> Iterator[Message]:
        for passage in self.state[name].settle(name, now):
            yield passage
            if isinstance(passage, Passage) and _lacks_a_bearing(passage):
                text = (
                    f"the vessel at {passage.offset_s:.0f} s has no bearing: the hydrophones agree on no direction."
                    " Check that they share a clock and hear the same sound, and that elements_m is right"
                )
                yield Notice(time=passage.time, sensor=name, level="warning", place=passage.file or name, text=text)


def _lacks_a_bearing(passage: Passage) -> bool:
    return passage.state == "ended" and bool(passage.line_hz) and passage.findings["bearing_deg"] is None


def _reference(sensor: Sensor, audio: Audio) -> int:
    if sensor.reference_channel not in (None, *audio.channels):
        raise InputError(
            f"there is no channel {sensor.reference_channel}", place=audio.sensor, key=["reference_channel"]
        )
    return audio.channels[0] if sensor.reference_channel is None else sensor.reference_channel


def _for_watchers(block: Bearings) -> Record:
    time = block.time + block.duration_s
    fields = {"type": "bearings", "sensor": block.sensor, "time": time, "channel": block.channel, "clock": block.clock}
    beams_deg = [round(beam.bearing_deg, 1) for beam in block.beams if beam.heard and block.gives_bearings]
    levels = {"level_db": block.response_db.astype(float).round(1).tolist(), "beams_deg": beams_deg}
    return Record(time=time, sensor=block.sensor, fields=fields | levels)
