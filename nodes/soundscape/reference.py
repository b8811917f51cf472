"""The source level of an average ship: the JOMOPANS-ECHO model.

MacGillivray and de Jong, Journal of Marine Science and Engineering 9(4), 369, 2021. It is that of a monopole at 6 m.
"""

from typing import NamedTuple

import numpy as np

from wakeline.numerics.decades import Values

REFERENCE_LENGTH_M = 91.44  # 300 feet
DECIDECADE_WIDTH = 0.231  # as a share of the band's centre
# Cargo ships have a hump of their own below this.
HUMP_BELOW_HZ = 100


class ShipClass(NamedTuple):
    """The model's parameters for one kind of ship."""

    speed_kn: float
    damping: float = 3.0
    hump_damping: float | None = None


CLASSES = {
    "fishing": ShipClass(6.4),
    "tug": ShipClass(3.7),
    "naval": ShipClass(11.1),
    "recreational": ShipClass(10.6),
    "government": ShipClass(8.0),
    "cruise": ShipClass(17.1, damping=4.0),
    "passenger": ShipClass(9.7),
    "bulker": ShipClass(13.9, hump_damping=0.8),
    "container": ShipClass(18.0, hump_damping=0.8),
    "tanker": ShipClass(12.4, hump_damping=1.0),
    "other": ShipClass(7.4),
}
_BY_AIS_TYPE = {30: "fishing", 31: "tug", 32: "tug", 52: "tug", 33: "dredger", 35: "naval"}
_BY_AIS_TYPE |= dict.fromkeys((36, 37), "recreational") | dict.fromkeys((51, 53, 55), "government")
_BY_AIS_TYPE |= dict.fromkeys(range(80, 90), "tanker")
# AIS has no type for a cruise or a container ship, so they are told by their length and by their speed.
CRUISE_FROM_M, CONTAINER_FROM_KN = 100, 16


def ship_class(ais_type: int, length_m: float | None, speed_kn: float) -> str:
    """The model's class for a ship of this AIS type."""
    if 60 <= ais_type <= 69:
        return "cruise" if (length_m or 0) > CRUISE_FROM_M else "passenger"
    if 70 <= ais_type <= 79:
        return "container" if 71 <= ais_type <= 74 or speed_kn > CONTAINER_FROM_KN else "bulker"
    return _BY_AIS_TYPE.get(ais_type, "other")


def reference_db(hz: Values, name: str, length_m: float, speed_kn: float) -> Values | None:
    """The decidecade source level in dB re 1 µPa m at each of `hz`. None for a dredger, whose work sets its noise."""
    if name not in CLASSES:
        return None
    kind = CLASSES[name]
    corner_hz = 480 / kind.speed_kn
    density_db = 191 - 20 * np.log10(corner_hz) - 10 * np.log10((1 - hz / corner_hz) ** 2 + kind.damping**2)
    if kind.hump_damping:
        hump_hz = 600 / kind.speed_kn
        resonance = (1 - (hz / hump_hz) ** 2) ** 2 + kind.hump_damping**2
        hump_db = 208 - 40 * np.log10(hump_hz) + 10 * np.log10(hz / resonance)
        density_db = np.where(hz < HUMP_BELOW_HZ, hump_db, density_db)
    scaling_db = 60 * np.log10(speed_kn / kind.speed_kn) + 20 * np.log10(length_m / REFERENCE_LENGTH_M)
    return np.asarray(density_db + scaling_db + 10 * np.log10(DECIDECADE_WIDTH * hz))
