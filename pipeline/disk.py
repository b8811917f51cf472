"""Files that survive a power cut, and folders that one run holds at a time."""

import time
from collections.abc import Iterable
from pathlib import Path

from wakeline.pipeline.system.files import patiently, sync_file, sync_name, try_lock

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
                sync_file(file)
        patiently(lambda: draft.replace(path))
    except OSError:
        draft.unlink(missing_ok=True)
        raise
    if durable:
        sync_name(path)


def take_lock(descriptor: int) -> bool:
    """Lock an open file until it is closed. False where a run that lives holds it."""
    deadline = time.monotonic() + LOCK_WAIT_S
    while not try_lock(descriptor):
        if time.monotonic() > deadline:
            return False
        time.sleep(_LOCK_PAUSE_S)
    return True
