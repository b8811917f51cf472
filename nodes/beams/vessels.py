"""One passage a vessel, from the passages of an array's beams and of its one hydrophone.

A loud vessel is heard in other beams than its own, through sidelobes and imperfect nulls, and on the hydrophone too.
"""

import math
from collections.abc import Iterator
from dataclasses import field, replace

from wakeline.formats.rates import GRID_S
from wakeline.nodes.beams.course import BearingHistory, Course, bearing_fields
from wakeline.nodes.beams.tracks import GATE_DEG
from wakeline.nodes.messages.acoustic import CUES, Passage
from wakeline.nodes.messages.bearing_course import turn_deg
from wakeline.nodes.messages.bearings import BEAM_MARK
from wakeline.nodes.messages.evidence import Features
from wakeline.nodes.messages.joining import comb_mismatch, end_of, overlap_s, waterfall_within
from wakeline.pipeline.messages import Data

# Combs are one vessel's where one spacing is a multiple of the other: within the first share on one bearing, where a
# speed was measured over different times, and within the second on two, where only a leak can make them the same.
SAME_BEARING_COMB, LEAKED_COMB = 0.03, 0.005
# A brief passage's spacing is less sure, by the first over its length. So it is judged again until it lasts the second.
SPACING_ERROR_S, YOUNG_S = 0.3, 60.0
# A beam whose own source is this much (6 dB) weaker than another's may hear that one above it. At 20 dB it will, and a
# source counts there with the noise in its beam.
LEAKING_SNR, DROWNING_SNR, BEAM_NOISE = 4.0, 100.0, 0.1
# A leak scores less than this share of what it leaks from.
LEAKED_SCORE = 0.5
# A comb with this score has its spacing right.
PLAIN_SCORE = 100.0
# A vessel that is lost and found again may have turned this fast meanwhile.
TURN_DEG_S = 0.5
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

    def ranked(self) -> list[Passage]:
        """Its passages, with the clearest comb first."""
        return sorted(self.members.values(), key=lambda it: (not it.line_hz, not _is_beam(it), -it.score))

    def is_outlasted_by(self, passage: Passage) -> bool:
        """Whether it has been sent as ended, and most of this passage lies beyond it."""
        others = [it for it in self.members.values() if it.id != passage.id and it.state == "ended"]
        return self.ended and max((overlap_s(it, passage) for it in others), default=math.inf) < passage.duration_s / 2


