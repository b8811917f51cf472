"""Sound, its envelopes, and the vessel passages heard in them."""

from dataclasses import field, replace
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import NDArray

from wakeline.formats.rates import GRID_S
from wakeline.formats.times import iso_utc
from wakeline.pipeline.messages import Data, Message

# A multiple of 50 and 60 Hz, so that mains harmonics can only alias onto each other.
ENVELOPE_RATE_HZ = 600
# One `Envelope` a channel covers this long, on a grid counted from the stream's first sample.
ENVELOPE_S = GRID_S
# The value in `Envelope.modulation` of a band whose power is twice its baseline, were nothing limited.
MODULATION_UNIT = 64
# An envelope with less than this share of sound is not judged.
LEAST_SOUND = 0.7
BLADE_COUNTS = (3, 4, 5, 6, 7)

Cue = Literal["propeller", "tonals", "level"]
CUES: tuple[Cue, ...] = get_args(Cue)


class Audio(Message):
    """A block of a sensor's stream: consecutive samples at one rate, from `first` = 0 until a `Gap` ends it.

    `time` is that of the block's first sample. A block never spans two files.
    """

    samples: NDArray[Any]
    """(frames, channels): int16 or int32 at full scale, or float32 with full scale at 1."""
    rate_hz: int
    first: int
    """The number, within the stream, of the block's first sample."""
    channels: tuple[int, ...]
    """The recorder's number, from 0, for each column."""
    clock: bool = False
    """Whether `time` is UTC."""
    file: str | None = None
    offset_s: float = 0.0
    """Where the block begins in `file` or, with no file, in the stream."""

    def share(self, shard: int, shards: int) -> "Audio | None":
        """The columns of one shard's channels."""
        columns = [i for i, channel in enumerate(self.channels) if channel % shards == shard]
        if len(columns) in (0, len(self.channels)):
            return self if columns else None
        return replace(self, samples=self.samples.take(columns, 1), channels=tuple(self.channels[i] for i in columns))


def sample_scale(samples: NDArray[Any]) -> float:
    """The factor that puts the full scale of `Audio.samples` at 1."""
    return 1.0 if samples.dtype.kind == "f" else 0.5 ** (8 * samples.itemsize - 1)


class Place(Data):
    """Where a moment of a stream lies: on the clock, and in a file."""

    stream_s: float
    """Seconds since the stream's first sample."""
    time: float
    file: str | None
    offset_s: float


class Envelope(Message):
    """`ENVELOPE_S` of one channel's carrier bands, or less where the stream ends."""

    channel: int
    clock: bool
    places: list[Place]
    """Its start, and the start of each further file within it."""
    duration_s: float
    modulation: NDArray[np.int8]
    """(bands, samples at `ENVELOPE_RATE_HZ`): each band's power over its baseline, less one, with outliers limited.

    It has no bands where the sample rate is too low to hold a propeller's noise.
    """
    bursts: NDArray[np.uint8]
    """(2, samples): the root of what the limiter took from the low and the high bands. Mostly zero."""
    baseline: NDArray[np.float32]
    """(bands,): each band's power density between bursts, on a relative scale. Zero where the band is empty."""
    silent_s: float = 0.0
    """How much of it held no sound."""
    invalid_s: float = 0.0
    """How much of it was NaN or infinite."""

    @property
    def sound_s(self) -> float:
        """How much of it can be judged: nothing, where it is riddled with holes."""
        sound_s = self.duration_s - self.silent_s - self.invalid_s
        return sound_s if sound_s >= LEAST_SOUND * self.duration_s else 0.0


class Effort(Message):
    """A stretch of one channel that was really listened to."""

    channel: int
    clock: bool
    duration_s: float


class Spectrum(Message):
    """One row of a channel's DEMON waterfall, for people who watch. `time` is the end of its window."""

    channel: int
    clock: bool
    step_hz: float
    level_db: NDArray[np.float32]
    """(bins,) from 0 Hz: height above the floor."""
    lines_hz: list[float]
    """The spacing of each comb being followed."""


class Candidate(Data):
    """One reading of a propeller."""

    shaft_hz: float
    blades: int
    p: float


class Tone(Data):
    """A narrowband line of the sound itself, as machinery makes."""

    hz: float
    excess_db: float
    """Its height above the noise around it."""


class Picture(Data):
    """Level against time and frequency, for people to look at."""

    levels: NDArray[np.uint8]
    """(rows, columns) in quarters of a dB above the floor. The rows are even steps over what it shows."""
    low_hz: float
    high_hz: float
    logarithmic: bool = False
    """Whether the columns are even steps of log frequency."""


