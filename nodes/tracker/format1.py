"""The tracker's state as format 1 checkpoints and recordings hold it, and its way into today's."""

from dataclasses import fields

import numpy as np
from numpy.typing import NDArray

from wakeline.nodes.messages.acoustic import ENVELOPE_S, Envelope, Place
from wakeline.nodes.tracker.channel import PropellerDetector
from wakeline.nodes.tracker.comb import Comb, comb_id
from wakeline.nodes.tracker.confirm import Standing
from wakeline.nodes.tracker.segments import Segment
from wakeline.nodes.tracker.waterfall import Waterfall
from wakeline.numerics.jit import Floats
from wakeline.pipeline.messages import Data


class Track(Data):
    """Now a `Comb`."""

    start: Place
    first_cell: int
    cell: int
    score: float
    beam: int
    recent: Floats
    recent_count: float
    total: Floats
    floor: Floats
    waterfall: Waterfall
    lines: NDArray[np.int64]
    weights: dict[int, float]
    weight_squares: float
    window: list[tuple[int, Floats]]
    shift: int
    drift: int
    credit: float
    heard: int
    heard_until_s: float
    heard_until: float
    doubt: int
    breadths: list[NDArray[np.float64]]
    objection: str | None
    announced: bool

    def upgraded(self, channel: str) -> Comb:
        """It keeps its id. One that was still in doubt is judged afresh."""
        kept = {it.name: vars(self)[it.name] for it in fields(Comb) if it.name in vars(self)}
        return Comb(
            **kept,
            id=comb_id(channel, self.start, self.first_cell),
            first_s=self.start.stream_s,
            end_s=self.heard_until_s,
            group=self.beam,
            standing=Standing(confirmed=self.announced),
        )


class Channel(Data):
    """Now a `PropellerDetector`."""

    sensor: str
    number: int
    clock: bool
    pending: list[Envelope]
    window: list[list[Envelope]]
    segments: list[Segment]
    tracks: list[Track]
    now_s: float

    def upgraded(self) -> PropellerDetector:
        """Its window left out the segments with no sound, so only the envelopes since the last of those are kept."""
        unbroken, until_s = list(self.pending), self.now_s
        for envelope in reversed([envelope for segment in self.window for envelope in segment]):
            if envelope.places[0].stream_s == until_s - ENVELOPE_S:
                unbroken, until_s = [envelope, *unbroken], until_s - ENVELOPE_S
        return PropellerDetector(
            sensor=self.sensor,
            number=self.number,
            envelopes=unbroken,
            segments=self.segments,
            combs=[track.upgraded(f"{self.sensor}\n{self.number}") for track in self.tracks],
            forgotten=[(self.now_s, False)],
            now_s=self.now_s,
        )
