"""Arrivals followed from block to block, through fades and through a crossing."""

from collections.abc import Sequence
from typing import NamedTuple

from wakeline.nodes.messages.bearing_course import turn_deg
from wakeline.pipeline.messages import Data

# Each beam costs as much as a hydrophone does. Steady sounds may hold the usual ones for days, so the spare ones are
# kept for a block's loudest arrival and for combs.
USUAL_BEAMS, SPARE_BEAMS = 4, 2
# Arrivals this near in bearing are one vessel: its echoes, its length, and its movement within the block.
SAME_VESSEL_DEG = 6.0
# An arrival carries on a track if it is this near the prediction, and nearer still by the track's turn in one block.
GATE_DEG = 12.0
# Two sources nearer than this merge into one peak, unless one is this many times as strong.
CROSSING_DEG, OVERPOWERING = 13.0, 10.0
# Such a peak, or that of a vessel that turns fast, leaves lesser ones this far around it. They may be no source at all.
SHOULDER_DEG = 20.0
# An arrival that is in doubt carries on a track only this near the prediction.
DOUBTFUL_GATE_DEG = 3.0
# The share of each error that goes into the rate of turn.
RATE_GAIN = 0.3
# A track with no arrival runs on at its rate for this many blocks, or for longer while it is hidden behind another.
COASTING_BLOCKS, HIDDEN_BLOCKS = 6, 24
# The fixed beams look back this far for a comb.
COMB_SEARCH_S = 60


class Arrival(NamedTuple):
    """A plane wave."""

    bearing_deg: float
    elevation_deg: float
    sd_deg: float
    """Of the bearing, from the noise alone."""
    snr: float
    """Its power at one hydrophone over that of the noise, as a mean over the frequencies searched."""

    @property
    def by_comb(self) -> bool:
        """Whether it was found by its comb, with too little energy to measure."""
        return self.snr == 0


class BearingTrack(Data):
    """The direction of one beam."""

    name: str
    bearing_deg: float
    elevation_deg: float
    sd_deg: float
    snr: float
    turn_deg: float = 0.0
    """In one block."""
    blocks_heard: int = 1
    missed: int = 0

    def update(self, arrival: Arrival) -> None:
        """Take the arrival that was found near the prediction."""
        gain = max(RATE_GAIN, 1 / self.blocks_heard) / (1 + self.missed)
        self.turn_deg += gain * float(turn_deg(self.bearing_deg, arrival.bearing_deg))
        self.bearing_deg, self.elevation_deg, self.sd_deg, self.snr = arrival
        self.blocks_heard, self.missed = self.blocks_heard + 1, 0

    def apart_deg(self, bearing_deg: float) -> float:
        return abs(float(turn_deg(self.bearing_deg, bearing_deg)))

    def takes(self, arrival: Arrival, *, doubtful: bool) -> bool:
        """Whether it may carry on with this arrival. It is not led off by one of quite another strength."""
        unlike = not arrival.by_comb and (not self.snr or self.snr > OVERPOWERING * arrival.snr)
        gate_deg = DOUBTFUL_GATE_DEG if doubtful or unlike else GATE_DEG + abs(self.turn_deg)
        return self.apart_deg(arrival.bearing_deg) < gate_deg

    def is_near(self, bearing_deg: float) -> bool:
        """Whether sound from there is this vessel's, as far as can be told."""
        return self.apart_deg(bearing_deg) < SAME_VESSEL_DEG + abs(self.turn_deg) / 2


def follow(tracks: Sequence[BearingTrack], arrivals: Sequence[Arrival], prefix: str) -> list[BearingTrack]:
    """The tracks after one more block. They are changed in place, and the name of a new one begins with `prefix`."""
    for track in tracks:
        track.bearing_deg = (track.bearing_deg + track.turn_deg) % 360
    # Two tracks that cross share one peak, which would pull both off their courses.
    crossing = [one for one in tracks if any(_is_crossing(one, other) for other in tracks)]
    waiting = [track for track in tracks if track not in crossing]
    updated: list[BearingTrack] = []
    new: list[BearingTrack] = []
    for number, arrival in enumerate(arrivals):
        if any(track.is_near(arrival.bearing_deg) for track in (*crossing, *updated, *new)):
            continue
        before_deg = [it.bearing_deg for it in arrivals[:number]]
        doubtful = not arrival.by_comb and any(abs(turn_deg(before_deg, arrival.bearing_deg)) < SHOULDER_DEG)
        has_room = len(tracks) + len(new) < USUAL_BEAMS + SPARE_BEAMS * (not number or arrival.by_comb)
        nearest = min(waiting, key=lambda track: track.apart_deg(arrival.bearing_deg), default=None)
        if nearest and nearest.takes(arrival, doubtful=doubtful):
            nearest.update(arrival)
            waiting.remove(nearest)
            updated.append(nearest)
        elif has_room and not doubtful and not _is_claimed(arrival, waiting, crossing):
            new.append(BearingTrack(name=f"{prefix}.{len(new)}", **arrival._asdict()))
    for track in (*waiting, *crossing):
        track.missed += 1
    kept = [track for track in tracks if track.missed <= _patience(track, track in crossing)]
    return [*kept, *new]


def _is_claimed(arrival: Arrival, waiting: list[BearingTrack], crossing: list[BearingTrack]) -> bool:
    """Whether a track that did not take it is too near for another to begin there."""
    near_a_crossing = any(track.apart_deg(arrival.bearing_deg) < GATE_DEG for track in crossing)
    return near_a_crossing or any(track.is_near(arrival.bearing_deg) for track in waiting)


def _is_crossing(one: BearingTrack, other: BearingTrack) -> bool:
    """Whether `one` must run on at its rate. Of two that stay together, the older takes the peak in the end."""
    established = min(one.blocks_heard, other.blocks_heard) > 2
    patient = max(one.missed, other.missed) < HIDDEN_BLOCKS
    is_pulled = OVERPOWERING * other.snr > one.snr and one.apart_deg(other.bearing_deg) < CROSSING_DEG
    return one is not other and established and patient and is_pulled


def _patience(track: BearingTrack, hidden: bool) -> int:
    """A passing sound, such as a call, does not keep a beam for long."""
    return HIDDEN_BLOCKS if hidden else min(COASTING_BLOCKS, 2 * track.blocks_heard)
