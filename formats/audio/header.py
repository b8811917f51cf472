"""What an audio file holds, from its header and its size."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import field, replace
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, Literal

from wakeline.formats.audio.container import Samples, decode_container, length_by_times
from wakeline.formats.audio.flac import read_flac
from wakeline.formats.audio.harp import harp_rows
from wakeline.formats.audio.riff import read_riff
from wakeline.formats.rates import HIGHEST_RATE_HZ, LOWEST_RATE_HZ
from wakeline.pipeline.errors import InputError
from wakeline.pipeline.messages import Data
from wakeline.pipeline.system.files import NO_WAIT, native_name, slashed

if TYPE_CHECKING:
    from av.container import InputContainer

_EXTENSIONS = "aac aif aifc aiff au bwf caf flac m4a mka mp3 mp4 oga ogg opus rf64 ts w64 wav wave wma wv"
EXTENSIONS = frozenset(f".{name}" for name in _EXTENSIONS.split())
# Recorders' own formats, which nothing here decodes, and what makes WAV files of each.
CONVERTERS = {
    ".sud": "SoundTrap Host or PAMGuard",
    ".dsg": "Loggerhead's DSG2WAV",
    ".dtg": "the DTAG tools",
    **dict.fromkeys((".w4v", ".wac"), "Wildlife Acoustics' Kaleidoscope"),
    **dict.fromkeys((".mseed", ".miniseed", ".msd"), "ObsPy"),
}
# The most that libsndfile takes, and far above any hydrophone array on one recorder.
MOST_CHANNELS = 1024
# Time stamps jitter by less than the first. A jump past the second is a restarted encoder, not missing time.
JITTER_S, LONGEST_HOLE_S = 0.1, 3600
# Programs that write a WAV file of unknown length claim about 2 or 4 GB.
_ENDLESS_BYTES = 0x7FFF0000
# FFmpeg also opens playlists, which name other files and hosts. A recording is read from itself alone.
_CONTAINERS = "aac,aiff,asf,au,avi,caf,flac,matroska,mov,mp3,mpegts,ogg,w64,wav,wv"


class Header(Data):
    """One audio file."""

    path: str
    rate_hz: int
    channels: int
    frames: int
    """The samples a channel that can be read, whatever the header claims."""
    decoder: Literal["pcm", "soundfile", "av"]
    sample_type: str = "<f4"
    """How `pcm` lies on disk, or what to ask `soundfile` for."""
    offset: int = 0
    """The byte at which `pcm` begins."""
    exact: bool = True
    """False where `frames` is the container's estimate. `count_frames` finds the true number."""
    damage: str | None = None
    cut: bool = False
    """Whether it holds less than its header claims, as while it is being copied."""
    gain: int = 1
    """What the recorder multiplied its samples by. Reading divides them again."""
    tracks: tuple["Header", ...] = ()
    """For a take with a file for each track, their headers. Its channels are theirs, in this order."""
    chunks: dict[bytes, bytes] = field(default_factory=dict)
    """The recorder's own metadata, by the name of its WAV chunk."""


def is_audio_name(name: str) -> bool:
    """Whether a file in a folder is a recording by its name, and no sidecar or hidden file."""
    return not name.startswith(".") and extension(name) in EXTENSIONS


def extension(name: str) -> str:
    """The end of a file's name from its last dot, in lower case."""
    return name[name.rfind(".") :].lower()


def stem(path: str) -> str:
    """A file's name with no folder and no extension."""
    name = os.path.basename(path)  # noqa: PTH119 (ten times quicker, which counts in a scan)
    return name.rpartition(".")[0] or name


def check_rate(rate_hz: float, place: object) -> None:
    """Raise unless sound at this rate can be analysed."""
    if rate_hz < LOWEST_RATE_HZ:
        raise InputError(
            f"its rate of {rate_hz:g} Hz is too low: a vessel's tones need {LOWEST_RATE_HZ} Hz", place=place
        )
    if not rate_hz <= HIGHEST_RATE_HZ:
        raise InputError(f"its rate of {rate_hz:.0f} Hz is above the limit of {HIGHEST_RATE_HZ} Hz", place=place)


def read_header(path: str | Path) -> Header:
    """Raises `InputError`, with the file and the cause, unless the file holds some sound."""
    path = slashed(path)
    if converter := CONVERTERS.get(extension(path)):
        raise InputError(f"its format cannot be read: convert it to WAV with {converter}", place=path)
    try:
        # Opening a named pipe would otherwise wait for its writer.
        with open(path, "rb", opener=lambda name, flags: os.open(name, flags | NO_WAIT)) as file:
            if not file.seekable():
                raise ValueError("it is a pipe or a device, which `wakeline listen` reads")
            header = _read(path, file, os.fstat(file.fileno()).st_size)
    except OSError as error:
        raise InputError(str(error.strerror), place=path) from error
    except ValueError as error:
        raise InputError(str(error), place=path) from error
    if header.channels > MOST_CHANNELS:
        raise InputError(f"its {header.channels} channels are above the limit of {MOST_CHANNELS}", place=path)
    if not header.frames:
        raise InputError("it has a header and no samples", place=path)
    if rows := harp_rows(header.chunks, header.channels):
        # The rate in `fmt` may be a stand-in, so Triton too takes the first row's.
        return replace(header, rate_hz=rows[0].rate_hz or header.rate_hz, gain=rows[0].gain)
    return header


def count_frames(header: Header) -> Header:
    """The header with its true length. The whole file is decoded only where its packets' times do not give that."""
    from av import FFmpegError

    with open_container(header.path) as container, suppress(FFmpegError):
        if frames := length_by_times(container):
            return replace(header, frames=frames, exact=True)
    frames = 0
    with open_container(header.path) as container:
        try:
            for first, samples in placed_chunks(container, header):
                frames = first + len(samples)
        except (FFmpegError, ValueError):
            pass  # What came before the damage still counts, and reading the file reports it.
    return replace(header, frames=frames, exact=True)


