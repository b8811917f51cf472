"""The directions from which a block's sound arrives.

Each frequency is whitened, and the power is summed over them in every direction. The highest peak is an arrival. It is
then projected out of the covariance, with all its sidelobes, and the search is made again for a weaker one.
"""

from typing import NamedTuple

import numpy as np

from wakeline.formats.arrays import BEARING_STEP_DEG, ELEVATION_STEP_DEG, Array, Values
from wakeline.nodes.beams.correlations import Correlator, correlator
from wakeline.nodes.beams.covariance import covariances
from wakeline.nodes.beams.tracks import Arrival
from wakeline.nodes.messages.bearing_course import turn_deg
from wakeline.numerics.frames import Framing, Spectra
from wakeline.numerics.jit import Floats

# The search ends where cavitation noise does, or where a beam would be too narrow for the steps of the search.
HIGHEST_HZ, MOST_WAVELENGTHS = 12_000.0, 14
# It spans three octaves, which smear out grating lobes. Lower down, the sea's own noise has directions.
BAND_RATIO = 8
# Each frame above this share of the mean power gets the same weight, so that no click or call rules the block.
KNEE = 1e-4
MOST_ARRIVALS = 6
# An arrival stands this far above the other bearings: in standard deviations of the noise, which noise alone reaches
# less than once a day, and in those of the bearings themselves, which the sea's own directions spread.
NOISE_SIGMAS, BEARING_SIGMAS = 6.0, 3.0
# Pairs that correlate this clearly must agree on one direction, or they share no clock.
CLEAR_SIGMAS, LEAST_AGREEMENT = 6.0, 0.45
# A hydrophone is reversed where turning its sign raises the peak by this share, and the pairs then agree this well.
REVERSED_GAIN, REVERSED_AGREEMENT = 0.25, 0.7
# Where the pairs correlate this well with no delay, all channels hold the same sound, such as mains hum.
COMMON_CORRELATION = 0.15
# An arrival weaker than this share of those before it is what is left of them, as they moved within the block.
LEFTOVER = 0.015


class Scan(NamedTuple):
    """What one block holds."""

    arrivals: list[Arrival]
    """Strongest first."""
    response: Values
    """(`Array.bearings_deg`,): the power on each bearing over the noise's, with the arrivals' sidelobes taken out."""
    reversed: int | None = None
    """The hydrophone that hears the strongest arrival with the opposite sign. There are then no arrivals."""


class _Peak(NamedTuple):
    bearing_deg: float
    elevation_deg: float
    width_deg: float
    sigmas: float
    strength: Values
    """(frequencies,): the power that is projected out with it."""


def scan(spectra: Spectra, framing: Framing, array: Array) -> Scan:
    """The arrivals in a block's spectra. There are none where the hydrophones agree on no direction."""
    top_hz = min(HIGHEST_HZ, MOST_WAVELENGTHS / array.aperture_s, 0.9 * framing.hz[-1])
    first, stop = framing.hz.searchsorted([top_hz / BAND_RATIO, top_hz]).tolist()
    pairs, count = correlator(array, float(framing.hz[1]), first, stop), len(array.places)
    coherence = _coherence(spectra[first:stop])
    # Of one pair's correlation in noise. Frames overlap, so only a share of their values is independent.
    pair_sigma = np.sqrt(0.5 * framing.length / (framing.hop * len(coherence) * spectra.shape[2]))
    sigma = pair_sigma * np.sqrt(count * (count - 1) / 2)
    # What is left of the covariance, and the projection that leaves it.
    left, projection = coherence, np.broadcast_to(np.eye(count, dtype=np.complex64), coherence.shape)
    peaks, rank = list[_Peak](), count
    while True:
        noise = np.maximum(np.einsum("fii->f", left).real / rank, 1e-6)
        excess = pairs.correlations(left * (1 / noise)[:, None, None] - projection)
        shares = pairs.shares(excess)
        power = shares.sum(0) / 2
        if rank > 1 and _is_common(excess, power, array):
            steering = _unit(projection.sum(2, keepdims=True))
        elif rank == count and (refusal := _disagreement(pairs.highest_at_any_lag(coherence), shares, pair_sigma)):
            return refusal
        elif rank == 1 or len(peaks) == MOST_ARRIVALS or (step := _highest(power, sigma)) is None:
            return _result(peaks, noise, power, array)
        else:
            bearing_deg, elevation_deg, width_deg = _refined(pairs, excess, projection, rank, step)
            steering = _unit(projection @ array.steering(pairs.hz, bearing_deg, elevation_deg)[..., None])
            strength = (steering.conj() * (left @ steering)).real.sum((1, 2))
            peaks.append(_Peak(bearing_deg, elevation_deg, width_deg, float(power[step] / sigma), strength))
        projection = projection - steering * steering.conj().transpose(0, 2, 1)
        left, rank = projection @ coherence @ projection, rank - 1


