"""The directions from which a block's sound arrives.

Each frequency is whitened, and the power is summed over them in every direction. The highest peak is an arrival. It is
then projected out of the covariance, with all its sidelobes, and the search is made again for a weaker one.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from wakeline.formats.arrays import BEARING_STEP_DEG, ELEVATION_STEP_DEG, Array, Values
from wakeline.numerics.frames import Frames, Spectra

# The search ends where cavitation noise does, or where a beam would be too narrow for the steps of the search.
HIGHEST_HZ, MOST_WAVELENGTHS = 12_000.0, 14
# It spans three octaves, which smear out grating lobes. Lower down, the sea's own noise has directions.
BAND_RATIO = 8
# Cross-correlations are looked up at this many lags in a period of the highest frequency.
LAGS_A_PERIOD = 12
MOST_ARRIVALS = 6
# An arrival stands this far above the other bearings: in standard deviations of the noise, which noise alone reaches
# less than once a day, and in those of the bearings themselves, which the sea's own directions spread.
NOISE_SIGMAS, BEARING_SIGMAS = 6.0, 3.0
# Pairs that correlate this clearly must agree on one direction, or they share no clock.
CLEAR_SIGMAS, LEAST_AGREEMENT = 6.0, 0.45
# A hydrophone is reversed where turning its sign raises the peak by this share, and the pairs then agree this well.
REVERSED_GAIN, REVERSED_AGREEMENT = 0.25, 0.7
# An arrival weaker than this share of the strongest is what is left of that one, which moved within the block.
LEFTOVER = 0.01


class Arrival(NamedTuple):
    """A plane wave."""

    bearing_deg: float
    elevation_deg: float
    sd_deg: float
    """Of the bearing, from the noise alone."""
    snr: float
    """Its power at one hydrophone over that of the noise, as a mean over the frequencies searched."""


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


class _Covariance(NamedTuple):
    matrices: Spectra
    """(frequencies, hydrophones, hydrophones), with ones on the diagonal."""
    hz: Values
    sigma: float
    """Of one pair's correlation, in noise."""


def scan(frames: Frames, array: Array) -> Scan:
    """The arrivals in a block. There are none where the hydrophones agree on no direction."""
    covariance, count = _covariance(frames, array), len(array.places)
    hz, pairs = covariance.hz, np.triu_indices(count, 1)
    sigma = covariance.sigma * np.sqrt(len(pairs[0]))
    # What is left of the covariance, and the projection that leaves it.
    left, projection = covariance.matrices, np.eye(count, dtype=np.complex64)
    peaks: list[_Peak] = []
    while True:
        noise = np.maximum(np.einsum("fii->f", left).real / (count - len(peaks)), 1e-6)
        excess = left / noise[:, None, None] - projection
        correlations = _correlations(excess[:, *pairs], hz)
        looked_up = correlations.ravel()[_lags(array, correlations.shape[1], float(hz[1] - hz[0]))]
        power = looked_up.sum(0)
        if not peaks and (fault := _fault(correlations, looked_up, count, covariance.sigma)):
            return fault
        if len(peaks) == min(MOST_ARRIVALS, count - 1) or (step := _highest(power, sigma)) is None:
            break
        bearing_deg, elevation_deg, width_deg = _refined(excess, projection, hz, array, step)
        steering = (projection @ array.steering(hz, bearing_deg, elevation_deg)[..., None])[..., 0]
        steering /= np.maximum(np.linalg.norm(steering, axis=1, keepdims=True), 1e-6)
        strength = np.einsum("fi,fij,fj->f", steering.conj(), left, steering).real
        peaks.append(_Peak(bearing_deg, elevation_deg, width_deg, float(power[step] / sigma), strength))
        projection = projection - steering[:, :, None] * steering[:, None].conj()
        left = projection @ covariance.matrices @ projection

    response, arrivals = np.maximum(1 + 2 * power.max(1) / count, 1e-3), list[Arrival]()
    for peak in peaks:
        snr = float(np.maximum(peak.strength / noise - 1, 0).mean()) / count
        if not arrivals or snr > LEFTOVER * arrivals[0].snr:
            arrivals.append(Arrival(peak.bearing_deg, peak.elevation_deg, peak.width_deg / peak.sigmas, snr))
            off_deg = (array.bearings_deg - peak.bearing_deg + 180) % 360 - 180
            response += count * snr * np.exp(-0.5 * (off_deg / max(peak.width_deg / 2, BEARING_STEP_DEG)) ** 2)
    return Scan(arrivals, response)


def _covariance(frames: Frames, array: Array) -> _Covariance:
    top_hz = min(HIGHEST_HZ, MOST_WAVELENGTHS / array.aperture_s, 0.9 * frames.hz[-1])
    first, stop = frames.hz.searchsorted([top_hz / BAND_RATIO, top_hz])
    # Frames that do not overlap are independent, and the others would add little.
    spectra = np.ascontiguousarray(frames.spectra[:, ::2, first:stop].transpose(2, 0, 1))
    power = spectra.real**2 + spectra.imag**2
    # Each hydrophone gets the same gain, and each frame the same weight, so that no click or call rules the block.
    gains = 1 / np.maximum(power.mean(2, keepdims=True), 1e-35)
    spectra *= np.sqrt(gains / np.maximum((power * gains).mean(1, keepdims=True), 1e-9))
    matrices = spectra @ spectra.conj().transpose(0, 2, 1)
    scale = 1 / np.sqrt(np.maximum(np.einsum("fii->fi", matrices).real, 1e-9))
    # Neighbouring bins of a sine window share a quarter of their power.
    sigma = np.sqrt(1.5 / (2 * spectra.shape[0] * spectra.shape[2]))
    return _Covariance(matrices * scale[:, :, None] * scale[:, None], frames.hz[first:stop], float(sigma))


