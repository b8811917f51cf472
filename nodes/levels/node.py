"""The nodes: `levels` measures each second, and `loudness` sums the seconds into minutes and passages."""

import math
from collections.abc import Iterator
from dataclasses import field, replace
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from wakeline.formats.sensors import Sensor, find_sensor
from wakeline.nodes.levels import history
from wakeline.nodes.levels.history import BACKGROUND_S, MIDDLE, MINUTE_S, POWER, Rows
from wakeline.nodes.messages.acoustic import ENVELOPE_S, Audio, Passage
from wakeline.nodes.messages.levels import BANDS, Powers
from wakeline.nodes.messages.samples import joined
from wakeline.pipeline.messages import Data, Gap, Message, Record
from wakeline.pipeline.node import Node, Settings

if TYPE_CHECKING:
    from wakeline.nodes.levels.curved import CurvedMeter
    from wakeline.nodes.levels.meter import Meter

# A passage may be announced this long after it began, and still find its background.
ANNOUNCED_S = 900
# A passage that lasts longer, such as a dredger's, gets the levels of this much of its end.
LONGEST_S = 12 * 3600
_ANY_HZ = np.array([1000.0])
_NO_HISTORY = np.empty((0, POWER + len(BANDS)))


class LevelsStream(Data):
    """One sensor's unbroken run of samples."""

    rate_hz: int
    channels: tuple[int, ...]
    clock: bool
    next: int
    """The number of the sample that is due."""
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
        stream, form = self.state.get(message.sensor), (message.first, message.rate_hz, tuple(message.channels))
        if stream is None or (stream.next, stream.rate_hz, stream.channels) != form:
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
                memory=self._meter(message.sensor, *form[1:]).new_memory(len(message.channels)),
                times=[],
                power=np.empty((len(message.channels), 0, len(BANDS)), np.float32),
            )
        self._feed(stream, message)
        while stream.power.shape[1] >= ENVELOPE_S:
            yield _take(message.sensor, stream)

    def finish(self) -> Iterator[Message]:
        for sensor in list(self.state):
            yield from self._end(sensor)

    def _end(self, sensor: str) -> list[Powers]:
        stream = self.state.pop(sensor, None)
        return [_take(sensor, stream)] if stream and stream.power.size else []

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


def _take(sensor: str, stream: LevelsStream) -> Powers:
    power, stream.power = stream.power[:, :ENVELOPE_S], stream.power[:, ENVELOPE_S:]
    times, stream.times = np.array(stream.times[: power.shape[1]]), stream.times[power.shape[1] :]
    return Powers(
        time=float(times[0]), sensor=sensor, channels=stream.channels, clock=stream.clock, times=times, power=power
    )


class LoudnessSettings(Settings):
    sensors: dict[str, Sensor] = Field(default_factory=dict)
    """Each hydrophone's `full_scale_db`, by its name, or under `*` for all. Without it levels are relative."""


class LoudnessMemory(Data):
    """What is kept of one sensor."""

    channels: tuple[int, ...]
    clock: bool
    minute: float = -math.inf
    sums: Rows
    """Of the minute under way."""
    owed: bool = False
    """Whether that minute has changed since it was sent."""
    counted: float = -math.inf
    """When the last second in it began."""
    overlap_until: float = -math.inf
    """Where a stream has overlapped the one before, until when the minutes rest on both."""
    ended: bool = False
    waiting: list[Powers] = field(default_factory=list)
    """Seconds that nothing has needed yet. Many cost no more to take in than few."""
    histories: dict[int, Rows] = field(default_factory=dict)
    passages: dict[str, tuple[int, float, float]] = field(default_factory=dict)
    """The channel, start and background of each that is open."""


