"""Tracks from files of plots and logs of NMEA."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from wakeline.formats.geojson import feature
from wakeline.formats.sensors import Sensor, find_sensor
from wakeline.nodes.ais.logs import is_nmea
from wakeline.nodes.store import Fields
from wakeline.pipeline.graph import Graph

# A track's line in GeoJSON has a point this often.
TRAIL_S = 5


def tracking_graph(paths: Sequence[Path], sensors: Mapping[str, Sensor], timezone: str | None = None) -> Graph:
    """A source for each file, and a `tracks` node that sends positions. A log's radar has its file's name."""
    nodes: dict[str, dict[str, Any]] = {}
    for number, path in enumerate(paths):
        if is_nmea(path):
            name = path.name.partition(".")[0]
            radar = find_sensor(sensors, name)
            table: dict[str, Any] = {"kind": "nmea", "sensor": name, "position": radar and radar.position}
        else:
            table = {"kind": "plots", "sensors": sensors}
        nodes[f"{table['kind']}-{number + 1}"] = table | {"path": path, "timezone": timezone}
    nodes["tracks"] = {"inputs": list(nodes), "sensors": sensors, "positions": True}
    return Graph({"nodes": nodes}, name="track")


@dataclass
class Voyage:
    """The `position` records of one track, summed up."""

    first: Fields
    last: Fields
    seconds: int = 0
    summed_kn: float = 0.0
    trail: list[tuple[float, float]] = field(default_factory=list)

    def add(self, position: Fields) -> None:
        if self.seconds % TRAIL_S == 0:
            self.trail.append((position["latitude"], position["longitude"]))
        self.last, self.seconds, self.summed_kn = position, self.seconds + 1, self.summed_kn + position["speed_kn"]

    def summary(self) -> Fields:
        return {
            "track": self.first["track"],
            "start": self.first["time"],
            "duration_s": self.seconds - 1,
            "mean_speed_kn": round(self.summed_kn / self.seconds, 1),
            **{name: self.last[name] for name in ("course_deg", "mmsi", "name", "dark")},
        }

    def feature(self) -> Fields:
        end = self.last["latitude"], self.last["longitude"]
        return feature(self.trail + [end] * (end != self.trail[-1]), self.summary())
