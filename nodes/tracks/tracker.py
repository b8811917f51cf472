"""The tracker: each kind of input in turn, and the confirmed tracks at any moment after it."""

import math
from dataclasses import field, replace

import numpy as np

from wakeline.formats.sensors import Sensor
from wakeline.nodes.messages.ais import LATITUDE, MMSI
from wakeline.nodes.messages.tracks import Scan
from wakeline.nodes.tracks import lifecycle
from wakeline.nodes.tracks.bearings import Look, crossings, steer
from wakeline.nodes.tracks.kalman import UNKNOWN_VISIBILITY, TrackTable, predicted
from wakeline.nodes.tracks.named import ASTRAY_DISTANCE2, Named, best_fits
from wakeline.nodes.tracks.plots import PlacedPlots, Scanner, from_polar, take_plots
from wakeline.numerics.geodesy import Array, polar
from wakeline.pipeline.messages import Data

AIS = "ais"
# What a small harbour radar gives, for a sensor with no figures of its own.
RANGE_SD_M, BEARING_SD_DEG = 15.0, 1.0
# Where no reach is given, that of plots is the farthest so far, and that of bearings is fixed.
LEAST_REACH_M, BEARING_REACH_M = 500.0, 10_000.0
# A camera's errors change slowly, so more looks than one in this time add nothing.
LOOK_S = 1.0
# Two sensors' bearings cross where the sensors are this far apart, and their looks no further apart than this.
LEAST_BASELINE_M, CROSSING_S = 50.0, 5.0
# A longer pause of a sensor is an outage, and not its turn.
LONGEST_TURN_S = 60.0
# A report vouches for its track for this long. A ship at anchor sends AIS every three minutes.
AIS_HOLD_S, TARGET_HOLD_S = 400.0, 15.0


