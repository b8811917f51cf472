"""How a propeller modulates its own cavitation noise."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from wakeline.nodes.messages.acoustic import BLADE_COUNTS

HARMONICS = 42  # six blade lines of a seven-bladed propeller
# Merchant shafts have a median of 2.3 Hz, and nine in ten lie between 1.2 and 4.3 Hz.
MERCHANT_HZ, MERCHANT_SPREAD, MERCHANT_SHARE = 2.3, 0.39, 0.72
# Smaller craft turn faster, up to where the blade line leaves the analysed range.
FASTEST_SHAFT_HZ, FASTEST_BLADE_HZ = 55.0, 220.0


@dataclass(frozen=True)
class Propeller:
    """Noise power goes as 1 + Re Σ harmonics[h − 1] exp(2πi h turns)."""

    shaft_hz: float
    blades: int
    harmonics: NDArray[np.complex128]


def random_propeller(
    rng: np.random.Generator, *, shaft_hz: float | None = None, blades: int | None = None, worn: bool | None = None
) -> Propeller:
    """Each blade bursts into cavitation once a turn, with a strength and a timing of its own.

    A `worn` one has what real spectra add to that: uneven lines, and lines that go missing.
    """
    blades = blades or int(rng.choice(BLADE_COUNTS))
    shaft_hz = shaft_hz or _shaft_hz(rng, blades)
    worn = rng.random() < 0.7 if worn is None else worn
    orders = np.arange(1, HARMONICS + 1)

    unevenness = log_uniform(rng, 0.1, 1.2) if worn else rng.uniform(0.2, 0.7)
    balanced = worn and rng.random() < 0.14  # blades so alike that only the blade lines show
    if balanced:
        unevenness = log_uniform(rng, 0.003, 0.06)
    strengths = rng.lognormal(0, unevenness, blades)
    if worn and not balanced and rng.random() < 0.25:  # one damaged blade cavitates first
        strengths[0] *= rng.uniform(1.5, 5)
    if worn and blades % 2 == 0 and rng.random() < 0.12:  # opposite blades alike: only even harmonics
        strengths = np.tile(strengths[: blades // 2], 2) * rng.lognormal(0, 0.04, blades)
    arrivals = (np.arange(blades) + rng.normal(0, rng.uniform(0, 0.04) * unevenness, blades)) / blades
    harmonics = np.exp(-2j * np.pi * orders[:, None] * arrivals) @ strengths / strengths.sum()

    # A burst is a broad swell through the hull's wake, and a sharp collapse. Widths are in blade periods.
    swell, collapse, sharp_share = rng.uniform(0.1, 0.45), rng.uniform(0.03, 0.15), log_uniform(rng, 0.04, 0.9)
    angle = 2 * np.pi * orders / blades
    harmonics *= (1 - sharp_share) * np.exp(-0.5 * (swell * angle) ** 2) + sharp_share * np.exp(
        -0.5 * (collapse * angle) ** 2
    )
    if not balanced and rng.random() < 0.7:  # a bent shaft or an unbalanced screw
        size = abs(harmonics[blades - 1]) * log_uniform(rng, 0.1, 3.0)
        harmonics[:3] += size * log_uniform(rng, 0.1, 0.7) ** np.arange(3) * np.exp(2j * np.pi * rng.random(3))
    if (
        worn and not balanced and rng.random() < 0.55
    ):  # something that happens once a turn, such as a rub or a tip vortex
        size = abs(harmonics[blades - 1]) * log_uniform(rng, 0.4, 3.0)
        harmonics += size * orders ** -rng.uniform(0.25, 1.1) * np.exp(2j * np.pi * rng.random(HARMONICS))
    if worn:
        harmonics *= rng.lognormal(0, rng.uniform(0.1, 0.4), HARMONICS)
        if rng.random() < 0.2:
            harmonics[0] *= rng.uniform(0, 0.4)
    return Propeller(shaft_hz, blades, harmonics / np.abs(harmonics).max())


def _shaft_hz(rng: np.random.Generator, blades: int) -> float:
    if rng.random() < MERCHANT_SHARE:
        return float(max(rng.lognormal(np.log(MERCHANT_HZ), MERCHANT_SPREAD), rng.uniform(0.72, 1.0)))
    return log_uniform(rng, 3.0, min(FASTEST_SHAFT_HZ, FASTEST_BLADE_HZ / blades))


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    """A number whose logarithm is uniform."""
    return float(low * (high / low) ** rng.random())
