"""The evidence that a comb is a vessel, gathered look by look."""

import math
from typing import NamedTuple

from wakeline.pipeline.messages import Data

# A look covers at most this much of the latest sound.
LOOK_S = 40
# A comb that has only just set in gets no look until it has lasted this long, or stops.
SHORT_LOOK_S = 8
# No look counts for more than these ln odds, since the sea holds sounds that the classifier has never met.
SUREST = 12.0
# However long a comb has been clutter, it is no further than this from a fresh start.
MOST_AGAINST = 24.0
# Nor, however long it has been a part of another, further than this many segments.
MOST_RELATED = 6
# The ln odds that are needed at one false passage a day, and at the least.
ONE_A_DAY, LEAST_ODDS = 0.4, 0.5
# How much more is needed while a comb goes on, and for each e-fold of the clutter that the channel has lately had.
PATIENCE, BESIDE_CLUTTER = 4.0, 2.0


class Judgement(NamedTuple):
    """What a classifier makes of one look."""

    log_odds: float
    """That it is a vessel."""
    reason: str
    """What else it is likeliest to be."""


class Standing(Data):
    """Where a comb stands between clutter and vessel.

    Its evidence is the latest look's, and that of earlier looks for the share of their sound that has since dropped
    out of view. So no sound counts twice, and a clip is judged as the same sound in a stream would be.
    """

    confirmed: bool = False
    reason: str = "too brief"
    latest: float = 0.0
    earlier: float = 0.0
    looked: tuple[float, float] | None = None
    """The start and the end of the latest look."""
    apart: int = 0
    """The segments in which it was heard as no part of another comb, less those in which it was."""

    @property
    def log_odds(self) -> float:
        return self.earlier + self.latest

    @property
    def p(self) -> float:
        """The probability that it is a vessel."""
        return 0.5 + 0.5 * math.tanh(self.log_odds / 2)

    @property
    def is_clutter(self) -> bool:
        return not self.confirmed and self.log_odds < 0

    def wants_a_look(self, now_s: float) -> bool:
        """A look costs more than all else, so plain clutter gets the next only once all its sound is new."""
        return not self.looked or self.log_odds >= -SUREST or now_s >= self.looked[1] + LOOK_S

    def count(self, *, related: bool) -> None:
        """One more segment in which it was heard."""
        self.apart = max(min(self.apart, 0) - 1, -MOST_RELATED) if related else self.apart + 1

    def add(self, judgement: Judgement, start_s: float, end_s: float) -> None:
        """One more look, between these moments."""
        if self.looked:
            before_s, until_s = self.looked
            gone = max(min(start_s, until_s) - before_s, 0) / max(until_s - before_s, SHORT_LOOK_S)
            self.earlier = max(self.earlier + gone * self.latest, -MOST_AGAINST)
        self.latest, self.looked = min(max(judgement.log_odds, -SUREST), SUREST), (start_s, end_s)
        self.reason = judgement.reason if judgement.log_odds < 0 or self.reason == "too brief" else self.reason


def odds_needed(false_per_day: float, clutter: int, *, last_chance: bool) -> float:
    """The ln odds that confirm a comb, where so many others have lately been `clutter`.

    It is a sequential test. While a comb goes on, it costs only time to wait for more, so more is asked.
    """
    least = max(ONE_A_DAY - math.log(false_per_day), LEAST_ODDS)
    return least + BESIDE_CLUTTER * math.log1p(clutter) + (0 if last_chance else PATIENCE)
