"""Which files are one recorder's, and what each sensor is called."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cache
from itertools import takewhile
from typing import NamedTuple

from wakeline.formats.audio.header import stem
from wakeline.formats.audio.takes import split_track
from wakeline.formats.sensors import Sensor
from wakeline.nodes.ingest.copies import Copies
from wakeline.nodes.ingest.files import File, Row
from wakeline.nodes.ingest.rows import recording_of

# A year, a month or a day, as folders are named.
_DATE = re.compile(r"[\W\d_年月日]*|(19|20)\d\d[-_ ]?\w{0,9}")


class Claim(NamedTuple):
    """A stretch of time that a file says it holds, for a recorder that may have no name."""

    folder: str
    recorder: str
    tag: str
    start: float
    end: float


def name_sensors(
    files: Sequence[File], copies: Copies, sensors: Mapping[str, Sensor], rows: Sequence[Row]
) -> list[str]:
    """Each file's sensor. The `rows` of a store take part, so that a recorder keeps its name and no other gets it."""
    # A folder that holds copies of a recorder's files is that recorder's, also for those that only it holds.
    originals = {(copy.folder, copy.start.recorder): file for copy, file in copies}
    claims, stored = [], []
    dated = [file for file in files if file.start.time is not None and (not file.rows or file.rows[0]["clock"])]
    for file in dated:
        like, time = originals.get((file.folder, file.start.recorder), file), file.start.time or 0.0
        recorder = like.entry if like.entry and sensors[like.entry].files else like.start.recorder
        claims.append(Claim(like.folder, recorder, file.start.tag, time, time + file.length_s))
        stored.append(file.rows[0] if file.rows else None)
    at_hand = {recording_of(file.rows[0]) for file in (*files, *(copy for copy, _ in copies)) if file.rows}
    for row in rows:
        if row["clock"] and recording_of(row) not in at_hand:
            claims.append(_claim_of(row, sensors))
            stored.append(row)
    names = name_recorders(claims)
    heard = sorted((row["time"], name, row["sensor"]) for name, row in zip(names, stored, strict=True) if row)
    renamed = {name: sensor for _, name, sensor in heard}
    by_path = {file.path: renamed.get(name, name) for file, name in zip(dated, names, strict=False)}
    undated = [file.path for file in files if file.path not in by_path and not file.rows]
    takes = {file.path: f"{file.folder}/{split_track(stem(file.path))[0]}.wav" for file in files if file.tracks}
    taken = {*by_path.values(), *(row["sensor"] for row in rows)}
    by_path |= zip(undated, name_recordings([takes.get(path, path) for path in undated], taken), strict=True)
    return [file.rows[0]["sensor"] if file.rows else by_path[file.path] for file in files]


def _claim_of(row: Row, sensors: Mapping[str, Sensor]) -> Claim:
    by_pattern = row["sensor"] in sensors and sensors[row["sensor"]].files
    recorder = row["sensor"] if by_pattern else row.get("recorder", row["sensor"])
    folder = row["path"].rpartition("/")[0] or "/"
    return Claim(folder, recorder, row.get("tag", ""), row["time"], row["time"] + row["duration_s"])


def name_recorders(claims: Sequence[Claim]) -> list[str]:
    """A name for each. A recorder makes one file at a time, so those that clash are told apart by tag or folder."""
    names = [claim.recorder or _home(claim.folder).rpartition("/")[2] or "recorder" for claim in claims]
    for _ in _MARKS:
        groups = defaultdict(list)
        for number, name in enumerate(names):
            groups[name].append(number)
        for name, group in groups.items():
            for number, longer in zip(group, _told_apart(name, [claims[n] for n in group]), strict=False):
                names[number] = longer
    return names


def _told_apart(name: str, claims: list[Claim]) -> list[str]:
    """Longer names for claims that overlap in time, by the mark that makes the fewest recorders. Empty if none do."""
    choices = [[mark(claim) for claim in claims] for mark in _MARKS]
    for marks in sorted(choices, key=lambda marks: len(set(marks))):
        if len(kinds := set(marks)) == 1 or not _clash(list(zip(claims, marks, strict=True))):
            continue
        if marks is choices[0]:
            return [f"{name}_{mark}" if mark else name for mark in marks]
        top = _common_folder(kinds)
        own = [name.rpartition("/")[2] if claim.recorder else "" for claim in claims]
        folders = [mark.removeprefix(top).strip("/") for mark in marks]
        return ["/".join(filter(None, parts)) or name for parts in zip(folders, own, strict=True)]
    return []


def _common_folder(folders: Collection[str]) -> str:
    """As `commonpath`, but empty for folders on two drives, where that raises."""
    levels = zip(*(folder.split("/") for folder in folders), strict=False)
    return "/".join(names[0] for names in takewhile(lambda names: len(set(names)) == 1, levels))


def name_recordings(paths: Sequence[str], taken: Collection[str]) -> list[str]:
    """A name of its own for each file with no clock: its stem, or as much of its path as it takes."""
    names = [path.rpartition("/")[2].rpartition(".")[0] or path for path in paths]
    for longer in (lambda path: "/".join(path.split("/")[-2:]), str):
        counts = Counter(names)
        pairs = zip(names, paths, strict=True)
        names = [longer(path) if counts[name] > 1 or name in taken else name for name, path in pairs]
    return names


@cache
def _home(folder: str) -> str:
    """The nearest folder that is not named for a date."""
    parent, _, name = folder.rpartition("/")
    return _home(parent) if parent and _DATE.fullmatch(name) else folder


# What may tell two recorders of one name apart.
_MARKS: list[Callable[[Claim], str]] = [lambda it: it.tag, lambda it: _home(it.folder), lambda it: it.folder]


def _clash(marked: list[tuple[Claim, str]]) -> bool:
    """Whether two with different marks share more than half of the shorter."""
    marked.sort(key=lambda pair: pair[0].start)
    latest, latest_mark = marked[0]
    for claim, mark in marked[1:]:
        shared_s = min(latest.end, claim.end) - claim.start
        if mark != latest_mark and 2 * shared_s > min(claim.end - claim.start, latest.end - latest.start):
            return True
        if claim.end > latest.end:
            latest, latest_mark = claim, mark
    return False
