"""What either method says of a batch."""

from dataclasses import dataclass
from typing import Any, Literal

from wakeline.numerics.calibration import listed

Method = Literal["default", "paper"]


@dataclass(frozen=True)
class Answer:
    label: str | None
    """None where the batch fits no class, or fits several about equally."""
    candidates: dict[str, float]
    """Best first, on the assumption that the batch is of a class in the library."""
    unknown: bool
    """Whether it fits no class."""
    reference: bool | None
    """Whether it is the reference class. None where that is open."""
    membership: float
    """d₂ / (d₁ + d₂), from its distances to the reference class and to the other side: 1 on the reference."""
    features: list[str]
    """Those that decided it, the strongest first."""
    outliers: list[int]
    """The numbers, from 0, of rows that belong with neither the batch nor its class."""

    def details(self) -> dict[str, Any]:
        """All but the label and the candidates, as plain JSON values."""
        own = {name: getattr(self, name) for name in ("outliers", "unknown", "reference", "features")}
        return own | {"membership": round(self.membership, 4)}

    def record(self, batch: str) -> dict[str, Any]:
        """The answer as users see it."""
        head = {"type": "identity", "batch": batch, "label": self.label, "candidates": listed(self.candidates)}
        return head | self.details()
