"""Short recordings of every kind of vessel and clutter, more varied than any one sea: the tracker's training set."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import signal

from wakeline.replay.simulate import noise, sea
from wakeline.replay.simulate.noise import Block, from_db
from wakeline.replay.simulate.propellers import log_uniform, random_propeller
from wakeline.replay.simulate.trains import Train, train_sound
from wakeline.replay.simulate.vessels import Vessel, vessel_sound

LONGEST_S = 45
RATES_HZ, RATE_SHARES = (8000, 12_000, 16_000, 22_050, 32_000, 40_000), (0.06, 0.06, 0.16, 0.12, 0.3, 0.3)
# The sounds that a sea may have behind all else, and how often. The rest make combs.
BACKGROUNDS = {"waves": 0.25, "shrimp": 0.2, "rain": 0.15, "bombs": 0.08, "song": 0.12}
CLUTTER = tuple(name for name in sea.SOUNDS if name not in BACKGROUNDS)
# Making a sound costs more than hearing it, so each is heard this often, in another sea and at another level.
HEARINGS = 3


class Mixture(NamedTuple):
    """A recording, and what is in it."""

    samples: Block
    rate_hz: int
    vessel: Vessel | None
    sound: str = "calm"
    """The name of its chief other sound, from `sea.SOUNDS`, or `dropouts` or `calm`."""


class _Source(NamedTuple):
    samples: Block
    powers: NDArray[np.float64]
    """Roughly, in eleven even bands above the lowest. Its level is set by these."""


def mixtures(rng: np.random.Generator) -> Iterator[Mixture]:
    """A batch that shares one rate and a few sounds."""
    rate_hz = int(rng.choice(RATES_HZ, p=RATE_SHARES))
    seas = [_source(_sea(rng, rate_hz)) for _ in range(3)]
    names = rng.choice(CLUTTER, 6, replace=False).tolist()
    others = [_source(_made(sea.SOUNDS[name](rng, rate_hz))) for name in names]

    def heard(sources: list[_Source], company: float, shortest_s: float = 3) -> Block:
        sources += [others[at] for at in rng.permutation(len(others))[:2] if rng.random() < company]
        return _recording(rng, rate_hz, seas[rng.integers(len(seas))], sources, shortest_s)

    for vessel in (wild_vessel(rng) for _ in range(3)):
        cavitation = _source(_cavitation(vessel, rng, rate_hz))
        machinery = _machinery(vessel, rng, rate_hz) * cavitation.samples.std()
        whole = cavitation._replace(samples=cavitation.samples + machinery)
        for _ in range(HEARINGS + 1):
            samples = heard([whole], 0.15, shortest_s=8)
            yield Mixture(_with_dropouts(samples, rng, rate_hz) if rng.random() < 0.03 else samples, rate_hz, vessel)
    for name, source in HEARINGS * list(zip(names, others, strict=True)):
        yield Mixture(heard([source], 0.25), rate_hz, None, name)
    yield Mixture(heard([], 0), rate_hz, None)
    yield Mixture(_with_dropouts(heard([], 0.4), rng, rate_hz), rate_hz, None, "dropouts")


def wild_vessel(rng: np.random.Generator) -> Vessel:
    """Any vessel, from a far tanker to a skiff overhead, that is heard for all of `LONGEST_S`."""
    small, blades, low_hz = rng.random() < 0.35, int(rng.choice([3, 3, 4, 4, 5, 6, 7])), log_uniform(rng, 150, 5000)
    propeller = random_propeller(rng, blades=blades, shaft_hz=log_uniform(rng, 6, 220 / blades) if small else None)
    return Vessel(
        propeller=propeller,
        duration_s=LONGEST_S,
        approach_db=rng.uniform(0, 8),
        depth=log_uniform(rng, 0.08, 0.7),
        wander=log_uniform(rng, 0.0003, 0.015 if small else 0.01),
        speed_change=rng.normal(0, 0.08) * (rng.random() < 0.15),
        twin=rng.uniform(0.002, 0.02) * (rng.random() < 0.15),
        fading_db=rng.uniform(0, 3),
        carrier_hz=(low_hz, max(log_uniform(rng, 2500, 25_000), 3 * low_hz)),
        sharpness=log_uniform(rng, 1, 3) if rng.random() < 0.4 else 1,
        crackle_db=log_uniform(rng, 0.3, 4) * (rng.random() < 0.7),
        crackle_hz=log_uniform(rng, 5, 200),
        snaps_hz=log_uniform(rng, 1, 100) * (rng.random() < 0.6),
        snap_db=rng.uniform(0, 14),
        gust_db=log_uniform(rng, 0.1, 2.5),
        flutter=log_uniform(rng, 0.0003, 0.012 if small else 0.006) * (rng.random() < 0.7),
    )


def _made(sound: noise.Sound) -> Block:
    return np.concatenate(list(islice(sound, LONGEST_S // noise.BLOCK_S)))


def _hiss(rng: np.random.Generator, rate_hz: int) -> Block:
    """Steady noise in any band."""
    low_hz = log_uniform(rng, 50, 8000)
    sections = noise.band(rate_hz, low_hz, low_hz * log_uniform(rng, 1.5, 30), int(rng.integers(1, 3)))
    samples = _made(noise.coloured(rng, rate_hz, sections))
    return np.asarray(samples / samples.std())


def _sea(rng: np.random.Generator, rate_hz: int) -> Block:
    samples = _made(sea.calm(rng, rate_hz))
    if rng.random() < 0.5:
        samples += _hiss(rng, rate_hz) * from_db(rng.uniform(-5, 15))
    for name, chance in BACKGROUNDS.items():
        if rng.random() < chance:
            samples += _made(sea.SOUNDS[name](rng, rate_hz)) * from_db(rng.uniform(-8, 8))
    if rng.random() < 0.25:  # snaps and splashes that echo, at no pace
        snaps = Train(
            pace_hz=log_uniform(rng, 3, 300),
            band_hz=(log_uniform(rng, 300, 4000), 20_000),
            pulse_s=log_uniform(rng, 0.0002, 0.004),
            level_db=rng.uniform(-8, 15),
            pulse="noise",
            reverberation=log_uniform(rng, 0.05, 2),
            reverberation_s=log_uniform(rng, 0.005, 0.1),
            jitter=2,
            unevenness=rng.uniform(0.5, 1.3),
        )
        samples += _made(train_sound(snaps, rng, rate_hz))
    return samples


def _cavitation(vessel: Vessel, rng: np.random.Generator, rate_hz: int) -> Block:
    """A sheet and a tip vortex sound in different bands, and peak at different moments of a turn."""
    seed = rng.integers(2**32)  # the same for both, so that they keep one speed
    if rng.random() < 0.25:
        return _made(vessel_sound(vessel, np.random.default_rng(seed), rate_hz))
    own = vessel.propeller
    other = random_propeller(rng, shaft_hz=own.shaft_hz, blades=own.blades) if rng.random() < 0.3 else own
    orders, unlike = 1 + np.arange(len(own.harmonics)), rng.uniform(0.1, 1.2)
    delay = rng.normal(0, unlike) * orders / own.blades
    harmonics = other.harmonics * np.exp(1j * delay + unlike / 2 * (rng.standard_normal((len(orders), 2)) @ [1, 1j]))
    lower = replace(
        vessel,
        propeller=replace(other, harmonics=harmonics / np.abs(harmonics).max()),
        carrier_hz=(100, log_uniform(rng, 500, 4000)),
        snap_db=vessel.snap_db - rng.uniform(0, 15),
        snr_db=vessel.snr_db + rng.uniform(-6, 8),
    )
    low_hz = log_uniform(rng, 1000, 8000)
    upper = replace(vessel, carrier_hz=(low_hz, max(vessel.carrier_hz[1], 2 * low_hz)))
    low, high = (_made(vessel_sound(part, np.random.default_rng(seed), rate_hz)) for part in (lower, upper))
    return low + high


def _machinery(vessel: Vessel, rng: np.random.Generator, rate_hz: int) -> Block:
    """What a vessel sends out beside its cavitation, at about a power of 1: noise, whines and an engine's tones."""
    parts = []
    if rng.random() < 0.4:
        parts.append(_hiss(rng, rate_hz))
    if rng.random() < 0.2:
        parts.append(_made(sea.tones(rng, rate_hz)))
    if rng.random() < 0.25:
        low_hz, pace_hz = log_uniform(rng, 100, 1500), vessel.propeller.shaft_hz * rng.integers(1, 4)
        engine = Train(pace_hz=pace_hz, band_hz=(low_hz, 2 * low_hz), pulse_s=log_uniform(rng, 0.02, 0.2), level_db=0)
        parts.append(_made(train_sound(engine, rng, rate_hz)))
    silence = np.zeros(LONGEST_S * rate_hz, np.float32)
    return sum((part * (from_db(rng.uniform(-14, 6)) / part.std()) for part in parts), silence)


