"""One comb, followed through drift and fading, and all that is gathered of it."""

from collections.abc import Sequence
from dataclasses import field

import numpy as np
from numpy.typing import NDArray

from wakeline.nodes.messages.acoustic import Place
from wakeline.nodes.tracker import combs
from wakeline.nodes.tracker.search import WINDOW, Find
from wakeline.nodes.tracker.segments import RATIOS, Segment
from wakeline.nodes.tracker.waterfall import Waterfall
from wakeline.numerics import harmonics
from wakeline.numerics.jit import Floats
from wakeline.numerics.loggrid import CELL_VALUES, CELLS, HZ, OFFSETS, STEP, independent, shifted, significance
from wakeline.pipeline.messages import Data

# The spectrum that a track looks for is the mean of about this many of its latest segments.
TEMPLATE_SEGMENTS = 8
# From one segment to the next, speed keeps within a few cells of its course, or else jumps by up to 45%.
STEADY, JUMP = 6, 150
_MOVES = np.arange(-JUMP, JUMP + 1)
# A drift is carried on up to this many cells a segment, which is 10%.
FASTEST_DRIFT = 40
# A jump needs this many times the evidence of staying.
JUMP_LEAD = 2
# From this ln likelihood ratio, lines are clear enough to compare: they must be this alike, and more so after a jump.
SURE, SAME, SAME_AFTER_JUMP = 15.0, 0.55, 0.85
# The ln odds against a comb that has gone quiet sink no lower than this, and it must win them back to count as heard.
LOST = -9.0
# A comb sets in where its evidence passes this share of its best. Less may be another vessel's line.
ONSET = 0.05
# A segment counts half toward the passage's spectrum at this ln likelihood ratio.
HALF_WEIGHT = 10.0
# Two of the objections to a comb.
CLICKS, NARROWBAND = "clicks", "narrowband"


