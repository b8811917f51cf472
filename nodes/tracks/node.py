"""The `tracks` node."""

import math
from collections.abc import Iterator
from dataclasses import field, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import Field

from wakeline.formats.sensors import Sensor, find_sensor
from wakeline.formats.times import iso_utc
from wakeline.nodes.messages.ais import KNOT_M_S, MMSI, TIME, AisReports
from wakeline.nodes.messages.evidence import Evidence
from wakeline.nodes.messages.radar import Frames
from wakeline.nodes.messages.tracks import Scan, Targets
from wakeline.pipeline.messages import CLOCKLESS_S, Data, Message, Notice, Record
from wakeline.pipeline.node import Node, Settings

if TYPE_CHECKING:
    from wakeline.nodes.tracks.kalman import TrackTable
    from wakeline.nodes.tracks.tracker import MultiTracker

# Fusion gets each track this often.
REPORT_S = 5
# It gets none that has only been carried on for longer than this.
FRESH_S = 10
# A range profile is of a track that is within this, and three times the track's own error.
PROFILE_M = 75.0
# Input may be this much older than the newest so far. AIS, which has its own velocity, may be older.
LATE_S, AIS_LATE_S = 10.0, 180.0
# When this many messages in a row are too late, it is the newest time that was wrong.
LATE_IN_A_ROW = 20
# The busiest radars give about 2,000 plots a scan, and a camera some tens of bearings.
MOST_PLOTS, MOST_BEARINGS, MOST_SENSORS = 10_000, 500, 32
# A vessel under way sends AIS every 30 s at the least, so one that is silent for this long has none.
DARK_AFTER_S = 90.0
# AIS is being received while the last report is no older than this.
COVERAGE_S = 600.0
# A ship that AIS shows to be slower than this lies still, and makes no contact.
UNDER_WAY_KN = 1.0


class TracksSettings(Settings):
    sensors: dict[str, Sensor] = Field(default_factory=dict)
    """Each sensor's `range_sd_m` (15 m), `bearing_sd_deg` (1°) and `reach_m`, and an array's `position`, by name."""
    sensor: str = "tracks"
    """The name under which fusion lists the tracks."""
    positions: bool = False
    """Whether it also sends a `position` record for each track and second."""


class TracksState(Data):
    tracker: "MultiTracker"
    second: int | None = None
    """The next whole second at which to give the tracks."""
    late: int = 0
    """The messages in a row that were too late."""
    refused: dict[str, int] = field(default_factory=dict)
    """The messages refused so far, by cause."""
    ais_since: float = math.inf
    ais_until: float = -math.inf
    """AIS has been received between these times, with no long break."""
    ship_names: dict[int, str] = field(default_factory=dict)


