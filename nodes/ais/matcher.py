"""The node that sets AIS reports beside passages."""

import math
from collections.abc import Iterator
from dataclasses import field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from pydantic import DirectoryPath, Field, FilePath, model_validator

from wakeline.formats.sensors import Sensor, find_sensor
from wakeline.formats.times import iso_utc
from wakeline.formats.validators import ZoneName
from wakeline.nodes.ais import bearings, geometry, match
from wakeline.nodes.ais.geometry import LONGEST_LEG_S, RECKONING_S, AisApproach, Position
from wakeline.nodes.ais.match import LONGEST_MATCH_S, UNDER_WAY_KN, AisHeard, AisWatch
from wakeline.nodes.ais.particulars import Particulars
from wakeline.nodes.ais.reports import Rows
from wakeline.nodes.ais.time_format import TimeFormat
from wakeline.nodes.messages.acoustic import Effort, Passage
from wakeline.nodes.messages.ais import COLUMNS, MMSI, SPEED, TIME, AisReports
from wakeline.nodes.messages.bearing_course import BearingCourse, Degrees
from wakeline.nodes.messages.evidence import Evidence
from wakeline.pipeline.messages import Data, Message, Notice, Record
from wakeline.pipeline.node import Node, Settings

# Station studies commonly count the AIS vessels within 10 km of a hydrophone.
REACH_M = 10_000.0
# Listening is examined for visits this much at a time.
WINDOW_S = 600.0
# An open passage's vessel is looked for again, and each vessel is reported to fusion, this often.
REFRESH_S = 60.0
# Stretches of listening this close are one.
JOIN_S = 2.0
# A visit's record can be held back this long after the sound that it concerns.
MEMORY_S = 2 * 3600.0