def _correlations(cross_spectra: Spectra, hz: Values) -> NDArray[np.float32]:
    """(pairs, lags) from (frequencies, pairs): the mean over frequency at each lag, which runs round a whole frame."""
    first = round(hz[0] / (hz[1] - hz[0]))
    length = 1 << int(np.ceil(np.log2(LAGS_A_PERIOD * (first + len(hz)))))
    padded = np.zeros((cross_spectra.shape[1], length // 2 + 1), np.complex64)
    padded[:, first : first + len(hz)] = cross_spectra.T * np.float32(np.sqrt(length) / (2 * len(hz)))
    return np.asarray(np.fft.irfft(padded, norm="ortho"), np.float32)


@lru_cache(maxsize=8)
def _lags(array: Array, length: int, step_hz: float) -> NDArray[np.int32]:
    """(pairs, bearings, elevations): where each pair's correlation for each direction lies, among all pairs' lags."""
    leads_s = np.moveaxis(array.leads_s(array.bearings_deg[:, None], array.elevations_deg), -1, 0).astype(np.float32)
    one, other = np.triu_indices(len(array.places), 1)
    lags = np.rint((leads_s[other] - leads_s[one]) * np.float32(length * step_hz)).astype(np.int32) % length
    return np.asarray(lags + length * np.arange(len(one), dtype=np.int32)[:, None, None])


def _fault(correlations: NDArray[np.float32], looked_up: NDArray[np.float32], count: int, sigma: float) -> Scan | None:
    """An empty scan where the pairs correlate clearly, and yet no direction suits them, or only with a sign turned."""
    attainable, power = np.abs(correlations).max(1).sum(), looked_up.sum(0).ravel()
    if count < 3 or attainable < CLEAR_SIGMAS * sigma * len(correlations):
        return None
    member = (np.array(np.triu_indices(count, 1))[:, None] == np.arange(count)[:, None]).any(0).astype(np.float32)
    turned = (power - 2 * member @ looked_up.reshape(len(looked_up), -1)).max(1)
    # Turning one hydrophone mends its count − 1 pairs, which is a small share of a large array's.
    if turned.max() > max((1 + REVERSED_GAIN * min(8 / count, 1)) * power.max(), REVERSED_AGREEMENT * attainable):
        return Scan([], np.ones(1), int(turned.argmax()))
    return Scan([], np.ones(1)) if power.max() < LEAST_AGREEMENT * attainable else None


def _highest(power: NDArray[np.float32], sigma: float) -> tuple[int, int] | None:
    """Of (bearings, elevations), the step that stands highest among those at its elevation, if it is an arrival."""
    low, middle = np.quantile(power, [0.16, 0.5], axis=0) if len(power) > 1 else np.zeros((2, 1))
    contrast = power - middle
    if power.shape[1] > 1:
        # The sea's own noise grows toward the zenith, and a ship makes a peak below it.
        contrast *= np.diff(power, append=np.inf) <= 0
    row, column = map(int, np.unravel_index(contrast.argmax(), power.shape))
    spread = np.broadcast_to(middle - low, power.shape[1])[column]
    return (row, column) if contrast[row, column] > max(NOISE_SIGMAS * sigma, BEARING_SIGMAS * spread) else None


def _refined(
    excess: Spectra, projection: Spectra, hz: Values, array: Array, step: tuple[int, int]
) -> tuple[float, float, float]:
    """The bearing and elevation of a peak between the steps of the search, and its half width in bearing."""
    place = np.array([array.bearings_deg[step[0]], array.elevations_deg[step[1]]])
    steps = np.array(
        [BEARING_STEP_DEG * (len(array.bearings_deg) > 1), ELEVATION_STEP_DEG / 2 * (len(array.elevations_deg) > 1)]
    )
    width_deg = 90.0
    for shrink in (1, 0.5):
        around = place + np.array([[0, 0], [-1, 0], [1, 0], [0, -1], [0, 1]]) * steps * shrink
        steering = array.steering(hz, *around.T)
        power, passed = (
            ((steering.conj() @ it) * steering).real.sum((0, 2), dtype=float) for it in (excess, projection)
        )
        middle, *sides = power / passed  # the projection dims some directions, which would push the peak aside
        before, after = np.reshape(sides, (2, 2)).T
        bend = np.maximum(2 * middle - before - after, 1e-9 * abs(middle) + 1e-30)
        place += np.clip((after - before) / (2 * bend), -1, 1) * steps * shrink
        width_deg = min(float(np.sqrt(abs(middle) / bend[0])) * BEARING_STEP_DEG * shrink, 90.0)
    return float(place[0] % 360), float(place[1]), width_deg
