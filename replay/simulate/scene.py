"""A whole recording: sea, vessels and the recorder's faults, with the truth beside it."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import soundfile

from wakeline.formats.rates import HIGHEST_RATE_HZ, LOWEST_RATE_HZ
from wakeline.pipeline.errors import InputError
from wakeline.pipeline.progress import Progress, quiet
from wakeline.replay.simulate import noise, sea
from wakeline.replay.simulate.vessels import Vessel, random_vessel, vessel_sound

# The calm sea's amplitude, as a share of full scale: room above it for whales, and 16-bit rounding far below it.
GAIN = 0.004
LOSSLESS = {".wav": "WAV", ".flac": "FLAC"}
LOSSY = {".mp3": "libmp3lame", ".mp4": "aac", ".ts": "aac"}
MOST_CHANNELS = {".wav": 1024, ".flac": 8}
WAV_BYTES = 2**32 - 2**16  # past this a WAV file must be RF64


@dataclass(frozen=True, kw_only=True)
class Scene:
    """One hydrophone's sound. The same scene always gives the same samples."""

    duration_s: float
    rate_hz: int = 32_000
    vessels: Sequence[Vessel] = ()
    sounds: Sequence[str] = ()
    """Names from `sea.SOUNDS`, heard over the calm sea."""
    sources: Sequence[Callable[[np.random.Generator, int], noise.Sound]] = ()
    """Further sounds, each made from a random generator and the rate."""
    gain_db: float = 0.0
    """The recorder's gain. It clips from about 35 dB."""
    seed: int = 0

    def __post_init__(self) -> None:
        if not LOWEST_RATE_HZ <= self.rate_hz <= HIGHEST_RATE_HZ:
            raise InputError(f"the rate must be from {LOWEST_RATE_HZ} to {HIGHEST_RATE_HZ} Hz, not {self.rate_hz}")
        if not 0 < self.duration_s < np.inf:
            raise InputError(f"the duration must be above 0 s, not {self.duration_s}")
        if unknown := set(self.sounds) - set(sea.SOUNDS):
            raise InputError(f"there is no sound {min(unknown)!r}: choose from {', '.join(sea.SOUNDS)}")

    @property
    def channels(self) -> int:
        return 1

    def blocks(self) -> Iterator[noise.Block]:
        """The samples, a few seconds at a time, with full scale at 1."""
        left, mixed = round(self.duration_s * self.rate_hz), self._mixed()
        while left:
            block = next(mixed)[:left]
            left -= len(block)
            yield np.clip(block * np.float32(GAIN * noise.from_db(self.gain_db)), -1, 1)

    def _mixed(self) -> noise.Sound:
        rngs = iter(
            np.random.default_rng(self.seed).spawn(1 + len(self.sounds) + len(self.vessels) + len(self.sources))
        )
        parts = [sea.calm(next(rngs), self.rate_hz)]
        parts += [sea.SOUNDS[name](next(rngs), self.rate_hz) for name in self.sounds]
        parts += [vessel_sound(vessel, next(rngs), self.rate_hz) for vessel in self.vessels]
        parts += [source(next(rngs), self.rate_hz) for source in self.sources]
        return (sum(blocks[1:], blocks[0]) for blocks in zip(*parts, strict=True))

    def samples(self) -> noise.Block:
        """The whole recording as one array."""
        return np.concatenate(list(self.blocks()))

    def truth(self) -> list[dict[str, Any]]:
        """One record a vessel."""
        return [
            {
                "type": "truth",
                "offset_s": round(vessel.start_s, 3),
                "duration_s": round(min(vessel.duration_s, self.duration_s - vessel.start_s), 3),
                "shaft_hz": round(vessel.propeller.shaft_hz, 4),
                "blades": vessel.propeller.blades,
                "snr_db": round(vessel.snr_db, 1),
            }
            for vessel in self.vessels
        ]

    def write(self, path: Path, progress: Progress = quiet) -> None:
        """Save the sound in the format that the suffix names. MP3, MP4 and MPEG-TS pass through a lossy codec."""
        suffix = path.suffix.lower()
        if suffix not in LOSSLESS | LOSSY:
            raise InputError(f"{path}: the name must end in one of {', '.join(LOSSLESS | LOSSY)}")

        if self.channels > MOST_CHANNELS.get(suffix, 1):
            raise InputError(f"{path}: this format is not for {self.channels} channels; use a WAV file")

        def reported() -> Iterator[noise.Block]:
            done_s = 0.0
            for block in self.blocks():
                progress(done_s, self.duration_s)
                yield block
                done_s += len(block) / self.rate_hz

        if suffix in LOSSY:
            _encode(path, LOSSY[suffix], self.rate_hz, reported())
            return
        large = suffix == ".wav" and 2 * self.channels * self.duration_s * self.rate_hz > WAV_BYTES
        form = "RF64" if large else LOSSLESS[suffix]
        with (
            path.open("w+b") as file,
            soundfile.SoundFile(
                file.fileno(), "w", self.rate_hz, self.channels, "PCM_16", format=form, closefd=False
            ) as out,
        ):
            for block in reported():
                out.write(block)

    def write_truth(self, path: Path) -> None:
        """Save the truth as JSON lines."""
        path.write_text("".join(json.dumps(record) + "\n" for record in self.truth()))


def traffic(
    rng: np.random.Generator,
    duration_s: float,
    count: int,
    *,
    shaft_hz: float | None,
    blades: int | None,
    **given: float,
) -> list[Vessel]:
    """`count` random vessels, one after another, each in the middle of its share of the time."""
    share_s = duration_s / max(count, 1)
    # Quiet enough on both sides that one passage is over before the next begins.
    length_s = share_s if share_s <= 120 else min(0.6 * share_s, 900)
    return [
        random_vessel(
            rng,
            shaft_hz=shaft_hz,
            blades=blades,
            start_s=(i + 0.5) * share_s - length_s / 2,
            duration_s=length_s,
            **given,
        )
        for i in range(count)
    ]


def _encode(path: Path, codec: str, rate_hz: int, blocks: Iterable[noise.Block]) -> None:
    import av

    if rate_hz not in (av.Codec(codec, "w").audio_rates or [rate_hz]):
        raise InputError(f"{path}: this format cannot hold {rate_hz} Hz; use 48000, or a WAV or FLAC file")
    with path.open("wb") as file, av.open(file, "w") as container:
        stream = container.add_stream(codec, rate_hz, layout="mono")
        assert isinstance(stream, av.AudioStream)
        for block in blocks:
            frame = av.AudioFrame.from_ndarray(block[None], "fltp", "mono")
            frame.sample_rate = rate_hz
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
