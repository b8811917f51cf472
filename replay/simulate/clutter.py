"""More things that make a comb and are no vessel, each drawn from as wide a range as its kind has in the sea.

Like those of `sea`, each sound takes a random generator and a rate, and goes on for ever.
"""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from wakeline.replay.simulate import noise
from wakeline.replay.simulate.noise import Sound, from_db
from wakeline.replay.simulate.propellers import log_uniform
from wakeline.replay.simulate.trains import Train, train_sound


def whales(rng: np.random.Generator, rate_hz: int) -> Sound:
    """One to three toothed whales that click at their own paces, near or far, with echoes."""
    pace_hz, low_hz = log_uniform(rng, 0.7, 4.5), log_uniform(rng, 300, 8000)

    def whale() -> Train:
        return Train(
            pace_hz=pace_hz * rng.lognormal(0, 0.2),
            band_hz=(low_hz, low_hz * log_uniform(rng, 2.5, 30)),
            pulse_s=log_uniform(rng, 0.0003, 0.012),
            level_db=rng.uniform(-12, 12),
            pulse="noise",
            reverberation=log_uniform(rng, 0.01, 2),
            reverberation_s=log_uniform(rng, 0.01, 0.2),
            jitter=log_uniform(rng, 0.001, 0.03),
            unevenness=rng.uniform(0.05, 0.5),
            wander=log_uniform(rng, 0.003, 0.08),
            wander_s=log_uniform(rng, 10, 80),
            bout_s=log_uniform(rng, 8, 200),
            pause_s=rng.uniform(1, 8),
            spread=0.1,
        )

    return _together(rng, rate_hz, [whale() for _ in range(rng.choice([1, 1, 2, 3]))])


def creaks(rng: np.random.Generator, rate_hz: int) -> Sound:
    """A hunting dolphin's or whale's fast clicks, which speed up for some seconds."""
    low_hz = log_uniform(rng, 500, 12000)
    train = Train(
        pace_hz=log_uniform(rng, 5, 220),
        band_hz=(low_hz, low_hz * log_uniform(rng, 3, 30)),
        pulse_s=log_uniform(rng, 0.0001, 0.002),
        level_db=rng.uniform(-8, 15),
        pulse=rng.choice(["ring", "noise"]),
        reverberation=log_uniform(rng, 0.01, 1),
        reverberation_s=log_uniform(rng, 0.003, 0.05),
        jitter=log_uniform(rng, 0.002, 0.04),
        unevenness=rng.uniform(0.1, 0.6),
        wander=log_uniform(rng, 0.02, 0.2),
        wander_s=log_uniform(rng, 2, 15),
        bout_s=log_uniform(rng, 0.7, 8),
        pause_s=log_uniform(rng, 1, 15),
        spread=rng.uniform(0.05, 0.4),
        glide=rng.uniform(-0.2, 0.8),
    )
    return train_sound(train, rng, rate_hz)


def calls(rng: np.random.Generator, rate_hz: int) -> Sound:
    """The pulsed calls and trills of orcas, humpbacks and seals: a second or two each, and never quite alike."""

    def caller() -> Train:
        low_hz = log_uniform(rng, 150, 4000)
        return Train(
            pace_hz=log_uniform(rng, 12, 600),
            band_hz=(low_hz, low_hz * log_uniform(rng, 1.5, 20)),
            pulse_s=log_uniform(rng, 0.0005, 0.01),
            level_db=rng.uniform(0, 25),
            pulse=rng.choice(["ring", "ring", "noise"]),
            reverberation=log_uniform(rng, 0.01, 1),
            reverberation_s=log_uniform(rng, 0.01, 0.3),
            jitter=log_uniform(rng, 0.001, 0.1),
            unevenness=rng.uniform(0, 0.3),
            wander=log_uniform(rng, 0.003, 0.08),
            wander_s=log_uniform(rng, 0.5, 5),
            bout_s=log_uniform(rng, 0.3, 3.5),
            pause_s=log_uniform(rng, 0.5, 8),
            spread=log_uniform(rng, 0.01, 0.4),
            glide=rng.normal(0, 1) * log_uniform(rng, 0.02, 0.5),
        )

    return _together(rng, rate_hz, [caller() for _ in range(rng.integers(1, 4))])


