"""The radar source, and the node that classifies its frames."""

import time
from collections.abc import Iterator
from dataclasses import field, replace
from pathlib import Path
from typing import Annotated, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, FilePath, model_validator

from wakeline.formats.receiving import Break, Note
from wakeline.formats.sockets import zeromq_endpoint
from wakeline.formats.times import time_zone
from wakeline.formats.validators import ZoneName
from wakeline.nodes.hrrp import pushed
from wakeline.nodes.hrrp.aspect import CourseLeg, aspects_from_courses
from wakeline.nodes.hrrp.files import read_frames
from wakeline.nodes.hrrp.frames import FrameSet
from wakeline.nodes.hrrp.model import ProfileModel
from wakeline.nodes.hrrp.profiles import Form
from wakeline.nodes.hrrp.tracks import Gathered
from wakeline.nodes.messages.evidence import Evidence
from wakeline.nodes.messages.radar import Frames, RangeProfile
from wakeline.pipeline.errors import InputError
from wakeline.pipeline.messages import CLOCKLESS_S, Data, Gap, Message, Notice, Watermark
from wakeline.pipeline.node import Node, Settings, Source

# A block from a file holds this many frames at most, and spans this long at most, so that a replay keeps pace.
BLOCK_FRAMES = 512
BLOCK_S = 5.0
# While a live radar is silent, its event time runs on, this far behind, in case frames are on their way.
LATENCY_S = 2.0
# A track that is silent for this long is forgotten, since radars use their track numbers again.
TRACK_GAP_S = 120.0
# Watchers are sent a track's profile once in this long.
SHOW_S = 1.0


class RadarSettings(Settings):
    path: FilePath | None = None
    """A `.npz`, `.npy`, `.mat` or CSV file of frames."""
    address: str | None = None
    """Instead of a file, the PUSH socket of a radar: `zmq+pull://HOST:PORT`."""
    sensor: str = "radar"
    """The sensor's name."""
    form: Form = "profile"
    """`profile` for magnitudes or complex profiles, `db` for decibels, `stepped` for stepped-frequency returns."""
    bin_m: float | None = Field(None, gt=0)
    """The size of a range bin, where the frames do not state it."""
    position: tuple[Annotated[float, Field(ge=-90, le=90)], Annotated[float, Field(ge=-180, le=180)]] | None = None
    """The radar's latitude and longitude. With it, a track's positions give its course, and so its aspect."""
    frame_s: float = Field(0.1, gt=0)
    """The time between frames, in a file that gives no times."""
    timezone: ZoneName | None = None
    """The zone of dates in a CSV file that name none. The default is UTC."""

    @model_validator(mode="after")
    def _one_origin(self) -> Self:
        if (self.path is None) == (self.address is None):
            raise ValueError("give either a path or an address")
        if self.address is not None:
            if not self.address.startswith("zmq+pull://"):
                raise ValueError("the address is zmq+pull://HOST:PORT")
            zeromq_endpoint(self.address)
        return self


class RadarState(Data):
    sent: int = 0
    time: float | None = None
    ended: bool = False
    legs: dict[str, CourseLeg] = field(default_factory=dict)


class Radar(Source):
    """Range profiles from a file, or as a radar pushes them. A frame with no track id is a track by itself."""

    emits = (Frames, Gap, Notice, Watermark)
    settings: RadarSettings
    state: RadarState

    def __init__(self, settings: RadarSettings) -> None:
        super().__init__(settings)
        self.state = RadarState()

    @property
    def repeats(self) -> bool:
        return self.settings.path is not None

    def read(self) -> Iterator[Message]:
        if self.settings.path:
            return self._read_file(self.settings.path)
        return self._read_socket(str(self.settings.address))

    def _read_file(self, path: Path) -> Iterator[Message]:
        frames, state = read_frames(path, self.settings.form, time_zone(self.settings.timezone)), self.state
        times = np.asarray(np.arange(len(frames)) * self.settings.frame_s if frames.times is None else frames.times)
        frames = replace(frames, times=times, tracks=frames.groups.astype(str))[np.argsort(times, kind="stable")]
        times = np.sort(times)
        while state.sent < len(frames):
            first = state.sent
            state.sent = min(first + BLOCK_FRAMES, int(np.searchsorted(times, times[first] + BLOCK_S, "right")))
            self.progress = state.sent, len(frames)
            yield self._message(frames[first : state.sent])
        if not state.ended:
            state.ended = True
            yield Gap(time=float(times[-1]), sensor=self.settings.sensor, cause="end")

    def _read_socket(self, address: str) -> Iterator[Message]:
        state, sensor, heard = self.state, self.settings.sensor, time.monotonic()
        if state.time is not None:
            yield Gap(time=state.time, sensor=sensor, cause="restart")
        for event in pushed.events(address, self.settings.form):
            now = time.monotonic()
            if isinstance(event, FrameSet):
                message = self._message(event)
                state.time, heard = float(message.times.max()), now
                yield message
                continue
            at = 0.0 if state.time is None else state.time + max(0, now - heard - LATENCY_S)
            if isinstance(event, Break):
                yield Gap(time=at, sensor=sensor, cause=event.cause)
            elif isinstance(event, Note):
                yield event.notice(at, sensor)
            else:
                yield Watermark(time=at, sensor=sensor)

    def _message(self, frames: FrameSet) -> Frames:
        times, aspects = np.asarray(frames.times), frames.aspects
        if aspects is None and self.settings.position:
            aspects = aspects_from_courses(frames, self.settings.position, self.state.legs)
        return Frames(
            time=float(times[0]),
            sensor=self.settings.sensor,
            profiles=frames.profiles,
            times=times,
            tracks=frames.groups.tolist(),
            positions=frames.positions,
            clock=bool(times[0] >= CLOCKLESS_S),
            aspects=aspects,
            bin_m=frames.bin_m or self.settings.bin_m,
        )