class ArrayVessels(Data):
    """One array's vessels under way, and the bearings that they need."""

    history: BearingHistory = field(default_factory=BearingHistory)
    vessels: list[ArrayVessel] = field(default_factory=list)
    waiting: list[Passage] = field(default_factory=list)
    """Passages that have come ahead of their block's bearings."""
    features: list[Features] = field(default_factory=list)
    """The same of features."""

    @property
    def is_hearing(self) -> bool:
        """Whether any vessel is under way."""
        return any(vessel.is_heard for vessel in self.vessels)

    @property
    def needed_from(self) -> float:
        """The start of the earliest passage that may yet be sent."""
        members = (member for vessel in self.vessels if not vessel.ended for member in vessel.members.values())
        return min((member.time for member in (*members, *self.waiting)), default=math.inf)

    def settle(self, sensor: str, now: float) -> Iterator[Passage | Features]:
        """The vessels that the waiting passages open, bring up to date or end, and the features of each."""
        # Beams before the hydrophone, and strong before weak, so that each leak finds its vessel there already.
        latest = sorted({it.id: it for it in self.waiting}.values(), key=lambda it: (not _is_beam(it), -it.score))
        changed = list(dict.fromkeys(self._place(passage) for passage in latest))
        yield from self._features(sensor)
        self.waiting, self.features = [], []
        for vessel in changed:
            if not vessel.ended:
                vessel.ended = not vessel.is_heard
                yield self._passage(vessel, sensor)
        self.vessels = [it for it in self.vessels if it.is_heard or it.end > now - REMEMBERED_S]

    def _features(self, sensor: str) -> Iterator[Features]:
        """For each vessel, those of the passage that hears it best now."""
        latest = {row.track: row for row in self.features}
        for vessel in self.vessels:
            if not vessel.ended and (row := next((latest[it.id] for it in vessel.ranked() if it.id in latest), None)):
                yield replace(row, sensor=sensor, track=vessel.id)

    def _place(self, passage: Passage) -> ArrayVessel:
        vessel = next((it for it in self.vessels if passage.id in it.members), None)
        if vessel and passage.id != vessel.id and self._has_left(vessel, passage):
            del vessel.members[passage.id]
            vessel = None
        if vessel is None:
            fitting = [it for it in self.vessels if self._admits(it, passage)]
            if not fitting:
                self.vessels.append(ArrayVessel(id=passage.id, members={}))
            vessel = max(fitting, key=lambda it: self._likeness(it, passage), default=self.vessels[-1])
        vessel.members[passage.id] = passage
        return vessel

    def _has_left(self, vessel: ArrayVessel, passage: Passage) -> bool:
        """Whether a passage that was taken for a part of this vessel has turned out to be another."""
        is_young = _is_beam(passage) and vessel.members[passage.id].duration_s < YOUNG_S
        return not self._admits(vessel, passage) if is_young else vessel.is_outlasted_by(passage)

    def _admits(self, vessel: ArrayVessel, passage: Passage) -> bool:
        together = [it for it in vessel.members.values() if it.id != passage.id and _at_once(it, passage)]
        if not together or vessel.is_outlasted_by(passage):
            return False
        beams = [it for it in together if _is_beam(it)]
        if not _is_beam(passage):
            # The tracker has told the hydrophone's own passages apart already.
            return any(comb_mismatch(it, passage) < SAME_BEARING_COMB for it in beams)
        if not beams:
            earlier = [it for it in vessel.members.values() if _is_beam(it) and it.id != passage.id]
            carries_on = not earlier or self._is_on_its_way(max(earlier, key=end_of), passage)
            return carries_on and any(comb_mismatch(it, passage) < SAME_BEARING_COMB for it in together)
        return self._is_same(max(beams, key=lambda it: it.score), passage)

    def _is_same(self, one: Passage, other: Passage) -> bool:
        """Of two passages on beams."""
        if one.sensor == other.sensor:
            return False
        span = max(one.time, other.time), min(map(_heard_until, (one, other)))
        first, second = (self.history.course([it.sensor], *span, unheard=True) for it in (one, other))
        if first is None or second is None:
            return comb_mismatch(one, other) < SAME_BEARING_COMB and self._is_on_its_way(one, other)
        if abs(turn_deg(first.bearing_deg, second.bearing_deg)) < GATE_DEG:
            return comb_mismatch(one, other) < SAME_BEARING_COMB
        (weak, faint), (strong, loud) = sorted([(one, first), (other, second)], key=lambda pair: pair[1].snr)
        if faint.snr and (weak.line_hz or math.inf) < (strong.line_hz or 0) / 2.5 and weak.score > PLAIN_SCORE:
            return False  # a leak shows no finer comb than its vessel does
        if loud.snr > DROWNING_SNR * (faint.snr + BEAM_NOISE):
            return comb_mismatch(one, other) < SAME_BEARING_COMB
        is_stale = strong.state == "open" and end_of(strong) < end_of(weak) - GRID_S / 2
        can_leak = loud.snr > LEAKING_SNR * faint.snr and (is_stale or weak.score < LEAKED_SCORE * strong.score)
        # No beam has a null toward a vessel that was found by its comb alone, so that may leak into any.
        can_leak = can_leak or not faint.snr or self._has_a_stronger(min(one, other, key=lambda it: it.score))
        error = SPACING_ERROR_S / max(min(one.duration_s, other.duration_s), 2 * GRID_S)
        return can_leak and comb_mismatch(one, other) < LEAKED_COMB + error

    def _is_on_its_way(self, one: Passage, other: Passage) -> bool:
        """Of two beams that were heard one after the other: whether a vessel could have turned so far meanwhile."""
        first, second = (self.history.course([it.sensor], -math.inf, math.inf) for it in (one, other))
        if first is None or second is None:
            return True
        before, after = sorted([first, second], key=lambda course: course.times[0])
        since_s, last_deg = max(after.times[0] - before.times[-1], 0), before.at(after.times[0])[0]
        return bool(abs(turn_deg(last_deg, after.beams[0].bearing_deg)) < 2 * GATE_DEG + TURN_DEG_S * since_s)

    def _has_a_stronger(self, passage: Passage) -> bool:
        """Whether its beam has a stronger passage at the same time, which is then the beam's own vessel."""
        others = (member for vessel in self.vessels for member in vessel.members.values())
        return any(it.sensor == passage.sensor and it.score > passage.score and _at_once(it, passage) for it in others)

    def _likeness(self, vessel: ArrayVessel, passage: Passage) -> tuple[float, float]:
        """The nearest comb or, for a passage that has none, the strongest vessel."""
        members = vessel.members.values()
        return -min(comb_mismatch(it, passage) for it in members), max(it.score for it in members)

    def _passage(self, vessel: ArrayVessel, sensor: str) -> Passage:
        members = vessel.ranked()
        members = members[:1] + [it for it in members[1:] if not self._is_shared(it, vessel)]
        best, first, last = members[0], min(members, key=lambda it: it.time), max(members, key=end_of)
        duration_s = round(end_of(last) - first.time, 3)
        closest = (it.time + it.closest_s - first.time for it in reversed(members) if it.closest_s is not None)
        course = self._course(members, first.time, end_of(last))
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
            pictures=best.pictures | self.history.pictures(first.time, end_of(last)),
            waterfall=waterfall_within(best, first.time, duration_s),
            stationary=any(it.stationary for it in members),
            hold_s=last.hold_s,
            quiet_s=last.quiet_s,
            findings=best.findings | bearing_fields(course, first.time, end_of(last)),
        )

    def _is_shared(self, passage: Passage, vessel: ArrayVessel) -> bool:
        """Whether it is the hydrophone's, and also holds another vessel whose comb is like this one's."""
        others = (it for other in self.vessels if other is not vessel for it in other.members.values() if _is_beam(it))
        alike = (it for it in others if passage.line_hz and comb_mismatch(it, passage) < SAME_BEARING_COMB)
        return not _is_beam(passage) and any(overlap_s(it, passage) > 0 for it in alike)

    def _course(self, members: list[Passage], start: float, end: float) -> Course | None:
        """By the beam that heard it best, and by those that took over from it. With no comb, by the loudest beam."""
        beams = [it for it in members if _is_beam(it)]
        relays = (it for it in beams[1:] if overlap_s(it, beams[0]) < it.duration_s / 2)
        names = [it.sensor for it in (*beams[:1], *(it for it in relays if self._is_on_its_way(beams[0], it)))]
        return self.history.course(names if members[0].line_hz else self.history.loudest(start, end), start, end)


def _heard_until(passage: Passage) -> float:
    """An open passage is brought up to date only now and then, so it is taken to go on."""
    return math.inf if passage.state == "open" else end_of(passage)


def _at_once(one: Passage, other: Passage) -> bool:
    return max(one.time, other.time) < min(_heard_until(one), _heard_until(other))


def _is_beam(passage: Passage) -> bool:
    return BEAM_MARK in passage.sensor
