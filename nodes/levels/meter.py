"""Mean square pressure in each second: broadband, and in the 63 and 125 Hz decidecade bands.

One pass over the samples gives their variance, and a copy decimated to about 600 Hz. The bands come from that copy's
spectra, in windows of a second that overlap by half and whose squares sum to one, so every moment counts the same.
"""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wakeline.nodes.messages.acoustic import LEAST_SOUND, sample_scale
from wakeline.numerics.jit import Floats, inner, kernel, read_only, sample_kernel
from wakeline.numerics.lanes import LANES, Lanes, load, load_some, spread, total

# Base-ten bands 18 and 21, which the EU's Marine Strategy Framework Directive names for shipping noise.
CENTRES_HZ = (10**1.8, 10**2.1)
HALF_BAND = 10**0.05
# The filter is a Kaiser window, four decimated samples long. At this rate and shape all that could alias into a band
# lies in its sidelobes, 60 dB down. Its droop within the bands is known, and is divided out.
LEAST_RATE_HZ, PHASES, KAISER_BETA = 600, 4, 8.5
# The first columns of the memory.
ORIGIN, TOTAL, SQUARE, SUMS = range(4)


def power_window(length: int) -> Floats:
    """Vorbis's: at half overlap its squares add to one, and over a second a tone 6 Hz outside a band is 50 dB down."""
    return np.asarray(np.sin(np.pi / 2 * np.sin(np.pi * (np.arange(length) + 0.5) / length) ** 2), np.float32)


def band_shares(hz: NDArray[Any]) -> NDArray[np.float64]:
    """(bins, 2): how much of each 1 Hz bin lies in each band."""
    centres, hz = np.array(CENTRES_HZ), hz[:, None]
    return np.asarray(np.minimum(hz + 0.5, centres * HALF_BAND) - np.maximum(hz - 0.5, centres / HALF_BAND)).clip(0)


def without_holes(sound: Floats, first: int, rate_hz: int) -> Floats:
    """(channels, frames) from sample `first` to the end of a second, with lost packets made up for.

    In a second that is mostly sound, each NaN becomes the mean, and the rest is raised to keep the second's power.
    """
    if not np.isnan(sound.max()):
        return sound
    mended, edges = sound.copy(), range(-first % rate_hz or rate_hz, sound.shape[1], rate_hz)
    for channel in mended:
        for second in np.split(channel, edges):
            lost = np.isnan(second)
            if LEAST_SOUND <= (share := 1 - lost.mean()) < 1:
                mean = second[~lost].mean()
                with np.errstate(all="ignore"):
                    second[:] = np.where(lost, mean, mean + (second - mean) / np.sqrt(share))
    return read_only(mended)


