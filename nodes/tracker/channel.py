"""One channel's stream, segment by segment: follow the known combs, look for new ones, and say which are vessels."""

import hashlib
from collections.abc import Iterator
from dataclasses import field
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from wakeline.nodes.messages.acoustic import ENVELOPE_S, Detection, Envelope, Spectrum
from wakeline.nodes.messages.evidence import Features
from wakeline.nodes.tracker.kinship import KIN, SLIGHT, relation, same_speed
from wakeline.nodes.tracker.search import HISTORY, WINDOW, search, threshold
from wakeline.nodes.tracker.segments import (
    FLOOR_CODE,
    SEGMENT_S,
    STEP_HZ,
    WHOLE_BEAM,
    Segment,
    encode,
    on_even_steps,
    whiten,
)
from wakeline.nodes.tracker.settings import SHORTEST_S, TrackerSettings
from wakeline.nodes.tracker.track import CLICKS, NARROWBAND, Track
from wakeline.nodes.tracker.vetting import impostor
from wakeline.nodes.tracker.waterfall import columns
from wakeline.numerics import harmonics
from wakeline.numerics.feature_names import FEATURE_NAMES
from wakeline.numerics.jit import Floats
from wakeline.numerics.loggrid import HIGHEST_HZ, HZ
from wakeline.pipeline.messages import Data, Message

# A passage is sent again this often. Channels take turns, so that their updates do not all wait for each other.
UPDATE_S = 30
# A comb that has not passed for a vessel is forgotten after this much quiet.
FORGET_S = 30
MOST_TRACKS = 8
# However long a comb was an impostor, this many passes in a row make it a vessel.
MOST_DOUBT = 12
# A known impostor is vetted again once in this many segments, since vetting costs more than all the rest.
REVIEW = 6
# A comb beside another waits this many segments, in case it is a remnant of that one, or that one at a new speed.
# So does one found with less than `MARGINAL` times the threshold, since a call or a gust does not come again.
WAIT, MARGINAL = 3, 1.6
WATERFALL_STEP_HZ = 0.1


