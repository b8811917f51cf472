"""Position reports, checked and gathered into arrays."""

import math
from array import array
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from wakeline.nodes.ais.particulars import Particulars
from wakeline.nodes.messages.ais import COLUMNS

if TYPE_CHECKING:
    from wakeline.formats.arpa import Arpa, Target

Rows = NDArray[np.float64]
"""(reports, `COLUMNS`), as in `AisReports`."""

# ITU-R M.1371: these values, and any above them, mean "not available".
UNKNOWN_SPEED_KN = 102.25
UNKNOWN_COURSE = 360.0
# No AIS was sent before 1995, so an earlier time is a clock that was never set, or no time at all.
EARLIEST, LATEST = 788_918_400, 4_102_444_800
LONGEST_NAME = 64


def is_vessel(mmsi: int) -> bool:
    """False for shore stations, aircraft, distress beacons and aids to navigation, by ITU-R M.585."""
    return 10_000_000 <= mmsi < 990_000_000 and mmsi // 1_000_000 not in (111, 970, 972, 974)


def _check_time(time: float) -> None:
    if not EARLIEST < time < LATEST:
        raise ValueError("its time is not between 1995 and 2100")


class Batch:
    """Reports and names since the last `take`, and a count of what could not be used.

    With a `radar`, it gathers that radar's targets too.
    """

    def __init__(self, radar: "Arpa | None" = None) -> None:
        self.radar = radar
        self._targets: list[Target] = []
        self._values = array("d")
        self._names: dict[int, str] = {}
        self._particulars: list[tuple[float, int, Particulars]] = []
        self.used = self.skipped = 0
        self.first_fault = ""

    def __len__(self) -> int:
        return len(self._values) // COLUMNS + len(self._names) + len(self._particulars) + len(self._targets)

    def add(self, time: float, mmsi: int, latitude: float, longitude: float, speed_kn: float, course: float) -> None:
        """Keep a report, unless it has no position. Raises ValueError for a time that cannot be right."""
        _check_time(time)
        # A receiver with no fix says 91 and 181, or 0 and 0.
        if abs(latitude) <= 90 and abs(longitude) <= 180 and (latitude or longitude):
            speed_kn = speed_kn if 0 <= speed_kn < UNKNOWN_SPEED_KN else math.nan
            course = course % 360 if abs(course) < UNKNOWN_COURSE else math.nan
            self._values.extend((time, mmsi if is_vessel(mmsi) else 0, latitude, longitude, speed_kn, course))
            self.used += 1

    def add_target(self, target: "Target") -> None:
        _check_time(target.time)
        self._targets.append(target)
        self.used += 1

    def name(self, mmsi: int, name: str) -> None:
        if name := name.strip(" @")[:LONGEST_NAME]:
            self._names[mmsi] = name

    def describe(self, time: float, mmsi: int, particulars: Particulars) -> None:
        if particulars:
            self._particulars.append((time, mmsi, particulars))

    def skip(self, fault: str) -> None:
        self.skipped += 1
        self.first_fault = self.first_fault or fault

    def tally(self) -> str:
        """For a log of which some lines were skipped."""
        return f"{self.used:,} reports read and {self.skipped:,} lines skipped, such as {self.first_fault}"

    def take(self) -> tuple[Rows, dict[int, str]]:
        rows, names = np.array(self._values).reshape(-1, COLUMNS), self._names
        self._values, self._names = array("d"), {}
        return rows, names

    def take_particulars(self) -> list[tuple[float, int, Particulars]]:
        taken, self._particulars = self._particulars, []
        return taken

    def take_targets(self) -> Rows:
        taken, self._targets = self._targets, []
        return np.array(taken, np.float64).reshape(-1, COLUMNS)
