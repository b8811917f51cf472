"""Sound out of anything that PyAV opens: MP3, MP4, MPEG-TS, network streams, and FLAC that is damaged."""

from collections import deque
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from av import AudioFrame, Packet
    from av.container import InputContainer

Samples = NDArray[Any]
_SAMPLE_TYPES = {"u8": "u1", "s16": "i2", "s32": "i4", "s64": "i8", "flt": "f4", "dbl": "f8"}
# An MP3 frame may need the few before it, and the padding at the end may fill two.
_END_PACKETS = 16


class Chunk(NamedTuple):
    """Decoded sound with no break in it."""

    samples: Samples
    """(frames, channels), of the types that `Audio` holds."""
    rate_hz: int
    time_s: float | None
    """On the container's own timeline, where it has one. A jump in it is missing sound."""


def decode_container(container: "InputContainer", together: int = 1) -> Iterator[Chunk]:
    """The first audio stream. A packet that does not decode is passed over; errors of the container itself rise.

    Frames that follow each other exactly come as one chunk, until that has `together` samples a channel.
    """
    from av import AudioFifo, FFmpegError

    queue, queue_form, start_s = AudioFifo(), None, None

    def queued() -> Iterator[Chunk]:
        if frame := queue.read():
            yield Chunk(_frame_samples(frame), frame.sample_rate, start_s)

    try:
        for frame in _frames(container):
            time_s, form = frame.time, (frame.sample_rate, frame.format.name, frame.layout.name)
            apart = 0 if time_s is None or start_s is None else (time_s - start_s) * frame.sample_rate - queue.samples
            if form != queue_form or abs(apart) >= 0.5 or (start_s is None and time_s is not None):
                yield from queued()
                queue, queue_form = AudioFifo(), form
            if not queue.samples:
                start_s = time_s
            frame.pts = None  # or the queue would refuse a stream whose times do not begin at zero
            queue.write(frame)
            if queue.samples >= together:
                yield from queued()
                start_s = None
    except (FFmpegError, OSError):
        yield from queued()
        raise
    yield from queued()


def length_by_times(container: "InputContainer") -> int | None:
    """How many samples an MP3 or AAC stream decodes to, from its ends alone. None unless its times are exact."""
    stream = container.streams.audio[0]
    if stream.codec_context.codec.canonical_name not in ("mp3", "aac"):
        return None
    frames: list[AudioFrame] = []
    latest: deque[Packet[Any]] = deque(maxlen=_END_PACKETS)
    due = step = None
    for packet in (packet for packet in container.demux(stream) if packet.size):
        # Only the last packet may be of another length. A recorder's uneven times would not count the samples.
        if packet.is_corrupt or packet.pts is None or due not in (None, packet.pts):
            return None
        step = step or packet.duration or 0
        due = packet.pts + step
        if frames:
            latest.append(packet)
        else:
            frames = list(packet.decode())
    frames += [frame for packet in [*latest, None] for frame in stream.decode(packet)]
    if not frames or frames[0].pts is None or frames[-1].pts is None or stream.time_base is None:
        return None
    before_last = (frames[-1].pts - frames[0].pts) * stream.time_base * frames[0].sample_rate
    return int(before_last) + frames[-1].samples if before_last.denominator == 1 else None


def _frames(container: "InputContainer") -> Iterator["AudioFrame"]:
    from av import FFmpegError

    for packet in container.demux(container.streams.audio[0]):
        try:
            frames = packet.decode()
        except FFmpegError:
            continue
        yield from frames


def to_full_scale(samples: Samples) -> Samples:
    """Samples of any type and byte order as native int16, int32 or float32. Those that already are, are not copied."""
    kind, size = samples.dtype.kind, samples.dtype.itemsize
    if kind == "f":
        with np.errstate(over="ignore", invalid="ignore"):
            return samples.astype(np.float32, copy=False)
    if kind == "u":
        samples = (samples ^ (1 << 8 * size - 1)).view(f"i{size}")
    if size == 1:
        return samples.astype(np.int16) << 8
    return (samples >> 32).astype(np.int32) if size == 8 else samples.astype(f"i{size}", copy=False)


def as_floats(samples: Samples) -> NDArray[np.float32]:
    """Samples of one of those three types as float32, with full scale at 1."""
    return samples if samples.dtype.kind == "f" else samples.astype(np.float32) * 0.5 ** (8 * samples.itemsize - 1)


def _frame_samples(frame: "AudioFrame") -> Samples:
    form, channels = frame.format, frame.layout.nb_channels
    sample_type = _SAMPLE_TYPES[form.name.removesuffix("p")]
    planes: Any = frame.planes
    if form.is_planar and channels > 1:
        samples = np.stack([np.frombuffer(plane, sample_type, frame.samples) for plane in planes], axis=1)
    else:
        samples = np.frombuffer(planes[0], sample_type, frame.samples * channels).reshape(-1, channels)
    return to_full_scale(samples)
