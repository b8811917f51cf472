"""Where an array's hydrophones are, as the sensors file gives it."""

import math
from itertools import combinations
from typing import Annotated

from pydantic import AfterValidator

MOST_ELEMENTS = 64
# No hydrophone is smaller than the first. Past the second, sound is no plane wave, or the unit is not the metre.
NEAREST_M, WIDEST_M = 0.005, 200.0

Element = tuple[float, float, float]


def _checked(places: tuple[Element, ...]) -> tuple[Element, ...]:
    if not 2 <= len(places) <= MOST_ELEMENTS:
        raise ValueError(f"an array has from 2 to {MOST_ELEMENTS} hydrophones, not {len(places)}")
    for (one, first), (other, second) in combinations(enumerate(places), 2):
        apart_m = math.dist(first, second)
        if apart_m < NEAREST_M:
            raise ValueError(f"hydrophones {one} and {other} are at the same place")
        if apart_m > WIDEST_M:
            raise ValueError(
                f"hydrophones {one} and {other} are {apart_m:.0f} m apart, and {WIDEST_M:.0f} m is the most"
            )
    return places


Elements = Annotated[tuple[Element, ...], AfterValidator(_checked)]
"""East, north and up of each hydrophone, in metres."""