def _recording(
    rng: np.random.Generator, rate_hz: int, background: _Source, sources: list[_Source], shortest_s: float
) -> Block:
    """Some of the `sources` in a sea. They, or the whole sea with them, may set in and stop part way."""
    length = int(log_uniform(rng, 4, 1.4 * LONGEST_S) * rate_hz) + rate_hz // 2
    length = min(length, len(background.samples))

    def cut(samples: Block) -> Block:
        return samples[rng.integers(len(samples) - length + 1) :][:length]

    quiet, foreground = cut(background.samples), np.zeros(length, np.float32)
    for source in sources:
        excess_db = rng.uniform(-14, 10) if rng.random() < 0.5 else rng.uniform(0, 30)
        foreground += cut(source.samples) * float(
            from_db(excess_db) / np.sqrt(np.max(source.powers / background.powers))
        )
    samples = quiet + foreground
    if length > (shortest_s + 2) * rate_hz and rng.random() < 0.5:
        heard = int(rng.uniform(shortest_s * rate_hz, length))
        first = rng.choice([0, length - heard, int(rng.integers(length - heard + 1))])
        outside = from_db(-rng.choice([0, rng.uniform(0, 25)]))
        for part in slice(first), slice(first + heard, None):
            samples[part] = quiet[part] * outside
    if rng.random() < 0.15:  # a recorder that does not reach its Nyquist frequency
        sections = signal.butter(6, rng.uniform(0.5, 0.9), output="sos").astype(np.float32)
        samples = signal.sosfilt(sections, samples) + rng.standard_normal(length, np.float32) * log_uniform(
            rng, 1e-3, 0.1
        )
    if rng.random() < 0.08:  # or that clips
        most = samples.std() * rng.uniform(1, 5)
        samples = np.clip(samples, -most, most)
    return np.asarray(samples, np.float32)


def _source(samples: Block) -> _Source:
    frames = np.diff(samples[: len(samples) // 500 * 500].reshape(-1, 500)[:, :25]) * np.hanning(24)
    return _Source(samples, (np.abs(np.fft.rfft(frames)[:, 1:-1]) ** 2).mean(0) + 1e-12)


def _with_dropouts(samples: Block, rng: np.random.Generator, rate_hz: int) -> Block:
    """Lost datagrams, filled with zeros."""
    turns = np.arange(len(samples)) * (log_uniform(rng, 0.7, 100) / rate_hz)
    return samples * (turns % 1 > log_uniform(rng, 0.005, 0.28))
