"""An array's blocks of any size in; its beams, its bearings and one hydrophone's sound out, on a fixed grid."""

from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import field, replace
from functools import reduce
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from wakeline.formats.arrays import Array
from wakeline.formats.rates import GRID_S, LOWEST_PROPELLER_RATE_HZ
from wakeline.nodes.beams.block import MARGIN_HOPS, Block
from wakeline.nodes.beams.combs import CombSearch
from wakeline.nodes.beams.tracks import BearingTrack, follow
from wakeline.nodes.messages.acoustic import Audio
from wakeline.nodes.messages.bearings import BEAM_MARK, BeamBearing, Bearings
from wakeline.nodes.messages.samples import joined
from wakeline.numerics.frames import Framing
from wakeline.pipeline.messages import Data, Gap, Message, Notice

BEAM_LOST = "beam lost"
# A hydrophone that fails again after it has worked for this long is reported again.
MENDED_S = 600
# For each stream, the blocks that are being worked out, by their first samples. They follow from what the stream holds,
# so they are no part of its state.
_UNDER_WAY: "WeakKeyDictionary[ArrayStream, dict[int, Future[Block]]]" = WeakKeyDictionary()


class ArrayStream(Data):
    """One array's unbroken run of samples."""

    reference: int
    """The channel under which its results are given."""
    done: int
    """The sample with which the next block begins."""
    held: list[Audio] = field(default_factory=list)
    """What has come since, and the margin before it."""
    tracks: list[BearingTrack] = field(default_factory=list)
    combs: CombSearch = field(default_factory=CombSearch)
    told: dict[int, str] = field(default_factory=dict)
    """The channels that the user has been told are left out, and why."""
    failed_at: dict[int, int] = field(default_factory=dict)
    """For each of those, the first sample of the last block in which it was."""

    def continues_with(self, audio: Audio) -> bool:
        """Whether this block is the stream's next."""
        last = self.held[-1]
        return (audio.first, audio.rate_hz, tuple(audio.channels)) == (_stop(last), last.rate_hz, tuple(last.channels))

    def feed(self, audio: Audio, array: Array) -> Iterator[Message]:
        """Take a message. Each of the grid's blocks is begun once it is whole, and yielded once later sound has come.

        So two blocks of an archive are worked on at once, and a live feed waits for no more than a message.
        """
        self.held.append(audio)
        length = GRID_S * audio.rate_hz
        while (stop := (self.done // length + 1) * length) < _stop(audio):
            self._begin(self.done, stop, array)
            if stop + length <= _stop(audio):
                self._begin(stop, stop + length, array)
            yield from self._block(stop, array)
        if stop == _stop(audio):
            self._begin(self.done, stop, array)

    def end(self, array: Array) -> Iterator[Message]:
        """Yield the rest, and end every beam."""
        last = self.held[-1]
        length = GRID_S * last.rate_hz
        while self.done < _stop(last):
            yield from self._block(min((self.done // length + 1) * length, _stop(last)), array)
        yield from _gaps(self.tracks, last.time + len(last.samples) / last.rate_hz)

    def _begin(self, first: int, stop: int, array: Array) -> Future[Block]:
        """Have a thread work out a block, which is most of the cost, and depends on no other block."""
        under_way = _UNDER_WAY.setdefault(self, {})
        if first not in under_way:
            framing = Framing.of(array.aperture_s, self.held[0].rate_hz)
            parts, thread = self._between(first - MARGIN_HOPS * framing.hop, stop), ThreadPoolExecutor(1)
            under_way[first] = thread.submit(lambda: Block(_samples(parts), stop - first, framing, array))
            thread.shutdown(wait=False)  # it ends with the block, so none is left where the process forks
        return under_way[first]

    def _block(self, stop: int, array: Array) -> Iterator[Message]:
        first, rate_hz, parts = self.done, self.held[0].rate_hz, self._between(self.done, stop)
        block = self._begin(first, stop, array).result()
        del _UNDER_WAY[self][first]
        before, start, arrivals, number = self.tracks, parts[0], block.scan.arrivals, first // (GRID_S * rate_hz)
        if block.fixed:
            known = [it for it in arrivals if it is arrivals[0] or any(one.is_near(it.bearing_deg) for one in before)]
            arrivals = arrivals + self.combs.add(block.fixed, number, known)
        self.tracks = follow(before, arrivals, f"{start.sensor}{BEAM_MARK}{number}") if block.array else []
        yield from _gaps([track for track in before if track not in self.tracks], start.time)
        yield from self._notices(block, start)
        if self.tracks and rate_hz >= LOWEST_PROPELLER_RATE_HZ:
            for track, sound in zip(self.tracks, block.beams(self.tracks), strict=True):
                yield from self._as_audio(track.name, parts, sound[:, None])
        # One hydrophone is always listened to, for a vessel that gives no bearing. It is the reference if that works.
        columns = [start.channels.index(self.reference), *range(len(start.channels))]
        column = next((each for each in columns if block.faults[each] is None), columns[0])
        alone = [replace(part, samples=part.samples[:, column, None]) for part in parts]
        yield from self._as_audio(start.sensor, parts, _samples(alone))
        yield self._bearings(block, start, (stop - first) / rate_hz)
        margin = MARGIN_HOPS * Framing.of(array.aperture_s, rate_hz).hop
        self.done, self.held = stop, self._between(stop - margin, _stop(self.held[-1]))

    def _between(self, first: int, stop: int) -> list[Audio]:
        return [_cut(each, first, stop) for each in self.held if each.first < stop and _stop(each) > first]

    def _as_audio(self, name: str, parts: list[Audio], sound: NDArray[Any]) -> Iterator[Audio]:
        """A message for each file that the block lies in."""
        starts = [part for number, part in enumerate(parts) if not number or part.file != parts[number - 1].file]
        for start, samples in zip(
            starts, np.split(sound, [it.first - parts[0].first for it in starts[1:]]), strict=True
        ):
            time, offset_s, samples = round(start.time, 6), round(start.offset_s, 6), np.ascontiguousarray(samples)
            yield replace(start, sensor=name, samples=samples, channels=(self.reference,), time=time, offset_s=offset_s)

    def _notices(self, block: Block, start: Audio) -> Iterator[Notice]:
        if not any(fault is None for fault in block.faults):
            return  # the whole recorder is silent, which the tracker tells
        for channel, fault in zip(start.channels, block.faults, strict=True):
            if fault:
                self.failed_at[channel] = start.first
            elif start.first - self.failed_at.get(channel, start.first) > MENDED_S * start.rate_hz:
                del self.told[channel], self.failed_at[channel]
            if fault and self.told.get(channel) != fault:
                self.told[channel] = fault
                place = f"{start.file or start.sensor}, channel {channel}"
                text = f"this hydrophone is {fault} from {start.offset_s:.0f} s, and is left out until it works again"
                yield Notice(time=round(start.time, 6), sensor=start.sensor, level="warning", place=place, text=text)

    def _bearings(self, block: Block, start: Audio, duration_s: float) -> Bearings:
        beams = [
            BeamBearing(
                name=track.name,
                bearing_deg=track.bearing_deg,
                mirror_deg=block.array.mirror_deg(track.bearing_deg) if block.array else None,
                sd_deg=track.sd_deg,
                snr=track.snr,
                heard=not track.missed,
            )
            for track in self.tracks
        ]
        return Bearings(
            time=round(start.time, 6),
            sensor=start.sensor,
            channel=self.reference,
            clock=start.clock,
            duration_s=duration_s,
            beams=beams,
            response_db=block.response_db(),
            gives_bearings=bool(block.array and block.array.level_dimensions),
        )


def _gaps(lost: list[BearingTrack], time: float) -> Iterator[Gap]:
    return (Gap(time=round(time, 6), sensor=track.name, cause=BEAM_LOST) for track in lost)


def _stop(audio: Audio) -> int:
    return audio.first + len(audio.samples)


def _cut(audio: Audio, first: int, stop: int) -> Audio:
    skipped = max(first - audio.first, 0)
    later_s, samples = skipped / audio.rate_hz, audio.samples[skipped : stop - audio.first]
    return replace(
        audio,
        samples=samples,
        first=audio.first + skipped,
        time=audio.time + later_s,
        offset_s=audio.offset_s + later_s,
    )


def _samples(parts: list[Audio]) -> NDArray[Any]:
    alike = all(part.samples.dtype == parts[0].samples.dtype for part in parts)
    return np.concatenate([part.samples for part in parts]) if alike else reduce(joined, (it.samples for it in parts))