def _unit(vectors: Spectra) -> Spectra:
    return np.asarray(vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-6))


def _is_common(excess: Floats, power: Floats, array: Array) -> bool:
    """Whether the strongest sound is on all channels at once. On a line it would be a vessel abeam."""
    undelayed = excess[:, excess.shape[1] // 2]
    return bool(array.level_dimensions == 2 and undelayed.mean() > COMMON_CORRELATION and undelayed.sum() > power.max())


def _coherence(spectra: Spectra) -> Spectra:
    """(frequencies, hydrophones, hydrophones), with ones on the diagonal."""
    matrices, _ = covariances(spectra, KNEE)
    scale = 1 / np.sqrt(np.maximum(np.einsum("fii->fi", matrices).real, 1e-20))
    return np.asarray(matrices * (scale[:, :, None] * scale[:, None]))


def _result(peaks: list[_Peak], noise: Floats, power: Floats, array: Array) -> Scan:
    """From the peaks, and the noise at each frequency and the power in each direction that they leave."""
    count, arrivals = len(array.places), list[Arrival]()
    response = np.maximum(1 + 2 * power.max(0) / count, 1e-3).astype(float)
    for peak in peaks:
        snr = float(np.maximum(peak.strength / noise - 1, 0).mean()) / count
        if snr > LEFTOVER * sum(arrival.snr for arrival in arrivals):
            arrivals.append(Arrival(peak.bearing_deg, peak.elevation_deg, peak.width_deg / peak.sigmas, snr))
            off_deg = turn_deg(peak.bearing_deg, array.bearings_deg)
            response += count * snr * np.exp(-0.5 * (off_deg / max(peak.width_deg / 2, BEARING_STEP_DEG)) ** 2)
    return Scan(arrivals, response)


def _disagreement(highest: Floats, shares: Floats, pair_sigma: float) -> Scan | None:
    """An empty scan where the pairs correlate clearly, and yet no direction suits them, or only with a sign turned."""
    count, attainable, power = len(shares), highest.sum(), shares.sum(0) / 2
    if count < 3 or highest.mean() < CLEAR_SIGMAS * pair_sigma:
        return None
    turned = (power - 2 * shares).max((1, 2))
    # Turning one hydrophone mends its count − 1 pairs, which is a small share of a large array's.
    if turned.max() > max((1 + REVERSED_GAIN * min(8 / count, 1)) * power.max(), REVERSED_AGREEMENT * attainable):
        return Scan([], np.ones(1), int(turned.argmax()))
    return Scan([], np.ones(1)) if power.max() < LEAST_AGREEMENT * attainable else None


def _highest(power: Floats, sigma: float) -> tuple[int, int] | None:
    """Of (elevations, bearings), the step that stands highest among those at its elevation, if it is an arrival."""
    bearings = power.shape[1]
    # The 16th percentile lies a standard deviation under the median.
    low, middle = np.sort(power)[:, [int(0.16 * bearings), bearings // 2]].T * (bearings > 1)
    contrast = power - middle[:, None]
    if len(power) > 1:
        # The sea's own noise grows toward the zenith, and a ship makes a peak below it.
        contrast[:-1] *= power[1:] <= power[:-1]
        contrast[-1] = 0
    row, column = divmod(int(contrast.argmax()), bearings)
    least = max(NOISE_SIGMAS * sigma, BEARING_SIGMAS * (middle[row] - low[row]))
    return (row, column) if contrast[row, column] > least else None


def _refined(
    pairs: Correlator, excess: Floats, projection: Spectra, rank: int, step: tuple[int, int]
) -> tuple[float, float, float]:
    """The bearing and elevation of a peak between the steps of the search, and its half width in bearing."""
    array, both = pairs.array, np.array([excess, pairs.correlations(projection)])
    place = np.array([array.bearings_deg[step[1]], array.elevations_deg[step[0]]])
    steps = np.array(
        [BEARING_STEP_DEG * (len(array.bearings_deg) > 1), ELEVATION_STEP_DEG / 2 * (len(array.elevations_deg) > 1)]
    )
    width_deg = 90.0
    for shrink in (1, 0.5):
        around = place + np.array([[0, 0], [-1, 0], [1, 0], [0, -1], [0, 1]]) * steps * shrink
        power, passed = pairs.power_at(both, *around.T)
        heights = power / (rank / 2 + passed)  # the projection dims some directions, which would push the peak aside
        middle, before, after = heights[0], heights[1::2], heights[2::2]
        bend = np.maximum(2 * middle - before - after, 1e-9 * abs(middle) + 1e-30)
        place += np.clip((after - before) / (2 * bend), -1, 1) * steps * shrink
        width_deg = min(float(np.sqrt(abs(middle) / bend[0])) * BEARING_STEP_DEG * shrink, 90.0)
    return float(place[0] % 360), float(place[1]), width_deg
