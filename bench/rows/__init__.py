"""Wakeline beside its baselines. Each row's function takes a `Trial`, and gives two calls that do the same work."""

import subprocess
import sys
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from wakeline.pipeline.errors import InputError

Work = Callable[[], object]
Pair = tuple[Work, Work]
"""Wakeline's way, and the baseline's. Where a first call would be slow for no lasting reason, it has been made."""
WAKELINE = (sys.executable, "-m", "wakeline")


@dataclass(frozen=True)
class Trial:
    """What a row is set up with. `folder` is removed, and `stack` closed, once it is timed."""

    folder: Path
    scale: float
    stack: ExitStack

    def sized(self, count: int, least: int = 1) -> int:
        """A size of the work, which `--scale` changes."""
        return max(least, round(count * self.scale))


class Row(NamedTuple):
    """One comparison. Its target is a `ratio` of speeds, or a time in `seconds`, or there is none."""

    setup: str
    node: str | None
    work: str
    baseline: str
    ratio: float | None = None
    seconds: float | None = None
    extra: str | None = None
    """The extra that it needs."""
    usual: bool = True
    """Whether it runs without being named."""


_NUMPY, _CHAIN, _SVCS = "importing NumPy", "a bare pyzmq chain", "15 scikit-learn SVCs"
_SHIFT, _SMALL, _DECODING = "scikit-learn", "the same on 1,000", "only decoding the files"
ROWS = {
    "analyze-wav": Row("archive:analyze_wav", None, "analyze, 4 h of 48 kHz WAV", "only reading the file"),
    "analyze-flac": Row("archive:analyze_flac", None, "analyze, 2 h of 48 kHz FLAC", _DECODING, 0.9),
    "analyze-mp3": Row("archive:analyze_mp3", None, "analyze, 2 h of 48 kHz MP3", _DECODING, 0.9),
    "analyze-mp4": Row("archive:analyze_mp4", None, "analyze, 2 h of 48 kHz MP4", _DECODING, 0.9),
    "analyze-array": Row(
        "arrays:analyze_array", None, "analyze, 30 min of a ring of 8 at 48 kHz", "a NumPy beamformer", 3
    ),
    "clip": Row("commands:clip", None, "analyze, a 30 s clip", "one cached Numba kernel", round(1 / 1.3, 2)),
    "first-run": Row("commands:first_run", None, "that clip, compiling included", "a later run", seconds=15),
    "help": Row("commands:show_help", None, "wakeline --help", _NUMPY, 0.5),
    "demon-bands": Row("acoustic:demon_bands", "demon", "DEMON, all bands, one core", "one SciPy band", 12),
    "mecoc-1": Row("acoustic:mecoc_1", "blades", "MECOC prediction, 1 row", _SVCS, 20),
    "mecoc-1000": Row("acoustic:mecoc_1000", "blades", "MECOC prediction, 1,000 rows", _SVCS, 20),
    "mean-shift-40": Row("radar:mean_shift_40", "identify", "Mean Shift, 40 rows", _SHIFT, 30),
    "mean-shift-2000": Row("radar:mean_shift_2000", "identify", "Mean Shift, 2,000 rows", _SHIFT, 30),
    "profiles": Row("radar:profiles", "hrrp", "Range profiles behind sockets", "the bare model", 0.8, extra="radar"),
    "dcdelm": Row("radar:dcdelm", "hrrp", "DCDELM training", "a stacked autoencoder", 10, extra="radar"),
    "links-small": Row("links:small", None, "Links, 64 bytes", _CHAIN, 0.3),
    "links-64k": Row("links:of_64_kib", None, "Links, 64 KiB", _CHAIN, 0.8),
    "links-1m": Row("links:of_1_mib", None, "Links, 1 MiB", _CHAIN, 0.8),
    "levels-cost": Row("acoustic:levels_cost", "levels", "The levels node", "the demon node", usual=False),
    "scan": Row("archive:scan", None, "scan, 100,000 files", "ten scans of 10,000", seconds=60, usual=False),
    "history": Row("console:history", None, "The History view, 100,000 passages", _SMALL, seconds=1, usual=False),
    "report": Row("console:report", None, "The report, 100,000 passages", _SMALL, seconds=1, usual=False),
    "ten-pages": Row("console:ten_pages", None, "A graph with ten pages open", "none open", 0.9, usual=False),
}


def command(*words: str | Path, **options: Any) -> None:
    """Run a program to its end, unseen unless it fails."""
    done = subprocess.run(words, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, **options)
    if done.returncode:
        raise InputError(f"a command failed: {done.stderr.decode(errors='replace').strip()[-500:]}")
