"""A passing ship's radiated noise level and source level, from the levels received around its closest approach.

It is an opportunistic measurement, and not one by ISO 17208: the range is AIS's, there is one hydrophone and one pass,
and the seabed is not modelled.
"""

from typing import NamedTuple

import numpy as np

from wakeline.formats.arrays import SOUND_M_S
from wakeline.nodes.messages.ais import KNOT_M_S
from wakeline.numerics.decades import Values, decidecades, from_db, to_db

# As in ISO 17208, the ship is measured while it is within 30° of abeam. A near one gets a few steps of levels at least.
WINDOW_DEG, SHORTEST_HALF_WINDOW_S, LONGEST_HALF_WINDOW_S = 30, 6.0, 300.0
# As in the same standard, a band that is less than this above the background is not given.
LEAST_EXCESS_DB = 3.0
# The background of a band is the level that this share of the minutes around the passage stay under.
BACKGROUND_QUANTILE = 0.15
# The propeller's depth is this share of the draught, or the depth that the reference model assumes.
DRAUGHT_SHARE, USUAL_SOURCE_DEPTH_M = 0.7, 6.0
# A ship's noise comes from a range of depths, about this share of the mean, which fills in the mirror's nulls.
SOURCE_SPREAD = 0.15
POINTS_A_BAND = 8

# Standard uncertainties: of AIS's position; of the background; of the absorption and the source's depth, as shares;
# and of the calibration and the paths that are not modelled.
POSITION_M, BACKGROUND_DB, ABSORPTION_SHARE, DEPTH_SHARE, UNMODELLED_DB = 15.0, 2.0, 0.25, 0.25, 2.0


class Pass(NamedTuple):
    """A ship's straight run past a hydrophone."""

    closest: float
    """When it was nearest, in UTC seconds."""
    range_m: float
    """How near, on the surface."""
    speed_kn: float
    length_m: float | None
    draught_m: float | None
    hydrophone_depth_m: float | None

    @property
    def half_window_s(self) -> float:
        """How long before and after `closest` it is measured."""
        along_m = self.range_m * np.tan(np.radians(WINDOW_DEG))
        return float(np.clip(along_m / (self.speed_kn * KNOT_M_S), SHORTEST_HALF_WINDOW_S, LONGEST_HALF_WINDOW_S))

    @property
    def source_depth_m(self) -> float:
        """The depth of the monopole that stands for the ship."""
        return DRAUGHT_SHARE * self.draught_m if self.draught_m else USUAL_SOURCE_DEPTH_M

    def slant_m(self, times: Values) -> Values:
        """The distance from the ship to the hydrophone."""
        along_m = (times - self.closest) * self.speed_kn * KNOT_M_S
        return np.asarray(np.sqrt(self.range_m**2 + along_m**2 + (self.hydrophone_depth_m or 0) ** 2))


class ShipLevels(NamedTuple):
    """Each is (decidecades,), in dB re 1 µPa m, and NaN where the ship did not stand out from the background."""

    radiated_db: Values
    """What was received, corrected for the background, for spherical spreading and for absorption."""
    radiated_sd_db: Values
    source_db: Values
    """The same, with the surface's echo taken out as well. It is all NaN without the hydrophone's depth."""
    source_sd_db: Values


def absorption_db_km(hz: Values) -> Values:
    """Thorp's formula for sea water."""
    khz2 = (hz / 1000) ** 2
    return np.asarray(0.11 * khz2 / (1 + khz2) + 44 * khz2 / (4100 + khz2) + 2.75e-4 * khz2 + 0.003)


def surface_gain(edges_hz: Values, source_depth_m: float, sine: Values) -> Values:
    """(angles, bands): Lloyd's mirror, 4 sin²(k d sin θ), as a mean over each band, for the sine of each depression."""
    hz = edges_hz[:-1, None] + np.diff(edges_hz)[:, None] * (np.arange(POINTS_A_BAND) + 0.5) / POINTS_A_BAND
    phase = 4 * np.pi * hz / SOUND_M_S * source_depth_m * sine[:, None, None]
    return np.asarray(np.mean(2 - 2 * np.cos(phase) * np.exp(-((SOURCE_SPREAD * phase) ** 2) / 2), 2))


def background(times: Values, levels_db: Values) -> Values:
    """(bands,) of power, from (steps, bands) of levels around a passage."""
    minutes = np.unique(times // 60, return_index=True)[1]
    means = np.add.reduceat(from_db(levels_db), minutes) / np.diff(minutes, append=len(times))[:, None]
    return np.asarray(np.quantile(means, BACKGROUND_QUANTILE, axis=0))


def ship_levels(run: Pass, times: Values, levels_db: Values, noise: Values) -> ShipLevels:
    """From the decidecade levels (steps, bands) in dB re 1 µPa within the run's window, over the background `noise`."""
    bands, slant_m, received = decidecades(len(noise)), run.slant_m(times), from_db(levels_db)
    absorbed_db = absorption_db_km(bands.hz) * slant_m[:, None] / 1000
    at_1_m = (received - noise) * slant_m[:, None] ** 2 * from_db(absorbed_db)
    heard = to_db(received.mean(0) / noise) >= LEAST_EXCESS_DB
    radiated = np.where(heard, at_1_m.mean(0), np.nan)

    # The antenna whose position AIS gives may be a ship's length from the propeller, which counts as the ship is near.
    range_share = np.hypot(POSITION_M / slant_m.min(), ((run.length_m or 0) / 2 / slant_m.min()) ** 2 / 2)
    radiated_sd_db = _combined(
        20 * np.log10(1 + range_share),
        BACKGROUND_DB * noise / np.maximum(received.mean(0) - noise, noise),
        ABSORPTION_SHARE * absorbed_db.mean(0),
        to_db(1 + at_1_m.std(0) / np.sqrt(len(times)) / radiated),
        UNMODELLED_DB,
    )
    if run.hydrophone_depth_m is None:
        unknown = np.full(len(noise), np.nan)
        return ShipLevels(to_db(radiated), radiated_sd_db, unknown, unknown)
    shallower_db, echo_db, deeper_db = (
        to_db(surface_gain(bands.edges_hz, share * run.source_depth_m, run.hydrophone_depth_m / slant_m).mean(0))
        for share in (1 - DEPTH_SHARE, 1, 1 + DEPTH_SHARE)
    )
    echo_sd_db = _combined(shallower_db - echo_db, deeper_db - echo_db) / np.sqrt(2)
    return ShipLevels(to_db(radiated), radiated_sd_db, to_db(radiated) - echo_db, _combined(radiated_sd_db, echo_sd_db))


def _combined(*uncertainties: Values | float) -> Values:
    return np.asarray(np.sqrt(sum(each**2 for each in uncertainties)))
