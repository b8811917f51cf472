"""Finding and reading chip files, with no image library."""

from pathlib import Path

from wakeline.formats.folders import find_files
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
    return sorted(map(Path, find_files(path, is_image_name)))


def is_image_name(name: str) -> bool:
    """Whether a file of this name is a PNG, JPEG or TIFF image."""
    return Path(name).suffix.lower() in SUFFIXES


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
