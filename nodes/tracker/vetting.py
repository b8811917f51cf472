"""What makes a comb and is no vessel, told by what it is.

Cavitation is broadband noise, modulated all the time and through much of each turn. Beats, echosounders and fish are
narrow in the carrier. Clicks are narrow in time. A call is brief. A codec keeps to its frame rate exactly.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from wakeline.nodes.messages.acoustic import ENVELOPE_RATE_HZ, Envelope
from wakeline.nodes.tracker import clicks
from wakeline.nodes.tracker.kinship import is_lone
from wakeline.nodes.tracker.search import WINDOW
from wakeline.nodes.tracker.segments import BINS, POINTS, STEP_HZ, joined, taper, transform
from wakeline.nodes.tracker.track import CLICKS, NARROWBAND, Track
from wakeline.numerics.bands import BAND_BINS, BANDS, LEAKAGE, LOW_BANDS, NEIGHBOURS
from wakeline.numerics.jit import Floats
from wakeline.numerics.loggrid import HIGHEST_HZ, MAINS, NOTCH_HZ, STEP, significance

LINES = 5  # the strongest lines are the ones examined
# Bands away from the strongest must move with it by this many standard deviations, or one show the comb by itself.
BROAD_SIGMA, BROAD_Z = 3.2, 9.0
# A short ping spills into other bands too, up to about this share of its modulation.
SPLATTER = 0.12
# Less than this share of its height in every other band is a trace of something else.
TRACE = 0.01
# A comb whose lines are fainter than this may gather those standard deviations over so many vettings.
FAINT_Z, BREADTHS = 100.0, 18
# The limiter flattens a loud band's modulation, so its leakage is allowed this margin.
LEAK_MARGIN = 2.0
# Low pulses modulate the bands from 3.4 to 6.4 kHz by less than this share of their most, in power.
LOW_SHARE = 0.05
EMPTY = 1e18
# A line with another this much higher, this near, is a sidelobe or a sideband of that one.
# Where mains hum is `HUM` times higher, so is a line near it, and a lone line anywhere: an alias, or a codec's mix.
SHADOW, SHADOW_HZ, HUM = 100.0, 2.5, 20.0
_MAINS_BINS = np.rint(np.outer(NOTCH_HZ[:MAINS], [1, 2, 3]) / STEP_HZ).astype(int).ravel()[:, None] + np.arange(-2, 3)
# Steady lines in noise fill at least half the time. A call fills less than this.
BRIEF = 0.3
# The frames of MP3, and of AAC at low rates. The commonest codecs and the mains never get this far.
CODEC_HZ = np.array([48_000 / 1152, 44_100 / 1152, 32_000 / 1152, 32_000 / 1024, 24_000 / 1024, 22_050 / 1024, 15.625])
CODEC_WITHIN_HZ = 0.012

Values = NDArray[np.complex64]


class Lines(NamedTuple):
    """The independent spectral values across a comb's lines, in each band."""

    hz: NDArray[np.float64]
    """(values,)"""
    values: Values
    """(bands, values)"""
    noise: Floats
    """(bands, values): `EMPTY` in an empty band."""
    shadowed: bool


def impostor(track: Track, segments: Sequence[Sequence[Envelope]], *, beside_clicks: bool) -> str | None:
    """What the comb is, if it is no vessel, from the envelopes of its latest segments."""
    lines_hz, ages = track.lines_hz(), range(len(segments))[::-1]
    lines_hz = lines_hz[lines_hz < HIGHEST_HZ][:LINES]  # a change of speed can carry a line out of the spectrum
    if not len(lines_hz):
        return "out of range"
    heights = track.heights()
    lone = is_lone(heights)
    wholes = [joined(part) for part in segments]
    found = [
        _lines(*whole, lines_hz * np.exp(-STEP * track.drift * age), lone)
        for whole, age in zip(wholes, ages, strict=True)
    ]
    if found[-1].shadowed:
        return "sidelobe"
    values, noise = np.hstack([lines.values for lines in found]), np.hstack([lines.noise for lines in found])
    envelopes = [envelope for part in segments for envelope in part]
    breadth = _breadth(values, noise, np.mean([envelope.baseline for envelope in envelopes], 0))
    track.breadths = [*track.breadths[1 - BREADTHS :], breadth]
    # Windows overlap, so a run of them is worth a third as many.
    gathered = np.sum(track.breadths, 0) / np.sqrt(len(track.breadths) * min(len(track.breadths), WINDOW))
    if max(breadth.max(), gathered.max() if heights.max() < FAINT_Z else 0) < BROAD_SIGMA:
        return NARROWBAND
    if _low_and_plain(track, values, noise):
        return "pulses"
    says = np.sqrt(np.maximum((np.abs(values) ** 2 / noise).mean(1) - 1, 1e-3) / noise.mean(1))
    beams = [says @ modulation for modulation, _ in wholes]
    bursts = [clicks.brief_bursts(part) for part in segments]
    if clicks.is_clicks(track, bursts, beams, [lines.hz for lines in found], beside_clicks):
        return CLICKS
    filled, exact_hz = _line_in_time(np.concatenate(beams), float(lines_hz[0]))
    if filled < BRIEF:
        return "brief"
    if np.abs(exact_hz - CODEC_HZ * np.maximum(np.rint(exact_hz / CODEC_HZ), 1)).min() < CODEC_WITHIN_HZ:
        return "codec"
    return None


