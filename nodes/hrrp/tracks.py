"""Evidence gathered over a track's frames."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wakeline.numerics.calibration import SURE_P, best_first, listed, softmax
from wakeline.pipeline.messages import Data

# About 5% of a known class's frames are unfamiliar, and over half of an unknown one's.
UNKNOWN_SHARE = 0.4


class Verdict(NamedTuple):
    label: str | None
    """The answer, or None where the evidence supports none."""
    candidates: dict[str, float]
    """Best first, on the assumption that the target is of a known class."""
    unknown: bool
    """Whether it is noise, or like no class that was learned."""

    def record(self) -> dict[str, Any]:
        """The verdict as users see it."""
        return {"label": self.label, "candidates": listed(self.candidates), "unknown": self.unknown}


class Gathered(Data):
    """The sums over some frames of one track."""

    logits: NDArray[np.float64]
    frames: int
    known: int

    @classmethod
    def of(cls, logits: NDArray[np.float64], known: NDArray[np.bool_]) -> "Gathered":
        """From each frame's calibrated `logits` (frames, classes), and whether it was familiar."""
        return cls(logits=logits.sum(0), frames=len(logits), known=int(known.sum()))

    def __add__(self, other: "Gathered") -> "Gathered":
        frames, known = self.frames + other.frames, self.known + other.known
        return Gathered(logits=self.logits + other.logits, frames=frames, known=known)

    def verdict(self, labels: list[str], correlation: float) -> Verdict:
        """Neighbouring frames are near copies, so n of them count as n / (1 + (n − 1) `correlation`)."""
        candidates = best_first(labels, softmax(self.logits / (1 + (self.frames - 1) * correlation)))
        best, unknown = next(iter(candidates)), self.frames - self.known > UNKNOWN_SHARE * self.frames
        return Verdict(best if candidates[best] > SURE_P and not unknown else None, candidates, unknown)
