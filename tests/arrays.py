import numpy as np
from sound import vessel

from wakeline.replay.simulate.arrays import Steered, array_scene

RATE = 16_000
_TURNS = np.arange(8) * np.pi / 4
RING = 0.4 * np.column_stack([np.sin(_TURNS), np.cos(_TURNS), np.zeros(8)])
TETRAHEDRON = np.array([[0, 0.58, 0], [0.5, -0.29, 0], [-0.5, -0.29, 0], [0, 0, 0.82]])
LINE = np.array([[0, 0, 0], [0.3, 0, 0], [0.9, 0, 0], [1.4, 0, 0]])


def ship(bearing_deg, snr_db, duration_s, shaft_hz=2.5, blades=4, **given):
    heard = vessel(shaft_hz, blades, seed=blades, duration_s=duration_s, snr_db=snr_db, approach_db=0, fading_db=0)
    return Steered(vessel=heard, bearing_deg=bearing_deg, **given)


def heard_on(elements_m, *ships, duration_s=None, **given):
    return array_scene(elements_m, ships, duration_s or ships[0].vessel.duration_s, rate_hz=RATE, **given)


def apart(one_deg, other_deg):
    return abs((one_deg - other_deg + 180) % 360 - 180)
