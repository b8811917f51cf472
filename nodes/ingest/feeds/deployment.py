"""A feed's time in the water, and the error of its clock."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace

from wakeline.formats.sensors import Sensor
from wakeline.nodes.messages.acoustic import Audio
from wakeline.pipeline.messages import Gap, Message, Watermark


def in_water(recorder: Sensor, messages: Iterable[Message], *, own_clock: bool) -> Iterator[Message]:
    """One message for each, in true time, with a mark in place of sound from before `deployed` or after `recovered`."""
    for message in messages:
        if own_clock and recorder.clock_error_s and message.time:
            message = replace(message, time=recorder.true_time(message.time))
        if isinstance(message, Audio) and message.clock and (recorder.deployed or recorder.recovered):
            message = _wet_part(message, recorder.deployed or 0.0, recorder.recovered or math.inf)
        yield message


def _wet_part(audio: Audio, since: float, until: float) -> Message:
    frames, rate_hz = len(audio.samples), audio.rate_hz
    first = max(0, math.ceil((since - audio.time) * rate_hz))
    stop = math.floor(min((until - audio.time) * rate_hz, frames))
    if first < stop:
        time, offset_s = audio.time + first / rate_hz, audio.offset_s + first / rate_hz
        return replace(
            audio, samples=audio.samples[first:stop], first=audio.first + first, time=time, offset_s=offset_s
        )
    if stop < frames:
        return Gap(time=until, sensor=audio.sensor, cause="end")
    return Watermark(time=audio.time, sensor=audio.sensor)
