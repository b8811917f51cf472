"""What one sensor says of one object: reports, thinned so that their order does not matter, and split into tracks."""

import json
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wakeline.nodes.messages.acoustic import BLADE_COUNTS, Passage
from wakeline.nodes.messages.evidence import Evidence
from wakeline.nodes.store.rows import to_json

# One report of a kind is kept for each cell. A ship at 20 knots goes 150 m in one, and looks no different.
CELL_S = 15
# A track that goes on and on is cut on this grid, at the first line that it reaches `UNCUT_S` old or more.
CUT_S = 3 * 3600
UNCUT_S = 2 * 3600
EARTH_RADIUS_M = 6_371_000
# What a contact keeps of the findings of a passage.
_FINDINGS = ("level_db", "ais", "continues", "bearing_deg", "bearing_sd_deg", "mirror_deg")
MOST_BEARINGS = 16


class Report(NamedTuple):
    """One message, as fusion keeps it."""

    kind: str
    start: float
    end: float
    clock: bool
    label: str | None
    candidates: dict[str, float]
    position: list[float] | None
    """Latitude and longitude at `end`."""
    details: dict[str, Any]
    first: float
    """The earliest start among the reports that this one stands for."""
    arrived_s: float = 0.0
    """When it arrived, by `Contacts.elapsed_s`. No result depends on it."""


Trail = dict[str, Report]
"""All that is kept under one sensor's name for an object, by cell."""


@dataclass(frozen=True)
class Reach:
    """Where a sensor is, and how far it can notice a vessel."""

    centre_m: NDArray[np.float64]
    radius_m: float

    def holds(self, points_m: NDArray[np.float64]) -> NDArray[np.bool_]:
        """Whether each of (3, n) points is within it."""
        return np.asarray(np.linalg.norm(points_m - self.centre_m, axis=0) <= self.radius_m)

    def bearings_deg(self, points_m: NDArray[np.float64]) -> NDArray[np.float64]:
        """The true bearing of each of (3, n) points."""
        up = self.centre_m.ravel() / EARTH_RADIUS_M
        east = np.cross([0, 0, 1], up)
        return np.degrees(np.arctan2(east @ points_m, np.cross(up, east) @ points_m))


