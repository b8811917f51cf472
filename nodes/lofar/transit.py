"""One channel's rows, look by look: notice a swell of level, judge it while it lasts, and end it."""

import hashlib
from collections.abc import Iterator
from dataclasses import field, replace

import numpy as np

from wakeline.nodes.lofar.evidence import judge
from wakeline.nodes.lofar.level import Curve, closest_approach, quietest, rise_db
from wakeline.nodes.lofar.lines import MOST_TONES
from wakeline.nodes.messages.acoustic import Detection
from wakeline.nodes.messages.narrowband import HISTORY_S, ROW_S, Narrowband
from wakeline.pipeline.messages import Data

HISTORY_ROWS = HISTORY_S // ROW_S
# In a duty cycle the rows reach further back, but the sea of longer ago than this is another sea.
OLDEST_S = 3600
LOOK_ROWS = 3
# A swell is noticed at this rise. It begins and ends at the lesser one, or this far below its peak.
RISE_DB, EDGE_DB, DEEPEST_DB = 4.0, 2.0, 15.0
# A fall of this much and a rise of as much again is the next vessel. Fading over three octaves is less.
TROUGH_DB = 5.5
# Lines are looked for in the latest rows of those within this much of the peak.
LOUD_DB, LOUD_ROWS, FEWEST_LOUD_ROWS = 4.0, 12, 3
# A swell that has gained less than this in a whole history has become the background.
HIGHER_DB = 1.0


class Swell(Data):
    """A rise of level that is under way. It outlasts a gap, but its detection does not."""

    quiet: list[Narrowband]
    highest_db: float = 0.0
    stale_rows: int = 0
    """How many rows have come since it last gained `HIGHER_DB`."""
    detection: Detection | None = None


