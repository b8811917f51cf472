"""Blocks of any size in, envelopes on a fixed grid out."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wakeline.formats.rates import LOWEST_PROPELLER_RATE_HZ
from wakeline.nodes.demon.bank import FRAME_RATE_HZ, band_power, bank_for, difference, frame_length
from wakeline.nodes.demon.limiter import BASELINE, BLOCK, BLOCKS, limit, new_memory
from wakeline.nodes.messages.acoustic import ENVELOPE_RATE_HZ, ENVELOPE_S, Audio, Envelope, Place, sample_scale
from wakeline.nodes.messages.planes import planes
from wakeline.numerics.bands import BANDS, LEAKAGE
from wakeline.numerics.jit import Floats, Indices, announce, inner, kernel
from wakeline.pipeline.messages import Data

SAMPLES = ENVELOPE_S * ENVELOPE_RATE_HZ
# A band this far (80 dB) below the loudest holds only rounding noise, as after resampling upward.
EMPTY = 1e-8
_MASKING = (LEAKAGE + EMPTY).T.astype(np.float32)


class DemonStream(Data):
    """One sensor's unbroken run of samples, part way through an envelope."""

    sensor: str
    rate_hz: int
    channels: tuple[int, ...]
    clock: bool
    next: int
    """The number of the sample that is due."""
    filled: int
    """Samples of this envelope so far."""
    places: list[Place]
    last: NDArray[np.float32]
    """(channels,): the latest frame."""
    second: NDArray[np.float32]
    """(channels, history + rate): the differences of the second being gathered."""
    memory: NDArray[np.float32]
    modulation: NDArray[np.int8]
    bursts: NDArray[np.uint8]
    lost_frames: list[list[int]]
    """For each channel, those that were silent and those that were not finite."""

    @classmethod
    def begin(cls, audio: Audio) -> "DemonStream":
        """The stream that `audio` opens. Nothing is fed yet."""
        count, history = len(audio.channels), frame_length(audio.rate_hz)
        second = np.zeros((count, history + audio.rate_hz), np.float32)
        # The first sample stands in for those before it, so that DC makes no click.
        last = np.zeros(count, np.float32)
        difference(planes(audio), 0, 1, sample_scale(planes(audio)), last, second, history)
        return cls(
            sensor=audio.sensor,
            rate_hz=audio.rate_hz,
            channels=tuple(audio.channels),
            clock=audio.clock,
            next=audio.first,
            filled=0,
            places=[],
            last=last,
            second=second,
            memory=new_memory(count),
            modulation=np.zeros((count, BANDS, SAMPLES), np.int8),
            bursts=np.zeros((count, 2, SAMPLES), np.uint8),
            lost_frames=[[0, 0] for _ in range(count)],
        )

    def continues_with(self, audio: Audio) -> bool:
        """Whether `audio` is the next block of this stream."""
        return (audio.first, audio.rate_hz, tuple(audio.channels)) == (self.next, self.rate_hz, self.channels)

    def feed(self, audio: Audio) -> Iterator[Envelope]:
        """The envelopes that this block completes."""
        rate, sound, done = self.rate_hz, planes(audio), 0
        while done < len(audio.samples):
            if not self.places or self.places[-1].file != audio.file:
                time, offset_s = round(audio.time + done / rate, 3), round(audio.offset_s + done / rate, 3)
                self.places.append(Place(stream_s=self.next / rate, time=time, file=audio.file, offset_s=offset_s))
            stop = min(done + ENVELOPE_S * rate - self.filled, len(audio.samples))
            self._take(sound, done, stop)
            done, self.next = stop, self.next + stop - done
            if self.filled == ENVELOPE_S * rate:
                yield from self._envelopes()

    def end(self) -> list[Envelope]:
        """The last, short envelopes."""
        if not self.filled:
            return []
        seconds, rest = divmod(self.filled, self.rate_hz)
        if blocks := rest * BLOCKS // self.rate_hz:
            self._demodulate(seconds, blocks)
        return self._envelopes()

    def _take(self, sound: NDArray[Any], first: int, stop: int) -> None:
        """Samples `first` to `stop` of `sound` (channels, frames), which lie within the envelope, by the second."""
        rate, history, scale = self.rate_hz, self.second.shape[1] - self.rate_hz, sample_scale(sound)
        while first < stop:
            second, within = divmod(self.filled, rate)
            count = min(rate - within, stop - first)
            difference(sound, first, first + count, scale, self.last, self.second, history + within)
            first, self.filled = first + count, self.filled + count
            if within + count == rate:
                self._demodulate(second, BLOCKS)

    def _demodulate(self, second: int, blocks: int) -> None:
        bank, lost = bank_for(self.rate_hz), np.empty((len(self.channels), 2), np.int64)
        if _demodulate(self.second, second, blocks, *bank, self.memory, self.modulation, self.bursts, lost):
            self.lost_frames = (lost + self.lost_frames).tolist()

    def _envelopes(self) -> list[Envelope]:
        length = self.filled * BLOCKS // self.rate_hz * (ENVELOPE_RATE_HZ // BLOCKS)
        bands = BANDS if self.rate_hz >= LOWEST_PROPELLER_RATE_HZ else 0
        baselines = self.memory[:, :, BASELINE]
        # A band that holds only what leaks from a louder one says nothing of its own.
        baselines = baselines * (baselines > baselines @ _MASKING)
        envelopes = [
            Envelope(
                time=self.places[0].time,
                sensor=self.sensor,
                channel=channel,
                clock=self.clock,
                places=self.places,
                duration_s=self.filled / self.rate_hz,
                modulation=self.modulation[i, :bands, :length].copy(),
                bursts=self.bursts[i, :, :length].copy(),
                baseline=baselines[i, :bands],
                silent_s=self.lost_frames[i][0] / FRAME_RATE_HZ,
                invalid_s=self.lost_frames[i][1] / FRAME_RATE_HZ,
            )
            for i, channel in enumerate(self.channels)
        ]
        self.filled, self.places, self.lost_frames = 0, [], [[0, 0] for _ in self.channels]
        return envelopes


@kernel
def _demodulate(
    differences: Floats,
    second: int,
    blocks: int,
    starts: Indices,
    window: Floats,
    filters: Floats,
    edges: Indices,
    memory: Floats,
    modulation: NDArray[np.int8],
    bursts: NDArray[np.uint8],
    lost: Indices,
) -> bool:
    """The first `blocks` of one `second` of each channel. Returns whether any frames were `lost`."""
    at, damaged = second * ENVELOPE_RATE_HZ, False
    for channel in range(len(differences)):
        if len(edges) > 1:
            power = band_power(differences[channel], starts, window, filters, edges)
            silent, invalid = limit(power, blocks, memory[channel], modulation[channel], bursts[channel], at)
        else:
            silent, invalid = _lost_frames(differences[channel, -starts[-1] :], blocks)
        lost[channel, 0], lost[channel, 1] = silent, invalid
        damaged |= silent + invalid > 0
    return damaged


@inner
def _lost_frames(differences: Floats, blocks: int) -> tuple[int, int]:
    """The silent and the invalid frames in the first `blocks` of a second that is not demodulated."""
    silent = invalid = 0
    for block in range(blocks):
        part, size = differences[block * len(differences) // BLOCKS : (block + 1) * len(differences) // BLOCKS], 0.0
        for i in range(len(part)):
            size += abs(part[i])
        silent, invalid = silent + BLOCK * (size == 0), invalid + BLOCK * (not size < np.inf)
    return silent, invalid


announce(_demodulate)
