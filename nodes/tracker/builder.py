"""Passages from the detections of any detector: one passage a vessel, whichever cues heard it."""

from collections.abc import Iterator
from dataclasses import field, fields, replace
from typing import Any, Literal

from wakeline.nodes.messages.acoustic import CUES, Detection, Heard, Passage
from wakeline.nodes.messages.joining import comb_mismatch, end_of, overlap_s, waterfall_within
from wakeline.pipeline.messages import Data

# A passage whose detections have ended waits at most this long for the verdict on a tentative one that overlaps it.
LONGEST_WAIT_S = 600
# Two combs are one vessel's where one spacing is a multiple of the other, up to the blade rate, within this share.
SAME_COMB = 0.01


class PassageDraft(Data):
    """A passage under way. It has the id of its first detection."""

    id: str
    detections: dict[str, Detection]

    def overlap_s(self, other: Detection) -> float:
        """How long it and `other` were both heard. Negative where one ended before the other began."""
        return max(overlap_s(own, other) for own in self.detections.values())

    def admits(self, other: Detection) -> bool:
        """Whether `other` may be one more detection of this vessel."""
        return self.overlap_s(other) > 0 and not any(_two_vessels(own, other) for own in self.detections.values())


class PassageBuilder(Data):
    """One channel's passages under way."""

    drafts: list[PassageDraft] = field(default_factory=list)
    tentative: dict[str, Detection] = field(default_factory=dict)
    listened_until: float = 0.0

    def add(self, detection: Detection, stationary_s: float) -> Iterator[Passage]:
        """The passages that this detection opens, brings up to date or ends."""
        self.tentative.pop(detection.id, None)
        draft = None
        if detection.state == "tentative":
            self.tentative[detection.id] = detection
        elif detection.state != "rejected":
            draft = self._draft_for(detection)
            draft.detections[detection.id] = detection
        yield from self.settle(end_of(detection), stationary_s)
        if draft in self.drafts:
            yield _passage(draft, "open", stationary_s)

    def settle(self, now: float, stationary_s: float) -> Iterator[Passage]:
        """End the passages to which nothing more can come."""
        for draft in list(self.drafts):
            own = draft.detections.values()
            awaited = any(draft.admits(other) for other in self.tentative.values())
            patient = now < max(map(end_of, own)) + LONGEST_WAIT_S
            if all(detection.state == "ended" for detection in own) and not (awaited and patient):
                self.drafts.remove(draft)
                yield self._ended(draft, stationary_s)

    def finish(self, stationary_s: float) -> list[Passage]:
        """End every passage, since no detector has more to say."""
        return [self._ended(draft, stationary_s) for draft in self.drafts]

    def passage_id(self, detection_id: str) -> str:
        """The id of the passage that a confirmed detection belongs to."""
        return next((draft.id for draft in self.drafts if detection_id in draft.detections), detection_id)

    def _ended(self, draft: PassageDraft, stationary_s: float) -> Passage:
        passage = _passage(draft, "ended", stationary_s)
        return replace(passage, quiet_s=round(max(self.listened_until - end_of(passage), 0.0), 3))

    def _draft_for(self, detection: Detection) -> PassageDraft:
        for draft in self.drafts:
            if detection.id in draft.detections or detection.follows in draft.detections:
                return draft
        if open_to_it := [draft for draft in self.drafts if draft.admits(detection)]:
            return max(open_to_it, key=lambda draft: draft.overlap_s(detection))
        self.drafts.append(PassageDraft(id=detection.id, detections={}))
        return self.drafts[-1]


def _two_vessels(one: Detection, other: Detection) -> bool:
    """Whether they show two vessels: by unrelated combs or, with no comb, by coming one after the other."""
    if one.line_hz or other.line_hz:
        return comb_mismatch(one, other) > SAME_COMB
    return overlap_s(one, other) <= 0


def _passage(draft: PassageDraft, state: Literal["open", "ended"], stationary_s: float) -> Passage:
    detections = sorted(draft.detections.values(), key=lambda detection: -detection.score)
    first = min(detections, key=lambda detection: detection.time)
    duration_s = round(max(it.time - first.time + it.duration_s for it in detections), 3)
    comb = next((it for it in detections if it.line_hz), detections[0])
    closest = (it.time - first.time + it.closest_s for it in detections if it.closest_s is not None)
    joint: dict[str, Any] = {
        "id": draft.id,
        "time": first.time,
        "file": first.file,
        "offset_s": first.offset_s,
        "duration_s": duration_s,
        "cues": tuple(cue for cue in CUES if any(cue in it.cues for it in detections)),
        "score": detections[0].score,
        "closest_s": next(closest, None),
        "tones": next((it.tones for it in detections if it.tones), []),
        "pictures": {name: picture for it in reversed(detections) for name, picture in it.pictures.items()},
        "waterfall": waterfall_within(comb, first.time, duration_s),
    }
    of_the_comb = {it.name: getattr(comb, it.name) for it in fields(Heard)}
    return Passage(**(of_the_comb | joint), state=state, stationary=duration_s >= stationary_s)
