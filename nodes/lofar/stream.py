"""Blocks of any size in, rows on a fixed grid out."""

from bisect import bisect_right
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wakeline.nodes.lofar.spectrum import FRAMES_A_ROW, TRIMMED, Analyser, analyser_for, gather
from wakeline.nodes.messages.acoustic import Audio, Place, sample_scale
from wakeline.nodes.messages.narrowband import ROW_S, Narrowband
from wakeline.nodes.messages.planes import planes
from wakeline.nodes.messages.samples import SampleRun
from wakeline.numerics.jit import Floats, read_only


class LofarStream(SampleRun):
    """One sensor's unbroken run of samples, part way through a row."""

    sensor: str
    frame: int
    """The number of the frame under way."""
    decimated: Floats
    """(channels, samples): that frame, of which `filled` samples are there."""
    filled: int = 0
    tail: Floats | None = None
    """(channels, samples): the few that the filters have not finished with."""
    place: Place | None = None
    sums: Floats
    counts: NDArray[np.int64]

    @classmethod
    def begin(cls, audio: Audio) -> "LofarStream":
        """The stream that `audio` opens. Nothing is fed yet."""
        count, analyser = len(audio.channels), analyser_for(audio.rate_hz)
        return cls(
            sensor=audio.sensor,
            rate_hz=audio.rate_hz,
            channels=tuple(audio.channels),
            clock=audio.clock,
            next=audio.first,
            frame=-(-audio.first * FRAMES_A_ROW // (audio.rate_hz * ROW_S)),
            decimated=np.zeros((count, analyser.length), np.float32),
            sums=np.zeros((count, TRIMMED + 1, analyser.bins), np.float32),
            counts=np.zeros(count, np.int64),
        )

    def feed(self, audio: Audio) -> Iterator[Narrowband]:
        """The rows that this block completes."""
        rate, stop = self.rate_hz, audio.first + len(audio.samples)
        while self.next < stop:
            if not self.place:
                into_s = (self.next - audio.first) / rate
                time, offset_s = round(audio.time + into_s, 3), round(audio.offset_s + into_s, 3)
                self.place = Place(stream_s=self.next / rate, time=time, file=audio.file, offset_s=offset_s)
            row_end = (self.next // (ROW_S * rate) + 1) * ROW_S * rate
            self._take(audio, min(stop, row_end))
            if self.next == row_end:
                yield from self.end()

    def end(self) -> list[Narrowband]:
        """The rows of what has been gathered."""
        place, self.place, analyser, rows = self.place, None, analyser_for(self.rate_hz), []
        for channel, sums, count in zip(self.channels, self.sums, self.counts.tolist(), strict=True):
            if place and count > TRIMMED:
                codes, zero_db, octaves_db = analyser.levels(sums, count)
                row = Narrowband(
                    time=place.time,
                    sensor=self.sensor,
                    channel=channel,
                    clock=self.clock,
                    place=place,
                    duration_s=self.next / self.rate_hz - place.stream_s,
                    step_hz=analyser.step_hz,
                    codes=codes,
                    zero_db=zero_db,
                    octaves_db=octaves_db,
                )
                rows.append(row)
        self.sums[:], self.counts[:] = 0, 0
        return rows

    def _take(self, audio: Audio, stop: int) -> None:
        """The block's samples up to `stop`, which lie within one row. Whole frames are transformed together."""
        analyser = analyser_for(self.rate_hz)
        ends = [analyser.start(self.frame + i) + analyser.span for i in range(FRAMES_A_ROW)]
        frames = np.empty((bisect_right(ends, stop), *self.decimated.shape), np.float32)
        for frame, end in zip(frames, ends, strict=False):
            self._decimate(analyser, audio, end)
            analyser.taper(self.decimated, frame)
            self.frame, self.filled, self.tail = self.frame + 1, 0, None
        if len(frames):
            gather(frames, self.sums, self.counts)
        if analyser.start(self.frame) < stop:
            self.tail = _scaled(self._decimate(analyser, audio, stop))
        self.next = stop

    def _decimate(self, analyser: Analyser, audio: Audio, stop: int) -> NDArray[Any]:
        """Carry the frame on to sample `stop`. Returns the samples that are left over."""
        sound, first, stop = planes(audio), max(analyser.start(self.frame), self.next) - audio.first, stop - audio.first
        if self.tail is not None:
            sound = read_only(np.hstack([self.tail, _scaled(sound[:, first:stop])]))
            first, stop = 0, sound.shape[1]
        count = analyser.decimate(sound, first, stop, self.decimated, self.filled)
        self.filled += count
        return sound[:, first + count * analyser.factor : stop]


def _scaled(sound: NDArray[Any]) -> Floats:
    return np.asarray(np.multiply(sound, sample_scale(sound), dtype=np.float32))
