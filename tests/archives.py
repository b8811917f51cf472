"""Recordings and recorder files for the tests of archives."""

import struct
from datetime import UTC, datetime
from functools import cache
from itertools import pairwise

import numpy as np
import soundfile

from wakeline.nodes.store import Store
from wakeline.replay.simulate.scene import Scene
from wakeline.replay.simulate.vessels import random_vessel

RATE = 8000
NOON = datetime(2024, 5, 1, 12, tzinfo=UTC).timestamp()
# The start, length and shaft rate of each vessel in `voyage`.
VESSELS = [(100, 200, 2.1), (1100, 260, 3.3), (1600, 150, 1.7)]


@cache
def voyage():
    """Half an hour with three vessels, as int16."""
    rng = np.random.default_rng(3)
    vessels = [
        random_vessel(rng, shaft_hz=shaft_hz, blades=4, start_s=start_s, duration_s=length_s, snr_db=10, depth=0.4)
        for start_s, length_s, shaft_hz in VESSELS
    ]
    samples = (Scene(duration_s=1800, rate_hz=RATE, vessels=vessels, gain_db=10).samples() * 32767).astype(np.int16)
    samples.flags.writeable = False
    return samples


def noise(seconds, rate=RATE, channels=1, seed=0):
    return np.random.default_rng(seed).integers(-3000, 3000, (round(seconds * rate), channels), dtype=np.int16)


def stamp(time):
    return datetime.fromtimestamp(int(time), UTC).strftime("%Y%m%d_%H%M%S")


def write(path, samples, rate=RATE, subtype="PCM_16", **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, samples, rate, subtype, **options)
    return path


def record(folder, samples, at_s, recorder="buoy", rate=RATE, extension="wav"):
    """A file named for its start, `at_s` after noon."""
    return write(folder / f"{recorder}_{stamp(NOON + at_s)}.{extension}", samples, rate)


def cut(folder, samples, edges_s, **options):
    """The samples between each two edges, as a recorder's files."""
    return [record(folder, samples[round(a * RATE) : round(b * RATE)], a, **options) for a, b in pairwise(edges_s)]


def chunk(name, body):
    return name + struct.pack("<I", len(body)) + body + b"\0" * (len(body) % 2)


def wav(samples, before=b"", after=b"", claimed=None, rate=RATE):
    """The bytes of a 16-bit WAV file, with chunks on each side of its samples."""
    channels, data = samples.shape[1], samples.tobytes()
    form = chunk(b"fmt ", struct.pack("<HHIIHH", 1, channels, rate, 2 * channels * rate, 2 * channels, 16))
    head = b"data" + struct.pack("<I", len(data) if claimed is None else claimed)
    return chunk(b"RIFF", b"WAVE" + form + before + head + data + after)


def contents(folder):
    """All the results in a store, for comparing with another's."""
    with Store(folder) as store:
        return {
            "passages": list(store.passages()),
            "levels": list(store.levels()),
            "effort": store.effort(),
            **{kind: list(store.records(kind)) for kind in ("file", "gap", "notice", "unheard", "contact")},
        }
