"""A folder of clips under a cap on disk use."""

import hashlib
import re
from pathlib import Path

from wakeline.pipeline.errors import InputError
from wakeline.pipeline.system.files import is_device_name, is_held, patiently, remove_unless_held, sync_file

# Only files with such a name are counted and removed: whatever else a user keeps in the folder is left alone.
_OURS = re.compile(r"[\w-]*\.[0-9a-f]{8}\.(wav|png)", re.ASCII)
_PARTIAL = ".partial"
_LONGEST_STEM = 120


def file_name(passage_id: str, suffix: str) -> str:
    """A name that is safe on any file system, and differs for each passage."""
    digest = hashlib.sha256(passage_id.encode(errors="surrogatepass")).hexdigest()[:8]
    stem = re.sub(r"[^A-Za-z0-9_]+", "-", passage_id).strip("-")[-_LONGEST_STEM:]
    return f"{'_' * is_device_name(stem)}{stem}.{digest}{suffix}"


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
            self._make_room(len(data), name)
            with partial.open("wb") as file:
                file.write(data)
                sync_file(file)
            patiently(lambda: partial.replace(self._folder / name))
        except OSError as error:
            if is_held(error) and name in self._sizes:
                return True  # a player has the earlier version open, which so stays
            raise InputError(f"{self._folder / name}: {error.strerror}") from error
        self._bytes += len(data) - self._sizes.pop(name, 0)
        self._sizes[name] = len(data)
        return True

    def _make_room(self, size: int, name: str) -> None:
        """For `size` bytes in place of the file `name`. One that another program holds open is left for later."""
        most_bytes = self._most_bytes - size + self._sizes.get(name, 0)
        for oldest in list(self._sizes):
            if self._bytes <= most_bytes:
                break
            if oldest != name and remove_unless_held(self._folder / oldest):
                self._bytes -= self._sizes.pop(oldest)