def barks(rng: np.random.Generator, rate_hz: int) -> Sound:
    """A short call said over and over, once to four times a second, as sea lions and humpbacks do."""
    low_hz, pace_hz = log_uniform(rng, 100, 1200), log_uniform(rng, 0.7, 4.5)
    train = Train(
        pace_hz=pace_hz,
        band_hz=(low_hz, min(low_hz * log_uniform(rng, 1.5, 8), 4000)),
        pulse_s=rng.uniform(0.04, 0.35) / pace_hz,
        level_db=rng.uniform(0, 25),
        pulse=rng.choice(["ring", "noise", "sweep"]),
        reverberation=log_uniform(rng, 0.01, 1),
        reverberation_s=log_uniform(rng, 0.02, 0.3),
        jitter=log_uniform(rng, 0.01, 0.08),
        unevenness=rng.uniform(0.1, 0.5),
        wander=log_uniform(rng, 0.01, 0.08),
        wander_s=log_uniform(rng, 5, 40),
        bout_s=log_uniform(rng, 4, 60),
        pause_s=log_uniform(rng, 1, 8),
        spread=0.08,
    )
    return train_sound(train, rng, rate_hz)


def buzz(rng: np.random.Generator, rate_hz: int) -> Sound:
    """Toadfish, midshipman or a minke's boing: a low voice at a steady pitch, for a moment or for minutes."""
    low_hz = log_uniform(rng, 80, 1400)
    voice = Train(
        pace_hz=log_uniform(rng, 70, 300),
        band_hz=(low_hz, min(low_hz * log_uniform(rng, 1.3, 6), 2500)),
        pulse_s=log_uniform(rng, 0.0005, 0.006),
        level_db=rng.uniform(5, 30),
        reverberation=log_uniform(rng, 0.01, 1),
        reverberation_s=log_uniform(rng, 0.005, 0.05),
        jitter=log_uniform(rng, 0.0005, 0.02),
        unevenness=rng.uniform(0, 0.1),
        wander=log_uniform(rng, 0.0005, 0.01),
        bout_s=log_uniform(rng, 0.3, 100),
        pause_s=log_uniform(rng, 0.5, 8),
        spread=log_uniform(rng, 0.002, 0.03),
        glide=rng.normal(0, 0.02),
    )
    return _together(rng, rate_hz, _shoal(rng, voice, int(rng.integers(1, 5)), 0.03))


def chorus(rng: np.random.Generator, rate_hz: int) -> Sound:
    """Fish that drum or knock, each in short runs at about the pace of its kind."""
    low_hz, pace_hz = log_uniform(rng, 80, 1200), log_uniform(rng, 2, 60)
    drummer = Train(
        pace_hz=pace_hz,
        band_hz=(low_hz, min(low_hz * log_uniform(rng, 1.5, 6), 3000)),
        pulse_s=min(log_uniform(rng, 0.002, 0.03), 0.3 / pace_hz),
        level_db=rng.uniform(0, 20),
        pulse=rng.choice(["ring", "noise"]),
        reverberation=log_uniform(rng, 0.01, 1),
        jitter=log_uniform(rng, 0.005, 0.06),
        unevenness=rng.uniform(0.05, 0.4),
        wander=log_uniform(rng, 0.005, 0.05),
        wander_s=log_uniform(rng, 2, 20),
        bout_s=max(log_uniform(rng, 5, 60) / pace_hz, 0.3),
        pause_s=log_uniform(rng, 0.2, 4),
        spread=log_uniform(rng, 0.005, 0.08),
        glide=rng.normal(0, 0.1),
    )
    return _together(rng, rate_hz, _shoal(rng, drummer, int(rng.integers(1, 6)), log_uniform(rng, 0.01, 0.15)))


