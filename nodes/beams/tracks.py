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

    def takes(self, arrival: Arrival) -> bool:
        """Whether it may carry on with this arrival. One that follows a comb is not led off by the bumps beside it."""
        if not self.snr and not arrival.by_comb:
            return self.apart_deg(arrival.bearing_deg) < SAME_VESSEL_DEG / 2
        return self.apart_deg(arrival.bearing_deg) < GATE_DEG + abs(self.turn_deg)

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
    for arrival in arrivals:
        if any(track.is_near(arrival.bearing_deg) for track in (*crossing, *updated, *new)):
            continue
        nearest = min(waiting, key=lambda track: track.apart_deg(arrival.bearing_deg), default=None)
        if nearest and nearest.takes(arrival):
            nearest.update(arrival)
            waiting.remove(nearest)
            updated.append(nearest)
        elif nearest and nearest.is_near(arrival.bearing_deg):
            continue
        elif len(tracks) + len(new) < USUAL_BEAMS + SPARE_BEAMS * (arrival is arrivals[0] or arrival.by_comb):
            new.append(BearingTrack(name=f"{prefix}.{len(new)}", **arrival._asdict()))
    for track in (*waiting, *crossing):
        track.missed += 1
    kept = [track for track in tracks if track.missed <= _patience(track, track in crossing)]
    return [*kept, *new]


def _is_crossing(one: BearingTrack, other: BearingTrack) -> bool:
    """Of two that stay together, the older takes the peak in the end, and the other is dropped."""
    established = min(one.blocks_heard, other.blocks_heard) > 2
    patient = max(one.missed, other.missed) < HIDDEN_BLOCKS
    return one is not other and established and patient and one.is_near(other.bearing_deg)


def _patience(track: BearingTrack, hidden: bool) -> int:
    """A passing sound, such as a call, does not keep a beam for long."""
    return HIDDEN_BLOCKS if hidden else min(COASTING_BLOCKS, 2 * track.blocks_heard)
