"""DEMON spectra drawn directly, thousands of times faster than through sound, in the forms that tools make them."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter1d

from wakeline.replay.simulate.propellers import HARMONICS, Propeller, log_uniform, random_propeller

Values = NDArray[np.float64]


class Drawn(NamedTuple):
    """A spectrum and its truth."""

    power: Values
    """(bins,) from 0 Hz."""
    step_hz: float
    propeller: Propeller
    variances: tuple[float, float]
    """Of the shaft's rate and amplitude, as shares."""


def random_spectrum(rng: np.random.Generator, *, blades: int | None = None, clear: bool = False) -> Drawn:
    """A vessel's averaged spectrum. A `clear` one has one vessel and visible lines, as a beamformer gives."""
    propeller = random_propeller(rng, blades=blades)
    if rng.random() < 0.7:
        propeller = _in_service(rng, propeller)
    # A spectrum that ends at 50 Hz was made for merchant ships, and seldom shows a fast shaft.
    narrow = rng.random() < (0.6 if propeller.shaft_hz < 4.8 else 0.1) and propeller.shaft_hz * propeller.blades < 45
    segment_s = 10 if rng.random() < 0.8 else log_uniform(rng, max(3, 4 / propeller.shaft_hz), 25)
    step_hz = 1 / segment_s / rng.choice([1, 2], p=[0.7, 0.3] if narrow else [0.2, 0.8])
    hz = np.arange(0, 50 if narrow else 240, step_hz)
    # The main lobe, as a Gaussian: of Hann's window, or of a flatter one.
    lobe_hz = (0.6 if rng.random() < (0.8 if narrow else 0.2) else 0.42) / segment_s
    averages = log_uniform(rng, 1, 30) if not narrow or rng.random() < 0.15 else log_uniform(rng, 12, 120)
    smear = log_uniform(rng, 0.0003, 0.02 if narrow else 0.004)

    powers = np.abs(propeller.harmonics) ** 2
    lines = _comb(hz, propeller.shaft_hz, powers, lobe_hz, smear)
    if rng.random() < 0.25:  # a second shaft, or a second speed, with wear of its own
        second_hz = propeller.shaft_hz * (1 + rng.choice([-1, 1]) * log_uniform(rng, 0.003, 0.15))
        lines += _comb(
            hz, second_hz, rng.uniform(0.15, 0.8) * powers * rng.lognormal(0, 0.5, HARMONICS), lobe_hz, smear
        )
    floor = _floor(rng, hz, propeller.shaft_hz * propeller.blades)
    # From barely above the noise of the average to 30 dB above the floor.
    height = min(log_uniform(rng, 25 if clear else 5, 120 if narrow else 400) / np.sqrt(averages), 1000)
    lines *= height / (lines / floor).max()
    if not clear:
        lines += floor * height * _strangers(rng, hz, lobe_hz, smear)

    first, second = gaussian_filter1d(rng.standard_normal((2, len(hz))), 0.85 * lobe_hz / step_hz)
    # Wilson and Hilferty: the cube of a Gaussian is near a mean of periodograms.
    noise = np.maximum(1 - 1 / (9 * averages) + first / first.std() / (3 * np.sqrt(averages)), 0.1) ** 3
    power = floor * noise + lines + np.sqrt(2 * lines * floor / averages) * second / second.std()
    power = np.maximum(power, 0.1 * floor * noise)
    if narrow and rng.random() < 0.4:  # some tools average magnitudes, and call them power
        power = np.sqrt(power)
    power[hz < rng.uniform(0, 0.7)] = 0
    variances = (smear**2 * rng.chisquare(2) / 3, (0.01 + 0.5 / (1 + height)) * rng.chisquare(2) / 3)
    return Drawn(power, float(step_hz), propeller, variances)


