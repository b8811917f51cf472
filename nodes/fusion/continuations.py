"""Passages that carry on after a short gap in the sound, or after a restart."""

from dataclasses import field, replace
from typing import Any

import numpy as np

from wakeline.nodes.messages.acoustic import ENVELOPE_S, Passage
from wakeline.nodes.messages.bearing_course import BearingCourse, turn_deg
from wakeline.nodes.messages.joining import spacing_mismatch
from wakeline.pipeline.messages import Data

# A vessel's speed may change by this share across a gap.
SPEED_CHANGE = 0.1
# Only the latest passages that were cut can be carried on. The largest array has a quarter as many channels.
MOST_CUT = 1024
LAST_BEARINGS = 4


class CutPassage(Data):
    """A passage whose sound broke off while its vessel was still there."""

    first_id: str
    """Of the passage that it carries on, or else its own."""
    sensor: str
    channel: int
    start: float
    end: float
    hold_s: float
    line_hz: float | None
    last_bearings: dict[str, Any]
    """The end of its findings from an array."""

    def mismatch(self, passage: Passage) -> float | None:
        """How unlike this one `passage` is, from 0 to 2. None where it cannot carry this one on."""
        # Either may be heard up to a window short of the gap.
        follows = self.start < passage.time and abs(passage.time - self.end) <= self.hold_s + ENVELOPE_S
        if not follows or (passage.sensor, passage.channel) != (self.sensor, self.channel):
            return None
        shares = self._comb_mismatch(passage.line_hz), self._bearing_mismatch(passage)
        return sum(shares) if max(shares) <= 1 else None

    def _comb_mismatch(self, line_hz: float | None) -> float:
        if self.line_hz is None or line_hz is None:
            return 1.0
        return spacing_mismatch(self.line_hz, line_hz) / SPEED_CHANGE

    def _bearing_mismatch(self, passage: Passage) -> float:
        before = BearingCourse.of(self.start, self.last_bearings)
        after = BearingCourse.of(passage.time, passage.findings)
        if before is None or after is None:
            return 1.0
        # The vessel may have gone on turning about the array as fast as it last did.
        rate = abs(turn_deg(*before.bearings_deg[0, [0, -1]])) / max(np.ptp(before.times), 1)
        miss_deg = np.abs(turn_deg(before.bearings_deg[:, -1:], after.bearings_deg[:, 0])).min()
        return float(miss_deg / (after.tolerance_deg + rate * abs(after.times[0] - before.times[-1])))


class Continuations(Data):
    """Gives a passage that carries another on the finding `continues`: the id of the first passage of its vessel."""

    cut: list[CutPassage] = field(default_factory=list)
    first_ids: dict[str, str] = field(default_factory=dict)
    """Of the continuations that are under way, by their own ids."""

    def mark(self, passage: Passage) -> Passage:
        """The passage, marked if it is a continuation."""
        if not passage.clock:
            return passage
        if passage.id not in self.first_ids and (earlier := self._carried_on_by(passage)):
            self.cut.remove(earlier)
            self.first_ids[passage.id] = earlier.first_id
        first_id = self.first_ids.get(passage.id)
        if passage.state == "ended":
            self.first_ids.pop(passage.id, None)
            self._note_end(passage, first_id or passage.id)
        return replace(passage, findings=passage.findings | {"continues": first_id}) if first_id else passage

    def _carried_on_by(self, passage: Passage) -> CutPassage | None:
        fitting = {earlier: share for earlier in self.cut if (share := earlier.mismatch(passage)) is not None}
        return min(fitting, key=fitting.__getitem__, default=None)

    def _note_end(self, passage: Passage, first_id: str) -> None:
        """Remember a passage that was cut, in place of those on its channel that are too old to be carried on."""
        if not passage.hold_s:
            return
        place = passage.sensor, passage.channel
        kept = [it for it in self.cut if (it.sensor, it.channel) != place or it.end > passage.time]
        cut = CutPassage(
            first_id=first_id,
            sensor=passage.sensor,
            channel=passage.channel,
            start=passage.time,
            end=passage.time + passage.duration_s,
            hold_s=passage.hold_s,
            line_hz=passage.line_hz,
            last_bearings={"bearings": (passage.findings.get("bearings") or [])[-LAST_BEARINGS:]},
        )
        self.cut = [*kept, cut][-MOST_CUT:]
