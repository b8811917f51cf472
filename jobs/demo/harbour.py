"""The demo's scene: four vessels pass a pier, as hydrophones, a radar, a camera and an AIS receiver notice them."""

import json
import math
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import PIL.Image
from numpy.typing import NDArray

from wakeline.formats.arrays import Array
from wakeline.formats.geojson import write_features
from wakeline.formats.sheets import write_csv
from wakeline.formats.times import iso_utc
from wakeline.nodes.fusion.sensor_tracks import EARTH_RADIUS_M
from wakeline.nodes.messages.ais import KNOT_M_S
from wakeline.nodes.store import Fields
from wakeline.replay.scatterers import ship_track, write_frames
from wakeline.replay.ships import CLASSES, draw_ship, photograph, random_attributes
from wakeline.replay.simulate.arrays import ArrayScene, Course
from wakeline.replay.simulate.plots import PlotRadar
from wakeline.replay.simulate.scene import Scene
from wakeline.replay.simulate.vessels import Vessel, random_vessel

START = 1_748_779_200.0  # 2025-06-01T12:00:00Z, as the recording's name says
SENSOR = "pier"
RECORDING = f"{SENSOR}_20250601_120000.wav"
DURATION_S = 1400
RATE_HZ = 16_000
PIER = 60.0, 5.0
# The radar and the receiver notice a vessel this long before and after the hydrophone does.
FARTHER_S = 20
RADAR_TURN_S, RADAR_ERROR_M = 2.5, 25
AIS_EVERY_S = 10
FALSE_PLOTS, RADAR_REACH_M = 5, 3000
# As many windows of features as Han et al. have for a class.
ENROLMENT_S = 220


@dataclass(frozen=True)
class Ship:
    """One vessel's truth. It runs due east or west, and is closest half way."""

    name: str
    kind: str
    mmsi: int | None
    enrolled: bool
    """Whether the station has heard it before, and so can know it again."""
    north_m: float
    speed_kn: float
    """Negative to the west."""
    sound: Vessel

    @property
    def closest_s(self) -> float:
        return self.sound.start_s + self.sound.duration_s / 2

    @property
    def course_deg(self) -> int:
        return 90 if self.speed_kn > 0 else 270

    @property
    def course(self) -> Course:
        """As the pier hears it."""
        return Course(0.0, turn_deg_s=math.degrees(self.speed_kn * KNOT_M_S / self.north_m))

    def times_s(self, step_s: float) -> NDArray[np.float64]:
        """When it is seen, from the scene's start."""
        return np.arange(-FARTHER_S, self.sound.duration_s + FARTHER_S, step_s) + self.sound.start_s

    def east_m(self, times_s: NDArray[np.float64]) -> NDArray[np.float64]:
        return self.speed_kn * KNOT_M_S * (times_s - self.closest_s)

    @property
    def imaged(self) -> bool:
        """Whether it is one of the large kinds that the camera picks out."""
        return self.kind in CLASSES

    def truth(self) -> Fields:
        sound = self.sound
        return {
            "type": "truth",
            "name": self.name,
            "time": START + sound.start_s,
            "start": iso_utc(START + sound.start_s),
            "duration_s": sound.duration_s,
            "class": self.kind,
            "image": self.kind if self.imaged else None,
            "shaft_hz": round(sound.propeller.shaft_hz, 4),
            "blades": sound.propeller.blades,
            "identity": self.name if self.enrolled else None,
            "mmsi": self.mmsi,
        }


def fleet(seed: int) -> list[Ship]:
    """The tanker and the tug are there at once for two minutes. The seed draws the propellers and their sound."""
    rng = np.random.default_rng(seed)

    def sound(start_s: float, duration_s: float, shaft_hz: float) -> Vessel:
        shaft_hz *= rng.uniform(0.9, 1.1)
        blades = int(rng.integers(3, 7))
        return random_vessel(rng, shaft_hz=shaft_hz, blades=blades, start_s=start_s, duration_s=duration_s)

    return [
        Ship("Tern", "ferry", 257000001, True, 400, 16, sound(40, 240, 3.6)),
        Ship("Petrel", "tanker", 257000002, True, 1100, -12, sound(420, 400, 1.6)),
        Ship("Puffin", "tug", None, True, 350, 9, sound(700, 280, 5.1)),
        Ship("Skua", "cargo", 257000004, False, 800, -14, sound(1120, 240, 2.3)),
    ]