class HrrpSettings(Settings):
    model: FilePath
    """A model from `wakeline hrrp train`."""
    window_s: float = Field(15.0, gt=0)
    """Each track is reported once in this long, on the frames since its last report."""


class RadarTrack(Data):
    """What is remembered of one track."""

    clock: bool
    total: Gathered
    window: Gathered | None = None
    """The frames since the last report, which span `start` to `end`."""
    start: float = 0.0
    end: float = 0.0
    position: tuple[float, float] | None = None


class RadarPicture(Data):
    """What is remembered of one radar."""

    window: float = -1.0
    """The number of the window that is open."""
    tracks: dict[str, RadarTrack] = field(default_factory=dict)
    warned: float = -1.0
    """The number of the last window in which frames were refused."""


class Hrrp(Node):
    """Classifies each frame, and tells fusion what each track's frames say, window by window."""

    accepts = (Frames, Gap, Watermark)
    emits = (Evidence, RangeProfile, Notice)
    settings: HrrpSettings
    state: dict[str, RadarPicture]

    def __init__(self, settings: HrrpSettings) -> None:
        super().__init__(settings)
        self._model = ProfileModel.load(settings.model)
        self.state = {}

    def step(self, message: Frames | Gap | Watermark) -> Iterator[Message]:
        if isinstance(message, Frames):
            yield from self._classify(message, self.state.setdefault(message.sensor, RadarPicture()))
        elif message.sensor in self.state and isinstance(message, Gap):
            yield from self._report(message.sensor, self.state.pop(message.sensor))
        elif (
            message.sensor in self.state and message.time // self.settings.window_s > self.state[message.sensor].window
        ):
            yield from self._advance(message.sensor, message.time)

    def finish(self) -> Iterator[Message]:
        while self.state:
            yield from self._report(*self.state.popitem())

    def _classify(self, frames: Frames, picture: RadarPicture) -> Iterator[Message]:
        sound = np.isfinite(frames.profiles.sum(1))
        profiles, misfit = np.where(sound[:, None], frames.profiles, np.float32(0)), None
        try:
            seen = FrameSet(profiles, aspects=frames.aspects, bin_m=frames.bin_m)
            logits, familiarity, correlation = self._model.read(seen)
        except InputError as error:
            misfit = error.cause
        for at, now in enumerate(frames.times.tolist()):
            if now // self.settings.window_s != picture.window:
                yield from self._advance(frames.sensor, now)
            if not misfit and sound[at]:
                known, independent = int(familiarity[at] >= 0), float(1 - correlation[at])
                frame = Gathered(logits=logits[at], frames=1, known=known, independent=independent)
                yield from self._add(frames, at, frame, picture)
            elif picture.warned != picture.window:
                picture.warned = picture.window
                yield _refusal(frames, at, misfit)

    def _add(self, frames: Frames, at: int, frame: Gathered, picture: RadarPicture) -> Iterator[RangeProfile]:
        name, now = frames.tracks[at], float(frames.times[at])
        track = picture.tracks.get(name)
        due = track is None or now // SHOW_S != track.end // SHOW_S
        if track is None:
            track = picture.tracks[name] = RadarTrack(clock=frames.clock, total=frame)
        else:
            track.total += frame
        if track.window is None:
            track.window, track.start, track.end, track.position = frame, now, now, None
        else:
            track.window, track.start, track.end = track.window + frame, min(track.start, now), max(track.end, now)
        track.position = _position(frames.positions, at) or track.position
        if due:
            label, candidates, _ = self._model.classify(track.total)
            yield RangeProfile(
                time=now,
                sensor=frames.sensor,
                track=name,
                profile=frames.profiles[at],
                label=label,
                candidates=candidates,
                clock=frames.clock,
            )

    def _advance(self, sensor: str, now: float) -> Iterator[Evidence]:
        picture = self.state[sensor]
        yield from self._report(sensor, picture)
        picture.window = now // self.settings.window_s
        opens = picture.window * self.settings.window_s
        picture.tracks = {name: one for name, one in picture.tracks.items() if abs(opens - one.end) < TRACK_GAP_S}

    def _report(self, sensor: str, picture: RadarPicture) -> Iterator[Evidence]:
        for name, track in picture.tracks.items():
            window, track.window = track.window, None
            if window is not None:
                answer = self._model.classify(window)
                yield Evidence(
                    time=track.start,
                    sensor=sensor,
                    kind="hrrp",
                    track=name,
                    label=answer.label,
                    candidates=answer.candidates,
                    duration_s=track.end - track.start,
                    clock=track.clock,
                    position=track.position,
                    details={
                        "frames": window.frames,
                        "unknown": answer.unknown,
                        "track_frames": track.total.frames,
                        "track_label": self._model.classify(track.total).label,
                    },
                )


def _refusal(frames: Frames, at: int, misfit: str | None) -> Notice:
    return Notice(
        time=float(frames.times[at]),
        sensor=frames.sensor,
        level="error" if misfit else "warning",
        place=f"{frames.sensor}, track {frames.tracks[at]}",
        text=f"passed over frames: {misfit}" if misfit else "passed over frames with a missing or infinite value",
    )


def _position(positions: NDArray[np.float64] | None, at: int) -> tuple[float, float] | None:
    if positions is None or np.isnan(positions[at]).any():
        return None
    return float(positions[at, 0]), float(positions[at, 1])
