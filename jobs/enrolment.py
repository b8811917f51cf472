"""Vessels in recordings, as batches of feature rows: to add to a library, or to look up in one."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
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
from wakeline.numerics.feature_names import FEATURE_NAMES
from wakeline.numerics.threads import blocks
from wakeline.pipeline.errors import InputError, naming
from wakeline.pipeline.messages import Message, Notice
from wakeline.pipeline.progress import Progress, quiet

# A second passage in a recording that lasts this share of the longest could as well be the vessel meant.
RIVAL_SHARE = 0.5
# The part of the acoustic graph that finds passages, and their tones.
STAGES = ("audio", "demon", "lofar", "transits", "tracker", "tones")
# So many take about a second, after which progress is shown.
BATCHES_AT_ONCE = 2500

Note = Callable[[str], object]


class Heard(NamedTuple):
    """A passage, and the tracker's feature rows of it: none, where its propeller was not heard."""

    passage: Passage
    rows: Rows

    @property
    def tones_hz(self) -> list[float]:
        return [tone.hz for tone in self.passage.tones]


def hear(paths: Sequence[Path], report: Progress = quiet) -> list[Heard]:
    """Each passage in the recordings."""
    from wakeline.jobs.acoustic import Analysis, acoustic_nodes
    from wakeline.pipeline.graph import Graph
    from wakeline.pipeline.run import Run

    for path in paths:
        if not path.exists():
            raise InputError(f"{path}: no such file or folder")
    nodes = acoustic_nodes({"paths": list(paths)}, Analysis())
    nodes["tracker"]["features"] = True
    graph = Graph({"nodes": {name: nodes[name] for name in STAGES}})
    rows: dict[str, list[Rows]] = {}
    passages = []
    with Run(graph, direct=True, outputs={"tracker": (Features,), "tones": (Message,)}, progress=report) as run:
        for message in run:
            if isinstance(message, Features):
                rows.setdefault(message.track, []).append(message.values.astype(np.float64))
            elif isinstance(message, Passage) and message.state == "ended":
                passages.append(message)
            elif isinstance(message, Notice) and message.level == "error":
                raise InputError(f"{message.place}: {message.text}")
    if run.stopped:
        raise KeyboardInterrupt
    return [Heard(passage, _rows(passage, rows.get(passage.id, []))) for passage in passages]


def enrol_recordings(path: Path, name: str, recordings: Sequence[Path], report: Progress, note: Note) -> Library:
    """The library at `path`, or a new one, with the longest passage of each recording as the vessel `name`."""
    name = " ".join(name.split())
    if not name:
        raise InputError("the vessel needs a name")
    library = Library.load(path) if path.exists() else None
    by_file = _by_file(hear(recordings, report))
    if not by_file:
        raise InputError(f"{', '.join(map(str, recordings))}: no vessel was heard")
    _note_empty(recordings, by_file, note)
    chosen = [_longest(batches) for batches in by_file.values()]
    batches = [one.rows for one in chosen if len(one.rows)]
    if (count := sum(map(len, batches))) < FEWEST_ROWS and not (library and name in library.labels):
        shares = ", ".join(f"{one.passage.file} gives {len(one.rows) or 'none'}" for one in chosen)
        advice = "add a recording in which its propeller is heard for longer"
        raise InputError(f"a new vessel needs {FEWEST_ROWS} rows, one for each 10 s, and {shares}; {advice}")
    with naming(path):
        if library:
            library = library.enrol(name, FEATURE_NAMES, batches)
        else:
            passages = [one.passage.id for one in chosen for _ in one.rows]
            library = Library.of(FEATURE_NAMES, np.concatenate(batches), [name] * count, name, batches=passages)
    known = list(library.tones.get(name, ()))
    known += [one.tones_hz for one in chosen if one.tones_hz and one.tones_hz not in known]
    return replace(library, tones={**library.tones, name: known})


def identify_files(
    library: Library, paths: Sequence[Path], report: Progress, note: Note
) -> Iterator[tuple[str, dict[str, Any], Answer]]:
    """Each batch of the tables and each passage of the recordings: its name, where it is, and what it is."""
    recordings = [path for path in paths if path.suffix.lower() not in TABLE_SUFFIXES]
    for path in paths:
        if path not in recordings:
            batches = read_table(path, library.used).batch_rows()
            where = {"file": str(path)} if len(paths) > 1 else {}
            names, rows = list(batches), list(batches.values())
            for block in blocks(len(batches), BATCHES_AT_ONCE):
                report(block.start, len(batches))
                for name, answer in zip(names[block], library.identify_all(rows[block], library.used), strict=True):
                    yield name, where, answer
    heard = hear(recordings, report) if recordings else []
    _note_empty(recordings, _by_file(heard), note)
    for one in heard:
        with naming(one.passage.file):
            answer = library.identify(one.rows, FEATURE_NAMES, one.tones_hz)
        yield one.passage.id, {"file": one.passage.file, "offset_s": round(one.passage.offset_s, 3)}, answer


def _rows(passage: Passage, sent: list[Rows]) -> Rows:
    """A short passage may end before a row is sent, and is then its own one row."""
    rows = sent or ([] if passage.features is None else [passage.features.astype(np.float64)])
    return np.array(rows).reshape(-1, len(FEATURE_NAMES))


def _by_file(batches: list[Heard]) -> dict[Path, list[Heard]]:
    by_file: dict[Path, list[Heard]] = {}
    for one in batches:
        by_file.setdefault(Path(one.passage.file or "").resolve(), []).append(one)
    return by_file


def _note_empty(recordings: Sequence[Path], files: Collection[Path], note: Note) -> None:
    for recording in recordings:
        if not any(file.is_relative_to(recording.resolve()) for file in files):
            note(f"{recording}: no passage begins in this {'folder' if recording.is_dir() else 'recording'}")


def _longest(heard: list[Heard]) -> Heard:
    """Of the passages that begin in one file. Other channels hear the same vessel, so they are no rivals."""
    best, *others = sorted(heard, key=lambda one: -one.passage.duration_s)
    for other in (one.passage for one in others):
        if other.channel == best.passage.channel and other.duration_s > RIVAL_SHARE * best.passage.duration_s:
            places = f"at {best.passage.offset_s:.0f} s and {other.offset_s:.0f} s"
            raise InputError(f"{other.file}: there are two passages, {places}; cut the recording to the one you mean")
    return best
