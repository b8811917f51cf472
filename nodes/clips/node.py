"""The node that keeps a clip and a waterfall for each passage."""

import io
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import field, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from wakeline.formats.arrays import Array
from wakeline.formats.audio import read_channel, read_samples
from wakeline.formats.sensors import Sensor, find_sensor
from wakeline.nodes.clips.shelf import Shelf, file_name
from wakeline.nodes.messages.acoustic import ENVELOPE_S, Audio, Passage
from wakeline.pipeline.errors import InputError
from wakeline.pipeline.messages import Data, Message
from wakeline.pipeline.node import Node, Settings

# A passage is announced up to two envelopes after the sound that shows it.
ANNOUNCEMENT_S = 2 * ENVELOPE_S
# A shorter past is not worth its place in every checkpoint.
LEAST_PAST_S = 3.0
# A clip is taken again when the comb stands out this much more than it did.
CLEARER = 1.25
# A clip fills just as the next results are due. It is written this much later, so that they do not wait for the disk.
LULL_S = 1.0
SUBTYPES = {"int16": "PCM_16", "int32": "PCM_24", "float32": "FLOAT"}


class ClipsSettings(Settings):
    folder: Path
    """Where the files go: `clips` in the result store's folder."""
    clip_s: float = Field(10, gt=0, le=600)
    """The length of a clip."""
    disk_mb: float = Field(2000, gt=0)
    """The most that the files may take. The oldest are removed."""
    memory_mb: float = Field(32, gt=0)
    """The most sound to hold: half for the last few seconds of every channel, and half for clips being taken."""
    sensors: dict[str, Sensor] = Field(default_factory=dict)
    """Each array's geometry, by its name, or under `*` for all. With it, a clip is steered at its vessel."""


class ClipTake(Data):
    """A clip that is being filled from one column of a sensor's blocks or, to be steered, from them all."""

    sensor: str
    column: int | None
    rate_hz: int
    samples: NDArray[Any]
    frames: int = 0
    passed: int = 0
    """The frames that have come since it was full."""
    channels: tuple[int, ...] = ()
    bearing_deg: float = 0.0

    def add(self, samples: NDArray[Any]) -> None:
        part = samples[: len(self.samples) - self.frames, slice(None) if self.column is None else self.column]
        self.samples[self.frames : self.frames + len(part)] = _as_type(part, self.samples.dtype)
        self.frames += len(part)
        self.passed += len(samples) - len(part)


class ClipsState(Data):
    past: dict[str, list[Audio]] = field(default_factory=dict)
    """The latest blocks of each sensor's stream: at least one, which may have had its samples taken out."""
    takes: dict[str, ClipTake] = field(default_factory=dict)
    scores: dict[str, float] = field(default_factory=dict)
    """For each open passage, its score when its last take began."""
    written: dict[str, int] = field(default_factory=dict)
    """For each open passage, the length of its clip on disk."""


