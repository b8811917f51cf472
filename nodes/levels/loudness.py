"""The `loudness` node, which sums the seconds of `levels` into minutes and passages."""

import math
from collections.abc import Iterator
from dataclasses import field, replace
from typing import Any

import numpy as np
from pydantic import Field

from wakeline.formats.sensors import Sensor, find_sensor
from wakeline.nodes.levels import history
from wakeline.nodes.levels.history import BACKGROUND_S, MIDDLE, MINUTE_S, POWER, Rows
from wakeline.nodes.messages.acoustic import ENVELOPE_S, Passage
from wakeline.nodes.messages.levels import BANDS, Powers
from wakeline.pipeline.errors import InputError
from wakeline.pipeline.messages import Data, Gap, Message, Record
from wakeline.pipeline.node import Node, Settings

# A passage may be announced this long after it began, and still find its background.
ANNOUNCED_S = 900
# A passage that lasts longer, such as a dredger's, gets the levels of this much of its end.
LONGEST_S = 12 * 3600
_ANY_HZ = np.array([1000.0])
_NO_HISTORY = np.empty((0, POWER + len(BANDS)))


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
        if powers.uncalibrated and (sensor := find_sensor(self.settings.sensors, powers.sensor)) and sensor.calibration:
            raise InputError(f"{powers.sensor} has a calibration curve, so `levels` needs the same `sensors`")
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
