"""Reports that name their own object: a vessel's AIS, and a target that a radar follows itself."""

from typing import NamedTuple

import numpy as np

from wakeline.nodes.messages.ais import COURSE, KNOT_M_S, LATITUDE, LONGITUDE, MMSI, SPEED, TIME
from wakeline.nodes.tracks.association import neighbours
from wakeline.nodes.tracks.kalman import SPEED_SD, Indices, Pairs, TrackTable
from wakeline.numerics.geodesy import Array, cartesian, in_space, moved, offsets

# An antenna, and the middle of an echo, lie about this far from the middle of a ship.
PLACE_SD_M = 25.0
VELOCITY_SD = 0.5
# A report fits a track where the square of their distance, in standard deviations of four numbers, is under this.
FITS_DISTANCE2 = 18.0
# One that is this far from the track of its own name is of another object, or the track has gone astray.
ASTRAY_DISTANCE2 = 60.0
SEARCH_M = 500.0


class Named(NamedTuple):
    """The latest report of each object, carried on to the tracks' time."""

    numbers: list[int]
    """The MMSI, or the radar's number."""
    places: Array
    velocities: Array
    noise: Array
    """(reports, 4, 4). An unknown velocity is 0, with a very wide spread."""

    @classmethod
    def at(cls, rows: Array, time: float) -> "Named":
        rows = rows[np.argsort(-rows[:, TIME], kind="stable")]
        rows = rows[np.unique(rows[:, MMSI], return_index=True)[1]]
        course = np.where(rows[:, SPEED] == 0, 0, rows[:, COURSE])  # a ship that lies still may give none
        velocities = cartesian(course, rows[:, SPEED] * KNOT_M_S)
        speed_sd = np.where(np.isnan(velocities[:, 0]), 3 * SPEED_SD, VELOCITY_SD)
        velocities, late_s = np.nan_to_num(velocities), time - rows[:, TIME]
        place_sd = np.hypot(PLACE_SD_M, speed_sd * late_s)
        noise = np.array([place_sd, place_sd, speed_sd, speed_sd]).T[:, :, None] ** 2 * np.eye(4)
        places = moved(rows[:, [LATITUDE, LONGITUDE]], velocities * late_s[:, None])
        return cls(rows[:, MMSI].astype(int).tolist(), places, velocities, noise)

    def beside(self, tracks: TrackTable, track: Indices, report: Indices) -> Pairs:
        apart = offsets(tracks.place[track], self.places[report]), self.velocities[report] - tracks.velocity[track]
        return Pairs(tracks, track, report, np.hstack(apart), np.eye(4), self.noise[report])

    def as_tracks(self, time: float, sensors: int) -> TrackTable:
        begun = TrackTable.begun(self.places, self.noise[:, :2, :2], np.ones(len(self.places)), time, sensors)
        begun.velocity, begun.covariance = self.velocities, self.noise
        return begun


def best_fits(tracks: TrackTable, free: Indices, named: Named, reports: Indices) -> dict[int, int]:
    """For each of the `reports` that fits one of the `free` tracks, that track. The best fits are taken first."""
    report, track = neighbours(in_space(named.places[reports]), in_space(tracks.place[free]), SEARCH_M)
    pairs = named.beside(tracks, free[track], reports[report])
    chosen: dict[int, int] = {}
    taken = set()
    for pair in np.argsort(-pairs.likelihood, kind="stable"):
        report_at, track_at = int(pairs.plot[pair]), int(pairs.track[pair])
        if pairs.distance2[pair] < FITS_DISTANCE2 and report_at not in chosen and track_at not in taken:
            chosen[report_at] = track_at
            taken.add(track_at)
    return chosen