def sonar(rng: np.random.Generator, rate_hz: int) -> Sound:
    """A broadband echosounder or a sub-bottom profiler: sweeps or bursts by the clock, with their reverberation."""
    pace_hz, low_hz = log_uniform(rng, 0.5, 25), log_uniform(rng, 1500, min(14000, 0.35 * rate_hz))
    train = Train(
        pace_hz=pace_hz,
        band_hz=(low_hz, low_hz * log_uniform(rng, 1.05, 3.5)),
        pulse_s=log_uniform(rng, 0.001, min(0.5 / pace_hz, 0.1)),
        level_db=rng.uniform(-10, 25),
        pulse=rng.choice(["sweep", "sweep", "ring"]),
        reverberation=log_uniform(rng, 0.01, 3),
        reverberation_s=log_uniform(rng, 0.005, 0.15),
        unevenness=log_uniform(rng, 0.01, 0.4),
        bout_s=log_uniform(rng, 10, 3000),
        pause_s=rng.uniform(1, 10),
    )
    return train_sound(train, rng, rate_hz)


def ticks(rng: np.random.Generator, rate_hz: int) -> Sound:
    """A recorder's own ticks, or packet headers taken for samples: broadband, brief, and exactly on time."""
    train = Train(
        pace_hz=log_uniform(rng, 0.7, 120),
        band_hz=(log_uniform(rng, 100, 3000), 20_000),
        pulse_s=log_uniform(rng, 0.00005, 0.0006),
        level_db=rng.uniform(-15, 10),
        unevenness=log_uniform(rng, 0.01, 0.3),
    )
    return train_sound(train, rng, rate_hz)


def generator(rng: np.random.Generator, rate_hz: int) -> Sound:
    """Hum from a generator up to 2.5 Hz off the mains, with the hiss that its brushes or a rectifier pulse."""
    hum = Train(
        pace_hz=rng.choice([50, 60]) + rng.uniform(-2.5, 2.5),
        band_hz=(40, log_uniform(rng, 200, 8000)),
        pulse_s=log_uniform(rng, 0.0003, 0.01),
        level_db=rng.uniform(0, 25),
        wander=log_uniform(rng, 0.0001, 0.003),
    )
    hiss = replace(
        hum,
        pace_hz=hum.pace_hz * rng.choice([1, 1, 2]),
        band_hz=(log_uniform(rng, 200, 2000), log_uniform(rng, 4000, 16000)),
        pulse="noise",
        pulse_s=log_uniform(rng, 0.001, 0.03),
        level_db=hum.level_db + rng.uniform(-25, 5),
    )
    return _together(rng, rate_hz, [hum, hiss])


def whine(rng: np.random.Generator, rate_hz: int) -> Sound:
    """Electronics or a tape: a few tones far apart, each with sidebands or a flutter."""
    count, beat_hz = rng.integers(1, 4), log_uniform(rng, 2, 230)
    pitches_hz = [log_uniform(rng, 500, min(18_000, 0.45 * rate_hz)) for _ in range(count)]
    sizes = from_db(rng.uniform(-15, 15)) * rng.lognormal(0, 0.7, count)
    depth, swing_hz = rng.uniform(0, 0.9), rng.choice([0, log_uniform(rng, 10, 400)])
    for time_s in noise.times(rate_hz):
        beat = np.sin(_angle(time_s, beat_hz))
        flutter = np.float32(swing_hz / beat_hz) * beat
        tones = [np.sin(_angle(time_s, hz) + flutter) for hz in pitches_hz]
        yield (sizes @ np.array(tones) * (1 + depth * beat)).astype(np.float32)


def _angle(time_s: NDArray[np.float64], hz: float) -> noise.Block:
    turns = time_s * hz
    return (2 * np.pi * (turns - np.floor(turns))).astype(np.float32)


def _shoal(rng: np.random.Generator, one: Train, count: int, spread: float) -> list[Train]:
    """Several like `one`, each with a pace and a distance of its own."""
    return [
        replace(one, pace_hz=one.pace_hz * rng.lognormal(0, spread), level_db=one.level_db - rng.uniform(0, 10))
        for _ in range(count)
    ]


def _together(rng: np.random.Generator, rate_hz: int, trains: Iterable[Train]) -> Sound:
    sounds = [train_sound(train, rng, rate_hz) for train in trains]
    return (np.sum(blocks, 0) for blocks in zip(*sounds, strict=True))
