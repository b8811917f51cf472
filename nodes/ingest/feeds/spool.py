"""A pipe's bytes, in files that outlast the worker which reads them."""

from io import FileIO
from pathlib import Path

from wakeline.pipeline.system.files import remove_unless_held
from wakeline.pipeline.system.streams import Input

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

    def fill(self, pipe: Input, most: int) -> None:
        """Move up to `most` bytes in."""
        number, at = divmod(self.end, FILE_BYTES)
        most = min(most, FILE_BYTES - at)
        with FileIO(self.folder / str(number), "r+" if at else "w") as file:
            self.end += pipe.move_to(file, at, most)

    def read_into(self, room: memoryview, position: int) -> int:
        """Fill `room` from `position`, as far as there are bytes, and say with how many."""
        done, wanted = 0, min(len(room), self.end - position)
        while done < wanted:
            number, at = divmod(position + done, FILE_BYTES)
            with (self.folder / str(number)).open("rb", buffering=0) as file:
                file.seek(at)
                done += file.readinto(room[done:wanted])
        return done

    def trim(self, position: int) -> None:
        """Remove files that end before `position`."""
        for path in list(self.folder.iterdir()):
            if (int(path.name) + 1) * FILE_BYTES < position:
                remove_unless_held(path)
