from dataclasses import replace

import numpy as np
from sound import vessel

from wakeline.formats.arrays import Array
from wakeline.replay.simulate.arrays import ArrayScene, Course

RATE = 16_000
_TURNS = np.arange(8) * np.pi / 4
RING = 0.4 * np.column_stack([np.sin(_TURNS), np.cos(_TURNS), np.zeros(8)])
TETRAHEDRON = np.array([[0, 0.58, 0], [0.5, -0.29, 0], [-0.5, -0.29, 0], [0, 0, 0.82]])
LINE = np.array([[0, 0, 0], [0.3, 0, 0], [0.9, 0, 0], [1.4, 0, 0]])


def ship(bearing_deg, snr_db, duration_s, shaft_hz=2.5, blades=4, depth=None, **given):
    heard = vessel(shaft_hz, blades, seed=blades, duration_s=duration_s, snr_db=snr_db, approach_db=0, fading_db=0)
    return heard if depth is None else replace(heard, depth=depth), Course(bearing_deg, **given)


def array_of(elements_m):
    return Array(tuple(map(tuple, elements_m.tolist())))


def heard_on(elements_m, *ships, duration_s=None, rate_hz=RATE, **given):
    vessels, courses = zip(*ships, strict=True) if ships else ((), ())
    scene = {"duration_s": duration_s or vessels[0].duration_s, "rate_hz": rate_hz, "vessels": vessels}
    return ArrayScene(array=array_of(elements_m), courses=courses, **scene, **given).samples()


def apart(one_deg, other_deg):
    return abs((one_deg - other_deg + 180) % 360 - 180)
