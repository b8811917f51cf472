"""A comb's spectra over all the time that it is there, in one transform: finer than the segments', and on no grid."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from wakeline.nodes.messages.acoustic import ENVELOPE_RATE_HZ
from wakeline.nodes.tracker.excerpt import Excerpt, Lines
from wakeline.nodes.tracker.search import COSTS
from wakeline.nodes.tracker.segments import FLOOR_BIAS, GROUP_BANDS, LINE_RATIO, TOP_HZ
from wakeline.nodes.tracker.transforms import Complex, band_spectra, combined_power, power_of, quick_length
from wakeline.numerics.bands import BANDS, NEIGHBOURS
from wakeline.numerics.jit import Floats
from wakeline.numerics.loggrid import FLOOR_HZ, FLOOR_SHARE, MAINS, NOTCH_HZ, OFFSETS, floor_of, significance

ORDERS = np.arange(1, len(OFFSETS) + 1, dtype=np.float64)
MAINS_HZ = np.outer(NOTCH_HZ[:MAINS], ORDERS[:4])
# The segments place a line within about this much. So many spacings are tried within that.
PLACED_HZ, SPACINGS = 0.04, 65
# A harmonic this significant is one of the comb's lines.
LINE_Z = 4.0
# No band of noise has a floor below this. One that does holds a tone, and deserves no more weight.
LEAST_NOISE = 100.0
# Less than this share of the strongest band's lines, in every band away from it, may have leaked from there.
LEAKED = 0.02

_EACH_BAND = np.arange(BANDS + 1)
_TRIED = np.linspace(-1, 1, SPACINGS)


@dataclass(frozen=True)
class CombSpectra:
    """Spectra here begin at 0 Hz, in steps of `step_hz`."""

    lines: Lines
    """With the spacing made exact."""
    points: int
    ratio: Floats
    """(bins,): the power of the comb's band group, over `floor`."""
    floor: Floats
    score: float
    """The comb's score, as the search reckons it."""
    heights: Floats
    """(orders,): each harmonic's significance."""
    harmonic_power: Floats
    """(orders,): its power above the floor."""
    on_comb: NDArray[np.bool_]
    """(bins,): where the harmonics may lie."""
    bins: NDArray[np.int64]
    """Those that the lines fill."""
    gains: Floats
    """The share of each of `bins` that is line and not noise."""
    cross: Complex
    """(bands, bands): the bands' cross-spectra in those bins, over their noise."""
    noise_cross: Complex
    """The same beside the strongest line."""
    line_noise: Floats
    """(bands,): the noise under the lines."""
    hiss: Floats
    """(bands,): the noise from 100 Hz up."""

    @property
    def step_hz(self) -> float:
        return ENVELOPE_RATE_HZ / self.points

    @cached_property
    def peak(self) -> int:
        """The bin of the strongest line."""
        return int(self.bins[self.ratio[self.bins].argmax()])

    @property
    def peak_hz(self) -> float:
        """Its frequency, from a parabola through the three highest bins."""
        before, top, after = np.sqrt(self.ratio[self.peak - 1 : self.peak + 2])
        between = (after - before) / (2 * max(2 * top - before - after, abs(after - before), 1e-9))
        return float((self.peak + between) * self.step_hz)

    @cached_property
    def hum(self) -> float:
        """The highest line of the mains, over its floor."""
        return float(self.ratio[np.rint(MAINS_HZ / self.step_hz).astype(int)[..., None] + np.arange(-2, 3)].max())

    @cached_property
    def values(self) -> float:
        """The number of independent values in `cross`. Padding makes two bins of each."""
        return max(float(self.gains.sum() ** 2 / (self.gains @ self.gains)) / 2, 1.0)

    @cached_property
    def excess(self) -> Floats:
        """(bands,): the lines' power above each band's noise."""
        return np.asarray(np.maximum(self.cross.diagonal().real - 1, 0), np.float32)

    @cached_property
    def agreement(self) -> Complex:
        """(bands,): each band's cross-spectrum with those that it cannot leak into, weighed by what they show."""
        weights = ~NEIGHBOURS * np.sqrt(self.excess + 0.05) * (self.hiss > 1)
        return np.asarray((self.cross * weights).sum(1) / (np.linalg.norm(weights, axis=1) + 1e-9), np.complex64)

    @property
    def breadth(self) -> float:
        """How clearly other bands move with the strongest, in standard deviations."""
        best = self.excess.argmax()
        if self.excess[~NEIGHBOURS[best]].max() < LEAKED * self.excess[best]:
            return 0.0
        return float(abs(self.agreement[best]) * np.sqrt(2 * self.values / (1 + self.excess[best])))

    @property
    def matched(self) -> Floats:
        """(bands,): the weights, with a sum of 1, that show the comb best."""
        excess = np.maximum(self.excess, 1e-3) * (self.hiss > 1)
        weights = np.sqrt(excess / np.maximum(self.line_noise, LEAST_NOISE))
        return np.asarray(weights / (weights.sum() + 1e-30), np.float32)

    def waveform(self, beat: Complex) -> Floats:
        """(points,): the part of a signal that makes the lines, from its spectrum `beat` at `points`."""
        lines = np.zeros_like(beat)
        lines[self.bins] = beat[self.bins] * self.gains
        return np.asarray(np.fft.irfft(lines, self.points, norm="ortho"), np.float32)