class Channel(Data):
    """All that the tracker remembers of one channel."""

    sensor: str
    number: int
    clock: bool
    pending: list[Envelope] = field(default_factory=list)
    window: list[list[Envelope]] = field(default_factory=list)
    """The envelopes of the last segments."""
    segments: list[Segment] = field(default_factory=list)
    tracks: list[Track] = field(default_factory=list)
    now_s: float = 0.0
    erased_s: float | None = None
    """When a comb was last erased from the segments, as long as one of those is kept."""

    def at_rest(self) -> bool:
        """Whether no comb, present or past, bears on what is to come."""
        return not self.tracks and self.erased_s is None

    def feed(self, envelope: Envelope, settings: TrackerSettings) -> Iterator[Message]:
        """The output that one more envelope brings."""
        self.pending.append(envelope)
        if round(envelope.places[0].stream_s + ENVELOPE_S) % SEGMENT_S == 0:
            yield from self._advance(settings)
        elif settings.spectra and envelope.sound_s >= SHORTEST_S:  # a row half way between two segments
            yield self._spectrum(whiten([*(self.window[-1][-1:] if self.window else ()), envelope])[0], envelope)

    def end(self, settings: TrackerSettings) -> Iterator[Message]:
        """The stream is over: judge what is left, and end every passage."""
        yield from self._advance(settings)
        for track in self.tracks:
            # There is no more time for a comb to prove itself. Only in a short clip is one segment enough,
            # and then only for one vessel.
            short = self.now_s <= 2 * SEGMENT_S and all(not other.announced for other in self.tracks)
            hopeful = (not track.objection or track.doubt == 1) and self.now_s - track.heard_until_s <= SEGMENT_S
            if not track.announced and hopeful and (track.heard > 1 or short):
                track.doubt = 0
                yield from self._vet(track, settings)
            if track.announced:
                yield self._detection(track, "ended")
            elif settings.explain:
                yield self._detection(track, "rejected")

    def _advance(self, settings: TrackerSettings) -> Iterator[Message]:
        envelopes, self.pending = self.pending, []
        duration_s = sum(envelope.duration_s for envelope in envelopes)
        sound_s = sum(envelope.sound_s for envelope in envelopes)
        if sound_s >= SHORTEST_S:
            yield from self._hear(envelopes, duration_s, sound_s, settings)
        else:
            for track in self.tracks:
                track.waterfall.add(np.ones(len(HZ), np.float32))
                # Too little is left to judge, so a vessel heard until now is taken to last to the end.
                if track.heard_until_s == self.now_s and sound_s > 0.99 * duration_s:
                    track.heard_until, track.heard_until_s = track.heard_until + duration_s, self.now_s + duration_s
        if envelopes:
            self.now_s = envelopes[0].places[0].stream_s + duration_s
        for track in list(self.tracks):
            quiet_s = self.now_s - track.heard_until_s
            if quiet_s >= (settings.hold_s if track.announced else FORGET_S):
                self.tracks.remove(track)
                if track.announced:
                    yield self._detection(track, "ended")
                elif settings.explain:
                    yield self._detection(track, "rejected")
        oldest_s = self.now_s - HISTORY * SEGMENT_S
        if self.erased_s is not None and self.erased_s <= oldest_s:
            self.erased_s = None
        self.segments = [segment for segment in self.segments if segment.place.stream_s > oldest_s]

    def _hear(
        self, envelopes: list[Envelope], duration_s: float, sound_s: float, settings: TrackerSettings
    ) -> Iterator[Message]:
        ratio, floor = whiten(envelopes)
        place = envelopes[0].places[0]
        segment = Segment(place=place, duration_s=duration_s, weight=sound_s / SEGMENT_S, codes=encode(ratio))
        self.segments.append(segment)
        self.window = [*self.window[1 - WINDOW :], envelopes]

        heard = [track for track in self.tracks if track.follow(segment, ratio, floor, self._taken(track))]
        for track in self.tracks:
            _erase(segment, track, 0)
        heard += self._discover(floor, settings)
        if self.tracks:
            self.erased_s = place.stream_s
        for track in heard:
            if not track.announced:
                if track.heard >= 2 and (track.doubt < MOST_DOUBT or track.heard % REVIEW == 0):
                    yield from self._vet(track, settings)
            elif (place.stream_s + self.number * SEGMENT_S) % UPDATE_S < SEGMENT_S:
                yield self._detection(track, "confirmed")
            if track.announced and settings.features:
                yield self._features(track)
        if settings.spectra and len(envelopes) > 1:
            yield self._spectrum(ratio, envelopes[-1])

    def _taken(self, track: Track) -> NDArray[np.bool_]:
        """The cells that the other combs hold. To a vessel that was lost, a new comb may be itself at a new speed."""
        lost = track.announced and track.credit < 0
        others = [other for other in self.tracks if other is not track and other.credit == 0 and other.objection != KIN]
        zones = [
            other.claims() for other in others if not lost or other.announced or other.objection not in (None, SLIGHT)
        ]
        return np.logical_or.reduce(zones) if zones else np.zeros(len(HZ), bool)

    def _discover(self, floor: Floats, settings: TrackerSettings) -> list[Track]:
        found: list[Track] = []
        least = threshold(settings.false_per_day)
        while len(self.tracks) < MOST_TRACKS and (find := search(self.segments, least)):
            track = Track.begin(find, self.segments, floor)
            for age, segment in enumerate(self.segments[::-1]):
                _erase(segment, track, age)
            track.doubt = WAIT if self.tracks or find.score < MARGINAL * least else 0
            self.tracks.append(track)
            found.append(track)
        return found

    def _vet(self, track: Track, settings: TrackerSettings) -> Iterator[Message]:
        """Announce the comb once it has passed for a vessel of its own more often than it has failed."""
        elders = [
            other for other in self.tracks[: self.tracks.index(track)] if other.objection not in (None, KIN, SLIGHT)
        ]
        others = elders + [other for other in self.tracks if other.announced]
        now_s = track.heard_until_s - SEGMENT_S
        present = [other for other in others if other.heard_until_s >= now_s or same_speed(track, other)]
        window = [part for part in self.window if part[0].places[0].stream_s >= track.start.stream_s]
        # The harmonics of a narrowband comb are narrowband themselves, so a broad one lies on it by chance.
        relations = {relation(track, other, harmonics=other.objection != NARROWBAND) for other in present}
        if objection := next((kind for kind in (KIN, SLIGHT) if kind in relations), None):
            track.doubt = max(track.doubt, WAIT)
        elif objection := impostor(track, window, beside_clicks=any(t.objection == CLICKS for t in self.tracks)):
            # Impostors mix with each other, and make faint combs that pass by chance.
            track.doubt = min(track.doubt + (MOST_DOUBT // 2 if elders else 2), MOST_DOUBT)
        else:
            track.doubt = max(track.doubt - 1, 0)
        track.objection = objection or track.objection
        if track.doubt == 0:
            track.announced, track.objection = True, None
            yield self._detection(track, "confirmed")

    def _id(self, track: Track) -> str:
        # Two vessels can begin in one segment, so the spacing at which it was found counts too.
        key = f"{self.sensor}\n{self.number}\n{track.start.time:.3f}\n{track.first_cell}"
        return hashlib.sha256(key.encode(errors="surrogateescape")).hexdigest()[:16]

    def _detection(self, track: Track, state: Literal["confirmed", "ended", "rejected"]) -> Detection:
        ratio, averages, line_hz = track.summary()
        duration_s = track.heard_until_s - track.start.stream_s
        speeds, sizes = track.variation()
        return Detection(
            time=track.start.time,
            sensor=self.sensor,
            id=self._id(track),
            state=state,
            channel=self.number,
            clock=self.clock,
            file=track.start.file,
            offset_s=track.start.offset_s,
            duration_s=round(duration_s, 3),
            line_hz=round(line_hz, 3),
            score=round(track.score / np.log(10).item(), 1),
            p=float(track.announced),
            reason=None if track.announced else track.objection or "too brief",
            step_hz=STEP_HZ,
            spectrum=on_even_steps(ratio * track.floor),
            averages=averages,
            features=harmonics.features(ratio, track.floor, line_hz, speeds, sizes),
            waterfall=track.waterfall.picture(int(np.ceil(duration_s / SEGMENT_S))),
            waterfall_hz=track.waterfall.top_hz,
        )

    def _features(self, track: Track) -> Features:
        duration_s = min(WINDOW * SEGMENT_S, track.heard_until_s - track.start.stream_s)
        return Features(
            time=round(track.heard_until - duration_s, 3),
            sensor=self.sensor,
            track=self._id(track),
            names=FEATURE_NAMES,
            values=track.features(),
            duration_s=duration_s,
            clock=self.clock,
        )

    def _spectrum(self, ratio: Floats, envelope: Envelope) -> Spectrum:
        vessels = [track for track in self.tracks if track.announced]
        row = columns(
            ratio[vessels[0].beam if vessels else WHOLE_BEAM], HIGHEST_HZ, round(HIGHEST_HZ / WATERFALL_STEP_HZ)
        )
        return Spectrum(
            time=envelope.time + envelope.duration_s,
            sensor=self.sensor,
            channel=self.number,
            clock=self.clock,
            step_hz=WATERFALL_STEP_HZ,
            level_db=10 * np.log10(np.maximum(row, np.float32(0.1))),
            lines_hz=[round(track.spacing_hz(), 3) for track in vessels],
        )


def _erase(segment: Segment, track: Track, age: int) -> None:
    zone = track.zone(age)
    segment.codes[:, zone] = FLOOR_CODE
