"""Knowing a recording again by a few of its samples, in any lossless format and under any name."""

import zlib
from collections.abc import Sequence

import numpy as np

from wakeline.formats.audio.container import Samples
from wakeline.formats.audio.header import Header
from wakeline.formats.audio.samples import read_first_channel, read_windows

PROBE_FRAMES = 256
MOST_PROBES, _CLOSEST_S = 16, 5
# The first lies past the zeros with which recorders and encoders may begin.
_OPENING_S = 0.25
# A probe that ends in so many equal samples may lie where a copy has not been written yet.
_UNWRITTEN = 16
SILENT = 0

Probes = list[tuple[int, int]]
"""The first sample of each probe, and its checksum or `SILENT`."""


def probe_places(header: Header, most: int = MOST_PROBES) -> list[int]:
    """Evenly from near the start to the very end. What has to be decoded from its start gets only the first."""
    last = header.frames - PROBE_FRAMES
    first = round(_OPENING_S * header.rate_hz)
    if last <= first + PROBE_FRAMES:
        return [0]
    steps = 0 if header.decoder == "av" else min(most - 1, 1 + header.frames // (_CLOSEST_S * header.rate_hz))
    return [first + (last - first) * step // max(steps, 1) for step in range(steps + 1)]


def probe(header: Header, places: Sequence[int]) -> Probes:
    """A place that the file does not hold is silent. A take is known by its first track."""
    track = next((it for it in header.tracks if it.frames), header)
    held = [place for place in places if place + PROBE_FRAMES <= track.frames or (track.frames and not place)]
    sums = dict(zip(held, map(_checksum, read_windows(track, held, PROBE_FRAMES)), strict=False))
    return [(place, sums.get(place, SILENT)) for place in places]


def agree(known: Sequence[Sequence[int]], found: Probes) -> bool | None:
    """Whether the probes that hold sound on both sides are the same. None where there are no such."""
    same = [old == new for (_, old), (_, new) in zip(known, found, strict=True) if SILENT not in (old, new)]
    return all(same) if same else None


def unchanged_frames(known: Sequence[Sequence[int]], found: Sequence[Sequence[int]]) -> int | None:
    """Where silence has become sound, as a copy went on: up to which sample the file is as it was. Else None."""
    until = 0
    for (place, old), (_, new) in zip(known, found, strict=True):
        if old == SILENT and new != SILENT:
            return until
        until = place if old != SILENT else until
    return None


def find_samples(wanted: Samples, header: Header, first: int, stop: int) -> int | None:
    """The one place from `first` to `stop` in a file where it has the `wanted` samples of channel 0."""
    if stop - first < len(wanted):
        return None
    samples = read_first_channel(header, first, stop)
    places = np.flatnonzero(samples[: len(samples) - len(wanted) + 1] == wanted[0])
    for ahead in range(1, len(wanted)):
        places = places[samples[places + ahead] == wanted[ahead]]
    # Silence and pure tones match in many places.
    return first + int(places[0]) if len(places) == 1 else None


def _checksum(window: Samples) -> int:
    end = window[-_UNWRITTEN:]
    return SILENT if not len(end) or (end == end[-1]).all() else zlib.crc32(window.data) or 1
