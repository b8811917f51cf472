"""A file's samples, in blocks."""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from io import BufferedReader, FileIO
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from wakeline.formats.audio.container import Samples, as_floats, to_full_scale
from wakeline.formats.audio.header import Header, open_container, placed_chunks
from wakeline.formats.rates import GRID_S
from wakeline.pipeline.system.files import native_name

# Enough that the cost of a message vanishes, and few enough that a block stays in the processor's cache.
BLOCK_SAMPLES = 1 << 20
# A job cuts streams at multiples of this, which must move no edge of a block.
CUT_S = 120


@cache
def block_frames(rate_hz: int, channels: int) -> int:
    """The length of a block: whole envelopes, or a part of one where there are many channels. It divides `CUT_S`."""
    envelope, cut = GRID_S * rate_hz, CUT_S * rate_hz
    if envelope * channels <= 4 * BLOCK_SAMPLES:
        most = max(1, BLOCK_SAMPLES // (envelope * channels))
        return envelope * next(count for count in range(most, 0, -1) if cut % (count * envelope) == 0)
    most = 4 * BLOCK_SAMPLES // channels
    return next(cut // parts for parts in range(-(-cut // most), cut + 1) if cut % parts == 0)


def read_samples(
    header: Header,
    first: int = 0,
    stop: int | None = None,
    *,
    origin: int = 0,
    step: int | None = None,
    damaged: Callable[[str], object] = lambda cause: None,
) -> Iterator[Samples]:
    """Samples `first` to `stop` as (frames, channels), cut every `step` or `block_frames` from sample `origin`.

    What cannot be read comes as NaN, so that later samples keep their place, and `damaged` is told why. With no `stop`
    the blocks end with the sound.
    """
    length = step or block_frames(header.rate_hz, header.channels)
    end = stop if stop is not None else header.frames if header.exact else 1 << 62

    def room(position: int) -> int:
        return min(length - (position - origin) % length, end - position)

    def missing(position: int, until: int, cause: str) -> Iterator[Samples]:
        if position < until:
            damaged(f"{position / header.rate_hz:.2f} s to {until / header.rate_hz:.2f} s cannot be read: {cause}")
        return missing_samples(header, position, until, origin=origin, step=step)

    position, cause = first, "the file ends early"
    try:
        for at, samples in (_tracks if header.tracks else _READERS[header.decoder])(header, first, room):
            yield from missing(position, min(at, end), "it is damaged")
            position = at + len(samples)
            if len(samples):
                yield samples if header.gain == 1 else as_floats(samples) / np.float32(header.gain)
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or str(error)
        if stop is None and not header.exact:
            damaged(f"nothing after {position / header.rate_hz:.2f} s can be read: {cause}")
    if stop is not None or header.exact:
        yield from missing(position, end, cause)


def missing_samples(header: Header, first: int, stop: int, *, origin: int, step: int | None) -> Iterator[Samples]:
    """NaN, in the blocks that `read_samples` would give."""
    length = step or block_frames(header.rate_hz, header.channels)
    while first < stop:
        count = min(length - (first - origin) % length, stop - first)
        yield np.full((count, header.channels), np.nan, np.float32)
        first += count


# Each reader yields blocks with the number of their first sample. `room` says how long a block may be, or that none is.
Room = Callable[[int], int]


def read_first_channel(header: Header, first: int, stop: int) -> NDArray[np.float32]:
    """Samples `first` to `stop` of channel 0, in one array."""
    return np.concatenate([as_floats(block[:, 0]) for block in read_samples(header, first, stop)])


def _tracks(header: Header, position: int, room: Room) -> Iterator[tuple[int, Samples]]:
    """A take's tracks side by side. One that has ended is silent."""
    step = block_frames(header.rate_hz, header.channels)
    readers = [read_samples(track, position, max(position, track.frames), step=step) for track in header.tracks]
    held = [np.zeros((0, track.channels), np.int16) for track in header.tracks]
    while (count := room(position)) > 0:
        for number, reader in enumerate(readers):
            while (lacking := count - len(held[number])) > 0:
                if (block := next(reader, None)) is None:
                    block = np.zeros((lacking, held[number].shape[1]), held[number].dtype)
                held[number] = np.concatenate(_of_one_type([held[number], block]))
        yield position, np.hstack(_of_one_type([samples[:count] for samples in held]))
        held, position = [samples[count:] for samples in held], position + count


def _of_one_type(blocks: list[Samples]) -> list[Samples]:
    blocks = [block for block in blocks if len(block)]
    return blocks if len({block.dtype for block in blocks}) == 1 else [as_floats(block) for block in blocks]


def read_windows(header: Header, places: Sequence[int], frames: int) -> Iterator[Samples]:
    """Up to `frames` samples from each of the rising `places`, as floats. Fewer come where the file cannot be read."""
    with suppress(OSError, ValueError, RuntimeError):
        if header.decoder == "pcm":
            with Path(header.path).open("rb", buffering=0) as file:
                for place in places:
                    yield as_floats(_read_pcm(header, file, place, min(frames, header.frames - place)))
        elif header.decoder == "soundfile":
            import soundfile

            with soundfile.SoundFile(native_name(header.path)) as sound:
                for place in places:
                    sound.seek(place)
                    yield sound.read(frames, "float32", always_2d=True)
        else:
            yield from _decoded_windows(header, places, frames)


def _decoded_windows(header: Header, places: Sequence[int], frames: int) -> Iterator[Samples]:
    """In one pass, since a compressed file can only be decoded from its start."""
    edges = [edge for place in places for edge in (place, place + frames)]

    def room(position: int) -> int:
        after = bisect_right(edges, position)
        return min(edges[after] - position, BLOCK_SAMPLES) if after < len(edges) else 0

    return (as_floats(samples) for at, samples in _container(header, 0, room) if at in places)


def _pcm(header: Header, position: int, room: Room) -> Iterator[tuple[int, Samples]]:
    with Path(header.path).open("rb") as file:
        while (count := room(position)) > 0 and len(samples := _read_pcm(header, file, position, count)):
            yield position, samples
            position += len(samples)


def _read_pcm(header: Header, file: BufferedReader | FileIO, position: int, count: int) -> Samples:
    width = int(header.sample_type[2])
    frame_size = width * header.channels
    # Three bytes are read as four, with a neighbour's byte that is then masked. The ends need a spare one.
    spare = int(width == 3)
    raw = np.empty(count * frame_size + 2 * spare, np.uint8)
    file.seek(header.offset + position * frame_size)
    count = file.readinto(raw[spare : len(raw) - spare].data) // frame_size
    if spare:
        order = header.sample_type[0]
        samples = np.ndarray(count * header.channels, f"{order}i4", raw, int(order == ">"), (3,)).astype("i4")
        samples &= -256
    else:
        samples = to_full_scale(raw[: count * frame_size].view(header.sample_type))
    return samples.reshape(count, header.channels)


def _soundfile(header: Header, position: int, room: Room) -> Iterator[tuple[int, Samples]]:
    import soundfile

    try:
        with soundfile.SoundFile(native_name(header.path)) as file:
            file.seek(position)
            while (count := room(position)) > 0:
                samples = file.read(count, np.dtype(header.sample_type).name, always_2d=True)
                if len(samples) < count:
                    break
                yield position, samples
                position += count
    except soundfile.LibsndfileError:
        pass  # It gives up at the first bad frame. FFmpeg goes on to the next good one.
    if room(position) > 0:
        yield from _container(header, position, room)


def _container(header: Header, position: int, room: Room) -> Iterator[tuple[int, Samples]]:
    from av import FFmpegError

    held: list[Samples] = []
    filled = 0
    try:
        with open_container(header.path) as container:
            for at, samples in placed_chunks(container, header):
                if at > position + filled:
                    if held:
                        yield position, np.concatenate(held)
                    held, filled, position = [], 0, at
                samples = samples[position + filled - at :]
                while len(samples) and (count := room(position)) > 0:
                    held.append(samples[: count - filled])
                    samples, filled = samples[count - filled :], filled + len(held[-1])
                    if filled == count:
                        yield position, np.concatenate(held)
                        held, filled, position = [], 0, position + count
                if room(position) <= 0:
                    return
    except (FFmpegError, ValueError) as error:
        if held:
            yield position, np.concatenate(held)
        raise ValueError(getattr(error, "strerror", error)) from error
    if held:
        yield position, np.concatenate(held)


_READERS = {"pcm": _pcm, "soundfile": _soundfile, "av": _container}
