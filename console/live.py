"""What a running graph has published lately, within a bounded memory."""

import base64
import threading
import time
import uuid
from collections import deque
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

import msgpack
import numpy as np
import zmq

from wakeline.nodes.store import Fields
from wakeline.pipeline.system.links import received

# As many as the page's waterfall shows.
ROWS = 120
# With a thousand channels, each keeps fewer rows.
WATERFALL_BYTES = 64 << 20
MOST_PROFILES = 12
# An array's last five minutes are sent whole each time, as they are small.
MOST_ARRAYS, BEARING_ROWS = 4, 60
# A radar track that has been silent this long, by its radar's own time, has gone.
PROFILE_S = 120
# Past this many unread records the socket drops, so a busy console skips rows and holds nothing up.
BACKLOG = 4000
RECONNECT_MS = 10


@dataclass
class Waterfall:
    clock: bool
    step_hz: float
    came: float = 0.0
    """When its last row came, by the monotonic clock."""
    lines_hz: list[float] = field(default_factory=list)
    rows: deque[tuple[int, float, bytes]] = field(default_factory=deque)
    """Oldest first: each row's number among all channels' rows, its time, and its levels in quarters of a dB."""


class Live:
    """Filled by one thread, and read by others."""

    def __init__(self, run_pid: int | None = None, *, temporary: bool = False) -> None:
        self.run_pid = run_pid
        """The process of the run that this console belongs to, if any."""
        self.temporary = temporary
        """Whether the store goes when the run does."""
        self._run = uuid.uuid4().hex[:8]
        self._lock = threading.Lock()
        self._count = 0
        self._waterfalls: dict[tuple[str, int], Waterfall] = {}
        self._profiles: dict[tuple[str, str], Fields] = {}
        self._arrays: dict[str, Fields] = {}

    def subscribe(self, address: str) -> None:
        """Take the records of a fusion node's PUB socket from now on."""
        socket: zmq.Socket[bytes] = zmq.Context.instance().socket(zmq.SUB)
        socket.rcvhwm, socket.reconnect_ivl = BACKLOG, RECONNECT_MS
        for topic in ("spectrum", "profile", "bearings", "passage"):
            socket.subscribe(topic)
        messages = received(socket, address)

        def listen() -> None:
            for frames in messages:
                self.add(msgpack.unpackb(frames[1]))

        threading.Thread(target=listen, daemon=True).start()

    def add(self, record: Fields) -> None:
        """Keep a published `spectrum`, `profile` or `bearings`, or the AIS bearings of a `passage`."""
        with self._lock:
            if record["type"] == "spectrum":
                self._add_spectrum(record)
            elif record["type"] == "profile":
                self._add_profile(record)
            elif record["type"] == "bearings":
                self._add_bearings(record)
            elif record["type"] == "passage" and record["sensor"] in self._arrays:
                self._add_ship(record)

    def view(self, after: str | None, offset: int, limit: int) -> Fields:
        """The latest profiles and bearings, and a page of channels with their rows `after` an earlier `cursor`."""
        run, _, count = (after or "").partition("-")
        seen = int(count) if run == self._run and count.isdecimal() else 0
        with self._lock:
            page = sorted(self._waterfalls)[offset : offset + limit]
            return {
                "cursor": f"{self._run}-{self._count}",
                "continues": seen > 0,
                "total": len(self._waterfalls),
                "channels": [_channel(*key, self._waterfalls[key], seen) for key in page],
                "profiles": [self._profiles[key] for key in sorted(self._profiles)],
                "arrays": [self._arrays[sensor] for sensor in sorted(self._arrays)[:MOST_ARRAYS]],
            }

    def _add_spectrum(self, record: Fields) -> None:
        key, levels = (record["sensor"], record["channel"]), record["quarter_db"]
        waterfall = self._waterfalls.get(key)
        if waterfall is None or waterfall.step_hz != record["step_hz"]:
            waterfall = self._waterfalls[key] = Waterfall(record["clock"], record["step_hz"])
        self._count += 1
        waterfall.came, waterfall.lines_hz = time.monotonic(), record["lines_hz"]
        waterfall.rows.append((self._count, record["time"], levels))
        fit = WATERFALL_BYTES // (len(self._waterfalls) * max(len(levels), 1))
        while len(waterfall.rows) > max(1, min(ROWS, fit)):
            waterfall.rows.popleft()

    def _add_bearings(self, record: Fields) -> None:
        """Each row is kept in quarters of a dB above its quietest bearing, newest first."""
        level_db = np.nan_to_num(np.array(record["level_db"], float))
        quarters = (4 * (level_db - level_db.min())).clip(0, 255).round().astype(np.uint8)
        row = {"time": record["time"], "quarter_db": base64.b64encode(quarters.tobytes()).decode()}
        earlier = self._arrays.get(record["sensor"], {"rows": [], "ais": {}})
        rows = [row, *earlier["rows"][: BEARING_ROWS - 1]]
        ships = {id: points for id, points in earlier["ais"].items() if points and points[-1][0] > rows[-1]["time"]}
        array = {name: record[name] for name in ("sensor", "clock", "beams_deg")}
        self._arrays[record["sensor"]] = array | {"rows": rows, "ais": ships}

    def _add_ship(self, passage: Fields) -> None:
        """The times and bearings of the ship that a passage is matched to."""
        array, points = self._arrays[passage["sensor"]], (passage.get("ais") or {}).get("bearings") or ()
        start = datetime.fromisoformat(passage["start"]).timestamp() if points else 0.0
        known = [(start + it["offset_s"], it["bearing_deg"]) for it in points if it["bearing_deg"] is not None]
        self._arrays[passage["sensor"]] = array | {"ais": array["ais"] | {passage["id"]: known}}

    def _add_profile(self, record: Fields) -> None:
        self._profiles.pop((record["sensor"], record["track"]), None)
        self._profiles[record["sensor"], record["track"]] = record
        for key, held in list(self._profiles.items()):
            gone = held["sensor"] == record["sensor"] and held["time"] < record["time"] - PROFILE_S
            if gone or len(self._profiles) > MOST_PROFILES:
                del self._profiles[key]


def _channel(sensor: str, channel: int, waterfall: Waterfall, seen: int) -> dict[str, Any]:
    return {
        "sensor": sensor,
        "channel": channel,
        "clock": waterfall.clock,
        "step_hz": waterfall.step_hz,
        "lines_hz": waterfall.lines_hz,
        "idle_s": round(time.monotonic() - waterfall.came),
        "rows": [
            {"time": end, "quarter_db": base64.b64encode(levels).decode()}
            for number, end, levels in waterfall.rows
            if number > seen
        ],
    }
