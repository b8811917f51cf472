"""The parts from which sounds are made. A sound is an endless run of blocks of `BLOCK_S`."""

from collections.abc import Callable, Iterable, Iterator
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import signal

BLOCK_S = 5
GUST_RATE_HZ = 50
# Levels are powers in this band, or in as much of it as the rate holds. The calm sea has a power of 1.
LEVEL_BAND_HZ = (1_000, 10_000)

Block = NDArray[np.float32]
Sound = Iterator[Block]


def coloured(rng: np.random.Generator, rate_hz: int, sections: NDArray[np.float64]) -> Sound:
    """Gaussian noise through second-order `sections`, with a power of 1 in `LEVEL_BAND_HZ`."""
    hz, response = signal.sosfreqz(sections, 4096, fs=rate_hz)
    power = np.mean(np.abs(response) ** 2 * (hz > LEVEL_BAND_HZ[0]) * (hz < LEVEL_BAND_HZ[1]))
    memory: NDArray[Any] = np.zeros((len(sections), 2), np.float32)
    while True:
        white = rng.standard_normal(BLOCK_S * rate_hz, np.float32)
        block, memory = signal.sosfilt(sections.astype(np.float32), white, zi=memory)
        yield (block * float(power**-0.5)).astype(np.float32, copy=False)


def band(rate_hz: int, low_hz: float, high_hz: float, order: int = 1) -> NDArray[np.float64]:
    """A Butterworth band-pass, kept below the Nyquist frequency."""
    high_hz = min(high_hz, 0.47 * rate_hz)
    return signal.butter(order, [min(low_hz, high_hz / 2), high_hz], "bandpass", fs=rate_hz, output="sos")


def wandering(rng: np.random.Generator, period_s: float) -> Callable[[NDArray[np.float64]], NDArray[np.float64]]:
    """A smooth random function of time with a variance of 1, whose swings take about `period_s`."""
    hz, phases = rng.lognormal(-np.log(period_s), 0.6, 8), rng.random(8)
    return lambda time_s: np.sin(2 * np.pi * (time_s[:, None] * hz + phases)).sum(1) / 2


def gusts(rng: np.random.Generator, corner_hz: float) -> Iterator[NDArray[np.float64]]:
    """Low-pass noise at `GUST_RATE_HZ` with a variance of 1, block after block. Unlike `wandering`, it has no lines."""
    kept, memory = np.exp(-2 * np.pi * corner_hz / GUST_RATE_HZ), np.zeros(1)
    while True:
        white = rng.standard_normal(BLOCK_S * GUST_RATE_HZ)
        block, memory = signal.lfilter([np.sqrt(1 - kept**2)], [1, -kept], white, zi=memory)
        yield block


def times(rate_hz: int) -> Iterator[NDArray[np.float64]]:
    """The time of each sample, block after block."""
    first = np.arange(BLOCK_S * rate_hz) / rate_hz
    return (first + start for start in count(0, BLOCK_S))


def stretched(values: NDArray[np.float64], rate_hz: int) -> Block:
    """A slow control signal, sampled evenly over one block, at the audio rate."""
    return values.astype(np.float32)[np.arange(BLOCK_S * rate_hz) * len(values) // (BLOCK_S * rate_hz)]


def events(rate_hz: int, sounds: Iterable[tuple[float, NDArray[np.floating]]]) -> Sound:
    """Short `sounds`, none longer than a block, each at its time. They come in order, without end."""
    size = BLOCK_S * rate_hz
    mixed, start = np.zeros(2 * size, np.float32), 0
    for time_s, sound in sounds:
        while (at := int(time_s * rate_hz) - start) >= size:
            yield mixed[:size]
            mixed, start = np.concatenate([mixed[size:], np.zeros(size, np.float32)]), start + size
        mixed[at : at + len(sound)] += sound


def from_db(level_db: float) -> float:
    """The amplitude ratio of a level."""
    return float(10 ** (level_db / 20))
