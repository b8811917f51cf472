"""Passages as Raven selection tables and Audacity label tracks. Those that a person rejected are left out."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import accumulate
from pathlib import Path

from wakeline.formats.sheets import as_text, write_file
from wakeline.jobs.exports.names import Names
from wakeline.jobs.exports.recordings import Recordings, Segment
from wakeline.nodes.store import Fields, Filter, Store
from wakeline.nodes.store.wording import propeller_words, reviewed

RAVEN = (
    *("Selection", "View", "Channel", "Begin Time (s)", "End Time (s)", "Low Freq (Hz)", "High Freq (Hz)"),
    *("Begin Path", "File Offset (s)", "Annotation", "Passage", "Start (UTC)"),
)
_UNSAFE = re.compile(r'[\t\r\n]|^"')


def write_raven(store: Store, where: Filter, folder: Path) -> Iterator[Path]:
    """A table a sensor. Its times run through the sensor's files laid end to end, which a list beside it names."""
    recordings = Recordings(store)
    sequences = {sensor: _end_to_end(segments) for sensor, segments in recordings.segments.items()}
    tables: defaultdict[str, list[Sequence[object]]] = defaultdict(list)
    for passage in store.passages(replace(where, review="standing")):
        parts, begins_s, rows = recordings.parts(passage), sequences[passage["sensor"]], tables[passage["sensor"]]
        first, last = parts[0], parts[-1]
        begin_s = begins_s[first.segment.path] + first.offset_s
        end_s = begins_s[last.segment.path] + last.offset_s + last.duration_s
        selection = len(rows) + 1, "Spectrogram 1", passage["channel"] + 1
        box = f"{begin_s:.3f}", f"{end_s:.3f}", 0.0, first.segment.rate_hz / 2
        place = first.segment.path, f"{first.offset_s:.3f}"
        rows.append((*selection, *box, *place, caption(passage), passage["id"], passage["start"]))
    names = Names(folder)
    for sensor, rows in tables.items():
        stem = names.stem(sensor)
        yield _write(folder / f"{stem}.Table.1.selections.txt", [RAVEN, *rows])
        if len(sequences[sensor]) > 1:
            paths = (os.fsencode(f"{path}\n") for path in sequences[sensor] if path)
            yield write_file(folder / f"{stem}.files.txt", paths)


def _end_to_end(segments: list[Segment]) -> dict[str | None, float]:
    """The second at which each file begins, where one follows another with no gap."""
    lengths_s: dict[str | None, float] = {}
    for segment in segments:
        lengths_s[segment.path] = max(lengths_s.get(segment.path, 0), segment.offset_s + segment.duration_s)
    return dict(zip(lengths_s, accumulate(lengths_s.values(), initial=0.0), strict=False))


def write_audacity(store: Store, where: Filter, folder: Path) -> Iterator[Path]:
    """A label track for each audio file with a passage in it. A passage is in every file that it runs through."""
    recordings = Recordings(store)
    several = {channel["sensor"] for channel in store.channels() if channel["channel"]}
    tracks: defaultdict[tuple[str | None, str], list[tuple[float, float, str]]] = defaultdict(list)
    for passage in store.passages(replace(where, review="standing")):
        text = f"channel {passage['channel']}: " * (passage["sensor"] in several) + caption(passage)
        for part in recordings.parts(passage):
            tracks[part.segment.path, passage["sensor"]].append((part.offset_s, part.offset_s + part.duration_s, text))
    names = Names(folder)
    for (path, sensor), labels in tracks.items():
        rows = ((f"{start_s:.6f}", f"{end_s:.6f}", text) for start_s, end_s, text in sorted(labels))
        yield _write(folder / f"{names.stem(Path(path).stem if path else sensor)}.txt", rows)


def caption(passage: Fields) -> str:
    """Such as `vessel ADA, 101 rpm, 4 blades`. A person's corrections come before the machine's reading."""
    review = passage["review"] or {}
    name = review.get("vessel") or (passage.get("ais") or {}).get("name")
    rate = propeller_words(reviewed(passage, "shaft_hz"), passage["line_hz"], unit="rpm")
    blades = reviewed(passage, "blades")
    return ", ".join(filter(None, (f"vessel {name}" if name else "vessel", rate, blades and f"{blades} blades")))


def _write(path: Path, rows: Iterable[Sequence[object]]) -> Path:
    """Neither program knows quoting, so no cell may hold a tab or a line break, or begin with a quote."""
    return write_file(path, (("\t".join(map(_cell, row)) + "\n").encode() for row in rows))


def _cell(value: object) -> str:
    if isinstance(value, str):
        value = as_text(_UNSAFE.sub(" ", value))
    return "" if value is None else str(value)
