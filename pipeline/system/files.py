"""Names, locks, renames and shared memory."""

import mmap
import os
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, TypeVar

from wakeline.pipeline.system import FORKS

if sys.platform == "win32":
    import ctypes
    import msvcrt
else:
    import fcntl

Result = TypeVar("Result")
NO_WAIT: int = getattr(os, "O_NONBLOCK", 0)
"""The flag by which opening a named pipe does not wait for its writer."""
# A virus scanner, an indexer or a reader of ours lets go of a file within this time.
_HELD_S = 2.0
_PAUSE_S = 0.02
# A socket's path holds 103 bytes on macOS, and 107 on Linux.
_LONGEST_TEMP_PATH = 72
_PORTS = {port + number for port in ("com", "lpt") for number in "0123456789¹²³"}
_DEVICES = {"con", "prn", "aux", "nul", "conin$", "conout$", *_PORTS}


def slashed(path: str | os.PathLike[str]) -> str:
    """A path with `/` between its parts, which every system reads. Results and stores name files so."""
    return os.fspath(path).replace(os.sep, "/")


def native_name(path: str) -> str | bytes:
    """A path in the form that takes any name to a C library: wide characters on Windows, and bytes elsewhere."""
    return path if sys.platform == "win32" else os.fsencode(path)


def is_device_name(name: str) -> bool:
    """Whether Windows takes a file of this name, with any suffix, for a device. The answer is the same everywhere."""
    return name.partition(".")[0].rstrip().lower() in _DEVICES


def unfit_names(names: Collection[str]) -> list[str]:
    """Those that cannot each name a file of its own here: only Linux tells capitals from small letters by default."""
    if sys.platform == "linux":
        return []
    alike = Counter(name.casefold() for name in names)
    return [name for name in names if alike[name.casefold()] > 1 or (sys.platform == "win32" and is_device_name(name))]


def is_held(error: BaseException) -> bool:
    """Whether the cause may be that another program has the file open. Only Windows minds that."""
    return sys.platform == "win32" and isinstance(error, PermissionError)


def patiently(change: Callable[[], Result]) -> Result:
    """Rename or remove a file, and try again for a moment while another program holds it."""
    deadline = time.monotonic() + _HELD_S
    while True:
        try:
            return change()
        except OSError as error:
            if not is_held(error):
                raise
            if time.monotonic() > deadline:
                cause = "another program has it open, or it is read-only"
                raise PermissionError(error.errno, cause, error.filename2 or error.filename) from error
        time.sleep(_PAUSE_S)


def remove_unless_held(path: Path) -> bool:
    """Remove a file, if it is there. False where another program holds it, and it has to wait."""
    try:
        path.unlink(missing_ok=True)
    except OSError as error:
        if not is_held(error):
            raise
        return False
    return True


def sync_file(file: IO[bytes]) -> None:
    """Have the disk keep all that was written to an open file."""
    file.flush()
    if sys.platform == "darwin":  # where `fsync` leaves it in the drive's own cache
        with suppress(OSError):  # not every file system can be asked
            fcntl.fcntl(file, fcntl.F_FULLFSYNC)
            return
    os.fsync(file.fileno())


def sync_name(path: Path) -> None:
    """Have the disk keep the name of a file or folder that is new or was renamed, where it can be asked."""
    # Windows cannot open a folder, and writes a file's name out with the file.
    holder, mode = (path, os.O_RDWR) if sys.platform == "win32" else (path.parent, os.O_RDONLY)
    with suppress(OSError):
        descriptor = os.open(holder, mode)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def try_lock(descriptor: int) -> bool:
    """Lock an open file until it is closed, or its process dies. False where another holds it."""
    try:
        if sys.platform == "win32":
            msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
        else:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError):
        return False
    return True


def change_time(path: Path) -> int:
    """A number that differs once a file has been written to, also by a copy that kept an old date."""
    status = path.stat()
    if sys.platform == "win32":  # whose `st_ctime` is the time of creation
        # FILE_BASIC_INFO: created, read, written, changed, and the attributes. FAT has no time of change.
        info = (ctypes.c_int64 * 5)()
        with path.open("rb") as file:
            handle = ctypes.c_void_p(msvcrt.get_osfhandle(file.fileno()))
            ctypes.windll.kernel32.GetFileInformationByHandleEx(handle, 0, info, ctypes.sizeof(info))
        return status.st_mtime_ns + info[3]
    return max(status.st_mtime_ns, status.st_ctime_ns)


def is_private(status: os.stat_result) -> bool:
    """Whether only its owner may open a file. On Windows it is as private as its folder, which a mode does not show."""
    return sys.platform == "win32" or not status.st_mode & 0o077


def is_own(status: os.stat_result) -> bool:
    """Whether a file in the temporary folder is this user's. On Windows each user has a folder of their own."""
    return sys.platform == "win32" or status.st_uid == os.getuid()


def temp_folder() -> Path:
    """The temporary folder, or another where its path leaves no room for a socket's name."""
    folder = tempfile.gettempdir()
    return Path(folder if sys.platform == "win32" or len(os.fsencode(folder)) <= _LONGEST_TEMP_PATH else "/tmp")


@contextmanager
def scratch_folder(purpose: str) -> Iterator[Path]:
    """A private folder there, which is removed afterwards, but for files that another program still holds."""
    with tempfile.TemporaryDirectory("", f"wakeline-{purpose}-", temp_folder(), ignore_cleanup_errors=True) as folder:
        yield Path(folder)


def shared_memory(path: Path, size: int) -> mmap.mmap:
    """Zeros that a process shares with its workers: a fork inherits them, and a fresh one asks by the same `path`."""
    if FORKS:
        return mmap.mmap(-1, size)
    if sys.platform == "win32":
        return mmap.mmap(-1, size, tagname=f"{path.parent.name}-{path.name}")
    with path.open("a+b") as file:
        file.truncate(size)
        return mmap.mmap(file.fileno(), size)
