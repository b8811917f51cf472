"""A beam's power in every direction, as a sum of the pairs' cross-correlations at the delays of that direction."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from wakeline.formats.arrays import Array, Values
from wakeline.numerics.frames import Spectra
from wakeline.numerics.jit import Floats, Indices, kernel

# Cross-correlations are worked out at this many lags in a period of the highest frequency.
LAGS_A_PERIOD = 12
# Lagrange's weights of four successive values, as polynomials in the distance past the second.
_CUBIC = np.linalg.inv(np.vander([-1, 0, 1, 2]))


class Correlator:
    """For one array and one band. A correlation is a mean over the band's frequencies."""

    def __init__(self, array: Array, hz: Values) -> None:
        self.array, self.hz = array, hz
        self.pairs = np.array(np.triu_indices(len(array.places), 1))
        self._lag_s = 1 / (LAGS_A_PERIOD * hz[-1])
        self._reach = int(array.aperture_s / self._lag_s) + 3
        turns = 2 * np.pi * np.outer(hz, np.arange(-self._reach, self._reach + 1) * self._lag_s)
        self._to_lags = (np.stack([np.cos(turns), -np.sin(turns)], 1).reshape(2 * len(hz), -1) / len(hz)).astype("f4")
        lags = self._lags(array.bearings_deg, array.elevations_deg[:, None])
        self._nearest = np.ascontiguousarray(np.rint(lags).reshape(-1, lags.shape[-1]).T, np.uint16)

    def correlations(self, matrices: Spectra) -> Floats:
        """(pairs, lags) from (frequencies, hydrophones, hydrophones), at the lags that a direction can give."""
        return np.asarray(self._cross_spectra(matrices).view(np.float32) @ self._to_lags)

    def highest_at_any_lag(self, matrices: Spectra) -> Floats:
        """(pairs,): the size of each one's correlation where it is greatest, however far off its clocks are."""
        first, count = round(self.hz[0] / (self.hz[1] - self.hz[0])), len(self.hz)
        length = 1 << int(np.ceil(np.log2(LAGS_A_PERIOD / 2 * (first + count))))
        padded = np.zeros((self.pairs.shape[1], length // 2 + 1), np.complex64)
        padded[:, first : first + count] = self._cross_spectra(matrices)
        return np.asarray(np.abs(np.fft.irfft(padded, norm="ortho")).max(1) * np.sqrt(length) / (2 * count), "f4")

    def shares(self, correlations: Floats) -> Floats:
        """(hydrophones, elevations, bearings): the sum over each one's pairs. Half of their total is the power."""
        shares = np.zeros((len(self.array.places), self._nearest.shape[1]), np.float32)
        _add_pairs(correlations, self._nearest, self.pairs, shares)
        return shares.reshape(len(shares), len(self.array.elevations_deg), -1)

    def power_at(self, correlations: Floats, bearings_deg: Values, elevations_deg: Values) -> Values:
        """(..., directions) from (..., pairs, lags), for directions between the steps of the search."""
        past, whole = np.modf(self._lags(bearings_deg, elevations_deg))
        around = correlations[..., np.arange(past.shape[1])[:, None], whole.astype(int)[..., None] + np.arange(-1, 3)]
        return np.asarray((around * (np.vander(past.ravel(), 4) @ _CUBIC).reshape(*past.shape, 4)).sum((-2, -1)))

    def _cross_spectra(self, matrices: Spectra) -> Spectra:
        return np.ascontiguousarray(matrices[:, self.pairs[0], self.pairs[1]].T)

    def _lags(self, bearings_deg: Values, elevations_deg: Values) -> Values:
        """(..., pairs), counted from the first that is worked out."""
        leads = self.array.leads_s(bearings_deg, elevations_deg) / self._lag_s
        return np.asarray(leads[..., self.pairs[1]] - leads[..., self.pairs[0]] + self._reach)


@lru_cache(maxsize=8)
def correlator(array: Array, step_hz: float, first: int, stop: int) -> Correlator:
    """For bins `first` to `stop`."""
    return Correlator(array, step_hz * np.arange(first, stop, dtype=np.float64))


@kernel
def _add_pairs(correlations: Floats, nearest: NDArray[np.uint16], pairs: Indices, shares: Floats) -> None:
    values = np.empty(shares.shape[1], np.float32)
    for pair in range(len(correlations)):
        for i in range(len(values)):
            values[i] = correlations[pair, nearest[pair, i]]
        for end in range(2):
            share = shares[pairs[end, pair]]
            for i in range(len(values)):
                share[i] += values[i]
