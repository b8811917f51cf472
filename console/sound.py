"""A passage's clip, made fit to listen to."""

import io
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from wakeline.nodes.store import Fields
from wakeline.pipeline.errors import InputError

LONGEST_S = 120
# Every browser plays this rate, and no ear hears what it leaves out.
HIGHEST_RATE_HZ = 96_000
# Of full scale: loud enough to hear, with 20 dB of room for clicks.
LOUDNESS = 0.1


def clip_path(folder: Path, passage: Fields) -> Path | None:
    """The passage's clip, where that is a sound file within the store's own `clips`. A store may be a stranger's."""
    name = passage.get("clip")
    if not isinstance(name, str) or Path(name).parent != Path("clips") or not name.endswith((".wav", ".flac")):
        return None
    path = folder / name
    try:
        return path if path.is_file() and path.resolve().parent == folder.resolve() / "clips" else None
    except OSError:
        return None


def read_clip(path: Path) -> tuple[NDArray[np.float32], int]:
    """A clip's samples (frames,), up to `LONGEST_S` of them, and their rate."""
    import soundfile

    try:
        with path.open("rb") as file, soundfile.SoundFile(file) as clip:
            samples = clip.read(LONGEST_S * clip.samplerate, "float32", always_2d=True)[:, 0]
            return np.nan_to_num(samples, posinf=0, neginf=0), clip.samplerate
    except (OSError, soundfile.SoundFileError) as error:
        raise InputError(f"clips/{path.name}: this clip cannot be read") from error


def audible(path: Path) -> bytes:
    """A clip as 16-bit WAV at an even loudness. As recorded, the sea is often 60 dB below full scale."""
    import soundfile

    samples, rate_hz = read_clip(path)
    if len(samples):
        samples = samples - samples.mean()
        if (factor := -(-rate_hz // HIGHEST_RATE_HZ)) > 1:
            from scipy.signal import resample_poly

            samples, rate_hz = resample_poly(samples, 1, factor), round(rate_hz / factor)
        samples = np.clip(samples * LOUDNESS / (samples.std() or 1), -1, 1)
    wav = io.BytesIO()
    soundfile.write(wav, samples, rate_hz, "PCM_16", format="WAV")
    return wav.getvalue()
