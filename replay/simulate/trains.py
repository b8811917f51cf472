"""Trains of pulses. By its pace and its pulse, a train is a whale's clicks, a fish's buzz or an echosounder."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import signal

from wakeline.replay.simulate import noise

CONTROL_RATE_HZ = 4000
LONGEST_PULSE_S = 1.0

Control = NDArray[np.float64]


@dataclass(frozen=True, kw_only=True)
class Train:
    """Pulses that come in bouts, with pauses between."""

    pace_hz: float
    band_hz: tuple[float, float]
    pulse_s: float
    """How long a pulse takes to die away, or a sweep to cross the band."""
    level_db: float
    """Its mean power during a bout, over the calm sea's."""
    pulse: str = "ring"
    """`ring` is the same waveform each time, `sweep` a chirp, and `noise` a fresh burst of noise."""
    reverberation: float = 0.0
    """The energy of a pulse's tail, as a share of its own."""
    reverberation_s: float = 0.05
    jitter: float = 0.0
    """The standard deviation of a pulse's time, in periods."""
    unevenness: float = 0.0
    """The standard deviation of a pulse's log amplitude."""
    wander: float = 0.0
    """The standard deviation of the log pace, in swings of about `wander_s`."""
    wander_s: float = 20.0
    bout_s: float = 1e6
    pause_s: float = 0.0
    spread: float = 0.0
    """The standard deviation of the log pace from one bout to the next."""
    glide: float = 0.0
    """The change of log pace through a bout."""


def train_sound(train: Train, rng: np.random.Generator, rate_hz: int) -> noise.Sound:
    """The sound of a train, without end."""
    sections, pulses = noise.band(rate_hz, *train.band_hz, order=int(rng.integers(1, 5))), _pulses(train, rng)
    size = noise.from_db(train.level_db) / np.sqrt(train.pace_hz)
    if train.pulse == "noise":
        shape = _tail(train.pulse_s, CONTROL_RATE_HZ) ** 2, _tail(train.reverberation_s, CONTROL_RATE_HZ) ** 2
        power = _added(shape[0], train.reverberation * shape[1]) * CONTROL_RATE_HZ
        carrier = _unit_power(rng, rate_hz, sections)
        for block in _convolved((_impulses(at, sizes**2, CONTROL_RATE_HZ) for at, sizes in pulses), power):
            yield next(carrier) * noise.stretched(size * np.sqrt(np.maximum(block, 0)), rate_hz)
    else:
        waveform = _waveform(train, rng, rate_hz, sections) * size * np.sqrt(rate_hz)
        yield from _convolved((_impulses(at, sizes, rate_hz) for at, sizes in pulses), waveform)


def _pulses(train: Train, rng: np.random.Generator) -> Iterator[tuple[Control, Control]]:
    """For each block, the times of its pulses within it, and their amplitudes."""
    wandering, turns = noise.wandering(rng, train.wander_s), rng.random()
    for time_s, sizes, log_pace in _bouts(train, rng):
        log_pace += train.wander * np.interp(time_s, time_s[::40], wandering(time_s[::40]))
        phase = turns + np.r_[0, np.cumsum(train.pace_hz * np.exp(log_pace))] / CONTROL_RATE_HZ
        whole, turns = np.arange(np.ceil(phase[0]), phase[-1]), phase[-1]
        ticks = np.interp(whole + rng.normal(0, train.jitter, len(whole)), phase, np.arange(len(phase)))
        amplitudes = sizes.take(ticks.astype(int), mode="clip") * rng.lognormal(0, train.unevenness, len(whole))
        yield ticks / CONTROL_RATE_HZ, amplitudes


def _bouts(train: Train, rng: np.random.Generator) -> Iterator[tuple[Control, Control, Control]]:
    """For each block: the time, the amplitude, and the log pace over the train's own."""
    start_s, length_s, loudness, pitch = -rng.uniform(0.1, 0.9) * train.bout_s, train.bout_s, 1.0, 0.0
    fade = rng.uniform(0.02, 0.4)
    for time_s in noise.times(CONTROL_RATE_HZ):
        sizes, log_pace = np.zeros((2, len(time_s)))
        while start_s < time_s[-1]:
            inside = slice(*np.searchsorted(time_s, [start_s, start_s + length_s]))
            along = (time_s[inside] - start_s) / length_s
            sizes[inside] = loudness * np.minimum(np.minimum(along, 1 - along) / fade, 1)
            log_pace[inside] = pitch + train.glide * (along - 0.5)
            if start_s + length_s > time_s[-1]:
                break
            start_s += length_s + train.pause_s * rng.lognormal(0, 0.5)
            length_s, loudness = train.bout_s * rng.lognormal(0, 0.3), rng.lognormal(0, 0.4)
            pitch = rng.normal(0, train.spread)
        yield time_s, sizes, log_pace


def _waveform(train: Train, rng: np.random.Generator, rate_hz: int, sections: Control) -> Control:
    """One pulse with its reverberation, with an energy of 1."""
    if train.pulse == "sweep":
        time_s = np.arange(max(round(train.pulse_s * rate_hz), 8)) / rate_hz
        ends_hz = rng.permutation(np.minimum(train.band_hz, 0.47 * rate_hz))
        direct = signal.chirp(time_s, ends_hz[0], time_s[-1], ends_hz[1]) * signal.windows.tukey(len(time_s), 0.2)
    else:
        shape = np.r_[_tail(train.pulse_s, rate_hz), np.zeros(rate_hz // 100)]  # with room for the filter to ring
        direct = signal.sosfilt(sections, shape * rng.standard_normal(len(shape)))
    tail = _tail(train.reverberation_s, rate_hz)
    paths = _added(np.ones(1), np.sqrt(train.reverberation) * tail * rng.standard_normal(len(tail)))
    waveform = signal.fftconvolve(direct, paths)
    return np.asarray(waveform / np.linalg.norm(waveform))


def _tail(decay_s: float, rate_hz: int) -> Control:
    """An amplitude that dies away, with an energy of 1."""
    shape = np.exp(-np.arange(1 + int(min(6 * decay_s, LONGEST_PULSE_S) * rate_hz)) / (decay_s * rate_hz))
    return np.asarray(shape / np.linalg.norm(shape))


def _added(one: Control, other: Control) -> Control:
    length = max(len(one), len(other))
    return np.pad(one, (0, length - len(one))) + np.pad(other, (0, length - len(other)))


def _impulses(times_s: Control, sizes: Control, rate_hz: int) -> noise.Block:
    impulses = np.zeros(noise.BLOCK_S * rate_hz, np.float32)
    impulses[np.minimum(times_s * rate_hz, len(impulses) - 1).astype(int)] = sizes
    return impulses


def _convolved(blocks: Iterable[noise.Block], response: Control) -> noise.Sound:
    carried = np.zeros(0, np.float32)
    for block in blocks:
        whole = signal.oaconvolve(block, response.astype(np.float32))
        whole[: len(carried)] += carried
        carried = whole[len(block) :]
        yield whole[: len(block)]


def _unit_power(rng: np.random.Generator, rate_hz: int, sections: Control) -> noise.Sound:
    """Coloured noise with a power of 1 in all, since a low band has next to none in `noise.LEVEL_BAND_HZ`."""
    blocks = noise.coloured(rng, rate_hz, sections)
    scale = 1 / next(blocks).std()
    return (block * scale for block in blocks)
