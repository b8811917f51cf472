"""The sea without vessels: its weather, its animals, and the things that make a comb and are no vessel.

Each sound takes a random generator and a rate, draws its own level and character, and goes on for ever.
"""

from collections.abc import Callable, Iterator
from itertools import count

import numpy as np
from numpy.typing import NDArray
from scipy import signal

from wakeline.replay.simulate import clutter, noise
from wakeline.replay.simulate.noise import Sound, from_db
from wakeline.replay.simulate.propellers import log_uniform

Event = tuple[float, NDArray[np.floating]]


def calm(rng: np.random.Generator, rate_hz: int) -> Sound:
    """Gaussian wind noise that falls 6 dB an octave above 500 Hz."""
    return noise.coloured(rng, rate_hz, noise.band(rate_hz, 20, 500))


def waves(rng: np.random.Generator, rate_hz: int) -> Sound:
    """Surf that swells and sinks."""
    surf = noise.coloured(rng, rate_hz, noise.band(rate_hz, 500, 6000))
    last, along = 0.0, np.linspace(0, noise.BLOCK_S * noise.GUST_RATE_HZ, noise.BLOCK_S * 1000, endpoint=False)
    for swell, splash in zip(noise.gusts(rng, 1 / rng.uniform(5, 12)), noise.gusts(rng, 1.0), strict=True):
        # Joined smoothly, since steps would make lines.
        knots = np.r_[last, 0.4 * swell + 0.15 * splash]
        last = knots[-1]
        yield next(surf) * noise.stretched(np.exp(np.interp(along, range(len(knots)), knots)), rate_hz)


def shrimp(rng: np.random.Generator, rate_hz: int) -> Sound:
    """Snapping shrimp: hundreds of clicks a second, a few of them very loud."""
    return _crackle(rng, rate_hz, log_uniform(rng, 100, 1500), from_db(rng.uniform(12, 22)), 1.2)


def rain(rng: np.random.Generator, rate_hz: int) -> Sound:
    """Thousands of small drops a second."""
    return _crackle(rng, rate_hz, log_uniform(rng, 2000, 8000), from_db(rng.uniform(3, 10)), 0.6)


def song(rng: np.random.Generator, rate_hz: int) -> Sound:
    """A humpback's moans: loud, gliding and rich in harmonics, with short pauses."""

    def units() -> Iterator[Event]:
        start_s, loudness = 0.0, from_db(rng.uniform(10, 30))
        while True:
            along = np.linspace(0, 1, int(rng.uniform(0.4, 2.5) * rate_hz), dtype=np.float32)
            pitch_hz = log_uniform(rng, 80, 900) * (1 + rng.uniform(-0.3, 0.6) * along)
            phase = np.cumsum(2 * np.pi * pitch_hz / rate_hz)
            orders = range(1, min(8, int(0.45 * rate_hz / pitch_hz.max())) + 1)
            moan = np.sum([np.sin(order * phase) / order**1.5 for order in orders], 0)
            yield start_s, loudness * rng.lognormal(0, 0.5) * np.sin(np.pi * along) ** 2 * moan
            start_s += len(along) / rate_hz + rng.uniform(0.3, 3)

    return noise.events(rate_hz, units())


def bombs(rng: np.random.Generator, rate_hz: int) -> Sound:
    """Seal bombs: rare blasts that ring for a second."""
    return _train(rng, rate_hz, 0.05, 0.8, (100, 5000), 0.15, from_db(45))


def clicks(rng: np.random.Generator, rate_hz: int) -> Sound:
    """A sperm whale's regular clicks."""
    loudness = from_db(rng.uniform(8, 35))
    return _train(rng, rate_hz, rng.uniform(0.9, 2.2), rng.uniform(0.003, 0.04), (2000, 15000), 0.006, loudness)


def pulses(rng: np.random.Generator, rate_hz: int) -> Sound:
    """A minke whale's or a fish's low, regular thumps."""
    top_hz, loudness = rng.uniform(300, 900), from_db(rng.uniform(15, 35))
    return _train(rng, rate_hz, rng.uniform(2, 3), rng.uniform(0.003, 0.03), (80, top_hz), 0.03, loudness)


