"""One comb, followed through drift and fading, and all that is gathered of it."""

import hashlib
import math
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import field
from functools import cache
from itertools import accumulate

import numpy as np
from numpy.typing import NDArray

from wakeline.nodes.messages.acoustic import Place
from wakeline.nodes.tracker import matching
from wakeline.nodes.tracker.confirm import Standing
from wakeline.nodes.tracker.excerpt import Lines
from wakeline.nodes.tracker.search import WINDOW, Hit
from wakeline.nodes.tracker.segments import RATIOS, Segment, at_cells
from wakeline.nodes.tracker.waterfall import Waterfall
from wakeline.numerics import harmonics
from wakeline.numerics.jit import Floats
from wakeline.numerics.loggrid import (
    CELL_VALUES,
    CELLS,
    HIGHEST_HZ,
    HZ,
    LOWEST_HZ,
    OFFSETS,
    STEP,
    independent,
    shifted,
    significance,
)
from wakeline.pipeline.messages import Data

# The spectrum that a comb looks for is the mean of about this many of its latest segments.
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
# Within a look, a line strays by about this share beyond what the segments show.
STRAY = 0.004
# The standard deviation of noise in one segment, over its floor.
_CELL_DEVIATIONS = 1 / np.sqrt(CELL_VALUES)


def comb_id(channel: str, start: Place, cell: int) -> str:
    """Two vessels can begin in one segment, so the spacing at which a comb was found counts too."""
    key = f"{channel}\n{start.time:.3f}\n{cell}"
    return hashlib.sha256(key.encode(errors="surrogateescape")).hexdigest()[:16]


@cache
def _course(drift: int, *, lost: bool) -> tuple[NDArray[np.float64], range]:
    """The ln probability of each of `_MOVES`, as a Cauchy step from half the last one, and which of them are steady."""
    scale, off_course = 0.7 + abs(drift) / 2 + (2 if lost else 0), _MOVES - drift / 2
    steady = np.flatnonzero(np.abs(off_course) <= STEADY + abs(drift))
    return -np.log(np.pi * scale * (1 + (off_course / scale) ** 2)), range(steady[0], steady[-1] + 1)