class Clips(Node):
    """Keeps the sound from when a passage was clearest, and its waterfall, and names the files in its record.

    With few channels a clip is cut from the last seconds, which are held. With many, those would not fit, and it
    is taken from the sound that follows, for as many passages at a time as memory allows. With no audio
    input, it is cut from the passage's file.
    """

    accepts = (Audio, Passage)
    emits = (Passage,)
    in_order = True
    settings: ClipsSettings
    state: ClipsState

    def __init__(self, settings: ClipsSettings) -> None:
        super().__init__(settings)
        self.state = ClipsState()
        self._shelf = Shelf(settings.folder, settings.disk_mb * 1e6)
        self._half_bytes = settings.memory_mb * 1e6 / 2

    @classmethod
    def memory_s(cls, settings: ClipsSettings) -> float:
        return 0.0  # it holds no result back, and what it needs of the past lies within the passage

    def step(self, message: Audio | Passage) -> Iterable[Message]:
        if isinstance(message, Passage):
            return [self._passage(message)]
        for passage_id, take in list(self.state.takes.items()):
            if take.sensor == message.sensor:
                if message.first:
                    take.add(message.samples)
                if not message.first or take.passed >= LULL_S * take.rate_hz:
                    self._write(passage_id)
        self._remember(message)
        return ()

    def _past_s(self, audio: Audio) -> float:
        bytes_a_second = audio.samples.itemsize * len(audio.channels) * audio.rate_hz
        fits_s = self._half_bytes / len(self.state.past) / bytes_a_second
        return min(fits_s, self.settings.clip_s + ANNOUNCEMENT_S) if fits_s >= LEAST_PAST_S else 0.0

    def _remember(self, audio: Audio) -> None:
        past = self.state.past.setdefault(audio.sensor, [])
        if not (past_s := self._past_s(audio)):
            past[:] = [replace(audio, time=_end(audio), samples=audio.samples[:0].copy())]
            return
        if not audio.first:
            past.clear()
        past.append(audio)
        while _end(past[0]) <= _end(audio) - past_s:
            del past[0]

    def _passage(self, passage: Passage) -> Passage:
        state, folder = self.state, self.settings.folder.name
        ended = passage.state == "ended"
        if passage.id not in state.scores or (not ended and passage.score > CLEARER * state.scores[passage.id]):
            self._take(passage)
        if ended and passage.file and passage.sensor not in state.past:
            self._cut(passage, passage.file)
        if ended and passage.id in state.takes:
            self._write(passage.id)
        findings = {"clip": f"{folder}/{file_name(passage.id, '.wav')}" if passage.id in state.written else None}
        if ended:
            state.scores.pop(passage.id, None)
            state.written.pop(passage.id, None)
        findings["waterfall"] = f"{folder}/{file_name(passage.id, '.png')}" if ended and self._draw(passage) else None
        return replace(passage, findings=passage.findings | findings)

    def _take(self, passage: Passage) -> None:
        state, past = self.state, self.state.past.get(passage.sensor)
        if not past or passage.channel not in past[-1].channels or passage.id in state.takes:
            return
        latest, end = past[-1], passage.time + passage.duration_s
        start = max(passage.time, end - self.settings.clip_s, _end(latest) - self._past_s(latest), past[0].time)
        ended = passage.state == "ended"
        frames = round((min(end, _end(latest)) - start if ended else self.settings.clip_s) * latest.rate_hz)
        held = sum(take.samples.nbytes for take in state.takes.values())
        bearing_deg = self._bearing_deg(passage, start + self.settings.clip_s / 2 - passage.time)
        shape = (frames,) if bearing_deg is None else (frames, len(latest.channels))
        if frames <= 0 or (held and not ended and held + np.prod(shape) * latest.samples.itemsize > self._half_bytes):
            return
        take = state.takes[passage.id] = ClipTake(
            sensor=passage.sensor,
            column=latest.channels.index(passage.channel) if bearing_deg is None else None,
            rate_hz=latest.rate_hz,
            samples=np.zeros(shape, latest.samples.dtype),
            channels=tuple(latest.channels),
            bearing_deg=bearing_deg or 0.0,
        )
        state.scores[passage.id] = passage.score
        for audio in past:
            take.add(audio.samples[0 if take.frames else max(round((start - audio.time) * audio.rate_hz), 0) :])
        if take.frames == frames:
            self._write(passage.id)

    def _cut(self, passage: Passage, file: str) -> None:
        """A take from the middle of the passage, or from as near to that as its first file goes.

        A vessel with no propeller beat is plain only when it is near, so its take is from its closest approach.
        """
        with suppress(InputError):  # The file has gone since it was read, and the passage has no clip.
            header, _ = read_channel(file, passage.channel)
            begin = round(passage.offset_s * header.rate_hz)
            closest_s = None if "propeller" in passage.cues else passage.closest_s
            middle_s = passage.duration_s / 2 if closest_s is None else closest_s
            until_s = min(middle_s + self.settings.clip_s / 2, passage.duration_s)
            stop = min(begin + round(until_s * header.rate_hz), header.frames)
            first = max(begin, stop - round(self.settings.clip_s * header.rate_hz))
            if first >= stop:
                return
            bearing_deg = self._bearing_deg(passage, ((first + stop) / 2 - begin) / header.rate_hz)
            sensor = find_sensor(self.settings.sensors, passage.sensor) or Sensor()
            hydrophones = sensor.channels or tuple(range(len(sensor.elements_m or ())))
            channels = (passage.channel,) if bearing_deg is None else hydrophones
            columns = [_read(file, channel, first, stop) for channel in channels]
            frames = min(map(len, columns))
            samples = np.column_stack([_as_type(column[:frames], columns[0].dtype) for column in columns])
            self.state.takes[passage.id] = ClipTake(
                sensor=passage.sensor,
                column=0 if bearing_deg is None else None,
                rate_hz=header.rate_hz,
                samples=samples,
                frames=frames,
                channels=channels,
                bearing_deg=bearing_deg or 0.0,
            )

    def _bearing_deg(self, passage: Passage, offset_s: float) -> float | None:
        """Where to steer, so long after the passage's start. None where there is no array or no bearing."""
        sensor, points = find_sensor(self.settings.sensors, passage.sensor), passage.findings.get("bearings")
        if not (sensor and sensor.elements_m and points):
            return None
        return float(min(points, key=lambda point: abs(point["offset_s"] - offset_s))["bearing_deg"])

    def _write(self, passage_id: str) -> None:
        """End a take. One that was cut short does not replace a longer clip."""
        import soundfile

        take = self.state.takes.pop(passage_id)
        if take.frames >= self.state.written.get(passage_id, 1):
            wav = io.BytesIO()
            samples = take.samples[: take.frames]
            if take.column is None and (sensor := find_sensor(self.settings.sensors, take.sensor)):
                sound = _as_type(samples, np.dtype(np.float32))
                samples = Array.of(sensor, take.channels).steered(sound, take.rate_hz, take.bearing_deg)
            soundfile.write(wav, samples, take.rate_hz, SUBTYPES[samples.dtype.name], format="WAV")
            if self._shelf.put(file_name(passage_id, ".wav"), wav.getvalue()):
                self.state.written[passage_id] = take.frames

    def _draw(self, passage: Passage) -> bool:
        if passage.waterfall is None or not (passage.waterfall.size and passage.waterfall_hz and passage.duration_s):
            return False
        from wakeline.nodes.clips.picture import waterfall_png

        png = waterfall_png(passage.waterfall, passage.waterfall_hz, passage.duration_s)
        return self._shelf.put(file_name(passage.id, ".png"), png)


def _read(file: str, channel: int, first: int, stop: int) -> NDArray[Any]:
    header, column = read_channel(file, channel)
    parts = [block[:, column].copy() for block in read_samples(header, first, min(stop, header.frames))]
    return np.concatenate([_as_type(part, parts[0].dtype) for part in parts])


def _as_type(samples: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    """At the same level, and with silence for a damaged stretch. The type can change from one block to the next."""
    if samples.dtype.kind == "f":
        samples = np.nan_to_num(samples, posinf=0, neginf=0)
    if samples.dtype == dtype:
        return samples
    old, new = (np.iinfo(kind).max if kind.kind == "i" else 1 for kind in (samples.dtype, dtype))
    return np.asarray(np.clip(samples.astype(np.float64) / old, -1, 1) * new, dtype)


def _end(audio: Audio) -> float:
    return audio.time + len(audio.samples) / audio.rate_hz
