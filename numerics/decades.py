"""Hybrid millidecade bands (Martin et al., 2021) and decidecade bands.

Each is one endless series, so the bands of a low sample rate are the first of those of a high one.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Values = NDArray[np.float64]

# Up to here a thousandth of a decade is narrower than 1 Hz, and the bands are the 1 Hz bins themselves.
LAST_BIN_HZ = 434
# Band n of either series is centred on 10^(n/1000) or 10^(n/10) Hz. These are at 435 and 10 Hz.
FIRST_MILLIDECADE, FIRST_DECIDECADE = 2638.5, 10


class Bands(NamedTuple):
    """Adjoining frequency bands."""

    hz: Values
    """(bands,): their centres."""
    edges_hz: Values
    """(bands + 1,)"""


@lru_cache(maxsize=16)
def millidecades(count: int) -> Bands:
    """The first `count` hybrid millidecade bands, from 1 Hz."""
    bins, numbers = np.arange(1, LAST_BIN_HZ + 1.0), FIRST_MILLIDECADE + np.arange(max(count - LAST_BIN_HZ, 0) + 1)
    hz = np.concatenate([bins, 10 ** (numbers / 1000)])
    edges_hz = np.concatenate([bins - 0.5, 10 ** ((numbers - 0.5) / 1000)])
    return Bands(hz[:count], edges_hz[: count + 1])


def millidecades_below(top_hz: float) -> Bands:
    """The hybrid millidecade bands that lie wholly below `top_hz`, which is above `LAST_BIN_HZ`."""
    return millidecades(LAST_BIN_HZ + int(1000 * np.log10(top_hz) - FIRST_MILLIDECADE + 0.5))


def decidecades(count: int) -> Bands:
    """The first `count` decidecade bands, from 10 Hz."""
    numbers = FIRST_DECIDECADE + np.arange(count + 1.0)
    return Bands(10 ** (numbers[:-1] / 10), 10 ** ((numbers - 0.5) / 10))


def nominal_hz(hz: float) -> float:
    """The round number by which a decidecade band is known, such as 63 for 63.096 Hz."""
    decade, tenth = divmod(round(10 * np.log10(hz)), 10)
    return float(round((1, 1.25, 1.6, 2, 2.5, 3.15, 4, 5, 6.3, 8)[tenth] * 10**decade, 2))


def to_decidecades(density: NDArray[np.floating]) -> Values:
    """(..., decidecades) of power, from (..., millidecades) of power density. A band with a NaN in it is NaN."""
    overlap_hz = _overlap_hz(density.shape[-1])
    missing = np.isnan(density)
    return np.where(missing @ overlap_hz > 0, np.nan, np.where(missing, 0, density) @ overlap_hz)


@lru_cache(maxsize=16)
def _overlap_hz(count: int) -> Values:
    """(millidecades, decidecades): the width that they share, for the decidecades that are wholly covered."""
    fine = millidecades(count).edges_hz[:, None]
    coarse = decidecades(int(10 * np.log10(fine[-1, 0]) + 1e-9 - FIRST_DECIDECADE + 0.5)).edges_hz
    shared = np.minimum(fine[1:], coarse[1:]) - np.maximum(fine[:-1], coarse[:-1])
    return np.where(shared > 1e-6, shared, 0.0)


def to_db(power: NDArray[np.floating]) -> Values:
    """Decibels, with NaN for no power."""
    return np.asarray(10 * np.log10(np.where(power > 0, power, np.nan)), float)


def from_db(level_db: NDArray[np.floating]) -> Values:
    """Power."""
    return np.asarray(np.exp(np.log(10) / 10 * np.asarray(level_db, float)))
