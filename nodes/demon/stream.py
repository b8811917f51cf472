"""Blocks of any size in, envelopes on a fixed grid out."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wakeline.formats.rates import LOWEST_PROPELLER_RATE_HZ
from wakeline.nodes.demon.bank import FRAME_RATE_HZ, band_power, bank_for, difference, frame_length
from wakeline.nodes.demon.limiter import BASELINE, BLOCK, BLOCKS, limit, lost_frames, new_memory
from wakeline.nodes.messages.acoustic import ENVELOPE_RATE_HZ, ENVELOPE_S, Audio, Envelope, Place, sample_scale
from wakeline.nodes.messages.planes import planes
from wakeline.nodes.messages.samples import SampleRun
from wakeline.numerics.bands import BANDS, LEAKAGE
from wakeline.numerics.jit import Indices, announce, kernel
from wakeline.numerics.lanes import LANES

SAMPLES = ENVELOPE_S * ENVELOPE_RATE_HZ
# A band this far (80 dB) below the loudest holds only rounding noise, as after resampling upward.
EMPTY = 1e-8
_MASKING = (LEAKAGE + EMPTY).T.astype(np.float32)


class DemonStream(SampleRun):
    """One sensor's unbroken run of samples, part way through an envelope."""

    sensor: str
    filled: int
    """Samples of this envelope so far."""
    places: list[Place]
    last: NDArray[np.float32]
    """(channels,): the latest frame."""
    second: NDArray[np.float32]
    """(channels, room): the differences that have come, from the start of the last frame that is done."""
    framed: int = 0
    """How many frames of this second are done."""
    power: NDArray[np.float32] | None = None
    """(channels, bands, frames): theirs."""
    memory: NDArray[np.float32]
    modulation: NDArray[np.int8]
    bursts: NDArray[np.uint8]
    lost_frames: list[list[int]]
    """For each channel, those that were silent and those that were not finite."""

    @classmethod
    def begin(cls, audio: Audio) -> "DemonStream":
        """The stream that `audio` opens. Nothing is fed yet."""
        count, history = len(audio.channels), frame_length(audio.rate_hz)
        second = np.zeros((count, history + 1), np.float32)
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
        if blocks := self.filled % self.rate_hz * BLOCKS // self.rate_hz:
            self._make_room(frame_length(self.rate_hz) + self.rate_hz // BLOCKS)
            frames = max(math.ceil(blocks * BLOCK / LANES) * LANES, self.framed)
            self._demodulate(self.filled // self.rate_hz, frames, blocks, held=0)
        return self._envelopes()

    def _take(self, sound: NDArray[Any], first: int, stop: int) -> None:
        """Samples `first` to `stop` of `sound` (channels, frames), which lie within the envelope, by the second."""
        rate, history, scale = self.rate_hz, frame_length(self.rate_hz), sample_scale(sound)
        while first < stop:
            second, within = divmod(self.filled, rate)
            count, at = min(rate - within, stop - first), history + within - self.framed * rate // FRAME_RATE_HZ
            self._make_room(at + count)
            difference(sound, first, first + count, scale, self.last, self.second, at)
            first, self.filled = first + count, self.filled + count
            frames = min(((within + count + 1) * FRAME_RATE_HZ - 1) // rate, FRAME_RATE_HZ) // LANES * LANES
            if frames > self.framed:
                self._demodulate(second, frames, BLOCKS if frames == FRAME_RATE_HZ else 0, held=at + count)

    def _make_room(self, count: int) -> None:
        if (more := count - self.second.shape[1]) > 0:
            self.second = np.pad(self.second, [(0, 0), (0, more)])

    def _demodulate(self, second: int, frames: int, blocks: int, *, held: int) -> None:
        """Find the power up to this frame, and limit that many `blocks`, if any. `held` differences are there."""
        bank, lost = bank_for(self.rate_hz), np.empty((len(self.channels), 2), np.int64)
        if self.power is None:
            self.power = np.zeros((len(self.channels), len(bank.edges) - 1, FRAME_RATE_HZ), np.float32)
        state = self.second, self.power, self.memory, self.modulation, self.bursts
        if _demodulate(held, self.framed, frames, second, blocks, tuple(bank), state, lost):
            self.lost_frames = (lost + self.lost_frames).tolist()
        self.framed = frames % FRAME_RATE_HZ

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
    held: int, first: int, stop: int, second: int, blocks: int, bank: Any, state: tuple[Any, ...], lost: Indices
) -> bool:
    """`DemonStream._demodulate` for frames `first` to `stop`. Returns whether any frames were `lost`."""
    (differences, powers, memory, modulation, bursts), starts = state, bank[0]
    spent, damaged = starts[stop - 1] - (starts[first - 1] if first else 0), False
    for channel in range(len(differences)):
        x, power = differences[channel], powers[channel]
        band_power(x, first, stop, bank, power)
        for i in range(held - spent):
            x[i] = x[spent + i]
        lost[channel, 0], lost[channel, 1] = lost_frames(power, blocks)
        damaged |= lost[channel, 0] + lost[channel, 1] > 0
        if blocks and starts[-1] >= LOWEST_PROPELLER_RATE_HZ:
            limit(power, blocks, memory[channel], modulation[channel], bursts[channel], second * ENVELOPE_RATE_HZ)
    return damaged


announce(_demodulate)