class Meter:
    """The filters for one sample rate."""

    def __init__(self, rate_hz: int) -> None:
        step = next(step for step in range(rate_hz // LEAST_RATE_HZ, 0, -1) if rate_hz % step == 0)
        self.rate_hz, self.step, self.rows = rate_hz, step, rate_hz // step
        taps = np.kaiser(PHASES * step + 1, KAISER_BETA)
        taps = (taps[1:] + taps[:-1]) / (taps[1:] + taps[:-1]).sum()
        self._taps = np.pad(taps.reshape(PHASES, step).astype(np.float32), [(0, 0), (0, -step % LANES)])
        self._gains = self._taps.sum(1, dtype=float)
        self._window = power_window(self.rows)
        hz = np.arange(int(CENTRES_HZ[-1] * HALF_BAND) + 2)[:, None]
        droop = np.cos(2 * np.pi * hz / rate_hz * (np.arange(len(taps)) - (len(taps) - 1) / 2)) @ taps
        self._weights = (2 * band_shares(hz[:, 0]).T / droop**2 / np.sum(self._window**2)).copy()

    def new_memory(self, channels: int) -> NDArray[np.float64]:
        """What `measure` carries along a stream, for each channel: the sums of this second, and the decimated sound."""
        return np.full((channels, SUMS + self.rows // 2 + self.rows + PHASES - 1), np.nan)

    def measure(self, sound: NDArray[Any], first: int, memory: NDArray[np.float64]) -> Floats:
        """(channels, seconds, 3) for the seconds that these samples complete, with full scale at 1. Updates `memory`.

        `sound` is (channels, frames) from sample `first` of a stream; `first` and the frames are multiples of `step`.
        A second that is silent or not finite gives NaN.
        """
        at, channels = first % self.rate_hz // self.step, len(sound)
        seconds = (at + sound.shape[1] // self.step) // self.rows
        power = np.empty((channels, seconds, 3), np.float32)
        frames = np.empty((channels, seconds, 2, self.rows), np.float32)
        _measure(
            sound, sample_scale(sound), at, self.step, self._taps, self._gains, self._window, memory, power, frames
        )
        if seconds:
            with np.errstate(all="ignore"):
                spectra = np.asarray(np.fft.rfft(frames, norm="ortho"), np.complex64)
            _add_bands(spectra, self._weights, power)
        return power


meter_for = lru_cache(maxsize=8)(Meter)


@sample_kernel
def _measure(
    sound: NDArray[Any],
    scale: float,
    at: int,
    step: int,
    taps: Floats,
    gains: NDArray[np.float64],
    window: Floats,
    memory: NDArray[np.float64],
    power: Floats,
    frames: Floats,
) -> None:
    """Fill in each second's variance, and its two windows: the one that straddles its start, and its own."""
    rows = len(window)
    for channel in range(len(sound)):
        samples, kept, row, second = sound[channel], memory[channel], at, 0
        low = kept[SUMS + rows // 2 :]
        for start in range(0, len(samples), step):
            if row == 0:
                # Single precision would lose quiet sound beside DC, so sums are taken about the second's first sample.
                kept[ORIGIN], kept[TOTAL], kept[SQUARE] = np.float32(samples[start]) * scale, 0, 0
            origin = kept[ORIGIN]
            zero, i = spread(0), 0
            sums, shift = (zero, zero, zero, zero, zero, zero), origin * (1 / scale)
            while i + LANES <= step:
                sums, i = _added(sums, load(samples, start + i) - shift, taps, i), i + LANES
            if i < step:
                sums = _added(sums, load_some(samples, start + i, step - i, shift) - shift, taps, i)
            summed, square, y0, y1, y2, y3 = sums
            kept[TOTAL] += total(summed) * scale
            kept[SQUARE] += total(square) * (scale * scale)
            low[row] += total(y3) * scale + origin * gains[3]
            low[row + 1] += total(y2) * scale + origin * gains[2]
            low[row + 2] += total(y1) * scale + origin * gains[1]
            low[row + 3] = total(y0) * scale + origin * gains[0]
            row += 1
            if row == rows:
                power[channel, second, 0] = _close_second(kept, step, window, frames[channel, second])
                row, second = 0, second + 1


@kernel
def _add_bands(spectra: NDArray[np.complex64], weights: NDArray[np.float64], power: Floats) -> None:
    """Fill in each second's bands, from the mean of its two windows, or its own where the one before it is damaged."""
    for channel in range(len(power)):
        for second in range(power.shape[1]):
            found, sound = power[channel, second], True
            for band in range(len(CENTRES_HZ)):
                early = _band_power(spectra[channel, second, 0], weights[band])
                own = _band_power(spectra[channel, second, 1], weights[band])
                found[1 + band] = (early + own) / 2 if early < np.inf else own
                sound &= found[1 + band] < np.inf
            if not (sound and 0 < found[0] < np.inf):
                found[0] = found[1] = found[2] = np.nan


@inner
def _band_power(spectrum: NDArray[np.complex64], weights: NDArray[np.float64]) -> float:
    power = 0.0
    for i in range(len(weights)):
        power += weights[i] * (spectrum[i].real * spectrum[i].real + spectrum[i].imag * spectrum[i].imag)
    return power


@inner
def _added(sums: tuple[Lanes, ...], x: Lanes, taps: Floats, i: int) -> tuple[Lanes, ...]:
    """The sums of the samples, of their squares and of each phase of the filter, with `x` from place `i` of a step."""
    (summed, square, y0, y1, y2, y3), width = sums, taps.shape[1]
    y0, y1 = y0 + x * load(taps, i), y1 + x * load(taps, width + i)
    y2, y3 = y2 + x * load(taps, 2 * width + i), y3 + x * load(taps, 3 * width + i)
    return summed + x, square + x * x, y0, y1, y2, y3


@inner
def _close_second(memory: NDArray[np.float64], step: int, window: Floats, frames: NDArray[Any]) -> float:
    rows = len(window)
    low, own = memory[SUMS:], memory[SUMS + rows // 2 :]
    mean = memory[TOTAL] / (rows * step)
    variance: float = memory[SQUARE] / (rows * step) - mean * mean
    mean += memory[ORIGIN]
    for i in range(PHASES - 1):
        if not np.isfinite(own[i]):  # the stream begins here, or begins again
            own[i] = mean
    for i in range(rows):
        frames[0, i] = (low[i] - mean) * window[i]
        frames[1, i] = (own[i] - mean) * window[i]
    for i in range(len(low) - rows):
        low[i] = low[rows + i]
    return variance
