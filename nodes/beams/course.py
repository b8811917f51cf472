"""An array's recent bearings, and a vessel's course through them."""

from collections.abc import Sequence
from dataclasses import field
from typing import Any, NamedTuple

import numpy as np

from wakeline.formats.arrays import Values
from wakeline.nodes.messages.acoustic import Picture
from wakeline.nodes.messages.bearing_course import turn_deg
from wakeline.nodes.messages.bearings import BeamBearing, Bearings
from wakeline.pipeline.messages import Data

# A passage may be announced this long after it began. While one is open, its bearings are kept for the second time.
HISTORY_S, LONGEST_S = 900.0, 3 * 3600.0
MOST_POINTS = 96
# The bearing at a passage's middle comes from a line through this many blocks around it.
MIDDLE_BLOCKS = 6
# What the noise does not show: errors in the geometry, the speed of sound and the paths.
LEAST_SD_DEG = 0.3


class Course(NamedTuple):
    """The bearings on which a vessel was heard."""

    times: Values
    beams: list[BeamBearing]

    @property
    def snr(self) -> float:
        """Its mean power at one hydrophone, over that of the noise."""
        return float(np.mean([beam.snr for beam in self.beams]))

    @property
    def bearing_deg(self) -> float:
        """That of its middle block."""
        return self.beams[len(self.beams) // 2].bearing_deg

    def at(self, time: float) -> tuple[float, float | None, float]:
        """The bearing at a time, its mirror, and its standard deviation."""
        nearest = np.argsort(np.abs(self.times - time), kind="stable")[:MIDDLE_BLOCKS]
        beams, beam = [self.beams[each] for each in nearest], self.beams[nearest[0]]
        turns_deg = turn_deg(beam.bearing_deg, [each.bearing_deg for each in beams])
        since_s = self.times[nearest] - np.clip(time, self.times[0], self.times[-1])
        line = np.polynomial.polynomial.polyfit(since_s, turns_deg, min(len(beams) - 1, 1))
        scatter_deg = np.std(turns_deg - np.polynomial.polynomial.polyval(since_s, line))
        noise_deg = np.median([each.sd_deg for each in beams]) / np.sqrt(len(beams))
        mirror_deg = None if beam.mirror_deg is None else _rounded(beam.mirror_deg - line[0])
        return (
            _rounded(beam.bearing_deg + line[0]),
            mirror_deg,
            float(np.linalg.norm([scatter_deg, noise_deg, LEAST_SD_DEG])),
        )


def bearing_fields(course: Course | None, start: float, end: float) -> dict[str, Any]:
    """What a passage's record says of its bearing."""
    if course is None:
        return {"bearing_deg": None, "bearing_sd_deg": None, "mirror_deg": None, "bearings": []}
    bearing_deg, mirror_deg, sd_deg = course.at((start + end) / 2)
    every = -(-len(course.times) // MOST_POINTS)
    points = [
        {
            "offset_s": round(time - start, 1),
            "bearing_deg": _rounded(beam.bearing_deg),
            "mirror_deg": None if beam.mirror_deg is None else _rounded(beam.mirror_deg),
        }
        for time, beam in zip(course.times[::every].tolist(), course.beams[::every], strict=True)
    ]
    return {
        "bearing_deg": bearing_deg,
        "bearing_sd_deg": round(sd_deg, 1),
        "mirror_deg": mirror_deg,
        "bearings": points,
    }


class BearingHistory(Data):
    """One array's latest blocks."""

    blocks: list[Bearings] = field(default_factory=list)

    def add(self, block: Bearings, needed_from: float) -> None:
        """Keep a block, and forget those that no passage can need."""
        since = max(min(needed_from, block.time - HISTORY_S), block.time - LONGEST_S)
        self.blocks = [each for each in self.blocks if since <= each.time < block.time] + [block]

    def course(self, names: Sequence[str], start: float, end: float, *, unheard: bool = False) -> Course | None:
        """In each block of a period, the bearing of the first named beam that heard anything or, if `unheard`, ran."""
        times, beams = [], []
        for block in self._between(start, end):
            heard = {beam.name: beam for beam in block.beams if (beam.heard or unheard) and block.gives_bearings}
            if beam := next((heard[name] for name in names if name in heard), None):
                times.append(block.time + block.duration_s / 2)
                beams.append(beam)
        return Course(np.array(times), beams) if beams else None

    def loudest(self, start: float, end: float) -> list[str]:
        """The name of the beam that brought the most sound in a period, if one was heard for half of it."""
        blocks, heard = self._between(start, end), dict[str, list[float]]()
        for beam in (beam for block in blocks for beam in block.beams if beam.heard):
            heard.setdefault(beam.name, []).append(beam.snr)
        steady = [name for name in heard if 2 * len(heard[name]) >= len(blocks)]
        return [max(steady, key=lambda name: sum(heard[name]))] if steady else []

    def pictures(self, start: float, end: float) -> dict[str, Picture]:
        """The bearing-time record of a period, whose columns run from 0 to 360 degrees."""
        blocks = self._between(start, end)
        if not any(block.gives_bearings for block in blocks):
            return {}
        times = np.array([block.time for block in blocks])
        count = min(max(round((end - start) / blocks[0].duration_s), 1), MOST_POINTS)
        rows = times.searchsorted(start + (np.arange(count) + 0.5) * (end - start) / count, "right") - 1
        level_db = np.array([blocks[max(row, 0)].response_db for row in rows])
        return {
            "bearings": Picture(levels=(4 * level_db + 0.5).clip(0, 255).astype(np.uint8), low_hz=0.0, high_hz=360.0)
        }

    def _between(self, start: float, end: float) -> list[Bearings]:
        return [block for block in self.blocks if block.time < end and block.time + block.duration_s > start]


def _rounded(bearing_deg: float) -> float:
    return round(float(bearing_deg) % 360, 1) % 360
