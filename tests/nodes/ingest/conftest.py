import numpy as np
import pytest
from archives import NOON

from wakeline.formats.sensors import Sensor
from wakeline.jobs.archive.ledger import take_stock
from wakeline.nodes.ingest.play import play
from wakeline.nodes.messages.acoustic import Audio
from wakeline.nodes.store import Store, Writer


class Archive:
    """A folder, and a store that keeps only the account of it."""

    def __init__(self, top):
        self.folder, self.out = top / "in", top / "out"
        self.folder.mkdir()
        Writer(self.out).close()

    def look(self, **sensors):
        with Store(self.out) as store:
            return take_stock([self.folder], {name: Sensor(**table) for name, table in sensors.items()}, store)

    def hear(self, **sensors):
        """The sensor, the start after noon and the length of each run of sound that is new. It is then done."""
        new = []
        with Writer(self.out) as writer:
            for stream in self.look(**sensors).streams:
                for piece in (it for it in stream.pieces if it.done < it.frames):
                    start_s = round(stream.time_at(piece, piece.done) - NOON * stream.clock, 2)
                    length_s = (piece.frames - piece.done) / stream.rate_hz
                    if new and new[-1][0] == stream.sensor and abs(sum(new[-1][1:]) - start_s) < 0.01:
                        start_s, length_s = new[-1][1], new.pop()[2] + length_s
                    new.append((stream.sensor, start_s, round(length_s, 2)))
                    for message in play(stream, piece.first + piece.done, piece.first + piece.frames, ends=False):
                        writer.add(message)
            writer.commit()
        return new

    def samples(self, **sensors):
        """Those of its one stream."""
        (stream,) = self.look(**sensors).streams
        blocks = [it.samples for it in play(stream, 0, stream.stop, ends=True) if isinstance(it, Audio)]
        return np.concatenate([it * 32768 if it.dtype.kind == "f" else it for it in blocks])


@pytest.fixture
def archive(tmp_path):
    return Archive(tmp_path)


@pytest.fixture(scope="session")
def new_archive():
    return Archive
