"""An array's blocks of any size in; its beams, its bearings and one hydrophone's sound out, on a fixed grid."""

from collections.abc import Iterator
from dataclasses import field, replace
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wakeline.formats.arrays import Array
from wakeline.formats.rates import GRID_S, LOWEST_PROPELLER_RATE_HZ
from wakeline.nodes.beams.block import Block
from wakeline.nodes.beams.tracks import BearingTrack, follow
from wakeline.nodes.messages.acoustic import Audio
from wakeline.nodes.messages.bearings import BEAM_MARK, BeamBearing, Bearings
from wakeline.nodes.messages.samples import joined
from wakeline.numerics.frames import hop_of
from wakeline.pipeline.messages import Data, Gap, Message, Notice

BEAM_LOST = "beam lost"


class ArrayStream(Data):
    """One array's unbroken run of samples."""

    reference: int
    """The channel under which its results are given."""
    done: int
    """The sample with which the next block begins."""
    held: list[Audio] = field(default_factory=list)
    """What has come since, and the hop before it."""
    tracks: list[BearingTrack] = field(default_factory=list)
    told: dict[int, str] = field(default_factory=dict)
    """The channels that the user has been told are left out, and why."""

    def continues_with(self, audio: Audio) -> bool:
        """Whether this block is the stream's next."""
        last = self.held[-1]
        return (audio.first, audio.rate_hz, tuple(audio.channels)) == (_stop(last), last.rate_hz, tuple(last.channels))

    def feed(self, audio: Audio, array: Array) -> Iterator[Message]:
        """Take a block, and yield what the grid's blocks that it completes give."""
        self.held.append(audio)
        length, hop = GRID_S * audio.rate_hz, hop_of(array.aperture_s, audio.rate_hz)
        while _stop(audio) >= (stop := (self.done // length + 1) * length) + 2 * hop:
            yield from self._block(stop, array)

    def end(self, array: Array) -> Iterator[Message]:
        """Yield the rest, and end every beam."""
        last = self.held[-1]
        length = GRID_S * last.rate_hz
        while self.done < _stop(last):
            yield from self._block(min((self.done // length + 1) * length, _stop(last)), array)
        yield from self._lose(self.tracks, last.time + len(last.samples) / last.rate_hz)

    def _block(self, stop: int, array: Array) -> Iterator[Message]:
        first, rate_hz = self.done, self.held[0].rate_hz
        hop, parts = hop_of(array.aperture_s, rate_hz), self._between(first, stop)
        around = self._between(first - hop, stop + 2 * hop)
        block = Block(_samples(around), first - around[0].first, stop - around[0].first, rate_hz, hop, array)
        before, start = self.tracks, parts[0]
        prefix = f"{start.sensor}{BEAM_MARK}{first // (GRID_S * rate_hz)}"
        self.tracks = follow(before, block.scan.arrivals, prefix) if block.array else []
        yield from self._lose([track for track in before if track not in self.tracks], start.time)
        yield from self._tell(block, start)
        if rate_hz >= LOWEST_PROPELLER_RATE_HZ:
            for track in self.tracks:
                others = [arrival for arrival in block.scan.arrivals if not track.is_near(arrival.bearing_deg)]
                sound = block.beam(track.bearing_deg, track.elevation_deg, others)[:, None]
                yield from self._as_audio(track.name, parts, sound)
        # One hydrophone is always listened to, for a vessel that gives no bearing. It is the reference if that works.
        columns = [start.channels.index(self.reference), *range(len(start.channels))]
        column = next((each for each in columns if block.faults[each] is None), columns[0])
        yield from self._as_audio(start.sensor, parts, _samples(parts)[:, [column]])
        yield self._bearings(block, start, (stop - first) / rate_hz)
        self.done, self.held = stop, self._between(stop - hop, _stop(self.held[-1]))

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

    def _lose(self, tracks: list[BearingTrack], time: float) -> Iterator[Gap]:
        return (Gap(time=round(time, 6), sensor=track.name, cause=BEAM_LOST) for track in tracks)

    def _tell(self, block: Block, start: Audio) -> Iterator[Notice]:
        if not any(fault is None for fault in block.faults):
            return  # the whole recorder is silent, which the tracker tells
        for channel, fault in zip(start.channels, block.faults, strict=True):
            if fault and self.told.get(channel) != fault:
                self.told[channel] = fault
                place = f"{start.file or start.sensor}, channel {channel}"
                text = (
                    f"this hydrophone is {fault} from {start.offset_s:.0f} s, and is left out of the array while it is"
                )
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
