"""An array of samples as a recording."""

from collections.abc import Iterator
from datetime import datetime
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import Field, SkipValidation

from wakeline.formats.audio import check_rate
from wakeline.formats.audio.container import to_full_scale
from wakeline.formats.audio.header import MOST_CHANNELS
from wakeline.formats.audio.samples import block_frames
from wakeline.formats.times import parse_time, time_zone
from wakeline.nodes.messages.acoustic import Audio
from wakeline.pipeline.errors import InputError, naming
from wakeline.pipeline.messages import CLOCKLESS_S, Gap, Message
from wakeline.pipeline.node import Settings, Source

SENSOR = "array"


class ArraySettings(Settings):
    samples: SkipValidation[Any] = Field(exclude=True)
    rate_hz: int
    start: float | None = None
    """The time of the first sample, in seconds since 1970."""


class ArraySource(Source):
    """Plays an array."""

    emits = (Audio, Gap)
    settings: ArraySettings
    state: int = 0
    """The next sample."""

    def read(self) -> Iterator[Audio]:
        samples, rate_hz, start = self.settings.samples, self.settings.rate_hz, self.settings.start
        while (first := self.state) < len(samples):
            block = to_full_scale(samples[first : first + block_frames(rate_hz, samples.shape[1])])
            self.state += len(block)
            yield Audio(
                sensor=SENSOR,
                samples=block,
                rate_hz=rate_hz,
                first=first,
                channels=tuple(range(block.shape[1])),
                clock=start is not None,
                time=(start or 0.0) + first / rate_hz,
                offset_s=first / rate_hz,
            )

    def finish(self) -> list[Message]:
        return [Gap(time=(self.settings.start or 0.0) + self.state / self.settings.rate_hz, sensor=SENSOR, cause="end")]


def array_source(
    samples: object, rate_hz: float | None, start: datetime | str | float | None = None, zone: str | None = None
) -> dict[str, Any]:
    """The table of a source that plays a user's array. Raises `InputError` for what is no sound, rate or time."""
    with naming("array"):
        frames = _frames(np.asarray(samples))
        if rate_hz is None:
            raise InputError("its rate_hz is needed, as in analyze(samples, 48000)")
    check_rate(rate_hz, "array")
    with naming("start"):
        time = None if start is None else _time(start, zone)
    return {"kind": ArraySource, "samples": frames, "rate_hz": round(rate_hz), "start": time}


def array_blocks(samples: ArrayLike, rate_hz: float | None) -> Iterator[Audio]:
    """A user's array, checked, as the blocks of a recording with no clock."""
    table = array_source(samples, rate_hz)
    return ArraySource(ArraySettings(samples=table["samples"], rate_hz=table["rate_hz"])).read()


def _frames(samples: NDArray[Any]) -> NDArray[Any]:
    if samples.dtype.kind not in "iuf" or samples.ndim not in (1, 2):
        raise InputError(f"real numbers of (frames, channels) are needed, not {samples.dtype} {samples.shape}")
    if not samples.size:
        raise InputError("it is empty")
    samples = samples.reshape(len(samples), -1)
    if samples.shape[1] > MOST_CHANNELS:
        raise InputError(f"its shape is {samples.shape}, and (frames, channels) is needed. Transpose it")
    if samples.dtype.kind in "iu" and samples.itemsize == 8:
        mend = "Give the recorder's own type, as in samples.astype('int16'), or floats from -1 to 1"
        raise InputError(f"{samples.dtype} has no full scale, so its levels cannot be known. {mend}")
    return samples


def _time(start: object, zone: str | None) -> float:
    # The text of a `datetime`, and of NumPy's and pandas's times, is ISO 8601.
    time = float(start) if isinstance(start, Real) else parse_time(str(start), time_zone(zone))
    if not CLOCKLESS_S < time < 100 * CLOCKLESS_S:
        raise InputError(f"{start} is no time from 1974 to 2286. A number counts seconds since 1970")
    return time
