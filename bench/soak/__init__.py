"""Long and rough runs of the live graph, each of which shows one promise of a station."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from wakeline.bench.soak import keys, load, repeats
from wakeline.bench.soak.station import Scale, Verdict
from wakeline.pipeline.errors import InputError

CHECKS: dict[str, Callable[[Path, Scale], Verdict]] = {
    "kills": repeats.kills,
    "replay": repeats.replay,
    "overload": load.overload,
    "capacity": load.capacity,
    "latency": load.latency,
    "endurance": load.endurance,
    "keys": keys.keys,
}

__all__ = ["CHECKS", "Scale", "soak"]


def soak(checks: Sequence[str], scale: Scale) -> Iterator[dict[str, Any]]:
    """A record for each check, as it ends. A graph that breaks down fails its check, and the others still run."""
    for name in checks:
        with tempfile.TemporaryDirectory(prefix="wakeline-soak-") as folder:
            try:
                passed, summary, figures = CHECKS[name](Path(folder), scale)
            except InputError as error:
                passed, summary, figures = False, str(error), {}
        yield {"type": "soak", "check": name, "passed": bool(passed), "summary": summary, **figures}