@dataclass(eq=False)
class SensorTrack:
    """One unbroken visit of one object to one sensor."""

    sensor: str
    name: str
    reports: Trail
    """In order of their ends."""
    reach: Reach | None

    def __post_init__(self) -> None:
        reports = self.reports.values()
        self.start = min(report.first for report in reports)
        self.end = max(report.end for report in reports)
        self.arrived_s = max(report.arrived_s for report in reports)
        self.latest = {report.kind: report for report in reports}
        self.passage = self.latest["passage"].details if "passage" in self.latest else {}
        self.first_name: str = self.passage.get("continues", self.name)
        """The name of the passage that it carries on, or else its own."""
        self.motion = self.latest["track"].details if "track" in self.latest else {}
        """What the `tracks` stage last said of it."""
        self.mmsi = self.name if "ais" in self.latest else str(self.motion.get("mmsi") or "")
        self.fixes = [(report.end, *report.position) for report in reports if report.position]
        self.key = self.start, self.sensor, self.name, self.end

    @cached_property
    def path(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """The times (n,) of the track's own positions, and those positions (3, n)."""
        times, latitudes, longitudes = np.transpose(self.fixes)
        return times, point_m(latitudes, longitudes)

    @cached_property
    def circle(self) -> tuple[list[float], float]:
        """A centre, and a radius in metres, that hold the whole path."""
        centre = self.path[1].mean(axis=1, keepdims=True)
        return centre.ravel().tolist(), float(np.linalg.norm(self.path[1] - centre, axis=0).max())

    def at(self, times: NDArray[np.float64]) -> NDArray[np.float64]:
        """Positions (3, n), on straight lines between the track's own."""
        return np.array([np.interp(times, self.path[0], axis) for axis in self.path[1]])


def point_m(latitude: Any, longitude: Any) -> NDArray[np.float64]:
    """Degrees as (3, n) metres from the Earth's centre, where the date line and the poles are nothing special."""
    north, east = np.radians(np.atleast_1d(latitude)), np.radians(np.atleast_1d(longitude))
    level_m = EARTH_RADIUS_M * np.cos(north)
    return np.array([level_m * np.cos(east), level_m * np.sin(east), EARTH_RADIUS_M * np.sin(north)])


def as_report(message: Passage | Evidence) -> Report:
    """The report in a message. A position that is not on Earth, and probabilities that are none, count as unknown."""
    start, end = float(message.time), float(message.time + message.duration_s)
    if end - start > CUT_S + UNCUT_S:
        start = end // CUT_S * CUT_S
    if isinstance(message, Passage):
        kind, position = "passage", None
        label, candidates = message.blades and f"{message.blades} blades", _blade_counts(message)
        details = {name: getattr(message, name) for name in ("state", "channel", "line_hz", "shaft_hz", "blades")}
        details |= {"stationary": message.stationary, "cues": message.cues, "cut": start != float(message.time)}
        details["closest"] = None if message.closest_s is None else float(message.time + message.closest_s)
        if bearings := message.findings.get("bearings"):
            kept = bearings[:: math.ceil(len(bearings) / MOST_BEARINGS)]
            details["bearings"] = [point | {"offset_s": point["offset_s"] + message.time - start} for point in kept]
        details |= {name: message.findings[name] for name in _FINDINGS if name in message.findings}
    else:
        kind, position, label = message.kind, message.position, message.label
        is_valid = all(p >= 0 for p in message.candidates.values()) and 0 < sum(message.candidates.values()) < math.inf
        candidates = {name: float(p) for name, p in sorted(message.candidates.items())} if is_valid else {}
        details = message.details
    place = [float(x) for x in position] if position and abs(position[0]) <= 90 and abs(position[1]) <= 180 else None
    details = json.loads(to_json(details))  # what cannot be written must fail now, before it is remembered
    return Report(kind, start, end, message.clock, label or None, candidates, place, details, start)


def keep(trail: Trail, report: Report) -> bool:
    """Put a report in its cell, unless a later one is there. Returns whether the trail changed."""
    if report.kind == "passage":
        cell = f"passage {report.details['cut'] and report.start}"
    else:
        cell = f"{report.kind} {report.end // CELL_S} {report.position is None} {' '.join(report.candidates)}"
    if (held := trail.get(cell)) is not None:
        best = max(held, report, key=_rank)
        if _rank(held) == _rank(report):
            best = max(held, report, key=lambda one: to_json(one._asdict() | {"first": 0, "arrived_s": 0}))
        first = best.first if report.kind == "passage" else min(held.first, report.first)
        if best is held and first == held.first:
            return False
        report = best._replace(first=first, arrived_s=report.arrived_s)
    trail[cell] = report
    return True


def split(trail: Trail, gap_s: float) -> Iterator[Trail]:
    """A trail's visits: it breaks at each silence over `gap_s`, since names come round again, and on the grid."""
    pieces: dict[tuple[float, float], list[str]] = {}
    began = end = -math.inf
    for cell in sorted(trail, key=lambda cell: trail[cell].first):
        report = trail[cell]
        if report.first > end + gap_s:
            began = report.first
        end = max(end, report.end)
        piece = max(report.end // CUT_S, (began + UNCUT_S) // CUT_S)
        pieces.setdefault((began, piece), []).append(cell)
    for cells in pieces.values():
        yield {cell: trail[cell] for cell in sorted(cells, key=lambda cell: (trail[cell].end, cell))}


def shed_details(trail: Trail, visits: Iterable[Trail]) -> None:
    """Drop from `trail` the details that no contact can show, since a later report of their visit has its own."""
    for visit in visits:
        last = {(report.kind, report.end // CUT_S): cell for cell, report in visit.items()}
        for cell in visit.keys() - last.values():
            if visit[cell].details and visit[cell].kind != "passage":
                trail[cell] = visit[cell]._replace(details={})


def _rank(report: Report) -> tuple[bool, float, float]:
    return report.kind == "passage" and report.details["state"] == "ended", report.end, -report.start


def _blade_counts(passage: Passage) -> dict[str, float]:
    """A passage's candidates summed by blade count. What the list leaves over is spread evenly."""
    if not passage.candidates:
        return {}
    counts = sorted({*BLADE_COUNTS, *(candidate.blades for candidate in passage.candidates)})
    rest = max(0.0, 1 - sum(candidate.p for candidate in passage.candidates)) / len(counts)
    return {f"{n} blades": rest + sum(one.p for one in passage.candidates if one.blades == n) for n in counts}
