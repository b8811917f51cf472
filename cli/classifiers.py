"""The options and table cells that the classifiers' commands share."""

from collections.abc import Mapping
from itertools import islice
from typing import Annotated

from cyclopts import Parameter
from cyclopts.validators import Number

Json = Annotated[bool, Parameter(help="Print JSON lines.")]
Seed = Annotated[int, Parameter(validator=Number(gte=0, lt=2**32), help="The same seed gives the same result.")]

MOST_CANDIDATES_SHOWN = 3


def verdict_cells(label: str | None, candidates: Mapping[str, float], unknown: bool) -> tuple[str | None, str | None]:
    """The label and the best candidates. Their probabilities assume a known class, so an unknown one shows none."""
    if unknown:
        return "unknown", None
    return label, ", ".join(f"{name} {p:.0%}" for name, p in islice(candidates.items(), MOST_CANDIDATES_SHOWN))
