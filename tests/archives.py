"""Recordings and recorder files for the tests of archives."""

import os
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


def save(path, content):
    """A file of these bytes, written long ago."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    return aged(path)


def aged(path, written=1e9):
    os.utime(path, (written, written))
    return path


def audiomoth(comment, artist="AudioMoth 24E144085F256163"):
    fields = chunk(b"ICMT", comment.encode().ljust(384, b"\0")) + chunk(b"IART", artist.encode().ljust(32, b"\0"))
    return chunk(b"LIST", b"INFO" + fields)


def broadcast(samples_since_midnight=43200 * RATE):
    """A header for noon, as field recorders write it."""
    text = bytes(256) + b"Deck".ljust(64, b"\0") + b"2024-05-0112:00:00"
    return chunk(b"bext", (text + struct.pack("<Q", samples_since_midnight)).ljust(602, b"\0"))


def harp(rows, channels=1, version=b"\1"):
    """A table of (seconds after noon, frames, rate, gain)."""
    extra = bytes(4 * channels * (version in (b"\2", b"2")))
    table = [
        struct.pack("<6BH4xI4xIB7x", 24, 5, 1, 12, at_s // 60, at_s % 60, 0, 2 * channels * frames, rate, gain) + extra
        for at_s, frames, rate, gain in rows
    ]
    return chunk(b"harp", version + bytes(55) + extra + b"".join(table))


def soundtrap_log(path, start="2024-05-01T12:00:00", dropouts=(), rate=RATE):
    """The log beside `path`. Dropouts are (the sample, the seconds lost). Its click detector has entries too."""
    own = [
        ("Info", f"Sampling Gap {round(lost_s * 1e6)} us at sample {at} (1.5 s), chunk 80") for at, lost_s in dropouts
    ]
    clicks = [("Info", "Sampling Gap 900000 us at sample 100 (0.1 s), chunk 2"), ("SamplingStartTimeUTC", "1999-01-01")]
    entries = [(12, *it) for it in clicks] + [(4, *it) for it in [*own, ("SamplingStartTimeUTC", start)]]
    forms = f'<CFG ID="4" FTYPE="wav"><FS> {rate} </FS><SUFFIX> wav </SUFFIX></CFG>\n'
    forms = '<CFG ID="12" FTYPE="wav"><FS> 576000 </FS><SUFFIX> dwv </SUFFIX></CFG>\n' + forms
    events = "".join(f'<PROC_EVENT ID="{id}">\n<WavFileHandler {k}="{v}"/>\n</PROC_EVENT>\n' for id, k, v in entries)
    path.with_suffix(".log.xml").write_text(f"<ST>\n{forms}{events}</ST>\n")