class Tracks(Node):
    """Turns plots, ARPA targets, AIS and bearings into tracks, each with a position, a velocity and a covariance."""

    accepts = (Scan, Targets, AisReports, Frames, Record)
    emits = (Evidence, Frames, Record, Notice)
    in_order = True
    preload = ("wakeline.nodes.tracks.tracker",)
    settings: TracksSettings
    state: TracksState

    def __init__(self, settings: TracksSettings) -> None:
        from wakeline.nodes.tracks.tracker import MultiTracker

        super().__init__(settings)
        self.state = TracksState(tracker=MultiTracker())

    def step(self, message: Scan | Targets | AisReports | Frames | Record) -> Iterator[Message]:
        if isinstance(message, Frames):
            yield self._with_tracks(message)
        elif not isinstance(message, Record):
            yield from self._take(message)
        elif message.fields.get("type") == "bearings":
            yield from self._take_beams(message)

    def finish(self) -> Iterator[Message]:
        state = self.state
        if state.second is not None:
            yield from self._report(until=state.second + 1)
        for cause, count in state.refused.items():
            if count > 1:
                yield self._warning(state.tracker.time, self.settings.sensor, f"refused {count:,} in all: {cause}")

    def _take_beams(self, beams: Record) -> Iterator[Message]:
        sensor = find_sensor(self.settings.sensors, beams.sensor)
        if not (sensor and sensor.position):
            yield from self._refuse(beams, "its array has no position among the `sensors` of tracks")
            return
        bearings_deg = np.array(beams.fields["beams_deg"], np.float64)
        looked = {"bearings_deg": bearings_deg, "ranges_m": np.full(len(bearings_deg), np.nan)}
        yield from self._take(Scan(time=beams.time, sensor=beams.sensor, position=sensor.position, **looked))

    def _take(self, message: Scan | Targets | AisReports) -> Iterator[Message]:
        if cause := self._refusal(message):
            yield from self._refuse(message, cause)
            return
        yield from self._report(until=message.time)
        tracker = self.state.tracker
        if isinstance(message, Scan):
            tracker.take_scan(message, find_sensor(self.settings.sensors, message.sensor) or Sensor.model_construct())
        elif isinstance(message, Targets):
            tracker.take_targets(message.sensor, message.rows, message.time)
        else:
            self._take_ais(message)

    def _refusal(self, message: Scan | Targets | AisReports) -> str | None:
        state, tracker = self.state, self.state.tracker
        state.late = state.late + 1 if message.time < tracker.time - LATE_S else 0
        if state.late > LATE_IN_A_ROW:
            self.state = TracksState(tracker=type(tracker)(numbered=tracker.numbered), refused=state.refused)
        elif state.late:
            return f"its time is over {LATE_S:g} s behind the newest input"
        if not isinstance(message, Scan):
            return None
        if len(message.ranges_m) > MOST_PLOTS or np.isnan(message.ranges_m).sum() > MOST_BEARINGS:
            return f"a scan has over {MOST_PLOTS:,} plots or {MOST_BEARINGS} bearings"
        known = tracker.scanners.keys() | tracker.looks.keys()
        if message.sensor not in known and len(known) >= MOST_SENSORS:
            return f"there are over {MOST_SENSORS} sensors"
        return None

    def _refuse(self, message: Message, cause: str) -> Iterator[Notice]:
        """Count it, and say so the first time, the hundredth, the ten thousandth and so on."""
        count = self.state.refused[cause] = self.state.refused.get(cause, 0) + 1
        if count == 100 ** round(math.log(count, 100)):
            so_far = f" ({count:,} so far)" if count > 1 else ""
            yield self._warning(message.time, message.sensor, f"refused a message: {cause}{so_far}")

    def _warning(self, time: float, sensor: str, text: str) -> Notice:
        return Notice(time=time, sensor=sensor, level="warning", place=sensor, text=text)

    def _take_ais(self, reports: AisReports) -> None:
        state, rows = self.state, reports.rows
        if len(rows):
            unbroken = reports.time < state.ais_until + COVERAGE_S
            state.ais_since, state.ais_until = state.ais_since if unbroken else reports.time, reports.time
        is_timely = np.abs(rows[:, TIME] - reports.time) < AIS_LATE_S
        state.tracker.take_named("ais", rows[is_timely & (rows[:, MMSI] > 0)], reports.time)
        if reports.names:
            followed = state.tracker.named["ais"]
            kept = {mmsi: name for mmsi, name in state.ship_names.items() if mmsi in followed}
            state.ship_names = kept | reports.names

    def _with_tracks(self, frames: Frames) -> Frames:
        """Range profiles, each under the name of the one track that it lies on, or else under its own."""
        from wakeline.nodes.tracks.association import owners

        if frames.positions is None or abs(frames.time - self.state.tracker.time) > FRESH_S:
            return frames
        tracks, names = self.state.tracker.confirmed_at(frames.time), list(frames.tracks)
        for frame, row in owners(frames.positions, tracks.place, PROFILE_M + 3 * np.sqrt(tracks.variance_m2)).items():
            names[frame] = _name(tracks, row)
        return replace(frames, tracks=names)

    def _report(self, until: float) -> Iterator[Message]:
        """The tracks at each whole second before `until`, from the input so far."""
        first, last = self.state.second, math.ceil(until)
        self.state.second = last if first is None else max(first, last)
        for second in range(last if first is None else first, last):
            if second % REPORT_S and not self.settings.positions:
                continue
            if not len(tracks := self.state.tracker.confirmed_at(second)):
                break
            is_news = tracks.is_vessel & (second - tracks.seen < FRESH_S) & (second % REPORT_S == 0)
            for row, fields in enumerate(self._described(tracks, second)):
                if self.settings.positions:
                    yield Record(time=second, sensor=self.settings.sensor, fields=fields)
                lies_still = fields["mmsi"] and fields["speed_kn"] < UNDER_WAY_KN
                if is_news[row] and not lies_still:
                    yield self._evidence(fields, second)

    def _described(self, tracks: "TrackTable", second: int) -> Iterator[dict[str, Any]]:
        state, clock = self.state, second > CLOCKLESS_S
        mmsis = {number: mmsi for mmsi, number in state.tracker.named.get("ais", {}).items()}
        speed_kn = np.hypot(*tracks.velocity.T) / KNOT_M_S
        course_deg = np.degrees(np.arctan2(*tracks.velocity.T)).round(1) % 360
        ais_since = state.ais_since if second < state.ais_until + COVERAGE_S else math.inf
        listened_s = second - np.maximum(tracks.born, ais_since)
        for row, number in enumerate(tracks.number.tolist()):
            mmsi = mmsis.get(number)
            yield {
                "type": "position",
                "track": _name(tracks, row),
                "time": iso_utc(second) if clock else second,
                "latitude": round(float(tracks.place[row, 0]), 7),
                "longitude": round(float(tracks.place[row, 1]), 7),
                "speed_kn": round(float(speed_kn[row]), 2),
                "course_deg": round(float(course_deg[row]), 1),
                "error_m": round(math.sqrt(tracks.variance_m2[row]), 1),
                "mmsi": mmsi,
                "name": state.ship_names.get(mmsi or 0),
                "dark": bool(mmsi is None and tracks.is_vessel[row] and listened_s[row] >= DARK_AFTER_S),
            }

    def _evidence(self, fields: dict[str, Any], second: int) -> Evidence:
        return Evidence(
            time=second,
            sensor=self.settings.sensor,
            kind="track",
            track=fields["track"],
            label=fields["name"],
            candidates={},
            clock=second > CLOCKLESS_S,
            position=(fields["latitude"], fields["longitude"]),
            details={name: fields[name] for name in ("speed_kn", "course_deg", "error_m", "mmsi", "dark")},
        )


def _name(tracks: "TrackTable", row: int) -> str:
    """The time of its birth sets it apart from the track of this number in another run."""
    return f"{tracks.number[row]}-{iso_utc(tracks.born[row])[11:19].replace(':', '')}"
