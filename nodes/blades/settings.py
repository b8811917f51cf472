"""The blade classifier's settings, apart from its kernels so that checking a graph stays quick."""

from math import isfinite
from typing import Literal

from pydantic import Field, FilePath, field_validator

from wakeline.nodes.messages.acoustic import BLADE_COUNTS
from wakeline.pipeline.node import Settings

Method = Literal["network", "mecoc"]

PRIORS = {
    # Four blades are the commonest afloat, and no count has less than one in sixteen.
    "mixed": (0.17, 0.55, 0.135, 0.08, 0.065),
    # Published shares among 489 spectra of merchant ships, with a little left for seven.
    "merchant": (0.18, 0.69, 0.09, 0.03, 0.01),
    "even": (0.2, 0.2, 0.2, 0.2, 0.2),
}


class BladesSettings(Settings):
    model: FilePath | None = None
    """A model from `wakeline blades train`. By default the one that ships, which was trained on simulation alone."""
    method: Method = "network"
    """`network` decides shaft rate and blade count together. `mecoc` counts blades as Dai et al. do, on 33 features."""
    prior: tuple[float, ...] | None = None
    """How common 3 to 7 blades are here: five numbers, or `mixed`, `merchant` or `even`. By default the model's own."""
    sure: float = Field(default=0.7, gt=0.5, le=1)
    """A shaft rate, blade rate or blade count is stated where it is at least this probable."""

    @field_validator("prior", mode="before")
    @classmethod
    def _shares(cls, prior: object) -> tuple[float, ...] | None:
        if prior is None:
            return None
        words = PRIORS.get(prior.strip().lower(), prior.split(",")) if isinstance(prior, str) else prior
        try:
            shares = [float(word) for word in words]  # type: ignore[attr-defined]
        except (TypeError, ValueError):
            shares = []
        if len(shares) != len(BLADE_COUNTS) or not isfinite(sum(shares)) or min(shares) < 0 or not any(shares):
            raise ValueError(f"give {', '.join(PRIORS)}, or five shares for 3 to 7 blades, such as 2,7,1,0.3,0.1")
        return tuple(shares)
