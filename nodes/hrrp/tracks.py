"""Evidence gathered over a track's frames."""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from wakeline.numerics.calibration import best_first, listed, softmax
from wakeline.pipeline.messages import Data

# About 5% of a known class's frames are unfamiliar, and over half of an unknown one's.
UNKNOWN_SHARE = 0.4


class Classification(NamedTuple):
    """What a frame or a track is."""

    label: str | None
    """The answer, or None where the evidence supports none."""
    candidates: dict[str, float]
    """Best first, on the assumption that the target is of a known class."""
    unknown: bool
    """Whether it is noise, or like no class that was learned."""

    @classmethod
    def of(cls, labels: list[str], probabilities: NDArray[np.float64], unknown: bool, sure_p: float) -> Self:
        """The best label is stated where the target is known, and its probability passes `sure_p`."""
        candidates = best_first(labels, probabilities)
        best = next(iter(candidates))
        return cls(best if candidates[best] > sure_p and not unknown else None, candidates, unknown)

    def record(self) -> dict[str, Any]:
        """The answer as users see it."""
        return {"label": self.label, "candidates": listed(self.candidates), "unknown": self.unknown}


class Gathered(Data):
    """The sums over some frames of one track."""

    logits: NDArray[np.float64]
    frames: int
    known: int
    independent: float = 0.0
    """The sum of the shares of their error that the frames do not have in common."""

    @classmethod
    def of(
        cls, logits: NDArray[np.float64], familiarity: NDArray[np.float64], correlation: NDArray[np.float64]
    ) -> "Gathered":
        """From the `Readings` of the frames."""
        known, independent = int(np.sum(familiarity >= 0)), float(np.sum(1 - correlation))
        return cls(logits=logits.sum(0), frames=len(logits), known=known, independent=independent)

    def __add__(self, other: "Gathered") -> "Gathered":
        return Gathered(
            logits=self.logits + other.logits,
            frames=self.frames + other.frames,
            known=self.known + other.known,
            independent=self.independent + other.independent,
        )

    @property
    def unknown(self) -> bool:
        """Whether more frames are unfamiliar than a known class would give."""
        return self.frames - self.known > UNKNOWN_SHARE * self.frames

    @property
    def probabilities(self) -> NDArray[np.float64]:
        """Where n frames share the part ρ of their error, they count as n / (1 + (n − 1) ρ)."""
        correlation = 1 - self.independent / self.frames
        return softmax(self.logits / (1 + (self.frames - 1) * correlation))