class Loudness(Node):
    """Sends each minute's levels, and adds to each passage its own. List `levels` first among its inputs."""

    accepts = (Powers, Passage, Gap)
    emits = (Passage, Record)
    settings: LoudnessSettings
    state: dict[str, LoudnessMemory]

    def __init__(self, settings: LoudnessSettings) -> None:
        super().__init__(settings)
        self.state = {}

    @classmethod
    def memory_s(cls, settings: LoudnessSettings) -> float:
        return ANNOUNCED_S + BACKGROUND_S + 2 * ENVELOPE_S

    def at_rest(self) -> bool:
        return not any(memory.passages or memory.counted < memory.overlap_until for memory in self.state.values())

    def step(self, message: Powers | Passage | Gap) -> Iterator[Message]:
        memory = self.state.get(message.sensor)
        if isinstance(message, Powers):
            if memory is None or memory.ended or memory.channels != message.channels:
                yield from self._close_minute(message.sensor)
                memory = self._begin(message)
            memory.waiting.append(message)
            if history.minute_of(message.times[-1]) != memory.minute:
                yield from self._take_in(memory)
        elif isinstance(message, Passage):
            if memory:
                yield from self._take_in(memory)
            yield replace(message, findings=message.findings | self._judge(message))
        elif memory:
            yield from self._close_minute(message.sensor)
            # The passages that this gap ends are still to come, so the history stays until a stream begins.
            memory.ended = True
            if message.cause == "overlap":
                memory.overlap_until = memory.counted + MINUTE_S

    def finish(self) -> Iterator[Message]:
        for sensor in self.state:
            yield from self._close_minute(sensor)

    def _begin(self, powers: Powers) -> LoudnessMemory:
        memory = self.state.pop(powers.sensor, None)
        self.state = {sensor: other for sensor, other in self.state.items() if not other.ended}
        # Much earlier times with no overlap are a late file, or a clock that was set back, and begin afresh.
        follows = memory and memory.counted < max(powers.time + MINUTE_S, memory.overlap_until)
        if not (memory and follows and memory.clock and powers.clock and memory.channels == powers.channels):
            empty = np.zeros((len(powers.channels), 1 + len(BANDS)))
            memory = LoudnessMemory(channels=powers.channels, clock=powers.clock, sums=empty)
        # The minute carries on across a short gap. The sound before it may be another recording's, at another gain.
        memory = self.state[powers.sensor] = replace(memory, ended=False, histories={}, passages={})
        return memory

    def _take_in(self, memory: LoudnessMemory) -> Iterator[Record]:
        waiting, memory.waiting = memory.waiting, []
        if waiting:
            times = np.concatenate([each.times for each in waiting])
            powers = replace(waiting[0], times=times, power=np.concatenate([each.power for each in waiting], axis=1))
            yield from self._count(memory, powers)
            self._remember(memory, powers, waiting[-1].time)

    def _close_minute(self, sensor: str) -> Iterator[Record]:
        if memory := self.state.get(sensor):
            yield from self._take_in(memory)
            yield from self._send(sensor)

    def _count(self, memory: LoudnessMemory, powers: Powers) -> Iterator[Record]:
        new = powers.times > memory.counted  # where files overlap, the time counts once
        if not new.any():
            return
        for minute, sums in history.by_minute(powers.times[new], powers.power[:, new]):
            if minute > memory.minute:
                yield from self._send(powers.sensor)
                memory.minute, memory.sums = minute, np.zeros_like(sums)
            memory.sums, memory.owed = memory.sums + sums, True
        memory.counted = float(powers.times.max())

    def _send(self, sensor: str) -> Iterator[Record]:
        if (memory := self.state.get(sensor)) and memory.owed:
            memory.owed = False
            for channel, sums in zip(memory.channels, memory.sums, strict=True):
                if sums[0]:
                    scale_db = self._full_scale_db(sensor, channel)
                    fields = {"type": "level", "channel": channel, "clock": memory.clock, "duration_s": float(sums[0])}
                    fields |= {"unit": history.unit(scale_db), **history.band_levels(sums, scale_db)}
                    yield Record(time=memory.minute, sensor=sensor, fields=fields)

    def _remember(self, memory: LoudnessMemory, powers: Powers, now: float) -> None:
        since = dict.fromkeys(powers.channels, now - ANNOUNCED_S - BACKGROUND_S)
        for channel, start, _ in memory.passages.values():
            since[channel] = min(since[channel], max(start - BACKGROUND_S, now - LONGEST_S - ANNOUNCED_S))
        for channel, rows in zip(powers.channels, history.history_rows(powers.times, powers.power), strict=True):
            old = memory.histories.get(channel, _NO_HISTORY)
            memory.histories[channel] = np.concatenate([old[old[:, MIDDLE].searchsorted(since[channel]) :], rows])

    def _judge(self, passage: Passage) -> dict[str, Any]:
        rows, floor, end = _NO_HISTORY, 0.0, passage.time + passage.duration_s
        if (memory := self.state.get(passage.sensor)) and passage.channel in memory.histories:
            rows, known = memory.histories[passage.channel], memory.passages.pop(passage.id, None)
            floor = known[2] if known and known[1] == passage.time else history.background(rows, passage.time)
            if passage.state == "open":
                memory.passages[passage.id] = passage.channel, passage.time, floor
        scale_db = self._full_scale_db(passage.sensor, passage.channel)
        start = max(passage.time, end - LONGEST_S)
        found = history.passage_levels(rows, start, end, clock=passage.clock, floor=floor, full_scale_db=scale_db)
        if found["loudest_s"] is not None:
            found["loudest_s"] = round(found["loudest_s"] + start - passage.time, 1)
        return found

    def _full_scale_db(self, name: str, channel: int) -> float | None:
        sensor = find_sensor(self.settings.sensors, name)
        scale_db = sensor.full_scale(channel, _ANY_HZ) if sensor else None
        if sensor is None or scale_db is None:
            return None
        return 0.0 if sensor.calibration else float(scale_db[0])  # `levels` has applied a curve already