@contextmanager
def open_container(path: str) -> Iterator["InputContainer"]:
    """A local file through PyAV. Raises `ValueError`, with the cause, where it holds no sound."""
    import av

    try:
        container = av.open(f"file:{path}", options={"format_whitelist": _CONTAINERS})
    except av.FFmpegError as error:
        raise ValueError("it is not audio in a known format (WAV, FLAC, MP3, MP4, MPEG-TS, AIFF, Ogg)") from error
    with container:
        if not container.streams.audio or not container.streams.audio[0].codec_context:
            raise ValueError("it has no sound track")
        yield container


def placed_chunks(container: "InputContainer", header: Header) -> Iterator[tuple[int, Samples]]:
    """Decoded chunks, each with the number of its first sample. The numbers skip what is lost or will not decode."""
    origin_s, position, jitter_s = None, 0, JITTER_S
    if container.format.name == "flac":
        # Its frames are numbered exactly. By default one with a wrong checksum comes out as loud noise.
        container.streams.audio[0].codec_context.options = {"err_detect": "crccheck+explode"}
        jitter_s = 0
    for samples, rate_hz, time_s in decode_container(container, together=1 << 16):
        if (rate_hz, samples.shape[1]) != (header.rate_hz, header.channels):
            raise ValueError(f"it changes to {samples.shape[1]} channels at {rate_hz} Hz")
        if time_s is not None:
            jump_s = 0.0 if origin_s is None else time_s - origin_s - position / rate_hz
            if jitter_s < jump_s < LONGEST_HOLE_S:
                position += round(jump_s * rate_hz)
            origin_s = time_s - position / rate_hz
        yield position, samples
        position += len(samples)


def _read(path: str, file: BinaryIO, length: int) -> Header:
    if not length:
        raise ValueError("it is empty")
    start = file.read(64)
    if start[:4] in (b"RIFF", b"RIFX", b"RF64", b"BW64", b"riff") and start[8:12] != b"AVI ":
        return _wav(path, file, length)
    if start[:4] == b"fLaC":
        return _flac(path, file, length)
    if start.startswith(b"\x89MCAP"):
        raise ValueError("it is a recording of a graph's messages, which `wakeline replay` plays")
    if not any(start):
        raise ValueError("it has zeros in place of a header, as when a recorder's battery fails")
    return _soundfile(path) if start[:4] in (b"FORM", b".snd") else _container(path)


def _wav(path: str, file: BinaryIO, length: int) -> Header:
    riff = read_riff(file, length)
    if riff.sample_type is None:
        return replace(_soundfile(path), chunks=riff.chunks)
    frame_size = riff.channels * int(riff.sample_type[2])
    frames, claimed = riff.size // frame_size, riff.claimed // frame_size
    return Header(
        path=path,
        rate_hz=riff.rate_hz,
        channels=riff.channels,
        frames=frames,
        decoder="pcm",
        sample_type=riff.sample_type,
        offset=riff.offset,
        damage=None if riff.claimed == 0xFFFFFFFF else _unfinished(claimed, frames, riff.rate_hz),
        cut=frames < claimed and riff.claimed < _ENDLESS_BYTES,
        chunks=riff.chunks,
    )


def _flac(path: str, file: BinaryIO, length: int) -> Header:
    flac = read_flac(file, length)
    header = Header(
        path=path,
        rate_hz=flac.rate_hz,
        channels=flac.channels,
        frames=flac.frames,
        decoder="soundfile",
        sample_type="<i2" if flac.bits <= 16 else "<i4",
        chunks=flac.chunks,
    )
    if flac.whole:
        return header
    header = count_frames(replace(header, decoder="av"))
    return replace(
        header, damage=_unfinished(flac.frames, header.frames, flac.rate_hz), cut=header.frames < flac.frames
    )


def _soundfile(path: str) -> Header:
    import soundfile

    try:
        info = soundfile.info(native_name(path))
    except soundfile.LibsndfileError:
        return _container(path)
    return Header(path=path, rate_hz=info.samplerate, channels=info.channels, frames=info.frames, decoder="soundfile")


def _container(path: str) -> Header:
    from av import FFmpegError, time_base

    with open_container(path) as container:
        stream = container.streams.audio[0]
        try:
            # Only a decoded frame tells the rate: with spectral band replication AAC's header gives half of it.
            samples, rate_hz, start_s = next(decode_container(container))
        except (FFmpegError, StopIteration):
            raise ValueError("none of its sound can be decoded") from None
        if stream.duration and stream.time_base:
            duration_s = float(stream.duration * stream.time_base)
        else:
            duration_s = (container.duration or 0) / time_base
        if container.format.name == "mpegts" and start_s is not None:
            # Its stated length ends where the last bundle of frames begins.
            with suppress(FFmpegError):
                container.seek(round((start_s + max(0, duration_s - 1)) * time_base))
                for chunk in decode_container(container):
                    duration_s = max(duration_s, (chunk.time_s or 0) + len(chunk.samples) / rate_hz - start_s)
        frames = max(len(samples), round(duration_s * rate_hz))
    return Header(path=path, rate_hz=rate_hz, channels=samples.shape[1], frames=frames, decoder="av", exact=False)


def _unfinished(claimed: int, frames: int, rate_hz: int) -> str | None:
    if claimed == frames:
        return None
    return f"unfinished: its header claims {claimed / rate_hz:.6g} s, and it holds {frames / rate_hz:.6g} s"
