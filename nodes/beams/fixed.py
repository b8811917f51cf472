"""Fixed beams that cover the circle, and the envelope of each, at a small part of the cost of a steered beam.

The band is cut into parts so narrow that a delay is one change of phase, and no beam is turned back into sound.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from wakeline.formats.arrays import Array, Values
from wakeline.nodes.beams.covariance import covariances
from wakeline.numerics.frames import Framing, Spectra
from wakeline.numerics.jit import Floats, kernel
from wakeline.numerics.lanes import LANES, load, spread, store

# The band in which a far vessel cavitates. It ends lower where the array would be more wavelengths across than this.
HIGHEST_HZ, BAND_RATIO, MOST_WAVELENGTHS = 7_500.0, 10, 8
# An array so wide that the band would end below this has no fixed beams.
LOWEST_TOP_HZ = 1_000.0
# For each wavelength across the array at the top of the band. A vessel between two beams then loses about 1 dB.
BEAMS_A_WAVELENGTH, FEWEST_BEAMS = 8, 8
# The band is cut into parts this wide, or so narrow that a delay across the array is this share of a turn over one.
PART_HZ, PART_TURNS = 300.0, 0.4
# Moments louder than this many times the mean are limited. Gaussian noise on two hydrophones passes it 1 time in 25.
KNEE = 2.5
# Added to the covariance's diagonal, so that errors in the geometry do not cancel a vessel.
LOADING = 0.03


class FixedBeams(NamedTuple):
    """One block's."""

    bearings_deg: Values
    envelopes: Floats
    """(beams + 1, samples): the power over its mean, less one. The last row is that at the hydrophones themselves."""
    rate_hz: float


class _Layout(NamedTuple):
    bearings_deg: Values
    bins: slice
    to_time: Spectra
    """(samples in a hop, bins in a part): the inverse transform of one part."""
    steering: Spectra
    """(parts, hydrophones, beams)"""


def fixed_beams(spectra: Spectra, framing: Framing, array: Array) -> FixedBeams | None:
    """Minimum variance beams, on the measured covariance, which does not cancel a faint vessel."""
    if not (layout := _layout(array, framing)):
        return None
    (parts, count, beams), (samples, width) = layout.steering.shape, layout.to_time.shape
    by_part = spectra[layout.bins, :, :-1].reshape(parts, width, count, -1).transpose(0, 2, 1, 3)
    narrow = np.ascontiguousarray(layout.to_time @ by_part).reshape(parts, count, -1)
    matrices, sound = covariances(narrow, KNEE, keep=True)
    # Unscaled, each part counts by the gain that it has over its noise, which is best for a faint vessel.
    weights = np.linalg.inv(matrices + np.float32(LOADING) * np.eye(count, dtype=np.float32)) @ layout.steering
    power = np.zeros((beams + 1, sound.shape[3]), np.float32)
    _add_power(sound, np.ascontiguousarray(weights.transpose(0, 2, 1), np.complex64).view(np.float32), power)
    # Each place in a frame has its own mean, since the window is lower at its ends.
    by_place = power[:, : narrow.shape[2]].reshape(beams + 1, samples, -1)
    envelopes = (by_place / np.maximum(by_place.mean(2, keepdims=True), 1e-30) - 1).transpose(0, 2, 1)
    return FixedBeams(layout.bearings_deg, envelopes.reshape(beams + 1, -1), samples * framing.rate_hz / framing.hop)


@lru_cache(maxsize=8)
def _layout(array: Array, framing: Framing) -> _Layout | None:
    top_hz = min(HIGHEST_HZ, MOST_WAVELENGTHS / array.aperture_s, 0.9 * framing.hz[-1])
    if top_hz < LOWEST_TOP_HZ:
        return None
    count = max(round(BEAMS_A_WAVELENGTH * top_hz * array.aperture_s), FEWEST_BEAMS)
    bearings_deg = np.arange(count) * 360 / count
    bearings_deg = (bearings_deg[:1], array.axis_deg + bearings_deg[: count // 2 + 1], bearings_deg)[
        array.level_dimensions
    ]
    samples = max(round(min(PART_HZ, PART_TURNS / array.aperture_s) * framing.hop / framing.rate_hz), 1)
    width = round(samples * framing.length / framing.hop)
    first, stop = framing.hz.searchsorted([top_hz / BAND_RATIO, top_hz])
    bins = slice(first, stop - (stop - first) % width)
    moments = framing.taper / 2 + (np.arange(samples) + 0.5) * framing.hop / samples
    to_time = np.exp(2j * np.pi * np.outer(moments, np.arange(width)) / framing.length).astype(np.complex64)
    steering = array.steering(framing.hz[bins].reshape(-1, width).mean(1), bearings_deg, 0.0)
    return _Layout(bearings_deg, bins, to_time, np.ascontiguousarray(steering.transpose(0, 2, 1)))


@kernel
def _add_power(sounds: Floats, weights: Floats, power: Floats) -> None:
    """`weights` is (parts, beams, a pair of floats for each hydrophone)."""
    count, width, beams = sounds.shape[1], sounds.shape[3], weights.shape[1]
    for part in range(len(sounds)):
        sound = sounds[part]
        for t in range(0, width, LANES):
            for beam in range(beams):
                real = real_too = imaginary = imaginary_too = spread(0)  # four sums, so that none waits for another
                for one in range(count):
                    cosine, sine = weights[part, beam, np.uint64(2 * one)], weights[part, beam, np.uint64(2 * one + 1)]
                    along, across = load(sound, 2 * one * width + t), load(sound, (2 * one + 1) * width + t)
                    real, real_too = real + along * cosine, real_too + across * sine
                    imaginary, imaginary_too = imaginary + across * cosine, imaginary_too + along * sine
                real, imaginary = real + real_too, imaginary - imaginary_too
                store(power, beam * width + t, load(power, beam * width + t) + real * real + imaginary * imaginary)
            alone = load(power, beams * width + t)
            for plane in range(2 * count):
                alone += load(sound, plane * width + t) * load(sound, plane * width + t)
            store(power, beams * width + t, alone)
