"""A pipe's bytes, in files that outlast the worker which reads them."""

import os
from pathlib import Path

# Small enough that a file is removed again before the system would write it to the disk.
FILE_BYTES = 1 << 20


class Spool:
    """Byte `n` of the pipe lies in the file numbered `n // FILE_BYTES`."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(exist_ok=True)
        self.folder = folder
        last = max((int(path.name) for path in folder.iterdir()), default=None)
        self.end = 0 if last is None else last * FILE_BYTES + (folder / str(last)).stat().st_size
        """How many bytes have left the pipe."""

    def fill(self, pipe: int, most: int) -> None:
        """Move up to `most` bytes in. Linux does that in one call, so no kill finds them in neither place."""
        number, at = divmod(self.end, FILE_BYTES)
        most = min(most, FILE_BYTES - at)
        with (self.folder / str(number)).open("r+b" if at else "wb", buffering=0) as file:
            if hasattr(os, "splice"):
                self.end += os.splice(pipe, file.fileno(), most, offset_dst=at)
            else:
                self.end += os.pwrite(file.fileno(), os.read(pipe, most), at)

    def read_into(self, room: memoryview, position: int) -> int:
        """Fill `room` from `position`, as far as there are bytes, and say with how many."""
        done, wanted = 0, min(len(room), self.end - position)
        while done < wanted:
            number, at = divmod(position + done, FILE_BYTES)
            with (self.folder / str(number)).open("rb", buffering=0) as file:
                done += os.preadv(file.fileno(), [room[done:wanted]], at)
        return done

    def trim(self, position: int) -> None:
        """Remove files that end before `position`."""
        for path in list(self.folder.iterdir()):
            if (int(path.name) + 1) * FILE_BYTES < position:
                path.unlink()