class TransitWatch(Data):
    """All that the detector remembers of one channel."""

    rows: list[Narrowband] = field(default_factory=list)
    heard: int = 0
    """How many rows have come since the last gap."""
    swell: Swell | None = None
    cut: bool = False
    """Whether `rows` is short because the last swell's rows were dropped."""

    def at_rest(self) -> bool:
        """Whether all that it will do follows from its latest `HISTORY_ROWS`."""
        return self.swell is None and not self.cut

    def feed(self, row: Narrowband, least: float) -> Iterator[Detection]:
        """The detections that one more row brings. A vessel needs evidence worth `least` plain lines."""
        last = self.rows[-1] if self.rows else row
        if not self.heard and not (last.step_hz == row.step_hz and 0 <= row.time - last.time < OLDEST_S):
            self.rows, self.swell, self.cut = [], None, False
        self.rows = [old for old in self.rows[1 - HISTORY_ROWS :] if old.time > row.time - OLDEST_S] + [row]
        self.cut &= len(self.rows) < HISTORY_ROWS
        self.heard += 1
        if self.swell:
            self.swell.stale_rows += 1
        # Channels take turns, so that their looks do not all wait for each other.
        if (round(row.place.stream_s / ROW_S) + row.channel) % LOOK_ROWS == 0:
            yield from self._look(least)

    def end(self, least: float) -> Iterator[Detection]:
        """The stream has broken off: judge what is left, and close the detection."""
        if self.heard:
            yield from self._look(least)
            yield from self._close()
        self.heard = 0

    def _look(self, least: float) -> Iterator[Detection]:
        known = self.swell.quiet if self.swell else []
        quiet = quietest([row for row in known if row.time < self.rows[0].time] + self.rows)
        rise = rise_db(self.rows, quiet)
        if not self.swell and not self._is_swelling(rise):
            return
        swell = self.swell = self.swell or Swell(quiet=quiet)
        swell.quiet, peak = quiet, int(rise.argmax())
        if rise[peak] > swell.highest_db + HIGHER_DB:
            swell.highest_db, swell.stale_rows = float(rise[peak]), len(rise) - 1 - peak
        first, stop = _extent(rise, peak)
        yield from self._judge(swell, rise, first, stop, least)
        # Where the rise was not heard, the background is not known until the level stops falling.
        sinking = first == 0 and quiet[-1].time >= self.rows[-LOOK_ROWS:][0].time
        if (stop < len(rise) and not sinking) or swell.stale_rows >= HISTORY_ROWS - LOOK_ROWS:
            yield from self._close()
            self.rows, self.swell, self.cut = self.rows[min(stop, len(rise) - 1) :], None, True

    def _is_swelling(self, rise: Curve) -> bool:
        """Whether the level has risen or, where listening began with a vessel near, has fallen."""
        peak = int(rise.argmax())
        unseen = self.rows[0].place.stream_s == 0 and not self.cut
        return bool(rise[peak] - (0 if unseen else rise[: peak + 1].min()) >= RISE_DB)

    def _judge(self, swell: Swell, rise: Curve, first: int, stop: int, least: float) -> Iterator[Detection]:
        """Bring the detection up to date with the swell's rows, from `first` to before `stop`."""
        own = max(first, len(rise) - self.heard)
        if own >= stop:
            return
        rows, detection = self.rows[own:stop], swell.detection or _tentative(self.rows[own])
        detection = replace(detection, duration_s=round(rows[-1].time + rows[-1].duration_s - detection.time, 3))
        if (closest := closest_approach(rows, rise[own:stop])) is not None:
            detection = replace(detection, closest_s=closest - detection.time)
        if detection.state == "tentative":
            top = rise[own:stop] >= max(rise[own:stop].max() - LOUD_DB, EDGE_DB)
            loud = [rows[at] for at in np.flatnonzero(top)[-LOUD_ROWS:]]
            if len(loud) >= FEWEST_LOUD_ROWS:
                around = self.rows[max(first - LOOK_ROWS, 0) : stop + LOOK_ROWS]
                verdict = judge(around, loud, swell.quiet, closest or self.rows[rise.argmax()].time, least)
                detection = replace(
                    detection,
                    state="tentative" if verdict.reason else "confirmed",
                    cues=verdict.cues,
                    tones=[line.tone() for line in verdict.lines[:MOST_TONES]],
                    reason=verdict.reason,
                    score=round(verdict.score, 1),
                )
        swell.detection = detection
        yield replace(detection, sent_s=self._now_s())

    def _close(self) -> Iterator[Detection]:
        if self.swell and (detection := self.swell.detection):
            self.swell.detection = None
            confirmed = detection.state == "confirmed"
            yield replace(detection, state="ended" if confirmed else "rejected", sent_s=self._now_s())

    def _now_s(self) -> float:
        return self.rows[-1].place.stream_s + self.rows[-1].duration_s


def _extent(rise: Curve, peak: int) -> tuple[int, int]:
    """The first row of the swell around `peak`, and the row after its last."""
    edge_db = max(EDGE_DB, rise[peak] - DEEPEST_DB)
    first = peak - _reach(rise[peak::-1], edge_db) + 1
    return first, peak + _reach(rise[peak:], edge_db)


def _reach(rise: Curve, edge_db: float) -> int:
    """How many rows, from a peak in the first, come before the level is under `edge_db` or in a trough."""
    lowest = np.minimum.accumulate(rise)
    over = np.flatnonzero((rise < edge_db) | (rise - lowest >= TROUGH_DB))
    return max(int(rise[: over[0] + 1].argmin()), 1) if len(over) else len(rise)


def _tentative(row: Narrowband) -> Detection:
    key = f"{row.sensor}\n{row.channel}\n{row.time:.3f}\ntransit"
    return Detection(
        time=row.time,
        sensor=row.sensor,
        id=hashlib.sha256(key.encode(errors="surrogateescape")).hexdigest()[:16],
        state="tentative",
        channel=row.channel,
        clock=row.clock,
        file=row.place.file,
        offset_s=row.place.offset_s,
        duration_s=row.duration_s,
        cues=("level",),
        reason="it was too brief for a transit",
    )
