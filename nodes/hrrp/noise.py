"""Weak echoes: noise to train with, and an estimate of how much of it a frame holds.

Noise is in dB over the mean power of the frame that it is added to, so it counts from the training frames' own floor.
"""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from wakeline.nodes.hrrp.profiles import FLOORS, Profiles, contrast, levelled

# From noise that changes nothing to noise that hides all but the brightest scatterers.
FAINTEST_DB, STRONGEST_DB = -20.0, 4.0
# From a single pulse to a profile that is averaged over many.
MOST_LOOKS = 64
# Steadier noise harms less. A level is that of so many looks, and other noise is scaled to cost as much accuracy.
USUAL_LOOKS, _LOOKS_EXPONENT = 8, 0.27
# The share of draws in which the noise comes in patches, as sea clutter does, and a patch's length.
_PATCHY_SHARE, _PATCH_BINS = 0.25, 4
# In the other draws the noise comes from other Doppler or cross-range cells than the echo, and only adds its power.
_BEATING_SHARE = 0.5
# The meter learns from this many frames. A third are left as they are, and some are all but pure noise.
_METER_FRAMES, _METER_CLEAN, _METER_STRONGEST_DB = 12_000, 1 / 3, 18.0
# What the meter should read on a frame with no noise added, and on pure noise.
_READING_RANGE_DB = -22.0, 10.0
_METER_UNITS, _METER_RIDGE = 256, 0.1
_QUANTILES = np.array([0.05, 0.25, 0.5, 0.75])
# Higher differences between bins keep white noise and lose the echo, which the radar's bandwidth smooths.
_DIFFERENCE_ORDERS = (1, 2, 6)


def drawn_noise_db(
    count: int, clean_share: float, rng: np.random.Generator, strongest_db: float = STRONGEST_DB
) -> NDArray[np.float64]:
    """(count,) levels for `with_noise`, of which a `clean_share` are −∞."""
    return np.where(rng.random(count) < clean_share, -np.inf, rng.uniform(FAINTEST_DB, strongest_db, count))


def with_noise(profiles: Profiles, noise_db: NDArray[np.float64], rng: np.random.Generator) -> Profiles:
    """Magnitudes (frames, bins) under complex Gaussian noise of `noise_db` (frames,), of a random kind in each frame.

    Averaged over L looks, the noise's power is χ² with 2L degrees of freedom. One of these beats with the echo.
    """
    frames, bins = profiles.shape
    looks = MOST_LOOKS ** rng.random((frames, 1))
    patches = rng.gamma(2, 1 / 2, (frames, bins // _PATCH_BINS + 1)).repeat(_PATCH_BINS, 1)[:, :bins]
    texture = np.where(rng.random((frames, 1)) < _PATCHY_SHARE, patches, 1)
    level = 10 ** (noise_db[:, None] / 10) * (looks / USUAL_LOOKS) ** _LOOKS_EXPONENT
    power_a_look = level * np.square(profiles).mean(1, keepdims=True) * texture / looks
    in_phase = np.sqrt(power_a_look / 2) * rng.standard_normal(profiles.shape)
    noise = np.square(in_phase) + power_a_look * rng.gamma(looks - 0.5, size=profiles.shape)
    beat = 2 * profiles * in_phase * (rng.random((frames, 1)) < _BEATING_SHARE)
    return np.asarray(np.sqrt(np.maximum(np.square(profiles) + beat + noise, 0)), np.float32)


class NoiseMeter(NamedTuple):
    """An extreme learning machine on the height and the roughness of a frame's floor.

    It is fitted, since the training frames have a floor of their own, and that may differ by class.
    """

    hidden: NDArray[np.float64]
    """(measures, units)."""
    bias: NDArray[np.float64]
    output: NDArray[np.float64]

    @classmethod
    def fit(cls, profiles: Profiles, rng: np.random.Generator) -> Self:
        """Learn from the training `profiles` under noise of known levels."""
        noise_db = drawn_noise_db(_METER_FRAMES, _METER_CLEAN, rng, _METER_STRONGEST_DB)
        floors = _floor_measures(with_noise(rng.choice(profiles, _METER_FRAMES), noise_db, rng))
        hidden = rng.standard_normal((floors.shape[1], _METER_UNITS)) / floors.std(0)[:, None]
        hidden /= (floors @ hidden).std(0)
        bias = rng.standard_normal(_METER_UNITS) - floors.mean(0) @ hidden
        units = np.tanh(floors @ hidden + bias)
        normal = units.T @ units + _METER_RIDGE * np.eye(_METER_UNITS)
        return cls(hidden, bias, np.linalg.solve(normal, units.T @ noise_db.clip(*_READING_RANGE_DB)))

    def noise_db(self, profiles: Profiles) -> NDArray[np.float64]:
        """(frames,): about −22 for a frame like those of training, and 10 for noise alone."""
        units = np.tanh(_floor_measures(profiles) @ self.hidden + self.bias, dtype=np.float32)
        return np.asarray(units @ self.output)


def _floor_measures(profiles: Profiles) -> NDArray[np.float64]:
    """(frames, 14): the contrast, and quantiles of the log magnitudes and of their differences from bin to bin."""
    profiles = levelled(profiles)
    levels = np.log(profiles + np.float32(FLOORS[0]))
    places = (_QUANTILES * profiles.shape[1]).astype(np.intp)
    measures = [np.log(contrast(profiles) + 0.1)[:, None], np.sort(levels)[:, places]]
    for order in range(1, max(_DIFFERENCE_ORDERS) + 1):
        levels = levels - np.roll(levels, 1, 1)
        if order in _DIFFERENCE_ORDERS:
            measures.append(np.log(np.sort(np.abs(levels))[:, places[1:]] + 1e-3))
    return np.concatenate(measures, axis=1, dtype=np.float64)
