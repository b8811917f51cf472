"""Contacts from a stream of reports, in bounded memory."""

import math
import zlib
from collections.abc import Iterator, Mapping
from typing import Any

import msgpack

from wakeline.nodes.fusion.association import LONGEST_S, Group, associate, fitting_pairs
from wakeline.nodes.fusion.contacts import contact_id, describe
from wakeline.nodes.fusion.geometry import shared_s
from wakeline.nodes.fusion.sensor_tracks import Reach, Report, SensorTrack, Trail, as_report, keep, shed_details, split
from wakeline.nodes.messages.acoustic import Passage
from wakeline.nodes.messages.evidence import Evidence
from wakeline.nodes.store.rows import Fields, to_json
from wakeline.pipeline.messages import CLOCKLESS_S

# Contacts are worked out again after this much event time for each trail that has news, and at least this often.
REFRESH_S = 5
SLOWEST_REFRESH_S = 60
FORGET_EVERY_S = 600
# The latest reports are kept whatever their age, so that a quiet station waits for a late sensor much longer.
KEPT_REPORTS = 2000
KEPT_TRACKS = 200
# Past this many trails at once, all are ended and forgotten. A busy port has a few hundred.
MOST_TRAILS = 10_000

Name = tuple[str, str]


class Contacts:
    """Takes reports in any order, and gives each contact again whenever it changes.

    Its own clock, `elapsed_s`, runs on by as much as the fastest sensor's time does. So a silent sensor holds nothing
    up, and a sensor whose clock is years out does not age the others' contacts.
    """

    def __init__(
        self, reaches: Mapping[str, Reach], *, gate_m: float, gap_s: float, memory_s: float, correlation: float
    ) -> None:
        self.reaches, self.gate_m, self.gap_s = reaches, gate_m, gap_s
        self.memory_s, self.correlation = max(memory_s, gap_s), correlation
        self.elapsed_s = self._now = 0.0
        self.restore(None)

    def add(self, message: Passage | Evidence) -> None:
        """Take a report. The passages of a sensor with no place can join nothing, and are passed over."""
        if isinstance(message, Passage) and message.sensor not in self.reaches:
            return
        report = as_report(message)
        name = message.sensor, message.id if isinstance(message, Passage) else message.track
        self._trails.setdefault(name, {})
        self.advance(message.sensor, report.end)
        if keep(self._trails[name], report._replace(arrived_s=self.elapsed_s)):
            self._news.add(name)
            self._packed.pop(name, None)

    def advance(self, sensor: str, time: float) -> None:
        """Note that a sensor's time has come this far."""
        if not self._trails:
            return
        if sensor not in self._clocks or time < self._clocks[sensor][0] - self.memory_s:
            # A new sensor, or one whose clock was set back, joins at the present, unless it is only late.
            on_utc = time > CLOCKLESS_S and abs(time - self._now) <= self.memory_s
            self._clocks[sensor] = time, self.elapsed_s + (time - self._now if on_utc else 0)
        last, elapsed_s = self._clocks[sensor]
        if time >= last:
            elapsed_s += time - last
            self._clocks[sensor] = time, elapsed_s
            if elapsed_s >= self.elapsed_s:
                self.elapsed_s, self._now = elapsed_s, time

    def forget_clocks(self) -> None:
        """Let each sensor join at the present again, as after a clock was set back."""
        self._clocks.clear()

    def changes(self) -> list[Fields]:
        """The records that have changed, where it is time to look."""
        if len(self._trails) > MOST_TRAILS:
            self._age(self.memory_s + LONGEST_S)
        refresh_s = min(REFRESH_S * len(self._news), SLOWEST_REFRESH_S)
        due_s = self._refreshed_s + refresh_s if self._news else self._ends_s
        return self._refresh() if self.elapsed_s > due_s else []

    def finish(self) -> list[Fields]:
        """End every contact, and give the records that have changed."""
        self._age(self.gap_s + 1)
        return self._refresh()

    def save(self) -> dict[str, Any]:
        """All that is remembered. A trail is packed once, until it changes."""
        for name in self._trails.keys() - self._packed.keys():
            self._packed[name] = zlib.compress(msgpack.packb(self._trails[name], unicode_errors="surrogatepass"), 1)
        return {
            "times": [self.elapsed_s, self._now, self._refreshed_s, self._forgot_s, self._ends_s],
            "clocks": {sensor: list(clock) for sensor, clock in self._clocks.items()},
            "trails": [[*name, name in self._news, self._packed[name]] for name in self._trails],
            "told": {key: list(told) for key, told in self._told.items()},
        }

    def restore(self, state: dict[str, Any] | None) -> None:
        """Go on from what `save` gave, or from nothing."""
        state = state or {"times": [0.0, 0.0, -math.inf, 0.0, math.inf], "clocks": {}, "trails": [], "told": {}}
        self.elapsed_s, self._now = state["times"][:2]
        self._refreshed_s: float = state["times"][2]
        self._forgot_s, self._ends_s = state["times"][3:]
        self._clocks: dict[str, tuple[float, float]] = dict(state["clocks"])
        # For each record: the digest last given out, and whether it has ever been given as ended.
        self._told: dict[str, tuple[int, bool]] = dict(state["told"])
        self._packed: dict[Name, bytes] = {(sensor, name): packed for sensor, name, _, packed in state["trails"]}
        self._news: set[Name] = {(sensor, name) for sensor, name, news, _ in state["trails"] if news}
        self._trails: dict[Name, Trail] = {}
        for name, packed in self._packed.items():
            rows = msgpack.unpackb(zlib.decompress(packed), unicode_errors="surrogatepass", strict_map_key=False)
            self._trails[name] = {cell: Report(*row) for cell, row in rows.items()}
        # What follows from the trails, kept only to save work.
        self._tracks: dict[Name, list[SensorTrack]] = {}
        self._fits: dict[tuple[SensorTrack, SensorTrack], float] = {}
        self._described: dict[tuple[SensorTrack, ...], tuple[Fields, int]] = {}

    def _age(self, by_s: float) -> None:
        self.elapsed_s += by_s
        self.forget_clocks()

    def _refresh(self) -> list[Fields]:
        self._refreshed_s = self.elapsed_s
        groups, pairs = self._associate()
        before, self._told = self._told, {}
        changed = []
        for key, digest, record in self._records(groups):
            last, final = before.pop(key, (None, False))
            self._told[key] = digest, final or record["state"] == "ended"
            if last != digest:
                changed.append(record)
        withdrawn = [
            {"type": key.split()[0], "id": key.split()[1], "state": "withdrawn", "provisional": not final}
            for key, (_, final) in sorted(before.items())
        ]
        quiet = [quiet_s for quiet_s in map(self._quiet_s, groups) if quiet_s <= self.gap_s]
        self._ends_s = self.elapsed_s + self.gap_s - max(quiet, default=-math.inf)
        if self.elapsed_s >= self._forgot_s + FORGET_EVERY_S and self._forget(groups, pairs):
            # Forgetting is no news: what was said of the neighbours of the forgotten stands.
            left = self._records(self._associate()[0])
            self._told = {key: (digest, self._told.get(key, (0, False))[1]) for key, digest, _ in left}
        return withdrawn + changed

    def _associate(self) -> tuple[list[Group], list[tuple[SensorTrack, SensorTrack]]]:
        for name in self._news | (self._trails.keys() - self._tracks.keys()):
            visits = list(split(self._trails[name], self.gap_s))
            known = {track.key[0]: track for track in self._tracks.get(name, ())}
            tracks = (SensorTrack(*name, visit, self.reaches.get(name[0])) for visit in visits)
            self._tracks[name] = [
                known[new.start] if new.start in known and known[new.start].reports == new.reports else new
                for new in tracks
            ]
            shed_details(self._trails[name], visits)
            self._packed.pop(name, None)
        self._news.clear()
        known_fits, self._fits = self._fits, {}

        def fit(a: SensorTrack, b: SensorTrack) -> float:
            pair = (a, b) if a.key < b.key else (b, a)
            if pair not in self._fits:
                self._fits[pair] = known_fits[pair] if pair in known_fits else shared_s(*pair, self.gate_m)
            return self._fits[pair]

        everything = [track for tracks in self._tracks.values() for track in tracks]
        pairs = list(fitting_pairs(everything, fit))
        return associate(everything, pairs, fit), pairs

    def _records(self, groups: list[Group]) -> Iterator[tuple[str, int, Fields]]:
        """Each group's record, after its key and a number that changes when the record does."""
        known, self._described = self._described, {}
        for group in groups:
            tracks = tuple(group.tracks)
            if tracks not in known:
                body = {"id": contact_id(tracks), **describe(tracks, self.correlation)}
                known[tracks] = body, zlib.crc32(to_json(body).encode())
            body, digest = self._described[tracks] = known[tracks]
            type = "unassigned" if group.unassigned else "contact"
            state = "open" if self._quiet_s(group) <= self.gap_s else "ended"
            could_be = sorted(contact_id(other.tracks) for other in group.could_be)
            record = {"type": type, "id": body["id"], "state": state, **body, "could_be": could_be}
            yield f"{type} {body['id']}", zlib.crc32(f"{state}{could_be}".encode(), digest), record

    def _quiet_s(self, group: Group) -> float:
        return self.elapsed_s - max(track.arrived_s for track in group.tracks)

    def _forget(self, groups: list[Group], pairs: list[tuple[SensorTrack, SensorTrack]]) -> bool:
        """Drop the quiet groups on which no living one depends. Returns whether there were any."""
        self._forgot_s = self.elapsed_s
        self._clocks = {s: clock for s, clock in self._clocks.items() if clock[1] >= self.elapsed_s - self.memory_s}
        living: set[SensorTrack] = set()
        room = KEPT_REPORTS
        for number, group in enumerate(sorted(groups, key=self._quiet_s)):
            room -= sum(len(track.reports) for track in group.tracks)
            if (room >= 0 and number < KEPT_TRACKS) or self._quiet_s(group) <= self.memory_s:
                living.update(group.tracks)
        # In busy water each track touches the next for ever, so the chain is followed back only so far.
        recent = {t for group in groups if self._quiet_s(group) < self.memory_s + LONGEST_S for t in group.tracks}
        while more := {t for pair in pairs if not living.isdisjoint(pair) for t in pair if t in recent} - living:
            living |= more
        dead = [track for group in groups if living.isdisjoint(group.tracks) for track in group.tracks]
        for track in dead:
            name = track.sensor, track.name
            self._trails[name] = {cell: r for cell, r in self._trails[name].items() if cell not in track.reports}
            self._tracks.pop(name, None)
            self._packed.pop(name, None)
        self._trails = {name: trail for name, trail in self._trails.items() if trail}
        return bool(dead)
