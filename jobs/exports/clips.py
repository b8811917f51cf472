"""An audio clip for each passage."""

import io
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import soundfile

from wakeline.formats.audio import read_channel, read_samples
from wakeline.formats.audio.container import as_floats
from wakeline.formats.sheets import write_csv, write_file
from wakeline.jobs.exports.recordings import Part, Recordings
from wakeline.nodes.clips.shelf import file_name
from wakeline.nodes.store import Fields, Filter, Store
from wakeline.pipeline.errors import InputError

SUBTYPES = {"int16": "PCM_16", "int32": "PCM_32"}


def write_clips(
    store: Store, where: Filter, folder: Path, clip_s: float, missed: Callable[[str], object]
) -> Iterator[Path]:
    """A WAV file a passage, and a table of them.

    A clip is cut from the recordings, around the passage's loudest moment, its closest approach or else its middle.
    Where they are gone, or the sound was live, it is the clip that the run kept.
    """
    recordings = Recordings(store)
    rows = []
    for passage in store.passages(where):
        folder.mkdir(exist_ok=True)
        target = folder / file_name(passage["id"], ".wav")
        try:
            source, offset_s = _cut(recordings.parts(passage), passage, clip_s, target)
        except InputError as error:
            kept = (store.folder / (passage.get("clip") or "")).resolve()
            if not (kept.suffix == ".wav" and kept.is_file() and kept.is_relative_to(store.folder.resolve())):
                missed(f"passage {passage['id']} has no clip: {error}")
                continue
            source, offset_s = None, None
            if kept != target.resolve():
                write_file(target, [kept.read_bytes()])
        rows.append(
            (target.name, passage["id"], passage["sensor"], passage["channel"], passage["start"], source, offset_s)
        )
        yield target
    if rows:
        yield write_csv(folder / "clips.csv", ("clip", "id", "sensor", "channel", "start", "file", "offset_s"), rows)


def _cut(parts: list[Part], passage: Fields, clip_s: float, target: Path) -> tuple[str | None, float | None]:
    """Write the clip, sample for sample. Returns the file and the offset at which it begins."""
    total_s = sum(part.duration_s for part in parts)
    centre_s = passage.get("loudest_s") or passage["closest_s"] or total_s / 2
    skip_s, left_s = max(0, min(centre_s - clip_s / 2, total_s - clip_s)), clip_s
    blocks, begins, rate_hz = [], None, 0
    for part in parts:
        if part.segment.path is None:
            raise InputError("its sound was live, and the store has no clip of it")
        length_s = min(left_s, part.duration_s - skip_s)
        if length_s > 0:
            header, column = read_channel(part.segment.path, passage["channel"])
            begins, rate_hz = begins or (header.path, round(part.offset_s + skip_s, 3)), header.rate_hz
            first = round((part.offset_s + skip_s) * rate_hz)
            read = read_samples(header, first, min(first + round(length_s * rate_hz), header.frames))
            blocks += [block[:, column].copy() for block in read]
            left_s -= length_s
        skip_s = max(0, skip_s - part.duration_s)
    if not blocks or begins is None:
        raise InputError(f"{parts[0].segment.path}: it has no sound at {parts[0].offset_s:.0f} s")
    if len({block.dtype for block in blocks}) > 1:  # unreadable samples come as NaN, in blocks of floats
        blocks = list(map(as_floats, blocks))
    samples, wav = np.nan_to_num(np.concatenate(blocks)), io.BytesIO()
    soundfile.write(wav, samples, rate_hz, SUBTYPES.get(samples.dtype.name, "FLOAT"), format="WAV")
    write_file(target, [wav.getvalue()])
    return begins
