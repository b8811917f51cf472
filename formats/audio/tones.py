"""The calibration tones with which some recorders, such as SoundTraps, begin a recording."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from wakeline.formats.audio.header import Header
from wakeline.formats.audio.samples import read_first_channel

# They begin within the first second, and last for a few. A tone that goes on for longer is in the water.
LONGEST_TONES_S = 15
_FRAME_S = 0.05
# A frame is a tone where this share of its power lies in one line. A square wave has 0.81 there.
_PURITY = 0.75
# Below this, the rumble of the sea looks like a line in so short a frame.
_LOWEST_HZ = 200
# They are at least this many times as strong as the sound that follows.
_LOUDER = 4


def tones_end(header: Header) -> int:
    """The sample at which a file's opening tones have ended, or 0 where it has none."""
    frame = round(_FRAME_S * header.rate_hz)
    second = round(1 / _FRAME_S)
    if header.decoder == "av" or header.frames < 2 * header.rate_hz:
        return 0
    if not _tonal(_frames(header, frame, second, slice(2, None, 4)), header.rate_hz).any():
        return 0
    frames = _frames(header, frame, (LONGEST_TONES_S + 1) * second, slice(None))
    tonal = np.flatnonzero(_tonal(frames, header.rate_hz))
    # They are the first run of tones with no pause of a second.
    run = np.split(tonal, np.flatnonzero(np.diff(tonal) > second) + 1)[0]
    end = int(run[-1]) + 2
    after = frames[end : end + second]
    if len(run) < second / 4 or len(after) < second / 2 or end > LONGEST_TONES_S * second:
        return 0
    return end * frame if np.median(frames[run].var(axis=1)) > _LOUDER * np.median(after.var(axis=1)) else 0


def _frames(header: Header, frame: int, count: int, chosen: slice) -> NDArray[np.float32]:
    """(frames, frame): those `chosen` of the first channel's first `count`, or of fewer where the file is shorter."""
    stop = min(count, header.frames // frame) * frame
    frames = read_first_channel(header, 0, stop).reshape(-1, frame)[chosen]
    return np.where(np.isfinite(frames), frames, 0)


_window = lru_cache(maxsize=8)(np.hanning)


def _tonal(frames: NDArray[np.float32], rate_hz: int) -> NDArray[np.bool_]:
    length = frames.shape[1]
    spectra = np.fft.rfft((frames - frames.mean(axis=1, keepdims=True, dtype=float)) * _window(length))
    power = spectra.real**2 + spectra.imag**2
    peak = power.argmax(axis=1)
    line = np.take_along_axis(power, (peak[:, None] + np.arange(-2, 3)).clip(0, power.shape[1] - 1), axis=1).sum(axis=1)
    tonal: NDArray[np.bool_] = (line > _PURITY * power.sum(axis=1)) & (peak * rate_hz / length >= _LOWEST_HZ)
    return tonal
