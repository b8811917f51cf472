"""A folder of clips under a cap on disk use."""

import hashlib
import os
import re
from pathlib import Path

from wakeline.pipeline.errors import InputError

# Only files with such a name are counted and removed: whatever else a user keeps in the folder is left alone.
_OURS = re.compile(r"[\w-]*\.[0-9a-f]{8}\.(wav|png)", re.ASCII)
_PARTIAL = ".partial"
_LONGEST_STEM = 120


def file_name(passage_id: str, suffix: str) -> str:
    """A name that is safe on any file system, and differs for each passage."""
    digest = hashlib.sha256(passage_id.encode(errors="surrogatepass")).hexdigest()[:8]
    return f"{re.sub(r'[^A-Za-z0-9_]+', '-', passage_id).strip('-')[-_LONGEST_STEM:]}.{digest}{suffix}"


class Shelf:
    """Writes files whole, and removes the oldest so that together they stay within `most_bytes`."""

    def __init__(self, folder: Path, most_bytes: float) -> None:
        self._folder, self._most_bytes = folder, most_bytes
        try:
            folder.mkdir(parents=True, exist_ok=True)
            found = [(path.stat(), path.name) for path in folder.iterdir() if _OURS.fullmatch(path.name)]
        except OSError as error:
            raise InputError(f"{folder}: {error.strerror}") from error
        self._sizes = {name: about.st_size for about, name in sorted(found, key=lambda pair: pair[0].st_mtime_ns)}
        self._bytes = sum(self._sizes.values())

    def put(self, name: str, data: bytes) -> bool:
        """Write or replace a file. False where it alone would pass the cap."""
        if len(data) > self._most_bytes:
            return False
        partial = self._folder / _PARTIAL
        try:
            self._bytes += len(data) - self._sizes.pop(name, 0)
            while self._bytes > self._most_bytes:
                oldest = next(iter(self._sizes))
                (self._folder / oldest).unlink(missing_ok=True)
                self._bytes -= self._sizes.pop(oldest)
            with partial.open("wb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(self._folder / name)
        except OSError as error:
            raise InputError(f"{self._folder / name}: {error.strerror}") from error
        self._sizes[name] = len(data)
        return True
