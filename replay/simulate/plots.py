"""Radar plots of moving vessels, among false ones."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from wakeline.nodes.messages.tracks import Scan
from wakeline.numerics.geodesy import Array, polar


@dataclass(frozen=True)
class PlotRadar:
    """A small harbour radar. Its false plots are spread evenly over its disc."""

    position: tuple[float, float]
    sensor: str = "radar"
    reach_m: float = 10_000.0
    turn_s: float = 2.5
    range_sd_m: float = 15.0
    bearing_sd_deg: float = 1.0
    detection: float = 0.9
    false_plots: float = 0.0
    """The mean number in a scan."""

    def scan(self, time: float, vessels: Array, rng: np.random.Generator) -> Scan:
        """What it sees of `vessels`, which are (n, 2) latitudes and longitudes."""
        bearing_deg, range_m = polar(self.position, vessels)
        seen = (rng.random(len(vessels)) < self.detection) & (range_m < self.reach_m)
        false = rng.poisson(self.false_plots)
        bearings_deg = np.r_[rng.normal(bearing_deg[seen], self.bearing_sd_deg), rng.uniform(0, 360, false)] % 360
        ranges_m = np.r_[np.abs(rng.normal(range_m[seen], self.range_sd_m)), self.reach_m * np.sqrt(rng.random(false))]
        return Scan(time=time, sensor=self.sensor, position=self.position, bearings_deg=bearings_deg, ranges_m=ranges_m)

    def scans(
        self, start: float, duration_s: float, vessels: Callable[[float], Array], seed: int = 0
    ) -> Iterator[Scan]:
        """A scan each turn. `vessels` gives their places at a number of seconds from the start."""
        rng = np.random.default_rng(seed)
        return (self.scan(start + at, vessels(at), rng) for at in np.arange(0, duration_s, self.turn_s).tolist())
