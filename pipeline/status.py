"""Finding the graphs that this user has running."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from wakeline.pipeline.counters import FOLDER_PREFIX, Counters, temp_folder


def running_graphs(place: Path | None = None) -> list[dict[str, Any]]:
    """The status of each, oldest first. `place` picks by graph file, or by a folder that holds the checkpoints."""
    found = []
    for folder in temp_folder().glob(f"{FOLDER_PREFIX}*"):
        # A run may end meanwhile, or be of another release, and one that was killed whole leaves its folder.
        with suppress(OSError, ValueError, LookupError, TypeError):
            if os.getuid() in (0, folder.stat().st_uid):
                status = Counters.open(folder).status()
                os.kill(status["pid"], 0)
                found.append(status)
    if place is not None:
        place = place.resolve()
        found = [
            status
            for status in found
            if status["file"] == str(place) or Path(status["checkpoints"] or "").is_relative_to(place)
        ]
    return sorted(found, key=lambda status: status["started"])