def _in_service(rng: np.random.Generator, propeller: Propeller) -> Propeller:
    """With what ships at sea show beside their blades' swell: sharp pulses, once a turn and once a blade.

    The first kind lifts every harmonic of the shaft, so that the blade line stands only a little above its neighbours.
    """
    sizes = np.abs(propeller.harmonics)
    blade_orders = np.arange(1, HARMONICS + 1) / propeller.blades
    # On a sound screw the first kind is too weak to see, and the blade lines look like the comb of a faster shaft.
    strength = log_uniform(rng, 0.35, 1.5) if rng.random() < 0.85 else 0.0
    once_a_turn = strength * blade_orders ** -rng.uniform(0.25, 0.85)
    once_a_blade = rng.uniform(0.5, 1.8) * blade_orders ** -rng.uniform(0.25, 1.0) * (blade_orders % 1 == 0)
    unevenness = rng.lognormal(0, rng.uniform(0.05, 0.35), HARMONICS)
    sizes = np.hypot(sizes, sizes[propeller.blades - 1] * np.hypot(once_a_turn, once_a_blade) * unevenness)
    return replace(propeller, harmonics=(sizes / sizes.max()).astype(complex))


def _comb(hz: Values, spacing_hz: float, powers: Values, lobe_hz: float, smear: float) -> Values:
    order = np.clip(np.rint(hz / spacing_hz), 1, len(powers))
    width_hz = np.hypot(lobe_hz, smear * order * spacing_hz)
    apart = np.minimum(((hz - order * spacing_hz) / width_hz) ** 2, 1e4)
    # Fading and wander give a line skirts.
    shape = np.exp(-np.minimum(apart, 100) / 2) + 0.01 / (1 + apart**2 / 80)
    return np.asarray(powers[order.astype(int) - 1] * lobe_hz / width_hz * shape)


def _floor(rng: np.random.Generator, hz: Values, blade_hz: float) -> Values:
    """It rises toward 0 Hz with the sea's gusts, and under the blade lines because no two bursts are alike."""
    gusts = log_uniform(rng, 0.1, 10) / (1 + (hz / log_uniform(rng, 0.5, 4)) ** 2)
    bursts = log_uniform(rng, 0.1, 10) / (1 + (hz / (blade_hz * log_uniform(rng, 0.5, 5))) ** 2)
    ripple = np.interp(hz, np.linspace(0, hz[-1], 24), rng.normal(0, rng.uniform(0, 0.12), 24))
    return np.asarray((1 + gusts + bursts) * np.exp(ripple))


def _strangers(rng: np.random.Generator, hz: Values, lobe_hz: float, smear: float) -> Values:
    """Lines of machinery and of a fainter vessel, relative to the vessel's strongest."""
    lines = np.zeros(len(hz))
    for _ in range(rng.poisson(0.4)):
        powers = log_uniform(rng, 0.05, 1.5) * rng.uniform(0, 0.7) ** np.arange(4)
        lines += _comb(hz, log_uniform(rng, 1.5, hz[-1]), powers, lobe_hz, smear * rng.random())
    if rng.random() < 0.15:  # an engine's firing, which can be louder than the propeller
        powers = log_uniform(rng, 0.3, 6) * rng.lognormal(0, 0.6, 8) * rng.uniform(0.3, 0.9) ** np.arange(8)
        lines += _comb(hz, log_uniform(rng, 6, 40), powers, lobe_hz, log_uniform(rng, 0.001, 0.03))
    if rng.random() < 0.15:  # a four-stroke engine's cycle: a long, even comb, which is highest where cylinders fire
        orders = np.arange(1, HARMONICS + 1)
        powers = rng.lognormal(0, 0.7, HARMONICS) * orders ** -rng.uniform(0, 0.6) * log_uniform(rng, 0.15, 1.5)
        powers[0] *= rng.uniform(0.1, 1)
        powers[orders % rng.choice([6, 6, 8, 9]) == 0] *= log_uniform(rng, 1, 4)
        lines += _comb(hz, log_uniform(rng, 2.8, 8), powers, lobe_hz, log_uniform(rng, 0.0003, 0.004))
    if rng.random() < 0.12:
        other = random_propeller(rng)
        lines += _comb(hz, other.shaft_hz, log_uniform(rng, 0.03, 0.5) * np.abs(other.harmonics) ** 2, lobe_hz, smear)
    return lines
