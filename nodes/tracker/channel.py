"""The propeller detector of one channel. Each segment, it follows combs, finds new ones, looks at them and confirms."""

from collections.abc import Callable, Iterator
from dataclasses import field

import numpy as np
from numpy.typing import NDArray

from wakeline.nodes.messages.acoustic import ENVELOPE_S, Detection, Envelope
from wakeline.nodes.tracker import reports
from wakeline.nodes.tracker.comb import Comb
from wakeline.nodes.tracker.confirm import LOOK_S, SHORT_LOOK_S, Judgement, odds_needed
from wakeline.nodes.tracker.excerpt import Lines, compact, excerpt_of, extent, place_at
from wakeline.nodes.tracker.measure import Look, measure
from wakeline.nodes.tracker.related import APART, RELATED, predecessor, relation, stands_apart
from wakeline.nodes.tracker.search import NEAR_MISS, WHOLE_GAIN, search, threshold
from wakeline.nodes.tracker.segments import SEGMENT_S, Segment, encode, erase, whiten
from wakeline.nodes.tracker.settings import HISTORY_S, SHORTEST_S, TrackerSettings
from wakeline.nodes.tracker.spectra import comb_spectra
from wakeline.numerics.jit import Floats
from wakeline.numerics.loggrid import CELLS
from wakeline.pipeline.messages import Data, Message

Classify = Callable[[Look], Judgement]

# A detection is sent again this often. Channels take turns, so that their updates do not all wait for each other.
UPDATE_S = 30
# A comb that was never confirmed is forgotten after this much quiet.
FORGET_S = 30
MOST_COMBS = 8
# A comb is known to start or stop where this much sound without it lies beyond.
EDGE_S = 1.5
# Lines this far above their floor are plainly there, however much louder a vessel was before.
PLAIN = 8.0