def echosounder(rng: np.random.Generator, rate_hz: int) -> Sound:
    """Short pings at one pitch, by the clock, each with its echo."""
    period_s, pitch_hz = 1 / log_uniform(rng, 0.5, 10), min(rng.uniform(3500, 16000), 0.44 * rate_hz)
    ping = np.sin(2 * np.pi * pitch_hz / rate_hz * np.arange(int(log_uniform(rng, 0.002, 0.015) * rate_hz)))
    ping *= signal.windows.tukey(len(ping), 0.3) * from_db(rng.uniform(0, 30))
    sound = np.r_[ping, np.zeros(int(rng.uniform(0.1, 0.4) * period_s * rate_hz)), 0.2 * ping]
    return noise.events(rate_hz, ((i * period_s, sound) for i in count()))


def hum(rng: np.random.Generator, rate_hz: int) -> Sound:
    """Mains hum, with a rectifier's buzz, from a grid whose frequency drifts a little."""
    mains_hz, drift = rng.choice([50, 60]), noise.wandering(rng, 300)
    orders = np.arange(1, min(120, int(0.45 * rate_hz / mains_hz)))
    cycle = np.fft.irfft(np.r_[0, rng.lognormal(0, 0.5, len(orders)) * orders**-0.7], 4096)
    cycle = (cycle * from_db(rng.uniform(0, 20)) / cycle.std()).astype(np.float32)
    phase = 0.0
    for time_s in noise.times(1):
        turns = phase + np.arange(noise.BLOCK_S * rate_hz + 1) * mains_hz * (1 + 4e-4 * drift(time_s)[0]) / rate_hz
        phase = turns[-1] % 1
        yield cycle[(turns[:-1] * len(cycle)).astype(np.int64) % len(cycle)]


def tones(rng: np.random.Generator, rate_hz: int) -> Sound:
    """Steady tones near each other, which beat."""
    pitch_hz = log_uniform(rng, 300, min(12000, 0.4 * rate_hz)) + np.r_[0, rng.uniform(2, 150, rng.integers(1, 3))]
    sizes = from_db(rng.uniform(-15, 20)) * rng.lognormal(0, 0.4, len(pitch_hz))
    for time_s in noise.times(rate_hz):
        waves = [np.sin((2 * np.pi * (time_s * hz % 1)).astype(np.float32)) for hz in pitch_hz]
        yield (sizes @ np.array(waves)).astype(np.float32)


def _crackle(rng: np.random.Generator, rate_hz: int, per_s: float, loudness: float, spread: float) -> Sound:
    ring, size = noise.band(rate_hz, 2000, 14000).astype(np.float32), noise.BLOCK_S * rate_hz
    while True:
        number = rng.poisson(per_s * noise.BLOCK_S)
        impulses = np.zeros(size, np.float32)
        impulses[rng.integers(size, size=number)] = loudness * rng.lognormal(0, spread, number)
        yield signal.sosfilt(ring, impulses).astype(np.float32)


def _train(
    rng: np.random.Generator,
    rate_hz: int,
    per_s: float,
    jitter: float,
    band_hz: tuple[float, float],
    decay_s: float,
    loudness: float,
) -> Sound:
    """Bursts of noise that die away, with a fainter and longer reverberation."""
    time_s = np.arange(int(min(40 * decay_s, 2.0) * rate_hz)) / rate_hz
    shape = np.exp(-time_s / decay_s) + rng.uniform(0, 0.08) * np.exp(-time_s / (8 * decay_s))
    sections, pace = noise.band(rate_hz, *band_hz, order=3), noise.wandering(rng, 60)

    def bursts() -> Iterator[Event]:
        start_s = rng.random() / per_s
        while True:
            burst = signal.sosfilt(sections, shape * rng.standard_normal(len(shape)))
            yield start_s, burst * loudness * rng.lognormal(0, 0.3) * np.sqrt(np.sum(shape**2) / np.sum(burst**2))
            start_s += np.exp(jitter * (rng.standard_normal() + pace(np.array([start_s]))[0])) / per_s

    return noise.events(rate_hz, bursts())


SOUNDS: dict[str, Callable[[np.random.Generator, int], Sound]] = {
    sound.__name__: sound
    for sound in (
        *(waves, shrimp, rain, song, bombs, clicks, pulses, echosounder, hum, tones),
        *(clutter.whales, clutter.creaks, clutter.calls, clutter.barks, clutter.buzz, clutter.chorus),
        *(clutter.sonar, clutter.ticks, clutter.generator, clutter.whine),
    )
}
