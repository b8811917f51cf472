"""A stream's samples, gathered into the spectra of the clock's minutes."""

from collections.abc import Iterator
from dataclasses import field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wakeline.formats.sensors import Sensor
from wakeline.nodes.messages.acoustic import Audio
from wakeline.nodes.messages.samples import SampleRun, joined
from wakeline.nodes.messages.soundscape import BAD, DOUBTFUL, GOOD, MinuteSpectrum
from wakeline.nodes.soundscape.welch import Hops, cut_hops, hop_start, summed_density
from wakeline.numerics.decades import Values, from_db, millidecades_below, to_db, to_decidecades
from wakeline.pipeline.messages import Data

HOP_S, MINUTE_S = 0.5, 60
# Segments are summed this many at a time. A ship's noise is measured in these steps.
STEP_HOPS = 8
# Clipping in more than this share of a minute's samples spreads its loudest sounds over the other bands.
CLIPPED_SHARE = 1e-4


class SoundscapeMinute(Data):
    """What has been gathered of one channel's minute."""

    time: float
    hops: int = 0
    sound_hops: int = 0
    constant_hops: int = 0
    clipped_hops: float = 0.0
    segments: int = 0
    density: Values | None = None
    """(bands,): summed over the segments."""
    step_times: list[float] = field(default_factory=list)
    step_densities: list[NDArray[np.float32]] = field(default_factory=list)


class SoundscapeStream(SampleRun):
    """One sensor's unbroken run of samples."""

    sensor: str
    hop: int
    """The hop with which `pending` begins."""
    pending: NDArray[Any]
    hop_times: list[float] = field(default_factory=list)
    """When each hop of `pending` begins."""
    minutes: dict[int, SoundscapeMinute] = field(default_factory=dict)

    @classmethod
    def begin(cls, audio: Audio) -> "SoundscapeStream":
        """The stream of this block, from its first whole hop."""
        hop = -(-2 * audio.first // audio.rate_hz)
        return cls(
            sensor=audio.sensor,
            rate_hz=audio.rate_hz,
            channels=tuple(audio.channels),
            clock=audio.clock,
            next=audio.first,
            hop=hop,
            pending=audio.samples[:0].copy(),
        )

    def feed(self, audio: Audio, sensor: Sensor | None) -> Iterator[MinuteSpectrum]:
        """Take a block, and yield the minutes that it completes."""
        self.next = audio.first + len(audio.samples)
        while (start := hop_start(self.hop + len(self.hop_times), self.rate_hz)) < self.next:
            self.hop_times.append(round(audio.time + (start - audio.first) / self.rate_hz, 3))
        # A step's last segment reaches one hop into the next step.
        while self._whole_hops() > (count := STEP_HOPS - self.hop % STEP_HOPS):
            self.pending = self._pending_until(hop_start(self.hop + count + 1, self.rate_hz), audio)
            yield from self._step(count, count + 1, sensor)
        self.pending = self._pending_until(self.next, audio).copy()

    def end(self, sensor: Sensor | None) -> Iterator[MinuteSpectrum]:
        """Yield the minutes that are under way."""
        if count := self._whole_hops():
            yield from self._step(count, count, sensor)
        for channel in list(self.minutes):
            yield from self._close(channel, sensor)

    def _pending_until(self, stop: int, audio: Audio) -> NDArray[Any]:
        """The samples from the hop under way. They are copied only where some come from before this block."""
        into_block = hop_start(self.hop, self.rate_hz) - audio.first
        return joined(self.pending[: max(-into_block, 0)], audio.samples[max(into_block, 0) : stop - audio.first])

    def _whole_hops(self) -> int:
        return max((2 * self.next + 1) // self.rate_hz - self.hop, 0)

    def _step(self, count: int, reach: int, sensor: Sensor | None) -> Iterator[MinuteSpectrum]:
        """Take `count` hops. With the one after them, if there is one, they make `reach`."""
        bounds = hop_start(self.hop + np.arange(reach + 1), self.rate_hz) - hop_start(self.hop, self.rate_hz)
        times = np.array(self.hop_times[:reach])
        minutes = (times + HOP_S / 2) // MINUTE_S
        for column, channel in enumerate(self.channels):
            hops = cut_hops(self.pending, column, bounds)
            for minute in dict.fromkeys(minutes[:count].tolist()):
                gathered = self.minutes.get(channel)
                if gathered and (gathered.time + HOP_S / 2) // MINUTE_S != minute:
                    yield from self._close(channel, sensor)
                self._gather(channel, hops, times, minutes == minute, count)
        self.hop, self.pending, self.hop_times = self.hop + count, self.pending[bounds[count] :], self.hop_times[count:]

    def _gather(self, channel: int, hops: Hops, times: Values, within: NDArray[np.bool_], count: int) -> None:
        own = np.flatnonzero(within[:count])
        minute = self.minutes.setdefault(channel, SoundscapeMinute(time=float(times[own[0]])))
        minute.hops += len(own)
        minute.sound_hops += int(hops.sound[own].sum())
        minute.constant_hops += int(hops.constant[own].sum())
        minute.clipped_hops += float(hops.clipped[own].sum())
        usable = within & hops.sound
        if (chosen := usable[:-1] & usable[1:]).any():
            density, segments = summed_density(hops, chosen, self.rate_hz), int(chosen.sum())
            minute.density = density if minute.density is None else minute.density + density
            minute.segments += segments
            minute.step_times.append(float(times[1:][chosen].sum()) / segments)
            minute.step_densities.append((density / segments).astype(np.float32))

    def _close(self, channel: int, sensor: Sensor | None) -> Iterator[MinuteSpectrum]:
        minute = self.minutes.pop(channel)
        dead = minute.density is None
        if dead and not minute.constant_hops:
            return
        hz = millidecades_below(self.rate_hz / 2).hz
        density = np.zeros(len(hz)) if minute.density is None else minute.density / minute.segments
        full_scale_db = sensor.full_scale(channel, hz) if sensor else None
        gain = 1.0 if full_scale_db is None else from_db(full_scale_db)
        steps = np.reshape(minute.step_densities, (-1, len(density)))
        yield MinuteSpectrum(
            time=minute.time,
            sensor=self.sensor,
            channel=channel,
            clock=self.clock,
            duration_s=minute.hops * HOP_S,
            effort_s=0.0 if dead else minute.sound_hops * HOP_S,
            flag=BAD if dead else DOUBTFUL if minute.clipped_hops > CLIPPED_SHARE * minute.hops else GOOD,
            calibrated=full_scale_db is not None,
            psd_db=to_db(density * gain).astype(np.float32),
            step_times=np.array(minute.step_times),
            step_levels_db=to_db(to_decidecades(steps * gain)).astype(np.float32),
        )
