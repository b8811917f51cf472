"""Radar frames from files and from recordings of a station's own feed, for training and testing."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from wakeline.formats.tables import TABLE_SUFFIXES
from wakeline.nodes.hrrp.files import ARRAY_SUFFIXES, label_tracks, read_frames
from wakeline.nodes.hrrp.frames import FrameSet
from wakeline.nodes.hrrp.profiles import Form
from wakeline.nodes.messages.radar import Frames
from wakeline.pipeline.errors import InputError, naming

RECORDING_SUFFIX = ".mcap"


def holds_frames(path: Path) -> bool:
    """Whether the name is that of a file of frames, and not of a model."""
    return path.suffix.lower() in (*ARRAY_SUFFIXES, *TABLE_SUFFIXES, RECORDING_SUFFIX)


def gather_frames(
    paths: Sequence[Path], form: Form = "profile", labels: Path | None = None, bin_m: float | None = None
) -> FrameSet:
    """The frames of all the files or, given a table of `labels`, those of the tracks that it names.

    `bin_m` is the size of a bin where the files state none.
    """
    recordings = [path for path in paths if path.suffix.lower() == RECORDING_SUFFIX]
    parts = [read_frames(path, form) for path in paths if path not in recordings]
    # Opened together, since a recording's name stands for its later files too, and a shell lists those beside it.
    parts += _recorded(recordings) if recordings else ()
    with naming(", ".join(map(str, paths))):
        if not parts:
            raise InputError("no radar frames with an echo were recorded")
        frames = FrameSet.joined([replace(part, bin_m=part.bin_m or bin_m) for part in parts])
    return label_tracks(frames, labels) if labels else frames


def _recorded(paths: Sequence[Path]) -> Iterator[FrameSet]:
    """Frames that the graph passed over, or that held no echo, are left out: a user cannot mend a recording."""
    from wakeline.jobs.playback import open_parts

    ticks = (tick for part in open_parts(paths) for _, chunk in part.chunks() for tick in chunk or ())
    blocks = [message for tick in ticks for message in tick.messages if isinstance(message, Frames)]
    # Each radar numbers its own tracks, so two that share an id are told apart as SENSOR/ID.
    radars = Counter(track for _, track in {(block.sensor, track) for block in blocks for track in block.tracks})
    for block in blocks:
        tracks = np.array([track if radars[track] == 1 else f"{block.sensor}/{track}" for track in block.tracks])
        if (echoes := block.profiles.max(1) > 0).any():
            aspects = np.full(len(tracks), np.nan) if block.aspects is None else block.aspects
            yield FrameSet(block.profiles, None, tracks, block.times, aspects=aspects, bin_m=block.bin_m)[echoes]
