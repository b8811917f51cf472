"""One passage a vessel, from the passages of an array's beams and of its one hydrophone.

A loud vessel is heard in other beams than its own, through sidelobes and imperfect nulls, and on the hydrophone too.
"""

import math
from collections.abc import Iterator
from dataclasses import field, replace

from wakeline.formats.arrays import apart_deg
from wakeline.nodes.beams.course import BearingHistory, Course, bearing_fields
from wakeline.nodes.beams.tracks import GATE_DEG
from wakeline.nodes.messages.acoustic import CUES, Passage
from wakeline.nodes.messages.bearings import BEAM_MARK
from wakeline.nodes.messages.joining import comb_mismatch, end_of, overlap_s, waterfall_within
from wakeline.pipeline.messages import Data

# Combs are one vessel's where one spacing is a multiple of the other: within the first share on one bearing, where a
# speed was measured over different times, and within the second on two, where only a leak can make them the same.
SAME_BEARING_COMB, LEAKED_COMB = 0.03, 0.005
# A beam whose own source is this much (6 dB) weaker than another's may hear that one above it.
LEAKING_SNR = 4.0
# An ended vessel is remembered this long, so that a slower detector's word on it makes no second passage.
REMEMBERED_S = 900.0


class ArrayVessel(Data):
    """The passages that are one vessel, by their ids. It has the id of the first."""

    id: str
    members: dict[str, Passage]
    ended: bool = False
    """Whether it has been sent as ended."""

    @property
    def end(self) -> float:
        """When it was last heard."""
        return max(map(end_of, self.members.values()))

    @property
    def is_heard(self) -> bool:
        """Whether any of its passages is open."""
        return any(member.state == "open" for member in self.members.values())


class ArrayVessels(Data):
    """One array's vessels under way, and the bearings that they need."""

    history: BearingHistory = field(default_factory=BearingHistory)
    vessels: list[ArrayVessel] = field(default_factory=list)
    waiting: list[Passage] = field(default_factory=list)
    """Passages that have come ahead of their block's bearings."""

    @property
    def is_hearing(self) -> bool:
        """Whether any vessel is under way."""
        return any(vessel.is_heard for vessel in self.vessels)

    @property
    def needed_from(self) -> float:
        """The start of the earliest passage that may yet be sent."""
        members = (member for vessel in self.vessels if not vessel.ended for member in vessel.members.values())
        return min((member.time for member in (*members, *self.waiting)), default=math.inf)

    def settle(self, sensor: str, now: float) -> Iterator[Passage]:
        """The vessels that the waiting passages open, bring up to date or end."""
        # Beams before the hydrophone, and strong before weak, so that each leak finds its vessel there already.
        latest = sorted({it.id: it for it in self.waiting}.values(), key=lambda it: (not _is_beam(it), -it.score))
        changed = list(dict.fromkeys(self._place(passage) for passage in latest))
        self.waiting = []
        for vessel in changed:
            if not vessel.ended:
                vessel.ended = not vessel.is_heard
                yield self._passage(vessel, sensor)
        self.vessels = [it for it in self.vessels if it.is_heard or it.end > now - REMEMBERED_S]

    def _place(self, passage: Passage) -> ArrayVessel:
        vessel = next((it for it in self.vessels if passage.id in it.members), None)
        if vessel is None:
            fitting = [it for it in self.vessels if self._admits(it, passage)]
            if not fitting:
                self.vessels.append(ArrayVessel(id=passage.id, members={}))
            vessel = max(fitting, key=lambda it: self._likeness(it, passage), default=self.vessels[-1])
        vessel.members[passage.id] = passage
        return vessel

    def _admits(self, vessel: ArrayVessel, passage: Passage) -> bool:
        together = [it for it in vessel.members.values() if overlap_s(it, passage) > 0]
        if not together or (vessel.ended and overlap_s(together[0], passage) < passage.duration_s / 2):
            return False
        beams = [it for it in together if _is_beam(it)]
        if not _is_beam(passage):
            # The tracker has told the hydrophone's own passages apart already.
            return any(comb_mismatch(it, passage) < SAME_BEARING_COMB for it in beams)
        if not beams:
            return any(comb_mismatch(it, passage) < SAME_BEARING_COMB for it in together)
        return self._is_same(max(beams, key=lambda it: it.score), passage)

    def _is_same(self, one: Passage, other: Passage) -> bool:
        """Of two passages on beams."""
        if one.sensor == other.sensor:
            return False
        span = max(one.time, other.time), min(end_of(one), end_of(other))
        first, second = (self.history.course([it.sensor], *span) for it in (one, other))
        if first is None or second is None or abs(apart_deg(first.bearing_deg, second.bearing_deg)) < GATE_DEG:
            return comb_mismatch(one, other) < SAME_BEARING_COMB
        (weak, faint), (_, loud) = sorted([(one, first), (other, second)], key=lambda pair: pair[0].score)
        return comb_mismatch(one, other) < LEAKED_COMB and (loud.snr > LEAKING_SNR * faint.snr or self._is_second(weak))

    def _is_second(self, passage: Passage) -> bool:
        """Whether its beam has a stronger passage at the same time, which is then the beam's own vessel."""
        others = (member for vessel in self.vessels for member in vessel.members.values())
        return any(
            it.sensor == passage.sensor and it.score > passage.score and overlap_s(it, passage) > 0 for it in others
        )

    def _likeness(self, vessel: ArrayVessel, passage: Passage) -> tuple[float, float]:
        """The nearest comb or, for a passage that has none, the strongest vessel."""
        members = vessel.members.values()
        return -min(comb_mismatch(it, passage) for it in members), max(it.score for it in members)

    def _passage(self, vessel: ArrayVessel, sensor: str) -> Passage:
        members = sorted(vessel.members.values(), key=lambda it: (not it.line_hz, not _is_beam(it), -it.score))
        best, first, last = members[0], min(members, key=lambda it: it.time), max(members, key=end_of)
        duration_s = round(vessel.end - first.time, 3)
        closest = (it.time + it.closest_s - first.time for it in reversed(members) if it.closest_s is not None)
        course = self._course(members, first.time, vessel.end)
        return replace(
            best,
            id=vessel.id,
            sensor=sensor,
            state="ended" if vessel.ended else "open",
            time=first.time,
            file=first.file,
            offset_s=first.offset_s,
            duration_s=duration_s,
            cues=tuple(cue for cue in CUES if any(cue in it.cues for it in members)),
            closest_s=next(closest, None),
            tones=next((it.tones for it in members if it.tones), []),
            pictures=best.pictures | self.history.pictures(first.time, vessel.end),
            waterfall=waterfall_within(best, first.time, duration_s),
            stationary=any(it.stationary for it in members),
            hold_s=last.hold_s,
            quiet_s=last.quiet_s,
            findings=best.findings | bearing_fields(course, first.time, vessel.end),
        )

    def _course(self, members: list[Passage], start: float, end: float) -> Course | None:
        """By the beam that heard it best, and by those that took over from it. With no comb, by the loudest beam."""
        beams = [it for it in members if _is_beam(it)]
        names = [it.sensor for it in beams if it is beams[0] or overlap_s(it, beams[0]) < it.duration_s / 2]
        return self.history.course(names if members[0].line_hz else self.history.loudest(start, end), start, end)


def _is_beam(passage: Passage) -> bool:
    return BEAM_MARK in passage.sensor
