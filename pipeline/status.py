"""The private folder in which each run keeps its sockets and counters, and by which `wakeline status` finds it."""

import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from wakeline.pipeline.counters import Counters

_PREFIX = "wakeline-graph-"
# A socket's path holds 107 bytes.
_LONGEST_TEMP_PATH = 70


@contextmanager
def run_folder() -> Iterator[Path]:
    """A new folder, locked while its run lasts. Those that killed runs have left are removed first."""
    for folder, alive in _folders():
        if not alive:
            shutil.rmtree(folder, ignore_errors=True)
    folder = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=_temp_folder()))
    lock = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)
        os.close(lock)


def running_graphs(place: Path | None = None) -> list[dict[str, Any]]:
    """The status of each, oldest first. `place` picks by graph file, store, or a folder that holds the checkpoints."""
    place = place and place.resolve()
    found = []
    for folder, alive in _folders():
        # A run may end meanwhile, or be of another release.
        with suppress(OSError, ValueError, LookupError, TypeError):
            status = Counters.open(folder).status()
            saved = Path(status["checkpoints"] or "")
            named = str(place) in (status["file"], status.get("store"))
            if alive and (place is None or named or saved.is_relative_to(place)):
                found.append(status)
    return sorted(found, key=lambda status: status["started"])


def _folders() -> Iterator[tuple[Path, bool]]:
    """This user's runs that got as far as starting, and whether each still lives."""
    for folder in _temp_folder().glob(f"{_PREFIX}*"):
        with suppress(OSError):
            if folder.lstat().st_uid != os.getuid() or not (folder / "shape.json").exists():
                continue
            lock = os.open(folder, os.O_RDONLY | os.O_NOFOLLOW)
            try:
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
                alive = False
            except BlockingIOError:
                alive = True
            finally:
                os.close(lock)
            yield folder, alive


def _temp_folder() -> Path:
    folder = tempfile.gettempdir()
    return Path(folder if len(os.fsencode(folder)) <= _LONGEST_TEMP_PATH else "/tmp")