class Track(Data):
    """Spectra here are aligned: moved down the grid by the `shift` of their segment."""

    start: Place
    first_cell: int
    cell: int
    """The comb's spacing."""
    score: float
    beam: int
    recent: Floats
    """(beams, cells): the mean of the latest segments, worth `recent_count` of them."""
    recent_count: float
    total: Floats
    """(beams, cells): the weighted sum of all segments."""
    floor: Floats
    waterfall: Waterfall
    lines: combs.Cells = field(default_factory=lambda: np.zeros(0, np.int64))
    weights: dict[int, float] = field(default_factory=dict)
    """The weight in `total` of each shift."""
    weight_squares: float = 0.0
    window: list[tuple[int, Floats]] = field(default_factory=list)
    """The shift and the best beam of the last segments heard."""
    shift: int = 0
    drift: int = 0
    credit: float = 0.0
    heard: int = 0
    """Segments."""
    heard_until_s: float = 0.0
    heard_until: float = 0.0
    """The same moment as event time."""
    doubt: int = 0
    """How many more times it must pass for a vessel."""
    breadths: list[NDArray[np.float64]] = field(default_factory=list)
    """How broad its carrier was at each of the last vettings."""
    objection: str | None = None
    """Why it last failed: what impostor it is, or `kin` for a part of another comb."""
    announced: bool = False

    @classmethod
    def begin(cls, find: Find, segments: Sequence[Segment], floor: Floats) -> "Track":
        """The track of a comb just found, from the segment where it sets in."""
        shifts = [-find.drift * min(age, find.span - 1) for age in range(len(segments))][::-1]
        rows = [shifted(RATIOS[segment.codes], -shift) for segment, shift in zip(segments, shifts, strict=True)]
        weights = [segment.weight for segment in segments[-find.span :]]
        recent = np.average(rows[-find.span :], 0, weights).astype(np.float32)
        track = cls(
            start=segments[-1].place,
            first_cell=find.cell,
            cell=find.cell,
            score=find.score,
            beam=find.beam,
            recent=recent,
            recent_count=sum(weights) / max(weights),
            total=np.zeros_like(recent),
            floor=floor[find.beam].copy(),
            waterfall=Waterfall(),
            drift=find.drift,
        )
        track._refit(find.width)
        cells, excess = track._template()
        evidence = [float(combs.agreement(row[track.beam], cells, excess, -2, 5).max()) for row in rows]
        first = int(np.cumsum(np.array(evidence[::-1]) - ONSET * max(evidence))[::-1].argmax())
        track.start = segments[first].place
        track.waterfall.fit(float(track.lines_hz()[:4].max()))
        for segment, row, shift, strength in list(zip(segments, rows, shifts, evidence, strict=True))[first:]:
            track.waterfall.add(RATIOS[segment.codes[track.beam]])
            if strength > 0 or not track.heard:
                track._gather(segment, row, shift, strength)
        track.shift = 0
        return track

    def follow(self, segment: Segment, ratio: Floats, floor: Floats, taken: NDArray[np.bool_]) -> bool:
        """Look for the comb in a new segment's `ratio` (beams, cells). Returns whether it is heard.

        The cells `taken` by other combs are no evidence either way. A line that it shares with one is still gathered.
        """
        cells, excess = self._template()
        seen = ratio[self.beam]
        self.waterfall.add(seen)
        if taken.any():
            free = ~taken[np.clip(cells + self.shift, 0, CELLS - 1)]
            cells, excess, seen = cells[free], excess[free], np.where(taken, np.minimum(seen, 1), seen)
            ratio = np.where(taken & ~self.zone(), np.minimum(ratio, 1), ratio)
        evidence = combs.agreement(seen, cells, excess, self.shift - JUMP, len(_MOVES)) * min(segment.weight, 1)
        # Cauchy steps, from half the last one.
        scale = 0.7 + abs(self.drift) / 2 + (2 if self.credit < 0 else 0)
        odds = evidence - np.log(np.pi * scale * (1 + ((_MOVES - self.drift / 2) / scale) ** 2))
        steady = np.abs(_MOVES - self.drift / 2) <= STEADY + abs(self.drift)
        move, strength = int(_MOVES[steady][odds[steady].argmax()]), float(np.logaddexp.reduce(odds[steady]))
        # Its place may be held by a stranger's line, and a stranger's line nearby may draw it away.
        if strength > SURE and self._likeness(seen, taken, self.shift + move) < SAME:
            strength = LOST
        far = int(odds.argmax())
        leads = odds[far] > max(JUMP_LEAD * strength, SURE) and not steady[far]
        if leads and self._likeness(seen, taken, self.shift + far - JUMP) > SAME_AFTER_JUMP:
            move, strength = far - JUMP, float(odds[far])
        self.credit = min(max(self.credit + strength, LOST), 0.0)
        if self.credit < 0:
            self.drift = 0
            return False
        self.drift = move if abs(move) <= FASTEST_DRIFT else 0
        aligned = shifted(ratio, -(self.shift + move))
        self._gather(segment, aligned, self.shift + move, strength)
        self.recent_count = min(self.recent_count + segment.weight, TEMPLATE_SEGMENTS)
        self.recent += (aligned - self.recent) * np.float32(segment.weight / self.recent_count)
        self.floor += (floor[self.beam] - self.floor) / np.float32(self.heard)
        self.score = max(self.score, self._refit(1))
        return True

    def zone(self, age: int = 0) -> NDArray[np.bool_]:
        """The cells that the comb covers now, or `age` segments ago."""
        shift = self.shift - self.drift * min(age, WINDOW)
        return combs.zone(self.recent[self.beam], self.lines, shift, min(abs(self.drift), FASTEST_DRIFT))

    def claims(self) -> NDArray[np.bool_]:
        """Its zone and, for a vessel, the harmonics that may be its blade line though another comb holds them."""
        claimed = self.zone()
        if self.announced:
            places = (self.cell + self.shift + OFFSETS[2:7, None] + np.arange(-3, 4)).ravel()
            claimed[places[(places >= 0) & (places < CELLS)]] = True
        return claimed

    def lines_hz(self) -> NDArray[np.float64]:
        """Its lines now, strongest first."""
        return np.asarray(HZ[self.lines[np.argsort(-self.recent[self.beam, self.lines])]] * np.exp(STEP * self.shift))

    def heights(self) -> Floats:
        """The significance of each of `lines`."""
        return significance(self.recent[self.beam, self.lines], self.recent_count * CELL_VALUES[self.lines])

    def spacing_hz(self) -> float:
        """The comb's spacing now."""
        return float(HZ[self.cell] * np.exp(STEP * self.shift))

    def summary(self) -> tuple[Floats, float, float]:
        """The whole passage at its median speed: power over the floor (cells,), its averages, and the spacing in Hz."""
        shifts, weights = np.array(sorted(self.weights.items())).T
        median = int(shifts[np.searchsorted(weights.cumsum(), weights.sum() / 2)])
        beams, averages = self.total / np.float32(weights.sum()), weights.sum() ** 2 / self.weight_squares
        # Shaft lines often show in one beam and blade lines in another, so each beam has a say by what it holds.
        says = np.maximum(beams[:, self.lines] - 1, 1e-3).sum(1) ** 2
        ratio = np.asarray(says / says.sum() @ beams, np.float32)
        cell = combs.refit(significance(ratio, averages * CELL_VALUES), self.cell)
        return shifted(ratio, median), float(averages), float(HZ[cell] * np.exp(STEP * median))

    def variation(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """The comb's speed and amplitude in each of the last segments heard, on any scale."""
        speeds, sizes = zip(*((shift, row[self.lines].sum()) for shift, row in self.window), strict=True)
        return np.exp(STEP * np.array(speeds)), np.sqrt(sizes)

    def features(self) -> Floats:
        """The 33 features of the last 30 s heard."""
        ratio = shifted(np.mean([row for _, row in self.window], 0), self.shift)
        return harmonics.features(ratio, self.floor, self.spacing_hz(), *self.variation())

    def _gather(self, segment: Segment, aligned: Floats, shift: int, strength: float) -> None:
        strength = max(strength, 1.0)
        weight = segment.weight * strength / (strength + HALF_WEIGHT)
        self.total += aligned * np.float32(weight)
        self.weights[shift] = self.weights.get(shift, 0.0) + weight
        self.weight_squares += weight**2
        self.window = [*self.window[1 - WINDOW :], (shift, aligned[self.beam].copy())]
        self.shift, self.heard = shift, self.heard + 1
        self.heard_until_s = segment.place.stream_s + segment.duration_s
        self.heard_until = segment.place.time + segment.duration_s

    def _refit(self, width: int) -> float:
        """Choose the beam, the spacing and the lines again from `recent`. Returns the lines' summed significance."""
        if len(self.lines):
            self.beam = int(self.recent[:, self.lines].sum(1).argmax())
        ratio = self.recent[self.beam]
        if width > 1:
            ratio = np.convolve(ratio, np.full(width, 1 / width, np.float32), "same")
        z = significance(ratio, self.recent_count * (CELL_VALUES if width == 1 else independent(width)))
        # A beat keeps its spacing, or it would take in the lines of a vessel that it happens to meet.
        cell = self.cell if self.objection == NARROWBAND and self.doubt > 1 else combs.refit(z, self.cell)
        if len(lines := combs.own_lines(z, cell)):
            self.cell, self.lines = cell, lines
        elif not len(self.lines):
            self.lines = np.array([self.cell])
        return float(np.maximum(z[self.lines] - 2.5, 0).sum())

    def _template(self) -> tuple[combs.Cells, Floats]:
        ratio = self.recent[self.beam]
        excess = ratio - 1 - 1 / np.sqrt(np.float32(self.recent_count) * CELL_VALUES)
        cells = np.flatnonzero(combs.zone(ratio, self.lines, 0, 0) & (excess > 0))
        return cells, excess[cells]

    def _likeness(self, ratio: Floats, taken: NDArray[np.bool_], shift: int) -> float:
        on_grid = 0 <= self.cell + shift < CELLS
        return combs.likeness(self.recent[self.beam], self.lines, ratio, taken, shift) if on_grid else 0.0