def comb_spectra(excerpt: Excerpt, lines: Lines) -> CombSpectra:
    """Of a comb that fills the excerpt."""
    points = quick_length(2 * excerpt.modulation.shape[1])
    step_hz = ENVELOPE_RATE_HZ / points
    bands = band_spectra(excerpt.modulation, excerpt.baseline > 0, _EACH_BAND, points)
    bands *= np.float32(np.sqrt(points))  # so that a band's floor is about its variance
    noise = _floor(power_of(bands, int(TOP_HZ / step_hz)), step_hz, 1)
    power = combined_power(bands, noise, GROUP_BANDS[lines.group, None], silent=1.0, least=LEAST_NOISE)
    (floor,) = _floor(power, step_hz, 1e-6)
    ratio = np.maximum(power[0] / floor, 1e-3)

    score, spacing_hz = _best_spacing(ratio, step_hz, excerpt.duration_s, lines)
    harmonics = _zones(spacing_hz * ORDERS, step_hz, lines.smear, spacing_hz, len(ratio))
    heights, harmonic_power = _heights(ratio, floor, harmonics) * lines.is_free(spacing_hz * ORDERS)
    own = np.concatenate([_zones(lines.hz, step_hz, lines.smear, spacing_hz, len(ratio)), harmonics[heights > LINE_Z]])
    filled = _covered(own, len(ratio))
    bins = filled.nonzero()[0]
    smoothed = (ratio[bins - 1] + 2 * ratio[bins] + ratio[bins + 1]) / 4
    gains = np.maximum(1 - 2 / np.maximum(smoothed, 1e-3), 1e-3) * np.sqrt(smoothed / (smoothed.max() + 1e-9) + 1e-6)

    on_comb, peak = filled | _covered(harmonics, len(ratio)), bins[ratio[bins].argmax()]
    around = slice(max(peak - int(3 / step_hz), 2), min(peak + int(3 / step_hz), len(ratio)))
    under_lines = noise.take(bins, 1)
    return CombSpectra(
        lines=lines._replace(spacing_hz=spacing_hz),
        points=points,
        ratio=ratio,
        floor=floor,
        score=score,
        heights=heights,
        harmonic_power=harmonic_power,
        on_comb=on_comb,
        bins=bins,
        gains=gains,
        cross=_cross(bands.take(bins, 1), under_lines, gains),
        noise_cross=_cross(bands[:, around], noise[:, around], ~on_comb[around] & (ratio[around] < LINE_RATIO)),
        line_noise=under_lines @ gains / gains.sum(),
        hiss=noise[:, int(100 / step_hz) :].mean(1),
    )


def _floor(power: Floats, step_hz: float, least: float) -> Floats:
    floor = floor_of(power, step_hz, LINE_RATIO)
    floor *= np.float32(1 / FLOOR_BIAS)
    return floor.clip(least, np.inf, out=floor)


def _best_spacing(ratio: Floats, step_hz: float, duration_s: float, lines: Lines) -> tuple[float, float]:
    """The comb's highest score at any spacing near its own, and that spacing."""
    doubt = lines.smear + PLACED_HZ / lines.hz[0]
    spacings_hz = lines.spacing_hz * (1 + doubt * _TRIED)
    hz = spacings_hz[:, None] * ORDERS[: len(COSTS)]
    beyond, below = np.modf(hz / step_hz)
    lower, upper = (ratio.take(below.astype(int) + step, mode="clip") for step in range(2))
    seen = (lower + beyond * (upper - lower)) * lines.is_free(hz)
    # A floor measured on n values makes a ratio R only as unlikely as an exact floor makes n ln(1 + R/n).
    floor_values = 2 * duration_s * np.minimum(np.maximum(FLOOR_HZ, FLOOR_SHARE * hz), hz)
    heights = significance(floor_values * np.log1p(seen / floor_values), 1.0)
    scores = np.maximum(heights - COSTS, 0).sum(1)
    best = scores.argmax() if scores.any() else SPACINGS // 2
    return float(scores[best]), float(hz[best, 0])


def _zones(hz: NDArray[np.float64], step_hz: float, smear: float, spacing_hz: float, bins: int) -> NDArray[np.int64]:
    """(lines, 2): the first bin that each line may fill, and the one past the last. Empty above the spectrum."""
    reach = np.minimum(2 + smear * hz / step_hz, max(0.3 * spacing_hz / step_hz, 1))
    ends = np.rint(np.array([hz / step_hz - reach, hz / step_hz + reach + 1]).T)
    return np.asarray(ends.clip(2, bins - 1), np.int64)


def _covered(zones: NDArray[np.int64], bins: int) -> NDArray[np.bool_]:
    covered = np.zeros(bins, bool)
    for first, stop in zones.tolist():
        covered[first:stop] = True
    return covered


def _heights(ratio: Floats, floor: Floats, zones: NDArray[np.int64]) -> Floats:
    """(2, zones): each one's significance, as a thin line or a smeared one, and its power above the floor."""
    widths = zones[:, 1] - zones[:, 0]
    sums, peaks = (how.reduceat(ratio, zones.ravel())[::2] * (widths > 0) for how in (np.add, np.maximum))
    values = np.maximum(widths / 2, 1)
    smeared = significance(sums / np.maximum(widths, 1), values.astype(np.float32))
    heights = np.maximum(smeared, np.maximum(peaks - np.log(values) - 1, 0)).astype(np.float32)
    return np.array([heights, np.maximum(sums - widths, 0) * floor[zones[:, 0]] * (heights > 2)], np.float32)


def _cross(values: Complex, noise: Floats, weights: NDArray[np.floating] | NDArray[np.bool_]) -> Complex:
    white = values / np.sqrt(noise)
    return np.asarray((white * weights) @ white.conj().T / max(weights.sum(), 1e-9), np.complex64)