class MultiTracker(Data):
    """Its tracks hold at `time`. Input that is a little earlier than that is still used."""

    time: float = -math.inf
    tracks: TrackTable = field(default_factory=TrackTable.empty)
    scanners: dict[str, Scanner] = field(default_factory=dict)
    looks: dict[str, Look] = field(default_factory=dict)
    """Each sensor's last bearings, less those that were crossed."""
    named: dict[str, dict[int, int]] = field(default_factory=dict)
    """For AIS and for each ARPA radar: its own numbers, and the track that has each."""
    numbered: int = 0

    def take_scan(self, scan: Scan, sensor: Sensor) -> None:
        """Take plots, bearings or both. An empty scan counts only for a sensor that has given plots."""
        ranged = ~np.isnan(scan.ranges_m)
        if ranged.any() or (scan.sensor in self.scanners and not len(ranged)):
            self._take_ranged(scan, scan.bearings_deg[ranged], scan.ranges_m[ranged], sensor)
        last = self.looks.get(scan.sensor)
        if not ranged.all() and (last is None or scan.time >= last.time + LOOK_S):
            self._take_bearings(scan, scan.bearings_deg[~ranged], sensor)

    def take_named(self, source: str, rows: Array, time: float) -> None:
        """Take the reports of `AIS` or of an ARPA radar, as `AisReports` has them."""
        self._advance(time)
        reports, own = Named.at(rows, self.time), self.named.setdefault(source, {})
        track_of = self._tracks_of(reports, own, keeps_number=source == AIS)
        report, track = (np.array(list(side), np.intp) for side in (track_of.keys(), track_of.values()))
        pairs = reports.beside(self.tracks, track, report)
        tracks = pairs.updated(self.tracks, np.ones(len(track)))
        begun = reports.as_tracks(self.time, len(self.scanners))
        astray = pairs.distance2 > ASTRAY_DISTANCE2
        for column in ("place", "velocity", "covariance"):
            getattr(tracks, column)[track[astray]] = getattr(begun, column)[report[astray]]
        new = np.setdiff1d(np.arange(len(begun)), report)
        self.tracks = tracks = tracks + begun[new]
        report, track = np.r_[report, new], np.r_[track, np.arange(len(tracks) - len(new), len(tracks))]
        until = self.time + (AIS_HOLD_S if source == AIS else TARGET_HOLD_S)
        tracks.held_until[track] = np.maximum(tracks.held_until[track], until)
        tracks.existence[track], tracks.is_vessel[track] = 1, True
        tracks.seen[track] = self.time
        self._number(track[~tracks.confirmed[track]])
        own.update(zip((reports.numbers[at] for at in report), tracks.number[track].tolist(), strict=True))
        self._tidy()

    def take_targets(self, radar: str, rows: Array, time: float) -> None:
        """Take an ARPA radar's targets. The track of one that it has lost ends, unless another sensor has it."""
        source, is_lost = f"radar {radar}", np.isnan(rows[:, LATITUDE])
        last_loss = {number: at for at, number in enumerate(rows[:, MMSI].tolist()) if is_lost[at]}
        lost = {self.named.get(source, {}).pop(int(number), 0) for number in last_loss}
        lost -= {0, *(number for own in self.named.values() for number in own.values())}
        in_plots = (self.tracks.visibility > 0.5).any(axis=1)
        self.tracks = self.tracks[in_plots | ~np.isin(self.tracks.number, list(lost))]
        since_loss = [at for at, number in enumerate(rows[:, MMSI].tolist()) if at > last_loss.get(number, -1)]
        self.take_named(source, rows[since_loss], time)

    def confirmed_at(self, time: float) -> TrackTable:
        """The confirmed tracks, carried on to `time`."""
        tracks = self.tracks[self.tracks.confirmed & ~lifecycle.is_coasting_too_long(self.tracks, time, self._turn_s)]
        return predicted(tracks, max(time - self.time, 0.0)) if len(tracks) else tracks

    @property
    def _turn_s(self) -> float:
        """The slowest sensor's. That of a sensor that has scanned only once is not known yet."""
        turns = (
            scanner.turn_s or min(self.time - scanner.time, LONGEST_TURN_S) + 1 for scanner in self.scanners.values()
        )
        return max(turns, default=0.0)

    def _advance(self, time: float) -> None:
        if time > self.time and len(self.tracks):
            kept = self.tracks[~lifecycle.is_coasting_too_long(self.tracks, time, self._turn_s)]
            self.tracks = lifecycle.aged(predicted(kept, time - self.time), time, time - self.time)
        self.time = max(self.time, time)

    def _take_ranged(self, scan: Scan, bearing_deg: Array, range_m: Array, sensor: Sensor) -> None:
        errors = sensor.range_sd_m or RANGE_SD_M, sensor.bearing_sd_deg or BEARING_SD_DEG
        scanner = self._scanner(scan.sensor, scan.time)
        scanner.farthest_m = max(scanner.farthest_m, float(range_m.max(initial=LEAST_REACH_M)))
        self._advance(scan.time)
        placed = from_polar(scan.position, bearing_deg, range_m, *errors)
        plots = PlacedPlots(*placed, scan.position, sensor.reach_m or scanner.farthest_m, self.time - scan.time)
        self.tracks = take_plots(self.tracks, plots, scanner, self.time)
        self._tidy()

    def _take_bearings(self, scan: Scan, bearing_deg: Array, sensor: Sensor) -> None:
        self._advance(scan.time)
        look = self.looks[scan.sensor] = Look(
            time=scan.time,
            origin=scan.position,
            reach_m=sensor.reach_m or BEARING_REACH_M,
            sd_deg=sensor.bearing_sd_deg or BEARING_SD_DEG,
            bearing_deg=bearing_deg,
            owner=np.zeros(len(bearing_deg), np.int64),
        )
        self.tracks = steer(self.tracks, look)
        for name, other in self.looks.items():
            is_fresh = name != scan.sensor and len(other.owner) and abs(look.time - other.time) <= CROSSING_S
            if is_fresh and polar(look.origin, np.array([other.origin]))[1][0] >= LEAST_BASELINE_M:
                scanner = self._scanner(" and ".join(sorted([name, scan.sensor])), scan.time)
                plots = PlacedPlots(*crossings(look, other), look.origin, look.reach_m)
                self.tracks = take_plots(self.tracks, plots, scanner, self.time)
                self._tidy()
                for crossed in (name, scan.sensor):  # so that no two looks are crossed twice
                    self.looks[crossed] = replace(self.looks[crossed], bearing_deg=np.zeros(0), owner=look.owner[:0])

    def _scanner(self, name: str, time: float) -> Scanner:
        """The sensor of this name, as it scans at `time`."""
        if name not in self.scanners:
            self.scanners[name] = Scanner(column=len(self.scanners), time=time)
            unknown = np.full((len(self.tracks), 1), UNKNOWN_VISIBILITY)
            self.tracks = replace(self.tracks, visibility=np.hstack([self.tracks.visibility, unknown]))
        scanner = self.scanners[name]
        if 0 < (turn_s := time - scanner.time) <= LONGEST_TURN_S:
            scanner.turn_s = (3 * scanner.turn_s + turn_s) / 4 if scanner.turn_s else turn_s
        scanner.time = time
        return scanner

    def _tracks_of(self, reports: Named, own: dict[int, int], *, keeps_number: bool) -> dict[int, int]:
        """The row of each report's track, where it has one: by its number, or else by its place and velocity.

        A radar may give a number to another target with no word, so unless it `keeps_number` that has to fit too.
        """
        rows = {number: row for row, number in enumerate(self.tracks.number.tolist())}
        known = {at: rows[own[number]] for at, number in enumerate(reports.numbers) if own.get(number) in rows}
        if known and not keeps_number:
            pairs = reports.beside(self.tracks, np.array(list(known.values())), np.array(list(known)))
            for at in pairs.plot[pairs.distance2 > ASTRAY_DISTANCE2].tolist():
                del known[at], own[reports.numbers[at]]
        free = np.flatnonzero((self.tracks.existence > 0.5) & ~np.isin(self.tracks.number, list(own.values())))
        unknown = np.setdiff1d(np.arange(len(reports.numbers)), list(known))
        return known | best_fits(self.tracks, free, reports, unknown)

    def _number(self, rows: np.ndarray) -> None:
        self.tracks.number[rows] = self.numbered + 1 + np.arange(len(rows))
        self.numbered += len(rows)

    def _tidy(self) -> None:
        self.tracks = lifecycle.survivors(self.tracks, self.time, self._turn_s)
        self._merge()
        moves_p = lifecycle.moving_p(self.tracks)
        self.tracks.is_vessel |= self.tracks.confirmed & (moves_p == 1)
        # What proves fixed stays as a tentative track, and so goes on taking its own plots.
        self.tracks.number[moves_p < lifecycle.KEPT_P] = 0
        self._number(np.flatnonzero(lifecycle.to_confirm(self.tracks, moves_p)))
        living = set(self.tracks.number.tolist())
        self.named = {
            source: {key: it for key, it in own.items() if it in living} for source, own in self.named.items()
        }

    def _merge(self) -> None:
        """Drop each duplicate, whose names go to the track that stays. What one source names twice is two vessels."""
        tracks, dropped = self.tracks, np.zeros(len(self.tracks), bool)
        for kept, other in zip(*lifecycle.duplicates(tracks), strict=True):
            stays, goes = tracks.number[[kept, other]].tolist()
            if dropped[kept] or any({stays, goes} <= set(own.values()) for own in self.named.values()):
                continue
            dropped[other] = True
            if tracks.variance_m2[other] < tracks.variance_m2[kept]:
                for column in (tracks.place, tracks.velocity, tracks.covariance, tracks.seen):
                    column[kept] = column[other]
            tracks.is_vessel[kept] |= tracks.is_vessel[other]
            tracks.held_until[kept] = tracks.held_until[[kept, other]].max()
            for own in self.named.values():
                own.update({key: stays for key, number in own.items() if number == goes})
        self.tracks = tracks[~dropped]