class AisMatchSettings(Settings):
    sensors: dict[str, Sensor]
    """Each hydrophone's `position` and `reach_m`, 10 km by default, by its name, or under `*` for all."""
    logs: list[FilePath | DirectoryPath] = Field(default_factory=list)
    """NMEA logs and CSV exports, or folders of them, in any order. They may be compressed."""
    index: Path | None = None
    """A file that keeps what is needed of the logs, so that each is read only once."""
    timezone: ZoneName | None = None
    """The zone of the logs' times, where they are not UTC and do not say."""
    time_format: TimeFormat | None = None
    """The `strptime` pattern of their dates, where those can be read two ways."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not any(sensor.position for sensor in self.sensors.values()):
            raise ValueError("AIS needs the hydrophone's position: give it with --position, or in the sensors file")
        return self


class AisState(Data):
    recent: Rows = field(default_factory=lambda: np.empty((0, COLUMNS)))
    """The last hours of live reports, thinned."""
    names: dict[int, str] = field(default_factory=dict)
    particulars: dict[int, Particulars] = field(default_factory=dict)
    watches: dict[str, AisWatch] = field(default_factory=dict)
    greeted: bool = False
    """Whether the faults of the logs have been reported."""
    received: float = 0.0
    """When the last live reports came."""


class AisMatch(Node):
    """Gives each passage its likely vessel, lists the vessels that were not heard, and tells fusion where they were.

    Reports come from `logs`, from an `ais` input, or from both.
    """

    accepts = (Passage, Effort, AisReports)
    emits = (Passage, Record, Evidence, Notice)
    in_order = True
    settings: AisMatchSettings
    state: AisState

    def __init__(self, settings: AisMatchSettings) -> None:
        super().__init__(settings)
        self.state = AisState()
        self._places = sorted({(it.position, it.reach_m or REACH_M) for it in settings.sensors.values() if it.position})
        self._extent = [position for position, _ in self._places], max(reach_m for _, reach_m in self._places)
        self._index = None
        if settings.logs:
            from wakeline.nodes.ais.index import Index

            options = settings.model_dump(include={"timezone", "time_format"})
            self._index = Index(settings.logs, *self._extent, path=settings.index, **options)

    def step(self, message: Passage | Effort | AisReports) -> Iterator[Message]:
        yield from self._report_bad_logs()
        if isinstance(message, AisReports):
            yield from self._receive(message)
        elif isinstance(message, Passage):
            yield replace(message, findings=message.findings | {"ais": self._judge(message)})
            yield from self._check_heading(message)
        elif message.clock and self._place(message.sensor):
            yield from self._listen(message)

    def finish(self) -> Iterator[Message]:
        yield from self._report_bad_logs()
        for sensor, watch in self.state.watches.items():
            yield from self._examine(sensor, watch, watch.listened)
            yield from self._close(sensor, watch, math.inf)

    @classmethod
    def memory_s(cls, settings: AisMatchSettings) -> float:
        return MEMORY_S

    def close(self) -> None:
        if self._index:
            self._index.close()

    def _report_bad_logs(self) -> Iterator[Notice]:
        if self._index and not self.state.greeted:
            self.state.greeted = True
            for level, log, text in self._index.notices:
                yield Notice(time=0.0, sensor="ais", level=level, place=str(log), text=text)

    def _place(self, name: str) -> tuple[Position, float] | None:
        sensor = find_sensor(self.settings.sensors, name)
        return (sensor.position, sensor.reach_m or REACH_M) if sensor and sensor.position else None

    def _name(self, mmsi: int) -> str | None:
        return self.state.names.get(mmsi) or (self._index.name(mmsi) if self._index else None)

    def _rows(self, start: float, end: float) -> Rows:
        start, end, recent = start - LONGEST_LEG_S, end + LONGEST_LEG_S, self.state.recent
        recent = recent[(recent[:, TIME] >= start) & (recent[:, TIME] <= end)]
        return geometry.thin(np.concatenate([self._index.between(start, end), recent]) if self._index else recent)

    def _receive(self, reports: AisReports) -> Iterator[Evidence]:
        state = self.state
        if reports.time < state.received - REFRESH_S:  # the clock was set back, so what is known is misdated
            state.recent = state.recent[:0]
        state.received = reports.time
        new = geometry.relevant(reports.rows, *self._extent)
        known = state.recent[state.recent[:, TIME] >= reports.time - LONGEST_MATCH_S - 2 * LONGEST_LEG_S]
        # Only the latest reports can share a slot with the new ones, so the rest need no sorting.
        latest = known[:, TIME] >= new[:, TIME].min(initial=math.inf) - REFRESH_S
        state.recent = np.concatenate([known[~latest], geometry.thin(np.concatenate([known[latest], new]))])
        state.names |= reports.names
        for _, mmsi, given in reports.particulars:
            state.particulars[mmsi] = state.particulars.get(mmsi, {}) | given
        if reports.names or reports.particulars:
            vessels = set(state.recent[:, MMSI].astype(int).tolist())
            state.names = {mmsi: name for mmsi, name in state.names.items() if mmsi in vessels}
            state.particulars = {mmsi: given for mmsi, given in state.particulars.items() if mmsi in vessels}
        sent = {(row[MMSI], row[TIME] // REFRESH_S) for row in known[latest].tolist()}
        yield from self._evidence(new, sent)

    def _evidence(self, rows: Rows, sent: set[tuple[float, float]]) -> Iterator[Evidence]:
        """One report a minute of each vessel that is under way within some sensor's reach."""
        near = np.any([np.abs(geometry.offsets_m(rows, at)) <= reach_m for at, reach_m in self._places], axis=0)
        rows = rows[near & (rows[:, MMSI] > 0) & ~(rows[:, SPEED] < UNDER_WAY_KN)]
        rows = rows[np.argsort(rows[:, TIME], kind="stable")]
        for time, mmsi, latitude, longitude, speed_kn, course in rows.tolist():
            if (key := (mmsi, time // REFRESH_S)) not in sent:
                sent.add(key)
                yield Evidence(
                    time=time,
                    sensor="ais",
                    kind="ais",
                    track=str(int(mmsi)),
                    label=self._name(int(mmsi)),
                    candidates={},
                    clock=True,
                    position=(latitude, longitude),
                    details={"mmsi": int(mmsi), "speed_kn": _known(speed_kn), "course_deg": _known(course)},
                )

    def _judge(self, passage: Passage) -> dict[str, Any]:
        if not passage.clock or not (place := self._place(passage.sensor)):
            return match.no_vessel("unknown")
        watch = self.state.watches.setdefault(passage.sensor, AisWatch())
        end, still_open = passage.time + passage.duration_s, passage.state == "open"
        heard = watch.passages.get(passage.id)
        # A passage may have been announced before it had a bearing, so one that has any is always judged afresh.
        if heard and still_open and end - heard.judged < REFRESH_S and not passage.findings.get("bearings"):
            heard.end = end
            return heard.finding
        (position, reach_m), hearing = place, watch.hearing(passage)
        rows = self._rows(hearing.start, end)
        least_kn = 0.0 if passage.stationary else UNDER_WAY_KN
        near = geometry.approaches(rows, position, hearing.start, end, reach_m, least_kn)
        if course := BearingCourse.of(passage.time, passage.findings):
            ships = {it.mmsi: bearings.true_bearings_deg(rows, it.mmsi, position, course) for it in near}
            near = _on_the_bearing(near, ships, course, None if still_open else watch)
        else:
            near = watch.unclaimed(near, passage, hearing)
        others = set() if passage.stationary else match.ruled_out(near, hearing, rows, position)
        near = [it for it in near if it.mmsi not in others]
        mistimed = {it.mmsi for it in near if not passage.stationary and hearing.is_mistimed(it)}
        covered = near or geometry.covered(rows, position, reach_m)
        found = match.finding(near, self._name, mistimed) if covered else match.no_vessel("no coverage")
        if mmsi := found["mmsi"]:
            found |= self._index.particulars(mmsi, end) if self._index else {}
            found |= self.state.particulars.get(mmsi, {})
            if course:
                offsets_s = (course.times - passage.time).round(1).tolist()
                points = zip(offsets_s, ships[mmsi].round(1).tolist(), strict=True)
                found["bearings"] = [{"offset_s": at, "bearing_deg": _known(degrees)} for at, degrees in points]
        watch.passages[passage.id] = AisHeard(
            channel=passage.channel,
            start=passage.time,
            end=end,
            open=still_open,
            finding=found,
            judged=end,
            misfit=next((hearing.misfit(it) for it in near if it.mmsi == found["mmsi"]), 1.0),
        )
        return found

    def _check_heading(self, passage: Passage) -> Iterator[Notice]:
        watch = self.state.watches.get(passage.sensor)
        if watch and (error_deg := bearings.steady_error_deg(watch.heading_errors_deg)):
            watch.heading_errors_deg = []
            text = (
                f"the bearings of {bearings.PASSAGES} lone ships in a row were {error_deg:+.0f}° from those of AIS:"
                f" the array's heading_deg seems to need {-error_deg:+.0f}°"
            )
            yield Notice(time=passage.time, sensor=passage.sensor, level="warning", place=passage.sensor, text=text)

    def _listen(self, effort: Effort) -> Iterator[Message]:
        watch, end = self.state.watches.setdefault(effort.sensor, AisWatch()), effort.time + effort.duration_s
        went_back = end < watch.examined - WINDOW_S
        if effort.time > watch.listened + JOIN_S or went_back:
            yield from self._examine(effort.sensor, watch, watch.listened)
            yield from self._close(effort.sensor, watch, math.inf if went_back else effort.time)
            watch.since = watch.examined = watch.listened = effort.time
        watch.listened = max(watch.listened, end)
        # Live reports have to have come for a while after the window.
        while (until := (watch.examined // WINDOW_S + 1) * WINDOW_S) + RECKONING_S <= watch.listened:
            yield from self._examine(effort.sensor, watch, until)
            yield from self._close(effort.sensor, watch, until)

    def _examine(self, sensor: str, watch: AisWatch, until: float) -> Iterator[Evidence]:
        start, watch.examined = watch.examined, until
        if until > start and (place := self._place(sensor)):
            rows = self._rows(start, until)
            for approach in geometry.approaches(rows, place[0], start, until, place[1], UNDER_WAY_KN):
                watch.see(approach)
            if self._index:
                yield from self._evidence(rows[(rows[:, TIME] >= start) & (rows[:, TIME] < until)], set())

    def _close(self, sensor: str, watch: AisWatch, now: float) -> Iterator[Record]:
        for visit, masked in watch.unheard(now):
            fields = {"type": "unheard", "id": f"{sensor}-{visit.mmsi}-{round(visit.closest)}", "sensor": sensor}
            fields |= {"start": iso_utc(round(visit.first)), "end": iso_utc(round(visit.last))}
            yield Record(
                time=visit.first, sensor=sensor, fields=fields | match.describe(visit, self._name) | {"masked": masked}
            )


def _on_the_bearing(
    near: list[AisApproach], ships: dict[int, Degrees], course: BearingCourse, watch: AisWatch | None
) -> list[AisApproach]:
    """The vessels whose bearings fit. A lone one may do so at an angle, which `watch` notes."""
    if len(near) == 1 and (error_deg := bearings.heading_error_deg(course, ships[near[0].mmsi])) is not None:
        if watch:
            watch.heading_errors_deg = [*watch.heading_errors_deg, error_deg][-bearings.PASSAGES :]
        return near
    fitting = bearings.fitting(course, ships)
    return [it for it in near if it.mmsi in fitting]


def _known(value: float) -> float | None:
    return None if math.isnan(value) else value
