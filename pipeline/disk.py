"""Files that survive a power cut, and folders that one run holds at a time."""

import fcntl
import os
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

# A killed run holds its locks until its last worker has gone, which takes up to two seconds.
LOCK_WAIT_S = 4.0
_LOCK_PAUSE_S = 0.05


def write_whole(path: Path, pieces: Iterable[bytes], *, durable: bool = True) -> None:
    """Replace `path`, whole or not at all. Where it is `durable`, it is on the disk when this returns."""
    draft = path.with_name(f"{path.name}.part")
    try:
        with draft.open("wb") as file:
            file.writelines(pieces)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        draft.replace(path)
    except OSError:
        draft.unlink(missing_ok=True)
        raise
    if durable:
        sync_folder(path.parent)


def sync_folder(folder: Path) -> None:
    """A new file survives a power cut only once its folder is on disk. Not every file system can be asked."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def take_lock(descriptor: int) -> bool:
    """Lock an open file until it is closed. False where a run that lives holds it."""
    deadline = time.monotonic() + LOCK_WAIT_S
    while True:
        with suppress(BlockingIOError):
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return True
        if time.monotonic() > deadline:
            return False
        time.sleep(_LOCK_PAUSE_S)
