"""Ships that pass with no propeller beat, and the things that swell as they do and are no vessel.

These are for a scene's `sources`. Their levels are over the calm sea's noise density at 200 Hz.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import signal

from wakeline.replay.simulate import noise, sea
from wakeline.replay.simulate.noise import Sound, from_db
from wakeline.replay.simulate.propellers import log_uniform

Floats = NDArray[np.float64]
Source = Callable[[np.random.Generator, int], Sound]

SOUND_SPEED = 1500.0  # m/s
# About the calm sea's power in 1 Hz at 200 Hz, against its power in the band of `noise.LEVEL_BAND_HZ`.
CALM_DENSITY = 5e-3
TOP_HZ = 2500
STEPS_A_TURN = 8192


@dataclass(frozen=True, kw_only=True)
class Transit:
    """A ship on a straight course, heard by its machinery and its steady noise."""

    closest_s: float
    range_m: float = 600.0
    speed_ms: float = 7.0
    rise_db: float = 15.0
    """Of its noise, at its closest, where it is loudest."""
    tones_db: float = 12.0
    """How far its strongest lines stand over its own noise in 1 Hz."""
    echoes: float = 0.5
    """The amplitude of the paths by the surface and the bottom, against the direct one. They draw the U shapes."""

    def __call__(self, rng: np.random.Generator, rate_hz: int) -> Sound:
        shape = _hump(rng, log_uniform(rng, 30, 400), rng.uniform(3, 9))
        parts = [_shaped(_white(rng, rate_hz), rate_hz, lambda hz, _: shape(hz))]
        # A shaft, an engine whose lines come at half its turns, and a pump or a gear.
        for low_hz, high_hz, orders in ((5, 20, 8), (3, 25, 60), (40, 900, 3)):
            sizes = from_db(self.tones_db - 9) * rng.lognormal(0, 0.8, orders) * (rng.random(orders) < 0.6)
            spacing_hz = log_uniform(rng, low_hz, high_hz)
            sizes *= shape(spacing_hz * np.arange(1, orders + 1, dtype=np.float64))
            parts.append(_harmonics(rng, rate_hz, spacing_hz, sizes, log_uniform(rng, 1e-4, 2e-3), self._doppler))
        return self.carry(_mixed(parts, self.rise_db), rng, rate_hz)

    def carry(self, sound: Sound, rng: np.random.Generator, rate_hz: int) -> Sound:
        """The `sound` as it is heard along the course: spread, fading, and interfering with its echoes."""
        depth_m, fading = log_uniform(rng, 20, 200), noise.wandering(rng, 60)
        images_m, spreading = depth_m * rng.uniform(1, [2, 4, 6]), rng.uniform(0.7, 1)
        sizes = self.echoes * np.array([-1, 0.7, -0.5])

        def gain(hz: Floats, time_s: float) -> Floats:
            range_m = np.hypot(self.range_m, self.speed_ms * (time_s - self.closest_s))
            delays_s = (np.hypot(range_m, images_m) - range_m) / SOUND_SPEED
            ripple = np.abs(1 + np.exp(2j * np.pi * np.outer(hz, delays_s)) @ sizes) / np.sqrt(1 + sizes @ sizes)
            return np.asarray(ripple * (self.range_m / range_m) ** spreading * from_db(fading(np.array([time_s]))[0]))

        return _shaped(sound, rate_hz, gain)

    def _doppler(self, time_s: Floats) -> Floats:
        along_m = self.speed_ms * (time_s - self.closest_s)
        return np.asarray(1 - self.speed_ms / SOUND_SPEED * along_m / np.hypot(self.range_m, along_m))


def random_transit(rng: np.random.Generator, closest_s: float, **given: float) -> Transit:
    """From a boat close by to a ship far off. `given` sets any field."""
    drawn = {
        "range_m": log_uniform(rng, 150, 2000),
        "speed_ms": rng.uniform(4, 10),
        "rise_db": rng.uniform(8, 25),
        "tones_db": rng.uniform(6, 20),
        "echoes": rng.uniform(0, 0.8),
    }
    return Transit(closest_s=closest_s, **(drawn | given))


@dataclass(frozen=True, kw_only=True)
class Swelling:
    """A sound of `CLUTTER` that comes and goes."""

    sound: str
    loudest_s: float
    half_s: float = 100.0
    """How long before and after that it has half its power. Machinery runs this long to each side."""
    rise_db: float = 15.0

    def __call__(self, rng: np.random.Generator, rate_hz: int) -> Sound:
        blocks = CLUTTER[self.sound](rng, rate_hz)
        for block, time_s in zip(blocks, noise.times(noise.GUST_RATE_HZ), strict=False):
            off = np.abs(time_s - self.loudest_s) / self.half_s
            size = np.clip((1 - off) * self.half_s / 3, 0, 1) if self.sound == "machinery" else (1 + off**4) ** -0.5
            yield block * noise.stretched(size * from_db(self.rise_db), rate_hz)


def random_swelling(rng: np.random.Generator, loudest_s: float, sound: str | None = None) -> Swelling:
    """Any of `CLUTTER`, or the one named, as quick and as loud as a ship might be."""
    sound = sound or str(rng.choice(list(CLUTTER)))
    return Swelling(sound=sound, loudest_s=loudest_s, half_s=log_uniform(rng, 30, 300), rise_db=rng.uniform(8, 25))


def weather(rng: np.random.Generator, rate_hz: int) -> Sound:
    """Wind or rain, in gusts, with the fixed ripple that the hydrophone's own echoes give."""
    shape, gusts = _hump(rng, log_uniform(rng, 100, 2000), rng.uniform(1, 6)), noise.wandering(rng, 20)
    delay_s, depth = log_uniform(rng, 0.001, 0.03), rng.uniform(0, 0.4)

    def gain(hz: Floats, time_s: float) -> Floats:
        return shape(hz) * (1 + depth * np.cos(2 * np.pi * hz * delay_s)) * from_db(gusts(np.array([time_s]))[0])

    return _shaped(_white(rng, rate_hz), rate_hz, gain)


