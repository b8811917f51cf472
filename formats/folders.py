"""Finding files in a folder, once or as they come."""

import math
import os
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from wakeline.pipeline.system.files import slashed

# What Windows, Linux, macOS and network drives keep on a disk for themselves.
_SYSTEM_FOLDERS = frozenset(
    {"$recycle.bin", "recycler", "system volume information", "lost+found", "__macosx"}
    | {"@eadir", "@recycle", "@recently-snapshot", "#recycle", "#snapshot"}
)
# Listing a folder takes no more than this share of the time, however many files it holds.
LISTING_SHARE = 0.05
SHORTEST_REST_S = 0.25


def find_files(
    top: str | Path,
    wanted: Callable[[str], bool],
    *,
    seen: set[str] | None = None,
    unreadable: Callable[[str, OSError], object] = lambda folder, error: None,
) -> Iterator[str]:
    """The files at any depth whose names are `wanted`. Hidden ones, and a result store's clips, are passed over.

    Links are followed last, and each file and folder comes once: `seen` gathers their real paths.
    """
    seen = set() if seen is None else seen
    folders, linked = [slashed(top)], list[str]()
    while folders or linked:
        folder = (folders or linked).pop()
        if not is_new(real := os.path.realpath(folder), seen):
            continue
        try:
            with os.scandir(folder) as listing:
                entries = sorted(listing, key=lambda entry: (entry.is_symlink(), entry.name))
        except OSError as error:
            unreadable(folder, error)
            continue
        is_store = any(entry.name == "results.sqlite" for entry in entries)
        below: list[str] = []
        for entry in entries:
            name, link = entry.name, entry.is_symlink()
            if name.startswith("."):
                continue
            if os.path.isdir(entry) if link else entry.is_dir():  # noqa: PTH112 (it never raises)
                if name.lower() not in _SYSTEM_FOLDERS and not (is_store and name == "clips"):
                    (linked if link else below).append(slashed(entry.path))
            elif wanted(name) and is_new(os.path.realpath(entry) if link else f"{real}{os.sep}{name}", seen):
                yield slashed(entry.path)
        folders += reversed(below)


def is_new(path: str, seen: set[str]) -> bool:
    """Whether `path` is not yet in `seen`. It is from now on."""
    known = len(seen)
    seen.add(path)
    return len(seen) > known


class Watch:
    """Follows the files of a folder, and tells how long each has been left alone.

    Args:
        wanted: Whether to follow a file, by its name.
        beside: The sidecars of a file. A change to one counts as a change to the file.
    """

    def __init__(
        self,
        top: str | Path,
        wanted: Callable[[str], bool],
        beside: Callable[[str], Iterable[str | Path]] = lambda _: (),
    ) -> None:
        self._top, self._wanted, self._beside = Path(top).absolute(), wanted, beside
        self._changed: dict[str, float] = {}
        self._looked = self._next_look = -math.inf
        self.marks: dict[str, str] = {}
        """For each file's path, its size and date at the last look."""

    @property
    def due(self) -> bool:
        """Whether it is time to look again."""
        return time.monotonic() >= self._next_look

    def look(self) -> set[str]:
        """List the folder. Returns the files that are new or have changed."""
        began, marks, changed = time.monotonic(), {}, {}
        for path in find_files(self._top, self._wanted):
            with suppress(OSError):  # It was moved meanwhile.
                marks[path], written = self._mark(path)
                if path not in self.marks:
                    # A file from a machine whose clock is ahead is dated in the future.
                    changed[path] = time.monotonic() - max(time.time() - written, 0)
                elif marks[path] != self.marks[path]:
                    changed[path] = time.monotonic()
        self._changed = {path: changed[path] if path in changed else self._changed[path] for path in marks}
        self.marks = marks
        self._looked = began
        self._next_look = began + max((time.monotonic() - began) / LISTING_SHARE, SHORTEST_REST_S)
        return set(changed)

    def quiet_s(self, path: str) -> float:
        """How long the file had not changed at the last look."""
        return max(self._looked - self._changed[path], 0.0)

    def _mark(self, path: str) -> tuple[str, float]:
        try:
            files = [Path(path).stat()]
        except FileNotFoundError:
            raise
        except OSError:  # Its reader will say what is wrong with it.
            return "", 0.0
        files += [side.stat() for side in map(Path, self._beside(path)) if side.exists()]
        return " ".join(f"{it.st_size}@{it.st_mtime_ns}" for it in files), max(it.st_mtime for it in files)
