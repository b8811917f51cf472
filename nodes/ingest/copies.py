"""Files that hold the same sound: the same samples at the same stated time or, with no clock, the same whole."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from wakeline.formats.audio.header import Header, extension
from wakeline.formats.audio.probes import PROBE_FRAMES, SILENT, agree, find_samples, probe, probe_places
from wakeline.formats.audio.samples import read_first_channel
from wakeline.nodes.ingest.files import File, with_start
from wakeline.nodes.ingest.rows import recording_of, stand_in_row
from wakeline.nodes.ingest.streams import COARSE_S

# Two recorders whose files lie within each other's so often, with other sound, are not compared again.
_ENOUGH_MISSES = 3
_BACKUP = re.compile(r"back.?up|cop(y|ie)|\bbak\b|\bold\b", re.IGNORECASE)

Copies = list[tuple[File, File]]
"""Each copy, and the file that is used in its place."""


def without_copies(files: Sequence[File], *, look: bool) -> tuple[list[File], Copies]:
    """The best file of each sound, with what a store has heard of any copy. Without `look`, fewer samples are read."""
    clockless = {_shape(file) for file in files if file.stated is None}
    copies: Copies = []

    def alike(file: File, other: File) -> bool:
        if not look and [place for place, _ in file.sketch] == [place for place, _ in other.sketch]:
            return bool(agree(file.sketch, other.sketch))
        return _agree(file.header, other.header)

    def whole(file: File, other: File) -> bool:
        return None in (file.stated, other.stated) and alike(file, other)

    # In turn: files that a store knows as one, that begin at one time, whose names give one time, and of one length.
    kept = _without_equals(files, lambda file: file.rows and recording_of(file.rows[0]), None, copies)
    kept = _without_equals(kept, lambda file: _at(file, file.stated), alike, copies)
    kept = _without_equals(kept, lambda file: _at(file, file.start.named), alike, copies)
    kept = _without_equals(kept, lambda file: _shape(file) in clockless and _shape(file), whole, copies)
    kept = _without_stray_tracks(_without_lossy(kept, copies), copies)
    order = {file.path: number for number, file in enumerate(files)}
    return sorted(_without_excerpts(kept, copies), key=lambda file: order[file.path]), copies


def _shape(file: File) -> tuple[int, int, int]:
    return file.header.rate_hz, file.header.channels, file.header.frames


def _at(file: File, time: float | None) -> Hashable:
    return None if time is None else (round(time), *_shape(file)[:2])


def _without_lossy(files: list[File], copies: Copies) -> list[File]:
    """A lossy copy, such as an MP3, has other samples. So it is known only by its name, beside its original."""

    def beside(file: File) -> Hashable:
        return file.stated is not None and (file.path.rpartition(".")[0], file.header.channels, round(file.length_s))

    counts = Counter(map(beside, files))
    firsts: dict[Hashable, File] = {}
    kept = [file for file in files if not beside(file) or counts[beside(file)] == 1]
    for file in sorted((it for it in files if beside(it) and counts[beside(it)] > 1), key=_best_first):
        if (first := firsts.setdefault(beside(file), file)) is file:
            kept.append(file)
        elif _resemble(file, first):
            copies.append((file, first))
        else:
            kept.append(with_start(file, tag=extension(file.path)[1:]))
    return kept


def _resemble(file: File, other: File) -> bool:
    """Whether they may be one sound. That is assumed where a codec or another rate may have shifted the samples."""
    if _shape(file) != _shape(other) or not (file.header.exact and other.header.exact):
        return True
    middle = file.header.frames // 2
    stop = min(middle + file.header.rate_hz, file.header.frames)
    one, two = (np.diff(read_first_channel(it.header, middle, stop)) for it in (file, other))
    return not one @ two < np.linalg.norm(one) * np.linalg.norm(two) / 4


def _without_stray_tracks(files: list[File], copies: Copies) -> list[File]:
    """Leave out copies of only some of a take's tracks."""
    takes = defaultdict(list)
    for file in files:
        if file.tracks and file.stated is not None:
            takes[round(file.stated)].append(file)

    def holds(take: File, file: File) -> bool:
        fuller = len(_tracks(take)) > len(_tracks(file)) and not _both_stored(take, file)
        return fuller and all(any(_agree(own, track) for track in _tracks(take)) for own in _tracks(file))

    kept = []
    for file in files:
        if take := next((it for it in takes.get(round(file.stated or 0), ()) if holds(it, file)), None):
            copies.append((file, take))
        else:
            kept.append(file)
    return kept


def _tracks(file: File) -> list[Header]:
    return [track for track in file.header.tracks or [file.header] if track.frames]


def _agree(one: Header, other: Header) -> bool:
    places = probe_places(min(one, other, key=lambda header: header.frames))
    opens_alike = agree(probe(one, places[:1]), probe(other, places[:1])) is not False
    return opens_alike and bool(agree(probe(one, places), probe(other, places)))