def write_scene(folder: Path, ships: list[Ship], array: Array | None, seed: int) -> None:
    """The recording, the radar's frames and plots, the camera's chips and the AIS log."""
    _write_chips(folder / "chips", ships, seed)
    _write_plots(folder / "plots.csv", ships, seed)
    _write_coast(folder / "coast.geojson")
    scene = Scene(duration_s=DURATION_S, rate_hz=RATE_HZ, vessels=[ship.sound for ship in ships], seed=seed)
    scene = ArrayScene(**vars(scene), array=array, courses=[ship.course for ship in ships]) if array else scene
    scene.write(folder / RECORDING)

    rng = np.random.default_rng([seed, 1])
    tracks, reports = [], []
    for number, ship in enumerate(ships, 1):
        times_s = ship.times_s(RADAR_TURN_S)
        east_m, errors_m = ship.east_m(times_s), rng.normal(0, RADAR_ERROR_M, (2, len(times_s)))
        aspects_deg = np.degrees(np.arctan2(ship.north_m, -east_m * np.sign(ship.speed_kn)))
        positions = _degrees(east_m + errors_m[0], ship.north_m + errors_m[1])
        tracks.append(ship_track(ship.kind, str(number), START + times_s, aspects_deg, rng, positions=positions))
        if ship.mmsi:
            times_s = ship.times_s(AIS_EVERY_S)
            positions = _degrees(ship.east_m(times_s), np.full(len(times_s), ship.north_m))
            motion = abs(ship.speed_kn), ship.course_deg
            reports += [
                (iso_utc(START + time_s), ship.mmsi, *position, *motion, ship.name.upper())
                for time_s, position in zip(times_s.tolist(), positions.round(6).tolist(), strict=True)
            ]
    write_frames(folder / "radar.npz", tracks)
    write_csv(folder / "ais.csv", ("timestamp", "mmsi", "latitude", "longitude", "sog", "cog", "name"), sorted(reports))


def _write_plots(path: Path, ships: list[Ship], seed: int) -> None:
    """The radar's plots: the vessels, a buoy, and false ones."""

    def objects(time_s: float) -> NDArray[np.float64]:
        there = [ship for ship in ships if abs(time_s - ship.closest_s) < ship.sound.duration_s / 2 + FARTHER_S]
        offsets_m = [(float(ship.east_m(np.array(time_s))), ship.north_m) for ship in there]
        return _degrees(*np.transpose([*offsets_m, (-400, 2000)]))

    radar = PlotRadar(PIER, reach_m=RADAR_REACH_M, turn_s=RADAR_TURN_S, false_plots=FALSE_PLOTS)
    rows = (
        (scan.time, scan.sensor, *PIER, round(range_m, 1), round(bearing_deg, 2))
        for scan in radar.scans(START, DURATION_S, objects, seed)
        for range_m, bearing_deg in zip(scan.ranges_m.tolist(), scan.bearings_deg.tolist(), strict=True)
    )
    write_csv(path, ("time", "sensor", "sensor_latitude", "sensor_longitude", "range_m", "bearing_deg"), rows)


def _write_coast(path: Path) -> None:
    """A shore south of the pier, for the console's chart."""
    east_m = np.linspace(-20_000, 20_000, 401)
    north_m = -150 - 250 * np.abs(np.sin(east_m / 1100)) - 60 * np.sin(east_m / 170)
    ring = _degrees(np.r_[east_m, 20_000, -20_000, east_m[0]], np.r_[north_m, -9000, -9000, north_m[0]])
    geometry = {"type": "Polygon", "coordinates": [ring[:, ::-1].round(6).tolist()]}
    write_features(path, [{"type": "Feature", "geometry": geometry, "properties": {}}])


def _write_chips(folder: Path, ships: list[Ship], seed: int) -> None:
    """A panchromatic chip of each large ship at its closest, with its time and position beside it."""
    rng = np.random.default_rng([seed, 3])
    folder.mkdir()
    for number, ship in enumerate(ship for ship in ships if ship.imaged):
        drawn = draw_ship(random_attributes(ship.kind, rng), rng)
        PIL.Image.fromarray(photograph(drawn, "pan", rng, ship.course_deg)).save(folder / f"{number}.png")
        (latitude, longitude), *_ = _degrees(np.zeros(1), np.array([ship.north_m])).tolist()
        place = {"time": iso_utc(START + ship.closest_s), "latitude": latitude, "longitude": longitude}
        (folder / f"{number}.json").write_text(json.dumps(place))


def earlier_pass(ship: Ship, seed: int) -> Scene:
    """The same vessel on another day: alone, in other noise, and a little slower."""
    propeller = replace(ship.sound.propeller, shaft_hz=0.98 * ship.sound.propeller.shaft_hz)
    sound = replace(ship.sound, propeller=propeller, start_s=0, duration_s=ENROLMENT_S)
    return Scene(duration_s=ENROLMENT_S, rate_hz=RATE_HZ, vessels=[sound], seed=seed + int(ship.sound.start_s))


def _degrees(east_m: NDArray[np.float64], north_m: NDArray[np.float64]) -> NDArray[np.float64]:
    """Offsets from the pier as (n, 2) latitudes and longitudes."""
    radians = np.column_stack([north_m, east_m / math.cos(math.radians(PIER[0]))]) / EARTH_RADIUS_M
    return np.asarray(np.degrees(radians) + PIER)
