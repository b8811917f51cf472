"""A vessel's sound as it passes."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from wakeline.replay.simulate import noise
from wakeline.replay.simulate.propellers import Propeller, random_propeller

CONTROL_RATE_HZ = 4000  # for the modulation, whose fastest lines that matter are near 200 Hz
STEPS_A_TURN = 512
SNAP = np.exp(-np.arange(12) / 3)  # its power dies away in a millisecond


@dataclass(frozen=True, kw_only=True)
class Vessel:
    """One vessel, audible from `start_s` for `duration_s` and closest half way."""

    propeller: Propeller
    start_s: float = 0.0
    duration_s: float = 60.0
    snr_db: float = 6.0
    """Over the calm sea, between 1 and 10 kHz, at its closest."""
    approach_db: float = 6.0
    """How much fainter it is at either end."""
    depth: float = 0.25
    """The modulation of its strongest line."""
    wander: float = 0.002
    """The standard deviation of its speed, as a share."""
    speed_change: float = 0.0
    """The share by which its speed changes, half way through, over `change_s`."""
    change_s: float = 40.0
    twin: float = 0.0
    """The share by which a second shaft turns faster. Zero for one shaft."""
    fading_db: float = 1.0
    """The standard deviation of multipath fading."""
    carrier_hz: tuple[float, float] = (800.0, 7000.0)
    """The corners of its cavitation spectrum."""
    sharpness: float = 1.0
    """The power to which a turn's modulation is raised. Above 1, each blade's pulse is briefer and higher."""
    crackle_db: float = 0.0
    """The standard deviation of its level, `crackle_hz` times a second, since no two blades cavitate alike."""
    crackle_hz: float = 100.0
    snaps_hz: float = 0.0
    """How many cavities a second collapse so loudly that they stand out, by about `snap_db`. Most are in a pulse."""
    snap_db: float = 10.0
    gust_db: float = 0.3
    """The standard deviation of its level over about a second, as it pitches in the waves."""
    flutter: float = 0.0
    """The standard deviation of its speed over about a second, as a share. A small boat's is large."""


def random_vessel(
    rng: np.random.Generator, *, shaft_hz: float | None = None, blades: int | None = None, **given: float
) -> Vessel:
    """A vessel with a sound propeller, and a random carrier, depth and wander. `given` sets any field."""
    drawn = {"depth": rng.uniform(0.15, 0.4), "wander": rng.uniform(0.0005, 0.003)}
    return Vessel(
        propeller=random_propeller(rng, shaft_hz=shaft_hz, blades=blades, worn=False),
        carrier_hz=(rng.uniform(300, 1500), rng.uniform(3000, 12000)),
        **(drawn | given),
    )


def vessel_sound(vessel: Vessel, rng: np.random.Generator, rate_hz: int) -> noise.Sound:
    """Cavitation noise, pulsed by the blades, that swells and dies away."""
    carrier = noise.coloured(rng, rate_hz, noise.band(rate_hz, *vessel.carrier_hz))
    speed, fading, gusts = noise.wandering(rng, 25), noise.wandering(rng, 40), noise.gusts(rng, 0.5)
    flutter = noise.gusts(rng, 0.3)
    turn = _one_turn(vessel)
    turns = rng.random()
    for time_s in noise.times(CONTROL_RATE_HZ):
        along = (time_s - vessel.start_s) / vessel.duration_s
        if along[-1] < 0 or along[0] >= 1:
            yield np.zeros(noise.BLOCK_S * rate_hz, np.float32)
            continue
        coarse = time_s[:: CONTROL_RATE_HZ // noise.GUST_RATE_HZ]
        changed = np.clip((along - 0.5) * vessel.duration_s / vessel.change_s + 0.5, 0, 1)
        shaft_hz = vessel.propeller.shaft_hz * (1 + vessel.speed_change * changed)
        shaft_hz *= 1 + vessel.wander * np.interp(time_s, coarse, speed(coarse))
        if vessel.flutter:
            shaft_hz *= 1 + vessel.flutter * np.interp(time_s, coarse, next(flutter))
        phase = turns + np.cumsum(shaft_hz) / CONTROL_RATE_HZ
        turns = phase[-1]
        power = turn[(phase * STEPS_A_TURN).astype(np.int64) % STEPS_A_TURN]
        if vessel.twin:
            power = (power + turn[(phase * (1 + vessel.twin) * STEPS_A_TURN).astype(np.int64) % STEPS_A_TURN]) / 2
        if vessel.snaps_hz:
            snaps = rng.random(len(power)) < vessel.snaps_hz / CONTROL_RATE_HZ * power**3 / np.mean(power**3)
            sizes = np.zeros(len(power))
            sizes[snaps] = 10 ** (rng.normal(vessel.snap_db, 4, snaps.sum()) / 10)
            power = power + np.convolve(sizes, SNAP)[: len(power)]
        # Spherical spreading along a straight course.
        power = power / (1 + (10 ** (vessel.approach_db / 10) - 1) * (2 * along - 1) ** 2)
        level_db = vessel.snr_db + np.interp(
            time_s, coarse, vessel.fading_db * fading(coarse) + vessel.gust_db * next(gusts)
        )
        if vessel.crackle_db:
            # At random moments, since even steps would make a line.
            knots_s = np.sort(rng.uniform(time_s[0], time_s[-1], round(noise.BLOCK_S * vessel.crackle_hz)))
            level_db += np.interp(time_s, knots_s, rng.normal(0, vessel.crackle_db, len(knots_s)))
        amplitude = np.sqrt(power) * 10 ** (level_db / 20) * (along >= 0) * (along < 1)
        yield next(carrier) * noise.stretched(amplitude, rate_hz)


def _one_turn(vessel: Vessel) -> NDArray[np.float64]:
    """Noise power through one turn of the shaft, with a mean of 1."""
    swing = np.fft.irfft(np.r_[0, vessel.propeller.harmonics], STEPS_A_TURN) * STEPS_A_TURN / 2
    power = (1 + swing * float(min(vessel.depth, -0.95 / swing.min()))) ** vessel.sharpness
    return np.asarray(power / power.mean())