class PropellerDetector(Data):
    """All that the tracker remembers of one channel's sound."""

    sensor: str
    number: int
    envelopes: list[Envelope] = field(default_factory=list)
    """The last `LOOK_S`."""
    segments: list[Segment] = field(default_factory=list)
    combs: list[Comb] = field(default_factory=list)
    """Oldest first."""
    forgotten: list[tuple[float, bool]] = field(default_factory=list)
    """When each comb was dropped, and whether it was clutter, while the segments may still show where it was erased."""
    now_s: float = 0.0
    """The end of the last segment."""

    def at_rest(self) -> bool:
        """Whether no comb, present or past, bears on what is to come."""
        return not self.combs and not self.forgotten

    def feed(self, envelope: Envelope, settings: TrackerSettings, classify: Classify) -> Iterator[Message]:
        """The detections, features and spectra that one more envelope brings.

        All channels end their segments at once, and results wait for each other then. So work that can give no result
        is left for the envelope half way through the next segment.
        """
        half_way = round(envelope.places[0].stream_s + ENVELOPE_S) % SEGMENT_S != 0
        if half_way:
            yield from self._advance(settings, classify)
            for comb in self._confirmed() if settings.details else ():
                self._look_again(comb)
        self.envelopes = [*self.envelopes[1 - LOOK_S // ENVELOPE_S :], compact(envelope)]
        if half_way and settings.spectra and envelope.sound_s >= SHORTEST_S:
            yield reports.spectrum(whiten(self.envelopes[-2:])[0], envelope, self.combs)
        if not half_way and self._may_report(settings):
            yield from self._advance(settings, classify)

    def end(self, settings: TrackerSettings, classify: Classify) -> Iterator[Message]:
        """The stream is over: judge what is left, and end every detection."""
        yield from self._advance(settings, classify)
        for comb in self.combs:
            heard = comb.heard_until_s == self.now_s
            if heard and not comb.standing.looked and not comb.standing.confirmed and not comb.relation:
                self._weigh(comb, classify, *self._locate(comb))
            if self._confirm(comb, settings, last_chance=True) and comb.follows:
                yield self._report(comb, settings)  # before its predecessor ends
        for comb in self.combs:
            if comb.heard_until_s == self.now_s and comb.standing.confirmed:
                self._locate(comb)
            yield from self._final_report(comb, settings)

    def _may_report(self, settings: TrackerSettings) -> bool:
        """Whether the next segment can give a result. Beside a vessel, another comb needs several to be confirmed."""
        end_s, confirmed = self.now_s + SEGMENT_S, self._confirmed()
        if settings.spectra or settings.features or self._is_update_due(end_s):
            return True
        beside_vessel = any(comb.heard_until_s == self.now_s for comb in confirmed)
        may_end = any(end_s - comb.heard_until_s >= settings.hold_s for comb in confirmed)
        may_begin = any(comb.standing.apart + 1 >= APART for comb in self.combs if comb not in confirmed)
        return not beside_vessel or may_end or may_begin

    def _is_update_due(self, stream_s: float) -> bool:
        return (stream_s + (self.number - 1) * SEGMENT_S) % UPDATE_S == 0

    def _advance(self, settings: TrackerSettings, classify: Classify) -> Iterator[Message]:
        """Take in the envelopes since the last segment, if there are any, as one more."""
        fresh = [envelope for envelope in self.envelopes if envelope.places[0].stream_s >= self.now_s]
        if not fresh:
            return
        duration_s, sound_s = sum(it.duration_s for it in fresh), sum(it.sound_s for it in fresh)
        held = [comb for comb in self.combs if comb.heard_until_s == self.now_s]
        self.now_s = fresh[0].places[0].stream_s + duration_s
        if sound_s >= SHORTEST_S:
            ratio, floor = whiten(fresh)
            place, weight = fresh[0].places[0], sound_s / SEGMENT_S
            self._follow(Segment(place=place, duration_s=duration_s, weight=weight, codes=encode(ratio)), ratio, floor)
            self._find(floor, settings)
        else:
            for comb in self.combs:
                comb.waterfall.add(np.ones(CELLS, np.float32))
            if sound_s > 0.99 * duration_s:  # too little is left to follow a comb in, so each is taken to last
                for comb in held:
                    comb.go_on(duration_s)
        for comb in self.combs:
            if comb in held or comb.heard_until_s == self.now_s:
                yield from self._judge(comb, settings, classify)
        if settings.spectra and sound_s >= SHORTEST_S and len(fresh) > 1:
            yield reports.spectrum(ratio, fresh[-1], self.combs)
        yield from self._forget(settings)

    def _follow(self, segment: Segment, ratio: Floats, floor: Floats) -> None:
        self.segments.append(segment)
        for comb in self.combs:
            comb.follow(segment, ratio, floor, self._taken(comb))
        for comb in self.combs:
            erase(segment, comb.zone())

    def _taken(self, comb: Comb) -> NDArray[np.bool_]:
        """The cells that the other combs hold. To a vessel that was lost, a new comb may be itself at a new speed."""
        lost = comb.standing.confirmed and comb.credit < 0
        others = [it for it in self.combs if it is not comb and it.credit == 0 and it.relation != RELATED]
        zones = [it.claims() for it in others if not lost or it.standing.confirmed or it.standing.is_clutter]
        return np.logical_or.reduce(zones) if zones else np.zeros(CELLS, bool)

    def _find(self, floor: Floats, settings: TrackerSettings) -> None:
        """Take up each comb that noise cannot explain, and erase its lines so that the next can be found."""
        least = threshold(settings.false_per_day)
        while len(self.combs) < MOST_COMBS:
            # A comb that falls a little short may pass when it is taken whole, unless others' lines would help it.
            hit = search(self.segments, least if self.combs else least - NEAR_MISS)
            if not hit:
                return
            comb = Comb.begin(hit, self.segments, floor, f"{self.sensor}\n{self.number}")
            if hit.score <= least:
                whole = comb_spectra(excerpt_of(self.envelopes, *self._locate(comb)), self._lines(comb))
                if whole.score + WHOLE_GAIN <= least:
                    return
            elif self.combs or comb.heard_until_s < self.now_s:  # otherwise its first look is next, and locates it
                self._locate(comb)
            for age, segment in enumerate(self.segments[::-1]):
                erase(segment, comb.zone(age))
            self.combs.append(comb)

    def _lines(self, comb: Comb) -> Lines:
        """Its lines, without those of the other combs that have been judged."""
        known = (it for it in self.combs if it.standing.confirmed or it.standing.log_odds)
        others = [it for it in known if it is not comb and not it.relation and it.credit == 0]
        return comb.lines_lately().without([other.lines_lately() for other in others])

    def _locate(self, comb: Comb) -> tuple[float, float]:
        """When, within the latest envelopes, the comb is there. Notes its edges, where they are in view."""
        excerpt = excerpt_of(self.envelopes, max(comb.first_s - ENVELOPE_S, self._sound_from_s()))
        loudest = PLAIN if comb.standing.confirmed else np.inf
        start_s, end_s = extent(excerpt, self._lines(comb), (comb.first_s, comb.heard_until_s), loudest)
        if excerpt.start_s <= comb.first_s and not comb.standing.confirmed:
            comb.start = place_at(self.envelopes, start_s)
        # A comb that has only grown fainter is still there for as long as the segments hear it.
        last_s = self.now_s if end_s >= excerpt.end_s else end_s
        comb.end_s = min(max(last_s, comb.heard_until_s - SEGMENT_S), comb.heard_until_s + SEGMENT_S / 2)
        return start_s, end_s

    def _sound_from_s(self) -> float:
        """Where the sound in the latest envelopes begins."""
        return next((it for it in self.envelopes if it.sound_s), self.envelopes[0]).places[0].stream_s

    def _judge(self, comb: Comb, settings: TrackerSettings, classify: Classify) -> Iterator[Message]:
        """For a comb that is heard, or was until this segment."""
        heard, standing = comb.heard_until_s == self.now_s, comb.standing
        if not standing.confirmed:
            comb.relation = relation(comb, self._confirmed() + self._clutter_before(comb))
            if heard:
                standing.count(related=bool(comb.relation))
            if not comb.relation and standing.wants_a_look(self.now_s):
                start_s, end_s = self._locate(comb)
                if standing.looked or not heard or self.now_s - start_s >= SHORT_LOOK_S:
                    self._weigh(comb, classify, start_s, end_s)
            if self._confirm(comb, settings, last_chance=False):
                yield self._report(comb, settings)
        elif not heard:
            self._locate(comb)
        elif self._is_update_due(self.now_s):
            yield self._report(comb, settings)
        if standing.confirmed and heard and settings.features:
            yield reports.features(comb, self.envelopes[-1])

    def _weigh(self, comb: Comb, classify: Classify, start_s: float, end_s: float) -> None:
        look = self._look(comb, start_s, end_s)
        comb.looks = [look.vector()]
        comb.standing.add(classify(look), look.start_s, look.end_s)

    def _look_again(self, comb: Comb) -> None:
        """One more look at a vessel once it fills a whole one, so that a review can teach the classifier."""
        heard = comb.heard_until_s == self.now_s
        if heard and len(comb.looks) == 1 and self.now_s - comb.first_s >= LOOK_S:
            comb.looks.append(self._look(comb, self.now_s - LOOK_S, self.now_s).vector())

    def _confirm(self, comb: Comb, settings: TrackerSettings, *, last_chance: bool) -> bool:
        """Whether a tentative comb is now known for a vessel of its own, and so has been confirmed."""
        # Clutter that set in with the comb may be its own machinery, and says nothing against it.
        earlier = [other for other in self._clutter_before(comb) if other.first_s < comb.first_s - SEGMENT_S]
        gone = sum(was_clutter for time_s, was_clutter in self.forgotten if time_s <= comb.heard_until_s)
        vessels = self._confirmed()
        # Clutter looks more like a vessel while one sounds through it, so there it has no benefit of the doubt.
        alone = all(vessel.heard_until_s <= comb.first_s for vessel in vessels)
        needed = odds_needed(settings.false_per_day, len(earlier) + gone, last_chance=last_chance and alone)
        if comb.standing.confirmed or comb.relation or comb.standing.log_odds < needed:
            return False
        comb.relation = relation(comb, vessels)  # one may have been confirmed since it was last heard
        if not comb.relation and stands_apart(comb, vessels):
            comb.standing.confirmed, comb.follows = True, predecessor(comb, vessels)
        return comb.standing.confirmed

    def _confirmed(self) -> list[Comb]:
        return [comb for comb in self.combs if comb.standing.confirmed]

    def _clutter_before(self, comb: Comb) -> list[Comb]:
        return [it for it in self.combs[: self.combs.index(comb)] if it.standing.is_clutter and not it.relation]

    def _look(self, comb: Comb, start_s: float, end_s: float) -> Look:
        excerpt = excerpt_of(self.envelopes, start_s, end_s)
        edges = start_s >= self._sound_from_s() + EDGE_S, end_s <= self.now_s - EDGE_S
        return measure(excerpt, comb_spectra(excerpt, self._lines(comb)), comb.score, edges)

    def _forget(self, settings: TrackerSettings) -> Iterator[Message]:
        for comb in list(self.combs):
            quiet_s = self.now_s - comb.heard_until_s
            if quiet_s >= FORGET_S and self._confirm(comb, settings, last_chance=True):
                yield self._report(comb, settings)
            if quiet_s >= (settings.hold_s if comb.standing.confirmed else FORGET_S):
                self.combs.remove(comb)
                self.forgotten.append((self.now_s, comb.standing.is_clutter and not comb.relation))
                yield from self._final_report(comb, settings)
        oldest_s = self.now_s - HISTORY_S
        self.segments = [segment for segment in self.segments if segment.place.stream_s > oldest_s]
        self.forgotten = [(time_s, was_clutter) for time_s, was_clutter in self.forgotten if time_s > oldest_s]

    def _report(self, comb: Comb, settings: TrackerSettings) -> Detection:
        return reports.detection(comb, "confirmed", self.envelopes[-1], details=settings.details)

    def _final_report(self, comb: Comb, settings: TrackerSettings) -> Iterator[Message]:
        if comb.standing.confirmed or settings.explain:
            yield reports.detection(comb, "ended" if comb.standing.confirmed else "rejected", self.envelopes[-1])
