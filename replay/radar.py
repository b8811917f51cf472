"""Radar frames from files and from recordings of a station's own feed, for training and testing."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from wakeline.nodes.hrrp.files import ARRAY_SUFFIXES, FrameSet, label_tracks, read_frames
from wakeline.nodes.hrrp.profiles import Form
from wakeline.nodes.messages.radar import Frames
from wakeline.nodes.naming import naming
from wakeline.nodes.tables import TABLE_SUFFIXES
from wakeline.pipeline.errors import InputError

RECORDING_SUFFIX = ".mcap"


def holds_frames(path: Path) -> bool:
    """Whether the name is that of a file of frames, and not of a model."""
    return path.suffix.lower() in (*ARRAY_SUFFIXES, *TABLE_SUFFIXES, RECORDING_SUFFIX)


def gather_frames(paths: Sequence[Path], form: Form = "profile", labels: Path | None = None) -> FrameSet:
    """The frames of all the files or, given a table of `labels`, those of the tracks that it names."""
    parts: list[FrameSet] = []
    for path in paths:
        parts += _recorded(path) if path.suffix.lower() == RECORDING_SUFFIX else [read_frames(path, form)]
    with naming(", ".join(map(str, paths))):
        if not parts:
            raise InputError("no radar frames were recorded")
        frames = FrameSet.joined(parts)
    return label_tracks(frames, labels) if labels else frames


def _recorded(path: Path) -> Iterator[FrameSet]:
    """Frames that the graph passed over, or that held no echo, are left out: a user cannot mend a recording."""
    from wakeline.replay.playback import open_parts

    ticks = (tick for part in open_parts([path]) for _, chunk in part.chunks() for tick in chunk or ())
    for message in (message for tick in ticks for message in tick.messages):
        if isinstance(message, Frames):
            frames = FrameSet(message.profiles, tracks=np.array(message.tracks), times=message.times)
            yield frames[message.profiles.max(1) > 0]