def _without_equals(
    files: Sequence[File], key: Callable[[File], Hashable], same: Callable[[File, File], bool] | None, copies: Copies
) -> list[File]:
    """The files that are not copies. Those that are go into `copies`.

    Only files with the same `key` are compared, and none whose key is empty. Without `same`, an equal key is enough.
    """
    kept: list[File] = []
    groups: dict[Hashable, list[File]] = defaultdict(list)
    for file in files:
        (groups[name] if (name := key(file)) else kept).append(file)
    for group in groups.values():
        for candidates in _by_opening(group) if same and len(group) > 1 else [group]:
            bests: list[File] = []
            for file in sorted(candidates, key=_best_first) if len(candidates) > 1 else candidates:
                matches = (n for n, best in enumerate(bests) if not _both_stored(file, best))
                number = next((n for n in matches if not same or same(file, bests[n])), None)
                if number is None:
                    bests.append(file)
                else:
                    bests[number] = replace(bests[number], rows=bests[number].rows or file.rows)
                    copies.append((file, bests[number]))
            kept += bests
    return kept


def _by_opening(files: Iterable[File]) -> Iterator[list[File]]:
    """Groups that begin alike. Those that begin in silence are told by their middle, and if that is silent never."""
    groups = defaultdict(list)
    for file in files:
        middle = SILENT if file.opening else probe(file.header, [file.header.frames // 2])[0][1]
        groups[file.opening or middle or file.path].append(file)
    return iter(groups.values())


def _both_stored(file: File, other: File) -> bool:
    return bool(file.rows and other.rows) and recording_of(file.rows[0]) != recording_of(other.rows[0])


def _best_first(file: File) -> tuple[object, ...]:
    """A key that sorts the best of several copies first."""
    header, start = file.header, file.start
    lossy = not header.exact or extension(file.path) in (".ogg", ".oga", ".opus")
    most_sound = -header.frames, -sum(checksum != SILENT for _, checksum in file.sketch)
    best_clock = file.stated is None, start.source == "name"
    stored = bool(file.rows) and file.rows[0]["path"] == file.path
    like_an_original = len(_BACKUP.findall(file.path)), not start.recorder, header.decoder != "pcm"
    shortest_name = len(file.path.rpartition("/")[2]), file.path
    return lossy, most_sound, best_clock, not stored, like_an_original, shortest_name


def _without_excerpts(files: list[File], copies: Copies) -> list[File]:
    """Leave out what was cut from a longer file, or joined into one."""
    kept = [file for file in files if file.stated is None or file.start.stretches or file.header.decoder == "av"]
    uncompared = {file.path for file in kept}
    misses: Counter[tuple[str, ...]] = Counter()
    running: list[tuple[float, int]] = []  # the end, and the place in `kept`, of each file that is under way
    compared = [file for file in files if file.path not in uncompared]
    for file in sorted(compared, key=lambda it: (it.stated, -it.header.frames)):
        time = file.stated or 0.0
        end = time + file.length_s
        running = [(until, number) for until, number in running if until > time]
        for until, number in running:
            whole = kept[number]
            pair = file.folder, file.start.recorder, whole.folder, whole.start.recorder
            within = end < until + COARSE_S and file.length_s < whole.length_s - COARSE_S
            if within and _shape(file)[:2] == _shape(whole)[:2] and misses[pair] < _ENOUGH_MISSES:
                if _is_excerpt(file, whole):
                    if file.rows and not whole.rows:
                        # As soon as any of a file is done, what is stored for its time is judged again.
                        heard, ahead_s = file.rows[0], time - (whole.stated or 0.0)
                        row = stand_in_row(whole, whole.stretches[0], heard["sensor"], heard["time"] - ahead_s, 1)
                        kept[number] = replace(whole, rows=(row,))
                    copies.append((file, kept[number]))
                    break
                misses[pair] += 1
        else:
            running.append((end, len(kept)))
            kept.append(file)
    return kept


def _is_excerpt(file: File, whole: File) -> bool:
    rate_hz, frames = file.header.rate_hz, file.header.frames
    count = min(PROBE_FRAMES, frames)
    middle = (frames - count) // 2
    about = round(((file.stated or 0.0) - (whole.stated or 0.0)) * rate_hz) + middle
    first, stop = max(middle, about - rate_hz), min(about + rate_hz + count, whole.header.frames)
    place = find_samples(read_first_channel(file.header, middle, middle + count), whole.header, first, stop)
    if place is None or place - middle + frames > whole.header.frames:
        return False
    return all(
        np.array_equal(
            read_first_channel(file.header, at, at + count),
            read_first_channel(whole.header, place - middle + at, place - middle + at + count),
        )
        for at in (0, frames - count)
    )
