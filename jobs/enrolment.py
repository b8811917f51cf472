"""Vessels in recordings, as batches of feature rows: to add to a library, or to look up in one."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from wakeline.formats.tables import TABLE_SUFFIXES
from wakeline.nodes.identify.answer import Answer
from wakeline.nodes.identify.discriminant import Rows
from wakeline.nodes.identify.files import read_table
from wakeline.nodes.identify.library import FEWEST_ROWS, Library
from wakeline.nodes.messages.acoustic import Passage
from wakeline.nodes.messages.evidence import Features
from wakeline.pipeline.errors import InputError, naming
from wakeline.pipeline.messages import Notice
from wakeline.pipeline.progress import Progress, quiet

# A second passage in a recording that lasts this share of the longest could as well be the vessel meant.
RIVAL_SHARE = 0.5


class Heard(NamedTuple):
    passage: Passage
    names: tuple[str, ...]
    rows: Rows


def hear(paths: Sequence[Path], report: Progress = quiet) -> list[Heard]:
    """Each passage in the recordings, with the tracker's feature rows."""
    from wakeline.jobs.acoustic import Analysis, acoustic_nodes
    from wakeline.pipeline.graph import Graph
    from wakeline.pipeline.run import Run

    for path in paths:
        if not path.exists():
            raise InputError(f"{path}: no such file or folder")
    nodes = acoustic_nodes({"paths": list(paths)}, Analysis())
    graph = {
        "audio": nodes["audio"],
        "demon": nodes["demon"],
        "tracker": nodes["tracker"] | {"inputs": ["demon"], "features": True},
    }
    rows: dict[str, list[Features]] = {}
    passages = []
    with Run(Graph({"nodes": graph}), direct=True, progress=report) as run:
        for message in run:
            if isinstance(message, Features):
                rows.setdefault(message.track, []).append(message)
            elif isinstance(message, Passage) and message.state == "ended":
                passages.append(message)
            elif isinstance(message, Notice) and message.level == "error":
                raise InputError(f"{message.place}: {message.text}")
    if run.stopped:
        raise KeyboardInterrupt
    return [
        Heard(passage, own[0].names, np.array([row.values for row in own], np.float64))
        for passage in passages
        if (own := rows.get(passage.id))
    ]


def enrol_recordings(
    path: Path, name: str, recordings: Sequence[Path], report: Progress, note: Callable[[str], object]
) -> Library:
    """The library at `path`, or a new one, with the longest passage of each recording as the vessel `name`."""
    name = " ".join(name.split())
    if not name:
        raise InputError("the vessel needs a name")
    library = Library.load(path) if path.exists() else None
    by_file: dict[Path, list[Heard]] = {}
    for one in hear(recordings, report):
        by_file.setdefault(Path(one.passage.file or "").resolve(), []).append(one)
    if not by_file:
        raise InputError(f"{', '.join(map(str, recordings))}: no vessel was heard for long enough to enrol it")
    for recording in recordings:
        if recording.is_file() and recording.resolve() not in by_file:
            note(f"{recording}: no passage begins in this recording")
    chosen = [_longest(heard) for heard in by_file.values()]
    names, batches = chosen[0].names, [one.rows for one in chosen]
    if (count := sum(map(len, batches))) < FEWEST_ROWS and not (library and name in library.labels):
        raise InputError(
            f"{recordings[0]}: this gives {count} of the {FEWEST_ROWS} rows needed; add a longer recording"
        )
    with naming(path):
        if library:
            return library.enrol(name, names, batches)
        passages = [one.passage.id for one in chosen for _ in one.rows]
        return Library.of(names, np.concatenate(batches), [name] * count, name, batches=passages)


def identify_files(
    library: Library, paths: Sequence[Path], report: Progress
) -> Iterator[tuple[str, dict[str, Any], Answer]]:
    """Each batch of the tables and each passage of the recordings: its name, where it is, and what it is."""
    recordings = [path for path in paths if path.suffix.lower() not in TABLE_SUFFIXES]
    for path in paths:
        if path not in recordings:
            batches = read_table(path, library.used).batch_rows()
            for done, (batch, rows) in enumerate(batches.items()):
                report(done, len(batches))
                yield batch, {"file": str(path)} if len(paths) > 1 else {}, library.identify(rows, library.used)
    for passage, names, rows in hear(recordings, report) if recordings else ():
        with naming(passage.file):
            answer = library.identify(rows, names)
        yield passage.id, {"file": passage.file, "offset_s": round(passage.offset_s, 3)}, answer


def _longest(heard: list[Heard]) -> Heard:
    """Of the passages that begin in one file. Other channels hear the same vessel, so they are no rivals."""
    best, *others = sorted(heard, key=lambda one: -one.passage.duration_s)
    for other in (one.passage for one in others):
        if other.channel == best.passage.channel and other.duration_s > RIVAL_SHARE * best.passage.duration_s:
            places = f"at {best.passage.offset_s:.0f} s and {other.offset_s:.0f} s"
            raise InputError(f"{other.file}: there are two passages, {places}; cut the recording to the one you mean")
    return best