class Comb(Data):
    """Spectra here are aligned: moved down the grid by the `shift` of their segment."""

    id: str
    first_s: float
    """The start of the segment in which it set in."""
    start: Place
    """Where it begins, which may lie within that segment or the one before."""
    cell: int
    """The comb's spacing."""
    score: float
    group: int
    recent: Floats
    """(groups, cells): the mean of the latest segments, worth `recent_count` of them."""
    recent_count: float
    total: Floats
    """(groups, cells): the weighted sum of all segments."""
    floor: Floats
    waterfall: Waterfall
    lines: matching.Cells = field(default_factory=lambda: np.zeros(0, np.int64))
    weights: dict[int, float] = field(default_factory=dict)
    """The weight in `total` of each shift."""
    weight_squares: float = 0.0
    window: list[tuple[int, Floats]] = field(default_factory=list)
    """The shift and the best group of the last segments heard."""
    shift: int = 0
    drift: int = 0
    credit: float = 0.0
    """The ln odds that it is still there: 0 while it is heard, and down to `LOST`."""
    heard: int = 0
    """Segments."""
    heard_until_s: float = 0.0
    """The end of the last of those."""
    end_s: float = 0.0
    """Where it stops, which may lie within that segment or the next."""
    standing: Standing = field(default_factory=Standing)
    looks: list[Floats] = field(default_factory=list)
    """The features of its latest look while tentative, and of one more once it has filled a whole look."""
    follows: str | None = None
    """The id of the vessel's comb that it took over from."""
    relation: str | None = None
    """Why it is only a part of another comb, if it was at the last look."""

    @classmethod
    def begin(cls, hit: Hit, segments: Sequence[Segment], floor: Floats, channel: str) -> "Comb":
        """A comb just found on the `channel` of this name, from the segment where it sets in."""
        shifts = [-hit.drift * min(age, hit.span - 1) for age in range(len(segments))][::-1]

        def aligned(number: int, groups: int | slice = np.s_[:]) -> Floats:
            return shifted(RATIOS.take(segments[number].codes[groups]), -shifts[number])

        rows = {number: aligned(number) for number in range(len(segments) - hit.span, len(segments))}
        weights = [segment.weight for segment in segments[-hit.span :]]
        recent = np.tensordot(np.array(weights, np.float32) / np.float32(sum(weights)), list(rows.values()), 1)
        comb = cls(
            id="",
            first_s=0.0,
            start=segments[-1].place,
            cell=hit.cell,
            score=hit.score,
            group=hit.group,
            recent=recent,
            recent_count=sum(weights) / max(weights),
            total=np.zeros_like(recent),
            floor=at_cells(floor[hit.group]),
            waterfall=Waterfall(),
            drift=hit.drift,
        )
        comb._refit(hit.width)
        cells, excess = comb._template()
        numbers = range(len(segments))
        evidence = [float(matching.agreement(aligned(it, comb.group), cells, excess, -2, 5).max()) for it in numbers]
        first = int(np.cumsum(np.array(evidence[::-1]) - ONSET * max(evidence))[::-1].argmax())
        comb.start = segments[first].place
        comb.id, comb.first_s = comb_id(channel, comb.start, hit.cell), comb.start.stream_s
        comb.waterfall.fit(float(comb.lines_hz()[:4].max()))
        for number in numbers[first:]:
            comb.waterfall.add(RATIOS.take(segments[number].codes[comb.group]))
            if evidence[number] > 0 or not comb.heard:
                row = rows[number] if number in rows else aligned(number)
                comb._gather(segments[number], row, shifts[number], evidence[number])
        comb.shift = 0
        return comb

    def follow(self, segment: Segment, ratio: Floats, floor: Floats, taken: NDArray[np.bool_]) -> bool:
        """Look for the comb in a new segment's `ratio` (groups, cells). Returns whether it is heard.

        The cells `taken` by other combs are no evidence either way. A line that it shares with one is still gathered.
        """
        cells, excess = self._template()
        seen = ratio[self.group]
        self.waterfall.add(seen)
        if taken.any():
            free = ~taken[np.clip(cells + self.shift, 0, CELLS - 1)]
            cells, excess, seen = cells[free], excess[free], np.where(taken, np.minimum(seen, 1), seen)
            ratio = np.where(taken & ~self.zone(), np.minimum(ratio, 1), ratio)
        evidence = matching.agreement(seen, cells, excess, self.shift - JUMP, len(_MOVES)) * min(segment.weight, 1)
        expected, steady = _course(self.drift, lost=self.credit < 0)
        odds = evidence + expected
        near = odds[steady.start : steady.stop]
        move, strength = steady[near.argmax()] - JUMP, float(np.logaddexp.reduce(near))
        # Its place may be held by a stranger's line, and a stranger's line nearby may draw it away.
        if strength > SURE and self._likeness(seen, taken, self.shift + move) < SAME:
            strength = LOST
        far = int(odds.argmax())
        leads = odds[far] > max(JUMP_LEAD * strength, SURE) and far not in steady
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
        self.floor += (at_cells(floor[self.group]) - self.floor) / np.float32(self.heard)
        self.score = max(self.score, self._refit(1))
        return True

    def go_on(self, duration_s: float) -> None:
        """Take it to last this much longer."""
        self.heard_until_s = self.end_s = self.heard_until_s + duration_s

    def zone(self, age: int = 0) -> NDArray[np.bool_]:
        """The cells that the comb covers now, or `age` segments ago."""
        shift = self.shift - self.drift * min(age, WINDOW)
        return matching.zone(self.recent[self.group], self.lines, shift, min(abs(self.drift), FASTEST_DRIFT))

    def claims(self) -> NDArray[np.bool_]:
        """Its zone and, for a vessel, the harmonics that may be its blade line though another comb holds them."""
        claimed = self.zone()
        if self.standing.confirmed:
            places = (self.cell + self.shift + OFFSETS[2:7, None] + np.arange(-3, 4)).ravel()
            claimed[places[(places >= 0) & (places < CELLS)]] = True
        return claimed

    def lines_hz(self) -> NDArray[np.float64]:
        """Its lines now, strongest first."""
        return np.asarray(HZ[self.lines[np.argsort(-self.recent[self.group, self.lines])]] * np.exp(STEP * self.shift))

    def lines_lately(self) -> Lines:
        """Its lines over the last few segments that it was heard in."""
        shifts = [shift for shift, _ in self.window]
        speed = math.exp(STEP * ((max(shifts) + min(shifts)) / 2 - self.shift))
        smear = STRAY + STEP * (max(shifts) - min(shifts) + abs(self.drift)) / 2
        # A change of speed can carry a line out of the spectrum.
        hz = (self.lines_hz() * speed).clip(LOWEST_HZ, HIGHEST_HZ)
        return Lines(hz, min(max(self.spacing_hz() * speed, LOWEST_HZ), HIGHEST_HZ), smear, self.group)

    def is_beat(self) -> bool:
        """Whether it is taken for a beat between tones."""
        return self.standing.is_clutter and self.standing.reason == "tones"

    def heights(self) -> Floats:
        """The significance of each of `lines`."""
        return significance(self.recent[self.group, self.lines], self.recent_count * CELL_VALUES[self.lines])

    def spacing_hz(self) -> float:
        """The comb's spacing now."""
        return float(HZ[self.cell]) * math.exp(STEP * self.shift)

    def summary(self) -> tuple[Floats, float, float]:
        """The whole passage at its median speed: power over the floor (cells,), its averages, and the spacing in Hz."""
        shifts, running = sorted(self.weights), list(accumulate(weight for _, weight in sorted(self.weights.items())))
        median, averages = shifts[bisect_left(running, running[-1] / 2)], running[-1] ** 2 / self.weight_squares
        # Shaft lines often show in one group and blade lines in another, so each group is weighted by what it holds.
        shares = np.maximum(self.total.take(self.lines, 1) / running[-1] - 1, 1e-3).sum(1) ** 2
        ratio = np.asarray(shares / (shares.sum() * running[-1]) @ self.total, np.float32)
        cell = matching.refit(significance(ratio, averages * CELL_VALUES), self.cell)
        return shifted(ratio, median), averages, float(HZ[cell]) * math.exp(STEP * median)

    def variation(self) -> tuple[list[float], list[float]]:
        """The comb's speed and amplitude in each of the last segments heard, on any scale."""
        speeds = [math.exp(STEP * shift) for shift, _ in self.window]
        return speeds, [math.sqrt(row[self.lines].sum()) for _, row in self.window]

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
        self.window = [*self.window[1 - WINDOW :], (shift, aligned[self.group].copy())]
        self.shift, self.heard = shift, self.heard + 1
        self.heard_until_s = self.end_s = segment.place.stream_s + segment.duration_s

    def _refit(self, width: int) -> float:
        """Choose the group, the spacing and the lines again from `recent`. Returns the lines' summed significance."""
        if len(self.lines):
            self.group = int(self.recent.take(self.lines, 1).sum(1).argmax())
        ratio = self.recent[self.group]
        if width > 1:
            ratio = np.convolve(ratio, np.full(width, 1 / width, np.float32), "same")
        z = significance(ratio, self.recent_count * (CELL_VALUES if width == 1 else independent(width)))
        # A beat keeps its spacing, or it would take in the lines of a vessel that it happens to meet.
        cell = self.cell if self.is_beat() else matching.refit(z, self.cell)
        if len(lines := matching.own_lines(z, cell)):
            self.cell, self.lines = cell, lines
        elif not len(self.lines):
            self.lines = np.array([self.cell])
        return float(np.maximum(z[self.lines] - 2.5, 0).sum())

    def _template(self) -> tuple[matching.Cells, Floats]:
        """The cells in its zone that stand above the noise, and by how much."""
        ratio = self.recent[self.group]
        cells = matching.zone(ratio, self.lines, 0, 0).nonzero()[0]
        excess = ratio[cells] - _CELL_DEVIATIONS[cells] / math.sqrt(self.recent_count) - 1
        above = excess > 0
        return cells[above], excess[above]

    def _likeness(self, ratio: Floats, taken: NDArray[np.bool_], shift: int) -> float:
        on_grid = 0 <= self.cell + shift < CELLS
        return matching.likeness(self.recent[self.group], self.lines, ratio, taken, shift) if on_grid else 0.0
