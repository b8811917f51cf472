"""Finding and reading chip files, with no image library."""

import os
from pathlib import Path

from wakeline.pipeline.errors import InputError, require

SUFFIXES = {".png", ".jpg", ".jpeg", ".tif", ".tiff"}
# Above the largest image that is read, stored with four bands of 16 bits and no compression.
MOST_BYTES = 160 * 2**20


def require_libraries() -> None:
    """Raise, with the line that installs them, unless the libraries of this stage are there."""
    for module in "torch", "PIL", "tifffile", "imagecodecs":
        require(module, "imagery")


def find_images(path: Path) -> list[Path]:
    """The file at `path`, or the images at any depth in the folder, in order of name. Hidden files are left out."""
    if path.is_file():
        return [path]
    if not path.is_dir():
        raise InputError("no such file or folder", place=path)
    found, visited = [], set()
    for folder, folders, names in os.walk(path, followlinks=True):
        # Each folder is read once, and links last, so that a link neither loops nor doubles its chips.
        if (real := Path(folder).resolve()) in visited:
            folders.clear()
            continue
        visited.add(real)
        order = sorted((Path(folder, name).is_symlink(), name) for name in folders if not name.startswith("."))
        folders[:] = [name for _, name in order]
        found += [Path(folder, name) for name in names if not name.startswith(".")]
    return sorted(file for file in found if file.suffix.lower() in SUFFIXES)


def read_bytes(path: Path) -> bytes:
    """The whole of an image file."""
    try:
        size = path.stat().st_size
        if not size:
            raise InputError("the file is empty", place=path)
        if size > MOST_BYTES:
            raise InputError(f"the file is over {MOST_BYTES // 2**20} MiB; cut out one ship", place=path)
        return path.read_bytes()
    except OSError as error:
        raise InputError(str(error.strerror), place=path) from error