class Heard(Message):
    """A stretch of one channel in which something was heard, and what was measured of it. It begins at `time`."""

    id: str
    channel: int
    clock: bool
    file: str | None
    offset_s: float
    duration_s: float
    cues: tuple[Cue, ...] = ("propeller",)
    """What it was heard by, in the order of `CUES`."""
    score: float = 0.0
    """How far it stands out at its best: −log10 of the chance that noise gives it."""
    closest_s: float | None = None
    """The closest approach, in seconds after `time`, where the sound shows one."""
    tones: list[Tone] = field(default_factory=list)
    """Strongest first."""
    pictures: dict[str, Picture] = field(default_factory=dict)
    """Views of the sound itself, by name: `spectrogram` and `lofar`."""
    line_hz: float | None = None
    """The spacing of the comb seen. Without the `propeller` cue it is None, and so are the arrays below."""
    step_hz: float = 0.0
    """The width of a bin of `spectrum`."""
    spectrum: NDArray[np.float32] | None = None
    """(bins,) from 0 Hz: DEMON power, averaged over the passage with its changes of speed taken out."""
    averages: float = 1.0
    """The number of independent spectra in that average."""
    features: NDArray[np.float32] | None = None
    """(33,): the features of Dai et al., NaN where missing."""
    waterfall: NDArray[np.uint8] | None = None
    """(rows, columns) in quarters of a dB above the floor: even steps over the passage, and 0 to `waterfall_hz`."""
    waterfall_hz: float = 0.0
    looks: NDArray[np.float32] | None = None
    """(looks, measures): what the tracker's classifier saw of the comb, so that it can learn from a review."""

    def _where_and_how(self) -> dict[str, Any]:
        """The fields that every record of something heard has."""
        closest_s = self.closest_s
        return {
            "sensor": self.sensor,
            "channel": self.channel,
            "file": self.file,
            "offset_s": round(self.offset_s, 3),
            "start": iso_utc(self.time) if self.clock else None,
            "end": iso_utc(self.time + self.duration_s) if self.clock else None,
            "duration_s": round(self.duration_s, 3),
            "closest_s": None if closest_s is None else round(closest_s, 1),
            "closest": iso_utc(self.time + closest_s) if self.clock and closest_s is not None else None,
            "cues": list(self.cues),
            "tones": [vars(tone).copy() for tone in self.tones],
            "line_hz": self.line_hz,
        }


class Detection(Heard):
    """What one detector makes of one source of sound. The tracker builds passages from those of all detectors.

    It is sent again under the same `id` as it grows, each time whole, and a last time as `ended` or `rejected`.
    """

    state: Literal["tentative", "confirmed", "ended", "rejected"]
    """A `tentative` one makes no passage, but a passage that it overlaps waits for it. `ended` follows `confirmed`."""
    follows: str | None = None
    """The id of a detection, not yet ended, of the same vessel before its sound changed."""
    p: float | None = None
    """The probability that it is a vessel, where the detector gives one."""
    reason: str | None = None
    """Why it is no vessel, in a few plain words."""
    sent_s: float = 0.0
    """How far into the stream its detector had listened. The tracker takes it in when it has come as far itself."""

    def record(self) -> dict[str, Any]:
        """A rejected candidate as users see it."""
        return {
            "type": "rejected",
            "id": self.id,
            **self._where_and_how(),
            "score": self.score,
            "p": self.p,
            "reason": self.reason,
        }


class Passage(Heard):
    """A vessel heard on one channel. It is sent while `open`, again as it grows, and a last time when `ended`.

    Each stage on its way adds what it knows. Its start may move earlier as more cues join it; its `id` stays.
    """

    state: Literal["open", "ended"]
    stationary: bool = False
    hold_s: float = 0.0
    """Where the sound broke off while the vessel was still held: how long after its end it may be carried on."""
    quiet_s: float = 0.0
    """Once it has ended: for how long the channel was listened to after its end."""
    shaft_hz: float | None = None
    blade_hz: float | None = None
    blades: int | None = None
    candidates: list[Candidate] = field(default_factory=list)
    findings: dict[str, Any] = field(default_factory=dict)
    """Further fields of the record, as plain JSON values: levels, the AIS match, the clip."""

    def record(self) -> dict[str, Any]:
        """The passage as users see it."""
        return {
            "type": "passage",
            "id": self.id,
            "state": self.state,
            **self._where_and_how(),
            "shaft_hz": self.shaft_hz,
            "blade_hz": self.blade_hz,
            "blades": self.blades,
            "candidates": [vars(candidate).copy() for candidate in self.candidates],
            "score": self.score,
            "stationary": self.stationary,
            "bearing_deg": None,
            **self.findings,
        }