def _lines(modulation: NDArray[np.int8], used: NDArray[np.bool_], lines_hz: NDArray[np.float64], lone: bool) -> Lines:
    spectra = transform(modulation.astype(np.float32)) * used[:, None]
    power = np.abs(spectra) ** 2
    apart = max(round(ENVELOPE_RATE_HZ / modulation.shape[1] / STEP_HZ), 1)
    bins, noise = [], []
    for line_hz in lines_hz:
        centre, reach = min(round(line_hz / STEP_HZ), BINS - 60), int(0.006 * line_hz / STEP_HZ / apart)
        around = round(max(1.5, 0.08 * line_hz) / STEP_HZ)
        level = np.median(power[:, max(centre - around, 5) : centre + around], 1) / np.float32(np.log(2))
        bins.append(centre + apart * np.arange(-reach, reach + 1))
        noise += [np.where(level > 0, level, np.float32(EMPTY))] * len(bins[-1])
    summed, near = power.sum(0), round(SHADOW_HZ / STEP_HZ)
    height = summed[bins[0]].max()
    # Below 10 Hz the sea's own gusts are that much higher than a line.
    shadowed = lines_hz[0] > 10 and summed[bins[0][0] - near : bins[0][-1] + near].max() > SHADOW * height
    beside_mains = np.abs(_MAINS_BINS - bins[0][0]).min() < 2 * near
    shadowed |= (lone or beside_mains) and summed[_MAINS_BINS].max() > HUM * height
    at = np.concatenate(bins)
    return Lines(at * STEP_HZ, spectra[:, at], np.array(noise).T, bool(shadowed))


def _breadth(values: Values, noise: Floats, baseline: Floats) -> NDArray[np.float64]:
    """How clearly bands away from the strongest show the comb, beyond its leakage, in standard deviations.

    (3,): for all of them, for the next few above, and for the next few below.
    """
    heights = (np.abs(values) ** 2 / noise).mean(1)
    depths = np.sqrt(np.maximum(np.abs(values) ** 2 - noise, 0).mean(1))
    # A loud tone fills its neighbours too, so of the bands that show the comb well, take the loudest.
    peak = int((depths * baseline * (heights - 1 >= (heights.max() - 1) / 3)).argmax())
    near, leakage = NEIGHBOURS[peak].copy(), LEAKAGE.copy()
    if BAND_BINS[peak - 1] > 1 and 0 < peak < BANDS - 1:
        # A tone in a wide band is near one neighbour only.
        other = peak + (1 if heights[peak + 1] < heights[peak - 1] else -1)
        near[other], leakage[other, peak] = False, LEAKAGE.max()
    far = ~near & (baseline > 0)
    if heights[far].max(initial=0) - 1 < TRACE * (heights[peak] - 1):
        return np.zeros(3)
    leaks = LEAK_MARGIN * leakage * baseline * near / np.maximum(baseline, 1e-30)[:, None]
    leaks[:, peak] += SPLATTER
    if (far & (significance(heights, values.shape[1]) > BROAD_Z) & (depths > 2 * leaks @ depths)).any():
        return np.full(3, 2 * BROAD_SIGMA)
    reference = (np.sqrt(np.maximum(heights - 1, 1e-6)[:, None] / noise) * values)[near].sum(0)
    reference /= np.linalg.norm(reference) + 1e-30
    moves = (values @ reference.conj()).real
    own, precision = moves - leaks @ np.abs(moves), 2 / (noise @ np.abs(reference) ** 2 + 1e-30)
    distance = np.arange(BANDS) - peak
    groups = far & np.array([far, (distance > 0) & (distance <= 4), (distance < 0) & (distance >= -4)])
    return np.asarray(groups @ (precision * own) / np.sqrt(groups @ precision + 1e-30), np.float64)


def _low_and_plain(track: Track, values: Values, noise: Floats) -> bool:
    """Whether it is a slow beat with no blade line, in the low bands only, as fish and minke whales make."""
    if track.spacing_hz() > clicks.ANIMAL_HZ[1] or track.lines_hz()[0] > 2.5 * track.spacing_hz():
        return False
    squares = (np.abs(values) ** 2 - noise).mean(1)[(noise < EMPTY).any(1)]
    high = min(LOW_BANDS, len(squares) - 1)
    return bool(squares[high : high + 2].mean() < LOW_SHARE * squares[:high].max(initial=0))


def _line_in_time(beam: Floats, line_hz: float) -> tuple[float, float]:
    """The share of the time that a line fills, and its exact frequency."""
    points = 4 * POINTS
    spectrum = np.fft.rfft((beam - beam.mean()) * taper(len(beam)), points, norm="ortho")
    step_hz = ENVELOPE_RATE_HZ / points
    centre, reach = round(line_hz / step_hz), round(min(max(0.6, 0.02 * line_hz), 0.7 * line_hz) / step_hz)
    around = spectrum[centre - reach : centre + reach + 1]
    power = np.abs(np.fft.ifft(around * np.hanning(len(around)), 2048)) ** 2
    filled = power.sum() ** 2 / max((power**2).sum(), 1e-30) / (len(power) * len(beam) / points)
    return float(filled), (centre - reach + int(np.abs(around).argmax())) * step_hz
