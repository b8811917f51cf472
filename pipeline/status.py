"""The private folder in which each run keeps its sockets and counters, and by which `wakeline status` finds it."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from wakeline.pipeline.counters import SHAPE, VALUES, Counters
from wakeline.pipeline.system.files import is_own, temp_folder, try_lock

_PREFIX = "wakeline-run-"
_LOCK = "lock"


@contextmanager
def run_folder() -> Iterator[Path]:
    """A new folder, locked while its run lasts. Those that killed runs have left are removed first."""
    for folder, alive in _folders():
        if not alive:
            remove_run_folder(folder)
    folder = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=temp_folder()))
    try:
        with (folder / _LOCK).open("wb") as lock:
            try_lock(lock.fileno())
            yield folder
    finally:
        remove_run_folder(folder)


def remove_run_folder(folder: Path) -> None:
    """On Windows, one that a process still uses stays whole, and a later run removes it."""
    with suppress(OSError):
        (folder / VALUES).unlink(missing_ok=True)
        shutil.rmtree(folder, ignore_errors=True)


def running_graphs(place: Path | None = None) -> list[dict[str, Any]]:
    """The status of each, oldest first. `place` picks by graph file, store, or a folder that holds the checkpoints."""
    place = place and place.resolve()
    found = []
    for folder, alive in _folders():
        # A run may end meanwhile, or be of another release.
        with suppress(OSError, ValueError, LookupError, TypeError):
            status = Counters(folder).status()
            saved = Path(status["checkpoints"] or "")
            named = str(place) in (status["file"], status.get("store"))
            if alive and (place is None or named or saved.is_relative_to(place)):
                found.append(status)
    return sorted(found, key=lambda status: status["started"])


def _folders() -> Iterator[tuple[Path, bool]]:
    """This user's runs that got as far as starting, and whether each still lives."""
    for folder in temp_folder().glob(f"{_PREFIX}*"):
        with suppress(OSError):
            if is_own(folder.lstat()) and (folder / SHAPE).exists():
                with (folder / _LOCK).open("r+b") as lock:
                    alive = not try_lock(lock.fileno())
                yield folder, alive
