"""Arrivals followed from block to block, through fades and through a crossing."""

from collections.abc import Sequence

from wakeline.formats.arrays import apart_deg
from wakeline.nodes.beams.scan import Arrival
from wakeline.pipeline.messages import Data

MOST_BEAMS = 4
# Arrivals this near in bearing are one vessel: its echoes, its length, and its movement within the block.
SAME_VESSEL_DEG = 6.0
# An arrival carries on a track if it is this near the prediction, and nearer still by the track's turn in one block.
GATE_DEG = 12.0
# The share of each error that goes into the rate of turn.
RATE_GAIN = 0.3
# A track with no arrival runs on at its rate for this many blocks, or for longer while it is hidden behind another.
COASTING_BLOCKS, HIDDEN_BLOCKS = 6, 24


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
        self.turn_deg += gain * apart_deg(arrival.bearing_deg, self.bearing_deg)
        self.bearing_deg, self.elevation_deg, self.sd_deg, self.snr = arrival
        self.blocks_heard, self.missed = self.blocks_heard + 1, 0

    def is_near(self, bearing_deg: float) -> bool:
        """Whether sound from there is this vessel's, as far as can be told."""
        return abs(apart_deg(bearing_deg, self.bearing_deg)) < SAME_VESSEL_DEG + abs(self.turn_deg) / 2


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
        nearest = min(waiting, key=lambda track: abs(apart_deg(arrival.bearing_deg, track.bearing_deg)), default=None)
        if nearest and abs(apart_deg(arrival.bearing_deg, nearest.bearing_deg)) < GATE_DEG + abs(nearest.turn_deg):
            nearest.update(arrival)
            waiting.remove(nearest)
            updated.append(nearest)
        else:
            new.append(BearingTrack(name=f"{prefix}.{len(new)}", **arrival._asdict()))
    for track in (*waiting, *crossing):
        track.missed += 1
    kept = [track for track in tracks if track.missed <= _patience(track, track in crossing)]
    return [*kept, *new][:MOST_BEAMS]


def _is_crossing(one: BearingTrack, other: BearingTrack) -> bool:
    """Of two that stay together, the older takes the peak in the end, and the other is dropped."""
    established = min(one.blocks_heard, other.blocks_heard) > 2
    patient = max(one.missed, other.missed) < HIDDEN_BLOCKS
    return one is not other and established and patient and one.is_near(other.bearing_deg)


def _patience(track: BearingTrack, hidden: bool) -> int:
    """A passing sound, such as a call, does not keep a beam for long."""
    return HIDDEN_BLOCKS if hidden else min(COASTING_BLOCKS, 2 * track.blocks_heard)
