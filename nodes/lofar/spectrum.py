"""Sound in, narrowband spectra out: decimation, the transform, and an average that calls and blasts hardly move.

Each frame is decimated by itself, so a spectrum depends on no sample outside its frame.
"""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wakeline.nodes.messages.acoustic import sample_scale
from wakeline.nodes.messages.narrowband import CODES_A_DB, HIGH_HZ, ROW_S
from wakeline.numerics.jit import Floats, inner, kernel, sample_kernel
from wakeline.numerics.lanes import LANES, evens_and_odds, load, store

FRAMES_A_ROW = 8
# The rate is halved while it stays above this, so that `HIGH_HZ` is well inside the last filter's pass band.
LEAST_RATE_HZ = 5000
# A recorder's own filter spoils the top of its band.
USABLE_SHARE = 0.9
LOWEST_OCTAVE_HZ = 16
# Each bin leaves out this many of its loudest frames in a row.
TRIMMED = 2
# The last halving is an equiripple half-band filter, 30 dB down on whatever would fold below `HIGH_HZ`. These are its
# taps beside the centre that are not zero. The halvings before it are [1, 2, 1]: 23 dB at worst, and 35 below 1 kHz.
_NEAR, _MIDDLE, _FAR = np.float32(0.6154), np.float32(-0.1547), np.float32(0.0512)
_LAST_TAPS = 11
# NumPy's natural logarithm is several times as quick as its decimal one.
_LOG_TO_DB = np.float32(10 / np.log(10))
# So few that their spectra stay in the cache.
_CHANNELS_AT_ONCE = 16
# Far past full scale. Only a broken file gets here, and its squares would overflow.
_WILDEST = 1e12


