"""What a source has sent since its last checkpoint, in a file that outlasts its worker."""

import zlib
from pathlib import Path

from wakeline.pipeline.codec import dumps, loads
from wakeline.pipeline.disk import write_whole
from wakeline.pipeline.messages import Stamp
from wakeline.pipeline.system.files import sync_file

_HEAD_BYTES = 8


class Journal:
    """Entries in order of stamp, each behind its length and checksum. It opens with those of `run` past `position`."""

    def __init__(self, path: Path, run: str, position: Stamp, *, durable: bool) -> None:
        self._path, self._run, self._durable = path, run, durable
        self.entries: list[tuple[Stamp, bytes]] = []
        data = memoryview(path.read_bytes() if path.exists() else b"")
        while body := data[_HEAD_BYTES : _HEAD_BYTES + int.from_bytes(data[:4])]:
            if zlib.crc32(body).to_bytes(4) != data[4:_HEAD_BYTES]:
                break  # a crash cut it short, so its message was never sent
            of_run, stamp, entry = loads(body)
            self.entries += [(stamp, entry)] * (of_run == run)
            data = data[_HEAD_BYTES + len(body) :]
        self.trim(position)

    def add(self, stamp: Stamp, entry: bytes) -> None:
        """Keep an entry, before its message is sent."""
        self.entries.append((stamp, entry))
        with self._path.open("ab") as file:
            file.write(self._framed(self.entries[-1]))
            if self._durable:
                sync_file(file)

    def trim(self, position: Stamp) -> None:
        """Forget the entries up to `position`."""
        self.entries = [each for each in self.entries if each[0] > position]
        write_whole(self._path, map(self._framed, self.entries), durable=self._durable)

    def _framed(self, entry: tuple[Stamp, bytes]) -> bytes:
        body = dumps((self._run, *entry))
        return len(body).to_bytes(4) + zlib.crc32(body).to_bytes(4) + body