def flow(rng: np.random.Generator, rate_hz: int) -> Sound:
    """A current's rumble, and the strum of the mooring line, whose pitch follows the current."""
    shape, pitch_hz = _hump(rng, 10, rng.uniform(6, 15)), log_uniform(rng, 4, 30)
    strum = _harmonics(
        rng, rate_hz, pitch_hz, 10 * shape(pitch_hz * np.arange(1, rng.integers(2, 8), dtype=np.float64)), 0.01
    )
    return _mixed([_shaped(_white(rng, rate_hz), rate_hz, lambda hz, _: shape(hz)), strum], 15)


def chorus(rng: np.random.Generator, rate_hz: int) -> Sound:
    """Fish in their thousands: a hump of noise and, in half of the kinds, a few nearby that hum at about one pitch."""
    shape, pitch_hz = _hump(rng, log_uniform(rng, 100, 1000), rng.uniform(6, 20)), log_uniform(rng, 80, 300)
    parts = [_shaped(_white(rng, rate_hz), rate_hz, lambda hz, _: shape(hz))]
    for _ in range(rng.integers(1, 5) * rng.integers(2)):
        sizes = rng.lognormal(1.5, 0.7, 7) * np.arange(1, 8) ** -1.0
        parts.append(_harmonics(rng, rate_hz, pitch_hz * rng.normal(1, 0.01), sizes, 0.003))
    return _mixed(parts, 0)


def machinery(rng: np.random.Generator, rate_hz: int) -> Sound:
    """A station's own pump or generator, which sounds like a ship's, but starts and stops."""
    return Transit(closest_s=0, speed_ms=0, rise_db=0, tones_db=rng.uniform(10, 25))(rng, rate_hz)


def song(rng: np.random.Generator, rate_hz: int) -> Sound:
    """Up to three humpbacks."""
    return _mixed([sea.song(own, rate_hz) for own in rng.spawn(int(rng.integers(1, 4)))], -20)


CLUTTER: dict[str, Source] = {sound.__name__: sound for sound in (weather, flow, chorus, machinery, song)}


def _white(rng: np.random.Generator, rate_hz: int) -> Sound:
    size = np.float32(np.sqrt(CALM_DENSITY * rate_hz / 2))
    while True:
        yield size * rng.standard_normal(noise.BLOCK_S * rate_hz, np.float32)


def _hump(rng: np.random.Generator, peak_hz: float, fall_db: float) -> Callable[[Floats], Floats]:
    """An amplitude against frequency: about 1 at `peak_hz`, and falling by `fall_db` an octave to each side."""
    bumps = noise.wandering(rng, 2)

    def shape(hz: Floats) -> Floats:
        octaves = np.log2(np.maximum(hz, 1) / peak_hz)
        return np.asarray(10 ** ((1.5 * bumps(octaves) - fall_db * (np.hypot(octaves, 1) - 1)) / 20))

    return shape


def _harmonics(
    rng: np.random.Generator,
    rate_hz: int,
    spacing_hz: float,
    sizes: Floats,
    wander: float,
    doppler: Callable[[Floats], Floats] = np.ones_like,
) -> Sound:
    """Lines at multiples of `spacing_hz`. A size of 1 has the power of 1 Hz of the calm sea."""
    sizes = sizes[: int(min(TOP_HZ, 0.45 * rate_hz) / spacing_hz)] * np.sqrt(CALM_DENSITY / 2) * STEPS_A_TURN
    turn = np.fft.irfft(np.r_[0, sizes * np.exp(2j * np.pi * rng.random(len(sizes)))], STEPS_A_TURN).astype(np.float32)
    speed, turns = noise.wandering(rng, 60), 0.0
    for time_s in noise.times(2):
        hz = spacing_hz * doppler(time_s) * (1 + wander * speed(time_s))
        phase = turns + np.cumsum(noise.stretched(hz / rate_hz, rate_hz), dtype=np.float64)
        turns = phase[-1] % 1
        yield turn[(phase * STEPS_A_TURN).astype(np.int64) % STEPS_A_TURN]


def _mixed(parts: list[Sound], gain_db: float) -> Sound:
    return (sum(blocks[1:], blocks[0]) * np.float32(from_db(gain_db)) for blocks in zip(*parts, strict=False))


def _shaped(sound: Sound, rate_hz: int, gain: Callable[[Floats, float], Floats]) -> Iterator[noise.Block]:
    """The `sound`, half a block late, through a filter whose `gain(hz, time_s)` changes. It ends at `TOP_HZ`."""
    size = noise.BLOCK_S * rate_hz
    half, hz = size // 2, np.arange(min(TOP_HZ * noise.BLOCK_S, size // 2)) / noise.BLOCK_S
    window, coarse_hz = signal.windows.cosine(size).astype(np.float32), hz[:: 2 * noise.BLOCK_S]
    before, carried = np.zeros(half, np.float32), np.zeros(half, np.float32)
    for block, (start_s, *_) in zip(sound, noise.times(1), strict=False):
        out = np.r_[carried, np.zeros(size, np.float32)]
        for at, frame in ((0, np.r_[before, block[: size - half]]), (half, block)):
            gains = np.interp(hz, coarse_hz, gain(coarse_hz, start_s + (at + half) / rate_hz)).astype(np.float32)
            out[at : at + size] += window * np.fft.irfft(np.fft.rfft(window * frame)[: len(hz)] * gains, size)
        before, carried = block[size - half :], out[size:]
        yield out[:size]