class Analyser:
    """The frames of one sample rate. A frame is `length` decimated samples, made from `span` of the recording's."""

    def __init__(self, rate_hz: int) -> None:
        self.rate_hz = rate_hz
        self.halvings = max((rate_hz // LEAST_RATE_HZ).bit_length() - 1, 0)
        self.factor = 1 << self.halvings
        # The samples that the filters need beyond `factor` for each output.
        self.reach = _LAST_TAPS * self.factor // 2 - 1 if self.halvings else 0
        self.length = _fast_length((rate_hz * ROW_S // FRAMES_A_ROW - self.reach) // self.factor)
        self.span = self.length * self.factor + self.reach
        self.step_hz = rate_hz / self.factor / self.length
        self.bins = int(min(HIGH_HZ, USABLE_SHARE * rate_hz / 2) / self.step_hz)
        # The sine window: narrower lines than Hann's, which ships' close harmonics need.
        self._window = np.sin(np.pi * (np.arange(self.length) + 0.5) / self.length).astype(np.float32)
        edges = (LOWEST_OCTAVE_HZ / self.step_hz * 2.0 ** np.arange(8)).astype(int)
        self._octaves = np.append(edges[edges < self.bins / np.sqrt(2)], self.bins)

    def start(self, frame: int) -> int:
        """The first sample of a frame, counted through the stream."""
        return frame * self.rate_hz * ROW_S // FRAMES_A_ROW

    def decimate(self, sound: NDArray[Any], first: int, stop: int, into: Floats, at: int) -> int:
        """Write what samples `first` to `stop` of each row give to `into` from column `at`. Returns how many."""
        count = max((stop - first - self.reach) // self.factor, 0)
        if count:
            _decimate(sound, first, stop, sample_scale(sound), self.halvings, into, at, count)
        return count

    def taper(self, decimated: Floats, into: Floats) -> None:
        """Write a frame (channels, `length`) to `into`, less its mean and under the window."""
        _taper(decimated, self._window, into)

    def levels(self, sums: Floats, frames: int) -> tuple[NDArray[np.uint8], float, Floats]:
        """One channel's `gather`ed frames as the codes, the zero and the octaves of a `Narrowband`."""
        codes, octaves_db = np.empty(self.bins, np.uint8), np.empty(len(self._octaves) - 1, np.float32)
        level_db = np.log(sums[TRIMMED] * np.float32(1 / (frames - TRIMMED)) + np.float32(1e-30))
        level_db *= _LOG_TO_DB
        zero_db = float(np.ceil(level_db.max())) - 255 / CODES_A_DB
        _encode(level_db, zero_db, self._octaves, codes, octaves_db)
        return codes, zero_db, octaves_db


analyser_for = lru_cache(maxsize=32)(Analyser)


def gather(frames: Floats, sums: Floats, counts: NDArray[np.int64]) -> None:
    """Add the spectra of tapered `frames` (frames, channels, samples) to a row, but none that is silent or not finite.

    `sums` (channels, 3, bins) holds each bin's greatest power, its second greatest, and the sum of the others.
    `counts` (channels,) holds the frames so far.
    """
    for first in range(0, len(sums), _CHANNELS_AT_ONCE):
        some = slice(first, first + _CHANNELS_AT_ONCE)
        with np.errstate(all="ignore"):
            # With any other norm, NumPy works in double precision.
            spectra = np.asarray(np.fft.rfft(frames[:, some], norm="ortho"), np.complex64, order="C")
        _gather(spectra, sums[some], counts[some])


def _fast_length(most: int) -> int:
    """The greatest multiple of four up to `most` with no prime factor above five."""
    return next(length for length in range(most - most % 4, 0, -4) if 30**20 % length == 0)


@sample_kernel
def _decimate(
    sound: NDArray[Any], first: int, stop: int, scale: float, halvings: int, into: Floats, at: int, count: int
) -> None:
    # Each halving writes over its input. The lanes at the end reach past it, into values that no output depends on.
    work = np.empty((stop - first) // (2 if halvings > 1 else 1) + 6 * LANES, np.float32)
    odds, gain = np.empty(count + 2 * LANES, np.float32), np.float32(scale / 4 ** max(halvings - 1, 0))
    for channel in range(len(sound)):
        samples, out = sound[channel, first:stop], into[channel, at : at + count]
        length = _halve(samples, len(samples), work) if halvings > 1 else _copy(samples, work)
        for _ in range(halvings - 2):
            length = _halve(work, length, work)
        if halvings:
            _halve_sharply(work, count, odds)
        for i in range(count):
            out[i] = work[i] * gain


@inner
def _copy(samples: NDArray[Any], into: Floats) -> int:
    for i in range(len(samples)):
        into[i] = samples[i]
    return len(samples)


@inner
def _halve(samples: NDArray[Any], length: int, into: Floats) -> int:
    """[1, 2, 1] on the first `length` samples. Returns how many come out."""
    count = (length - 1) // 2
    whole = max(length - 2, 0) // (2 * LANES) * LANES
    for i in range(0, whole, LANES):
        (even, odd), (next_even, _) = evens_and_odds(samples, 2 * i), evens_and_odds(samples, 2 * i + 2)
        store(into, i, even + next_even + 2 * odd)
    for i in range(whole, count):
        sides = np.float32(samples[2 * i]) + np.float32(samples[2 * i + 2])
        into[i] = sides + np.float32(2) * np.float32(samples[2 * i + 1])
    return count


@inner
def _halve_sharply(work: Floats, count: int, odds: Floats) -> None:
    for i in range(0, count + _LAST_TAPS // 2, LANES):
        even, odd = evens_and_odds(work, 2 * i)
        store(work, i, even)
        store(odds, i, odd)
    for i in range(0, count, LANES):
        near, middle = load(work, i + 2) + load(work, i + 3), load(work, i + 1) + load(work, i + 4)
        far = load(work, i) + load(work, i + 5)
        store(work, i, load(odds, i + 2) + _NEAR * near + _MIDDLE * middle + _FAR * far)


@kernel
def _taper(decimated: Floats, window: Floats, into: Floats) -> None:
    for channel in range(len(decimated)):
        frame, out = decimated[channel], into[channel]
        # About the first sample, so that single precision keeps quiet sound beside DC, and a constant gives zeros.
        first, total = frame[0], np.float32(0)
        for i in range(len(frame)):
            total += frame[i] - first
        mean = first + total / np.float32(len(frame))
        for i in range(len(frame)):
            out[i] = (frame[i] - mean) * window[i]


@kernel
def _gather(spectra: NDArray[np.complex64], sums: Floats, counts: NDArray[np.int64]) -> None:
    for frame in spectra:
        for channel in range(len(frame)):
            spectrum, first, second, rest = frame[channel], sums[channel, 0], sums[channel, 1], sums[channel, 2]
            # Any bin tells of silence or of a NaN, since each is made of all the samples.
            if not 0 < abs(spectrum[1].real) + abs(spectrum[1].imag) + abs(spectrum[2].real) < _WILDEST:
                continue
            counts[channel] += 1
            for i in range(len(rest)):
                power = spectrum[i].real * spectrum[i].real + spectrum[i].imag * spectrum[i].imag
                lesser, first[i] = min(power, first[i]), max(power, first[i])
                rest[i] += min(lesser, second[i])
                second[i] = max(lesser, second[i])


@kernel
def _encode(
    level_db: Floats, zero_db: float, edges: NDArray[np.int64], codes: NDArray[np.uint8], octaves_db: Floats
) -> None:
    for i in range(len(codes)):
        codes[i] = max((level_db[i] - np.float32(zero_db)) * np.float32(CODES_A_DB) + np.float32(0.5), np.float32(0))
    for octave in range(len(octaves_db)):
        bins, total = codes[edges[octave] : edges[octave + 1]], 0
        for i in range(len(bins)):
            total += bins[i]
        octaves_db[octave] = zero_db + total / len(bins) / CODES_A_DB
